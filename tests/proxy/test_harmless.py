"""Steering does no harm, before stand-ins for the engines. The host tests ask the real ones."""

import asyncio
import contextlib
import json
import threading

import httpx2
import pytest
from clients import CLIENTS, Said
from loopback import serving, wait_until
from stand_in_engines import PROMPT, TEMPLATE, Engine, proxy
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse, StreamingResponse
from toolrescue import Dialect
from toolrescue._proxy import engines, steer
from toolrescue._proxy.engines import Token, budget, detached, ollama, slots, verbatim
from toolrescue._proxy.steer import runs
from wire_cases import LEAK, LS, TOOLS

Chat = CLIENTS["chat"]
HI = [{"role": "user", "content": "Hi"}]
ORDINARY = {"content": "Not steered."}
HERMES = Dialect("hermes")


class Llama(Engine):
    def __init__(self):
        self.template, self.trouble, self.asked = TEMPLATE, None, []
        super().__init__("llama-server")

    async def props(self, request):
        if self.trouble and (response := await self.trouble(request)):
            return response
        return JSONResponse({"chat_template": self.template})

    async def completion(self, request):
        self.asked.append(await request.json())
        return await super().completion(request)


class Ollama(Engine):
    def __init__(self, version="0.24.0", controls=None, **shown):
        self.number, self.controls, self.shown = version, controls, shown
        super().__init__("Ollama")

    async def version(self, _):
        return JSONResponse({"version": self.number})

    async def show(self, request):
        info = {}
        if self.controls and (await request.json()).get("verbose"):
            tokens = ["a", *self.controls]
            info = {
                "tokenizer.ggml.tokens": tokens,
                "tokenizer.ggml.token_type": [1] + [3] * len(self.controls),
            }
        return JSONResponse({"template": TEMPLATE, "model_info": info, **self.shown})


@contextlib.contextmanager
def steering(engine, script="Steered.", app=None):
    engine.scripts, engine.answers = [script], [ORDINARY] * 9
    with serving(app or engine) as engine.url, proxy(engine, steer=True) as url:
        yield url


def post(url, path="/chat/completions", headers=None, **fields):
    request = {"model": "m", "messages": HI, "tools": TOOLS} | fields
    return httpx2.post(url + path, json=request, headers=headers, timeout=60)


def is_steered(url, **options):
    content = post(url, **options).json()["choices"][0]["message"]["content"]
    return {"Steered.": True, ORDINARY["content"]: False}[content]


@pytest.mark.parametrize(
    ("version", "parser", "controls", "expected"),
    [
        ("0.24.0", "gemma4", ["<|tool_call>"], True),
        ("0.30.0", "gemma4", ["<|tool_call>"], False),
        ("0.32.15", "gemma4", ["<turn|>", "<eos>"], True),
        ("0.32.15", "ministral", ["[TOOL_CALLS]"], False),
        ("1.0.0-rc1", "cohere", ["<|START_ACTION|>"], False),
        ("0.0.0", "qwen3", ["<tool_call>"], False),
        ("0.32.15", "qwen3-coder", ["<|im_start|>", "<|im_end|>"], True),
        ("0.32.15", "qwen3-coder", None, True),
        ("0.32.15", "gemma4", None, False),
    ],
)
def test_a_model_whose_markers_ollama_would_drop_is_not_steered(version, parser, controls, expected):
    with steering(Ollama(version, controls, parser=parser)) as url:
        assert is_steered(url) == expected


def test_a_cloud_model_is_not_steered():
    with steering(Ollama(remote_host="https://cloud.example")) as url:
        assert not is_steered(url)
    with steering(Ollama()) as url:
        assert not is_steered(url, model="gpt-oss:120b-cloud")
        assert is_steered(url)


