"""Asking again, through every wire format, whole and streamed, in the proxy and the server."""

import asyncio
import json

import httpx2
import pytest
from clients import CLIENTS, ERRORS, Said
from faulty_upstream import call
from helpers import render
from loopback import serving, wait_until
from scripted import END, Scripted
from toolrescue import Content, MenderOptions, Reasoning, RequestError, Try, parse
from toolrescue._http.tries import Tries
from toolrescue._mend.asked import Asked
from toolrescue._wire import CHAT
from toolrescue._wire.outlet import Outlet
from toolrescue.serve import _app
from wire_cases import BROKEN, CD, HALF, LEAK, LS, PARSED, TOOLS, both_ways, every_format, proxy

UNKNOWN = render("hermes", "bsh_run", {"command": "ls"})
MISFIT = ("bash", {"content": "<html>"})
RIGHT = render("hermes", *CD)

# What the model writes first, the words of it that a stream has sent, and a part of the correction.
FAILURES = {
    "an unknown tool": (UNKNOWN, "", "such as `bash`"),
    "an unknown tool after prose": (f"I will fix it.\n{UNKNOWN}", "I will fix it.", "bsh_run"),
    "two values": (LEAK.replace('"ls"', '"ls", "command": "id"'), "", "was not run"),
    "a call that the model broke off": (HALF[:-3], "", "Write it again"),
    "a broken schema": (render("hermes", *MISFIT), "", "does not fit"),
    "only reasoning": ("<think>Hm.</think>", "", "was empty"),
    "nothing": ("", "", "tool call"),
    "a stall": ("So" + " \n" * 600, "So", "repeating yourself"),
    "a call as text": ('I run:\nbash(command="ls")', 'I run:\nbash(command="ls")', "only an example"),
}


def script(upstream, *answers):
    upstream.requests.clear()
    upstream.answers = [{"content": each} if isinstance(each, str) else each for each in answers]


@pytest.fixture(scope="module")
def own(qwen_tokens):
    with Scripted(qwen_tokens, [], grammar=False) as generator, serving(_app.create(generator)) as url:
        yield url, generator.engine


def script_engine(engine, *outputs):
    """Give each new prompt the next output. Return the set of prompts, which grows."""
    prompts = set()

    def scripts(prompt):
        prompts.add(prompt)
        return [outputs[len(prompts) - 1] + END]

    engine.scripts = scripts
    return prompts


def history_of(request):
    return request.get("messages") or request["input"]


@every_format
@both_ways
@pytest.mark.parametrize(("first", "words", "advice"), FAILURES.values(), ids=FAILURES)
def test_the_proxy_asks_again(upstream, url, client, stream, first, words, advice):
    script(upstream, first, RIGHT)
    said = client(url, TOOLS).ask(stream)
    assert (said.content.strip(), said.calls, said.is_cut) == (words if stream else "", (CD,), False)
    before, after = map(history_of, upstream.requests)
    assert after[:-2] == before
    assert advice in after[-1]["content"]


@every_format
@both_ways
@pytest.mark.parametrize(("first", "words", "advice"), FAILURES.values(), ids=FAILURES)
def test_the_server_asks_again(own, client, stream, first, words, advice):
    prompts = script_engine(own[1], first, RIGHT)
    said = client(own[0], TOOLS).ask(stream)
    assert (said.content.strip(), said.calls, said.is_cut) == (words if stream else "", (CD,), False)
    before, after = sorted(prompts, key=len)
    assert after.startswith(before)
    assert advice in after


@pytest.fixture(params=["proxy", "server"])
def model(request, upstream, url, own):
    """A function that takes outputs, and returns a URL and a counter of the requests to the model."""

    def behind_proxy(*outputs):
        script(upstream, *outputs)
        return url, lambda: len(upstream.requests)

    def in_server(*outputs):
        prompts = script_engine(own[1], *outputs)
        return own[0], lambda: len(prompts)

    return behind_proxy if request.param == "proxy" else in_server


@every_format
@both_ways
def test_the_words_of_two_failures_are_set_apart(model, client, stream):
    url, asked = model(f"One.\n{UNKNOWN}", "<think>Hm.</think>", f"Three.\n{RIGHT}")
    said = client(url, TOOLS).ask(stream)
    assert (said.content, said.calls, asked()) == ("One.\n\nThree." if stream else "Three.", (CD,), 3)


