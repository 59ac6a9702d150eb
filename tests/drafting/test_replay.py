"""The benchmark's own checks: its jail, its comparisons and its accounting of time."""

import importlib.util
import json
import marshal
import socket
import subprocess
import sys
import time

import attrs
import pytest

from bench.replay import __main__ as program
from bench.replay import bytecode, constructed, jail, report
from bench.replay.environments import Environment, SetupError, read_table
from bench.replay.systems import PerfectDrafter, Serial
from bench.replay.tasks import Answer, Move, Replay, Task, Trial, recorded_tasks
from bench.replay.timing import waits_at
from bench.replay.tree import differences, working_copy
from bench.replay.trial import run_trial
from bench.replay.worker import play
from tests.recordings import support as logs

TASK = Task(
    "t", "recordings", [Move("sed -i s/a/b/ f", 20, seconds=1), Move("make", 20, seconds=5)]
)
SERIAL = Replay("serial", 1, [Answer(1, 0), Answer(5, 0)])
AT_20 = Replay("inorder", 20, [Answer(1, 0), Answer(4.6, 0, True, launched_after=0, blocked=4.5)])


def test_the_jail_shows_only_what_it_is_given(tmp_path):
    tree, shown, hidden = (tmp_path / name for name in ("tree", "shown", "hidden"))
    for folder in (tree, shown, hidden):
        folder.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as server, jail.around(tree, [shown]) as jailed:
        script = f"""
            touch made; echo $PWD $$
            test -d {shown} && echo shown; test -d {hidden} && echo hidden
            mount -o remount,rw,bind {shown}; touch {shown}/x && echo wrote
            : < /dev/tcp/127.0.0.1/{server.getsockname()[1]} && echo connected
        """
        argv = [*jailed, "bash", "-c", script]
        done = subprocess.run(argv, capture_output=True, text=True)
    assert done.stdout.split() == ["/testbed", "2", "shown"], done.stderr
    assert (tree / "made").exists()


def test_a_trial_is_executed_and_a_difference_is_noticed(tmp_path):
    (tmp_path / "tree").mkdir()
    commands = ["echo 1 > same", "head -c8 /dev/urandom > differs", "sort same; exit 3"]
    task = Task("t", "recordings", [Move(c, 30, includes_tool=True) for c in commands])
    venv = type(tmp_path)(sys.prefix)
    trial = run_trial(task, Environment(tmp_path / "tree", venv), [("inorder", 1)])
    [replay] = trial.others
    assert [a.exit_code for a in trial.serial.answers + replay.answers] == [0, 0, 3] * 2
    assert replay.tree_differences == ["differs"]
    assert all(move.thinking + move.seconds == pytest.approx(30) for move in trial.task.moves)


def test_every_kind_of_change_is_seen_and_undone(tmp_path):
    pristine, copy = tmp_path / "pristine", tmp_path / "copy"
    pristine.mkdir()
    subprocess.run("mkdir d e; echo 1 | tee a b c d/x e/y; ln -s a l", shell=True, cwd=pristine)
    script = "echo 2 > a; chmod +x b; touch c new; rm -r d e l; echo > d; mkdir l; touch l/z"
    changes, again = {}, {}
    with working_copy(pristine, copy, changes):
        subprocess.run(script, shell=True, cwd=copy, check=True)
    assert differences({}, changes) == ["a", "b", "d", "d/x", "e", "e/y", "l", "l/z", "new"]
    assert subprocess.run(["diff", "-r", "--no-dereference", pristine, copy]).returncode == 0
    with working_copy(pristine, copy, again):
        subprocess.run(script.replace("echo 2", "echo 3"), shell=True, cwd=copy, check=True)
    assert differences(changes, again) == ["a"]


def test_bytecode_is_compared_by_its_code(tmp_path):
    def store(name, source, shared):
        code = compile(source, "m.py", "exec")
        held = code.co_consts[0] if shared else None
        header = importlib.util.MAGIC_NUMBER.ljust(bytecode.HEADER, b"\0")
        (tmp_path / name).write_bytes(header + marshal.dumps(code))
        return held

    store("a.pyc", "x = 1.5", shared=False)
    store("b.pyc", "x = 1.5", shared=True)
    store("c.pyc", "x = 2.5", shared=False)
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 3
    bytecode.normalise(tmp_path, since=0)
    a, b, c = (path.read_bytes() for path in sorted(tmp_path.iterdir()))
    assert a == b != c


