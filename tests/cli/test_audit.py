"""`toolrescue audit`, and `parse` on what is no raw output."""

import gzip
import json
import os
import pty
import subprocess
import sys
import tracemalloc
from collections import Counter
from itertools import chain, zip_longest
from pathlib import Path

import pytest
from faulty_upstream import FORMATS, call
from helpers import CASES, ROOT, TOOLS, render
from toolrescue import parse
from toolrescue._audit import lines, streams, tally
from toolrescue._cli import main

LS = render("hermes", "bash", {"command": "ls é"})
BROKEN = LS.replace('"}}', '",}}')
TURNS = [
    {"output": LS, "model": "a"},
    {"output": BROKEN, "model": "a"},
    {"output": render("hermes", "nope", {}), "model": "b"},
    {"output": LS[:-20], "finish_reason": "length"},
    {"output": "Hm.</think>", "prompt": "<think>", "dialect": "hermes"},
    {"output": "So" + " " * 2000},
]
LOG = "".join(json.dumps({"tools": TOOLS, **turn}, ensure_ascii=False) + "\n" for turn in TURNS)
ONE_OF_EACH = dict.fromkeys(tally.KINDS, 1)


@pytest.fixture
def audit(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS))

    def run(data, *flags, command="audit"):
        (tmp_path / "log").write_bytes(data if isinstance(data, bytes) else data.encode())
        status = main([command, "log", *flags])
        return status, *capsys.readouterr()

    return run


def counts(figures):
    return {kind: figures[kind]["count"] for kind in tally.KINDS if figures[kind]["count"]}


def test_the_summary_has_each_kind_with_its_examples_and_remedies(audit):
    summary = json.loads(audit(LOG, "--json")[1])
    assert counts(summary) == ONE_OF_EACH
    assert counts(summary["by_model"]["a"]) == {"sound": 1, "rescued": 1}
    assert counts(summary["by_tool"]["bash"]) == {"sound": 1, "rescued": 1, "cut": 1}
    assert summary["repairs"] == [
        {"code": "wrong_punctuation", "turns": 1, "example": {"file": "log", "line": 2}}
    ]
    assert summary["would_help"] == {"rescue": 1, "steering": 3, "asking_again": 3}
    words = " ".join(audit(LOG)[1].split())
    assert "all 6 1 (16.7%)" in words
    assert "unknown_tool 1 log:3" in words


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress(LOG.encode()),
        gzip.compress(LOG.encode("utf-16")),
        LOG.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        LOG.replace("\n", "\n\ufeff").encode(),
        LOG.encode("utf-16"),
        json.dumps([json.loads(line) for line in LOG.splitlines()], indent=2),
        "\n[" + ",\n".join(LOG.splitlines()) + "]",
        "".join(json.dumps(json.loads(line), indent=2) + "\n" for line in LOG.splitlines()),
        LOG.replace("\n", ""),
    ],
    ids=[
        "gzip",
        "gzipped UTF-16",
        "Windows",
        "joined",
        "UTF-16",
        "one list",
        "rows of a list",
        "jq",
        "glued",
    ],
)
def test_a_log_gives_the_same_however_it_was_saved(audit, saved):
    status, out, err = audit(saved, "--json")
    assert (status, counts(json.loads(out)), err) == (0, ONE_OF_EACH, "")


def test_the_counts_agree_with_the_parser_on_the_corpus(audit):
    turns = (
        parse(case["output"], case["dialect"], case["tools"], prompt=case["prompt"], reason=case["finish"])
        for case in CASES
    )
    verdicts = Counter(turn.verdict.replace("cancelled", "truncated") for turn in turns)
    summary = json.loads(audit("\n".join(map(json.dumps, CASES)), "--json")[1])
    expected = [verdicts[each] for each in ("ok", "rescued", "rejected", "truncated", "silent", "stalled")]
    assert [summary[kind]["count"] for kind in tally.KINDS] == expected


