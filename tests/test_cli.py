"""The `parse` and `demo` commands."""

import json
import subprocess
import sys

import pytest
from helpers import TOOLS, render

BROKEN = "Sure.\n<tool_call>{'name': 'bash', 'arguments': {'command': 'ls é'}}</tool_call>"
MCP = [{"name": tool["function"]["name"], "inputSchema": tool["function"]["parameters"]} for tool in TOOLS]


def run(*arguments, stdin=""):
    command = [sys.executable, "-X", "utf8", "-m", "toolrescue", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", check=False)


@pytest.fixture
def parse(tmp_path):
    def parse(*arguments, tools=None, stdin=BROKEN):
        (tmp_path / "tools.json").write_bytes(json.dumps(TOOLS).encode() if tools is None else tools)
        return run(
            "parse", "--dialect", "hermes", "--tools", tmp_path / "tools.json", *arguments, stdin=stdin
        )

    return parse


def test_a_person_sees_verdict_calls_repairs_and_refusals(parse):
    shown = parse(stdin=BROKEN + render("hermes", "nope", {}) + "\x1b[2J").stdout
    for expected in (
        "rejected",
        'bash {"command":"ls é"}',
        "wrong_quotes",
        "no tool named `nope`",
        "\\x1b[2J",
    ):
        assert expected in shown
    assert "\x1b" not in shown


def test_json_has_the_attribute_names_and_all_digits(parse, tmp_path):
    output = "Hm.</think>" + render("hermes", "bash", {"command": "é", "timeout": 10**30})
    (tmp_path / "output.txt").write_text(output, encoding="utf-16")
    turn = json.loads(parse(tmp_path / "output.txt", "--json", "--prompt", "<think>").stdout)
    assert list(turn) == ["content", "reasoning", "tool_calls", "rejected", "problems", "verdict"]
    (call,) = turn["tool_calls"]
    assert set(call) == {"index", "name", "id", "arguments", "arguments_json", "repairs", "problems", "raw"}
    assert (turn["reasoning"], call["arguments"]) == ("Hm.", {"command": "é", "timeout": 10**30})


def test_the_reason_is_stop_unless_given(parse):
    unclosed = BROKEN.removesuffix("</tool_call>")
    assert "rescued" in parse(stdin=unclosed).stdout
    assert "truncated" in parse("--reason", "unknown", stdin=unclosed).stdout


@pytest.mark.parametrize(
    "tools",
    [
        json.dumps({"model": "m", "messages": [], "tools": TOOLS}).encode(),
        json.dumps({"tools": MCP}).encode("utf-16"),
        json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"tools": MCP}}).encode(),
        "\r\n\r\n".join(map(json.dumps, TOOLS)).encode("utf-8-sig"),
        json.dumps(TOOLS[0], indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
    ],
)
def test_every_form_of_tools_file_is_read(parse, tools):
    assert json.loads(parse("--json", tools=tools).stdout)["verdict"] == "rescued"


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        (b" \n", "tools.json is empty"),
        (b'[\n{"name": "a"}\n{"name": "b"}]', "line 3, column 1: invalid JSON"),
        (b'{"name": "a"}\n{"function": {}}', "line 2: tools[0] has no name"),
        (b'{"model": "m"}', "line 1: found no tools"),
        (b'[\n{"name": "caf\xe9"}]', "line 2: the text is not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(6),
)
def test_a_bad_tools_file_gets_cause_and_place(parse, tools, message):
    result = parse(tools=tools)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_other_mistakes_are_named(parse):
    assert "cannot read missing.txt: No such file" in parse("missing.txt").stderr
    assert "did you mean qwen3_xml" in parse("--dialect", "qwen3xml").stderr


def test_the_demo_rescues_four_calls_and_refuses_the_cut_one():
    verdicts = [line.split()[1] for line in run("demo").stdout.splitlines() if line.startswith("verdict")]
    assert verdicts == ["rescued"] * 4 + ["truncated"]
