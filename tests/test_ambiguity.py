"""Small damage that could easily be read well and wrongly."""

import json

import pytest
from helpers import calls, render, tool
from toolrescue import parse

TOOLS = [
    tool("run", ["cmd"], cmd="string", cwd="string"),
    tool("stage", ["files"], files={"type": "array", "items": {"type": "string"}}),
    tool("delete_file", path="string"),
    tool("commit"),
]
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
        ("pythonic", RUN, "cwd=", "cwd"),
        ("gemma4", STAGE, '<|"|>,', ","),
        ("qwen3_xml", RUN, "<parameter=cwd>", "<parametercwd>"),
        ("qwen3_xml", RUN, "</parameter>", "parameter</>"),
        ("minimax", RUN, '<parameter name="cwd"', '<<parameter name="cwd"'),
        ("hermes", ("delete_file", {"path": "a"}), "delete_file", "file"),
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
