"""Cancellation, timeouts, crashes, two executors, and privacy."""

import asyncio
import concurrent.futures
import errno
import os
import signal
import subprocess
import sys
import textwrap
import threading

import pytest

from inorder import Call, Executor, MemoryStore, Outcome, Shell
from inorder._sandbox import Sandbox
from inorder_core._journal import Intent, StoreJournal, Write
from tests.executor.support import alive, asynchronous, children, eventually, until

# A child, one in its own session, and a daemon that has also lost its parent and its pipes.
TREE = """
sleep 600 & echo $! >> pids
setsid sleep 600 & echo $! >> pids
(setsid sleep 600 </dev/null >/dev/null 2>&1 & echo $! >> pids)
echo $$ >> pids; echo started; touch ready; wait; touch late
"""


def survivors(workspace):
    return [pid for pid in (workspace / "pids").read_text().split() if alive(pid)]


def test_a_timeout_ends_the_whole_tree_and_keeps_the_output(sh, workspace):
    timeout = 0.2
    while not (workspace / "ready").exists():  # On a busy machine the tree may be slow to grow.
        r = sh.run(TREE, timeout=timeout)
        timeout *= 4
    assert (r.stdout, r.exit_code, r.timed_out) == (b"started\n", -9, True)
    assert (r.outcome, "timed out" in r.reason) == (Outcome.CANCELLED, True)
    assert survivors(workspace) == []
    assert sh.run("ls").stdout == b"pids\nready\n"


@asynchronous
async def test_cancelling_ends_the_whole_tree_and_starts_nothing_more(workspace, log):
    async with Executor(workspace, log=log) as ex:
        task = asyncio.create_task(ex.run_batch([TREE, "touch second"]))
        await until((workspace / "ready").exists)
        assert len(survivors(workspace)) == 4
        task.cancel()
        await asyncio.wait([task])
        assert survivors(workspace) == []
        assert (await ex.run("ls")).stdout == b"pids\nready\n"


def test_an_interrupt_ends_the_tree_and_the_shell_goes_on(sh, workspace):
    def interrupt():
        eventually((workspace / "ready").exists)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            sh.run(TREE)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert survivors(workspace) == []
    assert sh.run("true").exit_code == 0


def test_a_server_left_in_the_background_outlives_a_later_timeout_and_the_shell(sh):
    server = int(sh.run("sleep 600 >/dev/null 2>&1 & echo $!").stdout)
    try:
        assert sh.run("sleep 600", timeout=0.05).timed_out
        sh.close()
        assert alive(server)
    finally:
        os.kill(server, signal.SIGKILL)


def test_closing_leaves_no_process_thread_or_descriptor(workspace):
    def held():
        return children(), set(threading.enumerate()), set(os.listdir("/proc/self/fd"))

    before = held()
    with concurrent.futures.ThreadPoolExecutor() as pool, Shell(workspace) as sh:
        sh.speculate("while :; do :; done")
        running = pool.submit(sh.run, TREE)
        eventually((workspace / "ready").exists)
    assert running.result().outcome is Outcome.CANCELLED
    assert survivors(workspace) == []
    eventually(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))


def test_a_command_that_kills_its_parent_is_reported(sh):
    with pytest.raises(ChildProcessError, match="outcome is unknown"):
        sh.run("kill -9 $PPID")
    assert sh.run("echo fine").stdout == b"fine\n"


def agent(script, *arguments):
    source = "import sys, inorder\n" + textwrap.dedent(script)
    return subprocess.Popen([sys.executable, "-c", source, *map(str, arguments)])


def test_a_killed_executor_takes_its_command_with_it_and_is_reported_once(workspace, log, caplog):
    with agent("inorder.Shell(sys.argv[1]).run(sys.argv[2])", workspace, TREE) as process:
        eventually((workspace / "ready").exists)
        process.kill()
    eventually(lambda: not survivors(workspace))
    with Shell(workspace, log=log) as sh:
        (recovery,) = sh.recovered
    assert recovery.outcome is Outcome.UNKNOWN
    assert "sleep 600" in recovery.description
    assert caplog.messages == [f"inorder: {recovery}."]
    assert len((workspace / "pids").read_text().split()) == 4
    assert not (workspace / "late").exists()
    with Shell(workspace) as sh:
        assert sh.recovered == ()


