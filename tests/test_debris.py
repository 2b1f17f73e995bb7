"""What is left of a broken marker beside a call is dropped, and the same bytes elsewhere are text."""

import pytest
from helpers import TOOLS, calls, render, stream
from toolrescue import Content, Parser, parse

LS = ("bash", {"command": "ls"})


@pytest.mark.parametrize(
    ("dialect", "right", "wrong"),
    [
        ("deepseek_dsml", "</｜DSML｜tool_calls>", "｜DSML｜tool_calls>"),
        ("deepseek_dsml", "</｜DSML｜tool_calls>", "</｜DSML｜tool_calls>>"),
        ("deepseek_dsml", "<｜DSML｜tool_calls>", "<tool_calls｜DSML｜>"),
        ("kimi_k3", "<|close|>tools", "tools"),
        ("kimi_k2", "<|tool_calls_section_end|>", "</invoke>"),
        ("minimax", "</minimax:tool_call>", "</</>"),
        ("gemma4", "}<tool_call|>", "<tool_call|>}"),
        ("qwen3_xml", "<function=", "function<="),
    ],
)
def test_the_ruin_of_a_marker_is_no_content(dialect, right, wrong):
    output = render(dialect, *LS).replace(right, wrong)
    assert wrong in output
    turn = parse(output, dialect, TOOLS, reason="stop")
    assert (calls(turn), turn.content) == ([LS], "")
    assert turn.problems or turn.tool_calls[0].repairs
    assert stream(output, dialect, TOOLS, reason="stop")[2] == turn


@pytest.mark.parametrize(
    "text", ["call me", "tools", "> Note", "<b>", "| a |", "1 < 2", "Done.\n</invoke>\n}"]
)
@pytest.mark.parametrize("dialect", ["hermes", "kimi_k3"])
def test_text_after_a_call_stays(dialect, text):
    assert parse(f"{render(dialect, *LS)}\n{text}", dialect, TOOLS, reason="stop").content.strip() == text


def test_prose_after_a_call_is_not_held_back():
    parser = Parser("kimi_k3", TOOLS)
    parser.feed(render("kimi_k3", *LS))
    assert parser.feed("Done") == (Content("Done"),)


def test_a_python_list_that_calls_an_offered_tool_is_never_content():
    turn = parse("[bash('ls')]", "pythonic", TOOLS, reason="stop")
    assert (turn.content, [region.name for region in turn.rejected]) == ("", ["bash"])
    assert parse("[bash(1)](a.html) has it.", "pythonic", TOOLS, reason="stop").verdict == "ok"
