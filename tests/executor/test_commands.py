"""Commands through `Shell`: reuse, and the reasons for a miss."""

import logging
import os
import resource
import subprocess

import pytest

from inorder import Call, Caveat, Outcome, Service, Shell
from inorder._sandbox import Sandbox
from tests.executor.support import eventually, notes
from tests.executor.test_drafting import Always

WAIT_FOR_GO = "until [ -e go ]; do :; done"


def drafted(sh, *commands):
    sh.speculate(*commands)
    sh.settle()


def test_a_chain_is_hidden_until_each_call_is_issued(sh, workspace):
    (workspace / "x").write_text("a\n")
    drafted(sh, "sed -i s/a/b/ x", "cat x; echo oops >&2; exit 3")
    assert (workspace / "x").read_text() == "a\n"
    assert sh.run("sed -i s/a/b/ x").reused
    assert (workspace / "x").read_text() == "b\n"
    r = sh.run("cat x; echo oops >&2; exit 3")
    assert (r.stdout, r.stderr, r.exit_code, r.reused) == (b"b\n", b"oops\n", 3, True)


def test_a_link_of_a_chain_is_not_reused_without_the_one_before(sh, workspace):
    (workspace / "x").write_text("old")
    drafted(sh, "echo new > x", "cat x")
    r = sh.run("cat x")
    assert (r.stdout, r.reused) == (b"old", False)
    assert "`x`" in r.reason


def test_one_execution_answers_one_call(sh, workspace):
    drafted(sh, "echo line >> x")
    assert [sh.run("echo line >> x").reused for _ in range(2)] == [True, False]
    assert (workspace / "x").read_text() == "line\n" * 2


def test_a_miss_names_the_check_and_the_file(sh, workspace):
    (workspace / "src").mkdir()
    (workspace / "src/a.py").write_text("1")
    drafted(sh, "cat src/a.py")
    (workspace / "src/a.py").write_text("2")
    r = sh.run("cat src/a.py")
    assert (r.stdout, r.reason) == (b"2", "dependency check: `src/a.py` changed after it was read")


def test_a_barrier_is_named_when_its_call_comes(sh):
    drafted(sh, "date +%N", "echo after")
    assert sh.run("date +%N").reason.startswith("effect check: ")
    assert not sh.run("echo after").reused


PROBE = "pwd; echo $V; umask; ulimit -c"


@pytest.mark.parametrize("part", ["directory", "environment", "own environment", "umask", "limits"])
def test_a_command_in_another_setting_is_another_call(sh, workspace, monkeypatch, request, part):
    (workspace / "sub").mkdir()
    sh.run("true")
    drafted(sh, PROBE)
    cwd, env = ("sub" if part == "directory" else "."), {"V": "1"} if part == "environment" else {}
    if part == "own environment":
        monkeypatch.setenv("V", "2")
    if part == "umask":
        mask = os.umask(0o027)
        request.addfinalizer(lambda: os.umask(mask))
    if part == "limits":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft - 1, hard))
        request.addfinalizer(lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard)))
    r = sh.run(PROBE, cwd=cwd, env=env)
    bare = subprocess.check_output(["bash", "-c", PROBE], cwd=workspace / cwd, env=os.environ | env)
    assert (r.stdout, r.reused) == (bare, False)
    assert r.reason.startswith("action check")
    assert part.split()[-1] in r.reason


def test_a_draft_with_a_directory_and_variables_is_reused(sh, workspace):
    (workspace / "sub").mkdir()
    drafted(sh, Call("bash", {"command": PROBE, "cwd": "sub/", "env": {"V": "1"}}))
    assert sh.run(PROBE, cwd=workspace / "sub", env={"V": "1"}).reused


def test_an_earlier_call_that_changes_the_environment_is_obeyed(workspace, log, monkeypatch):
    def export():
        monkeypatch.setenv("V", "set")

    with Shell(workspace, tools=[export], log=log) as sh:
        _, echo = sh.call_batch([Call("export"), "echo $V"])
    assert echo.value.stdout == b"set\n"


