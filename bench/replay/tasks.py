"""What is replayed, and what comes back."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import attrs

from inorder._drafting.commands import parse
from inorder._drafting.shapes import command_of
from inorder._recordings import Recording, UnknownFormat, read_recordings

LEASE_SECONDS = 120.0
_LEAST_THINKING = 0.5


@attrs.frozen
class Move:
    command: str
    thinking: float
    """The model's seconds before the command, at 1x."""
    includes_tool: bool = False
    """The recording timed the whole step, so the command's own time is still to be taken off."""
    unrelated: bool = False
    """An edit that no later build or test depends on."""
    recorded_exit: int | None = None
    seconds: float = 0.0
    """How long the command took in the serial run."""

    @property
    def edits(self) -> bool:
        return parse(self.command).edits

    def after_serial_run(self, seconds: float) -> "Move":
        rest = max(_LEAST_THINKING, self.thinking - seconds)
        thinking = rest if self.includes_tool else self.thinking
        return attrs.evolve(self, thinking=thinking, includes_tool=False, seconds=seconds)


@attrs.frozen
class Task:
    name: str
    workload: str
    moves: list[Move]
    checks: list[str] = attrs.Factory(list)


@attrs.frozen
class Answer:
    wait: float
    exit_code: int | None
    """None if the command ran out of time."""
    reused: bool = False
    reason: str = ""
    """Why a candidate for this command was not used, if there was one."""
    launched_after: int = -1
    """The command whose answer came last before the reused candidate started."""
    blocked: float = 0.0
    """The part of the wait that went on a candidate that was still running."""


@attrs.frozen
class Replay:
    """One execution of a task by one system."""

    system: str
    speed: float
    answers: list[Answer]
    launched: int = 0
    wasted_cpu: float = 0.0
    squashes: list[str] = attrs.Factory(list)
    tree_differences: list[str] = attrs.Factory(list)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        fields = fields | {"answers": [Answer(**answer) for answer in fields["answers"]]}
        return cls(**fields)


@attrs.frozen
class Trial:
    """A task's serial run, and the runs that are paired with it."""

    task: Task
    serial: Replay
    others: list[Replay]

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        task = Task(**fields["task"] | {"moves": [Move(**m) for m in fields["task"]["moves"]]})
        others = [Replay.from_json(other) for other in fields["others"]]
        return cls(task, Replay.from_json(fields["serial"]), others)


def recorded_tasks(folder: Path) -> Iterator[Task]:
    for path in sorted(p for p in folder.rglob("*") if p.suffix in (".json", ".jsonl", ".traj")):
        try:
            recordings = read_recordings(path)
        except UnknownFormat:
            continue
        for recording in recordings:
            if any(command_of(action.call) is None for action in recording.actions()):
                print(f"skipped {path}: it calls tools other than the shell", file=sys.stderr)
            elif moves := list(_moves(recording)):
                yield Task(recording.task or path.name.split(".")[0], "recordings", moves)
            else:
                print(f"skipped {path}: it has no timed commands", file=sys.stderr)


def _moves(recording: Recording) -> Iterator[Move]:
    turns = [turn for turn in recording.turns if turn.role == "agent"]
    while turns and turns[-1].seconds is None and turns[-1].elapsed is None:
        turns.pop()  # The closing submission, which nothing follows to time it by.
    thinking = 0.0
    for turn in turns:
        thinking += turn.seconds or turn.elapsed or 0.0
        for action in turn.actions:
            whole = turn.elapsed is not None and thinking > 0
            yield Move(
                command_of(action.call) or "", thinking, whole, recorded_exit=action.exit_code
            )
            thinking = 0.0
