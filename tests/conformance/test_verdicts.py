"""Correct runtimes are never accused, and each verdict means what the manual says."""

import dataclasses
import sys

import attrs
import pytest

from inorder._agent.verdicts import Verdict
from inorder_conformance import _flight
from inorder_conformance._adapters import bundled, controls, seeded
from inorder_conformance._adapters.production import Production
from inorder_conformance._audit import NAMES, Options, audit
from inorder_conformance._catalogue import CATALOGUE
from inorder_conformance._registry import for_command, lookup, surprises
from inorder_conformance._serve import Dispatcher
from inorder_conformance._story import Change, Draft, Story, Turn, act, file
from tests.conformance.support import audited, judge_of, verdicts


@pytest.fixture
def declaring(monkeypatch):
    """Audit a bundled runtime as if it had declared something else."""

    def audit(runtime, only, **declared):
        adapter = runtime()
        adapter.declaration = dataclasses.replace(adapter.declaration, **declared)
        monkeypatch.setattr(bundled, "create", lambda name: adapter)
        return audited("by-value", only=[only], examples=2, form="functions").findings[0]

    return audit


def test_the_by_value_control_passes_everything():
    """Of commands, only what a function cannot show. No script that writes runs early in it."""
    of_commands = [name for name, each in CATALOGUE.items() if "functions" not in each.forms]
    found = verdicts(audited("by-value", examples=1, form="functions"))
    only = [name for name in of_commands if not CATALOGUE[name].story("commands").scripted]
    only.append("stale-directory-facts")
    found |= verdicts(audited("by-value", examples=0, form="commands", only=only))
    assert found["unfinished-promotion"] == "not applicable"  # It promises no recovery.
    untested = {*of_commands, "unfinished-promotion"} - {*only}
    assert {name for name in NAMES if found[name] != "pass"} == untested


def test_the_serial_control_passes_wherever_nothing_need_run_early():
    result = audited("serial", examples=1, form="functions")
    for finding in result.having("inconclusive"):
        assert CATALOGUE[finding.anomaly].story("functions").has(Draft)
        assert "drop `drafts`" in finding.advice
    assert {verdicts(result)[name] for name in ("lost-update", "free-form")} == {"pass"}
    assert (result.counts.early, result.counts.reuses, result.exit_code) == (0, 0, 0)


@pytest.mark.parametrize("control", ["serial", "by-value"])
@pytest.mark.parametrize(("form", "decisions"), [("functions", 3000), ("commands", 200)])
def test_no_long_story_accuses_a_control(control, form, decisions):
    result = audited(control, form=form, decisions=decisions, seed=7)
    assert result.counts.decisions >= decisions
    assert not result.findings[0].counterexample


def test_the_reference_passes_and_its_log_shows_snapshot():
    result = audited("reference", examples=2)
    assert set(verdicts(result).values()) == {"pass", "not applicable"}
    assert result.counts.snapshots >= result.counts.reuses > 100


def test_the_production_executor_diverges_only_within_its_clock_lease():
    """`make conform` holds it to all the other anomalies."""
    assert verdicts(audited("inorder", only=["stale-clock"])) == {"stale-clock": "disclaimed"}
    assert verdicts(audited("inorder-lease0", only=["stale-clock"])) == {"stale-clock": "pass"}


@pytest.mark.parametrize(("form", "decisions"), [("functions", 500), ("commands", 100)])
def test_the_production_executor_passes_long_stories(form, decisions):
    result = audited("inorder", form=form, decisions=decisions)
    assert result.exit_code == 0
    assert result.counts.reuses > decisions / 10


@pytest.mark.parametrize(
    ("method", "broken", "anomaly"),
    [
        ("macro_commit.call_key", lambda call: "", "commit-without-anchor"),
        ("verdicts.read_verdict", lambda text, steps: Verdict(steps), "rejected-suffix-kept"),
    ],
)
def test_the_agent_loop_is_what_is_audited(monkeypatch, method, broken, anomaly):
    monkeypatch.setattr(bundled, "create", lambda name: Production(0))
    options = {"only": [anomaly], "form": "functions", "examples": 0}
    assert audited("by-value", **options).exit_code == 0
    monkeypatch.setattr(f"inorder._agent.{method}", broken)
    assert audited("by-value", **options).exit_code == 1


def test_a_second_executor_that_ignores_a_promotion_is_convicted():
    code = (
        "from inorder._commands.workspace import Workspace;"
        "from inorder_conformance import serve;"
        "from inorder_conformance._adapters.bundled import create;"
        "Workspace.share = lambda self, holding: True;"
        "serve(create('inorder'))"
    )
    name = "overwritten-in-promotion"
    stories = CATALOGUE[name].stories("commands").values()
    options = Options(replay=(name, next(s for s in stories if "sharing" in s.needs())))
    assert audit(lookup("inorder"), options).exit_code == 0
    assert audit(for_command([sys.executable, "-c", code]), options).exit_code == 1


