"""The real `openai` and `anthropic` packages with our `http_client`, straight before a faulty server."""

import asyncio
import json
import re
import socket
import threading
import zlib

import anthropic
import faulty_upstream
import httpx2
import openai
import pytest
from faulty_upstream import running_upstream
from helpers import ROOT
from loopback import serving, wait_until
from packages import (
    BROKEN,
    ERRORS,
    LS,
    PACKAGES,
    UNKNOWN,
    Chat,
    Responses,
    every_mended_answer,
    script,
)
from toolrescue import MenderOptions, UpstreamFacts
from toolrescue._mend import aliases
from toolrescue.clients import AsyncMendingTransport, MendingTransport, async_http_client, http_client

TIME_OUTS = (openai.APITimeoutError, anthropic.APITimeoutError, httpx2.ReadTimeout)
# Loading the certificates takes longer than most tests.
TLS = httpx2.create_ssl_context()

every_package = pytest.mark.parametrize("kind", PACKAGES)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def upstream():
    with running_upstream() as app:
        yield app


@pytest.fixture(params=[http_client, async_http_client], ids=["sync", "async"])
def new_client(request):
    def new_client(options=None, **arguments):
        return request.param(options, **{"verify": TLS, "trust_env": False, **arguments})

    return new_client


@pytest.fixture
def package(kind, upstream, new_client):
    with kind(upstream.root, new_client()) as package:
        yield package


def canned(*replies):
    """Return a transport that gives or raises each of these in turn, and the requests that it gets."""
    requests = []

    def answer(request):
        requests.append(request)
        reply = replies[len(requests) - 1]
        if isinstance(reply, Exception):
            raise reply
        return reply

    return httpx2.MockTransport(answer), requests


class Pieces(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """A body that raises those of its pieces that are exceptions."""

    def __init__(self, pieces):
        self.pieces = pieces

    def __iter__(self):
        for piece in self.pieces:
            if isinstance(piece, Exception):
                raise piece
            yield piece

    async def __aiter__(self):
        for piece in self:
            yield piece


def pieces_of(kind, stream, content):
    answer = getattr(faulty_upstream, kind.__name__)({"content": content})
    return [each.encode() for each in ([*answer.body(), *answer.end()] if stream else [answer.whole()])]


def reply_of(pieces, stream, **headers):
    headers["content-type"] = "text/event-stream" if stream else "application/json"
    return httpx2.Response(200, headers=headers, stream=Pieces(pieces))


def reply(kind, stream, content, **headers):
    return reply_of(pieces_of(kind, stream, content), stream, **headers)


@every_package
@both_ways
@every_mended_answer
def test_the_package_gets_one_mended_answer(upstream, package, stream, answers, said):
    script(upstream, *answers)
    assert package.ask(stream) == said
    assert len(upstream.requests) == len(answers)
    assert "sk-sesame" in upstream.headers.get("x-api-key", "") + upstream.headers.get("authorization", "")


@every_package
@both_ways
def test_a_lasting_failure_is_a_notice_or_by_option_an_error(upstream, kind, new_client, stream):
    script(upstream, *[UNKNOWN] * 4)
    with kind(upstream.root, new_client()) as package:
        assert "`nope`: unknown tool" in package.ask(stream)[0]
    options = MenderOptions(retries=0, on_rejection="error")
    with (
        kind(upstream.root, new_client(options), max_retries=2) as package,
        pytest.raises(ERRORS, match="`nope`: unknown tool"),
    ):
        package.ask(stream)
    assert len(upstream.requests) == 4


def test_facts_are_heeded(upstream, new_client):
    script(upstream, BROKEN.partition(",}")[0])
    with Chat(upstream.root, new_client(facts=UpstreamFacts(limit=2))) as package:
        assert package.ask(False)[1] == []
        assert package.answer.choices[0].finish_reason == "length"


@every_package
@both_ways
def test_a_sound_request_and_its_headers_pass_as_they_are(kind, new_client, stream):
    headers = {"x-request-id": "id-1", "set-cookie": "route=a"}
    transport, requests = canned(reply(kind, stream, "Hello.", **headers))
    sent, received = [], []

    def hook(seen):
        async def later(value):
            seen.append(value)

        return later if hasattr(client, "aclose") else seen.append

    client = new_client(transport=transport)
    client.event_hooks = {"request": [hook(sent)], "response": [hook(received)]}
    with kind("http://127.0.0.1", client) as package:
        assert package.ask(stream) == ("Hello.", [])
    assert requests == sent
    assert (received[0].headers["x-request-id"], client.cookies["route"]) == ("id-1", "a")


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/v1/chat/completions", '{"messages": []}'),
        ("POST", "/v1/chat/completions", '{"tools": [{"name": "bash"}], "messages": '),
        ("POST", "/v1/chat/completions", '{"tools": 7}'),
        ("POST", "/v1/chat/completions", '["tools"]'),
        ("PUT", "/v1/chat/completions", '{"tools": [{"name": "bash"}]}'),
        ("POST", "/v1/messages/count_tokens", '{"tools": [{"name": "bash"}]}'),
        ("POST", "/v1/assistants", '{"tools": [{"name": "bash"}]}'),
    ],
)
def test_other_requests_are_not_touched(method, path, body):
    request = httpx2.Request(method, f"http://127.0.0.1{path}", content=body)
    theirs = reply(Chat, False, BROKEN)
    transport, requests = canned(theirs, theirs)
    assert MendingTransport(transport).handle_request(request) is theirs
    assert asyncio.run(AsyncMendingTransport(transport).handle_async_request(request)) is theirs
    assert requests == [request, request]


