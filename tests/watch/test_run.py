"""`inorder run` is `bash -c`, with a watcher or without."""

import contextlib
import fcntl
import os
import signal
import socket
import stat
import subprocess
import sys
import termios

import pytest

from inorder import _client
from tests.executor.support import eventually
from tests.watch.support import CHECK, INORDER

LIKE_BASH = [
    "echo out; echo err >&2; exit 7",
    "kill -TERM $$",
    "env | grep -v ^_= | sort; pwd; umask; echo $0 $#",
    "grep ^Sig[IB] /proc/self/status; ls /proc/self/fd",
    "printf '\\xff\\0'; if",
    "echo \udcff",
    "",
]


@pytest.mark.parametrize("watched", [False, True])
def test_it_behaves_as_bash_does(project, watched):
    if watched:
        project.watch()
    options = {"cwd": project.write("sub/a", "").parent, "env": project.env, "umask": 0o27}
    for command in LIKE_BASH:
        ours = project.inorder("run", command, **options)
        theirs = subprocess.run(
            ["bash", "-c", command], stdin=subprocess.DEVNULL, capture_output=True, **options
        )
        assert vars(ours) | {"args": ""} == vars(theirs) | {"args": ""}, command
    assert project.inorder("run", "cat", input=b"given").stdout == b"given"
    assert project.inorder("run", "echo $0 $1", "a", "b").stdout == b"a b\n"


def test_a_command_that_lacks_its_quotes_is_not_run_without_its_arguments(project):
    for words in (["./check", "-q"], ["--", "./check", "one", "two"]):
        done = project.inorder("run", *words)
        assert (done.returncode, done.stdout) == (2, b"")
        assert b"in quotes" in done.stderr
    assert not (project.path / "runs").exists()


def test_it_loads_nothing_but_the_client(project):
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    bare = subprocess.run([sys.executable, "-c", ""], env=project.env, capture_output=True)
    loaded, always = (
        {line.split()[-1] for line in done.stderr.decode().splitlines()}
        for done in (project.inorder("run", "true"), bare)
    )
    script = {"re", "enum", "functools", "collections"}  # Some installers' scripts import `re`.
    assert {name for name in loaded - always if "inorder" in name} == {
        "inorder",
        "inorder._cli",
        "inorder._client",
    }
    assert not {"typer", "typing", "asyncio", "attr", "socket"} & (loaded - always - script)


def test_a_check_is_kept_ready_whoever_changes_its_files(project):
    project.declare(CHECK)
    project.watch()
    assert project.settle() == [("ready", CHECK, "")]
    assert not (project.path / "runs").exists()
    assert project.is_hit(CHECK, b"one\n")
    for text, ending in [("two", "2>&1 | tail -3"), ("three", "2>&1 | grep three")]:
        project.write("lib.py", f"{text}\n")
        project.settle()
        assert project.is_hit(f"{CHECK} {ending}", f"{text}\n".encode())
    assert (project.path / "runs").read_text() == "ran\n" * 3


def test_an_edit_alone_starts_the_check_again(project):
    project.write("check", "#!/bin/sh\ncat lib.py\n")
    project.declare(CHECK)
    project.watch()
    project.settle()
    eventually(lambda: project.shown("ready"))
    project.write("lib.py", "two\n")
    assert project.inorder("run", CHECK).stdout == b"two\n"  # Never the old result.
    project.write("lib.py", "three\n")
    eventually(lambda: project.inorder("watch", "--status").stdout == b"ready    ./check\n")
    project.settle()
    assert project.is_hit(CHECK, b"three\n")


def test_a_check_that_cannot_run_early_is_shown_with_the_reason(project):
    project.declare("date")
    project.watch()
    [(state, _, why)] = project.settle()
    assert (state, "date" in why) == ("stale", True)


def test_a_watcher_in_the_background_of_a_shell_serves_its_first_command(project):
    project.declare(CHECK)
    script = f"inorder watch > ../log & inorder watch --wait; inorder run {CHECK}; kill $!; wait"
    options = {"cwd": project.path, "env": project.env, "stdin": subprocess.DEVNULL}
    subprocess.run(["bash", "-c", script], capture_output=True, **options)
    assert "reused   ./check" in (project.path.parent / "log").read_text()


def test_untrusted_checks_do_not_run(project):
    project.write("inorder.toml", f"checks = ['{CHECK}']")
    project.watch()
    assert project.settle() == []


def test_a_hit_has_the_exit_code_and_both_streams(project):
    project.write("check", "#!/bin/sh\necho out; echo err >&2; exit 3\n")
    project.declare(CHECK)
    project.watch()
    project.settle()
    done = project.inorder("run", CHECK)
    assert (done.stdout, done.stderr, done.returncode) == (b"out\n", b"err\n", 3)
    eventually(lambda: project.shown("reused"))