def test_a_timeout_need_not_be_guessed_but_must_be_kept(sh):
    slow = "for i in {1..100000}; do :; done; echo done"
    drafted(sh, slow)
    assert sh.run(slow, timeout=600).reused
    drafted(sh, slow)
    r = sh.run(slow, timeout=0.001)
    assert not r.reused


@pytest.mark.parametrize("lease", [0, 120])
def test_the_lease_bounds_how_early_a_timed_command_may_run(workspace, log, lease):
    timed = "perl -e 'print 1'"
    with Shell(workspace, clock_lease=lease, log=log) as sh:
        drafted(sh, timed)
        r = sh.run(timed)
    assert (r.reused, Caveat.LEASE in r.caveats) == (bool(lease), bool(lease))
    assert r.reused or "lease" in r.reason


def test_a_batch_gives_serial_results(sh):
    rs = sh.run_batch(["echo a > a", "echo b", "cat a", "echo c >> a", "cat a"])
    assert [r.stdout for r in rs] == [b"", b"b\n", b"a\n", b"", b"a\nc\n"]
    assert rs[1].reused


def test_a_command_behind_the_head_runs_while_the_head_does(workspace, log):
    def first():
        eventually(
            lambda: any(e.record for e in list(sh._executor._engine._driver.candidates.values()))
        )

    with Shell(workspace, tools=[first], log=log) as sh:
        head, second = sh.call_batch([Call("first"), "echo b > b"])
    assert (head.error, second.reused, (workspace / "b").read_text()) == (None, True, "b\n")


def test_a_command_of_a_batch_is_run_again_on_the_writes_that_it_needs(workspace, log):
    def first():
        candidates = sh._executor._engine._driver.candidates
        eventually(lambda: any(e.parent and e.record for e in list(candidates.values())))

    (workspace / "x").write_text("old\n")
    with Shell(workspace, tools=[first], log=log) as sh:
        head, edit, test = sh.call_batch([Call("first"), "echo new > x", "cat x"])
    assert (head.error, edit.reused, test.reused) == (None, True, True)
    assert test.value.stdout == b"new\n"


def test_a_running_candidate_is_adopted(sh):
    slow = "for i in {1..50000}; do :; done; echo done"
    sh.speculate(slow)
    assert sh.run(slow).reused


def test_the_head_does_not_wait_for_a_candidate_that_cannot_end(workspace, log):
    with Shell(workspace, patience=1e6, log=log) as sh:
        sh.speculate(f"read line < x; {WAIT_FOR_GO}; echo $line")
        sh.run("echo new > x; touch go")
        assert sh.run(f"read line < x; {WAIT_FOR_GO}; echo $line").stdout == b"new\n"


def test_a_drafted_command_is_run_again_after_an_edit(workspace, log):
    slow = "for i in {1..100000}; do :; done; cat x"
    (workspace / "x").write_text("old\n")
    with Shell(workspace, Always(Call("bash", {"command": slow})), log=log) as sh:
        sh.settle()
        sh.run("echo new > x")
        sh.settle()
        r = sh.run(slow)
    assert (r.stdout, r.reused) == (b"new\n", True)


@pytest.mark.parametrize(
    "options", [{"never_early": ["echo dep*"]}, {"services": [Service("s", restart="echo dep*")]}]
)
def test_a_command_that_matches_a_pattern_never_runs_early(workspace, log, options):
    commands = ["echo deploy", "cd . &&  echo   deploy"]
    with Shell(workspace, log=log, **options) as sh:
        for command in commands:
            drafted(sh, command)
        rs = sh.run_batch(commands)
    assert all(r.reason.startswith("effect check") for r in rs)
    assert notes(log, "candidate") == []


def test_a_denied_command_changes_nothing(workspace, log):
    with Shell(workspace, approve=lambda call: "rm" not in call.args["command"], log=log) as sh:
        drafted(sh, "rm -f a; touch b")
        rs = sh.run_batch(["touch a", "rm -f a; touch b", "ls"])
    assert (rs[1].outcome, rs[1].exit_code, rs[2].stdout) == (Outcome.DENIED, -1, b"a\n")


