"""The proxy, with the official client, in front of a scripted faulty upstream."""

import contextlib
import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import anthropic
import httpx2
import openai
import pytest
from faulty_upstream import USAGE, FaultyUpstream, call, event, named, running_upstream
from helpers import CASES, ROOT, TOOLS, render
from loopback import proxy_command, serving, wait_until
from openai.lib.streaming.chat import ChatCompletionStreamState
from toolrescue._cli import main
from toolrescue._http import wire
from toolrescue._log import log_once
from toolrescue._proxy import routes
from toolrescue._proxy.options import Options
from toolrescue._proxy.record import Recorder

HI = [{"role": "user", "content": "Hi"}]
LS = ("bash", {"command": "ls"})
LEAK = render("hermes", *LS)
SOUND = call('{"command": "pwd"}')
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def upstream():
    with running_upstream() as app:
        yield app


def proxy(upstream_url, dialect="auto", timeout=60, retries=0, **options):
    return serving(routes.create(upstream_url, Options(dialect=dialect, retries=retries, **options), timeout))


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
    return httpx2.post(f"{str(url).rstrip('/')}/chat/completions", content=json.dumps(body), timeout=60)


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
            ("", "", [LS, ("list_jobs", {})], "tool_calls"),
        ),
        (
            {"content": LEAK, "tool_calls": [call('{"command": "ls\\n"}')]},
            ("", "", [("bash", {"command": "ls\n"})], "tool_calls"),
        ),
        (
            {"content": LEAK.replace('"', "'"), "finish": "content_filter"},
            (NOTICE.format("`bash`: cut"), "", [], "content_filter"),
        ),
        ({"tool_calls": [call("{'command': 'ls',}", "Bash")]}, ("", "", [LS], "tool_calls")),
        ({"tool_calls": [call('{"command": "rm -rf /')]}, (NOTICE.format("`bash`: cut"), "", [], "length")),
        (
            {"tool_calls": [call('{"command": "ls"')], "finish": "length"},
            (NOTICE.format("`bash`: cut"), "", [], "length"),
        ),
        ({"tool_calls": [call("{}", "nope")]}, (NOTICE.format("`nope`: unknown tool"), "", [], "stop")),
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
        {"reasoning": f"A turn has </think> and then\n{LEAK}\nbut not now.", "content": "No."},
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
    with proxy(upstream.url, retries=2) as url:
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
def test_a_cut_stream_is_an_error_and_gives_no_call(client, fault, message):
    with pytest.raises(openai.APIError, match=message):
        ask(client, True, {"content": LEAK, "fault": fault})
    assert "tool_calls" not in post(client.base_url, True, {"content": LEAK, "fault": fault}).text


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
        proxy(upstream.url, timeout=0.2, retries=2) as url,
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
            b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%b"
            % (len(body), body)
        )
        wait_until(lambda: upstream.open == 1)
    wait_until(lambda: upstream.open == 0)


def test_keep_alives_flow_while_a_call_is_held(client, monkeypatch):
    monkeypatch.setattr(wire, "KEEP_ALIVE_SECONDS", 0.01)
    assert ": keep-alive" in post(client.base_url, True, {"content": LEAK, "pause": 0.02}).text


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


@both_ways
@pytest.mark.parametrize(
    ("answer", "verdicts"),
    [
        ({"content": "I will look.", "tool_calls": [SOUND, call("{command: 'ls -l'}")]}, ["rescued"]),
        ({"reasoning": "Hm.", "content": render("hermes", "nope", {}), "tool_calls": [SOUND]}, ["rejected"]),
        ({"tool_calls": [call("{command: 'ls'}"), call("{}", "nope")]}, ["rescued", "rejected"]),
        (
            {"content": "I will look.", "tool_calls": [SOUND, call('{"command": "r')], "finish": "length"},
            ["truncated"],
        ),
        ({"reasoning": "Hm.", "content": LEAK}, ["ok"]),
        ({"reasoning": "Hm."}, ["silent"]),
    ],
)
def test_the_sound_parts_of_a_broken_turn_are_not_recorded(upstream, tmp_path, stream, answer, verdicts):
    path = tmp_path / "cases.jsonl"
    with proxy(upstream.url, recorder=Recorder(path)) as url:
        post(url, stream, answer)
    assert [json.loads(line)["expect"]["verdict"] for line in path.read_text().splitlines()] == verdicts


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


