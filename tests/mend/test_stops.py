"""A request's stop strings end its content, and never cut a call."""

import copy
import json

import pytest
from clients import CLIENTS, Said
from faulty_upstream import FORMATS, call, event
from helpers import render
from toolrescue import Mender, MenderOptions
from toolrescue._mend.stops import CHUNKS_AFTER_STOP, PLACEHOLDER
from wire_cases import HALF, LEAK, LS, PARSED, TOOLS, both_ways, proxy, refused

RM = ("bash", {"command": "rm -r build END/tmp"})
RM_PARSED = call(json.dumps(RM[1]))
LONG = " ".join(map(str, range(100)))
JSON = {"response_format": {"type": "json_object"}}
REQUEST = {"model": "m", "messages": [], "tools": [{"type": "function", "function": each} for each in TOOLS]}

# What the upstream answers if nothing stops it, more options, and what the client gets.
TURNS = {
    "in a parsed call": ({"tool_calls": [RM_PARSED]}, {}, Said(calls=(RM,))),
    "in a leaked call": ({"content": render("hermes", *RM)}, {}, Said(calls=(RM,))),
    "in reasoning": ({"reasoning": "The END.", "content": "Yes."}, {}, Said("Yes.", "The END.")),
    "in leaked reasoning": ({"content": "<think>The END.</think>Yes."}, {}, Said("Yes.", "The END.")),
    "only its start": ({"content": "An EN dash, EN"}, {}, Said("An EN dash, EN")),
    "in text": ({"content": "One. END Two."}, {}, Said("One.")),
    "at the very start": ({"content": " END Two."}, {"stop": ["END", " END"]}, Said()),
    "long before the limit": ({"content": f"One. END {LONG}", "finish": "length"}, {}, Said("One.")),
    "just before the limit": ({"content": "One. END x", "finish": "length"}, {}, Said("One.")),
    "after reasoning": ({"reasoning": "Hm.", "content": "END x"}, {}, Said("", "Hm.")),
    "not at the start without its blank": ({"content": "END x"}, {}, Said("END x")),
    "after the framing of a call": (
        {"content": f"{LEAK}\nSeen: a b\n{render('hermes', *RM)}"},
        {"stop": ["\nSeen"]},
        Said(calls=(LS,)),
    ),
    "before a leaked call": ({"content": f"One. END\n{LEAK}"}, {}, Said("One.")),
    "between calls": ({"content": f"{LEAK}So. END{render('hermes', *RM)}"}, {}, Said("So.", calls=(LS,))),
    "in a call and after it": (
        {"content": f"{render('hermes', *RM)}So. END{HALF}"},
        {},
        Said("So.", calls=(RM,)),
    ),
    "in a JSON answer": ({"content": '{"a": "b END c"}'}, JSON, Said('{"a": "b')),
    "the one that ends first": ({"content": "One abcdefgh"}, {"stop": ["abcdefgh", "c"]}, Said("One ab")),
}


def ask(upstream, url, format, stream, answer, **options):
    upstream.answers = [answer]
    upstream.requests.clear()
    client = CLIENTS[format](url, TOOLS)
    options = {"stop": [" END"], **options}
    if format == "responses":
        options["extra_body"] = {"stop": options.pop("stop")}
    return client, client.ask(stream, **options)


@pytest.mark.parametrize("format", CLIENTS)
@both_ways
@pytest.mark.parametrize(("answer", "options", "expected"), TURNS.values(), ids=TURNS)
def test_a_stop_string_ends_the_content_alone(upstream, url, format, stream, answer, options, expected):
    assert ask(upstream, url, format, stream, answer, **options)[1] == expected
    (request,) = upstream.requests
    assert (request.get("stop_sequences") or request.get("options", request)["stop"]) == [PLACEHOLDER]


@pytest.mark.parametrize("format", CLIENTS)
@pytest.mark.parametrize(("content", "stop"), [("One. END", " END"), ("One.\n\n", "\n\n")])
def test_a_parsed_call_after_it_in_a_stream_is_dropped(upstream, url, format, content, stop):
    answer = {"content": content, "tool_calls": [PARSED]}
    assert ask(upstream, url, format, True, answer, stop=[stop])[1] == Said("One.")
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("format", ["chat", "messages", "ollama"])
@pytest.mark.parametrize(
    ("up_to_stop", "expected"),
    [
        ({"content": "One."}, Said("One.")),
        ({"content": "One.", "tool_calls": [PARSED]}, Said("One.", calls=(LS,))),
    ],
    ids=["the call came after", "the call came first"],
)
def test_a_whole_message_with_both_is_asked_for_with_the_stop_string(
    upstream, url, format, up_to_stop, expected
):
    upstream.answers = [{"content": "One. END", "tool_calls": [PARSED]}, up_to_stop]
    upstream.requests.clear()
    assert CLIENTS[format](url, TOOLS).ask(False, stop=[" END"]) == expected
    assert [" END" in json.dumps(request) for request in upstream.requests] == [False, True]


def test_an_error_after_the_stop_string_does_not_fail_the_turn():
    mender = streaming()
    sent = mender.feed(chunk(content="One. END x") + event(error={"message": "Too long."}).encode())
    sent += mender.finish()
    assert (mender.tries[0].turn.content, mender.error, b"Too long" in sent) == ("One. ", None, False)


