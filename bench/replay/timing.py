"""Waits at a speed of the model: as executed, or derived from a run at a higher speed."""

import math
from typing import Literal

from bench.replay.tasks import LEASE_SECONDS, Replay, Task, Trial

Speed = float | Literal["half"]
"""How many times faster the model is. At "half", tools take half of the serial run's time."""


def speed_of(speed: Speed, task: Task) -> float:
    if speed == "half":
        return sum(move.thinking for move in task.moves) / sum(move.seconds for move in task.moves)
    return speed


def nearest(trial: Trial, system: str, speed: float) -> Replay | None:
    """The system's slowest execution that was no slower than this."""
    usable = [
        replay
        for replay in trial.others
        if replay.system == system and (replay.speed > speed or math.isclose(replay.speed, speed))
    ]
    return min(usable, key=lambda replay: replay.speed, default=None)


def waits_at(task: Task, replay: Replay, speed: float) -> list[float | None]:
    """What each command would have waited with a slower model. None is a hit that is lost.

    More thinking only lets a reused candidate get further, or lets its lease run out. A miss
    stays a miss, even where the scheduler would have made use of the time.
    """
    if math.isclose(speed, replay.speed):
        return [answer.wait for answer in replay.answers]
    waits: list[float | None] = []
    then = now = 0.0
    answered = {-1: (then, now)}
    for index, (move, answer) in enumerate(zip(task.moves, replay.answers, strict=True)):
        then += move.thinking / replay.speed
        now += move.thinking / speed
        wait: float | None = answer.wait
        if answer.reused:
            launched_then, launched_now = answered[answer.launched_after]
            gained = (now - launched_now) - (then - launched_then)
            expired = now - launched_now > LEASE_SECONDS
            wait = None if expired else answer.wait - min(answer.blocked, gained)
        waits.append(wait)
        then += answer.wait
        now += move.seconds if wait is None else wait
        answered[index] = then, now
    return waits
