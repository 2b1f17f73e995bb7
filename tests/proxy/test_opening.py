"""Progress never overtakes a piece of a stream. Time is counted in turns of the event loop."""

import asyncio
import itertools
import json
from types import SimpleNamespace

import pytest
from faulty_upstream import Messages, call
from toolrescue import Mender
from toolrescue._http import wire
from toolrescue._proxy import opening
from toolrescue._wire import MESSAGES

REQUEST = {"messages": [], "tools": [{"name": "bash", "input_schema": {}}], "stream": True}
ANSWER = Messages({"content": "Hello.", "tool_calls": [call("{}")]}).whole().encode()


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def first_piece(mender, delay):
    """A response that comes whole is written at once, to its last event."""
    await turns(delay)
    mender.begin(200, "application/json")
    return mender.feed(ANSWER) + mender.finish()


async def nothing():
    for piece in ():
        yield piece


def waiting(mender, delay):
    async def pieces():
        yield await first_piece(mender, delay)

    # As `progress` does, but the writer has sent nothing.
    mender._begin_stream()
    return opening.WaitingStream(pieces(), SimpleNamespace(mender=mender, format=MESSAGES))


def late(mender, delay):
    async def respond():
        pieces = wire.chained(await first_piece(mender, delay), nothing())
        return opening.WaitingStream(pieces, SimpleNamespace(mender=mender, format=MESSAGES))

    return opening.LateStream(asyncio.ensure_future(respond()), mender)


async def events_of(new_stream, delay, write_delays):
    written = []

    async def send(message):
        await turns(next(write_delays))
        written.append(message.get("body", b""))
        await turns(1)

    await new_stream(Mender(REQUEST, "messages"), delay)({}, None, send)
    lines = b"".join(written).splitlines()
    return [json.loads(line.removeprefix(b"data: ")) for line in lines if line.startswith(b"data: ")]


def check_order(events):
    assert (events[0]["type"], events[-1]["type"]) == ("message_start", "message_stop")
    begun = 0
    open_block = None
    for event in events[1:-1]:
        if event["type"] == "content_block_start":
            assert (open_block, event["index"]) == (None, begun)
            open_block = begun
            begun += 1
        elif event["type"] == "content_block_stop":
            assert event["index"] == open_block
            open_block = None
        else:
            assert event.get("index") == open_block
    assert open_block is None


@pytest.mark.parametrize("new_stream", [waiting, late])
@pytest.mark.parametrize("write_delays", [[0], [0, 3], [4, 0, 1]], ids=["quick", "slow", "uneven"])
def test_progress_that_is_due_at_any_moment_keeps_the_order(monkeypatch, new_stream, write_delays):
    monkeypatch.setattr(wire, "KEEP_ALIVE_SECONDS", 0)
    monkeypatch.setattr(opening, "FIRST_EVENT_SECONDS", 0)
    for delay in range(20):
        check_order(asyncio.run(events_of(new_stream, delay, itertools.cycle(write_delays))))
