"""One early run of a pipeline's head serves any filter, with the result that bash gives."""

import asyncio
import os
import random
import subprocess
import sys

import pytest

import inorder
from inorder._calls.pipeline import split
from inorder._commands.split import Head
from inorder._executor.work import Ending
from tests.executor.support import asynchronous, notes

PYTHON = f"{sys.executable} -SB"
REPORT = """import sys
open("runs", "a").write("x")
for n in range(12):
    print("FAILED" if n % 5 == 0 else "ok", n, flush=True)
print("a warning", file=sys.stderr)
sys.exit(3)
"""
FILTERS = [
    "tail -5",
    "tail -n +11",
    "tail -c 9",
    "head -40",
    "head -n -9",
    "grep FAILED",
    "grep nothing",
    "grep -E -A1 'FAILED (0|5)$' | head -20",
    'grep -c "ok\\|warn"',
    "tail -4 | sort -r",
    "sed -n '2,3p'",
    "cut -d' ' -f1 | sort | uniq -c",
    "tr a-z A-Z | wc",
]


@pytest.fixture(autouse=True)
def project(workspace):
    (workspace / "sub").mkdir()
    for folder in (workspace, workspace / "sub"):
        (folder / "report.py").write_text(REPORT)


def bash(command, cwd, env=None):
    done = subprocess.run(
        ["bash", "-c", command],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    return done.stdout, done.stderr, done.returncode


def reused(sh, workspace, drafted, asked, env=None):
    """Whether the draft served the call, whose result must be that of bash either way."""
    sh.speculate(inorder.Call("bash", {"command": drafted, "env": env}))
    sh.settle()
    result = sh.run(asked, env=env)
    assert (result.stdout, result.stderr, result.exit_code) == bash(asked, workspace, env)
    print(result.reason)  # Shown if the test fails.
    return result.reused


@pytest.mark.parametrize("ending", FILTERS)
def test_another_filter_is_a_hit_and_the_head_runs_once(sh, workspace, ending):
    head = f"cd sub && {PYTHON} report.py 2>&1"
    assert reused(sh, workspace, f"{head} | tail -30", f"{head} | {ending}")
    assert (workspace / "sub/runs").read_text() == "xx"  # Once here, and once under bash.


@pytest.mark.parametrize(
    "head",
    [
        f"{PYTHON} report.py",
        f"{PYTHON} report.py 2>/dev/null",
        f"set -o pipefail; {PYTHON} report.py",
        f"set -euo pipefail\ncd 'sub'\n{PYTHON} \\\n  report.py 2>&1",
        f"export PYTHONPATH=$PWD/sub && A=1 {PYTHON} report.py | tee log",
        "cd sub && env | grep -E '^(SHLVL|PWD|OLDPWD|_)=' | tee /dev/null",
        "(echo ok; echo FAILED >&2; exit 4)",
        "no-such-program 2>&1",
    ],
)
@pytest.mark.parametrize("ending", ["tail -4", "grep FAILED", "grep nothing"])
def test_exit_codes_streams_and_environment_are_those_of_bash(sh, workspace, head, ending):
    assert reused(sh, workspace, f"{head} | tail -30", f"{head} | {ending}")


def test_an_uncut_head_filter_serves_the_others(sh, workspace):
    head = f"{PYTHON} report.py 2>&1"
    assert reused(sh, workspace, f"{head} | head -40", f"{head} | tail -2")
    assert not reused(sh, workspace, "seq 9 | head -3", "seq 9 | tail -2")
    assert reused(sh, workspace, "seq 8 | head -3", "seq 8 | head -3")


def test_a_run_with_no_filter_serves_one_only_where_bash_starts_it_alike(sh, workspace):
    assert not reused(sh, workspace, "printenv SHLVL", "printenv SHLVL | tail -1")
    inner = "echo $(printenv SHLVL) 2>&1"
    assert not reused(sh, workspace, inner, f"{inner} | tail -1")
    alike = bash("printenv SHLVL 2>&1", workspace) == bash("printenv SHLVL | cat", workspace)
    assert reused(sh, workspace, "printenv SHLVL 2>&1", "printenv SHLVL 2>&1 | tail -1") == alike


@pytest.mark.parametrize(
    "ending", ["head -1", "head -c 2", "grep -m1 1", "grep -q 1", "tail -n 0", "sed 1q", "grep '['"]
)
def test_a_filter_that_stops_reading_ends_the_head_as_under_bash(sh, workspace, ending):
    head = "(seq 200000 && touch finished)"
    assert not reused(sh, workspace, f"{head} | tail -1", f"{head} | {ending}")
    assert not (workspace / "finished").exists()


@pytest.mark.parametrize(
    ("head", "ending"),
    [
        ("cd missing && echo a", "wc -l"),
        ("set -o pipefail; cd missing && echo a", "wc -l"),
        ("cd missing && set -o pipefail; (echo a; exit 3)", "wc -l"),
        ("printf 'a\\n\\0\\na\\n'", "grep a"),
        ("echo a", "tail -1 report.py"),
        ("echo a", "tail -1 > out"),
        ("echo a", "grep --colou a /dev/null"),
        ("echo a", "grep $HOME"),
        ("echo a", "grep *.py"),
        ("echo a; echo b", "wc -l"),
        ("echo a || echo b", "wc -l"),
        ("! echo a", "wc -l"),
        ("echo $BASH_EXECUTION_STRING", "tail -1"),
        ("set", "grep EXECUTION"),
        ("export LC_ALL=C; echo é", "wc -m"),
        ("tail() { echo mine; }; echo a", "tail -1"),
        ("echo a #", "wc -l"),
        ("echo a", "tail -1; echo ${PIPESTATUS[0]}"),
    ],
)
def test_any_other_text_stays_one_command(sh, workspace, head, ending):
    assert not reused(sh, workspace, f"{head} | cat", f"{head} | {ending}")


@pytest.mark.parametrize(
    "env",
    [
        {"SHELLOPTS": "pipefail"},
        {"BASH_FUNC_tail%%": "() { echo mine; }"},
        {"CDPATH": ".."},
        {"TMPDIR": "sub"},
        {"PATH": f".:{os.environ['PATH']}"},
    ],
)
def test_an_environment_that_changes_the_form_keeps_it_whole(sh, workspace, env):
    assert not reused(sh, workspace, "(echo a; exit 3) | cat", "(echo a; exit 3) | tail -1", env)


def test_an_exported_function_matters_only_if_the_text_calls_it(sh, workspace):
    env = {
        "BASH_FUNC_mine%%": "() { printf %s $BASH_EXECUTION_STRING; }",
        "BASH_FUNC_echo%%": "() { printf '0\\n'; }",
    }
    assert not reused(sh, workspace, "(m'ine') | cat", "(m'ine') | tail -1", env)
    assert reused(sh, workspace, "seq 3 | cat", "seq 3 | grep nothing", env)


def test_a_locale_that_is_not_installed_costs_no_hit(sh, workspace):
    assert reused(sh, workspace, "echo é | cat", "echo é | wc -m", {"LC_ALL": "xx_XX.UTF-8"})


def test_a_filter_of_the_projects_own_is_not_trusted_to_be_pure(sh, workspace):
    (workspace / "sub/tail").write_text("#!/bin/sh\ncat report.py\n")
    (workspace / "sub/tail").chmod(0o755)
    env = {"PATH": f"{workspace}/sub:{os.environ['PATH']}"}
    assert not reused(sh, workspace, "echo a | cat", "echo a | tail -1", env)


def test_a_stale_head_runs_the_whole_text_once(sh, workspace):
    sh.speculate(f"{PYTHON} report.py | tail -30")
    sh.settle()
    (workspace / "report.py").write_text(REPORT.replace("12", "2"))
    result = sh.run(f"{PYTHON} report.py | tail -1")
    assert (result.stdout, result.reused, result.outcome) == (b"ok 1\n", False, "committed")
    assert "`report.py` changed" in result.reason
    assert (workspace / "runs").read_text() == "x"


def test_both_halves_are_calls_of_the_core_and_one_call_to_everybody_else(sh, log):
    sh.speculate("seq 5 | tail -3", "echo after")
    sh.settle()
    results = sh.run_batch(["seq 5 | tail -1", "echo after"])
    assert [(r.stdout, r.reused) for r in results] == [(b"5\n", True), (b"after\n", True)]
    assert [(n["call"], n["label"]) for n in notes(log, "call")] == [
        (2, "seq 5 | tail -1"),
        (3, "echo after"),
    ]


@pytest.mark.parametrize("verdict", [True, False])
def test_the_pipeline_is_approved_once_as_it_was_written(workspace, log, verdict):
    asked = []

    def approve(call):
        asked.append(call.args["command"])
        return verdict

    with inorder.Shell(workspace, approve=approve, log=log) as sh:
        sh.speculate("(touch made; seq 3) | tail -2")
        sh.settle()
        result = sh.run("(touch made; seq 3) | tail -1")
    assert asked == ["(touch made; seq 3) | tail -1"]
    assert (result.reused, (workspace / "made").exists()) == (verdict, verdict)
    assert result.outcome == ("committed" if verdict else "denied")


@asynchronous
async def test_cancelling_the_pipeline_cancels_its_head(workspace, log):
    async with inorder.Executor(workspace, log=log) as executor:
        executor.speculate("(touch made; seq 3) | tail -2")
        await executor.settle()
        first = executor.issue("sleep 60")
        second = executor.issue("(touch made; seq 3) | tail -1")
        second.cancel()
        first.cancel()
        results = await asyncio.gather(first._wait(), second._wait())
    assert [result.outcome for result in results] == ["cancelled", "cancelled"]
    assert not (workspace / "made").exists()


def test_a_rule_on_the_filter_keeps_the_call_from_any_early_run(workspace):
    with inorder.Shell(workspace, never_early=["grep *"]) as sh:
        assert not reused(sh, workspace, "seq 3 | tail -1", "seq 3 | grep 1")


def test_the_drafter_takes_every_filter_for_one_command(workspace):
    command = f"{PYTHON} -c 'import time; time.sleep(0.3); print(open(\"lib.py\").read())' 2>&1"
    (workspace / "lib.py").write_text("9\n")
    with inorder.Shell(workspace, inorder.HistoryDrafter()) as sh:
        for n, ending in enumerate(["tail -30", "tail -5", "grep 2", "head -40"]):
            sh.run(f"sed -i 's/.*/{n}/' lib.py")
            sh._executor._engine._drafting._scheduler._pace.until = lambda turns: 60
            sh.settle()
            result = sh.run(f"{command} | {ending}")
            assert (result.stdout.strip(), result.reused) == (b"%d" % n, n > 0)


@pytest.mark.parametrize(
    "text", ["(" * 4000 + "a | tail", "a | tail " + "'" * 3001, "a\r | tail", " -ca | tail"]
)
def test_odd_text_is_refused(text):
    assert split(text) is None


PIECES = [
    *("echo a", "echo b", "cd .", "cd sub", "set -o pipefail", "false", "cat", "wc -l", "tail -1"),
    *(" | ", " | ", " | ", "|", " |& ", " || ", " && ", "; ", "\n", " ", " ", "\t", "\\\n", "\\"),
    *("'", '"', "#", " # ", "(", ")", "{ ", "; }", "$x", "$(", "`", "! ", " 2>&1", " >&2", "$'"),
    *("x=1 ", "time ", "grep a", " -c", "é", "{a,b}", "~", "&", " <&-", "=", "[", "]"),
]


def odd_pipelines(count, seed):
    """Texts that the parser splits, made by damaging one that it should."""
    rng, found = random.Random(seed), set()
    while len(found) < count:
        pieces = ["cd sub", " && ", "echo a", " 2>&1", " | ", "grep a", " | ", "wc -l"]
        for _ in range(rng.randint(1, 4)):
            at = rng.randint(0, len(pieces))
            pieces[at : at + rng.randint(0, 1)] = [rng.choice(PIECES)]
        if split(text := "".join(pieces)):
            found.add(text)
    return sorted(found)


def compare_odd_pipelines(sh, workspace, count, seed):
    hits = 0
    for text in odd_pipelines(count, seed):
        head = Head(sh._executor._engine.general(split(text).unfiltered), space(sh), split(text))
        if head.misfit(Ending(inorder.Output(*bash(head.command, workspace)))) is None:
            output, hits = head.filtered, hits + 1
            stdout, stderr, code = bash(text, workspace)
            assert (output.stdout, output.exit_code) == (stdout, code), text
            assert sorted(output.stderr) == sorted(stderr), text  # Two complaints may interleave.
    return hits


def space(sh):
    return sh._executor._engine._space


def test_whatever_the_parser_splits_equals_bash(sh, workspace):
    count = int(os.environ.get("INORDER_PIPELINES", "150"))
    assert compare_odd_pipelines(sh, workspace, count, seed=0) > count / 3
