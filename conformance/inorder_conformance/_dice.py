"""Where generators get their choices: from Hypothesis in an audit, and cheaply in a campaign."""

import random
from collections.abc import Callable, Sequence
from typing import TypeVar

import hypothesis
from hypothesis import strategies as st

T = TypeVar("T")


class Dice:
    """Its base form always makes the first choice, which gives the simplest story."""

    def number(self, low: int, high: int) -> int:
        return low

    def pick(self, options: Sequence[T]) -> T:
        return options[self.number(0, len(options) - 1)]

    def chance(self, percent: int) -> bool:
        return self.number(0, 99) >= 100 - percent


class SeededDice(Dice):
    """Hypothesis takes longer to draw a story than the reference takes to play it."""

    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed).random

    def number(self, low: int, high: int) -> int:
        return low + int(self._random() * (high - low + 1))


class _DrawnDice(Dice):
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def number(self, low: int, high: int) -> int:
        return self._draw(st.sampled_from(range(low, high + 1)))


def examples(generate: Callable[[Dice], T], count: int, seed: str) -> list[T]:
    """Up to `count` things that Hypothesis draws, the same ones for the same seed."""
    drawn: list[T] = []

    @st.composite
    def strategy(draw: st.DrawFn) -> T:
        return generate(_DrawnDice(draw))

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count + 1,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        verbosity=hypothesis.Verbosity.quiet,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy())
    def collect(example: T) -> None:
        drawn.append(example)

    if count:
        collect()
    return drawn[1:]  # the first is always the simplest, which the caller has played
