"""The intent of the Python tool's call that is under way, kept where it outlives the process.

The file is empty, or holds one line of JSON. A line without its newline was never acted on.
"""

import ast
import contextlib
import json
import os
from collections.abc import Mapping
from typing import Any

import attrs

from inorder_core._call import Call
from inorder_core._machine.events import Target
from inorder_core._observation import unique_token
from inorder_core._paths import StrPath, open_exclusively, write_all
from inorder_core._plain import NotPlain, fingerprint, private_copy
from inorder_core._store import ABSENT, Store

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

    def outstanding(self, store: Store) -> tuple[Target, ...]:
        """The writes whose values the store does not show."""
        targets = []
        for resource, write in (self.writes or {}).items():
            value, version = store.read(resource)
            if version == write.before or not _same(value, write.value):
                targets.append(Target(resource, write.before, version))
        return tuple(targets)


def install(store: Store, resource: str, write: Write) -> str | None:
    """Make one write, and give the version that it installed, or None if it was not made."""
    try:
        # A child may still read the buffered value, so the store gets a copy of its own.
        version = store.write(resource, private_copy(write.value), write.before)
    except Exception:
        return settle_doubt(store, resource, write)
    return None if version is None else str(version)


def settle_doubt(store: Store, resource: str, write: Write) -> str | None:
    """The store raised, but the write may have landed, and then its call must not run again."""
    return None if store.version(resource) == write.before else unique_token()


def storable(value: Any) -> bool:
    """Whether a value survives the journal, which holds Python literals."""
    try:
        return value is ABSENT or _same(ast.literal_eval(repr(value)), value)
    except Exception:  # A user's `__repr__` may raise anything.
        return False


def _same(a: Any, b: Any) -> bool:
    try:
        return fingerprint(a) == fingerprint(b)
    except NotPlain:
        return False


class StoreJournal:
    def __init__(self, path: StrPath, *, fsync: bool = False) -> None:
        self._path = os.fspath(path)
        self._fsync = fsync
        self._file = open_exclusively(path, "journal")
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
        self.clear()
        try:
            write_all(self._file, json.dumps(line).encode() + b"\n")
            if self._fsync:
                os.fsync(self._file.fileno())
        except OSError:
            with contextlib.suppress(OSError):
                self.clear()  # The intent will not be acted on, so recovery must not find it.
            raise

    def clear(self) -> None:
        self._file.truncate(0)

    def load(self) -> Intent | None:
        self._file.seek(0)
        start = self._file.read(len(_START))
        if not _START.startswith(start):
            raise ValueError(f"{self._path} is not an inorder journal: choose another path")
        data = start + self._file.read()
        if not data.endswith(b"\n"):
            return None
        try:
            line = json.loads(data)
            if line["version"] == VERSION:
                return _intent(line)
            why = f"it has version {line['version']!r:.20}, and this release reads {VERSION}"
        except (ValueError, SyntaxError, LookupError, TypeError, AttributeError, RecursionError):
            why = "it is damaged"
        raise ValueError(
            f"the journal {self._path} cannot be read: {why}. It names a call that may be half"
            " done, so look at it before you remove it"
        )

    def close(self) -> None:
        self._file.close()


def _intent(line: dict[str, Any]) -> Intent:
    call = Call(line["tool"], {name: ast.literal_eval(v) for name, v in line["args"].items()})
    if "writes" not in line:
        return Intent(call)
    writes = {
        resource: Write(ABSENT if literal is None else ast.literal_eval(literal), before)
        for resource, before, literal in line["writes"]
    }
    return Intent(call, writes)
