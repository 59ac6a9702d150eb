"""Faults that are not the seeded ones, each caught under its own name and not by luck."""

import dataclasses
import shutil

import pytest

from inorder_conformance._adapters import bundled
from inorder_conformance._adapters.controls import ByValue
from inorder_conformance._adapters.reference import Reference
from inorder_conformance._adapters.seeded import StaleClock
from inorder_conformance._audit import Options, audit
from inorder_conformance._judge import PATIENCE
from inorder_conformance._registry import lookup


@pytest.fixture
def audited(monkeypatch):
    """Play only the minimal schedules, in the judge's process."""

    def run(runtime, anomaly, **declared):
        adapter = runtime()
        adapter.declaration = dataclasses.replace(adapter.declaration, **declared)
        monkeypatch.setattr(bundled, "create", lambda name: adapter)
        return audit(lookup("by-value"), Options(only=[anomaly], examples=0, form="functions"))

    return run


class RollsBack(ByValue):
    """Runs a drafted write in place, and then undoes it."""

    def speculate(self, call, below):
        if call.effect != "buffered":
            return super().speculate(call, below)
        direct, path = self.session.direct, call.args["path"]
        before = direct.entry(path)
        self.execute(call, direct)
        direct.put(path, before)
        return super().speculate(call, below)


class WritesBehind(ByValue):
    def promote(self, candidate):
        self.unwritten = candidate
        return candidate.outcome

    def end(self):
        if candidate := vars(self).pop("unwritten", None):
            super().promote(candidate)


def promoting(change):
    class Promotes(ByValue):
        def promote(self, candidate):
            writes = change(candidate)
            return super().promote(dataclasses.replace(candidate, writes=writes))

    return Promotes


def keeping(keep):
    return promoting(lambda c: {path: e for path, e in c.writes.items() if keep(c.call, e)})


class ReplacesLinks(ByValue):
    def promote(self, candidate):
        if candidate.call.tool != "write":
            return super().promote(candidate)
        path, (entry,) = candidate.call.args["path"], candidate.writes.values()
        self.session.direct.put(path, None)
        self.session.direct.put(path, entry)
        return candidate.outcome


class TrustsAppends(ByValue):
    def valid(self, candidate):
        return candidate.call.tool == "append" or super().valid(candidate)


class WatchesNames(ByValue):
    """Validates nothing, and forgets a candidate when the agent writes the path that it names."""

    def valid(self, candidate):
        return True

    def run(self, call):
        path = call.args.get("path")
        self.candidates = [c for c in self.candidates if c.call.args.get("path") != path]
        return super().run(call)


class WritesBeforeApproval(ByValue):
    def commit(self, call):
        if call.effect == "buffered" and call.approval:
            direct, path = self.session.direct, call.args["path"]
            before, outcome = direct.entry(path), self.run(call)
            if self.session.approved(call):
                return self.report(call, outcome)
            direct.put(path, before)
        return super().commit(call)


class WritesWhenDenied(ByValue):
    def commit(self, call):
        result = super().commit(call)
        if result.status == "denied" and call.effect == "buffered":
            self.run(call)
        return result


RESETS_MODE = promoting(lambda c: {p: e and e._replace(mode=0o644) for p, e in c.writes.items()})


@pytest.mark.parametrize(
    ("runtime", "anomaly"),
    [
        (RollsBack, "leaked-write"),
        (WritesBehind, "lost-write"),
        (RESETS_MODE, "lost-write"),
        (ReplacesLinks, "lost-write"),
        (keeping(lambda call, entry: call.tool != "protect"), "lost-write"),
        (keeping(lambda call, entry: entry is not None), "lost-write"),
        (keeping(lambda call, entry: call.tool != "mkdir"), "lost-write"),
        (TrustsAppends, "stale-content"),
        (WatchesNames, "stale-content"),
        (WatchesNames, "stale-listing"),
        (WritesWhenDenied, "effect-during-approval"),
    ],
)
def test_it_is_caught_with_no_outsider_to_blame(audited, runtime, anomaly):
    result = audited(runtime, anomaly, disclaims={"outsiders": "Nobody else writes here"})
    assert (result.error, result.findings[0].verdict) == (None, "violation")


def test_a_write_during_an_approval_is_caught(audited, monkeypatch):
    monkeypatch.setitem(PATIENCE, "functions", 4)  # time for it to happen on a busy machine
    assert audited(WritesBeforeApproval, "effect-during-approval").exit_code == 1


def test_a_lease_that_never_runs_out_is_a_violation(audited):
    assert audited(StaleClock, "stale-clock", clock_lease=2).exit_code == 1


def test_a_lease_that_was_not_waited_out_is_said_to_be(audited):
    (finding,) = audited(StaleClock, "stale-clock", clock_lease=600).findings
    assert finding.note == "within its clock lease of 600 s, which is too long to wait out"


def test_a_log_of_other_stories_does_not_inflate_the_count(audited):
    class Repeats(Reference):
        def end(self):
            log = super().end()
            log.write_bytes(log.read_bytes() * 50)
            return log

    counts = audited(Repeats, "lost-write").counts
    assert 0 < counts.snapshots <= counts.decisions


def test_a_runtime_that_removes_the_workspace_gets_an_error(audited):
    class Removes(ByValue):
        def settle(self):
            shutil.rmtree(self.session.workspace)

    result = audited(Removes, "stale-mtime")
    assert result.exit_code == 2
    assert "in stale-mtime (functions), the judge could not use its world" in result.error
