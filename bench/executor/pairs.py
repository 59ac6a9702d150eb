"""Timing things in turn, so that a noisy moment falls on each alike."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from attrs import frozen

import inorder


@frozen
class Row:
    title: str
    ratios: Sequence[float]
    detail: str
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self) -> str:
        ratio = statistics.median(self.ratios)
        spread = ""
        if len(self.ratios) > 2:
            low, _, high = statistics.quantiles(self.ratios, method="inclusive")
            spread = f" ({low:.2f} to {high:.2f})"
        target = ""
        if self.at_most is not None:
            target = f"at most {self.at_most:g}x: {'met' if ratio <= self.at_most else 'MISSED'}"
        if self.at_least is not None:
            target = f"at least {self.at_least:g}x: {'met' if ratio >= self.at_least else 'MISSED'}"
        return f"| {self.title} | {ratio:.2f}x{spread} | {self.detail} | {target} |"


Rows = Iterator[Row]


def timed(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def in_turn(rounds: int, *trials: Callable[[], float]) -> list[list[float]]:
    """Each trial's times. The first round warms up, and each round reverses the order."""
    times: list[list[float]] = [[] for _ in trials]
    for number in range(rounds + 1):
        for index in sorted(range(len(trials)), reverse=bool(number % 2)):
            times[index].append(trials[index]())
    return [each[1:] for each in times]


def compare(
    title: str,
    over: Sequence[float],
    under: Sequence[float],
    *,
    at_most: float | None = None,
    at_least: float | None = None,
) -> Row:
    detail = " against ".join(f"{statistics.median(each) * 1000:,.2f} ms" for each in (over, under))
    return Row(title, [a / b for a, b in zip(over, under, strict=True)], detail, at_most, at_least)


def answer(sh: inorder.Shell, command: str, *, reused: bool) -> float:
    """Time a call, and refuse to report it as what it was not."""
    start = time.perf_counter()
    result = sh.run(command)
    seconds = time.perf_counter() - start
    if result.reused != reused or result.exit_code:
        raise SystemExit(f"`{command}` cannot be measured: {result}")
    return seconds


def fill(workspace: Path, files: int) -> Path:
    """A project whose `make test` reads one of its files."""
    for number in range(files - 1):
        folder = workspace / f"d{number // 100}"
        if not number % 100:
            folder.mkdir(parents=True)
        (folder / f"f{number % 100}.py").write_text(f"value = {number}\n")
    (workspace / "Makefile").write_text("test:\n\t@cat d0/f0.py\n")
    return workspace
