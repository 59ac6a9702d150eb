"""OpenTelemetry's GenAI spans: as OTLP JSON, from the Python SDK's console, or from Jaeger."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import attrs

from inorder._recordings import fields
from inorder._recordings.builder import TurnBuilder
from inorder._recordings.fields import Malformed, Object
from inorder._recordings.model import Recording

_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content")
# The conventions' own name, then those of pydantic-ai, the Vercel AI SDK, OpenInference, Google's
# ADK and OpenLLMetry.
_NAME = ("gen_ai.tool.name", "ai.toolCall.name", "tool.name")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "tool_arguments",
    "ai.toolCall.args",
    "input.value",
    "gcp.vertex.agent.tool_call_args",
    "traceloop.entity.input",
)
_RESULT = (
    "gen_ai.tool.call.result",
    "tool_response",
    "ai.toolCall.result",
    "output.value",
    "gcp.vertex.agent.tool_response",
    "traceloop.entity.output",
)
_RESOURCES = ("resourceSpans", "batches")
"""OTLP's name, and Grafana Tempo's."""


@attrs.frozen
class _Span:
    trace: str | None
    id: str | None
    parent: str | None
    name: str
    start: float
    end: float
    failed: bool
    attributes: Object

    def first(self, *keys: str) -> Any:
        return next((self.attributes[key] for key in keys if key in self.attributes), None)

    @property
    def kind(self) -> str | None:
        operation = self.first("gen_ai.operation.name", "openinference.span.kind")
        marked = (
            operation in ("execute_tool", "TOOL") or self.first("traceloop.span.kind") == "tool"
        )
        if marked or (not operation and self.first(*_NAME)):
            return "tool"
        requested = not operation and self.first("gen_ai.request.model")
        return "model" if operation in (*_MODEL_OPERATIONS, "LLM") or requested else None


def is_spans(event: Object) -> bool:
    timed = {"startTimeUnixNano", "start_time"} & event.keys()
    jaeger = "spans" in event and "traceID" in event
    tempo = isinstance(event.get("batches"), list) and "scopeSpans" in str(event["batches"][:1])
    return "resourceSpans" in event or tempo or jaeger or bool(timed and "attributes" in event)


def read_spans(events: list[Object]) -> list[Recording]:
    traces: dict[str | None, dict[str | None, _Span]] = {}
    for number, span in enumerate(map(_span, _unpacked(events))):
        traces.setdefault(span.trace, {})[span.id or str(number)] = span  # An export may repeat.
    runs: dict[str | None, TurnBuilder] = {}
    for trace, spans in sorted(traces.items(), key=lambda t: min(s.start for s in t[1].values())):
        named = (fields.label(s.attributes, "gen_ai.conversation.id") for s in spans.values())
        _add_trace(runs.setdefault(next(filter(None, named), trace), TurnBuilder()), spans)
    return [Recording("opentelemetry", run.turns, task=task) for task, run in runs.items()]


def _add_trace(builder: TurnBuilder, spans: dict[str | None, _Span]) -> None:
    own = sorted((s for s in spans.values() if _is_outermost(s, spans)), key=lambda s: s.start)
    if own:
        builder.say("user", "", own[0].start)
    asked: dict[object, object] = {}
    for span, following in zip(own, [*own[1:], None], strict=False):
        builder.idle_until(span.start)
        if span.kind == "model":
            # A streamed reply's span can stay open while its tools run.
            builder.say("agent", "", min(span.end, following.start) if following else span.end)
            asked = _arguments_by_id(span)
            continue
        if builder.turns[-1].role != "agent":
            builder.say("agent", "", span.start).seconds = None
        arguments = span.first(*_ARGUMENTS) or asked.get(str(span.first("gen_ai.tool.call.id")))
        # Content is recorded only on request. Without it, two calls must not pass for the same.
        arguments = {"unrecorded": span.id} if arguments is None else arguments
        name = span.first(*_NAME, "traceloop.entity.name") or span.name.removeprefix(
            "execute_tool "
        )
        builder.ask(None, str(name), arguments)
        output = fields.text({"result": span.first(*_RESULT)}, "result")
        builder.answer(None, output, span.end, failed=span.failed)


def _is_outermost(span: _Span, spans: dict[str | None, _Span]) -> bool:
    """A subagent's time is inside its tool's span, and two libraries may trace one request."""
    above, passed = spans.get(span.parent), set()
    while span.kind and above and above.id not in passed:
        if above.kind in ("tool", span.kind):
            return False
        passed.add(above.id)
        above = spans.get(above.parent)
    return span.kind is not None


def _arguments_by_id(span: _Span) -> dict[object, object]:
    messages = span.first("gen_ai.output.messages") or []
    with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError):
        listed = json.loads(messages) if isinstance(messages, str) else messages
        parts = (part for message in listed for part in message["parts"])
        return {p.get("id"): p.get("arguments") for p in parts if p["type"] == "tool_call"}
    return {}


def _unpacked(events: list[Object]) -> Iterator[Object]:
    for event in filter(is_spans, events):
        key = next((key for key in _RESOURCES if key in event), None)
        for resource in fields.objects(event, key) if key else ():
            for scope in fields.objects(resource, "scopeSpans"):
                yield from fields.objects(scope, "spans")
        if key is None:
            yield from fields.objects(event, "spans") if "spans" in event else [event]


def _span(raw: Object) -> _Span:
    def label(*keys: str) -> str | None:
        holders = (raw, fields.mapping(raw, "context"), *fields.objects(raw, "references")[:1])
        return next(filter(None, (fields.label(h, key) for h in holders for key in keys)), None)

    if "startTimeUnixNano" in raw:
        start, end = (_count(raw, f"{edge}TimeUnixNano") / 1e9 for edge in ("start", "end"))
    elif "start_time" in raw:
        start, end = (fields.moment(raw, f"{edge}_time") or 0.0 for edge in ("start", "end"))
    else:
        start = _count(raw, "startTime") / 1e6
        end = start + _count(raw, "duration") / 1e6
    key = "tags" if "tags" in raw else "attributes"
    attributes = raw[key] if isinstance(raw.get(key), dict) else _pairs(raw, key)
    status = fields.mapping(raw, "status")
    code = str(status.get("code", status.get("status_code")))
    references = fields.objects(raw, "references")
    return _Span(
        label("traceId", "trace_id", "traceID"),
        label("spanId", "span_id", "spanID"),
        fields.label(references[0], "spanID") if references else label("parentSpanId", "parent_id"),
        label("name", "operationName") or "",
        start,
        end,
        code == "2" or code.endswith("ERROR") or "error.type" in attributes,
        attributes,
    )


def _count(holder: Object, key: str) -> int:
    digits = str(holder.get(key))
    if not (digits.isascii() and digits.isdigit() and len(digits) <= 20):
        raise Malformed(holder, key, "a whole number")
    return int(digits)


def _pairs(holder: Object, key: str) -> Object:
    return {fields.string(p, "key"): _value(p.get("value")) for p in fields.objects(holder, key)}


def _value(tagged: Any) -> Any:
    match tagged:
        case {"kvlistValue": dict(inner)}:
            return _pairs(inner, "values")
        case {"arrayValue": dict(inner)}:
            return [_value(each) for each in fields.objects(inner, "values")]
        case {"intValue": str(digits)} if digits.removeprefix("-").isdecimal() and len(digits) < 21:
            return int(digits)
        case dict():
            return next(iter(tagged.values()), None)
    return tagged