def test_what_the_first_release_recorded_is_read(audit):
    assert json.loads(audit((ROOT / "tests/stored/cases-0.1.jsonl").read_bytes(), "--json")[1])["turns"] == 2


def saved(answer, how):
    if how == "text":
        return answer.whole()
    if how == "whole":
        return json.loads(answer.whole())
    stream = "".join([*answer.body(), *answer.end()])
    found = (line.removeprefix("data: ") for line in stream.splitlines())
    return stream if how == "stream" else [json.loads(line) for line in found if line.startswith("{")]


@pytest.mark.parametrize("how", ["whole", "text", "stream", "chunks"])
@pytest.mark.parametrize("format", FORMATS.values())
def test_requests_with_their_responses(audit, format, how):
    answers = [{"content": BROKEN}, {"tool_calls": [call('{"command": "ls"}')]}, {"reasoning": "Hm."}]
    pairs = [{"request": {"tools": TOOLS}, "response": saved(format(each), how)} for each in answers]
    _, out, err = audit("\n".join(map(json.dumps, pairs)), "--json")
    assert (counts(json.loads(out)), err) == ({"rescued": 1, "sound": 1, "empty": 1}, "")


@pytest.mark.parametrize("how", ["as sent", "lines", "lists"])
@pytest.mark.parametrize("format", FORMATS.values())
def test_the_chunks_of_a_saved_stream_are_one_turn(audit, format, how):
    def text(content):
        if how == "as sent":
            return saved(format({"content": content}), "stream")
        chunks = saved(format({"content": content}), "chunks")
        return "".join(json.dumps(each) + "\n" for each in (chunks if how == "lines" else [chunks]))

    _, out, err = audit(text(BROKEN) + text("Hi") + text(BROKEN), "--json", "--tools", "tools.json")
    assert (counts(json.loads(out)), err) == ({"rescued": 2, "sound": 1}, "")


@pytest.mark.parametrize(
    "beside",
    [
        {"request": {"body": json.dumps({"tools": TOOLS})}},
        {"request": json.dumps({"tools": TOOLS})},
        {"request": {}, "tools": TOOLS},
        {"tools": TOOLS},
    ],
)
def test_a_request_may_be_text_or_missing_and_a_stream_names_its_model(audit, beside):
    response = saved(FORMATS["/api/chat"]({"content": BROKEN}), "stream")
    log = [{**beside, "response": {"body": response}}, {"request": {"body": "?"}, "response": response}]
    _, out, err = audit("\n".join(map(json.dumps, log)), "--json")
    assert counts(json.loads(out)["by_model"]["m"]) == {"rescued": 1}
    assert err == "toolrescue: log:2: the request is not a JSON object\n"


CHAT = FORMATS["/v1/chat/completions"]
RESPONSES = FORMATS["/v1/responses"]


def as_lines(values):
    return "".join(json.dumps(each) + "\n" for each in values)


def chunks_of(content, id):
    return [{**chunk, "id": id} for chunk in saved(CHAT({"content": content}), "chunks")]


def test_interleaved_streams_are_told_apart_by_their_ids(audit):
    rounds = zip_longest(chunks_of(BROKEN, "a"), chunks_of("Hi there", "b"), chunks_of(BROKEN, "c"))
    _, out, err = audit(as_lines(filter(None, chain(*rounds))), "--json", "--tools", "tools.json")
    assert (counts(json.loads(out)), err) == ({"rescued": 2, "sound": 1}, "")


def test_a_long_stream_outlasts_any_number_of_short_ones(audit):
    first, *rest = chunks_of(BROKEN, "long")
    short = [chunks_of("Hi", str(number)) for number in range(2 * streams.MOST_OPEN_STREAMS)]
    _, out, err = audit(as_lines([first, *chain(*short), *rest]), "--json", "--tools", "tools.json")
    assert (counts(json.loads(out)), err) == ({"rescued": 1, "sound": len(short)}, "")


