"""A workspace's history, kept from one run of the agent to the next.

It is JSON lines: a header, then a step to a line. It holds no output, no environment and no file's
content, and lives outside the workspace, so that it cannot arrive with a clone.
"""

import hashlib
import json
import logging
import math
import os
import tempfile
from pathlib import Path
from typing import Any

from inorder._calls.interface import COMMAND_TOOL, Step
from inorder._drafting.event import Event
from inorder_core import Call

logger = logging.getLogger("inorder")

FORMAT = "inorder-history"
VERSION = 1
KEPT = 300
"""How many of the latest steps are read back."""
_LONGEST_LINE = 4096
_MOST_BYTES = 1 << 20


def history_path(workspace: str) -> Path:
    home = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not home.is_absolute():  # A relative one could point into the workspace.
        home = Path.home() / ".local" / "state"
    name = hashlib.sha256(os.fsencode(workspace)).hexdigest()[:32]
    return home / "inorder" / "history" / f"{name}.jsonl"


def edit_step(path: str) -> Step:
    return Step(Call("edit", {"path": path}))


class Lasting:
    """A history that cannot be read or written costs a warning and some guesses, and is kept."""

    def __init__(self, workspace: str | os.PathLike[str]) -> None:
        workspace = os.path.realpath(workspace)
        self._path = history_path(workspace)
        self._header = _line({"format": FORMAT, "version": VERSION, "workspace": workspace})
        self._usable = True

    def read(self) -> list[Step]:
        try:
            return [step for line in self._lines() if (step := _step(line))]
        except (OSError, ValueError) as error:
            self._give_up(error)
            return []

    def add(self, event: Event) -> None:
        line = b"".join(each for each in map(_line, _entries(event)) if len(each) <= _LONGEST_LINE)
        if not (line and self._usable):
            return
        try:
            if not (self._path.exists() and 0 < self._path.stat().st_size <= 2 * _MOST_BYTES):
                self._rewrite()
            with self._path.open("ab", buffering=0) as file:
                file.write(b"\n" + line.rstrip())  # A line that a crash cut short stays alone.
        except (OSError, ValueError) as error:
            self._give_up(error)

    def _lines(self) -> list[bytes]:
        try:
            file = self._path.open("rb")
        except FileNotFoundError:
            return []
        with file:
            if not (first := file.readline(4 * _LONGEST_LINE)):
                return []  # As a power cut can leave it.
            header = _parsed(first)
            if header.get("format") != FORMAT:
                raise ValueError("it is not a history: remove it to start a new one")
            if (version := header.get("version")) != VERSION:
                raise ValueError(
                    f"it has version {version!r:.20}, and this release reads {VERSION}"
                )
            file.seek(max(file.tell(), os.fstat(file.fileno()).st_size - _MOST_BYTES))
            return file.read().splitlines()[-KEPT:]

    def _rewrite(self) -> None:
        lines = [self._header.rstrip(), *self._lines()]
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self._path.parent, delete=False) as file:
            file.write(b"\n".join(lines))
        os.replace(file.name, self._path)

    def _give_up(self, error: Exception) -> None:
        self._usable = False
        logger.warning("inorder: the history in %s is not used: %s.", self._path, error)


def _entries(event: Event) -> list[dict[str, Any]]:
    step, command = event.step, event.command
    if event.edits and command is not None and not event.written:
        return [{"edited": "."}]
    if event.edits or command is None:
        return [{"edited": path} for path in event.written[:4]]
    if not command.runs or step.call.args.get("env"):
        return []
    cwd = step.call.args.get("cwd")
    where = {} if cwd is None else {"cwd": str(cwd)}
    ran = {"command": step.call.args["command"], "failed": step.failed, "seconds": step.seconds}
    return [ran | where]


def _line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return entry if isinstance(entry, dict) else {}


def _step(line: bytes) -> Step | None:
    entry = _parsed(line)
    match entry:
        case {"edited": str(path)}:
            return edit_step(path)
        case {"command": str(command), "failed": bool(failed), "seconds": seconds}:
            where = {"cwd": entry["cwd"]} if isinstance(entry.get("cwd"), str) else {}
            timed = type(seconds) in (int, float) and 0 <= seconds < math.inf
            call = Call(COMMAND_TOOL, {"command": command, **where})
            return Step(call, failed=failed, seconds=seconds if timed else None)
    return None
