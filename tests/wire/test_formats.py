"""One table of behaviour, through every wire format, whole and streamed, in the proxy and the server."""

import contextlib
import itertools
import json

import pytest
from clients import CLIENTS, ERRORS, Said
from faulty_upstream import call
from helpers import render
from scripted import END
from toolrescue import Policy
from toolrescue._http import wire
from toolrescue._proxy import opening
from toolrescue._wire import FORMATS
from toolrescue._wire.reader import without
from wire_cases import (
    BROKEN,
    CD,
    HALF,
    JOBS,
    LEAK,
    LS,
    OUTPUTS,
    PARSED,
    TOOLS,
    both_ways,
    cases,
    every_format,
    frames,
    live_frames,
    proxy,
    refused,
    server,
)

ONLY_JOBS = {"tool_choice": {"type": "function", "function": {"name": "list_jobs"}}}
AS_JSON = {"response_format": {"type": "json_object"}}
JSON_ANSWER = '{"name": "bash", "arguments": {"command": "<tool_call>"}}'


# The same for what an upstream has made of the output. It always reports two tokens.
ANSWERS = {name: ({"content": output}, *rest) for name, (output, *rest) in OUTPUTS.items()} | {
    "parsed": ({"reasoning": "Hm.", "content": "So.", "tool_calls": [PARSED]}, {}, Said("So.", "Hm.", (LS,))),
    "left in reasoning": ({"reasoning": f"Hm.\n{LEAK}\n"}, {}, Said("", "Hm.", (LS,))),
    "a draft": ({"reasoning": f"Hm.\n{LEAK}", "content": "No."}, {}, Said("No.", f"Hm.\n{LEAK}")),
    "parsed and leaked": ({"content": LEAK, "tool_calls": [PARSED]}, {}, Said(calls=(LS,))),
    "leaked, then parsed": (
        {"content": render("hermes", *CD), "tool_calls": [PARSED]},
        {},
        Said(calls=(CD, LS)),
    ),
    "two that differ in a space": (
        {"content": render("hermes", "bash", {"command": "l s"}), "tool_calls": [PARSED]},
        {},
        Said(calls=(("bash", {"command": "l s"}), LS)),
    ),
    "one id twice": ({"tool_calls": [PARSED, call("{}", "list_jobs")]}, {}, Said(calls=(LS, JOBS))),
    "one allowed, and it is refused": (
        {"tool_calls": [call("{}", "nope", "a"), PARSED]},
        {"parallel_tool_calls": False},
        refused("`nope`: unknown tool; `bash`: call not allowed"),
    ),
    "an inexact name": ({"tool_calls": [call('{"Command": "ls"}', "Bash")]}, {}, Said(calls=(LS,))),
    "empty arguments": ({"tool_calls": [call("", "list_jobs")]}, {}, Said(calls=(JOBS,))),
    "a repeated key": (
        {"tool_calls": [call('{"command": "ls", "command": "rm -rf build"}')]},
        {},
        refused("`bash`: conflicting values"),
    ),
    "closed after the limit": (
        {"tool_calls": [PARSED], "finish": "length"},
        {},
        refused("`bash`: cut", is_cut=True),
    ),
    "a limit that only the usage shows": (
        {"tool_calls": [call("{}", "list_jobs", "a"), PARSED]},
        {"max_tokens": 2},
        Said(calls=(JOBS,), is_cut=True),
    ),
    "a leak at such a limit": ({"content": HALF}, {"max_tokens": 2}, refused("`bash`: cut", is_cut=True)),
    "within the limit": ({"content": BROKEN}, {"max_tokens": 3}, Said(calls=(LS,))),
    "cut by an end marker": ({"content": HALF}, {"stop": ["</s>"]}, refused("`bash`: cut", is_cut=True)),
    "whole beside a stop string": ({"content": BROKEN}, {"stop": ["END"]}, Said(calls=(LS,))),
    "a call beside a format": ({"content": BROKEN}, AS_JSON, Said(calls=(LS,))),
    "a JSON answer": ({"content": JSON_ANSWER}, AS_JSON, Said(JSON_ANSWER)),
    "JSON after reasoning": (
        {"content": f"<think>Hm.</think>{JSON_ANSWER}"},
        AS_JSON,
        Said(JSON_ANSWER, "Hm."),
    ),
    "no call allowed": (
        {"tool_calls": [PARSED]},
        {"tool_choice": "none"},
        refused("`bash`: call not allowed"),
    ),
    "another tool named": (
        {"tool_calls": [PARSED, call("{}", "list_jobs", "b")]},
        ONLY_JOBS,
        Said(calls=(JOBS,)),
    ),
    "two parsed, one allowed": (
        {"tool_calls": [PARSED, call("{}", "list_jobs", "b")]},
        {"parallel_tool_calls": False},
        Said(calls=(LS,)),
    ),
}


