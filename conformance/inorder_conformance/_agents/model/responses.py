"""OpenAI's Responses."""

import json
import time

from inorder_conformance._agents.model import built_in, chat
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

NAME = "Responses"
_USAGE = {
    "input_tokens": 10,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 10,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 20,
}
_OUTPUTS = ("function_call_output", "custom_tool_call_output", *built_in.OUTPUTS)

error = chat.error


class Store:
    """What the real API remembers, for a client that sends only what is new."""

    def __init__(self) -> None:
        self._conversations: dict[str, list[Json]] = {}
        self._items: dict[str, Json] = {}

    def expand(self, body: Json) -> Json:
        """The request with all of its input spelled out."""
        given = body.get("input") or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        items = [self._items[i["id"]] if i.get("type") == "item_reference" else i for i in items]
        previous = body.get("previous_response_id")
        return {**body, "input": [*(self._conversations[previous] if previous else ()), *items]}

    def keep(self, body: Json, response: Json) -> None:
        self._conversations[response["id"]] = [*body["input"], *response["output"]]
        self._items |= {item["id"]: item for item in response["output"]}


def offers(body: Json) -> list[Offer]:
    return built_in.offers(body) + [
        Offer(
            tool["name"],
            tool.get("description") or "",
            None if tool["type"] == "custom" else tool.get("parameters") or {},
        )
        for tool in body.get("tools") or ()
        if tool.get("type") in ("function", "custom")
    ]


def history(body: Json) -> History:
    found = History(text_of(body.get("instructions")))
    for item in body["input"]:
        if item.get("type") in ("function_call", "custom_tool_call"):
            found.call(item.get("call_id"), item.get("arguments", item.get("input")))
        elif item.get("type") in built_in.CALLS:
            found.call(item.get("call_id"), json.dumps(item.get("action")))
        elif item.get("type") in _OUTPUTS:
            found.answer(item.get("call_id", item.get("id")), text_of(item.get("output")))
        else:
            found.say(item.get("role"), item.get("content"))
    return found


def _field(call: ToolCall) -> str:
    return "input" if call.free else "arguments"


def _output(reply: Reply, id: str, body: Json) -> list[Json]:
    part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
    message = {"type": "message", "id": f"msg_{id}", "role": "assistant", "status": "completed"}
    shells = {offer.name for offer in built_in.offers(body)}
    calls = (
        built_in.item(call, f"{id}_{at}")
        if call.name in shells
        else {
            "type": "custom_tool_call" if call.free else "function_call",
            "id": f"{'ctc' if call.free else 'fc'}_{id}_{at}",
            "call_id": call.id,
            "name": call.name,
            _field(call): call.arguments,
            "status": "incomplete" if call.cut else "completed",
        }
        for at, call in enumerate(reply.calls)
    )
    return [*([{**message, "content": [part]}] if reply.text else []), *calls]


def whole(reply: Reply, id: str, body: Json) -> Json:
    return {
        "id": f"resp_{id}",
        "object": "response",
        "created_at": int(time.time()),
        "model": body.get("model", "scripted"),
        "status": "incomplete" if reply.cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut else None,
        "error": None,
        "output": _output(reply, id, body),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _USAGE,
    }


def _event(kind: str, **fields: object) -> Json:
    return {"type": f"response.{kind}", **fields}


def _message(item: Json) -> list[Chunk]:
    (part,) = item["content"]
    where = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    opened = {**item, "status": "in_progress", "content": []}
    return [
        Chunk(_event("output_item.added", output_index=0, item=opened)),
        Chunk(_event("content_part.added", **where, part={**part, "text": ""})),
        Chunk(_event("output_text.delta", **where, delta=part["text"], logprobs=[])),
        Chunk(_event("output_text.done", **where, text=part["text"], logprobs=[])),
        Chunk(_event("content_part.done", **where, part=part)),
        Chunk(_event("output_item.done", output_index=0, item=item)),
    ]


def _shell_call(at: int, index: int, item: Json) -> list[Chunk]:
    events = [_event("output_item.added", output_index=index, item=built_in.opened(item))]
    for number, command in enumerate(item["action"].get("commands", ())):
        where = {"output_index": index, "command_index": number}
        events += [
            _event("shell_call_command.added", **where, command=""),
            _event("shell_call_command.delta", **where, delta=command),
            _event("shell_call_command.done", **where, command=command),
        ]
    last = events[-2:][0]
    events.append(_event("output_item.done", output_index=index, item=item))
    return [Chunk(event, at, event is last) for event in events]


def _call(at: int, call: ToolCall, index: int, item: Json) -> list[Chunk]:
    if item["type"] in built_in.CALLS:
        return _shell_call(at, index, item)
    kind = "custom_tool_call_input" if call.free else "function_call_arguments"
    where = {"item_id": item["id"], "output_index": index}
    opened = {**item, "status": "in_progress", _field(call): ""}
    done = {**where, "name": call.name, _field(call): call.arguments}
    return [
        Chunk(_event("output_item.added", output_index=index, item=opened), at),
        *(Chunk(_event(f"{kind}.delta", **where, delta=t), at, last) for t, last in pieces(call)),
        Chunk(_event(f"{kind}.done", **done), at),
        Chunk(_event("output_item.done", output_index=index, item=item), at),
    ]


def chunks(reply: Reply, id: str, body: Json) -> list[Chunk]:
    response = whole(reply, id, body)
    opened = response | {"status": "in_progress", "incomplete_details": None}
    opened |= {"output": [], "usage": None}
    items, first = response["output"], int(bool(reply.text))
    calls = [_call(at, call, first + at, items[first + at]) for at, call in enumerate(reply.calls)]
    events = [
        Chunk(_event("created", response=opened)),
        Chunk(_event("in_progress", response=opened)),
        *(_message(items[0]) if reply.text else ()),
        *in_turn(reply, calls),
        Chunk(_event(response["status"], response=response)),
    ]
    for position, chunk in enumerate(events):
        assert isinstance(chunk.data, dict)
        chunk.data["sequence_number"] = position
    return events


def error_event(message: str, id: str, position: int) -> Chunk:
    failure = {"status": "failed", "error": {"code": "server_error", "message": message}}
    response = whole(Reply(), id, {}) | failure
    return Chunk(_event("failed", response=response, sequence_number=position))
