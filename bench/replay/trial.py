"""Running a task serially and then with each system, each time from the same tree."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import attrs

import inorder
import inorder_core
from bench.replay import jail
from bench.replay.environments import Environment, SetupError, needs_of
from bench.replay.tasks import Replay, Task, Trial
from bench.replay.timing import Speed, speed_of
from bench.replay.tree import Changes, differences, working_copy


def run_trial(
    task: Task,
    environment: Environment,
    runs: Sequence[tuple[str, Speed]],
    toolahead: Path | None = None,
    *,
    serial_last: bool = False,
) -> Trial:
    """A first serial run sets the model's pace. With `serial_last`, another is the baseline."""
    serial, expected = _replay(task, environment, "serial", 1, None)
    pairs = zip(task.moves, serial.answers, strict=True)
    task = attrs.evolve(task, moves=[move.after_serial_run(answer.wait) for move, answer in pairs])
    others = []
    for system, speed in runs:
        replay, tree = _replay(task, environment, system, speed_of(speed, task), toolahead)
        others.append(attrs.evolve(replay, tree_differences=differences(expected, tree)))
    if serial_last:
        serial, _ = _replay(task, environment, "serial", 1, None)
    return Trial(task, serial, others)


def _replay(
    task: Task, environment: Environment, system: str, speed: float, toolahead: Path | None
) -> tuple[Replay, Changes]:
    code = [
        Path(__file__).parents[2],
        *(Path(p.__path__[0]).parent for p in (inorder, inorder_core)),
    ]
    visible = [*code, Path(sys.prefix), Path(sys.base_prefix), *environment.needs()]
    visible += needs_of(toolahead) if toolahead else []
    moves = [attrs.asdict(move) for move in task.moves]
    job = {"system": system, "speed": speed, "moves": moves, "toolahead": str(toolahead)}
    job["checks"] = task.checks
    tree = environment.tree.with_name("work")
    changes: Changes = {}
    with (
        working_copy(environment.tree, tree, changes),
        jail.around(tree, visible) as jailed,
    ):
        # The copy has inodes of its own. Without this, the first `git diff` would read every file.
        refresh = ["bash", "-c", 'git status >/dev/null 2>&1; exec "$@"', "-"]
        worker = [sys.executable, "-P", "-m", "bench.replay.worker"]
        done = subprocess.run(
            [*jailed, *refresh, *worker],
            input=json.dumps(job),
            env=environment.variables() | {"PYTHONPATH": os.pathsep.join(map(str, code))},
            stdout=subprocess.PIPE,
            text=True,
        )
        if done.returncode:
            raise SetupError(f"{system} could not replay {task.name}: see the error above")
    return Replay.from_json(json.loads(done.stdout)), changes