@pytest.fixture(scope="module")
def url(upstream):
    with proxy(upstream) as url:
        yield url


@pytest.fixture(scope="module")
def eager_url(upstream):
    with proxy(upstream, stream_arguments=True) as url:
        yield url


@pytest.fixture(scope="module")
def own(qwen_tokens):
    with server(qwen_tokens, "sesame") as served:
        yield served


def test_every_format_has_a_client_here():
    assert len(CLIENTS) == len(FORMATS)


@both_ways
@pytest.mark.parametrize(("client", "answer", "options", "expected"), cases(ANSWERS))
def test_through_the_proxy(upstream, url, client, stream, answer, options, expected):
    upstream.answers = [answer]
    assert client(url, TOOLS).ask(stream, **options) == expected


@both_ways
@pytest.mark.parametrize(("client", "output", "options", "expected"), cases(OUTPUTS))
def test_from_the_server(own, client, stream, output, options, expected):
    url, engine = own
    engine.scripts = [output + END]
    assert client(url, TOOLS).ask(stream, **options) == expected


@every_format
@both_ways
def test_a_tool_loop_through_the_proxy(upstream, url, client, stream):
    upstream.answers = [{"content": BROKEN}, {"tool_calls": [call("", "list_jobs")]}, {"content": "Done."}]
    agent = client(url, TOOLS)
    for made, result in ((LS, "a.txt"), (JOBS, "no jobs")):
        assert agent.ask(stream).calls == (made,)
        agent.give(result)
    assert agent.ask(stream) == Said("Done.")
    seen = json.dumps(upstream.requests[-1])
    assert seen.index("a.txt") < seen.index("no jobs")
    assert agent.ids == []


@every_format
@both_ways
def test_a_tool_loop_with_the_server(own, client, stream):
    url, engine = own
    engine.scripts = lambda prompt: [("Done." if "a.txt" in prompt else BROKEN) + END]
    agent = client(url, TOOLS)
    assert agent.ask(stream).calls == (LS,)
    agent.give("a.txt")
    assert agent.ask(stream) == Said("Done.")


@every_format
@both_ways
def test_without_tools_a_call_is_text(upstream, url, own, client, stream):
    own[1].scripts, upstream.answers = [LEAK + END], [{"content": LEAK}]
    assert client(own[0], []).ask(stream) == Said(LEAK)
    # The scripted upstream leaves out events that this client needs, and here nothing adds them.
    if not (stream and client is CLIENTS["responses"]):
        assert client(url, []).ask(stream) == Said(LEAK)


