"""Bounded containers, so that learning costs the same on the millionth call as on the first."""

from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

import attrs

K = TypeVar("K")
V = TypeVar("V")


class Recent(OrderedDict[K, V]):
    """A mapping that keeps the keys most recently put, oldest first."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def put(self, key: K, value: V) -> V:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self._limit:
            self.popitem(last=False)
        return value

    def touch(self, key: K, make: Callable[[], V]) -> V:
        """The key's value, made if need be, and now the most recent."""
        return self.put(key, self[key] if key in self else make())


@attrs.define
class Average:
    """The mean of the first few samples, and from then on an exponential moving average."""

    value: float = 0.0
    samples: int = 0

    def add(self, sample: float) -> None:
        self.samples += 1
        self.value += (sample - self.value) / min(self.samples, 4)
