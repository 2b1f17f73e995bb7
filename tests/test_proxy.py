"""The proxy, with the official client, in front of a scripted faulty upstream."""

import contextlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx2
import openai
import pytest
from faulty_upstream import FaultyUpstream, call
from helpers import CASES, ROOT, TOOLS, render
from openai.lib.streaming.chat import ChatCompletionStreamState
from scripted import serving, wait_until
from toolrescue import Dialect
from toolrescue._cli import main
from toolrescue._http import wire
from toolrescue._proxy import routes
from toolrescue._proxy.exchange import Options
from toolrescue._proxy.record import Recorder

HI = [{"role": "user", "content": "Hi"}]
LS = ("bash", {"command": "ls"})
LEAK = render("hermes", *LS)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def upstream():
    app = FaultyUpstream()
    with serving(app) as app.url:
        yield app


def proxy(upstream_url, dialect="auto", timeout=60, **options):
    return serving(routes.create(upstream_url, Options(Dialect(dialect), **options), timeout))


@pytest.fixture(scope="module")
def client(upstream):
    with proxy(upstream.url) as url:
        yield connect(url)


def connect(url):
    return openai.OpenAI(base_url=url, api_key="sesame", max_retries=0)


def ask(client, stream, *answers, tools=TOOLS, messages=HI):
    """Return the content, the reasoning, the calls and the finish reason, and the whole completion."""
    request = {"model": "m", "messages": messages, "tools": tools, "extra_body": {"answers": answers}}
    if stream:
        state = ChatCompletionStreamState()
        for chunk in client.chat.completions.create(**request, stream=True):
            state.handle_chunk(chunk)
        completion = state.current_completion_snapshot
    else:
        completion = client.chat.completions.create(**request)
    message = completion.choices[0].message
    assert (message.role, completion.usage.total_tokens) == ("assistant", 3)
    reasoning = getattr(message, "reasoning_content", None) or getattr(message, "reasoning", "")
    made = [(each.function.name, json.loads(each.function.arguments)) for each in message.tool_calls or ()]
    return (message.content or "", reasoning, made, completion.choices[0].finish_reason), completion


def post(url, stream, *answers, **fields):
    body = {"messages": HI, "tools": TOOLS, "stream": stream, "answers": answers, **fields}
    return httpx2.post(f"{str(url).rstrip('/')}/chat/completions", json=body)


NOTICE = "The model attempted a tool call that could not be used ({}). Nothing was run."


@both_ways
@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ({"content": f"Looking.\n{LEAK}"}, ("Looking.", "", [LS], "tool_calls")),
        ({"content": render("gemma4", *LS)}, ("", "", [LS], "tool_calls")),
        ({"reasoning_content": f"Hm.\n{LEAK}\n"}, ("", "Hm.", [LS], "tool_calls")),
        ({"reasoning": f"Hm.\n{LEAK}", "finish": "length"}, ("", f"Hm.\n{LEAK}", [], "length")),
        ({"content": "<think>Hm.</think>Yes.</tool_call>"}, ("Yes.", "Hm.", [], "stop")),
        (
            {"content": "Sure.<|tool_call", "tool_calls": [call('{"command": "ls"}')]},
            ("Sure.", "", [LS], "tool_calls"),
        ),
        (
            {"reasoning": "Hm.<|tool_call", "tool_calls": [call('{"command": "ls"}')]},
            ("", "Hm.", [LS], "tool_calls"),
        ),
        ({"content": LEAK, "tool_calls": [call('{"command":  "ls"}')]}, ("", "", [LS], "tool_calls")),
        (
            {"content": LEAK, "tool_calls": [call("", "list_jobs")]},
            ("", "", [("list_jobs", {}), LS], "tool_calls"),
        ),
        (
            {"content": LEAK, "tool_calls": [call('{"command": "ls\\n"}')]},
            ("", "", [("bash", {"command": "ls\n"})], "tool_calls"),
        ),
        (
            {"content": LEAK.replace('"', "'"), "finish": "content_filter"},
            (NOTICE.format("cut"), "", [], "content_filter"),
        ),
        ({"tool_calls": [call("{'command': 'ls',}", "Bash")]}, ("", "", [LS], "tool_calls")),
        ({"tool_calls": [call('{"command": "rm -rf /')]}, (NOTICE.format("cut"), "", [], "length")),
        (
            {"tool_calls": [call('{"command": "ls"')], "finish": "length"},
            (NOTICE.format("cut"), "", [], "length"),
        ),
        ({"tool_calls": [call("{}", "nope")]}, (NOTICE.format("unknown tool"), "", [], "stop")),
        ({"content": LEAK + LEAK[:40], "finish": "length"}, ("", "", [LS], "length")),
    ],
)
def test_faults_are_mended(client, stream, answer, expected):
    assert ask(client, stream, answer)[0] == expected