def test_the_other_fields_of_an_event_are_framing(audit):
    stream = saved(CHAT({"content": BROKEN}), "stream").replace("data:", "id: 7\nretry: 500\ndata:")
    _, out, err = audit(stream, "--json", "--tools", "tools.json")
    assert (counts(json.loads(out)), err) == ({"rescued": 1}, "")


def test_a_request_that_offered_no_tools_is_counted_apart(audit):
    title = as_lines(
        [{"request": {"messages": []}, "response": saved(CHAT({"content": "A title"}), "whole")}]
    )
    _, out, err = audit(title + LOG, "--json")
    assert (counts(json.loads(out)), json.loads(out)["left_alone"], err) == (ONE_OF_EACH, 1, "")
    assert "leave out 1 request that offered no tools" in audit(title + LOG)[1]
    status, _, err = audit(title)
    assert (status, "no request offers tools" in err) == (2, True)


def test_a_response_may_bring_its_tools_and_may_have_been_fetched_later(audit):
    response = saved(RESPONSES({"content": BROKEN}), "whole")
    own = {**response, "tools": TOOLS}
    log = [own, {"request": {"tools": TOOLS, "background": True}, "response": response}]
    _, out, err = audit(as_lines(log), "--json")
    assert (counts(json.loads(out)), err) == ({"rescued": 2}, "")
    assert audit(json.dumps(own), "--dialect", "auto", command="parse")[1].split()[:2] == [
        "verdict",
        "rescued",
    ]


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"tools": TOOLS, "input": [None]}, "its request cannot be read"),
        ({"functions": TOOLS}, '"functions"'),
        ({}, "--tools"),
    ],
)
def test_a_response_that_cannot_be_judged_gets_the_true_cause(audit, asked, cause):
    pair = {"request": asked, "response": saved(RESPONSES({"content": BROKEN}), "whole")}
    assert cause in audit(as_lines([pair]) + LOG)[2]


@pytest.mark.parametrize(
    ("last", "cause"), [('{"finish": stop}', "column 12: Expecting value"), ('{"output": ', "the file ends")]
)
def test_a_last_line_without_a_break_gets_its_own_fault(audit, last, cause):
    assert cause in audit(LOG + last)[2]


def test_half_a_character_in_utf_16_costs_its_line_alone(audit):
    log = LOG + '{"output": "\ud83d"}\n' + LOG
    summary = json.loads(audit(log.encode("utf-16", "surrogatepass"), "--json")[1])
    assert (summary["turns"], [each["line"] for each in summary["unread"]["lines"]]) == (12, [7])


def test_a_stream_is_bounded(audit, monkeypatch):
    monkeypatch.setattr(streams, "MOST_CHUNKS", 3)
    _, out, err = audit(saved(FORMATS["/api/chat"]({"content": BROKEN}), "stream") + LOG, "--json")
    assert (counts(json.loads(out)), "log:1: the stream has more" in err) == (ONE_OF_EACH, True)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_list_is_not_held_whole(tmp_path, indent):
    path = tmp_path / "log"
    path.write_text(json.dumps([{"output": "x" * 5000}] * 1000, indent=indent))
    log = lines.Log(str(path))
    tracemalloc.start()
    count = sum(line.error is None for line in log.lines())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    log.close()
    assert count == 1000
    assert peak < path.stat().st_size / 5


def test_an_item_of_a_list_has_its_own_line_and_its_own_fault(audit):
    items = [{"output": "Hi", "more": [{"output": "Inner"}]}, {"output": BROKEN}]
    _, out, err = audit(json.dumps(items, indent=2).replace('"Hi"', "Hi"), "--json", "--tools", "tools.json")
    assert (counts(json.loads(out)), json.loads(out)["repairs"][0]["example"]["line"]) == ({"rescued": 1}, 10)
    assert err == "toolrescue: log:2: invalid JSON at line 3, column 15: Expecting value\n"


