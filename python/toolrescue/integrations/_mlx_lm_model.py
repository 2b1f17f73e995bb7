"""What steering needs to know of a model that mlx-lm has loaded."""

import functools
import json
from collections.abc import Sequence
from typing import Any

from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper

from .. import Dialect, Vocabulary
from .._steering import trial
from .._steering.matcher import compile_matcher


class _Vocabulary(Vocabulary):
    """One that shows each token's bytes, which a step and a grammar need too."""

    def __init__(self, pieces: Sequence[bytes], **_: Any) -> None:
        self.pieces = pieces


class MlxModel:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        vocabulary: Any = _Vocabulary.from_huggingface(tokenizer)
        self.vocabulary: Vocabulary = vocabulary
        self.pieces: Sequence[bytes] = vocabulary.pieces
        self.ends: list[int] = sorted(tokenizer.eos_token_ids)
        self.dialect = _dialect_of(tokenizer.chat_template)
        self._ids = {piece: token for token, piece in enumerate(self.pieces)}
        # To a grammar a control token is its text, so that a marker may be one token or several.
        self.for_grammars = LLTokenizer(TokenizerWrapper(_AsText(self)))

    def compile_calls(self, tools: Any, parallel: bool) -> LLMatcher:
        """Raises ValueError, also for tools that could take the server's time, memory or stack."""
        with trial.calls(self.dialect, json.dumps(tools), parallel=parallel) as grammar:
            return compile_matcher(self.for_grammars, grammar.text)

    def encode(self, text: bytes) -> list[int]:
        """Return ids that spell exactly these bytes."""
        ids: list[int] = self._tokenizer.encode(text.decode(errors="replace"), add_special_tokens=False)
        if b"".join(self.pieces[token] for token in ids) == text:
            return ids
        # The tokenizer has added a space, or the text holds half a character.
        return self._longest_pieces(text)

    def _longest_pieces(self, text: bytes) -> list[int]:
        ids = []
        while text:
            sizes = range(min(len(text), self._longest), 1, -1)
            size = next((size for size in sizes if text[:size] in self._ids), 1)
            ids.append(self._ids[text[:size]])
            text = text[size:]
        return ids

    @functools.cached_property
    def _longest(self) -> int:
        return max(map(len, self.pieces))


@functools.lru_cache(maxsize=1)
def model_for(tokenizer: Any) -> MlxModel:
    """The server holds one model at a time."""
    return MlxModel(tokenizer)


def _dialect_of(template: Any) -> Dialect:
    if isinstance(template, dict):
        template = template.get("tool_use") or template.get("default")
    return Dialect.from_template(template or "") or Dialect("auto")


class _AsText:
    """The tokenizer that llguidance asks for. It gets an end token of its own, which no model writes."""

    bos_token_id = None

    def __init__(self, model: MlxModel) -> None:
        self.tokens = [b"" if token in model.ends else piece for token, piece in enumerate(model.pieces)]
        self.eos_token_id = len(self.tokens)
        self.tokens.append(b"")
        self._encode = model.encode

    def __call__(self, text: bytes) -> list[int]:
        return self._encode(text)
