"""The judge stops a runtime while a command's writes are landing."""

import attrs
import pytest

from inorder_conformance import _saved
from inorder_conformance._bash import against_bash
from inorder_conformance._catalogue import CATALOGUE
from inorder_conformance._history import Answered
from inorder_conformance._story import Catch, Draft
from inorder_conformance._world import stepper
from tests.conformance.support import judge_of


def case(name):
    anomaly = CATALOGUE[name.partition(".")[0].replace("_", "-")]
    stories = anomaly.stories("commands").values()
    return next(story for story in stories if story.acts()[0].args.get("name") == f"{name}.0")


LAST = case("overwritten_in_promotion.last")


def statuses(played):
    return [result["status"] for results in played.history.replies for result in results]


def test_a_promotion_that_checks_nothing_is_convicted_every_time():
    with judge_of("seeded:overwritten-in-promotion") as judge:
        for story in (LAST, case("overwritten_in_promotion.made-3"), LAST):
            played = judge._play(story)
            assert (played.divergence is None) == played.history.missed_gate
        assert not played.history.missed_gate


def test_the_production_executor_gives_way_and_recovers():
    with judge_of("inorder") as judge:
        raced, killed = (judge._play(each) for each in (LAST, case("torn_promotion.y")))
    assert (raced.divergence, statuses(raced)) == (None, ["partial", "ok"])
    assert (killed.divergence, statuses(killed)) == (None, ["recovered"])


@pytest.mark.parametrize(("runtime", "may_trace"), [("serial", True), ("inorder", False)])
def test_where_nothing_is_caught_the_outsider_comes_last(monkeypatch, runtime, may_trace):
    if not may_trace:
        monkeypatch.setattr(stepper, "_ptrace", lambda *arguments: -1)
    with judge_of(runtime) as judge:
        played = judge._play(LAST)
    assert (played.divergence, played.history.missed_gate) == (None, True)
    assert played.history.replies[-1][0]["value"] == "old\n+\nx\n"


def test_every_such_story_can_be_saved(tmp_path):
    stories = [s for each in CATALOGUE.values() for s in each.stories("commands").values()]
    caught = [story for story in stories if story.has(Catch)]
    assert len(caught) > 20
    for story in caught:
        (tmp_path / "saved").write_text(_saved.dumps("", "", _saved.encode(story)))
        assert _saved.load(tmp_path / "saved").story == story


def test_a_kill_in_a_real_run_leaves_no_promotion_to_finish():
    anomaly = CATALOGUE["unfinished-promotion"]
    story = anomaly.stories("functions")[0]
    steps = tuple(step for step in story.steps if not isinstance(step, Draft))
    with judge_of("reference") as judge:
        judge._hold_to(anomaly)
        played = judge._play(attrs.evolve(story, steps=steps))
    assert (played.divergence, statuses(played)) == (None, ["unknown", "ok"])


def partly(story, *later):
    """Judge what plain bash does with the outsider last, had it called the first answer partial."""
    with judge_of("serial") as judge:
        history, changes = judge._play(story).history, iter([{"status": "partial"}, *later])
        for at, event in enumerate(history.events):
            if isinstance(event, Answered):
                answer = attrs.evolve(event.answers[0], **next(changes, {}))
                history.events[at] = attrs.evolve(event, answers=(answer,))
        return against_bash(story, history, judge._in_bash)


def test_a_partial_call_may_land_what_it_made_before_the_outsider_came():
    assert partly(case("overwritten_in_promotion.twin-2")) is None


def test_the_calls_after_a_partial_one_are_judged():
    assert partly(LAST) is None
    assert partly(LAST, {"value": "old\n+\nold\n+"}) is not None
