"""Tools as the chat API describes them."""

from collections.abc import Iterable, Mapping
from typing import Any


def parameters_by_name(tools: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    found = {}
    for tool in tools:
        match tool:
            case {"function": {"name": str(name)} as function}:
                found[name] = function.get("parameters", {"type": "object"})
            case _:
                raise ValueError(
                    'each of tools must look like {"type": "function", "function": {"name": ...}}'
                    f", not {tool!r:.200}"
                )
    return found
