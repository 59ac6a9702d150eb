"""The drafters driving the real executor and its sandbox."""

import time

import pytest

import inorder
from inorder._drafting.scheduler import Scheduler
from tests.drafting.test_streamed import chunk


def test_the_default_drafter_has_the_check_ready_after_each_edit(tmp_path):
    (tmp_path / "limit.cfg").write_text("0\n")
    (tmp_path / "check").write_text("#!/bin/sh\nseq 9000000 | tail -1 >/dev/null; cat limit.cfg\n")
    (tmp_path / "check").chmod(0o755)
    # The executor's clock jumps, so that the model seems to think for a long time.
    with inorder.Shell(tmp_path, inorder.HistoryDrafter()) as sh:
        clock, thought = sh._executor._engine._clock, []
        sh._executor._engine._clock = lambda: clock() + sum(thought)

        def run(command):
            thought.append(10)
            result = sh.run(command)
            sh.settle()
            return result

        run("echo 2 > limit.cfg")
        assert not run("./check").reused
        run("sed -i s/2/3/ limit.cfg")
        run("sed -i s/3/4/ limit.cfg")
        result = run("./check")
    assert (result.stdout, result.reused) == (b"4\n", True), result.reason


@pytest.mark.parametrize("behind", [False, True])
def test_a_call_does_not_wait_for_a_candidate_that_is_behind(tmp_path, monkeypatch, behind):
    command, offers = "seq 30000000 | tail -1", []

    class Once:
        def observe(self, step): ...

        def draft(self):
            offers.append(inorder.Draft((inorder.Call("bash", {"command": command}),), 1.0))
            return offers if len(offers) == 1 else []

    monkeypatch.setattr(Scheduler, "is_behind", lambda *arguments: behind)
    with inorder.Shell(tmp_path, Once()) as sh:
        while not sh._executor._engine._driver.candidates:
            time.sleep(0.005)
        result = sh.run(command)
    assert (result.stdout, "only just begun" in result.reason) == (b"30000000\n", behind)


def test_a_streamed_call_runs_before_the_turn_ends_and_lands_only_when_issued(tmp_path):
    def adapt(call):
        return inorder.Call("bash", {"command": call.args["line"]}) if call.tool == "sh" else None

    with inorder.Shell(tmp_path) as sh:
        stream = inorder.StreamedCalls(sh, adapt=adapt)
        stream.feed(chunk(0, "{}", "other"))
        stream.feed(chunk(1, '{"line": "echo 1 > a"}', "sh"))
        stream.feed(chunk(2, '{"line": "cat', "sh"))
        sh.settle()
        stream.feed(chunk(2, ' a"}', finish="tool_calls"))
        sh.settle()
        assert not (tmp_path / "a").exists()
        results = [sh.run("echo 1 > a"), sh.run("cat a")]
    assert [(r.stdout, r.reused) for r in results] == [(b"", True), (b"1\n", True)]
