"""The proxy, with the official client, in front of a real llama-server."""

import json
import shutil
import socket
import subprocess
import sys
import time

import httpx2
import openai
import pytest
from helpers import ROOT
from openai.lib.streaming.chat import ChatCompletionStreamState
from toolrescue._eval import suite

TOOLS = [{"type": "function", "function": each} for each in suite.read("calls").with_tools(8).tools]
TOOLRESCUE = [sys.executable, "-m", "toolrescue"]


@pytest.fixture(scope="module")
def urls():
    """The base URLs of llama-server and of the proxy before it."""
    if not shutil.which("llama-server"):
        pytest.skip("needs llama-server on the PATH; conda-forge has it in the package llama.cpp")
    model = subprocess.check_output(
        [ROOT / ".venv/bin/python", ROOT / "tests/granite.py", "Q4_K_M"], text=True
    ).strip()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    direct = f"http://127.0.0.1:{port}/v1"
    options = ["--jinja", "--ctx-size", "2048", "--parallel", "1", "--log-disable"]
    with (
        subprocess.Popen(["llama-server", "--model", model, "--port", str(port), *options]) as server,
        subprocess.Popen(
            [*TOOLRESCUE, "proxy", "--upstream", direct, "--port", "0"], stderr=subprocess.PIPE, text=True
        ) as proxy,
    ):
        try:
            proxied = proxy.stderr.readline().partition(" at ")[2].partition(": ")[0]
            while httpx2.get(f"{proxied}/health").status_code != 200:
                assert server.poll() is None
                time.sleep(0.1)
            yield direct, proxied
        finally:
            server.terminate()
            proxy.terminate()


def test_a_call_comes_through_whole_and_streamed(urls):
    client = openai.OpenAI(base_url=urls[1], api_key="unused")
    messages = [{"role": "user", "content": "Show me what is in README.md"}]
    request = {
        "model": client.models.list().data[0].id,
        "messages": messages,
        "tools": TOOLS,
        "temperature": 0,
    }
    state = ChatCompletionStreamState()
    for chunk in client.chat.completions.create(**request, stream=True):
        state.handle_chunk(chunk)
    for completion in (client.chat.completions.create(**request), state.current_completion_snapshot):
        (call,) = completion.choices[0].message.tool_calls
        assert (call.function.name, json.loads(call.function.arguments)) == (
            "read_file",
            {"path": "README.md"},
        )


def test_no_marker_leaks_through_the_proxy(urls):
    command = [*TOOLRESCUE, "eval", "--base-url", urls[1], "--turns", "25", "--max-tokens", "96", "--json"]
    figures = json.loads(subprocess.check_output(command))
    assert (figures["leaked"]["count"], figures["valid"]["count"] > 10) == (0, True)
