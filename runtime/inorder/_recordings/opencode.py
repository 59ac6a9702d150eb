"""opencode: its database, `opencode export`, and the output of `opencode run --format json`."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path

from inorder._recordings import fields
from inorder._recordings.builder import TurnBuilder
from inorder._recordings.fields import Malformed, Object
from inorder._recordings.model import Recording, RecordingError, UnknownFormat

_PARTS = """select message.session_id, message.id, message.data, part.data
    from message join part on part.message_id = message.id
    order by message.session_id, message.time_created, message.id, part.id"""


def is_message(event: Object) -> bool:
    return isinstance(event.get("info"), dict) and "role" in event["info"] and "parts" in event


def read_messages(messages: list[Object]) -> list[Recording]:
    builder, session = TurnBuilder(), None
    for message in filter(is_message, messages):
        info, parts = message["info"], fields.objects(message, "parts")
        times, session = fields.mapping(info, "time"), fields.label(info, "sessionID")
        created = fields.moment(times, "created")
        origin = None if created is None else str(created)  # A fork gives its copies new ids.
        if info["role"] == "user":
            builder.say("user", _text(parts), created, origin)
            continue
        if builder.is_waiting_for_a_person:
            builder.idle_until(created)
        for step in _steps(parts):
            _add_step(builder, step, fields.moment(times, "completed"), origin)
    return [Recording("opencode", builder.turns, task=session)]


def is_stream(event: Object) -> bool:
    return "sessionID" in event and isinstance(event.get("part"), dict)


def read_stream(events: list[Object]) -> list[Recording]:
    builder = TurnBuilder()
    for step in _steps([event["part"] for event in events if is_stream(event)]):
        ends = (fields.moment(fields.mapping(part, "time"), "end") for part in step)
        _add_step(builder, step, max(filter(None, ends), default=None), None)
    return [Recording("opencode", builder.turns)]


def _steps(parts: list[Object]) -> list[list[Object]]:
    steps: list[list[Object]] = []
    for part in parts:
        if not steps or part.get("type") == "step-start":
            steps.append([])
        steps[-1].append(part)
    return steps


def _add_step(
    builder: TurnBuilder, parts: list[Object], completed: float | None, origin: str | None
) -> None:
    calls = [(part, fields.mapping(part, "state")) for part in parts if part.get("type") == "tool"]
    starts = [fields.moment(fields.mapping(state, "time"), "start") for _, state in calls]
    builder.say("agent", _text(parts), min(filter(None, starts), default=completed), origin)
    for number, (part, state) in enumerate(calls):
        builder.ask(str(number), fields.string(part, "tool"), state.get("input"))
    for number, ((_, state), start) in enumerate(zip(calls, starts, strict=True)):
        if (status := state.get("status")) in ("completed", "error"):
            builder.idle_until(start)
            builder.answer(
                str(number),
                fields.text(state, "output" if status == "completed" else "error"),
                fields.moment(fields.mapping(state, "time"), "end"),
                failed=status == "error",
                exit_code=fields.integer(fields.mapping(state, "metadata"), "exit"),
            )


def _text(parts: list[Object]) -> str:
    return "\n".join(fields.text(part, "text") for part in parts if part.get("type") == "text")


def read_database(path: Path, warn: Callable[[str], None]) -> Iterator[Recording]:
    import sqlite3  # Not every build of Python has it.

    sessions: dict[str, dict[str, Object]] = {}
    # Without `immutable`, merely reading a database that nobody has open leaves files beside it.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with contextlib.closing(
            sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)
        ) as db:
            tables = {name for (name,) in db.execute("select name from sqlite_master")}
            if not {"message", "part"} <= tables:
                raise UnknownFormat(f"{path}: an SQLite database, but not opencode's")
            for session, id, info, part in db.execute(_PARTS):
                try:
                    blank = {"info": json.loads(info) | {"sessionID": session}, "parts": []}
                    messages = sessions.setdefault(session, {})
                    messages.setdefault(id, blank)["parts"].append(json.loads(part))
                except (ValueError, TypeError, RecursionError):
                    warn(f"{path}: a part of message {id} is not valid JSON; it is left out")
        for messages in sessions.values():
            yield from read_messages(list(messages.values()))
    except (sqlite3.Error, Malformed) as error:
        raise RecordingError(f"{path}: {error}") from None
