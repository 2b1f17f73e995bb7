"""Cleaning past assistant turns."""

import copy

import pytest
from helpers import DIALECTS, TOOLS, render
from toolrescue import Dialect, HistoryChange, clean_history
from toolrescue._remarks import without_openers_of_words

LS = render("hermes", "bash", {"command": "ls -l"})


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def call(arguments):
    return {"id": "1", "type": "function", "function": {"name": "bash", "arguments": arguments}}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Done.<|tool_call", "Done."),
        ("Done.\n</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜tool_c", "Done."),
        ('Looking.\n<tool_call>\n{"name": "bash", "arguments": {"command": "l', "Looking."),
        (f"A.\n{render('qwen3_xml', 'bash', {'command': 'ls'})}\nB.", "A.\nB."),
        ("Hi.<|im_end|>", "Hi."),
        (
            "<tool_call>bash<arg_key>a</arg_key><arg_value>l\nAgain.\n<tool_call>bash</arg_value></tool_call>",
            "Again.",
        ),
        (f"A.\n{LS[:-18]}\n\nIt broke: sorry.\n{LS}\n再见。", "A.\nIt broke: sorry.\n再见。"),
        (f"A.\n{LS[:-12]}I am done.\n</tool_call>\nB.", "A.\nI am done.\nB."),
        (
            "A.\n<tool_call>\n<function=bash>\n<parameter=command>\nls -l\n</parameter>\nB and C.",
            "A.\nB and C.",
        ),
        (render("deepseek_v3", "list_jobs", {}).replace("｜>", "｜>Like so.", 1), "Like so."),
        ("<tool_call>\nHello\n</tool_call>\nBye", "Hello\nBye"),
        ("我用<|tool_call:begin|>标签。\n<|calls|>\n", "我用<|tool_call:begin|>标签。"),
        ("<tool_call>Sorry\n", "Sorry"),
        ("<tool_call>list_jobs</tool_call>\nBye", "Bye"),
        ("Hi." + "\n" * 4000, "Hi."),
    ],
)
def test_leaked_markup_goes_and_is_reported(before, after):
    messages = [{"role": "user", "content": before}, assistant(before)]
    cleaned, changes = clean_history(messages)
    assert cleaned == [messages[0], assistant(after)]
    assert changes == [HistoryChange("/1/content", "leaked_markup", before, after)]
    assert clean_history(cleaned) == (cleaned, [])


@pytest.mark.parametrize("tools", [TOOLS, None], ids=["tools", "no tools"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_nothing_stays_of_a_whole_call(dialect, tools):
    leak = render(dialect, "write_file", {"path": "a.txt", "content": "One line.\nAnd one more."})
    (cleaned,), _ = clean_history([assistant(leak)], dialect, tools)
    # Without a marker of its own, a call is known only by the name of a tool.
    assert cleaned["content"] in ([""] if tools else ["", leak])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_debris_elsewhere_leaves_a_whole_call_no_words(dialect):
    call = render(dialect, "bash", {"command": "ls -l, then stop", "timeout": 5})
    assert without_openers_of_words(call, Dialect(dialect)) == call


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<|tool_call_begin|>\n我用<|tool_call_begin|>标签来调用。", "我用"),
        ("<tool_calls:opensource>\n<think:opensource>Write `<tool_call>` first.</think:opensource>", "Write"),
    ],
)
def test_words_between_two_openers_stay(text, words):
    (cleaned,), _ = clean_history([{"role": "assistant", "content": text}])
    assert words in cleaned["content"] + cleaned.get("reasoning_content", "")


def test_a_thought_after_a_broken_call_stays():
    start = "<|tool_calls_section_begin|><|tool_call_begin|>functions.nope:0<"
    text = f"{start}\n<think>Write `<|tool_call_begin|>` first.</think>"
    (cleaned,), _ = clean_history([assistant(text)], "auto", TOOLS)
    assert cleaned == assistant("` first.", reasoning_content="Write `")


def test_words_between_two_broken_calls_of_a_group_stay():
    unclosed = render("deepseek_v3", "bash", {"command": "ls"}).rpartition("\n```")[0]
    text = f"{unclosed}\n\nI will list the files.\n<｜tool▁call▁begin｜>\n"
    (cleaned,), _ = clean_history([assistant(text)], "deepseek_v3", TOOLS)
    assert cleaned["content"].strip() == "I will list the files."


