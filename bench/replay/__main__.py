"""Replay agents' commands serially, with inorder, with a perfect drafter and with ToolAhead.

With no options, one constructed loop and the unpredictable task are executed once each.
The exit status is 1 if inorder's exit codes or final trees differ from the serial run's.
"""

import argparse
import fnmatch
import json
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import attrs

from bench.replay import constructed, report
from bench.replay.environments import Recipe, SetupError, build, make_venv, read_table
from bench.replay.tasks import Task, Trial, recorded_tasks
from bench.replay.timing import Speed
from bench.replay.toolahead import REQUIREMENT
from bench.replay.trial import run_trial
from inorder._recordings import RecordingError

VERSION = 1
_TABLE = Path(__file__).with_name("environments.toml")
_QUICK = ("loop-pytest", "unpredictable")


def _speed(text: str) -> Speed:
    if text == "half":
        return "half"
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.replay", description=__doc__)
    add = parser.add_argument
    add("--full", action="store_true", help="all constructed tasks")
    add("--recordings", type=Path, metavar="FOLDER", help="replay these recordings")
    add("--environments", type=Path, default=_TABLE, metavar="TABLE", help="where they run")
    add("--only", nargs="*", metavar="PATTERN", help="tasks by name; with no pattern, none")
    add("--systems", nargs="+", choices=report.SYSTEMS)
    add("--execute", nargs="+", type=_speed, metavar="SPEED", help="such as: 1 5 20 half")
    add("--repeat", type=int, default=1, metavar="N", help="trials of each task")
    add("--results", type=Path, metavar="FILE", help="add the trials to this file, and report all")
    add("--plot", type=Path, metavar="IMAGE")
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "inorder-bench")
    add("--cache", type=Path, default=cache, metavar="FOLDER", help="default: %(default)s")
    return parser


def _tasks(options: argparse.Namespace) -> list[tuple[Task, Recipe]]:
    own, tasks = read_table(_TABLE), []
    if options.recordings is not None:
        table = read_table(options.environments)
        for task in recorded_tasks(options.recordings):
            if task.name in table:
                tasks.append((task, table[task.name]))
            else:
                print(f"skipped {task.name}: not in {options.environments}", file=sys.stderr)
        if not tasks:
            raise SetupError(f"nothing in {options.recordings} can be replayed")
    for task in constructed.TASKS:
        if options.full or options.only or (options.recordings is None and task.name in _QUICK):
            tasks.append((task, own[task.name]))
    patterns = ["*"] if options.only is None else options.only
    return [each for each in tasks if any(fnmatch.fnmatch(each[0].name, p) for p in patterns)]


def _runs(task: Task, options: argparse.Namespace) -> list[tuple[str, Speed]]:
    usual: dict[str, list[Speed]]
    if task.workload == "recordings":
        usual = {"inorder": [20, 5, 1], "perfect": [1]}
    elif task.workload == "unpredictable":
        usual = {"inorder": [20, 5, 1] if options.full else [20], "toolahead": [20]}
    else:
        usual = {system: ["half"] for system in report.SYSTEMS[:3]}
    return [
        (system, speed)
        for system in options.systems or usual
        for speed in options.execute or usual.get(system, usual["inorder"][:1])
        if system != "toolahead" or task.workload != "recordings"
    ]


def _toolahead(cache: Path) -> Path:
    venv = cache / REQUIREMENT.replace("==", "-")
    if not (venv / "bin/toolahead").exists():
        make_venv(venv, "3.11", [REQUIREMENT])
    return venv


def load(path: Path) -> list[Trial]:
    try:
        stored = json.loads(path.read_text())
        if stored["version"] != VERSION:
            raise SetupError(f"{path}: version {stored['version']!r} is unknown; use a new file")
        return [Trial.from_json(trial) for trial in stored["trials"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SetupError(f"{path} is not a file of results: {error!r}") from None


def _save(path: Path, trials: Sequence[Trial]) -> None:
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(json.dumps({"version": VERSION, "trials": list(map(attrs.asdict, trials))}))
    draft.replace(path)


def _measure(options: argparse.Namespace) -> list[Trial]:
    trials = load(options.results) if options.results and options.results.exists() else []
    cache = options.cache.resolve()
    for task, recipe in _tasks(options) * options.repeat:
        environment, runs = build(recipe, cache), _runs(task, options)
        rival = _toolahead(cache) if any(system == "toolahead" for system, _ in runs) else None
        print(f"replaying {task.name}", file=sys.stderr)
        before = [trial.task.name for trial in trials]
        place = [*dict.fromkeys([*before, task.name])].index(task.name) + before.count(task.name)
        trials.append(run_trial(task, environment, runs, rival, serial_last=place % 2 == 1))
        if options.results:
            _save(options.results, trials)
    if not trials:
        raise SetupError("no task was chosen")
    return trials


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        trials = _measure(options)
    except (SetupError, RecordingError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print("\n".join(report.render(trials)))
    if options.plot:
        from bench.replay.plot import plot

        plot(report.rows(trials), options.plot)
    return int(any(report.disagreements(trials, ("inorder", "perfect"))))


if __name__ == "__main__":
    sys.exit(main())
