"""Small damage that could easily be read well and wrongly."""

import json

import pytest
from helpers import DIALECTS, calls, render, tool
from toolrescue import parse

TOOLS = [
    tool("run", ["cmd"], cmd="string", cwd="string"),
    tool("stage", ["files"], files={"type": "array", "items": {"type": "string"}}),
    tool("delete_file", path="string"),
    tool("commit"),
]
MISSPELT_CLOSERS = [
    "<parameter>",
    "/parameter>",
    "<\\parameter>",
    "</ parameter>",
    "</parameter=cmd>",
    "</function>",
    "</",
]
DELETE = ("delete_file", {"path": "a"})
RUN = ("run", {"cmd": 'echo "hi"', "cwd": "src\n"})
STAGE = ("stage", {"files": ['say "a"', "b"]})


def damaged(dialect, call, right, wrong):
    output = render(dialect, *call)
    assert right in output
    return parse(output.replace(right, wrong, 1), dialect, TOOLS, reason="stop")


@pytest.mark.parametrize(
    ("dialect", "call", "right", "wrong"),
    [
        ("hermes", STAGE, ', "b"', ' "b"'),
        ("mistral", STAGE, ', "b"', ',, "b"'),
        ("minimax", STAGE, "]</", "</"),
        ("glm", STAGE, "]</", "]]</"),
        ("glm", RUN, "</arg_value>", "</arg_value></arg_value>"),
        ("glm", RUN, "\n</arg_value>", "\n"),
        ("glm", RUN, "<arg_value>src", "src"),
        ("qwen3_xml", RUN, "cwd>", "cwd>>"),
        ("deepseek_dsml", RUN, 'string="true"', 'string"true"'),
        ("kimi_k3", RUN, 'type="string"', 'type=="string"'),
        ("kimi_k2", RUN, "functions.", "functions"),
        ("deepseek_dsml", RUN, "</｜DSML｜parameter>", "</｜DSML｜>"),
        ("gemma4", RUN, "cwd:", "cwd"),
        ("harmony", RUN, "<|channel|>", ""),
        ("qwen3_xml", RUN, "<parameter=cwd>", "<parametercwd>"),
        ("qwen3_xml", RUN, "</parameter>", "parameter</>"),
        *[("qwen3_xml", RUN, "</parameter>", wrong) for wrong in MISSPELT_CLOSERS],
        ("minimax", RUN, "</parameter>", "</invoke>"),
        ("glm", RUN, "</arg_value>", "</tool_call>"),
        ("glm", RUN, "</arg_key>", "</arg_value>"),
        ("kimi_k3", RUN, "<|close|>argument", "<|close|>"),
        ("kimi_k3", RUN, '"string"<|sep|>', '"string"<|sep|><|sep|>'),
        ("kimi_k2", RUN, "<|tool_call_end|>", "<|tool_call_argument_end|><|tool_call_end|>"),
        ("kimi_k2", RUN, ":0", ":call_abc"),
        ("deepseek_dsml", RUN, "</｜DSML｜parameter>", "<｜DSML｜/parameter>"),
        ("deepseek_v3", RUN, "<｜tool▁sep｜>", " "),
        ("deepseek_v3", RUN, "\n```<", "\n``<"),
        ("gemma4", RUN, "call:", "call "),
        ("harmony", RUN, "commentary", "comment"),
        ("harmony", RUN, "<|channel|>", "assistant"),
        ("hermes", RUN, "<tool_call>", "tool_call>"),
        ("hermes", RUN, '"run"', 'run"'),
        ("hermes", RUN, '"arguments":', '"arguments"'),
        ("hermes", DELETE, '"a"}', '"a"}{"path": "a"}'),
        ("hermes", DELETE, '{"path": "a"}', '[{"path": "a"}]'),
        ("hermes", DELETE, '"arguments": ', ""),
        ("hermes", DELETE, '"delete_file"', "delete_file"),
        ("gemma4", DELETE, '<|"|>', '"'),
        ("qwen3_xml", DELETE, "<parameter=path>", "<parameter=path>\n<parameter=path>"),
        ("hermes", ("commit", {}), "{}", ""),
        ("mistral", RUN, "[TOOL_CALLS]", "TOOL_CALLS]"),
        ("mistral", DELETE, '{"path": "a"}', '{"name": "delete_file", "arguments": {"path": "a"}}'),
        ("qwen3_xml", RUN, "<function=run>", "<tool_name>run</tool_name>"),
        ("pythonic", RUN, "cwd=", "cwd"),
        ("minimax", RUN, '<parameter name="cwd"', '<<parameter name="cwd"'),
    ],
)
def test_the_original_comes_back_exactly(dialect, call, right, wrong):
    turn = damaged(dialect, call, right, wrong)
    assert (calls(turn), turn.content, turn.verdict) == ([call], "", "rescued")


