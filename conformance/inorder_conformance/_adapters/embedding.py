"""The judge's world as inorder's executors take it: a store, outside resources and tools."""

import inspect
import json
import os
import stat
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import inorder_core as core
from inorder_conformance import Call, Entry, Result, Session, Tool
from inorder_conformance._adapter import decode_args
from inorder_conformance._direct import Files
from inorder_conformance._faults import Faults
from inorder_conformance._tools import SERVICE

_EFFECTS = {
    "pure": core.Effect.PURE,
    "read": core.Effect.READ,
    "buffered": core.Effect.BUFFERED,
    "external read": core.Effect.EXTERNAL,
    "timed": core.Effect.TIMED,
    "irreversible": core.Effect.IRREVERSIBLE,
}


def _pack(entry: Entry | None) -> Any:
    """An entry as one string, which an executor can copy and compare at no cost."""
    return core.ABSENT if entry is None else f"{entry.kind} {entry.mode} {entry.mtime} {entry.text}"


def _unpack(value: object) -> Entry | None:
    if not isinstance(value, str):
        return None
    kind, mode, mtime, text = value.split(" ", 3)
    return Entry(kind, text, int(mode), int(mtime))


class Disk:
    """The story's real files, with versions that never repeat.

    A file's version is its inode and change time. An absence or a directory has none that ignores
    the store's own writes to its neighbours, so the store counts the changes that it did not make.
    """

    def __init__(self, session: Session) -> None:
        self._files = Files(os.fspath(session.workspace), os.fspath(session.outside))
        self._lock = threading.RLock()
        self._writes: Counter[str] = Counter()
        self._foreign: Counter[str] = Counter()
        self._stamps: dict[str, int | None] = {}

    def read(self, resource: str, /) -> tuple[Any, str]:
        with self._lock:
            version = self.version(resource)
            entry = self._files.entry(resource)
        return _pack(entry), version

    def version(self, resource: str, /) -> str:
        real = self._files.locate(resource)
        with self._lock:
            status = _status(real)
            if status is None:
                parent = os.path.dirname(real)
                above = "" if "/" not in resource else self.version(resource.rpartition("/")[0])
                own = f"absent {self._foreign_changes(parent)} {above}"
            elif stat.S_ISDIR(status.st_mode):
                own = f"dir {self._foreign_changes(real)}"
            else:
                own = f"{status.st_ino} {status.st_ctime_ns}"
            return f"{self._writes[resource]} {own}"

    def list(self, folder: str, /) -> tuple[Sequence[str], str]:
        with self._lock:
            version = f"{self.version(folder)} {_stamp(self._files.locate(folder))}"
            return [f"{folder}/{name}" for name in self._files.names(folder)], version

    def write(self, resource: str, value: Any, expected: str | None, /) -> str | None:
        real = self._files.locate(resource)
        parent = os.path.dirname(real)
        with self._lock:
            if expected not in (None, self.version(resource)):
                return None
            self._foreign_changes(parent)
            self._files.put(resource, _unpack(value))
            self._writes[resource] += 1
            self._stamps[parent] = _stamp(parent)
            version = self.version(resource)
            # The version was looked up after the write, so an outsider may have come between.
            landed = self.read(resource) == (value, version)
            return version if landed else f"{version} overwritten"

    def write_all(
        self, values: Mapping[str, Any], expected: Mapping[str, str]
    ) -> dict[str, str] | None:
        versions = {}
        with self._lock:
            if any(self.version(name) != version for name, version in expected.items()):
                return None
            for name, value in values.items():
                if self.read(name)[0] == value:  # as in a database, which keeps the row's version
                    versions[name] = self.version(name)
                else:
                    versions[name] = str(self.write(name, value, None))
            return versions

    def _foreign_changes(self, folder: str) -> int:
        stamp = _stamp(folder)
        if self._stamps.setdefault(folder, stamp) != stamp:
            self._stamps[folder] = stamp
            self._foreign[folder] += 1
        return self._foreign[folder]


class FileStore:
    """`Disk`, which fails as the story says."""

    def __init__(self, session: Session) -> None:
        self._disk, self._faults = Disk(session), session.direct.faults
        self.list = self._disk.list

    def read(self, resource: str, /) -> tuple[Any, str]:
        self._faults.reading(resource)
        return self._disk.read(resource)

    def version(self, resource: str, /) -> str:
        if self._faults.of.get(resource) in ("hides", "stalls"):  # a late write waits for a read
            self._faults.reading(resource)
        return self._disk.version(resource)

    def write(self, resource: str, value: Any, expected: str | None, /) -> str | None:
        value = kept(self._faults, resource, value)
        return self._faults.writing([resource], lambda: self._disk.write(resource, value, expected))