@pytest.mark.parametrize(
    ("parser", "dialect"),
    [
        ("qwen3-coder", "qwen3_xml"),
        ("nemotron-3.5-nano", "qwen3_xml"),
        ("poolside-v1", "glm"),
        ("olmo3-think", "olmo3"),
        ("passthrough", "hermes"),
    ],
)
def test_ollamas_parsers_name_dialects_and_else_the_template_does(parser, dialect):
    assert ollama._dialect({"parser": parser, "template": TEMPLATE}).name == dialect
    assert ollama._dialect({"modelfile": f"FROM m\nPARSER {parser}\n", "template": TEMPLATE}).name == dialect


def test_a_run_of_ollamas_that_is_given_up_is_read_to_its_end(monkeypatch):
    monkeypatch.setattr(detached, "DRAIN_SECONDS", 60)
    may_go_on, has_ended = threading.Event(), threading.Event()

    class Slow(Ollama):
        async def generate(self, request):
            if (await request.json())["options"].get("num_predict") == 1:
                return await super().generate(request)
            return StreamingResponse(lines())

    async def lines():
        yield '{"response": "So. Halt"}\n'
        await asyncio.to_thread(may_go_on.wait, 60)
        for _ in range(20):
            await asyncio.sleep(0.001)
            yield '{"response": "more"}\n'
        has_ended.set()
        yield '{"done": true}\n'

    with steering(Slow()) as url:
        assert Chat(url, TOOLS).ask(False, stop=[" Halt"]) == Said("So.")
        may_go_on.set()
        wait_until(has_ended.is_set)


def test_a_run_that_does_not_end_is_cancelled_in_a_pause(monkeypatch):
    monkeypatch.setattr(detached, "DRAIN_SECONDS", 0)

    async def main():
        is_closed = asyncio.Event()

        async def endless(cleanup):
            cleanup.callback(is_closed.set)
            yield {"response": "a"}
            await asyncio.Event().wait()

        stream = detached.Detached(endless)
        assert await stream.next() == {"response": "a"}
        stream.let_go()
        await asyncio.wait_for(is_closed.wait(), 60)

    asyncio.run(main())


def test_a_slot_that_may_hold_the_prompt_gets_a_decoy_first():
    with steering(engine := Llama(), LEAK) as url:
        Chat(url, TOOLS).ask(False)
        assert [run.get("n_predict") for run in engine.asked] == [1, runs.HELD_TOKENS, None]
        Chat(url, TOOLS).ask(False)
    decoy, first = engine.asked[3:5]
    assert (decoy["prompt"][0], len(decoy["prompt"]), decoy["n_predict"]) == (PROMPT[:-1] + "0", 3, 0)
    assert (first["prompt"], first["id_slot"]) == (PROMPT, 3)


def test_what_a_turn_may_have_left_in_a_slot():
    traces = slots.Traces(slots.Namesakes())
    traces.note_end("ab")
    traces.note_cancel("xy")
    texts = ["", "a", "ab", "abc", "x", "xy", "xyz"]
    assert [text for text in texts if traces.may_be_held(text)] == ["", "a", "ab", "x", "xy", "xyz"]


@pytest.mark.parametrize(
    ("prompt", "tokens", "left", "is_open"),
    [
        ("", [], 3, False),
        ("", ["<think>", "a"], 2, True),
        ("<think>\n", ["a", "b"], 1, True),
        ("<think>\n", [*"abcde"], 0, True),
        ("", ["<think>", "a", "</think>", "b"], 3, False),
    ],
)
def test_a_run_gets_what_is_left_of_the_thinking_budget(prompt, tokens, left, is_open):
    fields = budget.budget_fields(HERMES, prompt, [*map(Token, tokens)], 3)
    assert (fields["reasoning_budget_tokens"], "generation_prompt" in fields) == (left, is_open)