def chunk(finish=None, logprobs=None, **delta):
    return event(choices=[{"index": 0, "delta": delta, "logprobs": logprobs, "finish_reason": finish}])


def documents(response):
    return [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]


HELLO, STOP, DONE = chunk(role="assistant", content="Hello"), chunk("stop"), "data: [DONE]\n\n"


@pytest.mark.parametrize("tools", [TOOLS, []], ids=["tools", "no tools"])
@pytest.mark.parametrize(
    "raw",
    [
        HELLO + STOP + event(choices=[{"index": 0, "delta": {}}], usage=USAGE) + DONE,
        HELLO + "data: ping\n\n: comment\n\n" + STOP + DONE,
        (HELLO + STOP + DONE).replace("\r\n", "\n").replace("\n", "\r"),
        HELLO.replace("Hello", "Hel\udcfflo") + STOP + DONE,
        HELLO + DONE,
        HELLO + STOP,
    ],
    ids=["usage in a choice", "ping", "CR", "invalid byte", "no finish reason", "no DONE"],
)
def test_odd_streams_pass_byte_for_byte(client, raw, tools):
    assert post(client.base_url, True, {"raw": raw}, tools=tools).content == raw.encode(
        errors="surrogateescape"
    )


def test_a_request_that_offers_an_upgrade_keeps_its_body(client):
    body = {"messages": HI, "tools": TOOLS, "answers": [{"content": LEAK}]}
    headers = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c"}
    response = httpx2.post(f"{client.base_url}chat/completions", json=body, headers=headers)
    assert response.json()["choices"][0]["finish_reason"] == "tool_calls"


@pytest.mark.parametrize("value", [10**30, 0.1, float("-inf"), "half \ud83e", "é🦀"], ids=ascii)
def test_a_request_that_is_written_anew_keeps_its_values(client, upstream, value):
    post(client.base_url, True, {"content": "Hello"}, max_tokens=100, extra=value)
    assert upstream.requests[-1]["stream_options"] == {"include_usage": True}
    assert upstream.requests[-1]["extra"] == value


def test_a_stream_without_tools_that_breaks_off_is_an_error(client):
    with pytest.raises(openai.APIError, match="cut off"):
        ask(client, True, {"content": "Hello", "fault": "end"}, tools=[])


def test_logprobs_come_once(client):
    tokens = ["Hm", ".\n<tool", *LEAK[5:].split(" ")]
    raw = "".join(chunk(logprobs={"content": [{"token": each}]}, content=each) for each in tokens)
    sent = documents(post(client.base_url, True, {"raw": raw + STOP + DONE}))
    logprobs = [each["choices"][0]["logprobs"] for each in sent]
    assert [each["content"][0]["token"] for each in logprobs if each] == tokens


def test_a_streamed_custom_call_keeps_its_pieces(client):
    first = {"index": 0, "id": "c", "type": "custom", "custom": {"name": "patch", "input": "*** Be"}}
    raw = chunk(content="</tool_call>") + chunk(tool_calls=[first])
    raw += chunk(tool_calls=[{"index": 0, "custom": {"input": "gin"}}]) + chunk("tool_calls") + DONE
    sent = documents(
        post(client.base_url, True, {"raw": raw}, tools=[{"type": "custom", "custom": {"name": "patch"}}])
    )
    calls = [entry for each in sent for entry in each["choices"][0]["delta"].get("tool_calls", ())]
    assert calls == [{**first, "custom": {"name": "patch", "input": "*** Begin"}}]


