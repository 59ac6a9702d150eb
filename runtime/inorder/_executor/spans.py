"""OpenTelemetry spans for calls and candidates, if the application has a tracer provider."""

from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry import trace

# A label is a command's text, which can hold a secret, so spans leave it out.
_ATTRIBUTES = {
    "call": ("call", "candidate", "outcome", "reused", "reason", "caveats", "saved", "cpu"),
    "candidate": ("call", "candidate", "fate", "reason", "cpu"),
}
_INTERVAL = {"call": ("issued", "answered"), "candidate": ("started", "ended")}


def observer() -> Callable[[Mapping[str, Any]], None]:
    """Turns an executor's notes into spans, each a child of the span that caused it."""
    tracer = trace.get_tracer("inorder")  # It does nothing until a provider is set.
    opened = 0

    def observe(note: Mapping[str, Any]) -> None:
        nonlocal opened
        kind = note["kind"]
        if kind == "open":
            opened = int(note["wall"] * 1e9)
        if kind not in _INTERVAL or note[_INTERVAL[kind][0]] is None:
            return
        start, end = (opened + int(note[field] * 1e9) for field in _INTERVAL[kind])
        attributes = {f"inorder.{k}": note[k] for k in _ATTRIBUTES[kind] if note[k] is not None}
        tracer.start_span(f"inorder.{kind}", attributes=attributes, start_time=start).end(end)

    return observe