def test_a_wrong_exit_code_is_reported():
    wrong = attrs.evolve(AT_20, answers=[Answer(1, 0), Answer(1, 2)])
    assert list(report.disagreements([Trial(TASK, SERIAL, [AT_20])], ["inorder"])) == []
    [line] = report.disagreements([Trial(TASK, SERIAL, [wrong])], ["inorder"])
    assert "exit 2, not 0" in line


def test_idle_time_is_skipped_but_told_to_the_system():
    class Idle(Serial):
        skipped = 0

        def skip(self, seconds):
            self.skipped += seconds

    system, start = Idle(), time.monotonic()
    play(system, [Move("true", 5000)] * 2, speed=5)
    assert system.skipped < 2000 <= system.skipped + time.monotonic() - start


def test_a_slower_model_hides_more_until_the_lease_runs_out():
    assert waits_at(TASK, AT_20, 20) == [1, 4.6]
    assert waits_at(TASK, AT_20, 5) == pytest.approx([1, 1.6])
    assert waits_at(TASK, AT_20, 1) == pytest.approx([1, 0.1])
    assert waits_at(TASK, AT_20, 0.1) == [1, None]


def test_the_figures_and_the_plot(tmp_path):
    results = tmp_path / "results.json"
    program._save(results, [Trial(TASK, SERIAL, [AT_20])])
    rows = {row.speed: row for row in report.rows(program.load(results))}
    assert (rows[20].executed, rows[20].speed_up()) == (True, pytest.approx(8 / 7.6))
    assert (rows[1].executed, rows[1].hidden) == (False, pytest.approx(4.9 / 6))
    assert (
        program.main(["--only", "--results", str(results), "--plot", str(tmp_path / "p.png")]) == 0
    )
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_a_frozen_file_of_results_opens_and_an_unknown_version_does_not(tmp_path):
    replay = {"system": "serial", "speed": 1, "answers": [{"wait": 2, "exit_code": 0}]}
    task = {"name": "t", "workload": "w", "moves": [{"command": "make", "thinking": 4}]}
    stored = {"version": 1, "trials": [{"task": task, "serial": replay, "others": []}]}
    [trial] = program.load(logs.save(tmp_path, json.dumps(stored)))
    assert trial.serial.answers == [Answer(2, 0)]
    with pytest.raises(SetupError, match="version 2 is unknown"):
        program.load(logs.save(tmp_path, json.dumps(stored | {"version": 2})))


def test_the_perfect_drafter_stops_at_the_next_edit_that_matters():
    moves = [
        Move("make", 1),
        Move("echo x >> notes", 1, unrelated=True),
        Move("./t", 1),
        *TASK.moves,
    ]
    longest = PerfectDrafter(moves).draft()[-1]
    assert [call.args["command"] for call in longest.calls] == ["make", "./t"]


def test_recordings_become_tasks_without_their_untimed_last_step(tmp_path):
    logs.save(tmp_path, logs.as_document(logs.mini_swe_agent_1()), "a.json")
    [task] = recorded_tasks(tmp_path)
    assert [(m.command, m.thinking, m.recorded_exit) for m in task.moves] == [
        (logs.TEST, 12, 2),
        (logs.EDIT, 4, 0),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version = 2", "version = 1"),
        ('version = 1\n[a]\ntasks = ["t"]', "exactly one of"),
        ('version = 1\n[a]\ntasks = "t"\nsdist = "x"', "tasks"),
        ('version = 1\n[a]\nlike = "b"', r"\[a\] is not a valid entry"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, text, cause):
    with pytest.raises(SetupError, match=cause):
        read_table(logs.save(tmp_path, text))


def test_the_quick_run_is_one_execution_a_system_and_the_full_run_has_every_task():
    quick, full = (program._parser().parse_args(words) for words in ([], ["--full"]))
    runs = {task.name: program._runs(task, quick) for task, _ in program._tasks(quick)}
    assert runs["loop-pytest"] == [("inorder", "half"), ("perfect", "half"), ("toolahead", "half")]
    assert len(runs) == 2
    assert [task for task, _ in program._tasks(full)] == list(constructed.TASKS)


def test_every_constructed_task_has_an_environment():
    assert {task.name for task in constructed.TASKS} <= set(read_table(program._TABLE))
