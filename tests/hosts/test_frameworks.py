"""A real agent framework finishes its task with our `http_client`, and no proxy."""

import asyncio
import json

import pydantic_ai
import pytest
from faulty_upstream import running_upstream
from packages import leaked, script
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider
from toolrescue.clients import async_http_client


@pytest.fixture(scope="module")
def upstream():
    with running_upstream() as app:
        yield app


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("model", "provider", "prefix"),
    [
        (OpenAIChatModel, OpenAIProvider, "/v1"),
        (OpenAIResponsesModel, OpenAIProvider, "/v1"),
        (AnthropicModel, AnthropicProvider, ""),
    ],
)
def test_pydantic_ai_gets_past_an_unknown_tool_and_an_empty_turn(upstream, model, provider, prefix, stream):
    commands = []

    def bash(command: str) -> str:
        """Run a command."""
        commands.append(command)
        return "door-4711.txt"

    async def read_all(_, events):
        async for _ in events:
            pass

    async def run():
        async with async_http_client(trust_env=False) as client:
            server = provider(base_url=upstream.root + prefix, api_key="unused", http_client=client)
            # With no retries of its own, the agent would fail at the first fault that it saw.
            agent = pydantic_ai.Agent(model("local", provider=server), tools=[bash], retries=0)
            return await agent.run("Which files?", event_stream_handler=read_all if stream else None)

    script(upstream, leaked("ls", "nope"), "", leaked("ls"), "Done.")
    result = asyncio.run(run())
    assert (result.output, commands, len(upstream.requests)) == ("Done.", ["ls"], 4)
    last = json.dumps(upstream.requests[-1])
    assert "door-4711.txt" in last
    assert "nope" not in last
    if stream:
        assert upstream.requests[0]["stream"]
