"""The intent of the Python tool's call that is under way, kept where it outlives the process.

The file is empty, or holds lines of JSON: an intent, and a mark for each write that has landed. A
later intent replaces an earlier one. A line without its newline was never acted on.
"""

import ast
import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from inorder_core._call import Call
from inorder_core._paths import StrPath, open_exclusively, write_all
from inorder_core._plain import same
from inorder_core._store import ABSENT

FORMAT = "inorder-store-journal"
VERSION = 1

_START = json.dumps({"format": FORMAT})[:-1].encode()


@attrs.frozen
class Write:
    value: Any
    before: str  # The version that it may replace.


@attrs.frozen
class Intent:
    call: Call
    writes: Mapping[str, Write] | None = None  # None for a real run.
    atomic: bool = False
    committing: Mapping[str, str] = attrs.Factory(dict)
    """Versions that only this promotion's commit can have installed."""


def storable(value: Any) -> bool:
    """Whether a value survives the journal, which holds Python literals."""
    try:
        return value is ABSENT or same(ast.literal_eval(repr(value)), value)
    except Exception:  # A user's `__repr__` may raise anything.
        return False


class StoreJournal:
    def __init__(self, path: StrPath, *, fsync: bool = False) -> None:
        self._path = os.fspath(path)
        self._fsync = fsync
        self._file = open_exclusively(path, "journal")
        self._size = 0
        if fsync and os.name == "posix":
            folder = os.open(os.path.dirname(os.path.abspath(path)), os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def record(self, intent: Intent) -> None:
        args = {name: repr(v) for name, v in intent.call.args.items() if storable(v)}
        line: dict[str, Any] = {"format": FORMAT, "version": VERSION}
        line |= {"tool": intent.call.tool, "args": args}
        if intent.writes is not None:
            line["writes"] = [
                [resource, write.before, None if write.value is ABSENT else repr(write.value)]
                for resource, write in intent.writes.items()
            ]
        if intent.atomic:
            line["atomic"] = True
        self._append(line, self._fsync)

    def mark(self, landed: Sequence[str], committing: Mapping[str, str]) -> None:
        """A mark that a power cut loses leaves its write in doubt, so it needs no sync."""
        self._append({"landed": list(landed), "committing": committing}, sync=False)

    def _append(self, line: dict[str, Any], sync: bool) -> None:
        data = json.dumps(line).encode() + b"\n"
        self._file.truncate(self._size)
        try:
            write_all(self._file, data)
            if sync:
                os.fsync(self._file.fileno())
        except OSError:
            with contextlib.suppress(OSError):
                self._file.truncate(self._size)  # It will not be acted on, so must not be found.
            raise
        self._size += len(data)

    def clear(self) -> None:
        self._size = 0
        self._file.truncate(0)

    def load(self) -> Intent | None:
        """The intent that was left, less the writes that are marked."""
        self._file.seek(0)
        start = self._file.read(len(_START))
        if not _START.startswith(start):
            raise ValueError(f"{self._path} is not an inorder journal: choose another path")
        data = start + self._file.read()
        self._size = data.rfind(b"\n") + 1
        if not self._size:
            return None
        try:
            lines = [json.loads(line) for line in data[: self._size].splitlines()]
            last = max(index for index, line in enumerate(lines) if "format" in line)
            if (version := lines[last]["version"]) == VERSION:
                return _intent(lines[last], lines[last + 1 :])
            why = f"it has version {version!r:.20}, and this release reads {VERSION}"
        except (ValueError, SyntaxError, LookupError, TypeError, AttributeError, RecursionError):
            why = "it is damaged"
        raise ValueError(
            f"the journal {self._path} cannot be read: {why}. It names a call that may be half"
            " done, so look at it before you remove it"
        )

    def close(self) -> None:
        self._file.close()


def _intent(line: dict[str, Any], marks: list[dict[str, Any]]) -> Intent:
    call = Call(line["tool"], {name: ast.literal_eval(v) for name, v in line["args"].items()})
    if "writes" not in line:
        return Intent(call)
    landed = {name for mark in marks for name in mark["landed"]}
    committing = {name: v for mark in marks for name, v in mark.get("committing", {}).items()}
    writes = {
        resource: Write(ABSENT if literal is None else ast.literal_eval(literal), before)
        for resource, before, literal in line["writes"]
        if resource not in landed
    }
    return Intent(call, writes, line.get("atomic", False), committing)