@pytest.mark.parametrize("torn", ["{", '{"output":', '{"tools": [', '{"output": "a'])
def test_a_torn_line_costs_only_itself(audit, torn):
    summary = json.loads(audit(f"{torn}\n{LOG}{torn}", "--json")[1])
    assert counts(summary) == ONE_OF_EACH
    assert [each["line"] for each in summary["unread"]["lines"]] == [1, 8]


def test_a_loop_across_turns_is_found_in_a_request(audit):
    made = {"tool_calls": [call('{"command": "ls"}')]}
    messages = [{"role": "assistant", **made}, {"role": "tool", "content": "same"}] * 2
    pair = {"request": {"messages": messages}, "response": saved(FORMATS["/api/chat"](made), "whole")}
    assert counts(json.loads(audit(json.dumps(pair), "--json", "--tools", "tools.json")[1])) == {"looping": 1}


def test_options_give_what_a_line_lacks(audit):
    line = json.dumps({"output": LS.removesuffix("}}\n</tool_call>")})
    assert "give --tools" in audit(line)[1]
    for flags, kind in (((), "cut"), (("--reason", "stop"), "rescued")):
        assert counts(json.loads(audit(line, "--json", "--tools", "tools.json", *flags)[1])) == {kind: 1}


def test_a_bad_line_is_named_and_the_rest_go_on(audit, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_CHARACTERS", 5000)
    bad = {
        b'{"output": "a': "invalid JSON",
        b'{"output": "caf\xe9"}': "not UTF-8",
        b'{"text": "a"}': "expected an object",
        b'{"output": "a", "tools": 3}': "tools",
        b'{"output": "a", "dialect": "nope"}': "nope",
        b'{"output": "a", "finish": []}': "finish reason",
        b'{"request": {}, "response": {"error": "busy"}}': "busy",
        b"[" * 4000: "nested too deeply",
        b'{"output": "%b"}' % (b"x" * 200_000): "longer than",
    }
    status, out, err = audit(b"\n".join([*bad, LOG.encode()]), "--json")
    assert (status, counts(json.loads(out)), json.loads(out)["unread"]["count"]) == (0, ONE_OF_EACH, len(bad))
    for number, (line, cause) in enumerate(zip(err.splitlines(), bad.values(), strict=True), 1):
        assert line.startswith(f"toolrescue: log:{number}: ")
        assert cause in line


def test_an_archive_that_is_cut_gives_what_it_holds(audit):
    _, out, err = audit(gzip.compress(LOG.encode() * 100)[:-30], "--json")
    assert json.loads(out)["turns"] > 100
    assert "the rest of the file cannot be read" in err


@pytest.mark.parametrize(("data", "cause"), [("", "is empty"), ("Hello\n", "no line holds a turn")])
def test_a_log_without_a_turn_is_an_error(audit, data, cause):
    status, out, err = audit(data)
    assert (status, out, cause in err) == (2, "", True)


def test_show_prints_the_turns_of_one_kind(audit):
    assert [line for line in audit(LOG, "--show", "refused")[1].splitlines() if "==" in line] == ["== log:3"]
    shown = json.loads(audit(LOG, "--show", "rescued", "--json")[1])
    assert (shown["line"], shown["turn"]["tool_calls"][0]["arguments"]) == (2, {"command": "ls é"})


@pytest.mark.parametrize("flags", [(), ("--show", "refused"), ("--json",), ("--show", "refused", "--json")])
def test_control_characters_never_reach_the_terminal(audit, flags):
    text = "a\x1b[2J\x9b\r\u202e"
    turns = [{"output": text + render("hermes", text, {}), "model": text}, {"output": "", "dialect": text}]
    _, out, err = audit("\n".join(json.dumps({**each, "tools": TOOLS}) for each in turns), *flags)
    assert "2J" in out
    assert not set(out + err) & set(text[1:]) - set("[2J")


def test_the_rows_of_names_are_bounded(audit):
    log = "\n".join(json.dumps({"output": "Hi", "model": f"m{n}"}) for n in range(tally.MOST_NAMES + 50))
    rows = json.loads(audit(log, "--json")[1])["by_model"]
    assert (len(rows), rows["(others)"]["turns"]) == (tally.MOST_NAMES + 1, 50)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_gets_a_message():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "toolrescue", "audit"]
        done = subprocess.run(command, input=LOG.encode(), stdout=full, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (1, b"toolrescue: cannot write: No space left on device\n")


def test_standard_input_is_read_with_progress_on_a_terminal():
    terminal, its_end = pty.openpty()
    command = [sys.executable, "-m", "toolrescue", "audit", "--json"]
    out = subprocess.check_output(command, input=gzip.compress(LOG.encode()), stderr=its_end)
    assert counts(json.loads(out)) == ONE_OF_EACH
    assert b"0 turns\r" in os.read(terminal, 1000)
    os.close(terminal)
    os.close(its_end)


@pytest.mark.parametrize("how", ["text", "stream"])
@pytest.mark.parametrize("format", FORMATS.values())
def test_parse_reads_a_response_as_one_or_says_that_it_is_one(audit, format, how):
    body = saved(format({"content": BROKEN}), how)
    _, out, err = audit(body, "--dialect", "auto", "--tools", "tools.json", "--json", command="parse")
    assert json.loads(out)["tool_calls"][0]["arguments"] == {"command": "ls é"}
    assert "is a response" in err
    status, _, err = audit(body, "--dialect", "auto", command="parse")
    assert (status, "is a response" in err) == (2, True)


@pytest.mark.parametrize("format", FORMATS.values())
def test_parse_reads_a_list_of_chunks_and_what_curl_saves_but_not_two_responses(audit, format):
    flags = ("--dialect", "auto", "--tools", "tools.json")
    whole = saved(format({"content": BROKEN}), "text")
    heads = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nServer: x\r\n\r\n"
    for text in (heads + whole, json.dumps(saved(format({"content": BROKEN}), "chunks"))):
        assert audit(text, *flags, command="parse")[1].split()[:2] == ["verdict", "rescued"]
    status, _, err = audit(f"{whole}\n{whole}", *flags, command="parse")
    assert (status, "holds 2 responses" in err) == (2, True)


@pytest.mark.parametrize(
    ("text", "is_noted"),
    [
        ('{"object": "text_completion", "choices": [{"text": "Hi"}]}', True),
        ('{"model": "m", "response": "Hi", "done": true}', True),
        ('{"id": "a", "choices": [{"message": {"content": "H', True),
        ('{"error": {"message": "busy"}}', True),
        (LOG, True),
        ('{"age": 3}', False),
        ('Set {"model": "m"} there.', False),
    ],
)
def test_parse_says_when_an_output_looks_like_a_log_or_a_response(audit, text, is_noted):
    status, _, err = audit(text, "--dialect", "hermes", command="parse")
    assert (status, "looks like" in err) == (0, is_noted)


@pytest.mark.parametrize("form", ["```json\n{text}\n```", "// saved\n{text}", "{value!r}"])
@pytest.mark.parametrize("format", FORMATS.values())
def test_parse_says_so_of_a_response_that_is_quoted_or_printed(audit, format, form):
    text = saved(format({"content": BROKEN}), "text")
    assert (
        "looks like"
        in audit(form.format(text=text, value=json.loads(text)), "--dialect", "auto", command="parse")[2]
    )


def test_parse_names_an_encoding_that_it_cannot_read(audit):
    status, out, err = audit("Hi\ncafé".encode("cp1252"), "--dialect", "auto", command="parse")
    assert (status, out, "line 2: the text is not UTF-8" in err) == (2, "", True)
