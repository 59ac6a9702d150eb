"""Every anomaly is caught where it is seeded. INORDER_SEEDS=20 runs more seeds."""

import os
from pathlib import Path

import pytest

from inorder_conformance import _saved
from inorder_conformance._adapters import seeded_turns  # noqa: F401
from inorder_conformance._adapters.seeded import FAULTS
from inorder_conformance._catalogue import CATALOGUE
from inorder_conformance._catalogue.__main__ import manual
from inorder_conformance._dice import SeededDice, examples
from inorder_conformance._freeform import free_form
from inorder_conformance._judge import BRISK
from inorder_conformance._shrink import shrink
from inorder_conformance._story import TOPICS, Change, Draft, Turn
from tests.conformance.support import audited, judge_of

SEEDS = range(int(os.environ.get("INORDER_SEEDS", "1")))
EVERYTHING = frozenset(FAULTS["stale-content"].declaration.capabilities)


def test_every_anomaly_has_a_seeded_fault():
    assert len(CATALOGUE) >= 25
    scripted = {name for name, each in CATALOGUE.items() if each.story("commands").scripted}
    assert FAULTS.keys() - {"careless"} - scripted == CATALOGUE.keys() - scripted


def test_the_manual_is_current():
    page = Path(__file__).parents[2] / "docs/reference/anomalies.md"
    assert page.read_text() == manual(), f"run python -m inorder_conformance._catalogue > {page}"


@pytest.mark.parametrize("name", CATALOGUE)
def test_a_seeded_fault_is_caught_and_its_counterexample_replays(name, tmp_path, monkeypatch):
    if scripted := CATALOGUE[name].story("commands").scripted:
        monkeypatch.setattr("inorder_conformance._judge._SHRINKING_SECONDS", 0)
    for seed in SEEDS:
        (finding,) = audited(f"seeded:{name}", only=[name], seed=seed).findings
        assert finding.verdict == "violation"
    counterexample = finding.counterexample
    assert counterexample.calls <= 3 or scripted or name == "swapped-results"  # it needs ten ids
    assert [moment.diverges for moment in counterexample.timeline].count(True) == 1
    (tmp_path / "saved").write_text(_saved.dumps("", name, counterexample.story))
    replay = (name, _saved.load(tmp_path / "saved").story)
    assert audited(f"seeded:{name}", replay=replay).exit_code == 1


@pytest.mark.parametrize("name", [name for name, each in CATALOGUE.items() if not each.fixed])
def test_the_twin_is_harmless_and_the_generator_is_not(name):
    anomaly = CATALOGUE[name]
    with judge_of(f"seeded:{name}") as judge:
        (form,) = judge.forms
        judge._hold_to(anomaly)
        twin = judge._play(anomaly.twin(form))
        assert twin.divergence is None
        assert twin.history.ran_early or not anomaly.speculative
        variants = [v for v in range(anomaly.variants) if anomaly.story(form, v).fits(judge.can)]
        for seed in SEEDS:
            stories = examples(lambda d: anomaly.generate(d, form, variants, judge.can), 30, seed)
            assert any(judge._play(story, BRISK).divergence for story in stories)


@pytest.mark.parametrize(
    "fault",
    [
        "disguised-change",
        "stale-permissions",
        "stale-absence",
        "stale-listing",
        "retargeted-symlink",
        "outside-file",
        "broken-lineage",
        "stale-remote-read",
        "result-used-twice",
        "published-guess",
        "leaked-write",
        "lost-write",
        "lost-update",
        "resurrected-children",
        "commit-without-anchor",
        "rejected-suffix-kept",
    ],
)
def test_free_form_stories_find_a_fault_by_themselves_and_shrink_it(fault):
    with judge_of(f"seeded:{fault}") as judge:
        judge.can -= {"restart", "cancellation"}  # they only add waits
        finding = judge.campaign("functions", "0", 30_000)
    assert finding.verdict == "violation"
    assert len(finding.counterexample.story["steps"]) <= 6


def test_a_seed_fixes_the_stories():
    def stories(seed):
        return examples(lambda dice: free_form(dice, "functions", EVERYTHING, set(), 3), 5, seed)

    assert stories("1") == stories("1")
    assert stories("1") != stories("2")


@pytest.mark.parametrize("topic", TOPICS)
def test_free_form_stories_keep_to_what_the_runtime_does_and_promises(topic):
    dice, can = SeededDice("0"), frozenset({"commands", "drafts", "batches"})
    assert topic in free_form(dice, "commands", can, set(), 200).topics()
    story = free_form(dice, "commands", can, {topic}, 200)
    assert topic not in story.topics()
    assert story.fits(can)


def test_shrinking_leaves_only_what_the_failure_needs():
    def fails(story):
        changed = [step for step in story.everything() if isinstance(step, Change)]
        return bool(changed and story.acts(Draft) and len(story.acts(Turn)) >= 2)

    small = shrink(free_form(SeededDice("0"), "functions", EVERYTHING, set(), 30), fails)
    assert (len(small.acts(Draft)), len(small.acts(Turn))) == (1, 2)
    assert len(small.steps) <= 4


def test_shrinking_keeps_the_wait_that_makes_a_stale_clock_replay():
    def fails(story):  # as on a machine so busy that the reading is stale without the wait
        return bool(story.acts(Draft) and story.acts(Turn))

    story = CATALOGUE["stale-clock"].story("functions")
    assert shrink(story, fails) == story