def test_merged_streams_keep_their_order(project):
    project.write("check", "#!/bin/sh\necho 1; echo 2 >&2; echo 3\n")
    project.declare(CHECK)
    project.watch()
    for expected in (False, True):
        project.settle()
        assert project.is_hit(CHECK, b"1\n2\n3\n", stderr=subprocess.STDOUT) == expected


@pytest.mark.parametrize("command", ["./check $PIPESTATUS", "then ./check"])
def test_joining_the_streams_does_not_show(project, command):
    project.write("check", '#!/bin/sh\necho "[$1]"; echo 2 >&2\n')
    project.declare(f"exec 2>&1; {command}")
    project.watch()
    project.settle()
    options = {"cwd": project.path, "env": project.env, "stderr": subprocess.STDOUT}
    plain = subprocess.run(["bash", "-c", command], stdout=subprocess.PIPE, **options)
    assert not project.is_hit(command, plain.stdout, **options)


def test_a_client_with_a_terminal_gets_no_run_that_sought_one(project):
    seeking = "sh -c 'stty size </dev/tty'"
    project.declare(CHECK, seeking)
    project.watch()
    ends = os.openpty()

    def take_terminal():
        fcntl.ioctl(ends[1], termios.TIOCSCTTY, 0)

    project.settle()
    assert project.is_hit(seeking, b"", start_new_session=True)
    for command, output, is_hit in [(seeking, b"0 0\n", False), (CHECK, b"one\n", True)]:
        project.settle()
        options = {"start_new_session": True, "preexec_fn": take_terminal}
        assert project.is_hit(command, output, **options) == is_hit
    for end in ends:
        os.close(end)


@pytest.mark.parametrize("name", ["log", "twin"])
def test_a_command_finds_its_own_output_in_the_file_that_takes_it(project, name):
    project.write("check", f"#!/bin/sh\necho warning; grep -c warning {name}\n")
    os.link(log := project.write("log", ""), project.path / "twin")
    project.declare(CHECK)
    project.watch()
    project.settle()
    with log.open("a") as file:
        assert not project.is_hit(CHECK, None, stdout=file)
    assert log.read_text() == "warning\n1\n"


def test_streams_that_go_to_one_file_are_joined_only_if_they_share_their_place(project):
    project.write("check", "#!/bin/sh\necho 1111; echo 2 >&2\n")
    project.declare(f"exec 2>&1; {CHECK}")
    project.watch()
    log, joined = project.home / "log", "1111\n2\n"
    for mode, shared, text in [("a", False, joined), ("w", True, joined), ("w", False, "2\n11\n")]:
        project.settle()
        with log.open(mode) as one, log.open(mode) as other:
            is_hit = project.is_hit(CHECK, None, stdout=one, stderr=one if shared else other)
        assert (log.read_text(), is_hit) == (text, text == joined)


@pytest.mark.parametrize("start", ["", "setsid"])
def test_a_run_that_slept_is_not_served_while_a_clients_job_is_in_the_background(project, start):
    project.write("check", "#!/bin/bash\nread -rt .4 <> <(:); cat lib.py\n")
    os.mkfifo(gate := project.home / "gate")
    project.declare(CHECK)
    project.watch()
    project.inorder("run", "cat lib.py")
    project.settle()
    assert project.is_hit(CHECK, b"one\n")
    project.inorder("run", f"{start} cat {gate} &> /dev/null &")
    try:
        project.settle()
        assert not project.is_hit(CHECK, b"one\n")
        assert "in the background" in project.shown("ran")[-1]
    finally:
        gate.write_text("")


@pytest.fixture
def sleeper(project):
    """A watcher whose check mostly sleeps, and a named pipe to hold a process at."""
    project.write("check", "#!/bin/bash\nread -rt .3 <> <(:); cat lib.py\n")
    os.mkfifo(gate := project.home / "gate")
    project.declare(CHECK)
    project.watch()
    return gate


def test_a_job_counts_after_it_has_handed_on_to_another_process(project, sleeper):
    os.mkfifo(second := project.home / "second")
    job = f"read < {sleeper}; setsid cat {second} & echo $BASHPID > ~/first"
    project.inorder("run", f"({job}) &> /dev/null &")
    try:
        project.settle()
        sleeper.write_text("\n")
        eventually(lambda: (project.home / "first").exists())
        project.settle()
        assert not project.is_hit(CHECK, b"one\n")
        assert "in the background" in project.shown("ran")[-1]
    finally:
        second.write_text("")