@pytest.mark.parametrize("id", [None, "same"])
def test_calls_are_told_apart_without_an_index_and_with_a_name_in_each_delta(client, id):
    pieces = ['{"command": "echo ', "{}", "{", '}"}', "{command: ", "'ls'}"]
    ids = [id] * 4 + [id and "other"] * 2
    raw = "".join(chunk(tool_calls=[call(piece, id=id)]) for piece, id in zip(pieces, ids, strict=True))
    sent = documents(post(client.base_url, True, {"raw": raw + chunk("tool_calls") + DONE}))
    calls = [entry for each in sent for entry in each["choices"][0]["delta"].get("tool_calls", ())]
    assert [each["function"]["arguments"] for each in calls] == [
        '{"command":"echo {}{}"}',
        '{"command":"ls"}',
    ]


def test_a_stop_string_that_the_upstream_names_leaves_the_last_call_in_doubt(client):
    def made(stop_reason):
        message = {"role": "assistant", "tool_calls": [call('{"command": "rm a"}')]}
        raw = json.dumps(
            {"choices": [{"message": message, "finish_reason": "tool_calls", "stop_reason": stop_reason}]}
        )
        return (
            post(client.base_url, False, {"raw": raw}, stop=["</s>"])
            .json()["choices"][0]["message"]
            .get("tool_calls")
        )

    assert (made("</s>"), len(made(None))) == (None, 1)


def test_the_usage_that_the_proxy_asks_for_stays_with_it(client, upstream):
    assert "usage" not in post(client.base_url, True, {"content": "Hi"}, max_tokens=9).text
    assert upstream.requests[-1]["stream_options"] == {"include_usage": True}
    assert (
        "usage"
        in post(
            client.base_url, True, {"content": "Hi"}, max_tokens=9, stream_options={"include_usage": True}
        ).text
    )


