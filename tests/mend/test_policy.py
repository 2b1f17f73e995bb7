"""The whole policy holds on every path, also once the rescues of a turn are used up."""

import pytest
from clients import CLIENTS, Said
from faulty_upstream import call, running_upstream
from helpers import render
from scripted import END
from toolrescue import Policy
from toolrescue._wire import CHAT
from wire_cases import BROKEN, LS, TOOLS, both_ways, every_format, frames, proxy, refused, server

LONG = "x" * 300


@pytest.fixture(scope="module")
def upstream():
    with running_upstream() as app:
        yield app


def test_a_copy_keeps_the_other_fields():
    fields = {"never_rescue": ["bash"], "unknown_tools": "pass", "max_call_bytes": 9, "synonyms": {"a": "b"}}
    assert Policy(**fields).replace(rescue=False) == Policy(rescue=False, **fields)
    with pytest.raises(TypeError, match="nope"):
        Policy().replace(nope=1)


@every_format
@both_ways
def test_the_policy_outlives_the_rescues(upstream, client, stream):
    policy = Policy(max_rescues=0, max_call_bytes=100, unknown_tools="pass")
    with proxy(upstream, policy=policy) as url:
        for parsed, expected in (
            (call(f'{{"command": "{LONG}"}}'), refused("`bash`: too large")),
            (call("{}", "other"), Said(calls=(("other", {}),))),
            (call('{"command": "ls"}', "Bash"), refused("`Bash`: rescue disabled")),
        ):
            upstream.answers = [{"tool_calls": [parsed]}]
            assert client(url, TOOLS).ask(stream) == expected


@both_ways
def test_leaked_and_parsed_calls_share_the_rescues_and_a_well_formed_one_takes_none(upstream, stream):
    texts = ['{"command": "a", "dry_run": "true"}', "{command: 'b'}", "{command: 'c'}", '{"command": "d"}']
    upstream.answers = [{"content": BROKEN, "tool_calls": [call(text, id=text) for text in texts]}]
    with proxy(upstream, policy=Policy(max_rescues=2)) as url:
        made = CLIENTS["chat"](url, TOOLS).ask(stream).calls
    assert [arguments["command"] for _, arguments in made] == ["ls", "a", "b", "d"]


@pytest.mark.parametrize(
    "answer",
    [
        {"content": render("hermes", "bash", {"command": LONG})},
        {"tool_calls": [call(f'{{"command": "{LONG}"}}')]},
    ],
    ids=["leaked", "parsed"],
)
def test_no_more_is_streamed_of_a_call_than_the_policy_allows(upstream, answer):
    upstream.answers = [answer]
    with proxy(upstream, policy=Policy(max_call_bytes=100), stream_arguments=True) as url:
        choices = [choice for frame in frames(url, CHAT) for choice in frame.get("choices", ())]
    calls = [entry for choice in choices for entry in choice["delta"].get("tool_calls", ())]
    assert 0 < sum(len(entry["function"]["arguments"]) for entry in calls) <= 100


def test_without_rescue_the_server_keeps_the_rest_of_its_policy(qwen_tokens):
    policy = Policy(max_call_bytes=100, unknown_tools="pass")
    with server(qwen_tokens, rescue=False, policy=policy) as (url, engine):
        for output, expected in (
            (render("hermes", "bash", {"command": "x " * 60}), refused("`bash`: too large")),
            (render("hermes", "other", {}), Said(calls=(("other", {}),))),
            (render("hermes", *LS), Said(calls=(LS,))),
            (BROKEN, refused("`bash`: rescue disabled")),
        ):
            engine.scripts = [output + END]
            assert CLIENTS["chat"](url, TOOLS).ask(False) == expected
