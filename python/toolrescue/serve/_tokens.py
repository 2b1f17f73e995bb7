"""A llama.cpp model's tokens: from text to ids, and back."""

import ctypes
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import llama_cpp
import llguidance

from .._vocabulary import Vocabulary, llama_cpp_pieces
from ._own_sampling import OwnSampling
from ._stretches import Stretches


def as_characters(ids: Iterable[int]) -> str:
    """Return one character for each token, so that the methods of `str` can search them."""
    return "".join(map(chr, ids))


class Tokens:
    def __init__(self, model: Any) -> None:
        self.pointer = llama_cpp.llama_model_get_vocab(model)
        self.pieces, self.special = llama_cpp_pieces(self.pointer)
        self.vocabulary = Vocabulary(self.pieces, special=self.special)
        self.sampling = OwnSampling(model)
        self.ends = frozenset(
            n for n in range(len(self.pieces)) if llama_cpp.llama_vocab_is_eog(self.pointer, n)
        )
        # SentencePiece puts a space before a text. After a line break that is dropped again, it does not.
        self._lead = b"" if self.decode(self._tokenize(b"a")) == b"a" else b"\n"
        self._lead_length = len(self._tokenize(self._lead))
        self._bos = llama_cpp.llama_vocab_bos(self.pointer)
        self._stretches = Stretches([self.pieces[n] for n in (*self.special, *self.added)])

    def named(self) -> dict[str, str]:
        """Return the tokens that chat templates know by name."""
        ids = {"bos_token": self._bos, "eos_token": llama_cpp.llama_vocab_eos(self.pointer)}
        return {name: self.decode([token]).decode() if token >= 0 else "" for name, token in ids.items()}

    @functools.cached_property
    def added(self) -> list[int]:
        """The tokens that are no control tokens, and yet are matched whole wherever their text stands."""
        attributes = (llama_cpp.llama_vocab_get_attr(self.pointer, n) for n in range(len(self.pieces)))
        return [n for n, flags in enumerate(attributes) if flags & llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED]

    @functools.cached_property
    def for_grammars(self) -> llguidance.LLTokenizer:
        """To a grammar a control token is its text, so that a marker may be one token or several."""
        return llguidance.LLTokenizer(llguidance.TokenizerWrapper(_AsText(self)))

    def _tokenize(self, text: bytes) -> list[int]:
        room = len(text) + 8
        ids = (ctypes.c_int32 * room)()
        return ids[: llama_cpp.llama_tokenize(self.pointer, text, len(text), ids, room, False, True)]

    def encode(self, text: bytes) -> list[int]:
        """Return the ids of a text that goes on from another."""
        parts = self._stretches.split(text)
        return [token for part in parts for token in self._tokenize(self._lead + part)[self._lead_length :]]

    def encode_prompt(self, parts: Sequence[bytes]) -> list[int]:
        """Return the ids of a prompt in which no token spans two parts."""
        parts = [*self._stretches.split(parts[0]), *parts[1:]]
        ids = self._tokenize(parts[0]) + [token for part in parts[1:] for token in self.encode(part)]
        lacks_bos = (
            llama_cpp.llama_vocab_get_add_bos(self.pointer) and self._bos >= 0 and ids[:1] != [self._bos]
        )
        return [self._bos, *ids] if lacks_bos else ids

    def decode(self, ids: Iterable[int]) -> bytes:
        return b"".join(map(self.pieces.__getitem__, ids))


class _AsText:
    """The tokenizer that llguidance asks for. It gets an end token of its own, which no model writes."""

    bos_token_id = None

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = [b"" if n in tokens.ends else piece for n, piece in enumerate(tokens.pieces)] + [b""]
        self.eos_token_id = len(tokens.pieces)
        self._encode = tokens.encode

    def __call__(self, text: bytes) -> list[int]:
        return self._encode(text)
