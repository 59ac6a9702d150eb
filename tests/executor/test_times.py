"""A time that a program may have seen never moves. If it cannot land, the run is not reused."""

import os
import subprocess
import sys
import time

import pytest

from inorder import Call, Shell
from inorder._commands.looking import only_looks
from inorder._sandbox.run import Run
from tests.executor.support import eventually

PYTHON = f"{sys.executable} -S"
# Like ninja, it stores the time of what it made.
BUILDER = """
import os, shutil
def state(): return repr([os.stat(name).st_mtime_ns for name in ("in", "out")])
if os.path.exists("log") and open("log").read() == state():
    print("nothing to do")
else:
    shutil.copyfile("in", "out")
    open("log", "w").write(state())
    print("built")
"""
BUILD = f"{PYTHON} build.py"
EDITS = {
    "exact": "echo new > in",
    "timed": f"{PYTHON} -c \"open('in', 'w').write('new')\"",
    "looks": f"{PYTHON} -c \"import os; open('in', 'w').write('new'); os.stat('in')\"",
    "sets": f"{PYTHON} -c \"import os, time; open('in', 'w').write('new'); "
    "os.utime('in', (time.time(), time.time()))\"",
    "sets a little before": "echo new > in; touch -d '-0.001 seconds' in",
}


@pytest.fixture(autouse=True)
def project(workspace):
    (workspace / "build.py").write_text(BUILDER)
    (workspace / "in").write_text("old\n")
    for path in (*workspace.iterdir(), workspace):
        os.utime(path, (1e9, 1e9))


def drafted(sh, *commands):
    sh.speculate(*commands)
    sh.settle()


def mtime(path):
    return path.stat().st_mtime_ns


@pytest.mark.parametrize(
    "chain", [[BUILD], [EDITS["exact"], BUILD], [EDITS["looks"], BUILD, "echo 3 > in", BUILD]]
)
def test_a_reused_build_is_not_done_again(sh, chain):
    drafted(sh, *chain)
    for command in chain:
        sh.run("ls; cat in | wc -l")
        assert (result := sh.run(command)).reused, result.reason
    assert sh.run(BUILD).stdout == b"nothing to do\n"


def test_a_run_that_replaced_an_outside_file_too_soon_begins_again_at_once(sh, tmp_path):
    """As each run of go does with its counters."""
    counter = tmp_path / "counter"
    code = f"open('{counter}', 'w').write('1'); os.stat('{counter}'); time.sleep(2.5)"
    command = f'{PYTHON} -c "import os, time; {code}"'
    sh.run("true")
    time.sleep(1 - time.time() % 1)
    counter.write_text("0")
    before = mtime(counter)
    sh.speculate(command)
    [early] = sh._executor._engine._driver.candidates.values()
    eventually(lambda: early._run._looked)
    assert (result := sh.run(command)).reused, result.reason
    assert mtime(counter) // 10**9 > before // 10**9


