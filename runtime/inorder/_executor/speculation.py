"""Adding candidates, keeping their number bounded, and asking after them."""

import asyncio
import os
from collections.abc import Iterable

from inorder._calls.results import Drafted
from inorder._executor.driver import Driver, Listener
from inorder._executor.ticket import Ticket
from inorder._executor.work import Early, Work
from inorder_core import Effect, Result
from inorder_core.driver import NONE, Candidate, Guess, Stage, private_copy
from inorder_core.driver import events as ev

MAX_CANDIDATES = 256
"""Beyond this many, the oldest draft makes room."""
MAX_AGE = 256
"""A draft goes once this many calls have been answered without it."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Speculation(Listener):
    def __init__(self, driver: Driver, memory: int) -> None:
        self._driver = driver
        self._memory = memory
        self._answers = 0
        self._waiters: list[asyncio.Future[None]] = []

    def draft(
        self,
        work: Work,
        *,
        parent: int = NONE,
        call: int = NONE,
        guess: Guess | None = None,
        pinned: bool = True,
    ) -> int:
        """The new candidate's identifier, or NONE if the call may not run early."""
        driver = self._driver
        barrier = work.barrier()
        if call == NONE and Effect.OPAQUE in work.action.effects:
            barrier = barrier or "effect check: an opaque read runs only once it is issued"
        if barrier:
            driver.reasons.put(work.action.key, barrier)
            return NONE
        self._make_room()
        if parent != NONE and driver.controller.candidate(parent) is None:
            return NONE
        early = work.early()
        early.id = driver.controller.next_candidate
        early.call, early.parent, early.pinned = call, parent, pinned
        early.born = self._answers
        driver.candidates[early.id] = early
        driver.send(ev.Draft(early.id, work.action, parent, call, guess))
        return early.id if driver.is_live(early) else NONE

    def chain(self, works: Iterable[Work], parent: int, guess: Guess | None) -> tuple[int, ...]:
        ids: list[int] = []
        works = iter(works)
        for work in works:
            if (parent := self.draft(work, parent=parent, guess=guess)) == NONE:
                self._blame(works)
                break
            ids.append(parent)
        return tuple(ids)

    def _blame(self, rest: Iterable[Work]) -> None:
        for work in rest:
            why = "dependency check: it was drafted after a call that cannot run early"
            self._driver.reasons.put(work.action.key, why)

    def _drafts(self) -> list[Early]:
        """The live drafts that the head is not using, oldest first."""
        driver = self._driver
        spare = (c for c in driver.controller.candidates if c.id != driver.controller.chosen)
        return [driver.candidates[c.id] for c in spare if c.call == NONE]

    def _make_room(self) -> None:
        if len(self._driver.controller.candidates) >= MAX_CANDIDATES:
            for oldest in self._drafts()[:1]:
                self._driver.discard(oldest, "its candidate made room for a newer one")

    def finished(self, early: Early) -> None:
        others = [each for each in self._drafts() if each.memory and each is not early]
        held = early.memory + sum(each.memory for each in others)
        for oldest in others:
            if held <= self._memory:
                break
            held -= oldest.memory
            self._driver.discard(oldest, "its candidate made room in the memory budget")

    def answered(self, ticket: Ticket, result: Result, reused: Early | None) -> None:
        self._answers += 1
        for early in list(self._driver.candidates.values()):
            if self._answers - early.born <= MAX_AGE:
                break
            if early.call == NONE:
                self._driver.discard(early, f"its candidate went unclaimed for {MAX_AGE} calls")

    def quiet(self) -> None:
        self._wake()

    def failed(self) -> None:
        self._wake()

    def _wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()

    def busy(self) -> bool:
        running = any(c.stage is Stage.RUNNING for c in self._driver.controller.candidates)
        return running and self._driver.failure is None

    async def idle(self) -> None:
        while self.busy():
            await self._change()

    async def _change(self) -> None:
        self._waiters.append(asyncio.get_running_loop().create_future())
        await self._waiters[-1]

    async def drafted(self, candidate: int) -> Drafted | None:
        while (c := self._driver.controller.candidate(candidate)) and self._driver.failure is None:
            if c.stage is Stage.DONE:
                return self._describe(c)
            await self._change()
        return None

    def _describe(self, c: Candidate) -> Drafted | None:
        early = self._driver.candidates[c.id]
        sound = self._driver.controller.is_sound(c.id)
        if not sound or early.overdue(self._driver.stamp()) or early.staleness():
            return None
        ending = early.ending
        value, error = ending.value, ending.error
        if early.isolated:  # The observation may yet answer a call, so nobody else may hold it.
            value, error = private_copy(value), private_copy(error)
        return Drafted(
            c.id, early.work.call, c.effects, value, ending.token, c.record.writes, error
        )

    def close(self) -> None:
        with self._driver.together():
            for early in list(self._driver.candidates.values()):
                self._driver.discard(early, "its call never came")
