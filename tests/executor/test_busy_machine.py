"""A candidate must not make the agent wait longer than a real run would."""

import os
import sys
import time

import pytest

from inorder import Shell
from inorder._commands import race
from inorder._commands.early import CommandEarly
from inorder._executor.work import Ending
from inorder._sandbox import Sandbox
from inorder._sandbox.progress import Progress
from tests.executor.support import eventually, notes

ASLEEP = f"{sys.executable} -SBc 'import time; time.sleep(60)'"


def descendants(pid):
    with open(f"/proc/{pid}/task/{pid}/children") as file:
        children = list(map(int, file.read().split()))
    return [pid, *(each for child in children for each in descendants(child))]


def test_a_hurried_run_gets_its_priority_back_or_is_known_to_lack_it(workspace):
    ours = os.getpriority(os.PRIO_PROCESS, 0)
    with Sandbox(workspace) as box:
        run = box.launch(ASLEEP, cwd=workspace, env=dict(os.environ), umask=0o22, name=1)
        eventually(lambda: run._helper and len(descendants(run._helper.pid)) > 2)

        def priorities():
            return {os.getpriority(os.PRIO_PROCESS, pid) for pid in descendants(run._helper.pid)}

        assert priorities() == {min(19, ours + 5)}
        run.hurry()
        assert run.meter.outranked == (priorities() != {ours})


def test_a_stopped_draft_is_charged_the_cpu_that_it_used(sh, log):
    sh.speculate(ASLEEP)
    [early] = sh._executor._engine._driver.candidates.values()
    eventually(lambda: early._run.meter.progress.elapsed > 1)
    sh.close()
    [note] = notes(log, "candidate")
    assert note["cpu"] < (note["ended"] - note["started"]) / 2


@pytest.mark.parametrize(
    ("now", "work", "outranked", "losing"),
    [
        (Progress(1, work=0.1, active=1, queued=0.85), 1.3, False, True),
        (Progress(1, work=0.4, active=1, queued=0.55), 1.3, False, False),  # a real run's share
        (Progress(1, work=0.1, active=0.1, queued=0), 1.3, False, False),  # it sleeps
        (Progress(1, work=0.1, active=1, queued=0), 1.3, False, False),  # nobody is in its way
        (Progress(9, work=1.25, active=9, queued=7), 1.3, False, False),  # nearly done
        (Progress(1, work=0.1, active=1, queued=0.85), None, False, False),
        (Progress(1, work=0.1, active=1, queued=0.85), None, True, True),
        (Progress(3, work=0.1, active=3, queued=2.8), None, False, True),
    ],
)
def test_a_starved_candidate_loses_to_a_real_run(now, work, outranked, losing):
    assert race.is_losing(Progress(), now, work, 2.5, outranked=outranked) == losing


@pytest.mark.parametrize(
    ("share", "patience", "reused"), [(1, 0.5, True), (0, 0.5, False), (1, 0.02, False)]
)
def test_the_head_waits_longer_for_a_run_that_computes(
    workspace, monkeypatch, share, patience, reused
):
    monkeypatch.setattr(race, "is_losing", lambda *_, **__: False)
    monkeypatch.setattr(CommandEarly, "cpu", lambda _: share * time.monotonic())
    command = f"{sys.executable} -SBc 'import time; time.sleep(1.5)'"
    with Shell(workspace, patience=patience) as sh:
        sh.speculate(command)
        result = sh.run(command)
    assert (result.reused, "stopped waiting" in result.reason) == (reused, not reused)


def test_a_losing_candidate_gives_way(sh, monkeypatch):
    monkeypatch.setattr(race, "is_losing", lambda *_, **__: True)
    command = f"{sys.executable} -SBc 'import time; time.sleep(0.5); print(1)'"
    result = sh.run_batch(["true", command])[1]
    assert (result.stdout, result.reused) == (b"1\n", False)
    assert "the machine is busy" in result.reason


def test_time_in_the_queue_is_not_time_saved():
    early = Ending(seconds=11.9, overhead=0.2)
    progress = Progress(11.9, work=1.3, active=11.9, queued=10.4)

    def real(crowding):
        return early.seconds - race.against_real_run(early, progress, crowding).overhead

    assert (real(1), real(2.7)) == pytest.approx((1.3, 3.51))
