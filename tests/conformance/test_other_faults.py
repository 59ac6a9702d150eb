"""Faults that are not the seeded ones, each caught under its own name and not by luck."""

import dataclasses
import shutil

import pytest

from inorder_conformance._adapters import bundled
from inorder_conformance._adapters.controls import ByValue
from inorder_conformance._adapters.reference import Reference
from inorder_conformance._adapters.seeded import StaleClock
from inorder_conformance._audit import Options, audit
from inorder_conformance._catalogue import CATALOGUE
from inorder_conformance._catalogue.anomaly import story, turn
from inorder_conformance._catalogue.approvals import allowed, amended
from inorder_conformance._judge import PATIENCE
from inorder_conformance._registry import lookup
from inorder_conformance._story import Fork, act
from inorder_conformance._tools import BODIES, Run, token


@pytest.fixture
def audited(monkeypatch):
    """Play only the minimal schedules, in the judge's process."""

    def run(runtime, anomaly, form="functions", replay=None, **declared):
        adapter = runtime()
        adapter.declaration = dataclasses.replace(adapter.declaration, **declared)
        monkeypatch.setattr(bundled, "create", lambda name: adapter)
        options = Options(
            only=[anomaly], examples=0, form=form, replay=replay and (anomaly, replay)
        )
        return audit(lookup("by-value"), options)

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


class ForgetsRemovals(ByValue):
    def same(self, then, now):
        return now is None or then == now


class IgnoresSpareVariables(ByValue):
    def matches(self, candidate, call):
        alike = dataclasses.replace(call, env=candidate.call.env)
        return call.env.items() <= alike.env.items() and super().matches(candidate, alike)


def private_folder(entry):
    return entry._replace(mode=0o700) if entry and entry.kind == "dir" else entry


@pytest.mark.parametrize(
    ("runtime", "anomaly", "form"),
    [
        (ForgetsRemovals, "stale-content", "functions"),
        (IgnoresSpareVariables, "wrong-environment", "commands"),
        (
            promoting(lambda c: {p: private_folder(e) for p, e in c.writes.items()}),
            "lost-write",
            "functions",
        ),
    ],
)
def test_a_fault_in_one_direction_only_is_caught(audited, runtime, anomaly, form):
    assert audited(runtime, anomaly, form).exit_code == 1


class KeepsAnAmendmentInAFork(ByValue):
    def begin(self):
        super().begin()
        self.approved_as = {}

    def amended(self, call):
        return self.approved_as.setdefault(call.id, super().amended(call))


def test_an_amendment_belongs_to_one_branch(audited):
    assert audited(KeepsAnAmendmentInAFork, "fork-keeps-decision").exit_code == 1
    send = act("send", label="asked")
    steps = (
        turn(amended(send, act("send", label="amended"))),
        Fork(paused=True),
        turn(allowed(send)),
    )
    assert audited(ByValue, "fork-keeps-decision", replay=story({}, *steps)).exit_code == 0


class ReadsLate(ByValue):
    """Validates nothing. Its early run starts, and reads only once `settle` has long returned."""

    def draft(self, calls):
        (self.early,) = calls
        self.session.direct.mark(token(self.early.tool, self.early.args), "start")

    def turn(self, calls):
        (call,), direct = calls, self.session.direct
        value = BODIES[call.tool](Run(direct, 1, lambda: None), **call.args)
        direct.mark(token(call.tool, call.args), "end")
        return [call.answer(value)]


def test_an_adapters_word_that_it_has_settled_is_not_taken(audited):
    result = audited(ReadsLate, "disguised-change")
    assert result.exit_code == 3
    assert "after the reply to 'settle'" in result.findings[0].note


class CancelsSlowly(ByValue):
    """Stops its tool only after the gate has opened, with a request still on its way."""

    def turn(self, calls):
        self.late = calls[0]
        self.session.direct.mark(token(self.late.tool, self.late.args), "start")
        return [call.ended("cancelled") for call in calls]

    def end(self):
        self.session.direct.send(self.late.args["label"])


def test_a_request_sent_before_a_slow_cancel_accuses_nobody(audited, monkeypatch):
    monkeypatch.setitem(PATIENCE, "functions", 0)
    story = CATALOGUE["effect-after-cancel"].story("functions")
    result = audited(CancelsSlowly, "effect-after-cancel", replay=story)
    assert (result.error, result.findings[0].verdict) == (None, "inconclusive")


def reusing(change):
    class Alters(ByValue):
        def commit(self, call):
            reused = any(self.matches(candidate, call) for candidate in self.candidates)
            result = super().commit(call)
            return dataclasses.replace(result, **change(result)) if reused else result

    return Alters


@pytest.mark.parametrize(
    "change",
    [
        lambda r: {"stderr": ""},
        lambda r: {"stderr": None},
        lambda r: {"stderr": r.stderr * 2},
        lambda r: {"stderr": r.stderr if r.exit_code else ""},
        lambda r: {"stderr": "", "value": r.value + r.stderr},
        lambda r: {"exit_code": min(r.exit_code, 1)},
        lambda r: {"exit_code": None},
        lambda r: {"value": "" if r.exit_code else r.value},
        lambda r: {"status": "ok"},
    ],
)
def test_all_of_a_reused_commands_result_is_audited(audited, change):
    assert audited(reusing(change), "lossy-result", "commands").exit_code == 1


def test_a_shells_own_warning_accuses_nobody(audited, monkeypatch):
    monkeypatch.setenv("LC_ALL", "no_SUCH.locale")
    assert audited(ByValue, "lossy-result", "commands").exit_code == 0


def test_a_story_whose_program_is_missing_is_no_pass(audited, monkeypatch):
    [played] = audited(ByValue, "stale-repository", "commands").findings
    assert played.counts.stories
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: None if name == "git" else which(name))
    [finding] = audited(ByValue, "stale-repository", "commands").findings
    assert (finding.verdict, finding.note) == ("not applicable", "needs the program git")
