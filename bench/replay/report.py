"""The figures, from trials."""

import math
import random
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

import attrs

from bench.replay.tasks import Trial
from bench.replay.timing import Speed, nearest, speed_of, waits_at

SYSTEMS = ("inorder", "perfect", "toolahead", "serial")
"""A second serial run shows the noise."""
SPEEDS: tuple[Speed, ...] = (1, 5, 20, "half")
_SLOW_SECONDS = 0.05


@attrs.frozen
class Row:
    workload: str
    speed: Speed
    system: str
    executed: bool
    thinking: list[float]
    serial: list[float]
    waited: list[float]
    """Like the two above, the seconds of each trial."""
    hits: int
    slow_calls: int
    launched: int
    wasted_cpu: float

    @property
    def saved(self) -> float:
        return sum(self.serial) - sum(self.waited)

    @property
    def hidden(self) -> float:
        return self.saved / sum(self.serial)

    def speed_up(self, trials: Sequence[int] | None = None) -> float:
        chosen = range(len(self.serial)) if trials is None else trials
        before = sum(self.thinking[n] + self.serial[n] for n in chosen)
        return before / sum(self.thinking[n] + self.waited[n] for n in chosen)

    def spread(self) -> tuple[float, float]:
        """A 95% bootstrap interval over the trials or, with only a few, their range."""
        trials = range(len(self.serial))
        if len(trials) < 10:
            each = [self.speed_up([n]) for n in trials]
            return min(each), max(each)
        rng = random.Random(0)
        samples = [self.speed_up(rng.choices(trials, k=len(trials))) for _ in range(2000)]
        cuts = statistics.quantiles(samples, n=40)
        return cuts[0], cuts[-1]


def by_workload(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    groups: dict[str, list[Trial]] = {}
    for trial in sorted(trials, key=lambda t: (t.task.workload != "recordings", t.task.workload)):
        groups.setdefault(trial.task.workload, []).append(trial)
    return groups


def rows(trials: Sequence[Trial]) -> list[Row]:
    return [
        row
        for workload, group in by_workload(trials).items()
        for speed in SPEEDS
        for system in SYSTEMS
        if (row := _row(group, speed, system))
    ]


def _row(trials: Sequence[Trial], speed: Speed, system: str) -> Row | None:
    thinking, serial, waited = [], [], []
    executed, hits, slow_calls, launched, wasted = True, 0, 0, 0, 0.0
    for trial in trials:
        moves, factor = trial.task.moves, speed_of(speed, trial.task)
        if (replay := nearest(trial, system, factor)) is None:
            return None
        waits = waits_at(trial.task, replay, factor)
        thinking.append(sum(move.thinking for move in moves) / factor)
        serial.append(sum(move.seconds for move in moves))
        waited.append(sum(m.seconds if w is None else w for m, w in zip(moves, waits, strict=True)))
        executed &= math.isclose(factor, replay.speed)
        for move, answer, wait in zip(moves, replay.answers, waits, strict=True):
            if move.seconds >= _SLOW_SECONDS:
                slow_calls += 1
                hits += answer.reused and wait is not None
        launched += replay.launched
        wasted += replay.wasted_cpu
    figures = thinking, serial, waited, hits, slow_calls, launched, wasted
    return Row(trials[0].task.workload, speed, system, executed, *figures)


def disagreements(trials: Sequence[Trial], systems: Sequence[str]) -> Iterator[str]:
    """Every exit code and final tree that is not the serial run's."""
    for trial in trials:
        for replay in (each for each in trial.others if each.system in systems):
            where = f"{trial.task.name}, {replay.system} at {replay.speed:.3g}x"
            steps = zip(trial.task.moves, trial.serial.answers, replay.answers, strict=True)
            for move, expected, answer in steps:
                if answer.exit_code != expected.exit_code:
                    codes = f"exit {answer.exit_code}, not {expected.exit_code}"
                    yield f"{where}: {codes}, from {move.command[:60]!a}"
            if names := replay.tree_differences:
                yield f"{where}: {len(names)} entries of the final tree differ, like {names[:3]!a}"


def render(trials: Sequence[Trial]) -> Iterator[str]:
    table = rows(trials)
    for workload, group in by_workload(trials).items():
        moves = [move for trial in group for move in trial.task.moves]
        label = "recorded" if workload == "recordings" else "constructed"
        tools = sum(move.seconds for move in moves)
        size = f"{len(group)} trials, {len(moves)} commands, {tools:.1f} s of tools"
        yield f"\n{workload} ({label}): {size}"
        yield from _table([row for row in table if row.workload == workload])
        yield from _reasons(group)
        yield _fidelity(group)
        yield from (f"  DIFFERS {line}" for line in disagreements(group, SYSTEMS))
    yield "\n* derived from the nearest run at a higher speed; the other rows were executed"


def _table(table: Sequence[Row]) -> Iterator[str]:
    line = "  {:<6}{:>6}  {:<10}{:>7}{:>9}  {:<14}{:>10}{:>9}{:>9}{:>11}".format
    yield line(
        "model",
        "tools",
        "system",
        "hidden",
        "speed-up",
        "spread",
        "of perfect",
        "hits",
        "launched",
        "wasted CPU",
    )
    perfect = {(row.speed, row.executed): row.saved for row in table if row.system == "perfect"}
    for row in table:
        best = perfect.get((row.speed, row.executed), 0.0)
        yield line(
            (row.speed if row.speed == "half" else f"{row.speed:g}x") + "*" * (not row.executed),
            f"{sum(row.serial) / (sum(row.serial) + sum(row.thinking)):.0%}",
            row.system,
            f"{row.hidden:.1%}",
            f"{row.speed_up():.3f}x",
            "{:.3f} to {:.3f}".format(*row.spread()) if len(row.serial) > 1 else "one trial",
            f"{row.saved / best:.0%}" if best > 0 and row.system != "perfect" else "",
            f"{row.hits}/{row.slow_calls}",
            row.launched,
            f"{row.wasted_cpu:.1f} s",
        )


def _reasons(trials: Sequence[Trial]) -> Iterator[str]:
    """From inorder's slowest execution of each task."""
    lost: dict[str, list[float]] = {}
    squashes: Counter[str] = Counter()
    for trial in trials:
        if replay := nearest(trial, "inorder", 0):
            squashes.update(map(_kind, replay.squashes))
            for move, answer in zip(trial.task.moves, replay.answers, strict=True):
                if not answer.reused:
                    lost.setdefault(_kind(answer.reason) or "not drafted", []).append(move.seconds)
    yield "  inorder's misses, by the waiting that they left:"
    for reason, seconds in sorted(lost.items(), key=lambda item: -sum(item[1]))[:8]:
        yield f"    {sum(seconds):6.1f} s {len(seconds):4} calls  {reason}"
    yield "  its squashed candidates:"
    yield from (f"    {count:4}  {reason}" for reason, count in squashes.most_common(6))


def _kind(reason: str) -> str:
    """The reason, less the name of any particular file."""
    return ascii(re.sub(r"[\w./-]*[\w-](\.[a-z]+)\b", r"*\1", reason))[1:-1][:110]


def _fidelity(trials: Sequence[Trial]) -> str:
    known = [
        move.recorded_exit == answer.exit_code
        for trial in trials
        for move, answer in zip(trial.task.moves, trial.serial.answers, strict=True)
        if move.recorded_exit is not None
    ]
    wrong = sum(1 for _ in disagreements(trials, ("inorder", "perfect")))
    return (
        f"  {wrong} differences between inorder and the serial run in exit codes and final trees;"
        f" the serial run gave {sum(known)} of {len(known)} expected exit codes"
    )
