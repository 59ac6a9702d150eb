"""Recognising a log's format by its content."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from inorder._recordings import atif, chat, codex, fields, gemini, opencode, openhands, pi, source
from inorder._recordings import claude_code as claude
from inorder._recordings.fields import Malformed, Object
from inorder._recordings.model import Recording, RecordingError, UnknownFormat
from inorder._recordings.spans import is_spans, read_spans
from inorder._recordings.strangers import unread_calls
from inorder._recordings.swe_agent import read_swe_agent

FORMATS = (
    "Claude Code, Codex, Gemini CLI, Qwen Code, opencode, pi, OpenHands, mini-swe-agent, SWE-agent,"
    " ATIF, tau, tau2, OpenTelemetry GenAI spans or OpenAI messages"
)
MOST_MALFORMED_LINES = 20

Warn = Callable[[str], None]
logged: Warn = logging.getLogger("inorder").warning

_EVENTS: list[tuple[Callable[[Object], bool], Callable[[list[Object]], Iterable[Recording]]]] = [
    (gemini.is_qwen, gemini.read_qwen),
    (claude.is_claude_code, claude.read_claude_code),
    (codex.is_rollout, codex.read_rollout),
    (codex.is_exec, codex.read_exec),
    (gemini.is_chat, gemini.read_chat),
    (gemini.is_stream, gemini.read_stream),
    (gemini.is_content, gemini.read_contents),
    (pi.is_pi, pi.read_pi),
    (opencode.is_message, opencode.read_messages),
    (opencode.is_stream, opencode.read_stream),
    (openhands.is_event, openhands.read_events),
    (openhands.is_old_event, openhands.read_old_events),
    (is_spans, read_spans),
    (chat.is_message, chat.read_messages),
]
_LISTS = ("messages", "trajectory", "history", "events", "items", "contents", "spans", "data")


def read_recordings(path: str | os.PathLike[str], warn: Warn = logged) -> list[Recording]:
    """Read every run in a file, or raise `RecordingError`. `warn` hears of each line left out."""
    file = Path(path)
    try:
        if _is_database(file):
            recordings = list(opencode.read_database(file, warn))
        else:
            recordings = read_source(source.load(file), warn)
    except MemoryError:
        raise RecordingError(f"{path}: there is too little memory to read it; split it") from None
    for recording in recordings:
        recording.source = os.fspath(path)
    return recordings


def _is_database(path: Path) -> bool:
    if not os.access(path, os.R_OK) or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def read_source(loaded: source.Source, warn: Warn) -> list[Recording]:
    path, unparsed = loaded.path, len(loaded.damage)
    while True:
        try:
            recordings = [run for run in _read_sequence(loaded.values, path) if run.turns]
            break
        except Malformed as problem:
            cheap = loaded.leave_out(problem)
            if not cheap or len(loaded.damage) - unparsed > MOST_MALFORMED_LINES:
                raise loaded.damage[unparsed] from None
        except RecursionError:
            raise RecordingError(f"{path}:1: the JSON is nested too deeply") from None
    if not any(turn.actions for recording in recordings for turn in recording.turns):
        if len(loaded.damage) > unparsed or (loaded.damage and not recordings):
            raise loaded.damage[min(unparsed, len(loaded.damage) - 1)]
        spans = any(recording.format == "opentelemetry" for recording in recordings)
        if sign := unread_calls(loaded.values, spans=spans, damaged=bool(loaded.damage)):
            raise RecordingError(f"{path}:1: {sign}; expected a log of {FORMATS}")
    if not recordings:
        raise UnknownFormat(f"{path}:1: found no run of an agent; expected a log of {FORMATS}")
    for damage in loaded.damage:
        warn(f"{damage}; that line is left out")
    return recordings


def _read_sequence(values: list[Any], path: Path) -> Iterator[Recording]:
    """A file's lines and a list's items are alike: whole runs, or the events of one."""
    if runs := _read_events([value for value in values if isinstance(value, dict)]):
        yield from runs
        return
    for value in values:
        if isinstance(value, list):
            yield from _read_sequence(value, path)
        elif isinstance(value, dict):
            yield from _read_document(value, path)


def _read_document(document: Object, path: Path) -> list[Recording]:
    if atif.is_atif(document):
        return [atif.read_atif(document, path)]
    if atif.is_atif(document.get("trajectory")):
        return [atif.read_trial(document, path)]
    if "simulations" in document:
        return list(chat.read_tau2(document))
    if "traj" in document:
        return [chat.read_tau(document)]
    if isinstance(document.get("messages"), list) and _is_mini_swe_agent(document):
        return [chat.read_mini_swe_agent(document)]
    for key in (key for key in _LISTS if isinstance(document.get(key), list)):
        events = [each for each in document[key] if isinstance(each, dict)]
        steps = key == "trajectory" and any(isinstance(e.get("action"), str) for e in events)
        if steps and not any(map(openhands.is_old_event, events)):
            return [read_swe_agent(document)]
        if runs := _read_events(events):
            for run in runs:
                run.task = fields.label(document, "instance_id") or run.task
            return runs
    return []


def _read_events(events: list[Object]) -> list[Recording]:
    return next((list(read(events)) for fits, read in _EVENTS if any(map(fits, events))), [])


def _is_mini_swe_agent(document: Object) -> bool:
    info = document.get("info")
    return str(document.get("trajectory_format")).startswith("mini-swe-agent") or (
        isinstance(info, dict) and "exit_status" in info
    )
