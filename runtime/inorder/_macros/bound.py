"""How sure a count of successes can make us."""

import math
from collections import Counter


class Tally:
    """Evidence by task. The runs of one task err together, so all its chances count as one."""

    def __init__(self) -> None:
        self._right: Counter[str] = Counter()
        self._chances: Counter[str] = Counter()

    def add(self, task: str, right: bool) -> None:
        self._right[task] += right
        self._chances[task] += 1

    def shares(self, without: str = "") -> list[float]:
        """For each task, the share of its chances that were right."""
        return [self._right[task] / n for task, n in self._chances.items() if task != without]

    def counts(self, without: str = "") -> tuple[int, int]:
        """How many tasks' worth were right, to the nearest, and of how many tasks."""
        shares = self.shares(without)
        return math.ceil(sum(shares) - 0.5), len(shares)


def lower_bound(right: int, chances: int, delta: float) -> float:
    """The `delta`-quantile of Beta(right + 1, chances - right + 1)."""
    low, high = 0.0, 1.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if _below(middle, right, chances) < delta else (low, middle)
    return low


def _below(x: float, right: int, chances: int) -> float:
    """With whole parameters, the Beta distribution function is a binomial's upper tail."""
    n = chances + 1
    whole, hit, miss = math.lgamma(n + 1), math.log(x), math.log1p(-x)
    return sum(
        math.exp(whole - math.lgamma(k + 1) - math.lgamma(n - k + 1) + k * hit + (n - k) * miss)
        for k in range(right + 1, n + 1)
    )
