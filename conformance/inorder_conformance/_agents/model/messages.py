"""Anthropic's Messages."""

import json

from inorder_conformance._agents.model.wire import (
    Chunk,
    History,
    Json,
    Offer,
    Reply,
    ToolCall,
    parsed,
    pieces,
    text_of,
)

NAME = "Anthropic Messages"
_USAGE = {"input_tokens": 10, "output_tokens": 10}
_STRING = {"type": "string"}
_BUILT_IN: dict[str, Json] = {
    "bash": {"properties": {"command": _STRING}, "required": ["command"]},
    "text_editor": {
        "properties": {
            "command": {"enum": ["view", "create", "str_replace"]},
            **dict.fromkeys(("path", "old_str", "new_str", "file_text"), _STRING),
        },
        "required": ["command", "path"],
    },
}
"""Tools that the client runs, and whose schemas a request leaves out."""


class Store:
    """The threads that the real API holds, for a client that sends only what is new."""

    def __init__(self) -> None:
        self._threads: dict[str, Json] = {}

    def expand(self, body: Json) -> Json:
        """The request with all of its conversation spelled out."""
        if (previous := (body.get("thread") or {}).get("previous_message_id")) is None:
            return body
        held = self._threads[previous]
        return {**held, **body, "messages": [*held["messages"], *body["messages"]]}

    def keep(self, body: Json, response: Json) -> None:
        if body.get("thread"):
            said = {"role": "assistant", "content": response["content"]}
            held: Json = {key: body[key] for key in ("system", "tools") if key in body}
            self._threads[response["id"]] = {**held, "messages": [*body["messages"], said]}


def offers(body: Json) -> list[Offer]:
    found = []
    for tool in body.get("tools") or ():
        built_in = _BUILT_IN.get(str(tool.get("type")).rpartition("_")[0])
        if (schema := tool.get("input_schema", built_in)) is not None:
            found.append(Offer(tool["name"], tool.get("description") or "", schema))
    return found


def history(body: Json) -> History:
    found = History(text_of(body.get("system")))
    for message in body["messages"]:
        content = message.get("content")
        for block in content if isinstance(content, list) else [content]:
            kind = block.get("type") if isinstance(block, dict) else None
            if kind == "tool_use":
                found.call(block.get("id"), json.dumps(block.get("input")))
            elif kind == "tool_result":
                flag = "\n[is_error]" if block.get("is_error") else ""
                found.answer(block.get("tool_use_id"), text_of(block.get("content")) + flag)
            else:
                found.say(message.get("role"), block)
    return found


def _use(call: ToolCall, input: object) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": input}


def _ending(reply: Reply) -> Json:
    reason = "max_tokens" if reply.cut else "tool_use" if reply.calls else "end_turn"
    return {"stop_reason": reason, "stop_sequence": None}


def whole(reply: Reply, id: str, body: Json) -> Json:
    text = [{"type": "text", "text": reply.text}] if reply.text else []
    return {
        "id": f"msg_{id}",
        "type": "message",
        "role": "assistant",
        "model": body.get("model", "scripted"),
        "content": [*text, *(_use(call, parsed(call)) for call in reply.calls)],
        **_ending(reply),
        "usage": _USAGE,
    }


def chunks(reply: Reply, id: str, body: Json) -> list[Chunk]:
    """The real API sends one block after another, so these are never interleaved."""

    def block(kind: str, index: int, **fields: object) -> Json:
        return {"type": f"content_block_{kind}", "index": index, **fields}

    opened = whole(Reply(), id, body) | {"stop_reason": None}
    events = [Chunk({"type": "message_start", "message": opened})]
    if reply.text:
        events += [
            Chunk(block("start", 0, content_block={"type": "text", "text": ""})),
            Chunk(block("delta", 0, delta={"type": "text_delta", "text": reply.text})),
            Chunk(block("stop", 0)),
        ]
    for at, call in enumerate(reply.calls):
        index = at + bool(reply.text)
        events.append(Chunk(block("start", index, content_block=_use(call, {})), at))
        for text, last in pieces(call):
            delta = {"type": "input_json_delta", "partial_json": text}
            events.append(Chunk(block("delta", index, delta=delta), at, last))
        events.append(Chunk(block("stop", index), at))
    ending = {"type": "message_delta", "delta": _ending(reply), "usage": _USAGE}
    return [*events, Chunk(ending), Chunk({"type": "message_stop"})]


def error(status: int, message: str) -> Json:
    kind = {429: "rate_limit_error", 500: "api_error"}.get(status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def error_event(message: str, id: str, position: int) -> Chunk:
    return Chunk(error(500, message))