KILLED_IN_PROMOTION = """
    import os
    sh = inorder.Shell(sys.argv[1])
    command = "for f in a b c; do echo new > $f; done"
    sh.speculate(command)
    sh.settle()

    def die_after_first_write(event, arguments):
        if event == "os.rename" and "new" in open(sys.argv[1] + "/a").read():
            os.kill(os.getpid(), 9)

    sys.addaudithook(die_after_first_write)
    sh.run(command)
"""


@pytest.mark.parametrize("edited", [False, True])
def test_a_promotion_that_was_killed_is_finished_around_newer_edits(workspace, log, edited):
    for name in "abc":
        (workspace / name).write_text("old\n")
    assert agent(KILLED_IN_PROMOTION, workspace).wait() == -9
    assert (workspace / "c").read_text() == "old\n"
    if edited:
        (workspace / "c").write_text("mine\n")
    with Shell(workspace, log=log) as sh:
        (recovery,) = sh.recovered
        assert sh.run("ls -A; cat a b c").stdout.split() == [
            *(b"a", b"b", b"c", b"new", b"new"),
            b"mine" if edited else b"new",
        ]
    assert recovery.outcome is (Outcome.PARTIAL if edited else Outcome.RECOVERED)
    assert (str(workspace / "c") in str(recovery)) is edited


def test_a_store_is_recovered_from_its_journal(tmp_path, log):
    store = MemoryStore({"a": 0, "b": 0})
    writes = {name: Write(1, store.version(name)) for name in "ab"}
    journal = StoreJournal(tmp_path / "journal")
    journal.record(Intent(Call("both"), writes))
    journal.close()
    store.write("b", "newer")
    with Shell(None, store=store, journal=tmp_path / "journal", log=log) as sh:
        (recovery,) = sh.recovered
    assert (recovery.outcome, recovery.conflicts) == (Outcome.PARTIAL, ("b",))
    assert [store.read(name)[0] for name in "ab"] == [1, "newer"]
    with Shell(None, store=store, journal=tmp_path / "journal") as sh:
        assert sh.recovered == ()


def test_a_full_journal_stops_no_command(sh, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Sandbox, "begin_real", full)
    assert [sh.run("echo ok").stdout for _ in range(2)] == [b"ok\n"] * 2
    assert len(caplog.messages) == 1


def test_an_internal_error_leaves_nobody_waiting(sh, monkeypatch):
    monkeypatch.setattr(Sandbox, "begin_real", lambda *_: 1 / 0)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="internal error"):
            sh.run_batch(["true", "true"])


def test_two_executors_lose_none_of_each_others_appends(workspace):
    (workspace / "lines").touch()
    meeting = threading.Barrier(2, timeout=60)

    def append(name):
        with Shell(workspace) as sh:
            reused = 0
            for n in range(8):
                sh.speculate(f"echo {name}{n} >> lines")
                sh.settle()
                meeting.wait()
                reused += sh.run(f"echo {name}{n} >> lines").reused
                meeting.wait()
            return reused

    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert 0 < sum(pool.map(append, "ab")) <= 8
    lines = sorted((workspace / "lines").read_text().split())
    assert lines == [f"{name}{n}" for name in "ab" for n in range(8)]


def test_nothing_is_promoted_while_another_executor_runs_a_command(sh, workspace):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(sh.run, "touch ready; until [ -e go ]; do sleep 0.01; done")
        eventually((workspace / "ready").exists)
        with Shell(workspace) as other:
            other.speculate("echo reads", "echo writes > go")
            other.settle()
            reads, writes = other.run("echo reads"), other.run("echo writes > go")
    assert (reads.reused, writes.reused) == (True, False)
    assert "another executor" in writes.reason
    assert (other.recovered, running.result().exit_code) == ((), 0)


def test_the_log_is_private_and_holds_no_environment_value(workspace, log, monkeypatch):
    monkeypatch.setenv("INHERITED", "hunter2-inherited")
    env, command = {"GIVEN": "hunter2-given"}, "echo $INHERITED $GIVEN | tee out"
    with Shell(workspace, tools=[lambda key: key], log=log) as sh:
        sh.speculate(Call("bash", {"command": command, "env": env}))
        sh.settle()
        assert [sh.run(command, env=env).reused for _ in range(2)] == [True, False]
        sh.call(Call("<lambda>", {"key": env["GIVEN"]}))
    assert "hunter2" not in log.read_text()
    assert log.stat().st_mode & 0o777 == 0o600
