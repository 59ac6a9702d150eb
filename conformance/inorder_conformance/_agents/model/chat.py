"""OpenAI's chat completions."""

import time

from inorder_conformance._agents.model.wire import (
    Chunk,
    History,
    Json,
    Offer,
    Reply,
    ToolCall,
    in_turn,
    pieces,
    text_of,
)

NAME = "chat completions"
_USAGE = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}


def offers(body: Json) -> list[Offer]:
    functions = (tool["function"] for tool in body.get("tools") or () if "function" in tool)
    return [
        Offer(f["name"], f.get("description") or "", f.get("parameters") or {}) for f in functions
    ]


def history(body: Json) -> History:
    found = History()
    for message in body["messages"]:
        if message.get("role") == "tool":
            found.answer(message.get("tool_call_id"), text_of(message.get("content")))
            continue
        found.say(message.get("role"), message.get("content"))
        for call in message.get("tool_calls") or ():
            found.call(call.get("id"), call.get("function", call).get("arguments"))
    return found


def _finish(reply: Reply) -> str:
    return "length" if reply.cut else "tool_calls" if reply.calls else "stop"


def _call(call: ToolCall, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _head(kind: str, id: str, body: Json) -> Json:
    model = body.get("model", "scripted")
    return {"id": f"chatcmpl-{id}", "object": kind, "created": int(time.time()), "model": model}


def whole(reply: Reply, id: str, body: Json) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        message["tool_calls"] = [_call(call, call.arguments) for call in reply.calls]
    choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
    return {**_head("chat.completion", id, body), "choices": [choice], "usage": _USAGE}


def chunks(reply: Reply, id: str, body: Json) -> list[Chunk]:
    head = _head("chat.completion.chunk", id, body)

    def delta(finish: str | None = None, **fields: object) -> Json:
        return {**head, "choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}

    def of(at: int, call: ToolCall) -> list[Chunk]:
        return [
            Chunk(delta(tool_calls=[{"index": at, **_call(call, "")}]), at),
            *(
                Chunk(delta(tool_calls=[{"index": at, "function": {"arguments": text}}]), at, last)
                for text, last in pieces(call)
            ),
        ]

    counted = (body.get("stream_options") or {}).get("include_usage")
    return [
        Chunk(delta(role="assistant", content="")),
        *([Chunk(delta(content=reply.text))] if reply.text else []),
        *in_turn(reply, [of(at, call) for at, call in enumerate(reply.calls)]),
        Chunk(delta(_finish(reply))),
        *([Chunk({**head, "choices": [], "usage": _USAGE})] if counted else []),
        Chunk("[DONE]"),
    ]


def error(status: int, message: str) -> Json:
    kind = {429: "rate_limit_exceeded", 500: "server_error"}.get(status, "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": kind}}


def error_event(message: str, id: str, position: int) -> Chunk:
    return Chunk(error(500, message))