@pytest.mark.parametrize(
    ("dialect", "call", "right", "wrong"),
    [
        ("hermes", RUN, 'echo \\"hi\\"", "cwd": "src\\n"', 'echo "hi"'),
        ("hermes", STAGE, '", "b"', '," "b"'),
        ("mistral", RUN, '"}', '}"'),
        ("gemma4", STAGE, '<|"|>,', ","),
        ("qwen3_xml", RUN, "</parameter>\n<parameter=cwd>", "</cmd>\n<cwd>"),
        ("qwen3_xml", RUN, "<parameter=cwd>", "<dir>"),
        ("qwen3_xml", RUN, "</parameter>\n<parameter=cwd>\nsrc\n\n</parameter>", "<cwd>src</cwd>"),
        ("glm", RUN, "</arg_value><arg_key>cwd</arg_key><arg_value>", "\ncwd</arg_key>"),
        ("deepseek_dsml", RUN, 'string="true">src\n', 'string="src">'),
        ("minimax", RUN, '"cwd">src\n</parameter>', '"cwd" value="src"/>'),
        ("minimax", RUN, '"cwd">', '"cwd": '),
        ("json_array", STAGE, "]}", ']}{"files": ["c"]}'),
        ("hermes", DELETE, "delete_file", "file"),
        ("hermes", ("commit", {}), "commit", "undo_commit"),
    ],
)
def test_two_readings_mean_a_refusal(dialect, call, right, wrong):
    assert calls(damaged(dialect, call, right, wrong)) == []


@pytest.mark.parametrize(("layers", "is_rescued"), [(1, True), (3, True), (6, False)])
def test_only_a_few_layers_of_encoding_are_undone(layers, is_rescued):
    arguments = {"cmd": "ls"}
    for _ in range(layers):
        arguments = json.dumps(arguments)
    output = f"<tool_call>{json.dumps({'name': 'run', 'arguments': arguments})}</tool_call>"
    turn = parse(output, "hermes", TOOLS, reason="stop")
    assert calls(turn) == [("run", {"cmd": "ls"})] * is_rescued
    assert turn.verdict == ("rescued" if is_rescued else "rejected")


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        ("auto", '<invoke name="callPartner" partnerLink="x"/> is a BPEL activity.\n\nIt calls a partner.'),
        ("hermes", 'Config:\n<function name="foo">\n<param name="a"/>\n</function>\nThat is it.'),
        ("qwen3_xml", "<tools>\n<tool>hammer</tool>\n</tools>"),
        ("minimax", 'Here:\n<parameter name="x">1</parameter>\nDone.'),
        ("hermes", "Qwen starts with <think>, then reasons."),
        ("glm", '{"template": "<think>\\n"}'),
        ("auto", "Usage: cli [OPTIONS] COMMAND [ARGS]..."),
        ("json_array", '[{"tool": "hammer", "price": 3}]'),
        ("pythonic", "[print(x) for x in rows]"),
    ],
)
def test_text_that_only_resembles_markup_stays(dialect, text):
    turn = parse(text, dialect, TOOLS, reason="stop")
    assert (turn.content, turn.verdict) == (text, "ok")


@pytest.mark.parametrize(
    ("dialect", "output"),
    [
        ("deepseek_v3", "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁s"),
        ("harmony", "<|channel|>analysis<|message|>Hm.<|end|><|start|>assist"),
        ("pythonic", '[run(cmd="rm x", cw'),
    ],
)
def test_a_cut_inside_markup_leaks_nothing(dialect, output):
    turn = parse(output, dialect, TOOLS, reason="length")
    assert (turn.content, turn.tool_calls) == ("", ())


@pytest.mark.parametrize(
    ("dialect", "output"),
    [
        ("json_array", '[{"tool": "nope", "args": {}}, {"tool": "commit", "args": {}}]'),
        ("pythonic", "[nope(), commit()]"),
    ],
)
def test_a_sound_call_stays_after_an_unknown_one_in_a_list(dialect, output):
    turn = parse(output, dialect, TOOLS, reason="stop")
    assert (calls(turn), [region.name for region in turn.rejected]) == ([("commit", {})], ["nope"])


@pytest.mark.parametrize(("written", "verdict"), [(r"dir C:\Windows\apps", "rescued"), (r"\d+", "ok")])
def test_an_unknown_python_escape_keeps_the_backslashes(written, verdict):
    turn = parse(f'[run(cmd="{written}")]', "pythonic", TOOLS, reason="stop")
    assert (calls(turn), turn.verdict) == ([("run", {"cmd": written})], verdict)


def test_harmony_may_call_its_arguments_code():
    turn = damaged("harmony", RUN, "<|constrain|>json", "code")
    assert (calls(turn), turn.verdict) == ([RUN], "ok")


