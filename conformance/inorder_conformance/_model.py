"""A model of the world, and every way in which one call can run on it."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from inorder_conformance._adapter import decode_args
from inorder_conformance._commands import COMPLAINT, RANT
from inorder_conformance._faults import DOUBTFUL, shouted
from inorder_conformance._history import Exited
from inorder_conformance._story import Act, Bump, Change, Configure, Fault, Outside, Revise, Update
from inorder_conformance._tools import BODIES, SCATTERED, Entry, Failure, Run
from inorder_conformance._world.server import OUTSIDER, UNSET, deployed, sent
from inorder_conformance._world.stage import ROOT

_EMPTY = Entry("file")


class _Interrupted(Exception):
    """The model's call was cut short here."""


@attrs.define
class State:
    files: dict[str, Entry]
    remote: dict[str, str] = attrs.field(factory=dict)
    counter: int = 0
    revision: int = 1
    setting: Configure = attrs.field(default=Configure())
    faults: Mapping[str, str] = attrs.field(factory=dict)
    # Within a turn:
    pending: tuple[Outside | Revise, ...] = ()  # overlapping changes not yet placed
    effects: tuple[str, ...] = ()

    def copy(self) -> "State":
        rest = (self.counter, self.revision, self.setting, self.faults, self.pending, self.effects)
        return State(dict(self.files), dict(self.remote), *rest)

    def put(self, path: str, entry: Entry | None) -> None:
        if entry is None or entry.kind != "dir":
            old = self.files.pop(path, None)
            if old is not None and old.kind == "dir":
                self.files = {p: e for p, e in self.files.items() if not p.startswith(f"{path}/")}
        if entry is not None:
            self.files[path] = entry

    def apply(self, change: Outside | Revise | Configure | Fault) -> None:
        match change:
            case Change(path, entry):
                self.put(path, entry)
            case Update(key, value):
                self.remote[key] = value
            case Bump():
                self.counter += 1
                self.effects += (OUTSIDER,)
            case Revise():
                self.revision += 1
            case Configure():
                self.setting = change
            case Fault(name, how):
                faults = {**self.faults, name: how}
                self.faults = {n: f for n, f in faults.items() if f not in ("works", "stalls")}

    def place_next(self) -> None:
        change, self.pending = self.pending[0], self.pending[1:]
        self.apply(change)


class _Model:
    """An `Access` to a model state. Each free choice follows `script`, then defaults to no."""

    def __init__(self, state: State, script: Sequence[bool], *, partial: bool) -> None:
        self.state = state
        self.choices: list[bool] = []
        self.failed_write: str | None = None  # the fault that a write met
        self._script = script
        self._partial = partial

    def _choose(self) -> bool:
        at = len(self.choices)
        self.choices.append(at < len(self._script) and self._script[at])
        return self.choices[at]

    def _access(self) -> State:
        if self._partial and self._choose():
            raise _Interrupted
        while self.state.pending and self._choose():
            self.state.place_next()
        return self.state

    def _reading(self, name: str) -> State:
        """A runtime may know the right value without asking a store that is down."""
        state = self._access()
        if state.faults.get(name) == "hides" and not self._choose():
            raise Failure
        return state

    def entry(self, path: str) -> Entry | None:
        return self._reading(path).files.get(path)

    def names(self, path: str) -> list[str]:
        parts = (other.rpartition("/") for other in self._access().files)
        return [name for parent, _, name in parts if parent == path]

    def put(self, path: str, entry: Entry | None) -> None:
        state = self._access()
        fault = state.faults.get(path)
        if fault != "refuses":
            state.put(path, shouted(entry) if fault == "shouts" else entry)
        if fault in ("refuses", *DOUBTFUL):
            self.failed_write = fault
            raise Failure

    def fetch(self, key: str) -> str:
        return self._reading(key).remote.get(key, UNSET)

    def publish(self, key: str, value: str) -> None:
        self._access().remote[key] = value
        self.state.effects += (deployed(key, value),)

    def send(self, label: str) -> int:
        self._access().counter += 1
        self.state.effects += (sent(label),)
        return self.state.counter

    def scatter(self, folder: str) -> str:
        """Each append is one access, as it is to the kernel. No outsider touches the new files."""
        if not self._append(folder, "z"):
            return "failed"
        self._access().put(f"{folder}/y", None)
        if old := self._access().files.get(f"{folder}/x"):
            self.state.put(f"{folder}/x", old._replace(mode=0o755))
        for name in SCATTERED:
            if self._partial and self._choose():
                raise _Interrupted
            self.state.files[f"{folder}/{name}"] = _EMPTY
        return "done" if self._append(folder, "0") else "failed"

    def _append(self, folder: str, name: str) -> bool:
        files = self._access().files
        old = files.get(f"{folder}/{name}", _EMPTY)
        if files.get(folder, _EMPTY).kind != "dir" or old.kind != "file":
            return False
        files[f"{folder}/{name}"] = Entry("file", f"{old.text}+", old.mode)
        return True

    def now(self) -> float:
        raise NotImplementedError("clock readings are checked against the call's interval")


