"""Putting a streamed chat message together, with every field that its provider wants back."""

import copy
import json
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
        index = str(delta.get("index"))
        given = {key: piece for key, piece in delta.items() if key != "index" and piece is not None}
        call = self._continued(self._by_index.get(index), given)
        began = call is None
        if call is None:
            self.calls.append(call := {"function": {"name": "", "arguments": ""}})
        elif call.get("id"):
            given.pop("id", None)
        self._by_index[index] = call
        call |= _joined("", call, given)
        return began

    def _continued(
        self, last: dict[str, Any] | None, delta: Mapping[str, Any]
    ) -> dict[str, Any] | None:
        """Some servers give every call one index, and others give every piece a new id."""
        if last is None:
            return None
        id, function = delta.get("id"), delta.get("function") or {}
        name, so_far = function.get("name"), last["function"]
        if id and last.get("id"):
            if id == last["id"]:
                return last
            known = next((call for call in self.calls if call.get("id") == id), None)
            if not name:
                return known or (last if function.get("arguments") else None)
            half_written = so_far["arguments"] and not is_object(so_far["arguments"])
            piece = str(function.get("arguments") or "{")
            return last if half_written and not piece.startswith("{") else None
        # With no id, the same again may be a second call or an echo. Joined, it is refused.
        opens = str(function.get("arguments")).startswith("{")
        echo = (name, function.get("arguments")) == (so_far["name"], so_far["arguments"])
        placeholder = name == so_far["name"] and so_far["arguments"] == "{}"
        another = name and opens and not (echo or placeholder) and is_object(so_far["arguments"])
        return None if another else last


def is_object(arguments: Any) -> bool:
    try:
        return isinstance(arguments, dict) or isinstance(json.loads(arguments), dict)
    except (ValueError, TypeError, RecursionError):
        return False