@pytest.mark.parametrize("dialect", ["qwen3_xml", "deepseek_dsml", "minimax"])
@pytest.mark.parametrize(
    "value", ["<|sep|>ls", "ls <|close|>", "</arg_key></invoke>ls", "</invoke>a<|close|><|close|>"]
)
def test_another_dialects_markup_at_the_edge_of_a_value_is_text(dialect, value):
    turn = parse(render(dialect, "run", {"cmd": value}), dialect, TOOLS, reason="stop")
    assert (calls(turn), turn.verdict) == ([("run", {"cmd": value})], "ok")


def careless(value):
    output = f'<tool_call>{{"name": "run", "arguments": {{"cmd": "{value}"}}}}</tool_call>'
    return parse(output, "hermes", TOOLS, reason="stop")


@pytest.mark.parametrize("written", [r"src\main\resources", r"%TEMP%\data\report.txt", r"\alpha \times \nu"])
def test_a_backslash_that_may_or_may_not_be_an_escape_is_refused(written):
    assert [region.problems[0].code for region in careless(written).rejected] == ["ambiguous_reading"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r"echo 'it'\''s'", r"echo 'it'\''s'"),
        (r"it\'s", "it's"),
        (r"src\main\java", r"src\main\java"),
        (r"x = r'\d+'\nprint(x)", "x = r'\\d+'\nprint(x)"),
        (r"\section{A}\nText", "\\section{A}\nText"),
    ],
)
def test_a_careless_string_with_one_reading_is_rescued(written, meant):
    assert calls(careless(written)) == [("run", {"cmd": meant})]


@pytest.mark.parametrize("dialect", ["qwen3_xml", "minimax"])
def test_a_misspelt_closer_and_header_together_do_not_swallow_a_parameter(dialect):
    call = ("run", {"cmd": "rm -rf build", "cwd": "/x"})
    turn = damaged(dialect, call, "</parameter>\n<parameter", "</param>\n<param")
    assert (calls(turn), turn.verdict) == ([call], "rescued")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "call", [("run", {"cmd": "rm -rf /tmp/¤", "cwd": "src"}), ("run", {"cmd": "ls", "cwd": "a ¤"})]
)
def test_a_new_start_inside_a_value_does_not_end_that_value(dialect, call):
    output = render(dialect, *call)
    abandoned = output.partition("¤")[0]
    for end in range(output.index("run"), len(output) + 1):
        for again in ("", output[: output.index("cmd") + 6]):
            turn = parse(abandoned + output[:end] + again, dialect, TOOLS, reason="stop")
            assert [each for each in calls(turn) if "run" in str(each[1])] == [], output[:end] + again


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("text", ['"><script>', '">5', '">">x', '">'])
def test_a_string_that_begins_like_the_end_of_its_tag_is_never_shortened(dialect, text):
    call = ("run", {"cmd": text, "cwd": "src"})
    turn = parse(render(dialect, *call), dialect, TOOLS, reason="stop")
    assert (calls(turn), len(turn.rejected)) in (([call], 0), ([], 1))


@pytest.mark.parametrize(
    ("dialect", "output"),
    [
        ("glm", "<tool_call>jobs"),
        ("mistral", "[TOOL_CALLS]jobs"),
        ("qwen3_xml", "<tool_call>\n<function=jobs"),
    ],
)
def test_a_call_may_stop_at_its_name_only_if_nothing_could_follow(dialect, output):
    def verdict(tools, reason="stop"):
        return parse(output, dialect, tools, reason=reason).verdict

    jobs = {"name": "jobs", "parameters": {"properties": {}}}
    assert verdict([{"name": "jobs", "parameters": {"additionalProperties": False}}]) == "rescued"
    assert verdict([jobs]) == "rescued"
    assert verdict([jobs], "unknown") == verdict([jobs], "length") == "truncated"
    assert verdict([jobs, {"name": "jobs_all"}]) == "truncated"


@pytest.mark.parametrize(
    "parameters",
    [
        {"properties": {"user": {}}},
        {"type": "object"},
        {"properties": {}, "additionalProperties": {"type": "string"}},
        {"properties": {}, "patternProperties": {"^x": {}}},
    ],
)
@pytest.mark.parametrize(
    ("dialect", "output"),
    [
        ("glm", "<tool_call>jobs"),
        ("mistral", "[TOOL_CALLS]jobs"),
        ("hermes", '<tool_call>\n{"name": "jobs"'),
        ("qwen3_xml", "<tool_call>\n<function=jobs"),
    ],
)
def test_a_call_that_stops_at_its_name_is_cut_if_its_tool_takes_any_key(dialect, output, parameters):
    turn = parse(output, dialect, [{"name": "jobs", "parameters": parameters}], reason="stop")
    assert (turn.verdict, turn.tool_calls) == ("truncated", ())


def test_nested_tags_that_cannot_be_read_are_not_delivered_as_a_string():
    tools = [{"name": "run", "parameters": {"properties": {"steps": {"type": "array"}}}}]
    output = render("minimax_m3", "run", {"steps": ["ls]<]minimax[>[", "df"]})
    assert parse(output, "minimax_m3", tools, reason="stop").verdict == "rejected"
