"""The outputs that every parser is timed on, cut into tokens by a real tokenizer."""

import argparse
import functools
import html
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import snapshot_download
from toolrescue._eval import suite
from transformers import AutoTokenizer

DIALECTS = ("hermes", "qwen3_xml")
TOOLS = [{"type": "function", "function": tool} for tool in suite.read("calls").tools]
SOURCE = Path(argparse.__file__).read_text(encoding="ascii")
HTML = "".join(
    f'<tr class="r{n}"><td><a href="#L{n}">{n}</a></td>'
    f"<td><code>{html.escape(line.strip())}</code></td></tr>\n"
    for n, line in enumerate(SOURCE.splitlines())
)
# Real prose that does not repeat itself, in paragraphs of one line as a model writes them.
LICENCE = (Path(__file__).parent.parent / "LICENSE").read_text(encoding="ascii")
PROSE = "\n\n".join(" ".join(paragraph.split()) for paragraph in LICENCE.split("\n\n")).strip()
MARKDOWN = (
    "## Usage\n\nCall `sort(items)` when `a < b` is defined:\n\n"
    "- It is **stable**.\n- It returns a `list[int]`.\n\n"
    "```python\ndef sort(items):\n    if len(items) < 2:\n"
    '        return {"items": items}\n    return merge(items)\n```\n\n'
)


@functools.cache
def tokenizer() -> Any:
    folder = snapshot_download("ibm-granite/granite-4.0-350m", allow_patterns=["*.json", "*.jinja"])
    return AutoTokenizer.from_pretrained(folder)


class Workload(NamedTuple):
    name: str
    dialect: str
    text: str
    ids: list[int]
    tokens: list[str]
    content: str
    arguments: dict[str, str] | None


def make(
    name: str, dialect: str, text: str, content: str = "", arguments: dict[str, str] | None = None
) -> Workload:
    ids = tokenizer().backend_tokenizer.encode(text).ids
    spell = functools.cache(lambda token: tokenizer().decode([token]))
    # Each token is a string of its own, as a detokenizer gives it.
    return Workload(
        name, dialect, text, ids, [spell(token).encode().decode() for token in ids], content, arguments
    )


def call(name: str, dialect: str, value: str, *, is_broken: bool = False) -> Workload:
    arguments = {"path": "notes.txt", "content": value.strip()}
    if dialect == "hermes":
        body = json.dumps({"name": "write_file", "arguments": arguments})
        body = body.replace('"notes.txt"', "'notes.txt'")[:-1] if is_broken else body
    else:
        tags = "".join(f"<parameter={key}>\n{text}\n</parameter>\n" for key, text in arguments.items())
        body = f"<function=write_file>\n{tags}</function>"
        body = body.replace("</parameter>\n", "", 1) if is_broken else body
    return make(name, dialect, f"<tool_call>\n{body}\n</tool_call>", arguments=arguments)


def sized(text: str, kilobytes: int) -> str:
    return (text * (kilobytes * 1000 // len(text) + 1))[: kilobytes * 1000]


def workloads(dialect: str) -> Iterator[Workload]:
    for name, text in (("prose", PROSE), ("markdown", MARKDOWN * 20)):
        yield make(name, dialect, text.strip(), text.strip())
    yield make("reasoning", dialect, f"<think>\n{PROSE}\n</think>\n\nDone.", "Done.")
    yield call("small call", dialect, "Buy milk.")
    for kilobytes in (4, 40, 400, 4000):
        size = f"{kilobytes} KB" if kilobytes < 1000 else "4 MB"
        yield call(f"code, {size}", dialect, sized(SOURCE, kilobytes))
        yield call(f"HTML, {size}", dialect, sized(HTML, kilobytes))
        yield call(f"broken, {size}", dialect, sized(SOURCE, kilobytes), is_broken=True)
