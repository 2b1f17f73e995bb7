"""The line in the log and the page of turns, without a browser. `hosts/test_page.py` has one."""

import json

import httpx2
import pytest
from clients import CLIENTS
from faulty_upstream import running_upstream
from helpers import render
from loopback import wait_until
from scripted import END
from toolrescue import Dialect, Try, parse
from toolrescue._cli import main
from toolrescue._http import store
from toolrescue._mend.tries import Output
from wire_cases import BROKEN, TOOLS, both_ways, proxy, server

UNKNOWN = "Private words.\n" + render("hermes", "nope", {})


@pytest.fixture
def upstream():
    with running_upstream() as app:
        yield app


def page(url, path):
    return httpx2.get(url.removesuffix("v1") + f"turns/{path}")


def listed(url, count):
    wait_until(lambda: len(page(url, "list").json()) == count)
    return page(url, "list").json()


@both_ways
@pytest.mark.parametrize("format", CLIENTS)
def test_each_request_gets_one_line_without_content(upstream, caplog, format, stream):
    caplog.set_level("INFO", "toolrescue")
    upstream.answers = [{"content": UNKNOWN}, {"content": BROKEN}]
    with proxy(upstream, retries=2) as url:
        CLIENTS[format](url, TOOLS).ask(stream)
        listed(url, 1)
    (line,) = (message for message in caplog.messages if "verdict" in message)
    assert line.startswith(
        f"{format} 'm': status 200, 1 prompt tokens (0 cached), 2 generated, verdict rescued, tries 2, "
    )
    assert "Private" not in caplog.text


def test_requests_without_a_turn_are_told_too(upstream):
    upstream.answers = [{"content": "Hi"}, {"content": "Hi"}, {"fault": "status"}, {"fault": "end"}]
    with proxy(upstream) as url:
        for stream in (False, True, False, True):
            httpx2.post(f"{url}/chat/completions", json={"messages": [], "stream": stream})
        turns = listed(url, 4)
    told = [(each["verdict"], each["status"], each["completion_tokens"]) for each in turns]
    assert told == [("passed", 200, 2), ("passed", 200, 2), ("failed", 503, 0), ("failed", 200, 0)]


def test_the_proxy_shows_each_try_and_its_case_replays(upstream, tmp_path, capsys):
    upstream.answers = [{"content": UNKNOWN}, {"content": BROKEN}]
    with proxy(upstream, retries=2) as url:
        CLIENTS["chat"](url, TOOLS).ask(True)
        listed(url, 1)
        first, second = page(url, 1).json()
        (tmp_path / "case.jsonl").write_bytes(page(url, "1/case").content)
        assert page(url, 2).status_code == 404
    assert (first["outputs"][0]["text"], first["cause"], first["is_delivered"]) == (UNKNOWN, "refused", False)
    assert second["calls"] == [{"name": "bash", "arguments": '{"command":"ls"}'}]
    assert main(["replay", str(tmp_path / "case.jsonl")]) == 0
    assert capsys.readouterr().out.count(": as recorded") == 2


def test_the_server_shows_its_raw_output_and_the_notice(qwen_tokens):
    with server(qwen_tokens) as (url, engine):
        engine.scripts = [UNKNOWN + END]
        CLIENTS["messages"](url, TOOLS).ask(False)
        listed(url, 1)
        (only,) = page(url, 1).json()
    assert only["outputs"][0]["text"].removesuffix(END) == UNKNOWN
    assert "Nothing was run" in only["notice"]


def test_the_store_stays_within_its_limits():
    kept = store.Store()
    summary = store.Summary(**dict.fromkeys(store.Summary.__dataclass_fields__, 0))
    turn = parse("Hi", "hermes")

    def add(size):
        kept.add(summary, [Try(turn, "stop", outputs=[Output(Dialect("hermes"), "", "x" * size)])], TOOLS)

    for number in range(10_000):
        add(300_000 if number % 1000 < 100 else 100)
        assert kept.size <= store.MOST_STORED_BYTES
    assert [each["id"] for each in kept.summaries()] == [*range(10_001 - store.MOST_TURNS, 10_001)]
    add(store.MOST_TURN_BYTES)
    assert json.loads(kept.tries(10_001)) is None


def test_the_tries_before_a_client_left_are_told(upstream):
    upstream.answers = [{"content": UNKNOWN}, {"fault": "hang"}]
    request = {"messages": [{"role": "user", "content": "Hi"}], "tools": TOOLS, "stream": True}
    with proxy(upstream, retries=2) as url:
        with httpx2.stream("POST", f"{url}/chat/completions", json=request):
            wait_until(lambda: upstream.open == 1)
        (turn,) = listed(url, 1)
    assert (turn["verdict"], turn["tries"]) == ("cancelled", 1)