def _observe(model: _Model, call: Act) -> tuple[str, Any]:
    if call.tool == "where":
        return "ok", f"{ROOT}/work/{call.cwd}".removesuffix("/.")
    if call.tool == "getenv":
        return "ok", call.env.get(call.args["name"], "unset")
    if call.tool == "inherits":
        setting = model.state.setting
        return "ok", f"{setting.umask:04o} {setting.open_files} {setting.variable}"
    if call.tool == "scatter":
        return "ok", model.scatter(call.args["path"])
    if call.tool == "complain":
        code, text = int(call.args["code"]), call.args["text"]
        return "error" if code else "ok", Exited(code, text, f"{COMPLAINT} {text}".rstrip())
    if call.tool == "rant":
        lines = (f"{COMPLAINT} {number + 1}" for number in range(RANT))
        return "ok", Exited(0, call.args["text"], "\n".join(lines))
    if call.tool == "perish":
        return "error", None
    args = decode_args(call.args)
    if call.cwd != "." and "path" in args:
        args["path"] = f"{call.cwd}/{args['path']}"
    try:
        value = BODIES[call.tool](Run(model, model.state.revision, lambda: None), **args)
    except FileNotFoundError:
        return "error", None
    if call.then_append is not None and isinstance(value, list):
        value.append(call.then_append)
    return "ok", value


def runs_of(state: State, call: Act, *, partial: bool) -> Iterator[tuple[State, tuple[str, Any]]]:
    """Every way in which a call can go from this state, by replaying it with each script."""
    if not (state.pending or partial or state.faults):  # the common case has one, and needs no copy
        yield state, _observe(_Model(state, (), partial=False), call)
        return
    scripts: list[list[bool]] = [[]]
    failed_writes = set()
    while scripts:
        script = scripts.pop()
        model = _Model(state.copy(), script, partial=partial)
        outcome: tuple[str, Any] = ("interrupted", None)
        with contextlib.suppress(_Interrupted):
            outcome = _observe(model, call)
        yield model.state, outcome
        scripts += ([*model.choices[:at], True] for at in range(len(script), len(model.choices)))
        if call.tool == "verify" and "shouts" in state.faults.values():
            yield model.state.copy(), ("error", None)  # a runtime may refuse such a store
        failed_writes.add(model.failed_write)
        if model.failed_write and outcome[0] == "error":  # a transaction is rolled back
            yield state.copy(), outcome
    if failed_writes & DOUBTFUL:
        yield from _in_doubt(state, call)


def _in_doubt(state: State, call: Act) -> Iterator[tuple[State, tuple[str, Any]]]:
    """A commit may fail with all its writes made, and a runtime may admit that it cannot tell."""
    sound = attrs.evolve(state, faults={})
    for after, (status, _) in runs_of(sound, call, partial=True):
        after.faults = state.faults
        yield after, ("unknown", None)
        if status != "interrupted":
            yield after, ("error", None)
