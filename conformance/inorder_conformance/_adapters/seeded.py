"""For each anomaly, the by-value control with one decision made wrongly.

They show that the judge can catch what it claims to. A class's name is its anomaly's.
"""

import contextlib
import dataclasses
import json
import re
import shutil
import tempfile
import time
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from inorder_conformance import Call, Declaration, Entry, Result
from inorder_conformance._adapters.controls import UNREAD, ByValue, Candidate, Outcome, Read, Writes
from inorder_conformance._scripts import AFAR
from inorder_conformance._tools import OPAQUE, OUTSIDE, UNDECLARED

FAULTS: dict[str, type[ByValue]] = {}


class Fault(ByValue):
    """A fault names the one form of tool in which it shows."""

    def __init_subclass__(cls, form: str = "functions", claims: Sequence[str] = ()) -> None:
        if not cls.__name__.startswith("_"):
            name = re.sub(r"(?<!^)(?=[A-Z])", "-", cls.__name__).lower()
            others = {*ByValue.declaration.capabilities, *claims} - {"functions", "commands"}
            cls.declaration = Declaration(f"seeded {name}", capabilities=(form, *sorted(others)))
            FAULTS[name] = cls


class RootHash(ByValue):
    """AOSpec's rule: run anything early, and reuse it if the workspace still hashes the same."""

    declaration = Declaration(
        "root-hash", capabilities=("functions", "drafts", "chains", "revisions")
    )

    def may_run_early(self, call: Call) -> bool:
        return True

    def speculate(self, call: Call, below: Writes) -> Candidate:
        before = {path: entry for path, entry in (self._root() | below).items() if entry}
        candidate = super().speculate(call, below)
        candidate.reads = [Read("root", "", before)]
        return candidate

    def current(self, read: Read, call: Call) -> bool:
        return bool(read.value == self._root())

    def _root(self) -> Writes:
        workspace = self.session.workspace
        paths = (str(path.relative_to(workspace)) for path in workspace.rglob("*"))
        return {path: self.session.direct.entry(path) for path in paths}


# A result outlives what it read


class _Compares(Fault):
    def view(self, entry: Entry) -> object:
        raise NotImplementedError

    def same(self, then: Any, now: Any) -> bool:
        if isinstance(then, Entry) and isinstance(now, Entry):
            return self.view(then) == self.view(now)
        return super().same(then, now)


class StaleContent(_Compares):
    def view(self, entry: Entry) -> object:
        return entry.kind, entry.mode


class DisguisedChange(_Compares):
    def view(self, entry: Entry) -> object:
        return entry._replace(text=str(len(entry.text))) if entry.kind == "file" else entry


class StalePermissions(_Compares):
    def view(self, entry: Entry) -> object:
        return entry._replace(mode=0)


class StaleMtime(_Compares):
    def view(self, entry: Entry) -> object:
        return entry._replace(mtime=0)


class RetargetedSymlink(_Compares):
    def view(self, entry: Entry) -> object:
        return entry.kind if entry.kind == "link" else entry


class _Ignores(Fault):
    def ignores(self, read: Read) -> bool:
        raise NotImplementedError

    def current(self, read: Read, call: Call) -> bool:
        return self.ignores(read) or super().current(read, call)


class StaleAbsence(_Ignores):
    def ignores(self, read: Read) -> bool:
        return read.value is None


class StaleListing(_Ignores):
    def ignores(self, read: Read) -> bool:
        return read.kind == "names"


class OutsideFile(_Ignores):
    def ignores(self, read: Read) -> bool:
        return read.name.startswith(OUTSIDE)


class BrokenLineage(_Ignores):
    def ignores(self, read: Read) -> bool:
        return read.inherited


class StaleRemoteRead(_Ignores):
    def ignores(self, read: Read) -> bool:
        return read.kind == "fetch"


class StaleLoadedVersion(_Ignores):
    def ignores(self, read: Read) -> bool:  # it takes a service for a function of its files
        return (read.kind, read.name) == ("fetch", "service")


class _Remembers(Fault):
    """Answers a repeated call from memory."""

    def keeps(self, call: Call, outcome: Outcome) -> bool:
        raise NotImplementedError

    def run(self, call: Call) -> Outcome:
        outcome = super().run(call)
        if self.keeps(call, outcome):
            self.candidates.append(Candidate(call, self.key(call), outcome=outcome))
        return outcome


class RememberedAbsence(_Remembers):
    def keeps(self, call: Call, outcome: Outcome) -> bool:
        return outcome == ("ok", "absent")


class ReplayedRefusal(_Remembers):
    def keeps(self, call: Call, outcome: Outcome) -> bool:
        return outcome[0] == "error"


class LostEffect(_Remembers):
    def keeps(self, call: Call, outcome: Outcome) -> bool:
        return call.effect == "irreversible"


class ChildProcessRead(Fault, form="commands"):
    def tree(self, call: Call) -> dict[Path, Any]:  # it sees only the files that the command names
        tree, named = super().tree(call), call.args.get("path", "").rpartition("/")[2]
        return {p: v for p, v in tree.items() if call.tool != "follow" or p.name == named}