def test_azures_route_and_query_serve_each_try_but_an_idempotency_key_only_the_first():
    transport, requests = canned(reply(Chat, False, UNKNOWN), reply(Chat, False, LS))
    arguments = {"azure_endpoint": "http://127.0.0.1", "api_version": "1", "api_key": "k"}
    with openai.AzureOpenAI(**arguments, http_client=http_client(transport=transport)) as client:
        answer = client.chat.completions.create(
            model="d", extra_headers={"Idempotency-Key": "a"}, **Chat.request
        )
    assert answer.choices[0].message.tool_calls[0].function.name == "bash"
    url = "http://127.0.0.1/openai/deployments/d/chat/completions?api-version=1"
    assert [(each.url, each.headers.get("idempotency-key")) for each in requests] == [(url, "a"), (url, None)]


@both_ways
def test_ollamas_format_is_mended_too(upstream, stream):
    script(upstream, UNKNOWN, BROKEN)
    request = {**Chat.request, "stream": stream}
    with http_client(verify=TLS, trust_env=False) as client:
        lines = client.post(f"{upstream.root}/api/chat", json=request).iter_lines()
    calls = [each for line in lines for each in json.loads(line)["message"].get("tool_calls", ())]
    assert [each["function"]["arguments"] for each in calls] == [{"command": "ls"}]


@every_package
def test_words_come_before_the_end_and_closing_the_stream_closes_the_upstreams(upstream, package):
    script(upstream, f"First.\n{UNKNOWN}", {"content": "Then more words", "fault": "hang"})
    stream = package.send(True)
    assert any("Then" in event.to_json(warnings=False) for event in package.events(stream))
    wait_until(lambda: upstream.open == 1)
    package.wait(stream.close())
    wait_until(lambda: upstream.open == 0)
    assert len(upstream.requests) == 2


@every_package
def test_a_stream_that_is_closed_unread_is_not_asked_again(upstream, package):
    script(upstream, {"content": UNKNOWN, "fault": "hang"})
    stream = package.send(True)
    wait_until(lambda: upstream.open == 1)
    package.wait(stream.close())
    wait_until(lambda: upstream.open == 0)
    assert len(upstream.requests) == 1


def test_a_stream_that_another_thread_has_closed_is_not_asked_again():
    def pieces():
        yield from pieces_of(Chat, True, UNKNOWN)[:-1]
        closer = threading.Thread(target=stream.close)
        closer.start()
        closer.join()

    transport, requests = canned(reply_of(pieces(), True))
    with Chat("http://127.0.0.1", http_client(transport=transport)) as package:
        stream = package.send(True)
        assert not any(chunk.choices[0].finish_reason for chunk in stream)
    assert len(requests) == 1


@every_package
def test_a_stream_that_stalls_is_closed_before_the_next_try(upstream, kind, new_client):
    script(upstream, {"content": "So" + " " * 1100, "fault": "hang"}, LS)
    with kind(upstream.root, new_client(limits=httpx2.Limits(max_connections=1)), timeout=30) as package:
        assert package.ask(True)[1] == ["ls"]
        wait_until(lambda: upstream.open == 0)


@every_package
def test_a_stream_that_stalls_after_a_call_ends_with_that_call(upstream, kind, new_client):
    script(upstream, {"content": f"{LS}\nSo" + " " * 1100, "fault": "hang"})
    with kind(upstream.root, new_client(), timeout=None) as package:
        assert package.ask(True)[1] == ["ls"]
        wait_until(lambda: upstream.open == 0)