def test_without_a_sandbox_commands_run_serially_with_one_notice(sh, monkeypatch, caplog):
    monkeypatch.setattr(Sandbox, "unavailable", "there is no compiler", raising=True)
    with caplog.at_level(logging.WARNING, "inorder"):
        drafted(sh, "echo 1 >> x")
        rs = sh.run_batch(["echo 1 >> x", "echo 2 >> x", "cat x"])
    assert (rs[2].stdout, any(r.reused for r in rs)) == (b"1\n2\n", False)
    (notice,) = caplog.messages
    assert "run serially (there is no compiler)" in notice


@pytest.mark.parametrize("early", [False, True])
def test_binary_output_and_names_that_are_not_utf8(sh, workspace, early):
    command = "printf '\\0\\377\\r\\n' | tee " + os.fsdecode(b"caf\xe9") + "; ls >&2"
    if early:
        drafted(sh, command)
    r = sh.run(command)
    assert (r.stdout, r.stderr, r.reused) == (b"\0\xff\r\n", b"caf\xe9\n", early)
    assert os.listdir(os.fsencode(workspace)) == [b"caf\xe9"]


@pytest.mark.parametrize("early", [False, True])
def test_100_megabytes_of_output(sh, early):
    command = "head -c 100000000 /dev/zero; head -c 1000000 /dev/zero >&2"
    if early:
        drafted(sh, command)
    r = sh.run(command)
    assert (r.stdout.count(0), len(r.stderr), r.reused) == (10**8, 10**6, early)


@pytest.mark.parametrize(
    "command",
    ["env | sort", "ulimit -a", "ls /proc/self/fd", "yes | head -1", "kill -TERM $$", "cat", ""],
)
def test_a_real_run_is_what_subprocess_gives(sh, workspace, command):
    bare = subprocess.run(
        ["bash", "-c", command],
        cwd=workspace,
        env=os.environ,
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    r = sh.run(command)
    assert (r.stdout, r.stderr, r.exit_code) == (bare.stdout, bare.stderr, bare.returncode)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"command": ["ls"]}, "the command must be a string"),
        ({"command": "a\0b"}, "NUL"),
        ({"command": "true " + "x" * 3_000_000}, "Argument list too long"),
        ({"cwd": "missing"}, "cannot start a command in .*missing"),
        ({"env": {"A": 1}}, r"env\['A'\] must be a string"),
        ({"env": {"A=B": ""}}, "cannot name an environment variable"),
        ({"timeout": -1}, "timeout must be above 0"),
    ],
)
def test_a_bad_argument_is_named_and_the_shell_goes_on(sh, arguments, message):
    with pytest.raises((TypeError, ValueError, OSError), match=message):
        sh.run(**{"command": "true", **arguments})
    assert sh.run("echo fine").stdout == b"fine\n"


def test_the_notes_account_for_each_call_and_candidate(sh, log):
    drafted(sh, "echo hit")
    drafted(sh, "echo unused")
    sh.run_batch(["echo hit"])
    sh.run("echo miss")
    sh.close()
    hit, miss = notes(log, "call")
    assert (hit["label"], hit["reused"], hit["started"]) == ("echo hit", True, None)
    assert miss["issued"] <= miss["head"] <= miss["started"] <= miss["answered"]
    fates = {note["label"]: note["fate"] for note in notes(log, "candidate")}
    assert fates == {"echo hit": "reused", "echo unused": "discarded"}


def test_the_workspaces_configuration_fills_in_what_the_caller_left_out(workspace):
    (workspace / "inorder.toml").write_text('clock_lease = 0\nnever_early = ["echo no"]\n')
    commands = ["perl -e 1", "echo no"]
    for options, reused in [
        ({}, [False, False]),
        ({"clock_lease": 120}, [True, False]),
        ({"config": False}, [True, True]),
    ]:
        with Shell(workspace, **options) as sh:
            drafted(sh, *commands)
            assert [sh.run(command).reused for command in commands] == reused


def test_a_call_that_a_chain_holds_twice_gives_the_first_reason(sh, workspace):
    (workspace / "a").write_text("1")
    sh.speculate("cat a > b", "echo 2 >> b", "cat a > b")
    sh.settle()
    (workspace / "a").write_text("22")
    assert sh.run("cat a > b").reason == "dependency check: `a` changed after it was read"