@pytest.mark.parametrize("format", ["chat", "messages", "ollama"])
@both_ways
def test_an_open_call_is_completed_since_no_stop_string_can_have_cut_it(upstream, url, format, stream):
    said = ask(upstream, url, format, stream, {"content": HALF})[1]
    assert said == Said(calls=(("bash", {"command": "rm -r x"}),))


@both_ways
@pytest.mark.parametrize("rest", ["x", LONG], ids=["read to its end", "left"])
def test_messages_name_the_stop_string(upstream, url, stream, rest):
    client, _ = ask(upstream, url, "messages", stream, {"content": f"One. END {rest}"})
    assert (client.answer.stop_reason, client.answer.stop_sequence) == ("stop_sequence", " END")


@pytest.mark.parametrize("format", CLIENTS)
def test_a_stream_that_never_ends_is_left(upstream, url, format):
    assert ask(upstream, url, format, True, {"content": f"One. END {LONG}", "fault": "hang"})[1] == Said(
        "One."
    )


def test_a_stream_that_ends_soon_after_keeps_its_usage(upstream, url):
    client, _ = ask(upstream, url, "ollama", True, {"content": "One. END x"})
    assert client.answer.eval_count == 2


@pytest.mark.parametrize("format", CLIENTS)
@both_ways
def test_passed_on_they_leave_an_open_call_in_doubt(upstream, format, stream):
    with proxy(upstream, retries=2, pass_stop_strings=True) as url:
        assert ask(upstream, url, format, stream, {"content": HALF})[1] == refused("`bash`: cut", is_cut=True)
    assert " END" in json.dumps(upstream.requests)


def chunk(finish=None, **delta):
    return event(choices=[{"index": 0, "delta": delta, "finish_reason": finish}]).encode()


def streaming(**options):
    mender = Mender({**REQUEST, "stop": "END", "stream": True}, options=MenderOptions(**options))
    mender.begin(200, "text/event-stream")
    return mender


@pytest.mark.parametrize("stream_arguments", [False, True])
def test_a_parsed_call_before_the_stop_string_stands_and_one_after_it_does_not(stream_arguments):
    mender = streaming(stream_arguments=stream_arguments)
    sent = mender.feed(chunk(tool_calls=[{**PARSED, "index": 0}]) + chunk(content="END"))
    sent += mender.feed(chunk(tool_calls=[{**RM_PARSED, "index": 1, "id": "b"}]))
    assert not mender.has_enough
    sent += mender.feed(chunk(content=". x ") * 2 * CHUNKS_AFTER_STOP)
    assert mender.gives_up
    sent += mender.finish()
    (tried,) = mender.tries
    assert [(each.name, each.arguments) for each in tried.turn.tool_calls] == [LS]
    assert (tried.reason, tried.stop_string, mender.error) == ("stop", "END", None)
    assert b"rm -r" not in sent


def test_the_stream_is_read_on_for_arguments_that_come_late():
    mender = streaming()
    mender.feed(
        chunk(tool_calls=[{**call(""), "index": 0}]) + chunk(content="END. x ") * 2 * CHUNKS_AFTER_STOP
    )
    assert not mender.has_enough
    mender.feed(
        chunk("tool_calls", tool_calls=[{"index": 0, "function": {"arguments": '{"command": "ls"}'}}])
    )
    mender.finish()
    assert [(each.name, each.arguments) for each in mender.tries[0].turn.tool_calls] == [LS]


def test_a_stream_without_a_hit_passes_byte_for_byte():
    answer = FORMATS["/v1/chat/completions"]({"content": "An EN dash, E", "tool_calls": [RM_PARSED]})
    chunks = [each.encode() for each in (*answer.body(), *answer.end())]
    mender = streaming()
    assert b"".join(map(mender.feed, chunks)) + mender.finish() == b"".join(chunks)


def test_the_stop_string_is_named_where_the_upstream_would_name_it():
    choice = {"message": {"content": "One. END Two."}, "finish_reason": "length", "stop_reason": None}
    (mended,) = Mender({**REQUEST, "stop": "END"}).mend({"choices": [choice]})["choices"]
    assert (mended["finish_reason"], mended["stop_reason"]) == ("stop", "END")


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"stop": []},
        {"stop": ["END"], "tools": []},
        {"stop": ["END"], "tool_choice": "none"},
        {"stop": ["<|im_end|>"]},
    ],
)
def test_a_request_with_nothing_to_withhold_is_untouched(fields):
    request = {**REQUEST, **fields}
    assert Mender(request).request is request


@pytest.mark.parametrize("dialect", ["auto", "hermes"])
def test_end_markers_go_upstream_and_the_clients_request_is_not_modified(dialect):
    request = {**REQUEST, "options": {"stop": ["END", "<|im_end|>"], "num_ctx": 9}}
    given = copy.deepcopy(request)
    sent = Mender(request, "ollama", MenderOptions(dialect=dialect)).request
    assert sent["options"] == {"stop": ["<|im_end|>"], "num_ctx": 9}
    assert request == given