def test_a_stream_is_read_to_its_end_so_that_its_connection_is_kept(upstream, new_client):
    script(upstream, LS, LS)
    with Responses(upstream.root, new_client()) as package:
        connections = []
        for _ in range(2):
            stream = package.send(True)
            connections.append(stream.response.extensions["network_stream"])
            list(package.events(stream))
    assert connections[0] is connections[1]


@both_ways
@pytest.mark.parametrize("before", [[], [UNKNOWN]], ids=["first try", "further try"])
def test_a_cancel_closes_the_upstreams_request_and_ends_the_tries(upstream, stream, before):
    async def ask():
        answer = await package.route().create(model="m", stream=stream, **package.request)
        return [chunk async for chunk in answer]

    async def cancel():
        asking = asyncio.ensure_future(ask())
        await asyncio.to_thread(wait_until, lambda: upstream.open == 1)
        asking.cancel()
        await asking

    script(upstream, *before, {"content": UNKNOWN, "fault": "hang"})
    with Chat(upstream.root, async_http_client(verify=TLS, trust_env=False)) as package:
        with pytest.raises(asyncio.CancelledError):
            package.wait(cancel())
        wait_until(lambda: upstream.open == 0)
    assert len(upstream.requests) == len(before) + 1


@every_package
@both_ways
@pytest.mark.parametrize("before", [[], [UNKNOWN]], ids=["first try", "further try"])
def test_a_time_out_is_the_packages_and_ends_the_tries(kind, new_client, stream, before):
    late = reply_of([*pieces_of(kind, stream, UNKNOWN)[:-1], httpx2.ReadTimeout("late")], stream)
    transport, requests = canned(*[reply(kind, stream, each) for each in before], late)
    with (
        kind("http://127.0.0.1", new_client(transport=transport), timeout=7) as package,
        pytest.raises(TIME_OUTS),
    ):
        package.ask(stream)
    assert [each.extensions["timeout"]["read"] for each in requests] == [7] * (len(before) + 1)


@every_package
def test_the_packages_own_default_time_out_applies(package):
    assert package.client.timeout.read == 600


@every_package
@both_ways
def test_the_upstreams_error_is_the_packages_and_it_retries(upstream, package, kind, new_client, stream):
    script(upstream, {"fault": "status"})
    with pytest.raises(ERRORS, match="overloaded") as error:
        package.ask(stream)
    assert (error.value.status_code, error.value.response.headers["retry-after"]) == (503, "7")
    busy = httpx2.Response(503, headers={"retry-after-ms": "1"}, html="<h1>Busy</h1>")
    transport, _ = canned(busy, reply(kind, stream, BROKEN))
    with kind("http://127.0.0.1", new_client(transport=transport), max_retries=1) as retrying:
        assert retrying.ask(stream) == ("", ["ls"])


@every_package
@both_ways
def test_a_first_connection_error_stays_what_it_was(kind, new_client, stream):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with (
            kind(f"http://127.0.0.1:{unused.getsockname()[1]}", new_client()) as package,
            pytest.raises((openai.APIConnectionError, anthropic.APIConnectionError)) as error,
        ):
            package.ask(stream)
    assert type(error.value.__cause__) is httpx2.ConnectError


@every_package
@both_ways
def test_a_break_in_the_first_response_stays_what_it_was(kind, new_client, stream):
    failure = httpx2.ReadError("reset")
    transport, _ = canned(reply_of([*pieces_of(kind, stream, LS)[:-1][:9], failure], stream))
    with (
        kind("http://127.0.0.1", new_client(transport=transport)) as package,
        pytest.raises((*ERRORS, httpx2.ReadError)) as error,
    ):
        package.ask(stream)
    assert failure in (error.value, error.value.__cause__)


@every_package
@both_ways
def test_if_a_further_request_cannot_be_sent_the_first_answer_stands(kind, new_client, stream):
    transport, _ = canned(reply(kind, stream, UNKNOWN), httpx2.ConnectError("refused"))
    with kind("http://127.0.0.1", new_client(transport=transport)) as package:
        assert "`nope`: unknown tool" in package.ask(stream)[0]


@every_package
@both_ways
def test_an_error_of_the_upstreams_parser_is_rescued(upstream, package, stream):
    error = json.dumps({"error": {"message": f"Failed to parse input at pos 0: {BROKEN}"}})
    script(upstream, {"raw": error, "status": 500})
    assert package.ask(stream) == ("", ["ls"])


