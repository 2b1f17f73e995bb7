"""An OpenAI-compatible server that answers as each request tells it to."""

import asyncio
import json

from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

HEADER = {"id": "up-1", "created": 1, "model": "m", "vendor_field": 10**30}
USAGE = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}


def call(arguments, name="bash", id="up-call"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}, "vendor": 1}


def pieces(text):
    return [text[at : at + 4] for at in range(0, len(text), 4)]


def deltas(answer):
    yield {"role": "assistant", "content": None}
    for field in ("reasoning", "reasoning_content", "content"):
        yield from ({field: piece} for piece in pieces(answer.get(field, "")))
    for index, entry in enumerate(answer.get("tool_calls", ())):
        function = entry["function"]
        yield {"tool_calls": [{**entry, "index": index, "function": {**function, "arguments": ""}}]}
        for piece in pieces(function["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def event(**fields):
    return f"data: {json.dumps({**HEADER, 'object': 'chat.completion.chunk', **fields})}\r\n\r\n"


class FaultyUpstream(Starlette):
    """A request's `answers` field lists a message for each try, with options such as `finish` and `fault`."""

    def __init__(self):
        methods = ["GET", "POST"]
        super().__init__(
            routes=[
                Route("/v1/chat/completions", self.chat, methods=methods),
                Route("/{_:path}", self.echo, methods=methods),
            ]
        )
        self.requests, self.open = [], 0

    async def echo(self, request):
        seen = {"url": f"{request.url.path}?{request.url.query}", "body": (await request.body()).decode()}
        return JSONResponse({**seen, "key": request.headers.get("authorization")}, 418, {"x-vendor": "1"})

    async def chat(self, request):
        self.requests.append(body := await request.json())
        answer = dict(body["answers"][len(body["messages"]) // 2 % len(body["answers"])])
        fault, pause = answer.pop("fault", None), answer.pop("pause", 0)
        finish = answer.pop("finish", "tool_calls" if "tool_calls" in answer else "stop")
        if fault == "status":
            return Response("overloaded", 503, {"retry-after": "7"})
        if fault == "hang" and not body.get("stream"):
            return await self.hang(request.receive())
        if body.get("stream"):
            return StreamingResponse(
                self.stream(answer, finish, fault, pause), media_type="text/event-stream"
            )
        choice = {"index": 0, "message": {"role": "assistant", **answer}, "finish_reason": finish}
        return Response(
            json.dumps(
                {**HEADER, "object": "chat.completion", "choices": [choice], "usage": USAGE}, indent=1
            ),
            media_type="application/json",
        )

    async def hang(self, until):
        self.open += 1
        try:
            await until
        finally:
            self.open -= 1
        return Response()

    async def stream(self, answer, finish, fault, pause):
        for delta in deltas(answer):
            await asyncio.sleep(pause)
            yield event(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
        if fault == "hang":
            await self.hang(asyncio.Event().wait())
        if fault == "crash":
            raise ConnectionAbortedError
        if fault == "error":
            yield 'data: {"error": {"message": "out of memory"}}\n\n'
        if fault in ("done", "garbage"):
            yield "data: [DONE]\n\n" if fault == "done" else "data: {oops\n\n"
        if fault is None:
            yield event(choices=[{"index": 0, "delta": {}, "finish_reason": finish}])
            yield event(choices=[], usage=USAGE) + "data: [DONE]\n\n"