@both_ways
def test_a_mended_call_keeps_its_id_and_its_other_fields(client, stream):
    completion = ask(client, stream, {"tool_calls": [call("{command: 'ls'}")]})[1]
    (mended,) = completion.choices[0].message.tool_calls
    assert (mended.id, mended.vendor, completion.id) == ("up-call", 1, "up-1")


@both_ways
@pytest.mark.parametrize(
    "answer",
    [
        {"content": "Use `<tool_call>` if a < b.  \n\n[1] {x}\n", "reasoning_content": "\nHm, so <b>. \n"},
        {"content": "On it.\n\n", "tool_calls": [call('{"command": "ls"}'), call("{}", "list_jobs", "b")]},
        {"reasoning": f"Maybe\n{LEAK}", "content": "No."},
        {"content": "", "finish": "content_filter"},
        {"reasoning": f"A turn has </think> and then\n{LEAK}\nbut not now."},
        {"fault": "status"},
    ],
)
def test_sound_responses_and_errors_pass_byte_for_byte(client, upstream, stream, answer):
    direct, proxied = post(upstream.url, stream, answer), post(client.base_url, stream, answer)
    assert (proxied.status_code, proxied.content) == (direct.status_code, direct.content)
    assert proxied.headers.get("retry-after") == direct.headers.get("retry-after")


@both_ways
@pytest.mark.parametrize(
    "fields",
    [
        {"tools": []},
        {"tool_choice": "none"},
        {"tools": "nonsense"},
        {"response_format": {"type": "json_object"}},
    ],
)
def test_nothing_is_lifted_where_no_call_was_allowed(client, upstream, stream, fields):
    answer = {"content": LEAK}
    assert (
        post(client.base_url, stream, answer, **fields).text
        == post(upstream.url, stream, answer, **fields).text
    )


@pytest.mark.parametrize("dialect", ["hermes", "qwen3_xml", "json_array"])
def test_the_corpus_gives_its_calls_through_the_proxy(upstream, dialect):
    cases = [case for case in CASES if case["dialect"] == dialect and case["tools"] and not case["prompt"]]
    with proxy(upstream.url, dialect) as url:
        client = connect(url)
        for number, case in enumerate(case for case in cases if case["finish"] in ("stop", "length")):
            answer = {"content": case["output"], "finish": case["finish"]}
            made = ask(client, number % 2, answer, tools=case["tools"])[0][2]
            assert made == [(each["name"], each["arguments"]) for each in case["expect"]["calls"]], case["id"]


@both_ways
def test_a_draft_before_a_closer_of_reasoning_is_no_call(client, stream):
    content, _, made, reason = ask(
        client, stream, {"content": f"I might do\n{LEAK}\nbut no.\n</think>\n\nAnswer."}
    )[0]
    assert (content.endswith("Answer."), made, reason) == (True, [], "stop")


def test_only_one_call_is_lifted_if_only_one_is_allowed(client):
    answer = {"content": LEAK + render("hermes", "list_jobs", {})}
    response = post(client.base_url, False, answer, parallel_tool_calls=False).json()
    assert len(response["choices"][0]["message"]["tool_calls"]) == 1


def test_a_refusal_is_not_asked_again(upstream):
    with proxy(upstream.url, retry=True) as url:
        assert ask(connect(url), False, {"content": None, "refusal": "No."}, {"content": LEAK})[0][2] == []


def test_other_routes_and_credentials_pass(client):
    root = str(client.base_url).removesuffix("/v1/")
    for path in ("/v1/embeddings?a=%20b", "/api/tags?"):
        response = httpx2.post(root + path, content="x", headers={"authorization": "Bearer sesame"})
        assert (response.status_code, response.headers["x-vendor"]) == (418, "1")
        assert response.json() == {"url": path, "body": "x", "key": "Bearer sesame"}
    assert httpx2.get(f"{root}/health").json() == {"status": "ok"}
    assert "toolrescue_responses_total" in httpx2.get(f"{root}/metrics").text


def test_history_is_cleaned_and_the_rest_of_the_request_stays(client, upstream):
    messages = [{"role": "assistant", "content": "Hello.</tool_call>", "vendor": 1}, *HI]
    post(client.base_url, False, {"content": "Hi"}, messages=messages, seed=10**30)
    assert upstream.requests[-1]["messages"][0] == {"role": "assistant", "content": "Hello.", "vendor": 1}
    assert upstream.requests[-1]["seed"] == 10**30