@every_format
@both_ways
def test_when_the_tries_are_used_up_the_answer_says_why(model, client, stream):
    url, asked = model(f"I will.\n{UNKNOWN}", "<think>a</think>", "<think>b</think>")
    said = client(url, TOOLS).ask(stream)
    notice = (
        "The model attempted a tool call that could not be used (`bsh_run`: unknown tool). Nothing was run."
    )
    assert (said.content, said.calls, asked()) == (f"I will.\n\n{notice}", (), 3)
    url, _ = model(*["<think>a</think>"] * 3)
    assert "without an answer" in client(url, TOOLS).ask(stream).content


@every_format
@both_ways
def test_a_call_that_still_breaks_its_schema_is_delivered_once(model, client, stream):
    url, asked = model(render("hermes", *MISFIT), render("hermes", *MISFIT), "<think>a</think>")
    assert (client(url, TOOLS).ask(stream).calls, asked()) == ((MISFIT,), 3)


@every_format
@both_ways
@pytest.mark.parametrize(
    ("output", "calls"),
    [
        ("All done.", ()),
        (BROKEN, (LS,)),
        (LEAK + UNKNOWN, (LS,)),
        (render("hermes", *MISFIT) + LEAK, (MISFIT, LS)),
        (f"A call looks so:\n```\n{LEAK}\n```\nI have not made one.", ()),
    ],
    ids=["an answer", "a rescue", "beside a refused call", "beside a misfit", "a call that is shown"],
)
def test_a_turn_that_gets_the_agent_further_costs_one_request(model, client, stream, output, calls):
    url, asked = model(output)
    assert (client(url, TOOLS).ask(stream).calls, asked()) == (calls, 1)


@every_format
@both_ways
def test_an_answer_that_ends_in_an_example_stands(model, client, stream):
    example = 'You could write:\nbash(command="ls")'
    url, _ = model(example, "It was an example.")
    assert client(url, TOOLS).ask(stream) == Said(example + "\n\nIt was an example." * stream)


def after_results(client, url, stream, script_next, *turns):
    agent = client(url, TOOLS)
    for output, result in turns:
        script_next(output)
        agent.ask(stream)
        agent.give(result)
    return agent


@every_format
@both_ways
@pytest.mark.parametrize(
    ("turns", "outputs", "made"),
    [
        ([(LEAK, "same")] * 2, (LEAK, RIGHT), CD),
        ([(LEAK, "same")] * 2, (LEAK, LEAK), LS),
        ([(LEAK, "a"), (RIGHT, "b")] * 2, (LEAK, RIGHT), CD),
        ([(LEAK, "1%"), (LEAK, "2%")], (LEAK,), LS),
        ([(LEAK, "same")] * 2, (RIGHT,), CD),
    ],
    ids=["a loop", "a model that insists", "a cycle", "polling", "another step"],
)
def test_loops_across_turns(model, client, stream, turns, outputs, made):
    agent = after_results(client, model()[0], stream, model, *turns)
    _, asked = model(*outputs)
    assert (agent.ask(stream).calls, asked()) == ((made,), len(outputs))


@every_format
@both_ways
@pytest.mark.parametrize(
    ("answer", "options"),
    [
        ({"content": HALF, "finish": "length"}, {}),
        ({"content": HALF}, {"max_tokens": 2}),
        ({"reasoning": "Hm", "finish": "length"}, {}),
        ({"content": HALF}, {"stop": ["</s>"]}),
    ],
)
def test_a_cut_is_not_asked_again(upstream, url, client, stream, answer, options):
    script(upstream, answer)
    options = options if client.can(options) else {"max_tokens": 2}
    assert (client(url, TOOLS).ask(stream, **options).calls, len(upstream.requests)) == ((), 1)


@every_format
@both_ways
def test_if_the_further_request_fails_the_first_answer_stands(upstream, url, client, stream):
    script(upstream, {"tool_calls": [call(json.dumps(MISFIT[1]))]}, {"fault": "status"})
    assert client(url, TOOLS).ask(stream) == Said(calls=(MISFIT,))


