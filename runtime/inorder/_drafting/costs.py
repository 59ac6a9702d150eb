"""What calls have been seen to cost, and which of them were no use when run early."""

import math
import statistics
from collections import deque

import attrs

from inorder._calls.memory import Average, Recent
from inorder._drafting.shapes import command_of, key_of, shape_of
from inorder_core import Call

_UNKNOWN_SECONDS = 0.3
_SHORTEST_SECONDS = 0.01
_WORTH_KNOWING = 0.2
_LONGEST_REST = 256
_REMEMBERED_RUNS = 8


@attrs.define
class _Seen:
    real: Average = attrs.Factory(Average)
    slowdown: Average = attrs.Factory(Average)
    validation: Average = attrs.Factory(Average)
    failures: int = 0
    """Early runs in a row that could not be used, though the guess may have been right."""
    rests_until: int = 0
    writes: bool | None = None
    """Whether any early run has written something. None before the first."""
    lengths: deque[float] = attrs.Factory(lambda: deque(maxlen=_REMEMBERED_RUNS))
    """The real seconds of its latest runs. A build's differ too much for their mean to do."""
    traced: deque[tuple[float, float]] = attrs.Factory(lambda: deque(maxlen=_REMEMBERED_RUNS))
    """The real seconds and the overhead of its latest early runs."""

    def overhead_at(self, real: float) -> float:
        """From the early run that is most alike. Part is fixed, and part grows with the run."""
        known, overhead = min(reversed(self.traced), key=lambda run: abs(math.log(run[0] / real)))
        return overhead * math.sqrt(real / known)


@attrs.frozen
class Cost:
    real: float
    early: float
    """Longer than `real`, because an early run is traced."""
    validation: float
    launch: float


class Costs:
    """Remembers each call, and falls back on calls of the same shape."""

    def __init__(self) -> None:
        self._calls: Recent[str, _Seen] = Recent(1024)
        self._shapes: Recent[str, _Seen] = Recent(256)
        self._slowdowns = deque([1.15], maxlen=15)
        self._slowdown = 1.15
        self._answers = 0

    def ran(self, call: Call, seconds: float) -> None:
        self._answers += 1
        own, alike = self._touch(call)
        if own.writes is False and seconds > 3 * own.real.value:
            own.writes = None  # A build that had nothing to do has now had something.
        own.lengths.append(max(seconds, _SHORTEST_SECONDS))
        for seen in (own, alike):
            seen.real.add(seconds)

    def reused(self, call: Call, validation: float) -> None:
        self._answers += 1
        self.forgive(call)
        for seen in self._touch(call):
            seen.validation.add(validation)

    def ran_early(self, call: Call, seconds: float, overhead: float, *, wrote: bool) -> None:
        own, alike = self._touch(call)
        own.writes, real = own.writes or wrote, seconds - overhead
        for seen in (own, alike):
            seen.real.add(real)
        if command_of(call) is not None:
            own.lengths.append(max(real, _SHORTEST_SECONDS))
            own.traced.append((own.lengths[-1], overhead))
        if command_of(call) is not None and real > 0.1:
            for seen in (own, alike):
                seen.slowdown.add(seconds / real)
            self._slowdowns.append(seconds / real)
            self._slowdown = min(1.5, statistics.median(self._slowdowns))

    def time_passed(self) -> None:
        """Something has happened that is as good a reason as an answer to try a call again."""
        self._answers += 1

    def forgive(self, call: Call) -> None:
        for seen in self._touch(call):
            seen.failures = seen.rests_until = 0

    def surcharge(self, call: Call, elapsed: float) -> float | None:
        """What an early run that has lasted this long should cost in all, beyond a real one."""
        own = self._look(call)[0]
        if not own.traced:
            # Only a run that is waited for can tell, so give that up only for a clear gain.
            cost = self.of(call)
            return (cost.early - cost.real) / 2 - _WORTH_KNOWING if own.lengths else None
        runs = [(real, own.overhead_at(real)) for real in own.lengths]
        overheads = [overhead for real, overhead in runs if real + overhead > elapsed]
        return statistics.mean(overheads) + self.of(call).validation if overheads else None

    def only_reads(self, call: Call) -> bool:
        return command_of(call) is not None and self._look(call)[0].writes is False

    def failed(self, call: Call, *, tolerated: int, alone: bool = False) -> None:
        """Rest the call, twice as long each time, and its whole shape if that goes on."""
        allowances = (tolerated,) if alone else (tolerated, tolerated + 2)
        for seen, allowance in zip(self._touch(call), allowances, strict=False):
            seen.failures = min(seen.failures + 1, 16)
            if seen.failures > allowance:
                rest = min(_LONGEST_REST, 2 ** (seen.failures - allowance + 1))
                seen.rests_until = self._answers + rest

    def resting(self, call: Call) -> bool:
        return any(seen.rests_until > self._answers for seen in self._look(call))

    def of(self, call: Call, hint: float | None = None) -> Cost:
        own, alike = self._look(call)
        traced = command_of(call) is not None
        slowdown, launch = (self._slowdown, 0.01) if traced else (1.0, 0.0005)
        if own.real.samples:
            real = own.real.value
        elif hint is not None:
            real = hint
        else:
            real = alike.real.value if alike.real.samples else _UNKNOWN_SECONDS
        slowdown = _first_known(own.slowdown, alike.slowdown, otherwise=slowdown)
        validation = _first_known(own.validation, alike.validation, otherwise=launch)
        return Cost(real, real * slowdown + launch, validation, launch)

    def _touch(self, call: Call) -> tuple[_Seen, _Seen]:
        return self._calls.touch(key_of(call), _Seen), self._shapes.touch(shape_of(call), _Seen)

    def _look(self, call: Call) -> tuple[_Seen, _Seen]:
        return self._calls.get(key_of(call), _NOTHING), self._shapes.get(shape_of(call), _NOTHING)


_NOTHING = _Seen()


def _first_known(*averages: Average, otherwise: float) -> float:
    return next((average.value for average in averages if average.samples), otherwise)