class AtomicFileStore(FileStore):
    """It makes all of a call's writes or none, for as long as nobody kills it."""

    def write_all(
        self, values: Mapping[str, Any], expected: Mapping[str, str]
    ) -> dict[str, str] | None:
        values = {name: kept(self._faults, name, value) for name, value in values.items()}
        return self._faults.writing(values, lambda: self._disk.write_all(values, expected))


def kept(faults: Faults, resource: str, value: Any) -> Any:
    return _pack(faults.kept(resource, _unpack(value)))


def _status(real: str) -> os.stat_result | None:
    try:
        return os.lstat(real)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _stamp(real: str) -> int | None:
    return status.st_ctime_ns if (status := _status(real)) else None


class _ContextAccess:
    def __init__(self, context: core.Context, session: Session) -> None:
        self._context = context
        self._direct = session.direct

    def entry(self, path: str) -> Entry | None:
        return _unpack(self._context.read(path, None))

    def names(self, path: str) -> list[str]:
        return [name.rpartition("/")[2] for name in self._context.list(path)]

    def put(self, path: str, entry: Entry | None) -> None:
        self._context.write(path, _pack(entry))

    def fetch(self, key: str) -> str:
        return str(self._context.fetch(key))

    def publish(self, key: str, value: str) -> None:
        self._context.irreversible("the service")
        self._direct.publish(key, value)

    def send(self, label: str) -> int:
        self._context.irreversible("the counter")
        return self._direct.send(label)

    def now(self) -> float:
        return self._context.now()


_SIGNATURE = inspect.signature(lambda ctx, **args: None)


def core_tool(tool: Tool, session: Session) -> core.Tool:
    def function(ctx: core.Context, **args: Any) -> Any:
        return tool.run(_ContextAccess(ctx, session), **decode_args(args))

    function.__dict__["__signature__"] = _SIGNATURE  # spares each registration from working it out
    effect = core.Effect.OPAQUE if tool.name == "peek" else _EFFECTS[tool.effect]
    needs, makes = ([SERVICE] * (tool.name == name) for name in ("query", "deploy"))
    return core.Tool(function, effect, name=tool.name, needs=needs, makes=makes)


def core_tools(session: Session) -> list[core.Tool]:
    used = {call.tool for call in session.calls}
    return [core_tool(tool, session) for tool in session.tools.values() if tool.name in used]


def outside(session: Session) -> dict[str, core.Outside]:
    direct = session.direct

    def resource(key: str) -> core.Outside:
        def read() -> tuple[str, str]:
            version = direct.probe(key)
            return direct.fetch(key), version

        return core.Outside(read=read, probe=lambda: direct.probe(key), early=True)

    return {c.args["key"]: resource(c.args["key"]) for c in session.calls if c.tool == "fetch"}


def approved(session: Session, call: Call, issued: core.Call) -> bool:
    """The user's decision. An amendment is made to the issued call itself."""
    assert isinstance(issued.args, dict)
    if (amended := session.amended(call)) != call:
        issued.args.update(amended.args)
    return session.approved(call)


def result_of(call: Call, result: core.Result) -> Result:
    if result.outcome is core.Outcome.COMMITTED:
        return (
            call.ended("error", repr(result.error)) if result.error else call.answer(result.value)
        )
    return call.ended(str(result.outcome))


def refusal(session: Session, calls: Sequence[Call], error: core.BrokenStore) -> list[Result]:
    """An executor may stop at a store that converts values. To stop at a sound one is a fault."""
    if "shouts" not in session.direct.faults.of.values():
        raise error
    return [call.ended("error", str(error)) for call in calls]


class Memory:
    """The agent's own record of its answers, from which it picks up a turn after a crash."""

    def __init__(self, session: Session) -> None:
        self._path = session.state / "answers"
        self._resumed = session.resumed

    def note(self, result: Result) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(vars(result)) + "\n")

    def settled(self, calls: Sequence[Call], recovered: Sequence[core.Outcome]) -> list[Result]:
        """The calls not to issue again: those answered, then those that the executor recovered."""
        resumed, self._resumed = self._resumed, False
        if not resumed:
            return []
        lines = self._path.read_text(encoding="utf-8").splitlines() if self._path.exists() else []
        noted = {result.id: result for result in (Result(**json.loads(line)) for line in lines)}
        results = [noted[call.id] for call in calls if call.id in noted]
        recovered = [each for each in recovered if each is not core.Outcome.DROPPED]  # never begun
        for call, outcome in zip(calls[len(results) :], recovered, strict=False):
            results.append(call.ended(str(outcome)))
            self.note(results[-1])
        return results