def test_each_choice_is_mended(client):
    choices = [
        {"index": index, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        for index, text in enumerate(["Hi", LEAK])
    ]
    whole = post(client.base_url, False, {"raw": json.dumps({"choices": choices})}, n=2).json()["choices"]
    assert [each["finish_reason"] for each in whole] == ["stop", "tool_calls"]
    raw = event(choices=[{"delta": each.pop("message"), **each} for each in choices]) + DONE
    ends = [each["choices"][0] for each in documents(post(client.base_url, True, {"raw": raw}, n=2))]
    assert {each["index"]: each["finish_reason"] for each in ends} == {0: "stop", 1: "tool_calls"}


CODEX_TOOLS = [
    {"type": "namespace", "name": "shell", "tools": [{"type": "function", **TOOLS[0]}]},
    {"type": "custom", "name": "patch", "format": {"type": "grammar", "definition": "start: /.+/"}},
    {"type": "web_search"},
]


@both_ways
@pytest.mark.parametrize("has_chat_only", [False, True])
def test_namespaces_and_custom_tools_come_back_as_they_were_offered(stream, has_chat_only):
    behind = FaultyUpstream(has_chat_only)
    behind.answers = [
        {"content": render("hermes", "shell__bash", LS[1]) + render("hermes", "patch", {"input": "x"})}
    ] * 2
    with serving(behind) as upstream_url, proxy(upstream_url) as url:
        answer = connect(url).responses.create(model="m", input="Hi", tools=CODEX_TOOLS, stream=stream)
        output = (list(answer)[-1].response if stream else answer).output
        connect(url).responses.create(model="m", input=output, tools=CODEX_TOOLS)
    assert (output[0].type, output[0].namespace, output[0].name) == ("function_call", "shell", "bash")
    assert (output[1].type, output[1].name, output[1].input) == ("custom_tool_call", "patch", "x")
    if has_chat_only:
        assert [each["function"]["name"] for each in behind.requests[1]["tools"]] == ["shell__bash", "patch"]
        past = [each["function"] for each in behind.requests[1]["messages"][0]["tool_calls"]]
        assert (past[0]["name"], past[1]["arguments"]) == ("shell__bash", '{"input": "x"}')


IMAGE = [{"role": "user", "content": [{"type": "input_image", "image_url": "data:image/png;base64,AA=="}]}]


@both_ways
def test_what_only_the_upstream_understands_passes_both_ways(client, upstream, stream):
    search = {"type": "web_search_call", "id": "ws-1", "status": "completed", "action": {"type": "search"}}
    text = {"type": "message", "id": "msg-1", "content": [{"type": "output_text", "text": LEAK}]}
    thought = {"type": "reasoning", "id": "rs-1", "summary": [], "encrypted_content": "secret"}
    response = {"id": "resp-2", "status": "completed", "output": [thought, search, text], "vendor": 1}
    raw = named("response.created", response={**response, "output": []}) + named(
        "response.completed", response=response
    )
    upstream.answers = [{"raw": raw if stream else json.dumps(response)}]
    request = {"input": IMAGE, "previous_response_id": "resp-1", "tools": TOOLS, "stream": stream}
    answer = httpx2.post(f"{client.base_url}responses", json=request)
    mended = documents(answer)[-1]["response"] if stream else answer.json()
    assert upstream.requests[-1] == request
    assert (mended["id"], mended["vendor"], mended["output"][:2]) == ("resp-2", 1, [thought, search])
    assert mended["output"][2]["type"] == "function_call"


def test_ollamas_options_and_a_thoughts_signature_are_kept(client, upstream):
    root, upstream.answers = (
        str(client.base_url).removesuffix("/v1/"),
        [{"reasoning": "Hm.", "content": LEAK}] * 2,
    )
    request = {"messages": HI, "tools": TOOLS, "stream": False, "options": {"num_ctx": 9}, "keep_alive": 0}
    assert httpx2.post(f"{root}/api/chat", json=request).json()["message"]["tool_calls"]
    assert upstream.requests[-1] == request
    thought = httpx2.post(f"{root}/v1/messages", json=request).json()["content"][0]
    assert thought == {"type": "thinking", "thinking": "Hm.", "signature": "x"}


def test_before_an_upstream_with_chat_alone_requests_are_translated_or_explained():
    behind = FaultyUpstream(has_chat_only=True)
    behind.answers = [{"content": "Hi"}] * 2
    with serving(behind) as upstream_url, proxy(upstream_url.removesuffix("/v1")) as url:
        counter = anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key="sesame").messages
        assert counter.count_tokens(model="m", messages=HI).input_tokens == USAGE["prompt_tokens"]
        assert behind.headers["authorization"] == "Bearer sesame"
        connect(url).responses.create(model="m", input=IMAGE)
        assert behind.requests[-1]["messages"][0]["content"][0]["image_url"]["url"].startswith("data:")
        with pytest.raises(openai.BadRequestError, match="previous_response_id"):
            connect(url).responses.create(model="m", input="Hi", previous_response_id="resp-1")


def test_chat_completions_are_mended_without_v1_too(client):
    assert "tool_calls" in post(str(client.base_url).removesuffix("/v1/"), False, {"content": LEAK}).text


def test_what_passes_unmended_and_what_is_cleaned_is_logged(client, caplog):
    log_once.cache_clear()
    caplog.set_level("INFO", "toolrescue")
    for _ in range(2):
        post(client.base_url, False, {"content": LEAK}, tools=[{"type": "function"}])
        httpx2.post(f"{client.base_url}other", json={"tools": TOOLS})
    post(client.base_url, False, {"content": "Hi"}, messages=[{"role": "assistant", "content": LEAK}, *HI])
    said = [record.message for record in caplog.records if record.name == "toolrescue"]
    assert [message.partition(": ")[2][:22] for message in said if "verdict" not in message] == [
        "'a field of the reques",
        '"the proxy does not kn',
        "leaked_markup at /0/co",
    ]


