"""A whole steered loop on llama-cpp-python: `python steered_loop.py MODEL.gguf "Run df -h"`."""

import ctypes
import sys
from collections.abc import Iterator

import numpy as np
from llama_cpp import Llama, llama_get_logits_ith, llama_token_to_piece, llama_vocab_is_eog
from llama_cpp._internals import LlamaSampler
from llama_cpp.llama_chat_format import Jinja2ChatFormatter
from llama_cpp.llama_grammar import LlamaGrammar
from toolrescue import Dialect, Event, Guide, Step


def steer(llama: Llama, prompt: list[int], guide: Guide) -> Iterator[Event]:
    def step(token: int, overruled: Step | None = None) -> Step:
        if llama_vocab_is_eog(llama._model.vocab, token):
            return Step(end="stop", overruled=overruled)  # Only the model's own end token is a "stop".
        piece = ctypes.create_string_buffer(1024)  # detokenize() would lose a token of over 32 bytes.
        size = llama_token_to_piece(llama._model.vocab, token, piece, len(piece), 0, True)
        return Step(piece.raw[:size], token, overruled=overruled)

    llama.eval(prompt[:-1])
    tokens, masked = [prompt[-1]], None
    while guide.turn is None:
        if guide.plan.grammar_changed:
            masked = LlamaSampler() if (grammar := guide.grammar()) else None
            if masked:
                masked.add_grammar(llama._model, LlamaGrammar.from_string(grammar))
                masked.add_greedy()
        plan = guide.plan
        del tokens[1 + plan.keep :]
        llama.n_tokens = len(prompt) - 2 + len(tokens)  # eval() drops what the cache holds beyond this.
        llama.eval(tokens[-1:])
        logits = np.ctypeslib.as_array(llama_get_logits_ith(llama.ctx, -1), (llama.n_vocab(),))
        logits[[*plan.banned, *([] if plan.may_end else [llama.token_eos()])]] = -np.inf
        token = wanted = int(logits.argmax())
        if plan.insert:
            # SentencePiece puts a space before a text, so the tokens of a lead go first, and are dropped.
            lead, led = (llama.tokenize(b"\0" + text, False, True) for text in (b"", plan.insert))
            token = wanted = plan.insert_id or led[len(lead)]
        elif masked:
            token = masked.sample(llama._ctx)
        tokens.append(token)
        yield from guide.feed(step(token, step(wanted) if wanted != token else None))


if __name__ == "__main__":
    llama = Llama(sys.argv[1], n_ctx=2048, verbose=False)
    schema = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
    bash = {"name": "bash", "description": "Run a shell command", "parameters": schema}
    tools = [{"type": "function", "function": bash}]
    template = llama.metadata["tokenizer.chat_template"]
    messages = [{"role": "user", "content": sys.argv[2]}]
    text = Jinja2ChatFormatter(template, "", "")(messages=messages, tools=tools).prompt
    guide = Guide(Dialect.detect(template) or "auto", tools, prompt=text, max_tokens=200)
    for event in steer(llama, llama.tokenize(text.encode(), special=True), guide):
        print(event)
    print(guide.turn.verdict, guide.reason)
