"""How sure a count of successes can make us."""

import math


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
