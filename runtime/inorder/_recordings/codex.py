"""Codex: its rollout files, and the output of `codex exec --json`."""

import contextlib
import re
import shlex

from inorder._recordings import chat, fields
from inorder._recordings.builder import TurnBuilder
from inorder._recordings.fields import Object
from inorder._recordings.model import Recording

_EXIT_CODE = re.compile(r'(?:Process exited with code |Exit code: |"exit_code": ?)(-?\d{1,9})')
_PREAMBLE = re.compile(
    r"(?:(?:Chunk ID|Wall time|Process|Original|Exit code|Total) ?.*\n)+Output:\n"
)


def is_rollout(event: Object) -> bool:
    return event.get("type") in ("response_item", "session_meta") and "payload" in event


def read_rollout(events: list[Object]) -> list[Recording]:
    builder, openings = TurnBuilder(), []
    for event in events:
        if event.get("type") == "session_meta":
            openings.append(event)
        elif event.get("type") == "response_item":
            item = fields.mapping(event, "payload")
            chat.add_message(builder, item, fields.moment(event, "timestamp"))
        elif event.get("type") == "event_msg" and _starts_work(event):
            builder.idle_until(fields.moment(event, "timestamp"))
    recording = Recording("codex", builder.turns)
    if openings:
        own = fields.mapping(openings[0], "payload")
        recording.task = fields.label(own, "id")
        copies = own.get("forked_from_id") and "forked_from_ordinal_exclusive" not in own
        if copies or any(fields.mapping(e, "payload").get("id") != own.get("id") for e in openings):
            recording.forked = fields.moment(openings[0], "timestamp") or 0.0
    for action in recording.actions():
        preamble = _PREAMBLE.match(action.output)
        facts = preamble[0] if preamble else action.output[-200:] * action.output.startswith("{")
        if code := _EXIT_CODE.search(facts):
            action.exit_code, action.failed = int(code[1]), bool(int(code[1]))
        action.output = action.output[preamble.end() if preamble else 0 :]
    return [recording]


def _starts_work(event: Object) -> bool:
    return fields.mapping(event, "payload").get("type") == "task_started"


def is_exec(event: Object) -> bool:
    return event.get("type") == "item.completed" and "item" in event


def read_exec(events: list[Object]) -> list[Recording]:
    builder = TurnBuilder()
    for item in (fields.mapping(event, "item") for event in events if is_exec(event)):
        kind, arguments = item.get("type"), item.get("arguments")
        if kind == "agent_message":
            builder.say("agent", fields.text(item, "text"), None)
            continue
        if kind == "command_execution":
            name, arguments = "shell", {"command": fields.string(item, "command")}
            with contextlib.suppress(ValueError):
                arguments = {"command": shlex.split(item["command"])}
        elif kind == "file_change":
            first = next(iter(fields.objects(item, "changes")), {})
            name, arguments = "apply_patch", {"path": first.get("path"), "id": item.get("id")}
        elif kind == "mcp_tool_call":
            name = fields.string(item, "tool")
        else:
            continue
        builder.say("agent", "", None)
        builder.ask(None, name, arguments)
        output, code = fields.text(item, "aggregated_output"), fields.integer(item, "exit_code")
        builder.answer(None, output, None, failed=item.get("status") == "failed", exit_code=code)
    return [Recording("codex", builder.turns)]
