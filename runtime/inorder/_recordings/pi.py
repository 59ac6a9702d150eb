"""pi: its session files, and the output of `pi --mode json`."""

import re

from inorder._recordings import fields
from inorder._recordings.builder import TurnBuilder
from inorder._recordings.fields import Object
from inorder._recordings.model import Recording

_EXIT_CODE = re.compile(r"Command exited with code (\d{1,3})\s*\Z")


def is_pi(event: Object) -> bool:
    message = event.get("message")
    known = event.get("type") in ("message", "message_end")
    return known and isinstance(message, dict) and "role" in message


def read_pi(events: list[Object]) -> list[Recording]:
    builder = TurnBuilder()
    for event in filter(is_pi, events):
        message, at, origin = event["message"], _ended(event), fields.label(event, "id")
        role, text = message["role"], fields.text(message, "content")
        if role == "user":
            builder.say("user", text, at, origin)
        elif role == "assistant":
            if builder.is_waiting_for_a_person:
                builder.idle_until(fields.moment(message, "timestamp"))
            builder.say("agent", text, at, origin)
            for block in fields.blocks(message, "toolCall"):
                name = fields.string(block, "name")
                builder.ask(fields.label(block, "id"), name, block.get("arguments"))
        elif role == "toolResult":
            failed = bool(message.get("isError"))
            code = _EXIT_CODE.search(text[-100:]) if failed else None
            call_id = fields.label(message, "toolCallId")
            builder.answer(
                call_id, text, at, failed=failed, exit_code=int(code[1]) if code else None
            )
        else:
            builder.idle_until(at)
    opening = next((event for event in events if event.get("type") == "session"), {})
    return [Recording("pi", builder.turns, task=fields.label(opening, "id"))]


def _ended(event: Object) -> float | None:
    """A reply's own timestamp is that of its start."""
    message = event["message"]
    if "timestamp" in event or message["role"] != "assistant":
        return fields.moment(event if "timestamp" in event else message, "timestamp")
    start, duration = fields.moment(message, "timestamp"), fields.number(message, "durationMs")
    return None if start is None or duration is None else start + duration / 1000
