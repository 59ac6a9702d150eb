"""Gemini CLI, and Qwen Code, which descends from it."""

import re

from inorder._recordings import fields
from inorder._recordings.builder import TurnBuilder
from inorder._recordings.fields import Object
from inorder._recordings.model import Recording

_EXIT_CODE = re.compile(r"^Exit Code: (-?\d{1,9})$", re.MULTILINE)
_ENDED = (None, "success", "error", "cancelled")


def is_chat(event: Object) -> bool:
    return event.get("type") == "gemini" or ("projectHash" in event and "sessionId" in event)


def read_chat(events: list[Object]) -> list[Recording]:
    """A session file. In the form with lines, a message is written again each time it grows."""
    messages: dict[object, Object] = {}
    for event in events:
        listed = fields.objects(fields.mapping(event, "$set") or event, "messages")
        for message in (*listed, event):
            if message.get("type") in ("user", "gemini"):
                messages[fields.label(message, "id") or len(messages)] = message
    builder = TurnBuilder()
    for message in messages.values():
        at, parts = fields.moment(message, "timestamp"), _parts(message, "content")
        if message["type"] == "gemini":
            builder.say("agent", _text(parts), at, fields.label(message, "id"))
            _add_calls(builder, fields.objects(message, "toolCalls"), parts)
        else:
            _add_content(builder, "user", parts, at, fields.label(message, "id"))
    session = next(filter(None, (fields.label(event, "sessionId") for event in events)), None)
    return [Recording("gemini-cli", builder.turns, task=session)]


def _add_calls(builder: TurnBuilder, calls: list[Object], parts: list[Object]) -> None:
    for call in calls or _each(parts, "functionCall"):
        builder.ask(fields.label(call, "id"), fields.string(call, "name"), call.get("args"))
    for call in calls:
        if (status := call.get("status")) in _ENDED:
            responses = _each(_parts(call, "result"), "functionResponse")
            output = _output(responses[0]) if responses else fields.text(call, "resultDisplay")
            at = fields.moment(call, "timestamp")
            if status == "cancelled":
                builder.idle_until(at)
            _answer(builder, call, output, at, failed=status not in (None, "success"))


def is_content(event: Object) -> bool:
    return event.get("role") in ("user", "model") and "parts" in event and "id" not in event


def read_contents(events: list[Object]) -> list[Recording]:
    """The Gemini API's own messages, as `/chat save` writes them."""
    builder = TurnBuilder()
    for event in events:
        _add_content(builder, event.get("role"), _parts(event, "parts"), None, None)
    return [Recording("gemini-cli", builder.turns)]


def is_qwen(event: Object) -> bool:
    message = event.get("message")
    return isinstance(message, dict) and "parts" in message and "uuid" in event


def read_qwen(events: list[Object]) -> list[Recording]:
    builder, session = TurnBuilder(), None
    for event in filter(is_qwen, events):
        message, at = event["message"], fields.moment(event, "timestamp")
        if fields.mapping(event, "toolCallResult").get("status") == "cancelled":
            builder.idle_until(at)
        parts, session = _parts(message, "parts"), fields.label(event, "sessionId")
        _add_content(builder, message.get("role"), parts, at, fields.label(event, "uuid"))
    return [Recording("qwen-code", builder.turns, task=session)]


def is_stream(event: Object) -> bool:
    return event.get("type") == "tool_use" and "tool_id" in event


def read_stream(events: list[Object]) -> list[Recording]:
    """The output of `gemini --output-format stream-json`."""
    builder = TurnBuilder()
    for event in events:
        kind = event.get("type")
        if kind not in ("message", "tool_use", "tool_result"):
            continue
        at, call_id = fields.moment(event, "timestamp"), fields.label(event, "tool_id")
        if kind == "tool_result":
            failed = event.get("status") == "error"
            builder.answer(call_id, fields.text(event, "output"), at, failed=failed)
        elif event.get("role") == "user":
            builder.say("user", fields.text(event, "content"), at)
        else:
            builder.go_on(fields.text(event, "content"), at)
            if kind == "tool_use":
                builder.ask(call_id, fields.string(event, "tool_name"), event.get("parameters"))
    return [Recording("gemini-cli", builder.turns)]


def _add_content(
    builder: TurnBuilder, role: object, parts: list[Object], at: float | None, origin: str | None
) -> None:
    if role == "model":
        builder.say("agent", _text(parts), at, origin)
        _add_calls(builder, [], parts)
    elif responses := _each(parts, "functionResponse"):
        for each in responses:
            _answer(builder, each, _output(each), at, "error" in fields.mapping(each, "response"))
    elif role == "user":
        builder.say("user", _text(parts), at, origin)


def _answer(
    builder: TurnBuilder, call: Object, output: str, at: float | None, failed: bool
) -> None:
    codes = _EXIT_CODE.findall(output)
    code = int(codes[-1]) if codes else None
    builder.answer(fields.label(call, "id"), output, at, failed=failed, exit_code=code)


def _parts(holder: Object, key: str) -> list[Object]:
    """The API takes a string, a part, or a list of either."""
    value = holder.get(key)
    items = value if isinstance(value, list) else [value]
    return [{"text": i} if isinstance(i, str) else i for i in items if isinstance(i, str | dict)]


def _each(parts: list[Object], kind: str) -> list[Object]:
    return [found for part in parts if (found := fields.mapping(part, kind))]


def _text(parts: list[Object]) -> str:
    return "".join(fields.text(part, "text") for part in parts if not part.get("thought"))


def _output(answer: Object) -> str:
    response = fields.mapping(answer, "response")
    key = next((key for key in ("output", "error") if key in response), None)
    return fields.text(response, key) if key else fields.text(answer, "response")
