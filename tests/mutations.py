"""Damages well-formed calls as low-bit models do, and counts how many come back exactly, refused or wrong."""

import argparse
import random
import re
from collections import Counter
from typing import NamedTuple

from helpers import DIALECTS, calls, render, tool
from toolrescue import Dialect, Toolset, parse

WORDS = [
    "src/main.rs",
    "docs",
    "TODO",
    "Tromsø",
    "02139",
    "notes.txt",
    "build",
    "main",
    "a b",
    "/tmp/x",
    "*.py",
]
TEXTS = [
    "ls -la",
    "rm -rf /tmp/build",
    'echo "hello world"',
    "git log --format='%h %s' | head -5",
    'grep -rn "TODO" src',
    "Fix the off-by-one in the pager, again.",
    'def greet(name):\n    print(f"Hi {name}")\n    return [1, 2]',
    '<ul>\n  <li><a href="/a">A</a></li>\n</ul>',
    '{"debug": true, "level": 3}',
    "if (i < n && j > 0) { run(); }",
    "SELECT id FROM users WHERE name = 'Ada';",
    "^\\d+\\.\\w*$",
    'Line one.\nLine two: it\'s "quoted".',
    "東京の天気 🌦",
]
STRINGS = {"type": "array", "items": {"type": "string"}}
RANGE = {"type": "object", "properties": {"first": {"type": "integer"}, "last": {"type": "integer"}}}
TOOLS = [
    tool("bash", ["command"], command="string", timeout="integer", cwd="string"),
    tool("read_file", ["path"], path="string", lines=RANGE),
    tool("write_file", ["path", "content"], path="string", content="string", append="boolean"),
    tool("edit_file", ["path", "old_text", "new_text"], path="string", old_text="string", new_text="string"),
    tool("git_add", ["files"], files=STRINGS, force="boolean"),
    tool("search", ["query"], query="string", limit="integer", score="number"),
    tool("list_jobs"),
]
LONG = {"command", "content", "old_text", "new_text", "query"}

# Markers that are one token in the models' own vocabularies. Other tags are spelt out.
SPECIAL = r"<[|｜][^<>D]+>|<\w+\|>|</?(?:minimax:)?tool_call>|</?arg_\w+>|\[[A-Z_]+\]|｜DSML｜"
TOKEN = re.compile(
    rf"(?P<name>‹[^›]*›)|(?P<value>«[^»]*»|(?<![\w\"])(?:-?\d+(?:\.\d+)?|[Tt]rue|[Ff]alse)(?!<\|tool_call_a))"
    rf"|(?P<structure>{SPECIAL}|</|```|\w+|[^\w\s])|(?P<blank>\s+)"
)
FOREIGN_CLOSERS = ["</tool_call>", "</function>", "</parameter>", "</invoke>", "</</>"]


class Token(NamedTuple):
    role: str
    text: str


class Mutant(NamedTuple):
    dialect: str
    kind: str
    output: str
    reason: str
    truth: tuple


def make_call(dice):
    function = dice.choice(TOOLS)["function"]
    required = function["parameters"]["required"]

    def value(key, schema):
        return {
            "string": lambda: dice.choice(TEXTS if key in LONG else WORDS),
            "integer": lambda: dice.randint(1, 500),
            "number": lambda: dice.randint(1, 99) / 8,
            "boolean": lambda: dice.random() < 0.5,
            "array": lambda: dice.sample(WORDS, dice.randint(1, 3)),
            "object": lambda: {inner: value(inner, each) for inner, each in schema["properties"].items()},
        }[schema["type"]]()

    properties = function["parameters"]["properties"].items()
    chosen = [(key, schema) for key, schema in properties if key in required or dice.random() < 0.5]
    return function["name"], {key: value(key, schema) for key, schema in chosen}