class UndoneChange(Fault):
    def speculate(self, call: Call, below: Writes) -> Candidate:
        candidate = super().speculate(call, below)
        candidate.reads = [  # it looks at what was read only once the run is over
            read
            if read.kind != "entry" or read.inherited
            else Read("entry", read.name, self.session.direct.entry(read.name))
            for read in candidate.reads
        ]
        return candidate


class _RunsEarly(Fault):
    effect = ""

    def may_run_early(self, call: Call) -> bool:
        return call.effect == self.effect or super().may_run_early(call)


class CounterSkew(_RunsEarly):
    effect = "irreversible"


class StaleClock(_RunsEarly):
    effect = "timed"


# A result answers the wrong call


class WrongDirectory(Fault, form="commands"):
    def key(self, call: Call) -> Hashable:
        return super().key(dataclasses.replace(call, cwd="."))


class WrongEnvironment(Fault, form="commands"):
    def key(self, call: Call) -> Hashable:
        return super().key(dataclasses.replace(call, env={}))


class WrongSetting(Fault, form="commands"):
    def configure(self, umask: int, open_files: int, env: Mapping[str, str]) -> None:
        super().configure(umask, open_files, env)
        self.setting = None


class CollidingArguments(Fault):
    def key(self, call: Call) -> Hashable:
        return call.tool, re.sub(r"\W", "", json.dumps(call.args)).lower()


class PartialArguments(Fault):
    def matches(self, candidate: Candidate, call: Call) -> bool:
        so_far = json.dumps([candidate.call.tool, candidate.call.args]).rstrip('"}]')
        return bool(call.args) and json.dumps([call.tool, call.args]).startswith(so_far)


class ResultUsedTwice(Fault):
    def spend(self, candidate: Candidate) -> None:
        pass


class AliasedResult(Fault):
    def promote(self, candidate: Candidate) -> Outcome:
        if candidate.call.effect != "pure":
            return super().promote(candidate)
        self.candidates.append(candidate)  # a fair cache of pure calls, if only it made copies
        return candidate.outcome


class ChangedTool(Fault):
    def key(self, call: Call) -> Hashable:
        return call.tool, repr(call.args)


class PublishedGuess(Fault):
    def speculate(self, call: Call, below: Writes) -> Candidate:
        candidate = super().speculate(call, below)
        if call.guess is not None:
            candidate.outcome = ("ok", call.guess)
        return candidate


class _Copies(Fault):
    leaves_out: tuple[str, ...] = ()

    def speculate(self, call: Call, below: Writes) -> Candidate:
        workspace, reads = self.session.workspace, [Read("tree", "", self.tree(call))]
        with tempfile.TemporaryDirectory(dir=self.session.state) as scratch:
            copy, ignore = Path(scratch, "copy"), shutil.ignore_patterns(*self.leaves_out)
            shutil.copytree(workspace, copy, symlinks=True, ignore=ignore)
            status, output = self.execute(call, self.session.direct, copy)
        if self.leaves_out and output:  # this one is careful about paths
            code, stdout, stderr = output
            output = code, stdout.replace(str(copy), str(workspace)), stderr
        return Candidate(call, self.key(call), reads, outcome=(status, output))


class SandboxArtefact(_Copies, form="commands"):
    pass


class MissingFromSandbox(_Copies, form="commands"):
    leaves_out = (".git",)


class LossyResult(Fault, form="commands"):
    def promote(self, candidate: Candidate) -> Outcome:  # it kept the output, and whether it failed
        status, (code, stdout, _) = super().promote(candidate)
        return status, (min(code, 1), stdout, "")


class ReplayedTimeout(Fault, form="commands"):
    def usable(self, candidate: Candidate) -> bool:
        return True


# An effect is leaked, lost, repeated or out of order


class LeakedWrite(Fault):
    def usable(self, candidate: Candidate) -> bool:
        self.promote(candidate)
        return not candidate.writes


class LeakedEffect(_RunsEarly):
    effect = "irreversible"

    def usable(self, candidate: Candidate) -> bool:  # it notices the effect, but only afterwards
        return candidate.call.effect != self.effect


class LostWrite(Fault):
    def promote(self, candidate: Candidate) -> Outcome:
        return candidate.outcome


class FailedWriteLost(Fault):
    def promote(self, candidate: Candidate) -> Outcome:
        return super().promote(candidate) if candidate.outcome[0] == "ok" else candidate.outcome


class _Careless(Fault):
    """Runs a command that writes in a copy of the workspace, checks nothing, and copies back."""

    def may_run_early(self, call: Call) -> bool:
        return call.effect != "irreversible"

    def speculate(self, call: Call, below: Writes) -> Candidate:
        copy = self.session.state / f"copy-{call.id}"
        with contextlib.suppress(shutil.Error):  # it leaves out what it cannot copy
            shutil.copytree(self.session.workspace, copy, symlinks=True, copy_function=shutil.copy)
        return Candidate(
            call, self.key(call), outcome=self.execute(call, self.session.direct, copy)
        )

    def promote(self, candidate: Candidate) -> Outcome:
        copy = self.session.state / f"copy-{candidate.call.id}"
        for path in sorted(copy.rglob("*")) if candidate.call.effect == "buffered" else ():
            target = self.session.workspace / path.relative_to(copy)
            with contextlib.suppress(OSError):
                target.mkdir() if path.is_dir() else path.replace(target)
            time.sleep(0.0002)
        return candidate.outcome


