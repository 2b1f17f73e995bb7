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


def read(output, dialect, reason="stop"):
    """Return the calls and the content, which are the same when the output comes by characters."""
    turn = parse(output, dialect, TOOLS, reason=reason)
    assert stream(output, dialect, TOOLS, reason=reason)[2] == turn
    return calls(turn), turn.content.strip()


OPENERS = {
    "hermes": "<tool_call>",
    "qwen3_xml": "<tool_call>",
    "gemma4": "<|tool_call>",
    "functiongemma": "<start_function_call>",
    "minimax": "<minimax:tool_call>",
    "deepseek_dsml": "<｜DSML｜tool_calls>",
    "kimi_k2": "<|tool_calls_section_begin|>",
    "nemotron": "<TOOLCALL>",
    "lm_studio": "[TOOL_REQUEST]",
    "glm": "<tool_call>",
}
BODY = '{"name": "bash", "arguments": {"command": "ls"}}'


@pytest.mark.parametrize("token", ["brtc ", " Olympia\n", ".MixedReality ", "工具 ", "):\n", "𬭤\n", "( "])
@pytest.mark.parametrize("dialect", OPENERS)
def test_any_token_may_take_the_place_of_the_opener(dialect, token):
    output = token + render(dialect, *LS).removeprefix(OPENERS[dialect]).lstrip()
    assert read(output, dialect) == read(output, "auto") == ([LS], "")


@pytest.mark.parametrize("prose", ["I will check.", "I will check: ", "我来看看。", "Checking.\n"])
@pytest.mark.parametrize("dialect", ["hermes", "gemma4", "functiongemma", "nemotron", "lm_studio"])
def test_a_call_with_its_closer_may_follow_prose_without_its_opener(dialect, prose):
    output = prose + render(dialect, *LS).removeprefix(OPENERS[dialect]).lstrip()
    assert read(output, dialect) == read(output, "auto") == ([LS], prose.strip())


@pytest.mark.parametrize(
    "output",
    [
        f"brtc {BODY}",
        f"Send {BODY}</tool_call> to end it.",
        f"> {BODY}</tool_call>",
        f"It wrote `{BODY}</tool_call>`",
        f'It wrote "{BODY}</tool_call>"',
        f"({BODY}) is the form.",
        f"({BODY}",
        f'Now write_file(content="{BODY}</tool_call>',
        f"```json\n{BODY}\n```\nOr:\n```json\n{BODY}\n```",
        f'```json\n{BODY}\n```\n```json\n{{"ok": true}}\n```',
    ],
)
def test_without_its_closer_or_in_a_quote_such_a_call_is_text(output):
    made, content = read(output, "hermes")
    assert (made, content.removesuffix("</tool_call>")) == ([], output.removesuffix("</tool_call>"))


@pytest.mark.parametrize("pattern", ["({})", "<{}>", "（{}）", "(\n{}\n)\n"])
@pytest.mark.parametrize("dialect", ["hermes", "qwen3_xml", "llama3_json", "auto"])
def test_brackets_may_take_the_place_of_both_markers(dialect, pattern):
    assert read(pattern.format(BODY), dialect) == ([LS], "")
    assert read(pattern.format(BODY), dialect, "length")[0] == []


@pytest.mark.parametrize("dialect", ["hermes", "qwen3_xml", "gemma4", "llama3_json", "pythonic", "xlam"])
def test_several_fences_of_calls_may_be_the_whole_answer(dialect):
    meant = [LS, ("list_jobs", {}), ("bash", {"command": "pwd"})]
    output = "\n\n".join(f"```\n{render(dialect, *call)}\n```" for call in meant)
    assert read(output, dialect) == read(output, "auto") == (meant, "")


@pytest.mark.parametrize(
    "stray", ["oops\n", "</think>\n", "嗯。\n", "*\n", "Let me see, then.\n", "Let me see. "]
)
@pytest.mark.parametrize("dialect", OPENERS)
def test_stray_text_after_an_opener_does_not_make_the_call_leak(dialect, stray):
    opener = OPENERS[dialect]
    output = opener + stray + render(dialect, *LS).removeprefix(opener).lstrip()
    for reader in (dialect, "auto"):
        made, content = read(output + "\nDone.", reader)
        assert made in ([LS], [])
        assert content.split() in ([], ["Done."], [*stray.split(), "Done."])