@pytest.mark.parametrize("tools", [TOOLS, []])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("end", "cut off"),
        ("done", "cut off"),
        ("garbage", "malformed"),
        ("crash", "cut off"),
        ("error", "out of memory"),
    ],
)
def test_a_cut_stream_is_an_error_and_gives_no_call(client, fault, message, tools):
    with pytest.raises(openai.APIError, match=message):
        ask(client, True, {"content": LEAK, "fault": fault}, tools=tools)
    assert (
        "tool_calls" not in post(client.base_url, True, {"content": LEAK, "fault": fault}, tools=tools).text
    )


def test_a_dead_upstream_is_a_502():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with proxy(f"http://127.0.0.1:{unused.getsockname()[1]}/v1") as url:
            response = post(url, True, {})
    assert response.status_code == 502
    assert "cannot reach the upstream" in response.json()["error"]["message"]


@both_ways
def test_a_timeout_is_never_retried(upstream, stream):
    before = len(upstream.requests)
    with (
        proxy(upstream.url, timeout=0.2, retry=True) as url,
        pytest.raises(openai.APIError, match="--timeout"),
    ):
        ask(connect(url).with_options(max_retries=3), stream, {"fault": "hang"})
    assert len(upstream.requests) == before + 1


@both_ways
def test_a_client_that_leaves_cancels_the_upstream_request(client, upstream, stream):
    wait_until(lambda: upstream.open == 0)
    body = json.dumps(
        {"messages": HI, "tools": TOOLS, "stream": stream, "answers": [{"fault": "hang"}]}
    ).encode()
    with socket.create_connection(("127.0.0.1", urlsplit(str(client.base_url)).port)) as connection:
        connection.sendall(
            b"POST /v1/chat/completions HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n%b"
            % (len(body), body)
        )
        wait_until(lambda: upstream.open == 1)
    wait_until(lambda: upstream.open == 0)


def test_keep_alives_flow_while_a_call_is_held(client, monkeypatch):
    monkeypatch.setattr(wire, "KEEP_ALIVE_SECONDS", 0.01)
    assert ": keep-alive" in post(client.base_url, True, {"content": LEAK, "pause": 0.02}).text


@both_ways
@pytest.mark.parametrize("first", [{"reasoning": "Hm."}, {"content": render("hermes", "nope", {})}])
def test_by_option_a_failed_turn_is_asked_once_more(upstream, stream, first):
    with proxy(upstream.url, retry=True) as url:
        assert ask(connect(url), stream, first, {"content": LEAK})[0][2:] == ([LS], "tool_calls")
        assert ("nope" in upstream.requests[-1]["messages"][-1]["content"]) == ("content" in first)
        before = len(upstream.requests)
        assert ask(connect(url), stream, first)[0][2:] == ([], "stop")
        assert len(upstream.requests) == before + 2
        assert ask(connect(url), stream, first, {"fault": "status"})[0][2:] == ([], "stop")


def test_broken_turns_are_recorded_as_cases_that_replay(upstream, tmp_path, capsys):
    path = tmp_path / "cases.jsonl"
    with proxy(upstream.url, recorder=Recorder(path)) as url:
        for answer in (
            {"content": "Fine."},
            {"content": LEAK[:-3]},
            {"tool_calls": [call("{command: 'ls'}")]},
        ):
            post(url, True, answer)
    cases = [json.loads(line) for line in path.read_text().splitlines()]
    assert [case.keys() for case in cases] == [CASES[0].keys()] * 2
    assert main(["replay", str(path)]) == 0
    assert capsys.readouterr().out.count(": as recorded") == 2


def test_cases_that_the_first_release_recorded_still_replay(capsys):
    assert main(["replay", str(ROOT / "tests" / "stored" / "cases-0.1.jsonl")]) == 0
    assert capsys.readouterr().out.count(": as recorded") == 2


def test_a_hundred_streams_at_once_are_not_mixed_up(client):
    def converse(number):
        words, made = f"Stream {number}. " * 5, ("bash", {"command": f"echo {number}"})
        answer = {"content": words + render("qwen3_xml", *made), "pause": 0.01}
        return ask(client, True, answer)[0] == (words.strip(), "", [made], "tool_calls")

    with ThreadPoolExecutor(100) as pool:
        assert list(pool.map(converse, range(100))) == [True] * 100


@pytest.mark.parametrize(
    "flags", [["--upstream", "localhost:8080"], ["--upstream", "http://x/v1", "--port", "70000"]]
)
def test_bad_options_are_explained(flags, capsys):
    with contextlib.suppress(SystemExit):
        main(["proxy", *flags])
    assert "expected a" in capsys.readouterr().err