@pytest.mark.parametrize("words", ["calling now", "- first item", "Calling now."])
def test_words_before_the_first_call_of_a_group_stay(words):
    text = render("kimi_k2", "list_jobs", {}).replace("<|tool_call_begin|>", f"{words}<|tool_call_begin|>")
    assert clean_history([assistant(text)], "kimi_k2", TOOLS)[0] == [assistant(words)]


def test_words_in_a_repeated_call_stay():
    call = render("hy3", "list_jobs", {})
    text = f"{call} {call.partition('</tool_call:')[0]}</tool_call:open\nWrite `<think>` first."
    (cleaned,), _ = clean_history([assistant(text)], "auto", TOOLS)
    assert "Write `<think>" in cleaned["content"]


def test_an_opener_inside_a_call_still_shows_where_it_was_broken_off():
    start = '</minimax:tool_call>\n<minimax:tool_call>\n<invoke name="nope">\n<parameter name="path">a</para'
    end = '<minimax:tool_call>\n<invoke name="nometer name="path">a</parameter>\n</invoke>'
    (cleaned,), _ = clean_history([assistant(f"{start}\nThat broke.\n{end}")], "minimax", TOOLS)
    assert "That broke." in cleaned["content"]


def test_the_name_of_an_offered_tool_is_no_word():
    assert clean_history([assistant("<tool_call>bash</tool_call>Hi.")], "glm", TOOLS)[0] == [assistant("Hi.")]


def test_sound_messages_stay_as_they_are():
    messages = [
        assistant("Write `<tool_call>` first.\n\n"),
        assistant('{"name": "bash", "arguments": {}}'),
        assistant(None, tool_calls=[call('{"command":  "ls"}'), call({"command": "ls"})], extra=1),
        {"role": "tool", "tool_call_id": "1", "content": "</tool_call>"},
    ]
    assert clean_history(messages) == (messages, [])


def test_reasoning_parts_and_arguments_are_cleaned_without_touching_the_input():
    parts = [
        {"type": "text", "text": "Hi.</tool_call>"},
        {"type": "image_url", "image_url": {"url": "a.png"}},
    ]
    messages = [
        assistant(parts, reasoning_content="Hm.</｜DSML｜tool_c", tool_calls=[call('{"command": "l')])
    ]
    original = copy.deepcopy(messages)
    cleaned, changes = clean_history(messages)
    assert cleaned == [
        assistant(
            [{"type": "text", "text": "Hi."}, parts[1]], reasoning_content="Hm.", tool_calls=[call("{}")]
        )
    ]
    assert [change.path for change in changes] == [
        "/0/reasoning_content",
        "/0/content/0/text",
        "/0/tool_calls/0/function/arguments",
    ]
    assert messages == original


def test_leaked_reasoning_moves_to_its_field():
    cleaned, changes = clean_history([assistant("<think>\nHm.\n</think>\n\nHi.")])
    assert (cleaned, changes[0].code) == ([assistant("Hi.", reasoning_content="Hm.")], "leaked_reasoning")


@pytest.mark.parametrize(("known", "expected"), [("So.", "So.\nHm."), ("Hm.", "Hm.")])
def test_leaked_reasoning_joins_that_of_the_message_once(known, expected):
    cleaned, _ = clean_history([assistant("<think>Hm.</think>Hi.", thinking=known)])
    assert cleaned == [assistant("Hi.", thinking=expected)]


def test_with_dialect_and_tools_a_bare_call_goes_too():
    leaked = assistant('Sure.\n{"name": "bash", "arguments": {"command": "ls"}}')
    assert clean_history([leaked], "hermes", TOOLS)[0] == [assistant("Sure.")]


def test_a_message_must_be_a_mapping():
    with pytest.raises(TypeError, match=r"messages\[0\]"):
        clean_history(["hi"])


def test_words_between_two_quoted_values_stay():
    first = render("gemma4", "bash", {"command": "ls", "timeout": 5}).removesuffix("|>")
    second = render("gemma4", "bash", {"command": "pwd"}).replace("call>cal", "call", 1)
    (cleaned,), _ = clean_history([assistant(f"{first}\nThat broke.\n{second}")], "gemma4")
    assert "That broke." in cleaned["content"]