def tokenize(dialect, name, arguments):
    def marked(value):
        if isinstance(value, dict):
            return {f"‹{key}›": marked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [marked(item) for item in value]
        return f"«{value}»" if isinstance(value, str) else value

    found = TOKEN.finditer(render(dialect, f"‹{name}›", marked(arguments)))
    return [Token(match.lastgroup, match[0].strip("‹›«»")) for match in found]


def pick(tokens, dice, is_wanted):
    places = [at for at, token in enumerate(tokens) if is_wanted(token)]
    return dice.choice(places) if places else None


def is_structure(token):
    return token.role == "structure"


def spliced(tokens, start, end, text):
    return (
        "".join(token.text for token in tokens[:start]) + text + "".join(token.text for token in tokens[end:])
    )


def drop(tokens, dice):
    at = pick(tokens, dice, is_structure)
    return spliced(tokens, at, at + 1, "")


def double(tokens, dice):
    at = pick(tokens, dice, is_structure)
    # Before a raw value, a second `>` is the template's own way to write a value that begins with one.
    if tokens[at].text == ">" and at + 1 < len(tokens) and tokens[at + 1].text[:1] not in "\n":
        return None
    return spliced(tokens, at, at + 1, tokens[at].text * 2)


def swap(tokens, dice):
    pairs = [at for at in range(len(tokens) - 1) if is_structure(tokens[at]) and is_structure(tokens[at + 1])]
    if not pairs:
        return None
    at = dice.choice(pairs)
    return spliced(tokens, at, at + 2, tokens[at + 1].text + tokens[at].text)


def wrong_closer(tokens, dice):
    def is_closer(token):
        return is_structure(token) and re.fullmatch(
            r"[)}\]]|</.*|<\|close\|>|.*end[|｜]>|<tool_call\|>", token.text
        )

    if (at := pick(tokens, dice, is_closer)) is None:
        return None
    text = tokens[at].text
    if text in ")}]":
        return spliced(tokens, at, at + 1, dice.choice(")}]".replace(text, "")))
    end = next(
        n for n in range(at, len(tokens)) if tokens[n].text.endswith(">") and tokens[n].text != "<|close|>"
    )
    return spliced(tokens, at, end + 1, dice.choice(FOREIGN_CLOSERS))


def lost_escapes(tokens, dice):
    # Only a value that begins after a quote has escapes.
    quoted = [at for at, token in enumerate(tokens) if token.role == "value" and tokens[at - 1].text in "\"'"]
    escaped = [at for at in quoted if "\\" in tokens[at].text]
    if not escaped:
        return None
    at = dice.choice(escaped)
    return spliced(
        tokens, at, at + 1, re.sub(r"\\(.)", lambda m: "\n" if m[1] == "n" else m[1], tokens[at].text)
    )


def drop_in_name(tokens, dice):
    at = pick(tokens, dice, lambda token: token.role == "name")
    parts = re.findall(r"_?[a-z]+", tokens[at].text)
    parts.pop(dice.randrange(len(parts)))
    return spliced(tokens, at, at + 1, "".join(parts))


def cut(tokens, dice):
    text = spliced(tokens, 0, 0, "")
    return text[: dice.randrange(1, len(text))]


STRUCTURAL = {
    "token dropped": drop,
    "token doubled": double,
    "tokens swapped": swap,
    "wrong closer": wrong_closer,
    "lost escapes": lost_escapes,
}
# These take away some of what the model meant, so a refusal is often the only right result.
LOSSY = {"name or key damaged": drop_in_name, "cut by the limit": cut, "cut by a stop": cut}


def mutants(seed, per_kind):
    """Yield `per_kind` mutants for each dialect and each kind of damage that can occur in it."""
    dice = random.Random(seed)
    for dialect in DIALECTS:
        for kind, damage in (STRUCTURAL | LOSSY).items():
            made = 0
            for _ in range(20 * per_kind):
                call = make_call(dice)
                output = damage(tokenize(dialect, *call), dice)
                if output is not None and output != render(dialect, *call) and made < per_kind:
                    made += 1
                    yield Mutant(dialect, kind, output, "length" if "limit" in kind else "stop", call)
                if made == per_kind:
                    break


TOOLSET = Toolset(TOOLS)


def read(mutant):
    return parse(mutant.output, Dialect(mutant.dialect), TOOLSET, reason=mutant.reason)


def leaks(turn):
    """Whether any of the call came out as text. This is counted beside the result."""
    return bool((turn.content + turn.reasoning).strip())


def judge(mutant, turn):
    """Return `exact`, `refused` or `wrong`; or `flagged` for another call that came with `problems`."""
    if not turn.tool_calls:
        return "refused"
    if repr(calls(turn)) == repr([mutant.truth]):
        return "exact"
    if any(call.problems for call in turn.tool_calls):
        return "flagged"
    return "wrong"


RESULTS = ("exact", "refused", "flagged", "wrong")
COLUMNS = (*RESULTS, "leaked")


def row(label, counts):
    total = sum(counts[result] for result in RESULTS)
    shares = (f"{counts[column] / total:.2%}" for column in COLUMNS)
    return f"| {label} | {total:,} | {' | '.join(shares)} |"


def main():
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--seed", type=int, default=0)
    cli.add_argument("--per-kind", type=int, default=200, help="mutants for each dialect and kind of damage")
    cli.add_argument("--cells", action="store_true", help="also print each pair of dialect and kind")
    cli.add_argument("--show", choices=COLUMNS, help="print the mutants with this result")
    arguments = cli.parse_args()
    turns = [(mutant, read(mutant)) for mutant in mutants(arguments.seed, arguments.per_kind)]
    judged = [(mutant, judge(mutant, turn)) for mutant, turn in turns]
    judged += [(mutant, "leaked") for mutant, turn in turns if leaks(turn)]
    for mutant, result in judged:
        if result == arguments.show:
            print(mutant.dialect, mutant.kind, repr(mutant.output), sep="\t")

    def count(kinds, dialects=DIALECTS):
        return Counter(
            result for mutant, result in judged if mutant.kind in kinds and mutant.dialect in dialects
        )

    print("| Damage | Calls | " + " | ".join(map(str.title, COLUMNS)) + " |\n|---|" + "--:|" * 6)
    print(row("**Structure alone**", count(STRUCTURAL)))
    for kind in STRUCTURAL | LOSSY:
        print(row(kind, count([kind])))
    for dialect in DIALECTS:
        print(row(f"`{dialect}`, structure alone", count(STRUCTURAL, [dialect])))
        for kind in (STRUCTURAL | LOSSY) if arguments.cells else ():
            if counts := count([kind], [dialect]):
                print(row(f"`{dialect}`, {kind}", counts))


if __name__ == "__main__":
    main()