@pytest.mark.parametrize("builder", ["agent", "outsider", "agent elsewhere", "earlier draft"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_newer_than_a_build_that_came_before_it(sh, workspace, tmp_path, edit, builder):
    out = tmp_path / "out" if "elsewhere" in builder else workspace / "sub/out"
    (workspace / "sub").mkdir()
    drafted(sh, EDITS[edit], BUILD)
    build = f"cp in {out}"
    if builder == "outsider":
        subprocess.run(build, shell=True, cwd=workspace, check=True)
    else:
        if builder == "earlier draft":
            drafted(sh, build)
        sh.run(build)
    time.sleep(0.02)
    result = sh.run(EDITS[edit])
    assert mtime(workspace / "in") > mtime(out)
    assert result.reused == (edit in ("exact", "timed")), result.reason
    assert result.reused or "times that cannot land" in result.reason
    assert not sh.run(BUILD).reused  # It saw the time that the edit no longer has.
    assert sh.run(BUILD).stdout == b"nothing to do\n"


@pytest.mark.parametrize("way", ["joined", "chained", "removed between", "removed for real"])
def test_two_edits_are_not_in_one_second(sh, monkeypatch, way):
    """Python runs old bytecode for a source of the same size and second."""
    show, edit = f"{PYTHON} -c 'import m; print(m.x)'", "echo x = 2 > m.py"
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    first = ["echo x = 1 > m.py", show]
    real, chain = {
        "joined": (first, [f"{edit}; {show}"]),
        "chained": ([], [*first, edit, show]),
        "removed between": ([], [*first, "rm m.py", edit, show]),
        "removed for real": ([*first, "rm m.py"], [edit, show]),
    }[way]
    drafted(sh, "true")
    time.sleep(1.01 - time.time() % 1)
    for command in real:
        sh.run(command)
    drafted(sh, *chain)
    results = [sh.run(command) for command in chain]
    assert [result.reason for result in results if not result.reused] == []
    assert results[-1].stdout == sh.run(show).stdout == b"2\n"


@pytest.mark.parametrize("build", [f"{PYTHON} coarse.py", "make -rs"], ids=["script", "make"])
@pytest.mark.parametrize("way", ["chained", "after a real build", "joined"])
def test_an_edit_is_not_in_the_second_of_the_build_before_it(sh, workspace, way, build):
    """Many scripts compare a source's whole second with its target's."""
    (workspace / "coarse.py").write_text(
        "import os, shutil\n"
        "if not os.path.exists('out') or os.stat('in')[8] > os.stat('out')[8]:\n"
        "    shutil.copyfile('in', 'out')\n"
    )
    (workspace / "Makefile").write_text(".LOW_RESOLUTION_TIME: out\nout: in\n\tcp in out\n")
    edit = "echo new > in"
    real, chain = {
        "chained": ([], [build, edit, build]),
        "after a real build": ([build], [edit, build]),
        "joined": ([build], [f"{edit}; {build}"]),
    }[way]
    drafted(sh, "true")
    time.sleep(1.01 - time.time() % 1)
    for command in real:
        sh.run(command)
    drafted(sh, *chain)
    before = chain[:-2]
    results = [sh.run(command) for command in before]
    time.sleep(max(0, int((workspace / "out").stat().st_mtime) + 1.02 - time.time()))
    results += [sh.run(command) for command in chain[len(before) :]]
    assert (workspace / "out").read_text() == "new\n"
    assert [result.reason for result in results if not result.reused] == []


def test_a_journalled_tool_that_wrote_elsewhere_is_an_earlier_write(workspace, tmp_path):
    def build():
        (tmp_path / "out").touch()

    with Shell(workspace, tools=[build], journal=tmp_path / "journal") as sh:
        drafted(sh, EDITS["looks"])
        sh.call(Call("build")).unwrap()
        time.sleep(0.02)
        sh.run(EDITS["looks"])
    assert mtime(workspace / "in") > mtime(tmp_path / "out")


def test_a_lock_file_that_comes_and_goes_does_not_restart_a_build(sh, workspace, monkeypatch):
    attempts, attempt = [], Run._attempt
    monkeypatch.setattr(
        Run, "_attempt", lambda *args, **how: attempts.append(args[0]) or attempt(*args, **how)
    )
    locked = (
        "import os, time; open('lock', 'w'); os.stat('lock'); time.sleep(1.2); os.remove('lock')"
    )
    drafted(sh, "true")
    time.sleep(1.02 - time.time() % 1)
    (workspace / "edited").touch()
    drafted(sh, f'{PYTHON} -c "{locked}"')
    assert len(attempts) == len(set(attempts))


def test_a_time_that_nobody_saw_is_that_of_the_call(sh, workspace):
    command = f"{EDITS['timed']}; touch empty"
    drafted(sh, command)
    sh.run("echo > before")
    assert sh.run(command).reused
    assert mtime(workspace / "empty") > mtime(workspace / "in") > mtime(workspace / "before")
    assert sh.run("test -N empty").exit_code == 1


def test_an_exact_run_keeps_no_time_beyond_the_lease(workspace):
    with Shell(workspace, clock_lease=0) as sh:
        drafted(sh, EDITS["exact"], BUILD)
        (workspace.parent / "clock").touch()
        assert sh.run(EDITS["exact"]).reused
    assert mtime(workspace / "in") > mtime(workspace.parent / "clock")


def test_a_log_in_the_workspace_is_no_later_write(workspace):
    with Shell(workspace, log=workspace / "run.jsonl") as sh:
        drafted(sh, BUILD)
        assert sh.run(BUILD).reused


def test_chosen_access_times_land(sh, workspace):
    chain = ["mkdir d; : > f; touch -a -d @1000 d f", "cat in"]
    drafted(sh, *chain)
    assert sh.run(chain[0]).reused
    assert [(workspace / name).stat().st_atime for name in "df"] == [1000, 1000]


def test_which_real_commands_write_nothing():
    looking = [
        "cat a | grep -n 'x y' | head -5",
        "cd src && sed -n '1,20p' a.py 2>/dev/null; ls -la\ngit status --short 2>&1",
        "find . -name '*.py' | sort | wc -l",
        "wc -l < a || echo none",
        "find . -print0 | xargs -0 grep -l x",
        "sed -n '/^def f/,/^$/p;$=' src/*.py | sed -E -e 's/[a-z]+ we$/e/g' | grep -v ';' $X",
        'sed -n "1,20p" a | grep -n "x$" && git log --oneline -3 -- "a b" >/dev/null',
    ]
    writing = [
        *("cat a > b", "cat a >> b", "cat a &> b", "cat <> b", "ls; make", "ls\nmake", "ls &"),
        *("echo $(make)", 'echo "`make`"', "cat <(make)", "(ls)", "X=1 ls", "ls |& tee b", "'"),
        *("sed -i s/a/b/ c", "sed -n 'w b' a", "sed s/a/b/w\\ c", "sort -o b a", "./cat a"),
        *("find . -delete", "find . -exec rm {} +", "git checkout .", "git diff --output=b"),
        *("ls | xargs rm", "ls | xargs sed -n p", "ls | xargs -a cat rm", "ls | xargs xargs"),
        *("sed -n wb a", "sed s/a/b/wc d", "sed --expression=wb a", "sed --i s/a/b/ c", "sed *"),
        *("sed -e p -e wb a", "sed -n p ';' cat -i a", "find . -name '|' echo -delete"),
        *("sort $X a", 'sort "$X" a', "sort {-o,b} a", "sort $'-o' b", "cat a >/dev/null.x"),
        "<cat rm a",
        *("ls | xargs file", "file -C", "tree -ao b", "git grep --open-files-in-pager=rm x"),
        *("ls # '\nmake # '", "echo $'\\'' ; make ; echo \\'", "rg --hostname-bin=make a"),
    ]
    assert [command for command in looking + writing if only_looks(command)] == looking
