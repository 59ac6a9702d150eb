"""Scripted models, a small shop for them to work in, and a server that speaks OpenAI's API."""

import asyncio
import contextlib
import functools
import inspect
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from inorder import Effect, Executor, MemoryStore, Tool

PATIENCE = 60


def sync(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 2 * PATIENCE))

    return run


def says(*calls, content=None):
    """An assistant message. Each call is a tool's name and its arguments, as data or as text."""
    tool_calls = [
        {
            "id": f"c{number}",
            "type": "function",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for number, (name, a) in enumerate(calls)
    ]
    return {"role": "assistant", "content": content, "tool_calls": tool_calls}


def script(*replies):
    """A model that gives these replies in turn, and keeps its requests in `.asked`."""
    left = list(replies)

    async def model(messages, tools):
        model.asked.append(messages)
        reply = left.pop(0)
        reply = reply(messages) if callable(reply) else reply
        return await reply if inspect.iscoroutine(reply) else reply

    model.asked = []
    return model


def chunks(message, finish="stop"):
    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {"id": "r", "object": "chat.completion.chunk", "choices": [choice]}

    message = {"content": message} if isinstance(message, str) else message
    yield chunk({"role": "assistant"})
    text = message["content"] or ""
    for piece in filter(None, (text[:3], text[3:])):
        yield chunk({"content": piece})
    for index, call in enumerate(message.get("tool_calls", ())):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        first = {"index": index, "id": call["id"], "type": "function", "function": {"name": name}}
        yield chunk({"tool_calls": [first]})
        for piece in (arguments[:4], arguments[4:]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, finish)


def outputs(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


def chosen(transcript):
    return [(who, r.call.tool, *r.call.args.values()) for who, r in transcript.calls]


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.002)


class Shop:
    def __init__(self):
        self.store = MemoryStore(
            {
                "user/ann_1": {"orders": ["A1", "A2", "A3"]},
                "order/A1": "sent",
                "order/A2": "open",
                "order/A3": "lost",
            }
        )
        self.refunds, self.looks = [], []
        self.rate = 5

    def set(self, resource, value):
        self.store.write(resource, value, None)

    def executor(self, workspace=None, **options):
        def get_user(ctx, id: str):
            return ctx.read(f"user/{id}")

        def get_order(ctx, id: str):
            self.looks.append(id)
            return ctx.read(f"order/{id}")

        def close_order(ctx, id: str):
            ctx.write(f"order/{id}", "closed")
            return "closed"

        def refund(id: str):
            self.refunds.append(id)
            return "refunded"

        def get_rate():
            return self.rate

        tools = [
            Tool(get_user, Effect.READ),
            Tool(get_order, Effect.READ),
            Tool(close_order, Effect.BUFFERED),
            Tool(get_rate, Effect.OPAQUE),
            refund,
            *options.pop("tools", ()),
        ]
        return Executor(workspace, tools=tools, store=self.store, **options)


@contextlib.contextmanager
def serving(answer):
    """`answer(request)` gives a message, a text or a status. Yields the URL and the requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(request)
            reply = answer(request)
            usage = {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107}
            if isinstance(reply, int):
                self.reply(reply, "application/json", '{"error": {"message": "refused"}}')
            elif request.get("stream"):
                events = [*map(json.dumps, [*chunks(reply), {"choices": [], "usage": usage}])]
                body = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
                self.reply(200, "text/event-stream", body)
            else:
                message = (
                    {"role": "assistant", "content": reply} if isinstance(reply, str) else reply
                )
                choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
                self.reply(
                    200, "application/json", json.dumps({"choices": choices, "usage": usage})
                )

        def reply(self, status, kind, body):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