def test_the_budget_and_the_effort_of_a_request_reach_llama_server():
    fields = {"thinking": {"type": "enabled", "budget_tokens": 5}, "output_config": {"effort": "low"}}
    with steering(engine := Llama()) as url:
        post(url, "/messages", max_tokens=9, tools=[{"name": "f", "input_schema": {}}], **fields)
    assert engine.rendered[0]["reasoning_effort"] == "low"
    assert [run["reasoning_budget_tokens"] for run in engine.runs] == [5, 5]


def test_the_budget_holds_where_llama_server_does_not_count():
    thinking = {"type": "enabled", "budget_tokens": 5}
    with steering(Llama(), f"<think>{'abcdefghij' * 9}</think>Fine.") as url:
        answer = post(
            url, "/messages", max_tokens=99, tools=[{"name": "f", "input_schema": {}}], thinking=thinking
        )
    assert 0 < len(answer.json()["content"][0]["thinking"]) <= 20


def test_thinking_that_is_turned_off_reaches_ollama():
    with steering(engine := Ollama()) as url:
        tools = [{"name": "f", "input_schema": {}}]
        post(url, "/messages", max_tokens=9, tools=tools, thinking={"type": "disabled"})
    assert engine.rendered[0]["reasoning_effort"] == "none"


@pytest.mark.parametrize(("scant", "expected"), [("a b", True), ("a b c d", False)])
def test_an_upstream_that_overrules_budgets_has_its_own_and_is_not_steered(scant, expected):
    engine = Llama()
    engine.template += "<think></think>"
    with steering(engine) as url:
        engine.answers[:0] = [{"reasoning_content": text, "finish": "length"} for text in (scant, "a b c d")]
        assert [is_steered(url), is_steered(url)] == [expected] * 2
    assert sum("logprobs" in request for request in engine.requests) == 2


@pytest.mark.parametrize("has_budget", [False, True])
def test_a_newer_upstream_gives_its_budget_away(has_budget):
    engine = Llama()
    engine.template += "<think></think>"
    engine.has_budget = has_budget
    with steering(engine) as url:
        assert is_steered(url) != has_budget


def test_a_stop_string_of_the_template_is_the_end_of_the_turn():
    engine = Llama()
    engine.template += "</assistant>"
    with steering(engine, "Fine.</assistant><user>More") as url:
        answer = post(url, "/messages", max_tokens=99, tools=[{"name": "f", "input_schema": {}}]).json()
    assert (answer["content"][0]["text"], answer["stop_reason"]) == ("Fine.", "end_turn")


def test_markers_get_a_seam_in_what_users_and_tools_wrote():
    searched = []

    async def pieces(texts, has_controls):
        searched.extend(texts)
        known = ["<tool_call>", "<b>", *["<|end|>"] * has_controls]
        return {token for token in known if any(token in text for text in texts)}

    text = "a<|end|> <tool_call> <b>"
    call = {"function": {"name": "f", "arguments": json.dumps({"a": text})}}
    messages = [{"role": role, "content": text} for role in ("system", "user", "tool")]
    messages.append({"role": "assistant", "content": text, "tool_calls": [call]})
    markers = verbatim.Markers()
    system, user, tool, past = asyncio.run(markers.guard(messages, pieces, TEMPLATE))
    assert system["content"] == past["content"] == text
    for guarded in (
        user["content"],
        tool["content"],
        json.loads(past["tool_calls"][0]["function"]["arguments"])["a"],
    ):
        assert guarded.split(verbatim.SEAM) == ["a<", "|end|> <", "tool_call> <b>"]
    searched.clear()
    assert asyncio.run(markers.guard(messages, pieces, TEMPLATE))[2] == tool
    assert not searched


def test_a_wrong_key_turns_steering_off_for_itself_alone():
    async def check_key(request):
        return None if request.headers["authorization"] == "Bearer k" else JSONResponse({}, 401)

    with steering(engine := Llama()) as url:
        engine.trouble = check_key
        keys = ["wrong", "k", "wrong", "k"]
        assert [is_steered(url, headers={"authorization": f"Bearer {key}"}) for key in keys] == [
            False,
            True,
        ] * 2


