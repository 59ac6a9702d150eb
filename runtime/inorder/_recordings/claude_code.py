"""Claude Code's session files and its stream-json output: one event a line."""

import re
from collections.abc import Iterator

from inorder._recordings import fields
from inorder._recordings.builder import TurnBuilder
from inorder._recordings.fields import Malformed, Object
from inorder._recordings.model import Recording

_STOPPED = ("The user doesn't want to", "[Request interrupted", "[Tool execution was interrupted")
_EXIT_CODE = re.compile(r"Exit code (\d{1,3})\b")


def is_claude_code(event: Object) -> bool:
    return event.get("type") in ("user", "assistant") and isinstance(event.get("message"), dict)


def read_claude_code(events: list[Object]) -> Iterator[Recording]:
    messages = [event for event in events if event.get("type") in ("user", "assistant")]
    # A subagent's time is already inside the call that started it.
    main = [e for e in messages if not (e.get("isSidechain") or e.get("parent_tool_use_id"))]
    sessions: dict[str | None, list[Object]] = {}
    seen: set[str | None] = set()
    for event in main or messages:
        # A resumed session logs its earlier events again.
        if (uuid := fields.label(event, "uuid")) is None or uuid not in seen:
            seen.add(uuid)
            session = fields.label(event, "sessionId") or fields.label(event, "session_id")
            sessions.setdefault(session, []).append(event)
    for session, own in sessions.items():
        yield Recording("claude-code", _build(own).turns, task=session)


def _build(events: list[Object]) -> TurnBuilder:
    builder = TurnBuilder()
    reply: str | None = None
    prompted: float | None = None
    for event in events:
        message, at = fields.mapping(event, "message"), fields.moment(event, "timestamp")
        if not message:
            raise Malformed(event, "message", "an object with the content")
        plain = isinstance(message.get("content"), str)
        blocks = [] if plain else fields.objects(message, "content")
        origin = fields.label(event, "uuid")
        if message.get("model") == "<synthetic>":  # Claude Code's own words, as when it resumes.
            builder.idle_until(at)
        elif event["type"] == "assistant":
            # Each block of a reply is an event of its own, under the reply's id.
            if reply is not None and reply == fields.label(message, "id"):
                builder.say_more(fields.text(message, "content"), at)
            else:
                builder.idle_until(prompted)
                builder.say("agent", fields.text(message, "content"), at, origin)
                prompted = None
            reply = fields.label(message, "id")
            for block in blocks:
                if block.get("type") == "tool_use":
                    name = fields.string(block, "name")
                    builder.ask(fields.label(block, "id"), name, block.get("input"))
        elif results := [block for block in blocks if block.get("type") == "tool_result"]:
            for block in results:
                _answer(builder, block, at)
        elif event.get("isMeta"):
            prompted = at if builder.is_waiting_for_a_person else prompted
        else:
            builder.say("user", fields.text(message, "content"), at, origin)
            reply = None
    return builder


def _answer(builder: TurnBuilder, block: Object, at: float | None) -> None:
    output, failed = fields.text(block, "content"), bool(block.get("is_error"))
    code = _EXIT_CODE.match(output) if failed else None
    call_id = fields.label(block, "tool_use_id")
    if failed and output.startswith(_STOPPED):
        builder.idle_until(at)
    builder.answer(call_id, output, at, failed=failed, exit_code=int(code[1]) if code else None)
