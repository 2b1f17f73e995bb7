"""The `parse`, `dialect` and `demo` commands."""

import json
import subprocess
import sys

import gguf
import pytest
import toolrescue
from helpers import ROOT, TOOLS, render, tool
from toolrescue import Dialect
from toolrescue import _example as example
from toolrescue._mend.tries import Output
from toolrescue._proxy.record import Recorder
from toolrescue.openai import call_id

BROKEN = "Sure.\n<tool_call>{'name': 'bash', 'arguments': {'command': 'ls é'}}</tool_call>"
MCP = [{"name": each["function"]["name"], "inputSchema": each["function"]["parameters"]} for each in TOOLS]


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


def test_json_has_the_names_that_the_crate_reads(parse):
    def names(value):
        if isinstance(value, dict):
            return {key: names(member) for key, member in value.items()}
        return list(map(names, value)) if isinstance(value, list) else None

    output = "</tool_call>\n" + BROKEN + render("hermes", "nope", {})
    stored = (ROOT / "tests" / "stored" / "turn-0.1.json").read_text(encoding="utf-8")
    assert names(json.loads(parse("--json", stdin=output).stdout)) == names(json.loads(stored))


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


TEMPLATE = (
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% for c in m.tool_calls %}"
    "<äct>{{ c.function | tojson }}</äct>{% endfor %}<|stop|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
CALL = '<äct>{"name": "bash", "arguments": {"command": "ls"}}</äct>'


@pytest.fixture(scope="module")
def spec_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("spec") / "spec.json"
    path.write_text(run("dialect", "--spec", "-", stdin=TEMPLATE).stdout, encoding="utf-16")
    return path


def test_a_saved_spec_is_a_dialect(parse, spec_file):
    turn = json.loads(parse("--dialect", spec_file, "--json", stdin=CALL).stdout)
    assert (turn["verdict"], len(turn["tool_calls"])) == ("ok", 1)


def write_gguf(path):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list(["a", "b"])
    writer.add_token_scores([0.0, 1.0])
    writer.add_chat_template(
        [{"name": "default", "template": "Hi"}, {"name": "tool_use", "template": TEMPLATE}]
    )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


@pytest.mark.parametrize(
    "config",
    [
        {"chat_template": TEMPLATE},
        {
            "chat_template": [
                {"name": "default", "template": "Hi"},
                {"name": "tool_use", "template": TEMPLATE},
            ]
        },
        {
            "response_template": {
                "fields": {"tool_calls": {"open": "<äct>", "close": "</äct>", "content": "json"}}
            }
        },
        "beside",
        "gguf",
    ],
    ids=range(5),
)
def test_the_dialect_is_found_in_a_models_files(tmp_path, config):
    path = tmp_path / "model"
    if config == "gguf":
        write_gguf(path)
    elif config == "beside":
        path.write_text("{}")
        (tmp_path / "chat_template.jinja").write_text(TEMPLATE, encoding="utf-8")
    else:
        path.write_text(json.dumps(config), encoding="utf-8-sig")
    shown = run("dialect", path).stdout
    assert '<äct>{"name": "get_weather", "arguments": {"city": "Oslo", "days": 2}}</äct>' in shown
    assert "not built in" in shown


@pytest.mark.parametrize("name", [name for name in Dialect.names() if name != "auto"])
def test_the_example_is_a_sound_call(name):
    tools = [tool(example.NAME, ["city"], city="string", days="integer")]
    turn = toolrescue.parse(example.call(Dialect(name).spec), name, tools, reason="stop")
    assert (turn.verdict, [call.arguments for call in turn.tool_calls]) == ("ok", [example.ARGUMENTS])


@pytest.mark.parametrize(
    ("data", "status", "message"),
    [
        (b"{{ messages }}", 1, "found no dialect"),
        (b'{"model_max_length": 8}', 2, "holds no chat template"),
        (b'{"chat_template": ', 2, "invalid JSON"),
        (b"GGUF\3\0\0\0" + b"\xff" * 30, 2, "damaged or incomplete"),
    ],
    ids=range(4),
)
def test_a_file_without_a_dialect_gets_the_cause(tmp_path, data, status, message):
    (tmp_path / "model").write_bytes(data)
    result = run("dialect", tmp_path / "model")
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read"),
        ('{"version": 1,\n}', "line 2, column 1: invalid JSON"),
        ('{"chat_template": ""}', "toolrescue dialect --spec"),
        (
            '{"version": 1, "name": "x", "forms": [{"call": [{"call_open": "<a>"}, "nom"]}]}',
            "forms[0].call[1]",
        ),
    ],
    ids=range(4),
)
def test_a_bad_spec_file_gets_cause_and_place(parse, tmp_path, text, message):
    if text:
        (tmp_path / "spec.json").write_text(text)
    result = parse("--dialect", tmp_path / "spec.json")
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.parametrize("name", ["mine", "hermes"])
def test_a_case_recorded_with_a_spec_is_replayed(tmp_path, spec_file, name):
    dialect = Dialect.from_spec({**json.loads(spec_file.read_bytes()), "name": name})
    turn = toolrescue.parse(CALL, dialect, TOOLS, reason="stop")
    Recorder(tmp_path / "cases.jsonl").write([Output(dialect, "", CALL)], "stop", TOOLS)
    assert run("replay", tmp_path / "cases.jsonl").returncode == 0
    assert call_id(turn.tool_calls[0], dialect).startswith("call_")


def test_the_proxy_says_when_a_template_gives_no_dialect():
    result = run(
        "proxy", "--upstream", "http://127.0.0.1:1/v1", "--chat-template", "-", stdin="{{ messages }}"
    )
    assert (result.returncode, "found no dialect" in result.stderr) == (2, True)


def run_without(descriptor, *arguments):
    command = ["sh", "-c", f'exec "$@" {descriptor}>&-', "sh", sys.executable, "-m", "toolrescue", *arguments]
    return subprocess.run(command, input=BROKEN, capture_output=True, encoding="utf-8", check=False)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a POSIX shell")
@pytest.mark.parametrize(
    ("descriptor", "command", "cause"),
    [
        (0, "audit", "standard input is closed"),
        (0, "audit --tools - log.jsonl", "standard input is closed"),
        (0, "parse --dialect hermes", "standard input is closed"),
        (0, "dialect -", "standard input is closed"),
        (0, "replay -", "standard input is closed"),
        (1, "parse --dialect hermes", "standard output is closed"),
    ],
)
def test_a_closed_standard_stream_is_named(descriptor, command, cause):
    done = run_without(descriptor, *command.split())
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (2, True, False)