def test_steering_begins_as_soon_as_the_model_has_loaded_and_outlasts_trouble(monkeypatch):
    async def loading(_):
        return JSONResponse({"error": {"message": "Loading model"}}, 503)

    with steering(engine := Llama()) as url:
        engine.trouble = loading
        assert not is_steered(url)
        monkeypatch.setattr(engines, "MEMORY_SECONDS", 0)
        engine.trouble = None
        assert is_steered(url)
        engine.trouble = loading
        assert is_steered(url)


def test_the_answer_to_a_slow_inquiry_counts_when_it_comes(monkeypatch):
    monkeypatch.setattr(engines, "PROBE_SECONDS", 0)
    has_loaded, inquiries = threading.Event(), []

    async def slow(request):
        inquiries.append(request)
        await asyncio.to_thread(has_loaded.wait, 60)

    with steering(engine := Llama()) as url:
        engine.trouble, engine.answers = slow, [ORDINARY] * 9999
        assert [is_steered(url), is_steered(url)] == [False, False]
        has_loaded.set()
        wait_until(lambda: is_steered(url))
    assert len(inquiries) == 1


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", [Llama, Ollama])
def test_a_steered_answer_has_the_upstreams_cors_headers(kind, stream):
    engine, page = kind(), "http://localhost:300"
    with steering(engine, app=CORSMiddleware(engine, [page])) as url:
        allowed, other = (post(url, headers={"origin": each}, stream=stream) for each in (page, page + "2"))
    assert engine.runs
    assert allowed.headers.get_list("access-control-allow-origin") == [page]
    assert "access-control-allow-origin" not in other.headers


@pytest.mark.parametrize("stream", [False, True])
def test_a_turn_with_many_tools_holds_up_no_other_client(monkeypatch, stream):
    many = [{"name": f"tool_{n}"} for n in range(steer.MOST_SCHEMAS)]
    events, statuses = steer.SteeredTurn.events, []

    async def blocking(turn):
        async for batch in events(turn):
            # This would wait for itself on the proxy's own loop.
            statuses.append(httpx2.get(url.replace("/v1", "/health"), timeout=10).status_code)
            yield batch

    monkeypatch.setattr(steer.SteeredTurn, "events", blocking)
    with steering(Llama(), LEAK) as url:
        assert Chat(url, [*TOOLS, *many]).ask(stream).calls == (LS,)
        wait_until(lambda: all(thread.name != "toolrescue-turn" for thread in threading.enumerate()))
    assert set(statuses) == {200}


@pytest.mark.parametrize(("length", "is_measured"), [(10, True), (5000, False)])
def test_calibration_pushes_no_long_conversation_out_of_its_slot(length, is_measured):
    class Echo(Llama):
        async def render(self, request):
            return JSONResponse({"prompt": (await request.json())["messages"][-1]["content"]})

        async def completion(self, request):
            self.asked.append(await request.json())
            scores = [{"id": 1, "bytes": [97], "logprob": -1}]
            return JSONResponse({"completion_probabilities": [{"top_logprobs": scores}]})

    async def neutral_scores(url):
        upstream = engines.Upstream(url, 60)
        async with contextlib.AsyncExitStack() as cleanup:
            client = engines.Request({"type": "http", "headers": [], "toolrescue.cleanup": cleanup})
            model = await engines.Engines(upstream).model(client, "m")
            chat = {"messages": [{"role": "user", "content": "a" * length}]}
            completions = model.engine.completions(model, client, chat, None)
            await completions.render(HERMES)
            return [await completions.neutral_scores([]), await completions.neutral_scores([])]

    with serving(engine := Echo()) as url:
        assert asyncio.run(neutral_scores(url)) == [{Token("a", 1): -1} if is_measured else {}] * 2
    assert len(engine.asked) == is_measured
