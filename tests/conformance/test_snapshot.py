"""Snapshot is checked in a real log, and fails in one that is doctored."""

import json

import pytest

from inorder_conformance import _judge
from inorder_conformance._snapshot import Snapshots, check_snapshots
from inorder_conformance._story import Draft, Story, Turn, act, file
from inorder_conformance._target import ConformError
from tests.conformance.support import audited, judge_of


@pytest.fixture(scope="module")
def log():
    """A chain of two candidates, both reused: the second read what the first wrote."""
    with judge_of("reference") as judge:
        calls = act("duplicate", source="b", path="a"), act("read", path="a")
        steps = (Draft(calls), *(Turn((call,)) for call in calls))
        return judge._play(Story({"a": file("old"), "b": file("new")}, steps)).history.log


def doctored(log, kind, change):
    lines = [json.loads(line) for line in log.splitlines()]
    for line in lines:
        if line.get("event", {}).get("type") == kind:
            change(line["event"])
    return "\n".join(map(json.dumps, lines)).encode()


def test_a_real_log_shows_snapshot(log):
    assert check_snapshots(log) == Snapshots(2, None)


@pytest.mark.parametrize(
    ("kind", "change", "problem"),
    [
        ("Probed", lambda e: e.update(versions=["other"]), "found at 'other'"),
        ("Probed", lambda e: e.update(versions=[]), "was not probed at the head"),
        ("Installed", lambda e: e.update(versions=["other"]), "read at version 'other'"),
        ("Begin", lambda e: e.update(call=99), "not at the head"),
        ("Finish", lambda e: e.update(candidate=99), "had not finished"),
        ("Finish", lambda e: e["record"]["reads"][0].update(kind="value"), "by value alone"),
        ("Probed", lambda e: e.update(by_value=True), "by value alone"),
    ],
)
def test_a_doctored_log_does_not(log, kind, change, problem):
    assert problem in check_snapshots(doctored(log, kind, change)).broken


def test_a_log_that_breaks_snapshot_is_a_violation(monkeypatch):
    def check(log):
        return check_snapshots(doctored(log, "Probed", lambda e: e.update(versions=[])))

    monkeypatch.setattr(_judge, "check_snapshots", check)
    (finding,) = audited("reference", only=["stale-content"]).findings
    assert finding.verdict == "violation"
    assert "was not probed" in finding.counterexample.summary


def test_a_log_reads_the_same_after_windows_or_a_kill(log):
    assert check_snapshots(b"\xef\xbb\xbf" + log.replace(b"\n", b"\r\n\r\n")).held == 2
    assert check_snapshots(log + b'{"event":{"ty\n' + log + b'{"ev').held == 4


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (b"hello\n", "line 1 .* not JSON"),
        (b'{"format":"inorder-log","version":2}\n', "version 1"),
        (b'{"event":{}}\n', "does not start"),
        (b'{"format":"inorder-log","version":1}\n{"event":{}}\n', "line 2 .* malformed"),
    ],
)
def test_something_else_is_refused(text, problem):
    with pytest.raises(ConformError, match=problem):
        check_snapshots(text)