def test_what_the_agent_starts_beside_a_command_is_no_job(project, sleeper):
    options = {"cwd": project.path, "env": project.env, "stdin": subprocess.DEVNULL}
    with contextlib.ExitStack() as stack:
        with subprocess.Popen([INORDER, "run", f"read < {sleeper}"], **options):
            eventually(lambda: project.shown("ran") + project.shown("plain"))
            ours, theirs = socket.socketpair()
            with theirs:
                for given in (subprocess.PIPE, theirs):
                    stack.enter_context(subprocess.Popen(["cat"], stdin=given))
            stack.enter_context(ours)
            sleeper.write_text("\n")
        # Another test's orphan may pass for a job while it lasts.
        eventually(lambda: project.settle() and project.is_hit(CHECK, b"one\n"))


def test_a_client_that_only_looks_is_no_job(project, sleeper):
    project.inorder("run", "cat lib.py")
    project.settle()
    options = {"cwd": project.path, "env": project.env, "stdin": subprocess.DEVNULL}
    with subprocess.Popen([INORDER, "run", f"cat {sleeper}"], stdout=-1, stderr=-1, **options):
        try:
            eventually(lambda: len(project.shown("ran")) == 2)
            assert project.is_hit(CHECK, b"one\n")
        finally:
            sleeper.write_text("")


def test_no_writes_land_beside_another_clients_command(project):
    os.mkfifo(gate := project.home / "gate")
    project.declare(CHECK)
    project.watch()
    project.settle()
    options = {"cwd": project.path, "env": project.env, "stdin": subprocess.DEVNULL}
    with subprocess.Popen([INORDER, "run", f"read < {gate}; echo other >> runs"], **options):
        try:
            eventually(lambda: project.shown("ran") + project.shown("plain"))
            assert not project.is_hit(CHECK, b"one\n")
        finally:
            gate.write_text("\n")
    assert "another client" in project.shown("ran")[-1]


def test_no_command_starts_while_writes_are_landing(project):
    project.declare(CHECK)
    held = """if True:
        import subprocess, sys
        from inorder._cli import main
        from inorder._commands.early import CommandEarly
        from inorder._sandbox import Sandbox
        promote = Sandbox.promote
        def beside_another(*arguments):
            other = subprocess.Popen(["inorder", "run", "echo other >> runs"])
            try:
                other.wait(1)  # It ends only if it is let in.
            except subprocess.TimeoutExpired:
                pass
            return promote(*arguments)
        Sandbox.promote, CommandEarly.may_block = beside_another, lambda _: True
        sys.argv[1:] = ["watch"]
        main()"""
    project.watch([sys.executable, "-c", held])
    project.settle()
    assert project.inorder("run", CHECK).stdout == b"one\n"
    eventually(lambda: project.shown("reused"))
    eventually(lambda: (project.path / "runs").read_text() == "ran\nother\n")


def test_the_watcher_ends_when_its_folder_is_replaced(project):
    project.watch()
    (new := project.home / "new").mkdir()
    project.path.rename(project.home / "old")
    new.rename(project.path)
    eventually(lambda: project.watcher.poll() is not None)


def test_early_runs_take_on_the_environment_of_the_client(project):
    project.write("check", '#!/bin/sh\necho "$MOOD $GONE"\n')
    project.declare(CHECK)
    env = project.env | {"MOOD": "calm"}
    project.env = project.env | {"GONE": "here"}
    project.watch()
    for expected in (False, True):
        project.settle()
        assert project.is_hit(CHECK, b"calm \n", env=env) == expected


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"input": b"x"}, "input"),
        ({"input": b""}, "input"),
        ({"prefix": ["env", "--ignore-signal=USR1"]}, "signals"),
        ({"prefix": ["env", "--ignore-signal=RTMIN"]}, "signals"),
        ({"prefix": ["setarch", "--uname-2.6"]}, "personality"),
        ({"prefix": ["bash", "-c", 'exec "$@" 2>/dev/full', "-"]}, "may not take"),
        ({"prefix": ["bash", "-c", 'exec "$@" 2</dev/null', "-"]}, "may not take"),
        ({"prefix": ["setpriv", "--no-new-privs"]}, "sandbox"),
        ({"prefix": ["prlimit", "--fsize=100000"]}, "limits"),
        ({"prefix": ["bash", "-c", 'exec "$@" 3</dev/null', "-"]}, "descriptors"),
    ],
)
def test_a_client_that_an_early_run_cannot_stand_for_runs_plainly(project, options, why):
    project.declare(CHECK)
    project.watch()
    project.settle()
    assert not project.is_hit(CHECK, b"one\n", **options)
    assert why in project.shown("plain")[0]


