"""JSON that can be read in only one way."""

import json
from typing import Any


def loads(text: str | bytes, **options: Any) -> Any:
    """Like `json.loads`, but a name that an object gives twice is a ValueError."""
    return json.loads(text, object_pairs_hook=_unambiguous, **options)


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"{name!r:.100} is given twice in one object")
        members[name] = value
    return members
