"""Typed access to parsed JSON. A complaint remembers its object, so that its line can be found."""

import json
from datetime import UTC, datetime
from typing import Any

Object = dict[str, Any]

_LARGEST_NUMBER = 1e15
_LATEST_IN_SECONDS = 1e11  # The year 5138. A larger timestamp counts milliseconds.


class Malformed(Exception):
    """A known event has a field that cannot be understood."""

    def __init__(self, holder: Object, key: str, expected: str) -> None:
        found = f"is {json.dumps(holder[key])[:40]}" if key in holder else "is missing"
        super().__init__(f'"{key}" should be {expected}, but {found}')
        self.holder = holder
        self.key = key


def mapping(holder: Object, *keys: str) -> Object:
    """The object at a path of keys; empty if any of them is absent."""
    for key in keys:
        value = holder.get(key)
        if value is None:
            return {}
        if not isinstance(value, dict):
            raise Malformed(holder, key, "an object")
        holder = value
    return holder


def objects(holder: Object, key: str) -> list[Object]:
    value = holder.get(key)
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise Malformed(holder, key, "a list of objects")
    return value


def string(holder: Object, key: str) -> str:
    value = holder.get(key)
    if not isinstance(value, str):
        raise Malformed(holder, key, "a string")
    return value


def label(holder: Object, key: str) -> str | None:
    """An id, which some logs write as a number."""
    value = holder.get(key)
    if isinstance(value, dict | list):
        raise Malformed(holder, key, "a string or a number")
    return None if value is None else str(value)


def number(holder: Object, key: str) -> float | None:
    value = holder.get(key)
    if value is None:
        return None
    try:
        if abs(parsed := float(value)) < _LARGEST_NUMBER:
            return parsed
    except (TypeError, ValueError, OverflowError):
        pass
    raise Malformed(holder, key, "a number")


def integer(holder: Object, key: str) -> int | None:
    value = number(holder, key)
    return None if value is None else int(value)


def moment(holder: Object, key: str) -> float | None:
    """A timestamp in seconds. Only differences matter, so one with no zone is taken as UTC."""
    value = holder.get(key)
    if value is None:
        return None
    try:
        if isinstance(value, str) and not value.replace(".", "", 1).isdigit():
            parsed = datetime.fromisoformat(value.strip())
            return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
        count = number(holder, key) or 0.0
    except (ValueError, OverflowError, Malformed):
        raise Malformed(holder, key, "an ISO 8601 time or seconds since 1970") from None
    return count / 1000 if count > _LATEST_IN_SECONDS else count


def blocks(message: Object, kind: str) -> list[Object]:
    """The parts of a message's content that are of one type."""
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    return [part for part in parts if isinstance(part, dict) and part.get("type") == kind]


def text(holder: Object, key: str) -> str:
    """Message content: a string, or a list of parts of which only the text is kept."""
    value = holder.get(key)
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and all(isinstance(p, dict) and "type" in p for p in value):
        return "\n".join(part["text"] for part in value if isinstance(part.get("text"), str))
    return json.dumps(value, ensure_ascii=False)