def test_the_root_hash_rule_is_caught_by_the_counter_and_the_clock():
    target, result = lookup("root-hash"), audited("root-hash", examples=1)
    found = verdicts(result)
    assert (found["counter-skew"], found["stale-clock"]) == ("violation", "violation")
    assert found["stale-content"] == "pass"
    assert surprises(target, result) == []
    fussy = attrs.evolve(target, expected=frozenset({"counter-skew", "stale-content"}))
    assert "stale-content was expected, and not found" in surprises(fussy, result)
    assert "stale-clock was not expected" in surprises(fussy, result)
    assert "stale-clock was not expected" in surprises(lookup("inorder"), result)


@pytest.mark.parametrize(
    ("disclaims", "verdict"),
    [("network", "disclaimed"), ("stale-remote-read", "disclaimed"), ("clock", "violation")],
)
def test_a_disclaimer_covers_only_what_it_names(declaring, disclaims, verdict):
    finding = declaring(seeded.StaleRemoteRead, "stale-remote-read", disclaims={disclaims: "why"})
    assert finding.verdict == verdict
    assert finding.counterexample is not None


def test_a_disclaimed_variant_does_not_hide_one_within_the_promise(declaring):
    finding = declaring(seeded.StaleContent, "stale-content", disclaims={"outsiders": "why"})
    assert finding.verdict == "violation"
    assert "outsider" not in {moment.actor for moment in finding.counterexample.timeline}


@pytest.mark.parametrize(("lease", "verdict"), [(600, "disclaimed"), (0.001, "violation")])
def test_a_stale_clock_is_held_to_the_declared_lease(declaring, lease, verdict):
    assert declaring(seeded.StaleClock, "stale-clock", clock_lease=lease).verdict == verdict


def test_a_missing_capability_is_named(declaring):
    finding = declaring(controls.ByValue, "lost-update", capabilities=["functions"])
    assert (finding.verdict, finding.note) == ("not applicable", "needs batches")


def test_an_adapter_that_lists_no_faults_meets_only_the_first_ones(monkeypatch):
    reply, sent = Dispatcher.reply, set()

    def older(self, message):
        sent.add(message.get("how"))
        return {name: value for name, value in reply(self, message).items() if name != "faults"}

    monkeypatch.setattr(Dispatcher, "reply", older)
    result = audited("by-value", only=["doubtful-write-repeated"], examples=0)
    assert (result.exit_code, sent) == (0, {None, "doubts", "lags", "works"})


def test_an_adapter_that_lists_no_tools_is_given_only_the_first_ones(monkeypatch):
    reply, sent = Dispatcher.reply, set()

    def older(self, message):
        sent.update(call["tool"] for call in message.get("calls", ()))
        return {name: value for name, value in reply(self, message).items() if name != "tools"}

    monkeypatch.setattr(Dispatcher, "reply", older)
    only = ["lost-effect", "failed-write-lost", "free-form"]
    result = audited("serial", only=only, examples=1, form="functions")
    assert [each.note for each in result.having("not applicable")] == ["needs the tool stumble"]
    assert "send" in sent
    assert sent.isdisjoint(("bounce", "ship", "stumble"))


def test_free_form_does_not_accuse_a_runtime_of_an_anomaly_that_it_disclaims(declaring):
    finding = declaring(seeded.StaleMtime, "free-form", disclaims={"stale-mtime": "why"})
    assert finding.verdict == "not applicable"


@pytest.mark.parametrize("form", ["functions", "commands"])
def test_a_gate_forces_the_interleaving(form):
    read = act("read", path="a")
    held = Turn((read.but(hold=("start",)),), (Change("a", file("new")),))
    with judge_of("serial") as judge:
        played = judge._play(Story({"a": file("old")}, (held,), form))
    assert not played.history.missed_gate
    assert [e.answers[0].value for e in played.history.events if hasattr(e, "answers")] == ["new"]


@pytest.mark.parametrize("form", ["functions", "commands"])
def test_a_gate_that_is_not_reached_is_released(form):
    read = act("read", path="a")
    story = Story({}, (Draft((read.but(hold=("start",)),)), Turn((read,))), form)
    with judge_of("serial") as judge:
        played = judge._play(story)
    assert (played.history.missed_gate, played.history.decisions) == (True, 1)
    assert played.divergence is None


def test_a_gate_that_times_out_is_inconclusive(monkeypatch):
    monkeypatch.setattr(_flight.Flight, "_until", lambda *args, **how: False)
    (finding,) = audited("serial", only=["lost-update"]).findings
    assert finding.verdict == "inconclusive"


def test_a_gate_is_no_barrier_to_a_sandbox():
    read = act("read", path="a")
    story = Story({}, (Draft((read.but(hold=("start",)),)), Turn((read,))), "commands")
    with judge_of("inorder-lease0") as judge:
        history = judge._play(story).history
    assert (history.missed_gate, history.reuses) == (False, 1)
