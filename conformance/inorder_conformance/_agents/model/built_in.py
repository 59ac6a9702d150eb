"""The shell tools of the Responses API that a client runs. They have items of their own."""

from inorder_conformance._agents.model.wire import Json, Offer, ToolCall, parsed

_WORDS = {"type": "array", "items": {"type": "string"}}
_ACTIONS: dict[str, Json] = {
    "shell": {"commands": _WORDS},
    "local_shell": {"type": {"const": "exec"}, "env": {"type": "object"}, "command": _WORDS},
}
_EMPTY: dict[str, Json] = {
    "shell": {"commands": []},
    "local_shell": {"type": "exec", "env": {}, "command": []},
}
CALLS = tuple(f"{name}_call" for name in _ACTIONS)
OUTPUTS = tuple(f"{name}_output" for name in CALLS)


def offers(body: Json) -> list[Offer]:
    """A shell in a container is run by the API, and not by the client."""
    return [
        Offer(tool["type"], "", {"properties": action, "required": list(action)})
        for tool in body.get("tools") or ()
        if (action := _ACTIONS.get(tool.get("type")))
        and (tool.get("environment") or {}).get("type", "local") == "local"
    ]


def item(call: ToolCall, id: str) -> Json:
    return {
        "type": f"{call.name}_call",
        "id": f"sh_{id}",
        "call_id": call.id,
        "action": _EMPTY[call.name] | parsed(call),
        "status": "incomplete" if call.cut else "completed",
    }


def opened(item: Json) -> Json:
    return {**item, "status": "in_progress", "action": _EMPTY[item["type"].removesuffix("_call")]}
