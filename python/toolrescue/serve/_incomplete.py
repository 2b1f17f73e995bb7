"""Finds the files of a model that end before their weights do, as after a download that broke off."""

from collections.abc import Iterable
from pathlib import Path

from . import _ggml


def shortfalls(parts: Iterable[Path]) -> list[str]:
    """Say how much each such file has. One without a whole header is left to whoever reads it next."""
    found = []
    for part in parts:
        header = _ggml.read_header(part)
        if header is not None and (size := part.stat().st_size) < header.file_size:
            found.append(f"{part} is incomplete: it has {size:,} of {header.file_size:,} bytes")
    return found