def test_a_torn_line_costs_that_line_alone(upstream, tmp_path, capsys):
    path = tmp_path / "cases.jsonl"
    for cut in (100, 0, 0):
        with proxy(upstream.url, recorder=Recorder(path)) as url:
            post(url, True, {"content": LEAK[:-3]})
        path.write_bytes(path.read_bytes()[: -cut or None])
    assert main(["replay", str(path)]) == 0
    said = capsys.readouterr()
    assert (said.out.count(": as recorded"), "line 1" in said.err) == (2, True)


def test_the_command_takes_a_policy_and_origins_and_says_what_it_found(upstream):
    flags = [
        "--never-rescue",
        "bash",
        "--allow-origin",
        "http://localhost:3000",
        "--no-clean-history",
        "--no-retry",
    ]
    with proxy_command(upstream.url.removesuffix("/v1"), *flags) as (_, url, found):
        assert "/v1 is alive" in found
        assert httpx2.get(url.removesuffix("v1") + "health/upstream").json()["status"] == "ok"
        messages = [{"role": "assistant", "content": LEAK}, *HI]
        assert post(url, False, {"content": LEAK[:-3]}, messages=messages).json()["toolrescue"]["rejected"]
        assert upstream.requests[-1]["messages"] == messages
        for origin, status in (("http://localhost:3000", 200), ("http://localhost:3001", 400)):
            headers = {"origin": origin, "access-control-request-method": "POST"}
            assert httpx2.options(f"{url}/messages", headers=headers).status_code == status


def test_a_dead_upstream_is_reported_at_the_start_and_on_request():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with proxy_command(f"http://127.0.0.1:{unused.getsockname()[1]}") as (_, url, found):
            assert "cannot reach the upstream" in found
            assert httpx2.get(url.removesuffix("v1") + "health/upstream").status_code == 503


def test_on_sigterm_unfinished_requests_get_an_error(upstream):
    wait_until(lambda: upstream.open == 0)
    with proxy_command(upstream.url) as (process, url, _), ThreadPoolExecutor() as pool:
        whole, streamed = (pool.submit(post, url, stream, {"fault": "hang"}) for stream in (False, True))
        wait_until(lambda: upstream.open == 2)
        process.send_signal(signal.SIGTERM)
        assert whole.result().status_code == 503
        assert "shutting down" in documents(streamed.result())[-1]["error"]["message"]


def test_a_late_upstream_is_no_silence_and_its_stored_response_is_still_found(client, upstream, monkeypatch):
    monkeypatch.setattr(wire, "KEEP_ALIVE_SECONDS", 0.02)
    upstream.answers = [{"content": LEAK, "delay": 0.2}, {"content": "Hi"}, {"fault": "status", "delay": 0.2}]
    events = list(client.responses.create(model="m", input="Hi", tools=TOOLS, stream=True))
    assert sum(each.type == "response.in_progress" for each in events) > 2
    assert events[-1].response.output[0].name == "bash"
    client.responses.create(model="m", input="Go on.", previous_response_id=events[-1].response.id)
    assert upstream.requests[-1]["previous_response_id"] == "up-1"
    with pytest.raises(openai.APIError, match="overloaded"):
        list(client.responses.create(model="m", input="Hi", tools=TOOLS, stream=True))


def test_a_brace_in_a_string_does_not_join_two_calls(client):
    texts = ['{"command": "grep \'main() {\' a.c"}', "{command: 'ls'}"]
    raw = "".join(chunk(tool_calls=[{"index": 0, **call(text, id=None)}]) for text in texts)
    sent = documents(post(client.base_url, True, {"raw": raw + chunk("tool_calls") + DONE}))
    assert sum(len(each["choices"][0]["delta"].get("tool_calls", ())) for each in sent) == 2
