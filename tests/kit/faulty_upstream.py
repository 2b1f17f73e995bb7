"""A server that answers as it is told to, in each wire format, with the habits of real ones."""

import asyncio
import contextlib
import json

from loopback import serving
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

HEADER = {"id": "up-1", "created": 1, "model": "m", "vendor_field": 10**30}
USAGE = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}


def call(arguments, name="bash", id="up-call"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}, "vendor": 1}


def pieces(text):
    return [text[at : at + 4] for at in range(0, len(text), 4)]


def event(**fields):
    return f"data: {json.dumps({**HEADER, 'object': 'chat.completion.chunk', **fields})}\r\n\r\n"


def named(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


class Answer:
    """A chat message with options such as `finish`, `fault` and `raw`, in one format."""

    def __init__(self, script):
        self.message = message = dict(script)
        self.fault, self.pause = message.pop("fault", None), message.pop("pause", 0)
        self.raw, self.status = message.pop("raw", None), message.pop("status", 200)
        self.delay = message.pop("delay", 0)
        self.finish = message.pop("finish", "tool_calls" if "tool_calls" in message else "stop")
        self.content, self.calls = message.get("content") or "", message.get("tool_calls", ())
        self.reasoning = message.get("reasoning") or message.get("reasoning_content") or ""

    def error(self, message):
        return {"error": {"message": message}}

    def as_objects(self, document):
        """Write arguments that are objects on the wire with their own text, which may repeat a key."""
        text = json.dumps(document)
        for number, each in enumerate(self.calls):
            text = text.replace(f'"ARGUMENTS{number}"', each["function"]["arguments"] or "{}")
        return text


class Chat(Answer):
    def whole(self):
        choice = {"index": 0, "message": {"role": "assistant", **self.message}, "finish_reason": self.finish}
        return json.dumps(
            {**HEADER, "object": "chat.completion", "choices": [choice], "usage": USAGE}, indent=1
        )

    def deltas(self):
        yield {"role": "assistant", "content": None}
        for field in ("reasoning", "reasoning_content", "content"):
            yield from ({field: piece} for piece in pieces(self.message.get(field) or ""))
        for index, entry in enumerate(self.calls):
            function = entry["function"]
            yield {"tool_calls": [{**entry, "index": index, "function": {**function, "arguments": ""}}]}
            for piece in pieces(function["arguments"]):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

    def body(self):
        return [
            event(choices=[{"index": 0, "delta": delta, "finish_reason": None}]) for delta in self.deltas()
        ]

    def end(self):
        yield event(choices=[{"index": 0, "delta": {}, "finish_reason": self.finish}])
        yield event(choices=[], usage=USAGE) + "data: [DONE]\n\n"


class Responses(Answer):
    """Like llama-server, it closes all items at the end."""

    def items(self):
        if self.reasoning:
            part = {"type": "reasoning_text", "text": self.reasoning}
            yield {
                "type": "reasoning",
                "id": "rs-1",
                "summary": [],
                "content": [part],
                "encrypted_content": "x",
            }
        if self.content:
            part = {"type": "output_text", "text": self.content, "annotations": []}
            yield {
                "type": "message",
                "id": "msg-1",
                "role": "assistant",
                "content": [part],
                "status": "completed",
            }
        for number, each in enumerate(self.calls):
            yield {
                "type": "function_call",
                "id": f"fc-{number}",
                "call_id": each["id"],
                **each["function"],
            }

    def response(self, status=None):
        status = status or ("incomplete" if self.finish == "length" else "completed")
        output = [] if status == "in_progress" else list(self.items())
        usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
        return {"id": "up-1", "object": "response", "status": status, "output": output, "usage": usage}

    def whole(self):
        return json.dumps(self.response())

    def body(self):
        yield named("response.created", response=self.response("in_progress"))
        for index, item in enumerate(self.items()):
            place = {"item_id": item["id"], "output_index": index}
            empty = {"content": []} if "content" in item else {"arguments": ""}
            yield named("response.output_item.added", output_index=index, item=item | empty)
            part = item.get("content", [{"type": "function_call_arguments", "text": item.get("arguments")}])[
                0
            ]
            for piece in pieces(part["text"]):
                yield named(f"response.{part['type']}.delta", **place, content_index=0, delta=piece)

    def end(self):
        for index, item in enumerate(self.items()):
            yield named("response.output_item.done", output_index=index, item=item)
        yield named(f"response.{self.response()['status']}", response=self.response())


class Messages(Answer):
    """Like llama-server, it closes all blocks at the end."""

    def blocks(self):
        if self.reasoning:
            yield {"type": "thinking", "thinking": self.reasoning, "signature": "x"}
        if self.content:
            yield {"type": "text", "text": self.content}
        for number, each in enumerate(self.calls):
            name = each["function"]["name"]
            yield {"type": "tool_use", "id": each["id"], "name": name, "input": f"ARGUMENTS{number}"}

    def start(self):
        usage = {"input_tokens": 1, "output_tokens": 2}
        return {"id": "up-1", "type": "message", "role": "assistant", "content": [], "usage": usage}

    def stop(self):
        reasons = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
        return {"stop_reason": reasons[self.finish], "stop_sequence": None}

    def whole(self):
        return self.as_objects({**self.start(), "content": list(self.blocks()), **self.stop()})

    def body(self):
        yield named("message_start", message=self.start())
        arguments = (each["function"]["arguments"] for each in self.calls)
        for index, block in enumerate(self.blocks()):
            kind = field = block["type"]
            yield named(
                "content_block_start",
                index=index,
                content_block=block | ({"input": {}} if kind == "tool_use" else {kind: ""}),
            )
            text = next(arguments) if kind == "tool_use" else block[kind]
            kind, field = ("input_json", "partial_json") if kind == "tool_use" else (kind, field)
            for piece in pieces(text):
                yield named("content_block_delta", index=index, delta={"type": f"{kind}_delta", field: piece})
                yield named("ping")

    def end(self):
        yield from (named("content_block_stop", index=index) for index, _ in enumerate(self.blocks()))
        yield named("message_delta", delta=self.stop(), usage={"output_tokens": 2}) + named("message_stop")


class Ollama(Answer):
    def error(self, message):
        return {"error": message}

    def line(self, done=False, **message):
        reason = "length" if self.finish == "length" else "stop"
        counts = {"done_reason": reason, "prompt_eval_count": 1, "eval_count": 2} if done else {}
        message = {"role": "assistant", "content": "", **message}
        return self.as_objects({"model": "m", "message": message, "done": done, **counts}) + "\n"

    def entries(self):
        return [
            {
                "id": each["id"],
                "function": {"name": each["function"]["name"], "arguments": f"ARGUMENTS{number}"},
            }
            for number, each in enumerate(self.calls)
        ]

    def whole(self):
        return self.line(True, thinking=self.reasoning, content=self.content, tool_calls=self.entries())

    def body(self):
        yield from (self.line(thinking=piece) for piece in pieces(self.reasoning))
        yield from (self.line(content=piece) for piece in pieces(self.content))
        yield from (self.line(tool_calls=[entry]) for entry in self.entries())

    def end(self):
        yield self.line(True)


FORMATS = {
    "/v1/chat/completions": Chat,
    "/v1/responses": Responses,
    "/v1/messages": Messages,
    "/api/chat": Ollama,
}


class FaultyUpstream(Starlette):
    """Each try gets the next of its `answers`, or of those in the request's field of that name."""

    def __init__(self, has_chat_only=False):
        methods = ["GET", "POST"]
        routes = [Route(path, self.answer, methods=methods) for path in FORMATS]
        super().__init__(
            routes=routes[:1] if has_chat_only else [*routes, Route("/{_:path}", self.echo, methods=methods)]
        )
        self.requests, self.answers, self.open = [], [], 0
        self.facts = {}
        """What it says about itself, by path."""

    async def echo(self, request):
        if request.url.path in self.facts:
            return JSONResponse(self.facts[request.url.path])
        seen = {"url": f"{request.url.path}?{request.url.query}", "body": (await request.body()).decode()}
        return JSONResponse({**seen, "key": request.headers.get("authorization")}, 418, {"x-vendor": "1"})

    async def answer(self, request):
        body = await request.json()
        if body.get("_debug_render_only"):
            prompt = "".join(message["content"] for message in body["messages"])
            return JSONResponse({"_debug_info": {"rendered_template": prompt}})
        self.requests.append(body)
        self.headers = request.headers
        own = body.get("answers")
        answer = FORMATS[request.url.path](
            own[len(body["messages"]) // 2 % len(own)] if own else self.answers.pop(0)
        )
        kind = "application/x-ndjson" if isinstance(answer, Ollama) else "text/event-stream"
        await asyncio.sleep(answer.delay)
        if answer.fault == "status":
            return JSONResponse(answer.error("overloaded"), 503, {"retry-after": "7"})
        if answer.raw is not None:
            raw = answer.raw.encode(errors="surrogateescape")
            return Response(
                raw,
                answer.status,
                media_type=kind if body.get("stream") and answer.status == 200 else "application/json",
            )
        if body.get("stream"):
            return StreamingResponse(self.stream(answer), media_type=kind)
        if answer.fault == "hang":
            return await self.hang(request.receive())
        return Response(answer.whole(), media_type="application/json")

    async def hang(self, until):
        self.open += 1
        try:
            await until
        finally:
            self.open -= 1
        return Response()

    async def stream(self, answer):
        for piece in answer.body():
            await asyncio.sleep(answer.pause)
            yield piece
        if answer.fault == "hang":
            await self.hang(asyncio.Event().wait())
        if answer.fault == "crash":
            raise ConnectionAbortedError
        if answer.fault == "done":
            yield "data: [DONE]\n\n"
        if fault := {"error": json.dumps(answer.error("out of memory")), "garbage": "{oops"}.get(
            answer.fault
        ):
            yield f"{fault}\n" if isinstance(answer, Ollama) else f"data: {fault}\n\n"
        for piece in () if answer.fault else answer.end():
            yield piece


@contextlib.contextmanager
def running_upstream(has_chat_only=False):
    """Yield one that listens at its `url`, which is its `root` with `/v1`."""
    app = FaultyUpstream(has_chat_only)
    with serving(app) as app.url:
        app.root = app.url.removesuffix("/v1")
        yield app
