"""The executor inside programs that do things of their own."""

import asyncio
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import threading
import time

import pytest

from inorder import Caveat, Executor, Limits, Outcome, Shell
from inorder._commands import output
from inorder._sandbox import Sandbox
from inorder._sandbox.evidence import Promotion
from tests.executor.support import PATIENCE, alive, asynchronous, eventually

OLD_LIBRARY = """
import os
del os.memfd_create
def spawn(*args, spawn=os.posix_spawn, **options):
    if options.get("setsid"):
        raise NotImplementedError
    return spawn(*args, **options)
os.posix_spawn = spawn
"""
WORKS = """
with inorder.Shell(ws) as sh:
    real = sh.run("echo $(( $(cut -d' ' -f6 /proc/$$/stat) == $$ )); exit 3")
    sh.speculate("echo 2 | cat; exit 4"), sh.settle()
    early = sh.run("echo 2 | cat; exit 4")
found = real.stdout, real.exit_code, early.stdout, early.exit_code, early.reused
open(ws + "/found", "w").write(repr(found))
"""


def host(workspace, code, **options):
    code = f"import inorder, os, signal, sys, time\nws = sys.argv[1]\n{textwrap.dedent(code)}"
    return subprocess.Popen([sys.executable, "-c", code, workspace], text=True, **options)


def is_reused(sh, command="echo hi"):
    sh.speculate(command)
    sh.settle()
    return sh.run(command).reused


@pytest.mark.parametrize(
    "habit",
    [
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])",
        "import socket; socket.setdefaulttimeout(1e-6)",
        "import asyncio; loop = asyncio.new_event_loop(); asyncio.new_event_loop = lambda: loop\n"
        "os.closerange(0, 3)",
        "old library",
        "sys.executable = '/bin/false'",  # as where Python is embedded in a server
        "sys.executable = ''",
    ],
)
def test_commands_run_and_are_reused(workspace, tmp_path, habit):
    if habit == "old library":
        keeper, python = tmp_path / "keeper.py", tmp_path / "python"
        keeper.write_text(
            f"{OLD_LIBRARY}\nimport runpy, sys\n"
            "del sys.argv[:3]; runpy.run_path(sys.argv[0], run_name='__main__')"
        )
        python.write_text(f'#!/bin/sh\nexec {sys.executable} -S {keeper} "$@"\n')
        python.chmod(0o755)
        habit = f"{OLD_LIBRARY}\nsys.executable = {str(python)!r}"
    assert host(workspace, habit + WORKS).wait(PATIENCE) == 0
    assert (workspace / "found").read_text() == repr((b"1\n", 3, b"2\n", 4, True))


def test_a_signal_that_the_host_has_come_to_ignore(sh):
    sh.speculate("trap -p")
    sh.settle()
    before = signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    try:
        assert b"SIGUSR1" in sh.run("trap -p").stdout
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_a_host_that_changes_its_cores_or_its_priority(workspace):
    code = """
    import asyncio
    async def main():
        async with inorder.Executor(ws) as ex:
            ex.speculate("nproc"), await ex.settle()
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            cores = await ex.run("nproc")
            niceness = os.nice(1)
            print(int(cores.stdout), int((await ex.run("nice")).stdout) - niceness)
    asyncio.run(main())
    """
    said = host(workspace, code, stdout=subprocess.PIPE).communicate(timeout=PATIENCE)[0]
    assert said == "1 0\n"


@pytest.mark.parametrize("shift", [-(10**12), 10**12])
def test_a_host_that_fakes_the_clock(sh, monkeypatch, shift):
    """Its runs' times would not be known for readings of the clock, and would land stale."""
    assert is_reused(sh)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda real=time.time_ns: real() + shift)
        assert not is_reused(sh, "echo 1 > a")
    assert is_reused(sh, "echo 1 > a")


def test_a_timeout_ends_a_command_that_stopped_its_parent(sh):
    assert sh.run("kill -STOP $PPID; sleep 600", timeout=0.5).timed_out


