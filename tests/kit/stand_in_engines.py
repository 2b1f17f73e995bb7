"""Stand-ins for llama-server and Ollama, with their raw routes."""

import json
import math

from clients import CLIENTS
from faulty_upstream import FaultyUpstream
from loopback import serving
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from toolrescue import Dialect
from toolrescue._proxy import routes
from toolrescue._proxy.engines.room import CANARY
from toolrescue._proxy.options import Options

PROMPT = "<|im_start|>assistant\n"
TEMPLATE = '{{ tools }}<tool_call>\n{"name": "{{ name }}", "arguments": {{ arguments }}}\n</tool_call>'
Chat = CLIENTS["chat"]


class Engine(FaultyUpstream):
    """It completes the first of its `scripts` that begins with what follows the prompt, under no grammar."""

    def __init__(self, name):
        super().__init__()
        self.chances = {}
        """The likeliest tokens after a text, with their chances."""
        self.has_budget = None
        """Whether it has a `--reasoning-budget`, if it is new enough to give that away."""
        self.name, self.scripts, self.runs, self.rendered, self.knows_tools = name, [], [], [], True
        llama = {"/props": self.props, "/apply-template": self.render, "/tokenize": self.tokenize}
        ollama = {"/api/version": self.version, "/api/show": self.show, "/api/generate": self.generate}
        own = {**llama, "/completion": self.completion} if name == "llama-server" else ollama
        self.router.routes[:0] = [Route(path, step, methods=["GET", "POST"]) for path, step in own.items()]

    async def props(self, _):
        return JSONResponse(
            {"chat_template": TEMPLATE, "chat_template_caps": {"supports_tools": self.knows_tools}}
        )

    async def version(self, _):
        return JSONResponse({"version": "0.24.0"})

    async def show(self, _):
        return JSONResponse(
            {"template": TEMPLATE, "capabilities": ["tools" if self.knows_tools else "completion", "vision"]}
        )

    async def tokenize(self, _):
        return JSONResponse({"tokens": [{"piece": "<tool_call>"}]})

    async def render(self, request):
        self.rendered.append(await request.json())
        return JSONResponse({"prompt": PROMPT, "_debug_info": {"rendered_template": PROMPT}})

    async def answer(self, request):
        body = await request.json()
        if body.get("verbose"):
            settings = {"generation_settings": {"backend_sampling": not self.has_budget}}
            details = {} if self.has_budget is None else {"__verbose": settings}
            return JSONResponse({"choices": [{"message": {"content": "Yes."}}], **details})
        if body.get("_debug_render_only") and {"role": "user", "content": CANARY} not in body["messages"]:
            return await self.render(request)
        return await super().answer(request)

    def spelt(self, parts):
        """An id is a token's place among the chances after the text before it."""
        text = ""
        for part in parts:
            text += part if isinstance(part, str) else [*self.chances[text.removeprefix(PROMPT)]][part]
        return text

    def tokens(self, body, limit):
        self.runs.append(body)
        if isinstance(body["prompt"], list):
            body["prompt"] = self.spelt(body["prompt"])
        said = body["prompt"].removeprefix(PROMPT)
        rest = next((script for script in self.scripts if script.startswith(said)), said)[len(said) :]
        tokens = [
            piece
            for part in rest.replace("<tool_call>", "\0<tool_call>\0").split("\0")
            for piece in (
                [part] if part == "<tool_call>" else [part[at : at + 3] for at in range(0, len(part), 3)]
            )
        ]
        # A model that has failed takes another way.
        if len(self.scripts) > 1 and len(tokens) < (limit or 1000):
            del self.scripts[0]
        return tokens[:limit], len(tokens) >= (limit or 1000)

    async def completion(self, request):
        body = await request.json()
        if body.get("n_predict") == 0 and not body.get("logit_bias"):
            # As b9222 does, when a model goes on with the random bytes of a decoy.
            return JSONResponse({"error": {"message": "Failed to parse input at pos 0: \ufffd"}}, 500)
        if body.get("n_predict") == 0:
            return JSONResponse({"id_slot": 3})
        tokens, is_cut = self.tokens(body, body.get("n_predict"))
        chunks = [{"content": text, "tokens_predicted": count} for count, text in enumerate(tokens, 1)]
        if chances := self.chances.get(body["prompt"].removeprefix(PROMPT)):
            scores = [
                {"id": n, "bytes": [*text.encode()], "logprob": math.log(p)}
                for n, (text, p) in enumerate(chances.items())
            ]
            chunks[0] |= {
                "tokens": [[*chances].index(tokens[0])],
                "completion_probabilities": [{"top_logprobs": scores}],
            }
        return llama_stream(chunks, "limit" if is_cut else "eos", len(tokens) + (not is_cut))

    async def generate(self, request):
        body = await request.json()
        tokens, is_cut = self.tokens(body, body["options"].get("num_predict"))
        last = {"done": True, "done_reason": "length" if is_cut else "stop", "prompt_eval_count": 7}
        return Response(
            "".join(json.dumps(chunk) + "\n" for chunk in [*({"response": each} for each in tokens), last])
        )


def llama_stream(chunks, stop_type, predicted, **more):
    last = {"stop": True, "stop_type": stop_type, "id_slot": 3, "tokens_evaluated": 7, **more}
    chunks = [*chunks, last | {"tokens_predicted": predicted}]
    return Response("".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks))


def proxy(engine, **options):
    return serving(routes.create(engine.url, Options(dialect=Dialect("auto"), **options)))
