"""Replays one task with one system, inside the jail. JSON comes in, and JSON goes out."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs

from bench.replay import bytecode
from bench.replay.jail import WORKSPACE
from bench.replay.systems import Inorder, PerfectDrafter, Serial
from bench.replay.tasks import Answer, Move, Replay
from bench.replay.toolahead import ToolAhead
from inorder import HistoryDrafter

_BREATH_SECONDS = 0.01
"""Idle time that is never skipped, so that one call's clean-up does not land on the next."""


def play(system: Serial, moves: Sequence[Move], speed: float) -> list[Answer]:
    """Think for real while the system is busy, and skip only the time in which it is idle."""
    answers = []
    for move in moves:
        due = time.monotonic() + move.thinking / speed
        time.sleep(min(_BREATH_SECONDS, move.thinking / speed))
        system.settle(max(0.0, due - time.monotonic()))
        issued = min(due, time.monotonic())  # A system that holds the agent up pays for it.
        system.skip(due - issued)
        answer = system.run(move)
        answers.append(attrs.evolve(answer, wait=time.monotonic() - issued))
    return answers


def main() -> None:

    if os.getcwd() != WORKSPACE or os.getppid() != 1:
        raise SystemExit("recorded commands run only in the jail: use python -m bench.replay")
    job = json.load(sys.stdin)
    os.environ.pop("PYTHONPATH", None)  # It is the harness's, not the project's.
    moves = [Move(**move) for move in job["moves"]]
    systems: dict[str, Callable[[], Serial]] = {
        "serial": Serial,
        "inorder": lambda: Inorder(HistoryDrafter(), job["checks"]),
        "perfect": lambda: Inorder(PerfectDrafter(moves)),
        "toolahead": lambda: ToolAhead(Path(job["toolahead"]), moves),
    }
    began = time.time() - 0.1  # Files are stamped by a coarser clock.
    system = systems[job["system"]]()
    replay = Replay(job["system"], job["speed"], play(system, moves, job["speed"]))
    json.dump(attrs.asdict(system.finish(replay)), sys.stdout)
    if python := shutil.which("python"):
        # Not -I, which would ignore PYTHONHASHSEED and so shuffle the sets.
        subprocess.run([python, "-BS", bytecode.__file__, WORKSPACE, str(began)], check=True)


if __name__ == "__main__":
    main()
