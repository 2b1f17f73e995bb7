"""The `openai` and `anthropic` packages, sync and async, behind one face that takes any `http_client`."""

import asyncio
import inspect
import json
from types import MappingProxyType

import anthropic
import openai
import pytest
from faulty_upstream import call
from openai.lib.streaming.chat import ChatCompletionStreamState

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
BASH = {"name": "bash", "parameters": SCHEMA}
QUESTION = {"role": "user", "content": "Hi"}


class FailedResponseError(Exception):
    """The `openai` package hands on `response.failed` like any other event."""


ERRORS = (openai.APIError, anthropic.APIError, FailedResponseError)


def leaked(command, name="bash"):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': {'command': command}})}\n</tool_call>"


LS = leaked("ls")
BROKEN = LS.replace('"}}', '",}')
UNKNOWN = leaked("ls", "nope")
every_mended_answer = pytest.mark.parametrize(
    ("answers", "said"),
    [
        (["Hello."], ("Hello.", [])),
        ([{"tool_calls": [call('{"command": "ls"}')]}], ("", ["ls"])),
        ([f"Looking.\n{BROKEN}"], ("Looking.", ["ls"])),
        ([UNKNOWN, "", LS], ("", ["ls"])),
    ],
    ids=["words", "a sound call", "a broken call", "two failures"],
)
"""The upstream's answers to each try, and the words and commands that the package then gets."""


def script(upstream, *answers):
    upstream.requests.clear()
    upstream.answers = [{"content": each} if isinstance(each, str) else each for each in answers]


class Package:
    """An async client runs on a loop of its own, so that one test serves both kinds."""

    def __init__(self, root, http_client, **arguments):
        is_async = hasattr(http_client, "aclose")
        self.loop = asyncio.new_event_loop() if is_async else None
        arguments = {"api_key": "sk-sesame", "max_retries": 0, **arguments}
        self.client = self.kinds[is_async](base_url=root + self.prefix, http_client=http_client, **arguments)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait(self.client.close())
        if self.loop:
            self.loop.run_until_complete(self.loop.shutdown_asyncgens())
            self.loop.close()

    def wait(self, result):
        return self.loop.run_until_complete(result) if inspect.isawaitable(result) else result

    def events(self, stream):
        while (event := self.wait(anext(stream, None) if self.loop else next(stream, None))) is not None:
            yield event

    def send(self, stream, **fields):
        return self.wait(self.route().create(**{"model": "m", **self.request, "stream": stream, **fields}))

    def ask(self, stream, **fields):
        """Return the answer's text, and the commands that it calls for."""
        answer = self.send(stream, **fields)
        self.answer = self.joined(list(self.events(answer))) if stream else answer
        return self.read(self.answer)


class Chat(Package):
    kinds = (openai.OpenAI, openai.AsyncOpenAI)
    prefix = "/v1"
    history = "messages"
    request = MappingProxyType({"messages": [QUESTION], "tools": [{"type": "function", "function": BASH}]})

    def route(self):
        return self.client.chat.completions

    def joined(self, chunks):
        state = ChatCompletionStreamState()
        for chunk in chunks:
            state.handle_chunk(chunk)
        return state.current_completion_snapshot

    @staticmethod
    def read(answer):
        (choice,) = answer.choices
        calls = choice.message.tool_calls or []
        assert choice.finish_reason in ("length", "tool_calls" if calls else "stop")
        return choice.message.content or "", [
            json.loads(each.function.arguments)["command"] for each in calls
        ]


class Responses(Package):
    kinds = (openai.OpenAI, openai.AsyncOpenAI)
    prefix = "/v1"
    history = "input"
    request = MappingProxyType({"input": [QUESTION], "tools": [{"type": "function", **BASH}]})

    def route(self):
        return self.client.responses

    def joined(self, events):
        answer = events[-1].response
        if events[-1].type == "response.failed":
            raise FailedResponseError(answer.error.message)
        assert events[-1].type in ("response.completed", "response.incomplete")
        texts = [each.delta for each in events if each.type == "response.output_text.delta"]
        assert "".join(texts) == answer.output_text
        return answer

    @staticmethod
    def read(answer):
        calls = [item for item in answer.output if item.type == "function_call"]
        return answer.output_text, [json.loads(each.arguments)["command"] for each in calls]


class Messages(Package):
    kinds = (anthropic.Anthropic, anthropic.AsyncAnthropic)
    prefix = ""
    history = "messages"
    request = MappingProxyType(
        {"messages": [QUESTION], "tools": [{"name": "bash", "input_schema": SCHEMA}], "max_tokens": 99}
    )

    def route(self):
        return self.client.messages

    def ask(self, stream, **fields):
        if not stream:
            return super().ask(stream, **fields)
        manager = self.route().stream(**{"model": "m", **self.request, **fields})
        events = self.wait(manager.__aenter__()) if self.loop else manager.__enter__()
        self.answer = self.wait(events.get_final_message())
        return self.read(self.answer)

    @staticmethod
    def read(answer):
        commands = [block.input["command"] for block in answer.content if block.type == "tool_use"]
        assert answer.stop_reason in ("max_tokens", "tool_use" if commands else "end_turn")
        return "".join(block.text for block in answer.content if block.type == "text"), commands


PACKAGES = [Chat, Responses, Messages]