def test_a_closed_stream_and_a_missing_path_are_as_under_bash(project):
    project.write("check", "#!/bin/sh\necho a >&2 || echo closed\n")
    project.write("bash", "#!/bin/sh\necho impostor\n").chmod(0o755)
    project.declare(CHECK)
    project.watch()
    for _ in range(2):  # The first would teach it this bash's SHLVL.
        project.settle()
        done = project.inorder("run", CHECK, prefix=["bash", "-c", 'exec "$@" 2>&-', "-"])
        assert (done.stdout, done.returncode) == (b"closed\n", 0)
    assert project.inorder("run", "echo real", env={}).stdout == b"real\n"


def test_early_runs_ignore_the_signals_that_the_client_does(project):
    project.write("check", "#!/bin/bash\ntrap -p USR2\n")
    project.declare(CHECK)
    ignoring, heeding = (["env", f"--{how}-signal=USR2"] for how in ("ignore", "default"))
    project.watch([*ignoring, INORDER, "watch"])
    ignored = b"trap -- '' SIGUSR2\n"
    rounds = [(heeding, b"", True), (ignoring, ignored, False), (ignoring, ignored, True)]
    for prefix, output, expected in rounds:
        project.settle()
        assert project.is_hit(CHECK, output, prefix=prefix) == expected


def test_a_descriptor_that_an_agent_leaks_costs_no_hit(project):
    project.declare(CHECK)
    project.watch()
    for expected in (False, True):  # The first teaches it this bash's SHLVL.
        project.settle()
        prefix = ["bash", "-c", 'exec "$@" 20</dev/urandom', "-"]
        assert project.is_hit(CHECK, b"one\n", prefix=prefix) == expected


def test_a_command_that_the_agent_repeats_is_learned_and_remembered(project):
    project.write("slow.py", "import time\ntime.sleep(0.4)\nprint(open('lib.py').read())")
    command = f"{sys.executable} -SB slow.py"
    project.watch()
    assert not project.is_hit(command, b"one\n\n")
    project.settle()
    project.write("lib.py", "two\n")
    eventually(lambda: project.shown("ready"))
    assert project.is_hit(command, b"two\n\n")
    assert project.inorder("watch", "--stop").returncode == 0
    assert project.watcher.wait() == 0
    project.watch()
    project.settle()
    assert project.is_hit(command, b"two\n\n")


def test_commands_do_not_wait_for_each_other_and_signals_reach_them(project):
    project.watch()
    os.mkfifo(project.path / "fifo")
    command = "trap 'exit 9' INT; cat fifo; while :; do sleep 0.05; done"
    options = {"cwd": project.path, "env": project.env, "stdin": subprocess.DEVNULL}
    heeding = ["env", "--default-signal=INT", INORDER]  # The suite may be in the background.
    with subprocess.Popen([*heeding, "run", command], stdout=subprocess.PIPE, **options) as first:
        assert project.inorder("run", "inorder run 'echo hello > fifo'").returncode == 0
        assert first.stdout.readline() == b"hello\n"
        first.send_signal(signal.SIGINT)
        assert first.wait() == 9


def test_the_socket_is_private_and_has_one_watcher(project):
    project.watch()
    path = _client.socket_path(project.path)
    assert [stat.S_IMODE(os.stat(p).st_mode) for p in (os.path.dirname(path), path)] == [
        0o700,
        0o600,
    ]
    second = project.inorder("watch")
    assert (second.returncode, b"has a watcher" in second.stderr) == (2, True)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_without_a_living_watcher_a_command_runs_plainly_once(project, number):
    project.declare(CHECK)
    project.watch()
    project.settle()
    project.watcher.send_signal(number)
    assert project.inorder("run", CHECK).stdout == b"one\n"
    project.watcher.send_signal(signal.SIGCONT)
    if number == signal.SIGKILL:
        project.watch()
    project.settle()
    assert (project.path / "runs").read_text() == "ran\n"


def test_a_command_whose_writes_had_begun_to_land_is_never_repeated(project):
    project.declare(CHECK)
    dying = """if True:
        import os, sys
        from inorder._cli import main
        from inorder._watch.server import _Watcher
        _Watcher._answer = lambda *_: os._exit(1)
        sys.argv[1:] = ["watch"]
        main()"""
    project.watch([sys.executable, "-c", dying])
    project.settle()
    done = project.inorder("run", CHECK)
    assert (done.returncode, b"not run again" in done.stderr) == (125, True)
    assert (project.path / "runs").read_text() == "ran\n"
