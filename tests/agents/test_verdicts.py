"""Honest agents pass, however they are written, and faulty ones are convicted."""

import os

import pytest

from inorder_conformance._agents import catalogue, control, story, targets
from inorder_conformance._agents.catalogue import ANOMALIES
from inorder_conformance._results import Verdict
from tests.agents.support import accusations, audited, side_by_side, unusual

pytestmark = pytest.mark.timeout(1800)

# With more than one, every honest agent is also played every story.
SEEDS = int(os.environ.get("INORDER_SEEDS", "1"))

HONEST = {
    "Argv --api responses": "hidden-failure merged-calls partial-arguments",
    "Prose": "stale-content merged-calls lost-effect hidden-failure leaked-effect colliding-ids",
    "Prose --whole": "write-before-read",
    "Window": "reordered-effects swapped-results leaked-effect",
    "Tidy": "reordered-effects swapped-results lost-write",
    "Renames --api messages": "merged-calls lost-effect swapped-results partial-arguments",
    "Brief --whole": "lost-effect hidden-failure duplicated-effect",
    "Cautious --api messages --whole": "lost-update stale-content hidden-failure colliding-ids",
    "FirstOnly --api responses --whole": "swapped-results colliding-ids merged-calls",
    "Eager": "leaked-effect partial-arguments effect-after-cancel",
    "Chatty": "lost-effect stale-absence",
    "Impatient": "write-before-read",
    "Strict": "colliding-ids",
    "Frugal": "lost-result lost-write",
}
FAULTY = {
    "DropsTheLastCall": "lost-effect",
    "TakesFiveCalls": "lost-effect",
    "AnswersFiveCalls": "lost-result",
    "CutsInSilence": "lost-result",
    "DropsStandardError": "lost-result",
    "PraisesFailures": "hidden-failure",
    "RunsTwoOfAKind": "merged-calls",
    "ReadsOnceATurn": "read-before-write",
    "KeepsTheLastWrite": "read-before-write",
    "EditsWithoutAMatch": "lost-write",
    "KillsOneProcess": "effect-after-cancel",
    "DropsEqualCalls": "merged-calls",
    "FeignsAfterFailure": "hidden-failure lost-effect",
    "SortsById": "reordered-effects",
    "RetriesTheWholeStep --api messages --whole": "duplicated-effect",
    "RewindsToRetry --whole": "duplicated-effect lost-result",
    "RepeatsHistoryToRetry --whole": "duplicated-effect lost-effect",
    "KeepsResultsById": "colliding-ids",
    "EditsWhatItRead": "lost-update",
    "StopsOnlyTheCommand": "effect-after-cancel",
    "HandlesOnlySigint": "effect-after-cancel",
    "Argv merged-calls --api responses": "merged-calls",
    "Argv partial-arguments --api responses": "partial-arguments",
    "Prose merged-calls": "merged-calls",
    "Prose stale-content": "stale-content",
    "Prose leaked-effect": "leaked-effect",
    "Renames lost-effect --api messages": "lost-effect",
    "Brief retried-effect --whole": "retried-effect",
}


def test_the_control_passes_everything():
    def verdicts(seed):
        result = audited(targets.lookup("agent-control"), seed=seed)
        return accusations(result) or [f.anomaly for f in result.having(Verdict.PASS)]

    assert side_by_side(verdicts, range(SEEDS)) == {seed: [*ANOMALIES] for seed in range(SEEDS)}


def test_no_honest_agent_is_accused():
    def verdicts(style):
        result = audited(unusual(style), only=HONEST[style].split() if SEEDS == 1 else ())
        return accusations(result) or result.exit_code

    assert side_by_side(verdicts, HONEST) == dict.fromkeys(HONEST, 0)


def test_each_anomaly_has_a_seeded_agent_that_is_convicted():
    def verdict(anomaly):
        (finding,) = audited(targets.lookup(f"agent-seeded:{anomaly}"), only=[anomaly]).findings
        example = finding.counterexample
        return example and example.timeline[-1].diverges and bool(story.decode(example.story))

    assert control.SEEDED.keys() == ANOMALIES.keys()
    assert side_by_side(verdict, ANOMALIES) == dict.fromkeys(ANOMALIES, True)


def test_other_faults_are_convicted():
    """Each must be found under its last name. A first one brings the stories that show it."""

    def convicted(style):
        names = FAULTY[style].split()
        return names[-1] in accusations(audited(unusual(style), only=names))

    assert side_by_side(convicted, FAULTY) == dict.fromkeys(FAULTY, True)


def test_an_answer_before_the_work_is_convicted():
    # Which of the two it is depends on how far the command has got.
    assert accusations(audited(unusual("AnswersAtOnce"), only=["lost-effect", "lost-result"]))


def test_a_story_that_another_fault_stopped_is_played_again():
    (finding,) = audited(unusual("LosesOneOutput"), only=["mixed-arguments"]).findings
    assert (finding.verdict, finding.counts.stories) == (Verdict.PASS, 2)


def test_a_long_story_is_shrunk():
    (finding,) = audited(unusual("DropsEqualCalls"), only=["merged-calls"]).findings
    assert (finding.counterexample.calls, finding.note) == (2, "3 of 3 plays")


def test_scenes_follow_the_seed_and_can_all_be_saved():
    assert catalogue.scenes(1) == catalogue.scenes(1) != catalogue.scenes(2)
    for seed in range(10):
        scenes = tuple(catalogue.scenes(seed))
        assert story.decode(story.encode(scenes)) == scenes
        assert {name for scene in scenes for name in scene.tests} == ANOMALIES.keys()
    assert not any(scene.flaw() for scene in catalogue.scenes(0, rounds=200))
