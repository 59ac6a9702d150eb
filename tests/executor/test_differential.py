import pytest

from inorder._sandbox import Promotion, Sandbox, Validation, timing
from inorder._sandbox.locks import Locks
from inorder._sandbox.timing import Landing
from tests.executor.differential import (
    BUILD,
    BUILDS,
    KERNEL,
    MAKE,
    Turn,
    Twins,
    build,
    campaign,
    edit,
    hold_lock,
    hold_record_lock,
    link_outside,
)


def test_generated_sequences_agree_with_plain_bash(tmp_path, log):
    counts = campaign(tmp_path, 100, 0, log=log)
    assert counts["reused"] > counts["calls"] / 5
    assert counts["dependency check"] > 0
    assert counts["reused with another filter"] > 0


def trusting(box, run, *_):
    return Validation(tuple(read.version for read in run.record.reads))


def forgetful(box, run, writes, due):
    return Promotion(dict.fromkeys(writes, "lost"))


@pytest.mark.parametrize(
    ("method", "fault", "command"),
    [("validate", trusting, "cat a"), ("promote", forgetful, "echo 3 > b")],
)
def test_the_comparison_catches_a_broken_executor(tmp_path, monkeypatch, method, fault, command):
    sequence = [Turn([command], "chain", "", True, (edit, "a"), False)]
    twins = Twins(tmp_path)
    with twins.shell:
        twins.check(sequence)
        monkeypatch.setattr(Sandbox, method, fault)
        with pytest.raises(AssertionError):
            twins.check(sequence)


@pytest.mark.parametrize("outsider", [None, hold_lock, hold_record_lock, link_outside, edit])
def test_what_toolchains_ask_of_the_kernel(tmp_path, outsider):
    twins = Twins(tmp_path)
    with twins.shell:
        for text in KERNEL:
            command, act = text.format(p="a", q="b", v=2), outsider and (outsider, "a")
            if not outsider or "{p}" in text:
                twins.check([Turn([command], "chain", "", True, act, False)])
    if outsider:
        assert twins.counts["dependency check"] > 0
    else:
        assert twins.counts["reused"] >= len(KERNEL) - 2, twins.counts  # not the ring or the storm


def test_the_comparison_catches_an_executor_that_ignores_locks(tmp_path, monkeypatch):
    twins = Twins(tmp_path)
    monkeypatch.setattr(Locks, "take", lambda _, reads: {r.resource: r.version for r in reads})
    with twins.shell, pytest.raises(AssertionError, match="flock"):
        twins.check([Turn(["flock -n a true"], "chain", "", True, (hold_lock, "a"), False)])


@pytest.mark.parametrize("fault", ["moves every time", "keeps every time"])
def test_the_comparison_catches_wrong_times(tmp_path, monkeypatch, fault):
    looks = next(text for text in BUILDS if "os.stat" in text).format(v=2)
    first, then, outsider = (
        (BUILD, BUILD, None) if "moves" in fault else (looks, MAKE, (build, "a"))
    )
    sequence = [Turn([first], "chain", "", True, outsider, False)]
    sequence.append(Turn([then], "none", "", False, None, False))
    twins = Twins(tmp_path)
    with twins.shell:
        twins.check(sequence)
        if "moves" in fault:
            monkeypatch.setattr(timing, "sightings", lambda trace: [])
        else:
            monkeypatch.setattr(Landing, "obstacle", lambda *_: None)
        with pytest.raises(AssertionError, match=r"make|build\.py"):
            twins.check(sequence)
