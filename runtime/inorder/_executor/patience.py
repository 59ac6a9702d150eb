"""How long the head waits for a candidate or a probe. Giving up can only cost a reuse."""

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from inorder._calls.memory import Recent
from inorder._executor.work import Early
from inorder_core._machine import events as ev
from inorder_core._machine.state import Phase
from inorder_core._world import NANOSECONDS

if TYPE_CHECKING:
    from inorder._executor.driver import Driver

_WATCH_SECONDS = 0.05
_WATCH_SHARE = 0.1  # Of one core, which the waiting agent is not using.


class Patience:
    def __init__(self, driver: "Driver", seconds: float) -> None:
        self.durations: Recent[str, float] = Recent(512)
        """By action, how long its last run took."""
        self._driver, self._seconds = driver, seconds
        self._timer: asyncio.TimerHandle | None = None

    def await_run(self, early: Early) -> None:
        if not early.isolated or not self._driver.is_at_head(early, Phase.AWAITING):
            return
        work = self._driver.head()._work
        elapsed = (self._driver.stamp() - (early.started or 0)) / NANOSECONDS
        # Giving up on a slow run that was about to end is the costliest mistake here.
        expected = 2 * self.durations.get(work.action.key, 0.0) - elapsed
        wait = min(max(self._seconds, elapsed, expected), work.timeout - elapsed)
        self._watch(early, time.monotonic() + wait)

    def await_probe(self, early: Early) -> None:
        if self._driver.is_at_head(early, Phase.VALIDATING):
            self._arm(self._seconds, self._time_out, early, Phase.VALIDATING)

    def end(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _arm(self, seconds: float, function: Callable[..., None], *args: object) -> None:
        self.end()
        self._timer = asyncio.get_running_loop().call_later(seconds, function, *args)

    def _watch(self, early: Early, deadline: float) -> None:
        """Wait for a running candidate, but not for one that is sure to be rejected."""
        if not self._driver.is_at_head(early, Phase.AWAITING):
            return
        before = time.thread_time()
        if why := self._doom(early):
            self._driver.discard(early, why)
        elif (left := deadline - time.monotonic()) <= 0:
            self._time_out(early, Phase.AWAITING)
        else:
            pause = max(_WATCH_SECONDS, (time.thread_time() - before) / _WATCH_SHARE)
            self._arm(min(pause, left), self._watch, early, deadline)

    def _doom(self, early: Early) -> str | None:
        state = self._driver.state
        candidate = state.candidate(early.id)
        uncommitted = candidate.basis if candidate else ()
        if uncommitted and any(read.source in uncommitted for read in early.reads()):
            return "dependency check: it read the writes of a draft whose call has not come"
        return early.staleness() or early.overdue(state.head.since)

    def _time_out(self, early: Early, phase: Phase) -> None:
        if self._driver.is_at_head(early, phase):
            self._driver.send(ev.Timeout(self._driver.head().id))