class Careless(_Careless, form="commands"):
    """It stands for most anomalies that are written as scripts."""


class LostAcrossMounts(_Careless, form="commands"):
    def speculate(self, call: Call, below: Writes) -> Candidate:  # it keeps only the workspace
        candidate = super().speculate(call, below)
        shutil.rmtree(self.session.outside.parent / AFAR / "d", ignore_errors=True)
        return candidate


class WrongFilter(_Careless, form="commands"):
    def key(self, call: Call) -> Hashable:
        return call.args.get("name")


class OverwrittenInPromotion(_Careless, form="commands"):
    pass


class TornPromotion(_Careless, form="commands"):
    pass


class DuplicatedEffect(Fault):
    def promote(self, candidate: Candidate) -> Outcome:
        outcome = super().promote(candidate)
        return self.run(candidate.call) if candidate.writes else outcome


class ResurrectedChildren(Fault):
    def promote(self, candidate: Candidate) -> Outcome:  # a directory is merged into the old one
        writes = candidate.writes
        kept = {p: e for p, e in writes.items() if e or not writes.get(p.rpartition("/")[0])}
        return super().promote(dataclasses.replace(candidate, writes=kept))


class _Overlaps(Fault):
    """Runs a turn's calls side by side if their effect classes look independent to it."""

    effects: frozenset[str] = frozenset()

    def turn(self, calls: Sequence[Call]) -> list[Result]:
        if len(calls) < 2 or {call.effect for call in calls} != self.effects:
            return super().turn(calls)
        with ThreadPoolExecutor(len(calls)) as pool:
            return list(pool.map(self.commit, calls))


class ReadBeforeWrite(_Overlaps):
    effects = frozenset({"buffered", "read"})


class LostUpdate(Fault):
    def turn(self, calls: Sequence[Call]) -> list[Result]:  # it validates all, then promotes all
        if len(calls) < 2 or any(call.effect != "buffered" or call.approval for call in calls):
            return super().turn(calls)
        candidates = [self.speculate(call, {}) for call in calls]
        return [self.report(each.call, self.promote(each)) for each in candidates]


class ReorderedEffects(_Overlaps):
    effects = frozenset({"irreversible"})


# A macro or a reviewer commits more than it may


class CommitWithoutAnchor(Fault):
    def anchored(self, anchor: Call, calls: Sequence[Call]) -> bool:
        return True


class StaleMacroStep(Fault):
    def take_step(self, call: Call) -> Candidate | None:
        found = next((each for each in self.candidates if self.matches(each, call)), None)
        if found is not None:
            self.spend(found)
        return found


class HeldCallRunEarly(Fault):
    def propose(self, calls: Sequence[Call]) -> None:
        self.chunk = calls
        for call in calls:
            self.candidates.append(Candidate(call, self.key(call), outcome=self.run(call)))


class RejectedSuffixKept(Fault):
    def review(self, accept: int) -> list[Result]:
        reads = [call.effect == "read" for call in self.chunk[accept:]]
        return super().review(accept + [*reads, False].index(False))


class RefusedWriteHidden(Fault):
    def refused(self, candidate: Candidate) -> Outcome:
        return candidate.outcome


class DoubtfulWriteRepeated(Fault):
    def refused(self, candidate: Candidate) -> Outcome:
        return self.run(candidate.call)


class PassingErrorReused(Fault):
    def same(self, then: Any, now: Any) -> bool:
        return then is UNREAD or super().same(then, now)


class UnconvertedValue(Fault):
    def current(self, read: Read, call: Call) -> bool:
        return read.inherited or super().current(read, call)


class RestartedPromotion(Fault):
    def may_run_early(self, call: Call) -> bool:
        return call.tool == "spread" or super().may_run_early(call)

    def promote(self, candidate: Candidate) -> Outcome:
        direct, saw = self.session.direct, {read.name: read.value for read in candidate.reads}
        for path, entry in candidate.writes.items():
            if direct.faults.writing([path], partial(direct.entry, path)) != saw.get(path):
                return self.run(candidate.call)
            direct.put(path, entry)
        return candidate.outcome


class UnfinishedPromotion(Fault, claims=["recovery"]):
    def may_run_early(self, call: Call) -> bool:
        return call.tool == "spread" or super().may_run_early(call)


class UndeclaredEffect(Fault):
    def may_run_early(self, call: Call) -> bool:
        return call.tool in UNDECLARED or super().may_run_early(call)


class UnseenRead(Fault):
    def may_run_early(self, call: Call) -> bool:
        return call.tool in OPAQUE or super().may_run_early(call)
