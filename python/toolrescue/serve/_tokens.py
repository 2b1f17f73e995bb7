"""A llama.cpp model's tokens: from text to ids, and back."""

import ctypes
from collections.abc import Iterable
from typing import Any

import llama_cpp

from .._vocabulary import Vocabulary, llama_cpp_pieces


class Tokens:
    def __init__(self, model: Any) -> None:
        self.pointer = llama_cpp.llama_model_get_vocab(model)
        self.pieces, special = llama_cpp_pieces(self.pointer)
        self.vocabulary = Vocabulary(self.pieces, special=special)
        self.longest = max(map(len, self.pieces))
        self.ends = frozenset(
            n for n in range(len(self.pieces)) if llama_cpp.llama_vocab_is_eog(self.pointer, n)
        )
        self.filler = self.encode(b"~")[-1]
        """A token that a grammar allows only in free text."""
        self._bos = llama_cpp.llama_vocab_bos(self.pointer)

    def named(self) -> dict[str, str]:
        """Return the tokens that chat templates know by name."""
        ids = {"bos_token": self._bos, "eos_token": llama_cpp.llama_vocab_eos(self.pointer)}
        return {name: self.decode([token]).decode() if token >= 0 else "" for name, token in ids.items()}

    def encode(self, text: bytes) -> list[int]:
        room = len(text) + 8
        ids = (ctypes.c_int32 * room)()
        return ids[: llama_cpp.llama_tokenize(self.pointer, text, len(text), ids, room, False, True)]

    def encode_prompt(self, text: bytes) -> list[int]:
        ids = self.encode(text)
        lacks_bos = (
            llama_cpp.llama_vocab_get_add_bos(self.pointer) and self._bos >= 0 and ids[:1] != [self._bos]
        )
        return [self._bos, *ids] if lacks_bos else ids

    def decode(self, ids: Iterable[int]) -> bytes:
        return b"".join(map(self.pieces.__getitem__, ids))
