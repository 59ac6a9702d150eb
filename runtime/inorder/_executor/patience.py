"""How long the head waits for a candidate or a probe. Giving up can only cost a reuse."""

import asyncio
import time
from collections.abc import Callable

import attrs

from inorder._calls.memory import Recent
from inorder._executor.work import Early, Ending, Work
from inorder_core.driver import NANOSECONDS, Controller, Phase
from inorder_core.driver import events as ev

_WATCH_SECONDS = 0.05
_WATCH_SHARE = 0.1  # Of one core, which the waiting agent is not using.
_EXTENSIONS = 9
"""How often the wait begins again for a run that computes. It may be spinning, so not for ever."""
_COMPUTING = 0.25  # Of one core.


@attrs.frozen
class _Wait:
    began: float
    cpu: float
    """What the candidate had used by then."""
    deadline: float
    last_deadline: float

    def renewed(self, now: float, cpu: float, seconds: float) -> "_Wait":
        if now < self.deadline or cpu - self.cpu <= _COMPUTING * (now - self.began):
            return self
        return _Wait(now, cpu, min(now + seconds, self.last_deadline), self.last_deadline)


class Patience:
    def __init__(
        self,
        controller: Controller,
        stamp: Callable[[], int],
        seconds: float,
        discard: Callable[[Early, str], None],
        send: Callable[[ev.Event], None],
    ) -> None:
        self._costs: Recent[str, tuple[float, float]] = Recent(512)
        """By action, the seconds of wall time and of CPU that its last run took."""
        self._controller, self._stamp, self._seconds = controller, stamp, seconds
        self._discard, self._send = discard, send
        self._timer: asyncio.TimerHandle | None = None

    def learn(self, key: str, ending: Ending) -> None:
        self._costs.put(key, (ending.seconds, ending.cpu))

    def await_run(self, early: Early, work: Work, since: int) -> None:
        """`work` is the head's, which reached the head at `since`."""
        if not early.isolated:
            return
        elapsed = (self._stamp() - (early.started or 0)) / NANOSECONDS
        # Giving up on a slow run that was about to end is the costliest mistake here.
        expected = 2 * self._costs.get(work.action.key, (0.0, 0.0))[0] - elapsed
        wait = min(max(self._seconds, elapsed, expected), work.timeout - elapsed)
        now = time.monotonic()
        last = now + min(wait + _EXTENSIONS * self._seconds, work.timeout - elapsed)
        self._watch(early, since, _Wait(now, early.cpu(), now + wait, last))

    def await_probe(self, early: Early) -> None:
        if self._is_at_head(early, Phase.VALIDATING):
            self._arm(self._seconds, self._time_out, early, Phase.VALIDATING)

    def end(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _arm(self, seconds: float, function: Callable[..., None], *args: object) -> None:
        self.end()
        self._timer = asyncio.get_running_loop().call_later(seconds, function, *args)

    def _watch(self, early: Early, since: int, wait: _Wait) -> None:
        """Wait for a running candidate, but not for one that is sure to be rejected."""
        if not self._is_at_head(early, Phase.AWAITING):
            return
        before, now = time.thread_time(), time.monotonic()
        wait = wait.renewed(now, early.cpu(), self._seconds)
        if why := self._doom(early, since):
            self._discard(early, why)
        elif (left := wait.deadline - now) <= 0:
            self._time_out(early, Phase.AWAITING)
        else:
            pause = max(_WATCH_SECONDS, (time.thread_time() - before) / _WATCH_SHARE)
            self._arm(min(pause, left), self._watch, early, since, wait)

    def _doom(self, early: Early, since: int) -> str | None:
        candidate = self._controller.candidate(early.id)
        uncommitted = candidate.basis if candidate else ()
        if uncommitted and any(read.source in uncommitted for read in early.reads()):
            return "dependency check: it read the writes of a draft whose call has not come"
        if early.is_losing(self._costs.get(early.work.action.key, (0.0, None))[1]):
            return "record check: the machine is busy, and a real run ends before its early one"
        return early.staleness() or early.overdue(since)

    def _is_at_head(self, early: Early, phase: Phase) -> bool:
        return self._controller.phase is phase and self._controller.chosen == early.id

    def _time_out(self, early: Early, phase: Phase) -> None:
        if self._is_at_head(early, phase):
            self._send(ev.Timeout(self._controller.head))
