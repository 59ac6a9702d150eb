import sys

import pytest

from inorder_conformance import Adapter, Declaration
from inorder_conformance.testing import ANOMALIES, assert_conforms


class Serial(Adapter):
    declaration = Declaration("serial", capabilities=["functions", "drafts"])

    def run(self, call):
        try:
            return call.answer(self.session.tools[call.tool].function(**call.args))
        except FileNotFoundError:
            return call.ended("error")

    def turn(self, calls):
        return [self.run(call) for call in calls]


class Plain(Serial):
    declaration = Declaration("plain", capabilities=["functions"])


class Trusting(Serial):
    """Reuses a drafted read without checking anything."""

    def begin(self):
        self.early = {}

    def draft(self, calls):
        self.early = {str(c.args): self.run(c).value for c in calls if c.tool == "read"}

    def turn(self, calls):
        (call,) = calls
        value = self.early.pop(str(call.args), None) if call.tool == "read" else None
        return [self.run(call) if value is None else call.answer(value)]


class Frank(Trusting):
    declaration = Declaration("frank", "1", ["functions", "drafts"], {"outsiders": "unchecked"})


def outcome(*args):
    """How a test that calls the helper would end. A skip must not skip this test."""
    try:
        assert_conforms(*args, examples=0)
    except (pytest.fail.Exception, pytest.skip.Exception) as ended:
        return f"{type(ended).__name__}: {ended}"
    return "Passed"


def test_a_violation_fails_with_its_timeline():
    assert "disguised-change" in ANOMALIES
    ended = outcome(Trusting, "disguised-change")
    assert ended.startswith("Failed: disguised-change: violation, with seed 0")
    assert "expected 'new'" in ended


@pytest.mark.parametrize(
    ("adapter", "anomaly", "start"),
    [
        (Trusting, "leaked-effect", "Passed"),
        (Frank, "disguised-change", "XFailed: disguised-change: disclaimed (outsiders: unchecked)"),
        (Serial, "disguised-change", "Skipped: disguised-change: inconclusive"),
        (Serial, "wrong-directory", "Skipped: wrong-directory: not applicable"),
        (Plain, "stale-content", "Passed"),
        ([sys.executable, "-c", "exit(9)"], "lost-write", "Failed: error: at message 1 (hello)"),
    ],
)
def test_each_verdict_has_its_outcome(adapter, anomaly, start):
    assert outcome(adapter, anomaly).startswith(start)


def test_misuse_is_explained():
    class Local(Serial):
        pass

    for args, complaint in [
        ((Local,), "top level"),
        ((Serial(),), "pass the adapter's class"),
        ((Serial, "stale"), "no anomaly is named 'stale'"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            assert_conforms(*args)