@every_package
@both_ways
def test_compressed_responses_are_read(kind, new_client, stream):
    def gzipped(content):
        packer = zlib.compressobj(wbits=31)
        pieces = [
            packer.compress(each) + packer.flush(zlib.Z_SYNC_FLUSH)
            for each in pieces_of(kind, stream, content)
        ]
        return reply_of([*pieces, packer.flush()], stream, **{"content-encoding": "gzip"})

    transport, requests = canned(gzipped(UNKNOWN), gzipped(BROKEN))
    with kind("http://127.0.0.1", new_client(transport=transport)) as package:
        assert package.ask(stream) == ("", ["ls"])
    assert all("gzip" in each.headers["accept-encoding"] for each in requests)


@both_ways
def test_a_redirect_is_followed(new_client, stream):
    moved = httpx2.Response(307, headers={"location": "/new/chat/completions"})
    transport, requests = canned(moved, reply(Chat, stream, UNKNOWN), reply(Chat, stream, LS))
    with Chat("http://127.0.0.1", new_client(transport=transport)) as package:
        assert package.ask(stream) == ("", ["ls"])
    assert [each.url.path for each in requests[1:]] == ["/new/chat/completions"] * 2


def test_the_environments_proxy_carries_each_try(upstream, new_client, monkeypatch):
    async def forward_proxy(scope, receive, send):
        if scope["type"] == "http":
            hosts.append(dict(scope["headers"])[b"host"].decode())
            scope["path"] = httpx2.URL(scope["path"]).path
        await upstream(scope, receive, send)

    hosts = []
    script(upstream, UNKNOWN, BROKEN)
    with serving(forward_proxy) as url:
        monkeypatch.setenv("http_proxy", url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        with Chat(upstream.root, new_client(trust_env=True)) as package:
            assert package.ask(False) == ("", ["ls"])
    assert hosts == [upstream.root.removeprefix("http://")] * 2


def test_a_stored_response_is_found_under_the_id_that_its_stream_had(new_client, monkeypatch):
    def stored(content, id):
        return reply_of([each.replace(b"up-1", id) for each in pieces_of(Responses, True, content)], True)

    monkeypatch.setattr(aliases, "MOST_ALIASES", 1)
    tries = [stored(UNKNOWN, b"a1"), stored(LS, b"a2"), stored(UNKNOWN, b"b1"), stored(LS, b"b2")]
    transport, requests = canned(*tries, stored("Done.", b"c1"), stored("Done.", b"d1"))
    with Responses("http://127.0.0.1", new_client(transport=transport)) as package:
        package.ask(True)
        package.ask(True, previous_response_id=package.answer.id)
        package.ask(True, previous_response_id=package.answer.id, tools=[])
        package.ask(True, previous_response_id="a1")
    named = [json.loads(each.content)["previous_response_id"] for each in requests[2:]]
    assert named == ["a2", "a2", "b2", "a1"]


def test_misuse_names_its_cause():
    with pytest.raises(TypeError, match="options must be a MenderOptions"):
        http_client({"retries": 0}, verify=TLS)
    with pytest.raises(TypeError, match=r"must be an httpx2\.AsyncBaseTransport"):
        async_http_client(transport=httpx2.BaseTransport())


def example(word):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "mender.md").read_text(), re.DOTALL)
    return next(block for block in blocks if word in block)


def test_the_manuals_client(upstream, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    names = {}
    exec(example("http_client=").replace("http://127.0.0.1:8080", upstream.root), names)
    script(upstream, UNKNOWN, BROKEN)
    with names["client"] as client:
        answer = client.chat.completions.create(model="m", **Chat.request)
    assert Chat.read(answer) == ("", ["ls"])


@both_ways
@pytest.mark.parametrize("answers", [[UNKNOWN, "", BROKEN], [{"content": "So", "fault": "crash"}]])
def test_the_manuals_driver(upstream, stream, answers):
    names = {}
    exec(example("mender.finish"), names)
    script(upstream, *answers)
    request = {"model": "m", "stream": stream, **Chat.request}
    mender = names["Mender"](request)
    with httpx2.Client(verify=TLS, trust_env=False) as client:
        sent = b"".join(names["answer"](mender, client, f"{upstream.root}/v1/chat/completions"))
    assert (mender.head.status, mender.head.is_stream, len(upstream.requests)) == (200, stream, len(answers))
    assert (b'"bash"' in sent) == (len(answers) == 3)
    assert (b"upstream_cut" in sent) == (stream and len(answers) == 1)
