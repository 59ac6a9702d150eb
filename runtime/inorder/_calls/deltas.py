"""Putting a streamed chat message together, with every field that its provider wants back."""

import copy
from collections.abc import Mapping
from typing import Any

_NORMAL_ENDINGS = frozenset(
    [
        "stop",
        "tool_calls",
        "tool_call",
        "tool_use",
        "function_call",
        "end_turn",
        "stop_sequence",
        "eos",
        "eos_token",
    ]
)
_LABELS = frozenset({"role", "name", "channel"})
_PROSE = frozenset({"text", "summary", "thinking", "reasoning", "reasoning_content", "content"})
_PIECEMEAL = _PROSE | {"arguments", "input", "data", "transcript", "refusal"}


def is_normal(finish_reason: object) -> bool:
    """Servers keep inventing ways to break off, so only the good endings are listed."""
    return str(finish_reason).lower() in _NORMAL_ENDINGS


def add_delta(message: dict[str, Any], delta: Mapping[str, Any]) -> None:
    for name, piece in delta.items():
        if isinstance(piece, str) and isinstance(message.get(name), str) and name not in _LABELS:
            message[name] += piece
        elif piece is not None:
            message[name] = _joined(name, message.get(name), piece)


def _joined(name: str, old: Any, new: Any) -> Any:
    match old, new:
        case _, None:
            return old
        case str(), str():
            split = name in _PIECEMEAL or (name.endswith(("signature", "name")) and new != old)
            return old + new if split else new or old
        case dict(), Mapping():
            return old | {key: _joined(key, old.get(key), new[key]) for key in new}
        case (list(), str()) | (str(), list()):  # Content that is partly in parts.
            old, new = (
                [{"type": "text", "text": x}] * bool(x) if isinstance(x, str) else x
                for x in (old, new)
            )
            return _joined(name, old, new)
        case list(), list():
            items = list(old)
            for item in new:
                at = _continued(old, item)
                if at is None:
                    items.append(copy.deepcopy(item))
                else:
                    items[at] = _joined(name, items[at], item)
            return items
    return copy.deepcopy(new)


def _continued(items: list[Any], item: object) -> int | None:
    """The place of the item that this is a further piece of."""
    if not isinstance(item, Mapping):
        return None
    index = item.get("index")
    for at in reversed(range(len(items))):
        old = items[at]
        if isinstance(old, dict) and old.get("index") == index:
            other = any(old.get(k) and item.get(k) and old[k] != item[k] for k in ("type", "id"))
            sealed = "data" in old or (old.get("signature") and any(map(item.get, _PROSE)))
            known = index is not None or _PROSE & old.keys()
            return at if known and not (other or sealed) else None
        if index is None:
            break
    return None


class ChatCalls:
    """The tool calls of one streamed chat completion, so far."""

    def __init__(self) -> None:
        self.calls: list[dict[str, Any]] = []
        self._by_index: dict[str, dict[str, Any]] = {}

    def add(self, delta: Mapping[str, Any]) -> bool:
        """Gives whether the delta began a call."""
        index, id = str(delta.get("index")), delta.get("id")
        call = self._by_index.get(index)
        # Some servers give every call the same index, and tell them apart by id alone.
        began = call is None or bool(id and (call.get("id") or id) != id)
        if call is None or began:
            call = self._by_index[index] = {"function": {"name": "", "arguments": ""}}
            self.calls.append(call)
        given = {key: piece for key, piece in delta.items() if key != "index" and piece is not None}
        call |= _joined("", call, given)
        return began
