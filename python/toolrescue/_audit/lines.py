"""The JSON values of a log, one at a time, however it was saved."""

import contextlib
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from .._files import standard_input

MAX_LINE_CHARACTERS = 64 << 20
_GZIP = b"\x1f\x8b"
_BLOCK = 1 << 16
_DECODER = json.JSONDecoder()
# The signs of a list, the framing of server-sent events, and the byte order marks of files that were joined
_GAP = re.compile(r"[\s\ufeff,\]]+|\[(?!\[)|data:(?: ?\[DONE\])?|(?:event:|^(?:id|retry)?:).*", re.MULTILINE)
_LONE_BRACE = re.compile(r"\{[ \t]*\n")


class Line(NamedTuple):
    number: int
    value: Any = None
    error: str | None = None
    """Why it cannot be read."""


class Log:
    """A file, or standard input for `-`. Raises OSError."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._file: Any = standard_input() if name == "-" else Path(name).open("rb")  # noqa: SIM115
        self._size = Path(name).stat().st_size if name != "-" and self._file.seekable() else 0

    def close(self) -> None:
        if self.name != "-":
            self._file.close()

    def share_read(self) -> float | None:
        return self._file.tell() / self._size if self._size else None

    def lines(self) -> Iterator[Line]:
        scanner = None
        try:
            with self._text() as file:
                scanner = Scanner(file)
                yield from scanner.lines()
        except (EOFError, OSError, UnicodeError, zlib.error) as error:
            number = scanner.number if scanner else 1
            yield Line(number, error=f"the rest of the file cannot be read: {error}")

    @contextlib.contextmanager
    def _text(self) -> Iterator[IO[str]]:
        data = gzip.GzipFile(fileobj=self._file) if self._file.peek(2).startswith(_GZIP) else self._file
        encoding = json.detect_encoding(data.peek(4)[:4])
        # A bad byte or half a character is kept, so that it costs its own line alone.
        errors = "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass"
        text = io.TextIOWrapper(data, encoding, errors)
        try:
            yield text
        finally:
            text.detach()


class Scanner:
    """Finds the objects of a text, whether each has a line, has several, or is an item of a list."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._column = 0
        self.number = 1

    def lines(self) -> Iterator[Line]:
        while self._has_more():
            if gap := _GAP.match(self._text, self._at):
                self._advance(gap.end())
                continue
            number = self.number
            try:
                value = self._value()
            except ValueError as error:
                yield Line(number, error=str(error))
                self._skip_value()
            else:
                yield Line(number, value)

    def _has_more(self) -> bool:
        return self._at < len(self._text) or self._read()

    def _read(self) -> bool:
        """Double what is held, so that a long value is not decoded again for each of its lines."""
        rest = self._text[self._at :]
        more = self._file.read(len(rest)) + self._file.readline(_BLOCK)
        self._text = rest + more
        self._at = 0
        return bool(more)

    def _advance(self, end: int) -> None:
        last_break = self._text.rfind("\n", self._at, end)
        if last_break < 0:
            self._column += end - self._at
        else:
            self.number += self._text.count("\n", self._at, end)
            self._column = end - last_break - 1
        self._at = end

    def _value(self) -> Any:
        """Raises ValueError, with what is wrong."""
        if self._text[self._at] not in "{[":
            raise ValueError(f"invalid JSON at column {self._column + 1}: expected an object")
        has_more = True
        while not (decoded := self._decode(has_more)):
            self._check_length(len(self._text))
            has_more = self._read()
        value, end = decoded
        self._check_length(end)
        try:
            self._text[self._at : end].encode()
        except UnicodeEncodeError:
            raise ValueError("the text is not UTF-8; save the file as UTF-8") from None
        self._advance(end)
        return value

    def _decode(self, has_more: bool) -> tuple[Any, int] | None:
        """Return the next value and its end, or None if more text may complete it."""
        try:
            return _DECODER.raw_decode(self._text, self._at)
        except json.JSONDecodeError as error:
            if has_more and self._text.find("\n", error.pos) < 0:
                return None
            if error.pos == len(self._text):
                raise ValueError("invalid JSON: the file ends before the value does") from None
            place = f"column {self._column + error.pos - self._at + 1}"
            if breaks := self._text.count("\n", self._at, error.pos):
                place = f"line {self.number + breaks}, column {error.colno}"
            raise ValueError(f"invalid JSON at {place}: {error.msg.removesuffix(' at')}") from None
        except (RecursionError, ValueError):
            raise ValueError("the JSON is nested too deeply or too large") from None

    def _check_length(self, end: int) -> None:
        if end - self._at > MAX_LINE_CHARACTERS:
            raise ValueError(f"the value is longer than {MAX_LINE_CHARACTERS:,} characters")

    def _skip_value(self) -> None:
        """Skip its line, and if it is laid out for reading, its members and its closing brace."""
        is_laid_out = _LONE_BRACE.match(self._text, self._at)
        rest = re.compile(rf"[ \t]{{{self._column}}}[ \t}}]") if is_laid_out else None
        self._skip_line()
        while rest and self._has_more() and rest.match(self._text, self._at):
            self._skip_line()

    def _skip_line(self) -> None:
        while self._has_more():
            end = self._text.find("\n", self._at) + 1
            self._advance(end or len(self._text))
            if end:
                return
