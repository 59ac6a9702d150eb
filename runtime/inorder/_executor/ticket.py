"""An issued call."""

import asyncio
from collections.abc import Callable, Generator, Sequence
from typing import Any

from attrs import evolve

from inorder._executor.work import Early, Ending, RealRun, Work
from inorder_core import Outcome, Result
from inorder_core.driver import NONE


class Ticket:
    """A call's place in the order. Await it for the call's `Result`.

    Cancelling a task that awaits it cancels the call. If that is a command or an async tool, or its
    writes are landing, the task ends only when the call has.
    """

    def __init__(
        self, id: int, work: Work, issued: int, cancel: Callable[["Ticket"], None]
    ) -> None:
        self.id = id
        self.call = work.call
        self.observation = ""
        """Once it has committed, a token that is equal only for equal observations."""
        self._work = work
        self._cancel = cancel
        self._answer: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._issued = issued
        self._began: int | None = None
        self._started: int | None = None
        self._run: RealRun | None = None
        self._ending: Ending | None = None
        self._reason = ""
        self._waited = False  # Whether anything could happen between its issue and its turn.
        self._stopping = self._promoting = False
        self._unjournalled = False
        self._launches = 0
        self._opening: Ticket | None = None  # The call for `work.opening`.
        self._is_opening = False
        self._reused: Early | None = None
        self._parent = NONE  # The candidate on which its next one should run.

    def cancel(self) -> None:
        """Withdraw the call, or end its real run. Its result then says CANCELLED."""
        if not self.done():
            self._cancel(self)

    def done(self) -> bool:
        return self._answer.done()

    def __await__(self) -> Generator[Any, None, Result]:
        return self._wait().__await__()

    def _joined(self, result: Result) -> Result:
        """The result of a call in two parts, given the second's. It takes on the first's costs."""
        first = self._opening
        if first is None or first._began is None:
            return result
        before, self._began = first._answer.result(), first._began
        if first._work.declined:
            return evolve(result, reason=before.reason) if self._ending else result
        if first._reused is None:  # Its promotion failed, so the second part had no input.
            return evolve(before, call=self.call) if self._ending else result
        self._reused = first._reused
        self._ending = evolve(first._reused.ending, value=result.value)
        stands = result.outcome is Outcome.COMMITTED or before.outcome is Outcome.PARTIAL
        outcome = before.outcome if stands else result.outcome
        return evolve(before, call=self.call, outcome=outcome, value=result.value)

    async def _wait(self) -> Result:
        return (await results_of([self]))[0]

    async def _stopped(self) -> None:
        landing = self._promoting or (self._opening is not None and self._opening._promoting)
        if (landing if self._run is None else self._run.interruptible) and not self.done():
            await asyncio.wait([self._answer])


async def results_of(tickets: Sequence[Ticket]) -> list[Result]:
    """Wait for the answers. If that is cancelled, so are the calls, the last first."""
    try:
        return [await asyncio.shield(ticket._answer) for ticket in tickets]
    except asyncio.CancelledError:
        for ticket in reversed(tickets):
            ticket.cancel()
        for ticket in tickets:
            await ticket._stopped()
        raise