def test_output_has_a_limit(workspace, monkeypatch):
    monkeypatch.setattr(output, "LIMIT", 1000)
    with Shell(workspace, limits=Limits(output=2000)) as sh:
        whole, endless = sh.run("head -c 2000 /dev/zero"), sh.run("yes")
    assert (len(whole.stdout), whole.outcome) == (2000, Outcome.COMMITTED)
    assert (endless.stdout, endless.exit_code) == (b"y\n" * 1000, -9)
    assert endless.outcome is Outcome.CANCELLED
    assert endless.reason == "its output passed the limit of 2000 bytes"


def test_output_that_does_not_fit_in_memory(workspace):
    code = """
    import resource
    with inorder.Shell(ws) as sh:
        sh.run("true")
        cap = int(open("/proc/self/statm").read().split()[0]) * 4096 + (32 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        print(sh.run("yes").reason)
        print(sh.run("echo alive").stdout)
    """
    said = host(workspace, code, stdout=subprocess.PIPE).communicate(timeout=PATIENCE)[0]
    assert said == "its output did not fit in memory\nb'alive\\n'\n"


def test_as_in_a_terminal(sh, workspace):
    sh._executor._engine.as_terminal(10)
    value = sh.call("seq 100000; seq 2 >&2").value
    assert (value.stdout, value.stderr) == (b"1\n2\n30000\n", b"1\n2\n")
    assert value._omitted == (588_885, 0)
    job = "(until [ -e go ]; do sleep .01; done; seq 100000 && touch wrote) & echo started"
    assert sh.run(job).stdout == b"started\n"
    sh.close()
    (workspace / "go").touch()
    eventually((workspace / "wrote").exists)


def test_a_host_that_was_stopped(workspace):
    code = """
    with inorder.Shell(ws) as sh:
        r = sh.run("touch on; until [ -e go ]; do sleep .01; done; touch off", timeout=2)
    print(r.exit_code, r.timed_out)
    """
    process = host(workspace, code, stdout=subprocess.PIPE)
    eventually((workspace / "on").exists)
    process.send_signal(signal.SIGSTOP)
    (workspace / "go").touch()
    eventually((workspace / "off").exists)
    time.sleep(2.2)
    process.send_signal(signal.SIGCONT)
    assert process.communicate(timeout=PATIENCE)[0] == "0 False\n"


def test_a_forked_child_keeps_nothing_alive(workspace):
    code = """
    sh = inorder.Shell(ws)
    sh.run("true")
    if not (child := os.fork()):
        sys.stdin.read(), os._exit(0)
    sh.run("echo $$ > pid; mv pid begun; sleep 600")
    """
    with host(workspace, code, stdin=subprocess.PIPE) as process:
        eventually((workspace / "begun").exists)
        process.kill()
        process.wait()
        eventually(lambda: not alive(int((workspace / "begun").read_text())))
        with Shell(workspace) as sh:
            assert [each.outcome for each in sh.recovered] == [Outcome.UNKNOWN]


def test_a_crash_just_before_the_answer_is_reported_whoever_comes_first(workspace, tmp_path):
    code = """
    from inorder._executor.driver import Driver
    sh = inorder.Shell(ws)
    sh.speculate("echo paid >> ledger"), sh.settle()
    Driver._answer = lambda *_: os._exit(9)
    sh.run("echo paid >> ledger")
    """
    assert host(workspace, code).wait(PATIENCE) == 9
    (tmp_path / "other").mkdir()
    Shell(tmp_path / "other").close()
    for expected in ([Outcome.RECOVERED], []):
        with Shell(workspace) as sh:
            assert [each.outcome for each in sh.recovered] == expected
    assert (workspace / "ledger").read_text() == "paid\n"


def test_early_runs_come_back_after_a_shortage_of_descriptors(workspace):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with Shell(workspace) as sh:
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        try:
            for _ in range(10):
                sh.speculate("true")
                sh.settle()
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        assert is_reused(sh)


