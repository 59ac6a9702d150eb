"""Two correct runtimes that the judge must never accuse. The seeded faults are bent from them."""

import contextlib
import copy
import json
import os
import subprocess
import threading
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from inorder_conformance import Access, Adapter, Call, Declaration, Entry, Result
from inorder_conformance._tools import OPAQUE, UNDECLARED

_BASICS = (
    *("functions", "commands", "drafts", "chains", "batches", "timeouts", "revisions"),
    "diagnostics",
)

Outcome = tuple[str, Any]  # a status and a value: for a command, its code and its two outputs
Writes = dict[str, Entry | None]
UNREAD = object()
"""What a read gave that failed. No later look gives the same."""


class Serial(Adapter):
    """Runs each call when it is issued, and ignores drafts."""

    declaration = Declaration("serial", capabilities=_BASICS)

    def turn(self, calls: Sequence[Call]) -> list[Result]:
        return [self.report(call, self.execute(call, self.session.direct)) for call in calls]

    def report(self, call: Call, outcome: Outcome) -> Result:
        status, value = outcome
        if call.command and value is not None:
            return call.exited(*value)
        return call.answer(value) if status == "ok" else call.ended(status)

    def execute(self, call: Call, access: Access, root: Path | None = None) -> Outcome:
        try:
            if not call.command:
                return "ok", self.session.tools[call.tool].run(access, **call.args)
            done = subprocess.run(
                ["bash", "-c", call.command],
                cwd=(root or self.session.workspace) / call.cwd,
                env={**os.environ, **call.env},
                timeout=call.timeout,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
            )
        except subprocess.TimeoutExpired:
            return "timeout", None
        except FileNotFoundError:
            return "error", None
        return "error" if done.returncode else "ok", (done.returncode, done.stdout, done.stderr)


@dataclass(frozen=True)
class Read:
    """One dependency: a method of `Access` (or "tree", for a command), and what it gave."""

    kind: str
    name: str
    value: Any
    inherited: bool = False  # it came from an earlier candidate's write


@dataclass
class Candidate:
    call: Call
    key: Hashable
    reads: list[Read] = field(default_factory=list)
    writes: Writes = field(default_factory=dict)
    outcome: Outcome = ("error", None)


class Overlay:
    """An `Access` that buffers a candidate's writes, and records what it reads beneath them."""

    def __init__(self, real: Access, below: Mapping[str, Entry | None], of: Candidate) -> None:
        self._real = real
        self._below = below
        self._reads = of.reads
        self._writes = of.writes
        self.publish, self.send, self.now = real.publish, real.send, real.now

    def entry(self, path: str) -> Entry | None:
        if path in self._writes:
            return self._writes[path]
        self._reads.append(Read("entry", path, UNREAD))
        entry = self._below[path] if path in self._below else self._real.entry(path)
        self._reads[-1] = Read("entry", path, entry, path in self._below)
        return entry

    def names(self, path: str) -> list[str]:
        names = _listed(self._real.names(path), path, self._below)
        self._reads.append(Read("names", path, names))
        return _listed(names, path, self._writes)

    def put(self, path: str, entry: Entry | None) -> None:
        self._writes[path] = entry

    def fetch(self, key: str) -> str:
        self._reads.append(Read("fetch", key, UNREAD))
        self._reads[-1] = Read("fetch", key, value := self._real.fetch(key))
        return value


def _listed(names: Sequence[str], folder: str, writes: Mapping[str, Entry | None]) -> list[str]:
    inside = {p.rpartition("/")[2]: e for p, e in writes.items() if p.rpartition("/")[0] == folder}
    return sorted({*names, *inside} - {name for name, entry in inside.items() if entry is None})


