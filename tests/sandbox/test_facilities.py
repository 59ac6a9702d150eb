"""Facilities that are opened and hardly used, and signals that cannot interrupt."""

import os

import pytest

from inorder._sandbox import run as run_module
from inorder._sandbox.trace import Trace


def test_a_ring_that_only_batches_epoll(lab):
    assert lab.matches_bash("probe ring epoll")[0] == (b"0\n", b"", 0)


@pytest.mark.parametrize(
    ("use", "reason"),
    [
        ("open", "io_uring for operation 18"),
        ("read", "io_uring for operation 22"),
        ("early", "not ready"),
        ("poller", "io_uring with flags 0x2"),
        ("register", "registered something"),
    ],
)
def test_any_other_use_of_a_ring_is_a_barrier(lab, use, reason):
    lab.given("echo 1 > a")
    assert lab.real(f"probe ring {use}")[2] == 0
    assert reason in lab.refused(f"probe ring {use}")


def test_a_group_of_watches_is_free_until_it_watches(lab):
    lab.matches_bash("probe watch nothing")
    assert "watched a file" in lab.refused("probe watch fanotify")
    assert "watched a file" in lab.refused("probe watch inotify")


def gaps_of(lab, command):
    traces, parse = [], Trace.parse
    run_module.Trace.parse = lambda report: traces.append(parse(report)) or traces[-1]
    record = lab.start(command).record
    return record, len(traces[-1].tagged("gap"))


@pytest.mark.parametrize("signal", ["alarm", "urgent"])
def test_a_signal_whose_handler_restarts_calls_is_harmless(lab, signal):
    for _ in range(50):  # until a call is really withdrawn
        record, gaps = gaps_of(lab, f"probe storm {signal} restart")
        assert (record.reasons, record.stdout) == ((), b"0\n")
        if gaps:
            return
    pytest.fail("no signal came at the right moment")


@pytest.mark.parametrize("signal", ["alarm", "urgent", "realtime"])
def test_a_signal_whose_handler_does_not_spoils_the_run(lab, signal):
    record = lab.start(f"probe storm {signal} interrupt").record
    assert record.reasons == ("a signal interrupted a traced system call",)


def test_a_worker_that_dies_in_its_handler_sees_no_call_fail(lab):
    for _ in range(50):
        record, gaps = gaps_of(lab, "probe worker dies")
        assert (record.reasons, record.stdout) == ((), b"0\n")
        if gaps:
            return
    pytest.fail("no signal came at the right moment")


@pytest.mark.parametrize("how", ["survives", "later"])
def test_a_worker_whose_handler_returns_does(lab, how):
    record = lab.start(f"probe worker {how}").record
    assert record.reasons == ("a signal interrupted a traced system call",)


def test_a_signal_to_a_child_that_has_ended(lab):
    """Its id may be that of a process outside, which is a barrier."""
    command = "set -m; : & p=$(jobs -p); wait; kill -0 -- -$p 2>&- || kill -0 $p 2>&-; echo $?"
    records = (lab.start(command).record for _ in range(50))
    assert next(record for record in records if not record.reasons).stdout == b"1\n"
    assert "outside the sandbox" in lab.refused(f"kill -0 -- -{os.getpgrp()}")


def test_the_first_process_is_no_orphan(lab):
    assert lab.matches_bash("exec python -Sc 'import os; print(os.getppid() > 1)'")