def test_early_runs_come_back_with_the_scratch_folder(workspace, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("INORDER_SCRATCH", str(scratch))
    squatter = scratch / f"inorder-{os.geteuid()}"
    squatter.touch()
    with Shell(workspace) as sh:
        assert not is_reused(sh)
        squatter.unlink()
        assert is_reused(sh)
        eventually(lambda: not list(squatter.glob("*/*/[0-9]*")))
        shutil.rmtree(squatter)
        assert is_reused(sh, "echo hi > a")
    assert not list(scratch.iterdir())


@asynchronous
async def test_a_large_run_is_validated_and_promoted_off_the_loop(workspace, log, monkeypatch):
    threads = {}
    for name in ("validate", "promote"):

        def spy(*args, name=name, method=getattr(Sandbox, name)):  # noqa: B008
            threads[name] = threading.current_thread()
            return method(*args)

        monkeypatch.setattr(Sandbox, name, spy)
    command = "for n in {1..1200}; do : > $n; done"
    async with Executor(workspace, log=log) as ex:
        ex.speculate(command, "echo * | wc -w")
        await ex.settle()
        assert (await ex.run(command)).reused
        assert len(threads) == 2
        assert threading.current_thread() not in threads.values()
        assert (await ex.run("echo * | wc -w")).stdout == b"1200\n"


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("shown", ["", " | tail -1"])
@asynchronous
async def test_a_task_cancelled_while_its_writes_land_ends_after_them(
    workspace, log, monkeypatch, shown, fails
):
    landing, go, promote = threading.Event(), threading.Event(), Sandbox.promote

    def slowly(*args):
        landing.set()
        go.wait(30)
        return Promotion({}, refused="the disk is full") if fails else promote(*args)

    monkeypatch.setattr(Sandbox, "promote", slowly)
    monkeypatch.setattr("inorder._commands.early._WRITES_ON_THE_LOOP", 0)
    command = f"(touch made; seq 3){shown}"
    async with Executor(workspace, log=log) as ex:
        ex.speculate(command)
        await ex.settle()
        task = asyncio.create_task(ex.run(command))
        assert await asyncio.to_thread(landing.wait, 30)
        task.cancel()
        for _ in range(20):
            await asyncio.sleep(0)
        ended_early = task.done()
        go.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not ended_early
        assert (workspace / "made").exists() is not fails
        assert (await ex.run("echo on")).stdout == b"on\n"


@asynchronous
async def test_waiting_for_another_executor_does_not_hold_the_loop(workspace):
    async with Executor(workspace) as ex:
        with Sandbox(workspace) as other, other.exclusive():
            ticket = ex.issue("touch a")
            await asyncio.sleep(0)
            assert not (workspace / "a").exists()
            ticket.cancel()
            assert (await ticket).outcome is Outcome.CANCELLED
        assert not (workspace / "a").exists()


def test_a_run_that_slept_beside_a_background_job(sh, workspace):
    command = "read -rt 1.5 <> <(:); cat state"
    sh.run("echo down > state; (until [ -e go ]; do sleep .05; done) >/dev/null 2>&1 &")
    try:
        assert is_reused(sh, "cat state")
        sh.speculate(command)
        sh.settle()
        assert "a job in the background" in sh.run(command).reason
    finally:
        (workspace / "go").touch()
    eventually(lambda: not sh._executor._engine._space.processes.has_background_jobs())


@pytest.mark.parametrize(
    ("text", "kills"),
    [("pkill -f x", True), ("kill $(pgrep x)", True), ("kill $(cat pid)", False)],
)
def test_a_real_command_that_kills_by_name(sh, text, kills):
    """A process that handles the signal leaves no sign of it."""
    sh.speculate("awk 'BEGIN { print 1 }'")
    sh.settle()
    sh.run(f": '{text}'")
    assert ("killed its processes" in sh.run("awk 'BEGIN { print 1 }'").reason) == kills


def test_a_read_by_value_is_in_the_answer(sh):
    command = "exec 2>&-; : < /dev/tcp/127.0.0.1/$(cat port)"
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        sh.run(f"echo {unheard.getsockname()[1]} > port")
        sh.speculate(command)
        sh.settle()
        assert Caveat.BY_VALUE in sh.run(command).caveats


@pytest.mark.parametrize(("argument", "synced"), [(False, False), (None, True)])
def test_an_argument_wins_over_the_file(workspace, monkeypatch, argument, synced):
    (workspace / "inorder.toml").write_text("fsync = true\n")
    calls = []
    monkeypatch.setattr(os, "fsync", calls.append)
    with Shell(workspace, fsync=argument) as sh:
        sh.run("true")
    assert bool(calls) == synced