@every_format
def test_a_further_try_that_the_upstream_cannot_parse_is_rescued_into_the_stream(upstream, url, client):
    error = json.dumps({"error": {"message": f"Failed to parse input at pos 0: {BROKEN}"}})
    script(upstream, f"So.\n{UNKNOWN}", {"raw": error, "status": 500})
    assert client(url, TOOLS).ask(True) == Said("So.", calls=(LS,))


@every_format
def test_a_stream_that_stalls_is_left(upstream, url, client):
    script(upstream, {"content": "So" + " " * 1100, "fault": "hang"}, {"tool_calls": [PARSED]})
    assert client(url, TOOLS).ask(True).calls == (LS,)
    wait_until(lambda: upstream.open == 0)


@pytest.mark.parametrize("client", [each for each in CLIENTS.values() if each.can(["tool_choice"])])
@both_ways
def test_a_required_call_is_asked_for(upstream, url, client, stream):
    script(upstream, "Sure.", BROKEN)
    assert client(url, TOOLS).ask(stream, tool_choice="required").calls == (LS,)
    assert "requires a tool call" in json.dumps(upstream.requests[-1])


@every_format
@both_ways
def test_by_option_a_lasting_failure_is_an_error(upstream, client, stream):
    script(upstream, *[f"I will.\n{UNKNOWN}"] * 3)
    with (
        proxy(upstream, retries=2, on_rejection="error") as url,
        pytest.raises(ERRORS, match="`bsh_run`: unknown tool"),
    ):
        client(url, TOOLS).ask(stream)


@both_ways
def test_by_option_the_servers_lasting_failure_is_an_error(qwen_tokens, stream):
    with (
        Scripted(qwen_tokens, [UNKNOWN + END], grammar=False) as generator,
        serving(_app.create(generator, on_rejection="error")) as url,
        pytest.raises(ERRORS, match="`bsh_run`: unknown tool"),
    ):
        CLIENTS["chat"](url, TOOLS).ask(stream)


@every_format
def test_reminders_that_are_folded_into_results_hide_no_loop(upstream, url, client):
    agent = client(url, TOOLS)
    for left in (900, 800):
        script(upstream, LEAK)
        agent.ask(False)
        agent.give("same")
        agent.history.append({"role": "system", "content": f"{left} tokens are left."})
    script(upstream, LEAK, RIGHT)
    assert agent.ask(False).calls == (CD,)
    assert "same\\n\\n<system-reminder>" in json.dumps(upstream.requests[0])


def stream_whose_further_try_fails_after(event):
    asked = Asked(CHAT, {"messages": [], "tools": TOOLS, "stream": True}, MenderOptions())
    turn = parse(render("hermes", *MISFIT), "hermes", TOOLS)

    async def first():
        yield list(turn.tool_calls)
        yield Try(turn, "stop")

    async def further():
        yield [event]
        raise RequestError("out of memory", 500)

    async def ask_again(_):
        return further()

    async def read():
        response = await Tries(asked, Outlet(asked.new_writer()), ask_again, lambda _: None).respond(first())
        return b"".join([piece async for piece in response.pieces])

    return asyncio.run(read())


def test_an_engine_that_fails_in_a_further_try_leaves_the_earlier_one_unless_it_has_spoken():
    sent = stream_whose_further_try_fails_after(Reasoning("Hm."))
    assert (sent.count(b'"name":"bash"'), sent.count(b"[DONE]")) == (1, 1)
    with pytest.raises(RequestError, match="out of memory"):
        stream_whose_further_try_fails_after(Content("Then I"))


@pytest.mark.parametrize(("outputs", "key"), [((RIGHT,), "once"), ((UNKNOWN, RIGHT), None)])
def test_only_the_first_try_has_the_clients_idempotency_key(upstream, url, outputs, key):
    script(upstream, *outputs)
    request = {"messages": [{"role": "user", "content": "Hi"}], "tools": TOOLS}
    httpx2.post(f"{url}/chat/completions", json=request, headers={"idempotency-key": "once"})
    assert (len(upstream.requests), upstream.headers.get("idempotency-key")) == (len(outputs), key)