@pytest.mark.parametrize(
    ("stray", "words"),
    [
        *((token, "") for token in ["oops", "</think>", "`", '"', ">"]),
        ("\nAnd then, next.\n", "And then, next."),
    ],
)
@pytest.mark.parametrize(
    ("dialect", "closer"),
    [
        ("minimax", "</minimax:tool_call>"),
        ("deepseek_dsml", "</｜DSML｜tool_calls>"),
        ("kimi_k2", "<|tool_calls_section_end|>"),
    ],
)
def test_only_words_stay_of_stray_text_between_the_calls_of_a_section(dialect, closer, stray, words):
    first = render(dialect, *LS).removesuffix(closer)
    second = render(dialect, "list_jobs", {}).removeprefix(OPENERS[dialect]).lstrip()
    assert read(first + stray + second, dialect) == ([LS, ("list_jobs", {})], words)


@pytest.mark.parametrize(
    ("dialect", "right", "wrong"),
    [
        ("nemotron", "<TOOLCALL>", "<>TOOLCALL"),
        ("nemotron", "</TOOLCALL>", "</>TOOLCALL"),
        ("hunyuan_a13b", "<tool_calls>", "<<tool_calls>"),
        ("minimax_m1", "<tool_calls>", "<tool_callstool_calls>"),
        ("gemma4", "<|tool_call>call", "call<|tool_call>"),
        ("phi4_mini", "<|tool_call|>[", "[<|tool_call|>"),
    ],
)
def test_the_pieces_of_a_marker_are_known_from_the_spec(dialect, right, wrong):
    assert read("Looking.\n" + render(dialect, *LS).replace(right, wrong), dialect) == ([LS], "Looking.")


@pytest.mark.parametrize("prose", ["I will check.", "I will check: ", "我来看看。"])
@pytest.mark.parametrize("dialect", ["glm", "auto"])
def test_a_name_and_its_parameters_may_follow_a_sentence(dialect, prose):
    body = render("glm", *LS).removeprefix(OPENERS["glm"])
    assert read(prose + body, dialect) == ([LS], f"{prose}bash")
    assert read(f"{prose}{body} is the form.", dialect)[0] == []
    assert read(prose + body.removesuffix("</tool_call>"), dialect)[0] == []
    assert read(f"{prose}git_{body}", dialect)[0] == []


KIMI_CALL = (
    '<|tool_call_begin|>functions.bash:0<|tool_call_argument_begin|>{"command": "ls"}<|tool_call_end|>'
)
KIMI_GROUP = "<|tool_calls_section_begin|>{}<|tool_calls_section_end|>"
KIMI_OTHER_CALL = KIMI_CALL.replace('"ls"', '"pwd"')


@pytest.mark.parametrize("dialect", ["kimi_k2", "auto"])
@pytest.mark.parametrize(
    ("stray", "content", "reasoning"),
    [
        ("Done.", "Done.", ""),
        ("and one more.\n", "and one more.", ""),
        ("我先看一下目录。", "我先看一下目录。", ""),
        ("One moment.\nNow this:\n", "One moment.\nNow this:", ""),
        ("Wait.<think>so</think>", "Wait.", "so"),
        ("Готово, всё работает!\n<|tool_calls_setion", "Готово, всё работает!", ""),
        (" Olympia", "", ""),
        ("的", "", ""),
    ],
)
def test_words_beside_the_calls_of_a_group_are_no_debris(dialect, stray, content, reasoning):
    for inner in (stray + KIMI_CALL + KIMI_OTHER_CALL, KIMI_CALL + stray + KIMI_OTHER_CALL):
        output = KIMI_GROUP.format(inner)
        assert read(output, dialect) == ([LS, ("bash", {"command": "pwd"})], content)
        assert parse(output, dialect, TOOLS, reason="stop").reasoning == reasoning


@pytest.mark.parametrize("start", ["functions.", "functions.nope:0<|tool_call_argum", "fu"])
def test_a_thought_after_the_start_of_a_call_is_reasoning(start):
    output = KIMI_GROUP.format(f"<|tool_call_begin|>{start}\n<think>Not that one.</think>{KIMI_CALL}")
    assert read(output, "auto") == ([LS], "")
    assert parse(output, "auto", TOOLS, reason="stop").reasoning == "Not that one."


def test_a_sentence_without_spaces_may_mention_the_opener_in_an_open_group():
    sentence = "我用<|tool_call_begin|>标签来调用。"
    assert read(f"<|tool_calls_section_begin|>{KIMI_CALL}\n{sentence}", "kimi_k2") == ([LS], sentence)