@every_format
@both_ways
def test_history_is_cleaned_apart_from_a_prefill(upstream, url, client, stream):
    def seen(tools):
        upstream.answers, agent = [{"content": "Hi"}], client(url, tools)
        for text in (f"So.\n{LEAK}", "<think>\n\n</think>\n\n"):
            agent.history += [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": text}]
        agent.ask(stream and bool(tools))
        request = upstream.requests[-1]
        return [message["content"] for message in request.get("messages") or request["input"]][2::2]

    assert seen(TOOLS) == ["So.", "<think>\n\n</think>\n\n"]
    assert seen([]) == [f"So.\n{LEAK}", "<think>\n\n</think>\n\n"]


@every_format
@pytest.mark.parametrize("fault", ["end", "crash", "error", "garbage"])
def test_a_stream_that_breaks_is_an_error(upstream, url, client, fault):
    upstream.answers = [{"content": LEAK, "tool_calls": [PARSED], "fault": fault}]
    with pytest.raises(ERRORS, match="out of memory" if fault == "error" else "cut off"):
        client(url, TOOLS).ask(True)


@every_format
@both_ways
def test_errors_have_the_clients_own_shape(upstream, url, own, client, stream):
    upstream.answers = [{"fault": "status"}]
    for agent, status, cause in (
        (client(url, TOOLS), 503, "overloaded"),
        (client(own[0], TOOLS, key="no"), 401, "key"),
    ):
        with pytest.raises(ERRORS, match=cause) as raised:
            agent.ask(stream)
        assert raised.value.status_code == status


@every_format
@both_ways
def test_the_policy_holds_for_leaked_and_parsed_calls(upstream, client, stream):
    with proxy(upstream, policy=Policy(never_rescue=["bash"])) as url:
        answers = {"bash": {"content": BROKEN}, "Bash": {"tool_calls": [call('{"command": "ls"}', "Bash")]}}
        for name, answer in answers.items():
            upstream.answers = [answer]
            assert client(url, TOOLS).ask(stream) == refused(f"`{name}`: rescue disabled")


@pytest.mark.parametrize(("format", "client"), list(zip(FORMATS, CLIENTS.values(), strict=True)), ids=CLIENTS)
def test_a_held_call_is_no_silence(upstream, url, qwen_tokens, format, client, monkeypatch):
    def hears_on(place):
        """The model is stuck in its call, so all but the first few events can only be progress."""
        with contextlib.closing(live_frames(place, format)) as stream:
            events = (each for each in stream if each.get("type") != "ping")
            return len(list(itertools.islice(events, 12))) == 12

    def stick_in_call(prompt):
        if b"command" in qwen_tokens.decode(engine.held[0]).rpartition(b"assistant")[2]:
            engine.gate.clear()
        return [BROKEN + END]

    monkeypatch.setattr(wire, "KEEP_ALIVE_SECONDS", 0.005)
    monkeypatch.setattr(opening, "FIRST_EVENT_SECONDS", 0.002)
    upstream.answers = [{"content": HALF, "fault": "hang"}, {"content": BROKEN, "pause": 0.01}]
    assert hears_on(url)
    assert client(url, TOOLS).ask(True) == Said(calls=(LS,))
    with server(qwen_tokens, parallel=1, drafts=False) as (own_url, engine):
        engine.scripts = stick_in_call
        try:
            assert hears_on(own_url)
        finally:
            engine.scripts, engine.delay = [BROKEN + END], 0.01
            engine.gate.set()
        assert client(own_url, TOOLS).ask(True) == Said(calls=(LS,))


@pytest.mark.parametrize(
    ("format", "client"), list(zip(FORMATS, CLIENTS.values(), strict=True))[:3], ids=list(CLIENTS)[:3]
)
def test_by_option_arguments_stream_and_a_refusal_is_an_error(
    upstream, eager_url, qwen_tokens, format, client
):
    made = ("bash", {"command": "echo one two three four five", "dry_run": True})
    text, arguments = render("hermes", *made), json.dumps(made[1])
    with server(qwen_tokens, stream_arguments=True) as (own_url, engine):
        for place, sound, cut in (
            (own_url, {"content": text + "\nSo."}, {"content": text[:-30]}),
            (eager_url, {"content": text + "\nSo."}, {"content": text[:-30]}),
            (
                eager_url,
                {"tool_calls": [call(arguments[:-1] + ",}")]},
                {"tool_calls": [call(arguments)], "finish": "length"},
            ),
        ):
            engine.scripts, upstream.answers = [sound.get("content", "") + END], [sound, sound, cut, cut]
            assert client(place, TOOLS).ask(True).calls == (made,)
            assert (
                sum(
                    "json_delta" in (each := str(frame)) or "arguments" in each
                    for frame in frames(place, format)
                )
                > 5
            )
            engine.scripts = [cut.get("content", "") + END]
            with pytest.raises(ERRORS, match="do not run it"):
                client(place, TOOLS).ask(True)
            # A Responses object repeats the request's tools.
            sent = [
                {**each, "response": without(each.get("response", {}), "tools")}
                for each in frames(place, format)
            ]
            assert "dry_run" not in str(sent)
