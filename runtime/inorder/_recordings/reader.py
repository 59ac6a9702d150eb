"""Recognising a log's format by its content."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from inorder._recordings import chat, fields, source
from inorder._recordings.atif import read_atif
from inorder._recordings.claude_code import read_claude_code
from inorder._recordings.fields import Malformed, Object
from inorder._recordings.model import Recording, RecordingError
from inorder._recordings.openhands import read_openhands
from inorder._recordings.swe_agent import read_swe_agent

FORMATS = "mini-swe-agent, Claude Code, ATIF, SWE-agent, OpenHands, tau, tau2 or OpenAI messages"


class UnknownFormat(RecordingError):
    """The file is valid JSON, but no log of an agent."""


def read_recordings(path: str | os.PathLike[str]) -> list[Recording]:
    """Read every run in a file, or raise `RecordingError`."""
    loaded = source.load(Path(path))
    try:
        recordings = list(_read_sequence(loaded.values, loaded.path))
    except Malformed as problem:
        raise loaded.complain(problem) from None
    except RecursionError:
        raise RecordingError(f"{path}:1: the JSON is nested too deeply") from None
    if not recordings:
        raise UnknownFormat(f"{path}:1: found no run of an agent; expected a log of {FORMATS}")
    for recording in recordings:
        recording.source = os.fspath(path)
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
    if str(document.get("schema_version")).startswith("ATIF"):
        return [read_atif(document, path)]
    if "simulations" in document:
        return list(chat.read_tau2(document))
    if "traj" in document:
        return [chat.read_tau(document)]
    if isinstance(document.get("messages"), list):
        if _is_mini_swe_agent(document):
            return [chat.read_mini_swe_agent(document)]
        return [chat.read_openai(fields.objects(document, "messages"))]
    for key in ("trajectory", "history"):
        if key in document:
            events = fields.objects(document, key)
            if key == "trajectory" and not any(map(_is_openhands, events)):
                return [read_swe_agent(document)]
            runs = _read_events(events)
            for run in runs:
                run.task = fields.label(document, "instance_id")
            return runs
    return []


def _read_events(events: list[Object]) -> list[Recording]:
    if any(e.get("type") in ("user", "assistant") and "message" in e for e in events):
        return list(read_claude_code(events))
    if any(map(_is_openhands, events)):
        return [read_openhands(events)]
    if any(chat.role_of(e) in ("user", "assistant") for e in events):
        if any(str(e.get("content")).startswith("<returncode>") for e in events):
            return [chat.read_mini_swe_agent({"messages": events})]
        return [chat.read_openai(events)]
    return []


def _is_mini_swe_agent(document: Object) -> bool:
    info = document.get("info")
    return str(document.get("trajectory_format")).startswith("mini-swe-agent") or (
        isinstance(info, dict) and "exit_status" in info
    )


def _is_openhands(event: Object) -> bool:
    return "source" in event and "action" in event and "args" in event