class ByValue(Serial):
    """Runs functions early in an overlay, and reuses one if all that it read is still the same.

    A command runs early only if it just reads, and then depends on every file. Each decision is a
    small method, so that a seeded fault can get exactly one of them wrong.
    """

    declaration = Declaration(
        "by-value",
        capabilities=(
            *_BASICS,
            "guesses",
            "approval",
            "cancellation",
            "restart",
            "resumes",
            "forks",
            "settings",
            "macros",
            "review",
            "faults",
            "opaque",
            "amendments",
            "undeclared",
        ),
    )

    def begin(self) -> None:
        self.candidates: list[Candidate] = []
        self.cancelled = threading.Event()
        self.offered: Sequence[Call] = ()
        self.setting: Hashable = None
        self.resuming = self.session.resumed
        self.chunk: Sequence[Call] = ()

    # Running early

    def draft(self, calls: Sequence[Call]) -> None:
        below: Writes = {}
        for call in calls:
            if not self.may_run_early(call):
                return
            candidate = self.speculate(call, below)
            if self.usable(candidate):
                self.candidates.append(candidate)
            below = {**below, **candidate.writes}

    def may_run_early(self, call: Call) -> bool:
        if call.tool in (*OPAQUE, *UNDECLARED, "spread", "verify"):  # two look at how a write went
            return False
        functions_only = () if call.command else ("buffered", "external read")
        return call.effect in ("pure", "read", *functions_only)

    def speculate(self, call: Call, below: Writes) -> Candidate:
        candidate = Candidate(call, self.key(call))
        if call.command:
            candidate.reads.append(Read("tree", "", self.tree(call)))
        candidate.outcome = self.execute(call, Overlay(self.session.direct, below, candidate))
        return candidate

    def usable(self, candidate: Candidate) -> bool:
        return candidate.outcome[0] != "timeout"

    def tree(self, call: Call) -> dict[Path, Any]:
        paths = [*self.session.workspace.rglob("*"), *self.session.outside.rglob("*")]
        tree = {}
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                status = path.lstat()
                tree[path] = (status.st_ino, status.st_ctime_ns)
        return tree

    # Validating

    def key(self, call: Call) -> Hashable:
        revision = 0 if call.command else self.session.tools[call.tool].revision
        own = call.tool, revision, repr(call.args), call.cwd, repr(call.env), call.timeout
        return *own, self.setting

    def configure(self, umask: int, open_files: int, env: Mapping[str, str]) -> None:
        super().configure(umask, open_files, env)
        self.setting = umask, open_files, repr(env)

    def matches(self, candidate: Candidate, call: Call) -> bool:
        return candidate.key == self.key(call)

    def valid(self, candidate: Candidate) -> bool:
        return all(self.current(read, candidate.call) for read in candidate.reads)

    def current(self, read: Read, call: Call) -> bool:
        look = getattr(self.session.direct, read.kind, lambda _: self.tree(call))
        try:
            return self.same(read.value, look(read.name))
        except FileNotFoundError:
            return False

    def same(self, then: Any, now: Any) -> bool:
        return bool(then == now)

    def take(self, call: Call) -> Candidate | None:
        found = [candidate for candidate in self.candidates if self.matches(candidate, call)]
        for candidate in found:
            self.spend(candidate)
            if self.valid(candidate):
                return candidate
        return None

    def spend(self, candidate: Candidate) -> None:
        self.candidates = [other for other in self.candidates if other is not candidate]

    # Committing

    def turn(self, calls: Sequence[Call]) -> list[Result]:
        self.cancelled.clear()
        offered, self.offered = self.offered, ()
        for call in calls[1:]:
            self.draft([call])
        results = [self.commit(call) for call in calls]
        self.resuming = False
        if offered and self.anchored(offered[0], calls):
            for call in offered[1:]:
                if (candidate := self.take_step(call)) is None:
                    break
                results.append(self.report(call, self.promote(candidate)))
        return results

    def commit(self, call: Call) -> Result:
        if self.cancelled.is_set():
            return call.ended("cancelled")
        if not self.approved(call):
            return call.ended("denied")
        if self.cancelled.is_set():
            return call.ended("cancelled")
        call = self.amended(call)
        if (outcome := self.recall(call)) is None:
            self.journal(call, ("unknown", None))
            candidate = self.take(call)
            outcome = self.promote(candidate) if candidate else self.run(call)
            self.journal(call, outcome)
        return self.report(call, outcome)

    def approved(self, call: Call) -> bool:
        return self.session.approved(call)

    def amended(self, call: Call) -> Call:
        return self.session.amended(call)

    def promote(self, candidate: Candidate) -> Outcome:
        try:
            for path, entry in candidate.writes.items():
                self.session.direct.put(path, entry)
        except FileNotFoundError:
            return self.refused(candidate)
        return copy.deepcopy(candidate.outcome)

    def refused(self, candidate: Candidate) -> Outcome:
        return "error", None

    def run(self, call: Call) -> Outcome:
        return self.execute(call, self.session.direct)

    def journal(self, call: Call, outcome: Outcome) -> None:
        """What to answer after a crash. A call that only reads can simply run again."""
        if call.effect in ("buffered", "irreversible") or call.tool in UNDECLARED:
            with open(self.session.state / "journal", "a", encoding="utf-8") as file:
                file.write(json.dumps([call.id, outcome]) + "\n")

    def recall(self, call: Call) -> Outcome | None:
        if self.resuming and (journal := self.session.state / "journal").exists():
            outcomes = dict(map(json.loads, journal.read_text(encoding="utf-8").splitlines()))
            return tuple(outcomes[call.id]) if call.id in outcomes else None
        return None

    def fork(self, turns: int, paused: bool) -> None:
        """It keeps nothing that belongs to one branch."""

    def cancel(self) -> None:
        self.cancelled.set()

    # Calls that somebody else chose

    def macro(self, calls: Sequence[Call]) -> None:
        self.offered = calls
        self.draft(calls)

    def anchored(self, anchor: Call, calls: Sequence[Call]) -> bool:
        return [self.key(call) for call in calls] == [self.key(anchor)]

    def take_step(self, call: Call) -> Candidate | None:
        return self.take(call)

    def propose(self, calls: Sequence[Call]) -> None:
        self.chunk = calls
        self.draft(calls)

    def review(self, accept: int) -> list[Result]:
        self.cancelled.clear()
        chunk, self.chunk = self.chunk, ()
        return [self.commit(call) for call in chunk[:accept]]
