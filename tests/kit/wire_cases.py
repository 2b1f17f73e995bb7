"""Outputs with what a client should get of them, and a proxy and a server to run them through."""

import contextlib
import json
import time

import httpx2
import pytest
from clients import CLIENTS, Said
from faulty_upstream import call
from helpers import render
from loopback import serving
from scripted import Scripted
from toolrescue._http.access import Access
from toolrescue._proxy import routes
from toolrescue._proxy.options import Options
from toolrescue.serve import _app

PARAMETERS = {"command": {"type": "string"}, "dry_run": {"type": "boolean"}}
TOOLS = [
    {"name": "bash", "parameters": {"type": "object", "properties": PARAMETERS, "required": ["command"]}},
    {"name": "list_jobs", "parameters": {"type": "object", "properties": {}}},
]
LS, CD, JOBS = ("bash", {"command": "ls"}), ("bash", {"command": "cd x"}), ("list_jobs", {})
LEAK, PARSED = render("hermes", *LS), call('{"command": "ls"}')
BROKEN, HALF = LEAK.replace('"}}', '",}'), '<tool_call>\n{"name": "bash", "arguments": {"command": "rm -r x"'


def refused(cause, is_cut=False):
    return Said(
        f"The model attempted a tool call that could not be used ({cause}). Nothing was run.", is_cut=is_cut
    )


# What the model writes, the request's options, and what the client gets. The server runs these too.
OUTPUTS = {
    "text": ("Use **<tool_call>** if a < b.", {}, Said("Use **<tool_call>** if a < b.")),
    "a sound call": (f"<think>Hm.</think>Looking.\n{LEAK}", {}, Said("Looking.", "Hm.", (LS,))),
    "a broken call": (BROKEN, {}, Said(calls=(LS,))),
    "two calls": (render("hermes", *CD) + BROKEN, {}, Said(calls=(CD, LS))),
    "a cut call": (HALF[:-3], {}, refused("`bash`: cut", is_cut=True)),
    "a call, then a cut one": (LEAK + HALF[:-3], {}, Said(calls=(LS,), is_cut=True)),
    "an unknown tool": (render("hermes", "nope", {}), {}, refused("`nope`: unknown tool")),
    "one call allowed": (LEAK + render("hermes", *CD), {"parallel_tool_calls": False}, Said(calls=(LS,))),
    "a long number": (
        render("hermes", "list_jobs", {"n": 10**30}),
        {},
        Said(calls=(("list_jobs", {"n": 10**30}),)),
    ),
}
every_format = pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def cases(table):
    return [
        pytest.param(client, *row, id=f"{format}, {name}")
        for format, client in CLIENTS.items()
        for name, row in table.items()
        if client.can(row[1])
    ]


def proxy(upstream, retries=0, **options):
    """`test_recovery.py` has the further tries."""
    return serving(routes.create(upstream.url, Options(retries=retries, **options)))


@contextlib.contextmanager
def server(tokens, api_key=None, retries=0, **settings):
    with (
        Scripted(tokens, [], **{"grammar": False, **settings}) as generator,
        serving(_app.create(generator, access=Access(api_key=api_key), retries=retries)) as url,
    ):
        yield url, generator.engine


def live_frames(url, format, **fields):
    """Yield the documents of a stream as they come."""
    tools = [{"type": "function", "function": each} for each in TOOLS]
    request = {format.history: [{"role": "user", "content": "Hi"}], "tools": tools, "stream": True, **fields}
    address = url.removesuffix("/v1") + format.paths[0]
    deadline = time.monotonic() + 60
    with httpx2.stream("POST", address, json=request, headers={"x-api-key": "sesame"}) as response:
        for line in response.iter_lines():
            assert time.monotonic() < deadline, "the stream goes on without end"
            if (document := line.removeprefix("data: ")).startswith("{"):
                yield json.loads(document)


def frames(url, format, **fields):
    return list(live_frames(url, format, **fields))
