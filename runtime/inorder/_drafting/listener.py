"""Connects a drafter to the scheduler, and the scheduler's plans to the driver."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import logging
import queue
import threading
import types
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from attrs import evolve

from inorder._calls.interface import Draft, Drafter, Step
from inorder._calls.results import Output
from inorder._drafting.combined import CombinedDrafter, offers
from inorder._drafting.scheduler import Budget, Launch, Live, Scheduler
from inorder._executor.driver import Driver, Listener
from inorder._executor.speculation import Speculation, cores
from inorder._executor.ticket import Ticket
from inorder._executor.work import Early, Work
from inorder_core import Call, Outcome, Result
from inorder_core.driver import NANOSECONDS, NONE, NotPlain, Phase, Stage, private_copy
from inorder_core.driver import commands as cmd

logger = logging.getLogger("inorder")

SETTLE_SECONDS = 5.0
"""How long `settle` waits for a drafter that has yet to finish."""
_HANDOVER_SECONDS = 0.002  # The agent gets its answer before any drafting competes with it.
_SLOW_SECONDS = 0.05
_BACKLOG = 1024
_OUTPUT_LENGTH = 8192
_CHECKS = (cmd.Cause.DEPENDENCY, cmd.Cause.RECORD, cmd.Cause.EFFECT, cmd.Cause.TIMEOUT)


class _Detached:
    """Runs a drafter's blocking parts in a thread, where a hang holds up nothing else."""

    def __init__(self, drafter: Drafter) -> None:
        self._drafter = drafter
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="inorder drafter", daemon=True).start()

    def observe(self, step: Step) -> None:
        self._submit(functools.partial(self._drafter.observe, step))

    async def draft(self) -> AsyncIterator[Sequence[Draft]]:
        reply: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self._submit(functools.partial(self._draft, reply))
        try:
            offer = await asyncio.wrap_future(reply)
        except asyncio.CancelledError:
            reply.add_done_callback(_abandon)
            raise
        ready: Any = types.SimpleNamespace(draft=lambda: offer)
        async with contextlib.aclosing(offers(ready)) as instalments:
            async for drafts in instalments:
                yield drafts

    def close(self) -> None:
        self._jobs.put(None)

    def _submit(self, job: Callable[[], object]) -> None:
        if self._jobs.qsize() < _BACKLOG:
            self._jobs.put(job)

    def _draft(self, reply: concurrent.futures.Future[Any]) -> None:
        offer: object = ()
        if reply.set_running_or_notify_cancel():
            try:
                offer = self._drafter.draft()
                if isinstance(offer, types.GeneratorType):
                    offer = [draft for draft, _ in zip(offer, range(_BACKLOG), strict=False)]
            finally:
                reply.set_result(offer)

    def _serve(self) -> None:
        while job := self._jobs.get():
            try:
                job()
            except BaseException:
                logger.debug("%s failed", type(self._drafter).__name__, exc_info=True)


def _abandon(reply: concurrent.futures.Future[Any]) -> None:
    """Close an async drafter's coroutine that came too late, or Python warns of it."""
    if not reply.cancelled() and isinstance(offer := reply.result(), types.CoroutineType):
        offer.close()


def _members(drafter: Drafter) -> list[Drafter]:
    if type(drafter) is CombinedDrafter:
        return [member for each in drafter._drafters for member in _members(each)]
    return [drafter]


class Drafting(Listener):
    def __init__(
        self,
        drafter: Drafter,
        budget: Budget,
        driver: Driver,
        speculation: Speculation,
        prepare: Callable[[Call], Work],
        general: Callable[[Call], Call],
    ) -> None:
        self._members = [_Detached(member) for member in _members(drafter)]
        several = len(self._members) != 1
        self._drafter: Drafter = CombinedDrafter(*self._members) if several else self._members[0]
        self._scheduler = Scheduler(budget, cores())
        self._driver, self._speculation, self._prepare = driver, speculation, prepare
        self._general = general
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self.drafts: Sequence[Draft] = ()
        self._steps: list[Step] = []
        self._listening: asyncio.Task[None] | None = None
        self._next_round: asyncio.TimerHandle | None = None
        self._next_plan: asyncio.TimerHandle | None = None
        self._brief: asyncio.TimerHandle | None = None
        """Set while a real run may yet be over in a moment. Planning would slow it."""
        self._unchecked = self._closed = False
        self._start_round()

    def _now(self) -> float:
        return self._driver.stamp() / NANOSECONDS

    # What the driver reports

    def issued(self, ticket: Ticket) -> None:
        self._scheduler.issued(self._general(ticket.call), self._now())

    def started(self, ticket: Ticket) -> None:
        self._brief = self._loop.call_later(_SLOW_SECONDS, self._proved_slow, context=self._context)

    def _proved_slow(self) -> None:
        self._brief = None
        self._plan()

    def answered(self, ticket: Ticket, result: Result, reused: Early | None) -> None:
        if self._brief is not None:
            self._brief.cancel()
            self._brief = None
        if ticket._ending is None or self._closed:
            return
        now = self._now()
        if reused is not None:
            validation = now - max(ticket._began or 0, reused.ended or 0) / NANOSECONDS
            self._scheduler.reused(reused.work.call, validation, now)
        else:
            self._scheduler.ran(self._general(ticket.call), ticket._ending.seconds, now)
        wrote = reused.record.writes if reused is not None and reused.record else ()
        self._steps.append(_step(result, ticket._ending.seconds, wrote))
        self.drafts, self._unchecked = (), True
        if self._listening is not None:
            self._listening.cancel()
        if self._next_round is None:
            self._next_round = self._loop.call_later(
                _HANDOVER_SECONDS, self._start_round, context=self._context
            )

    def finished(self, early: Early) -> None:
        call, ending, record = early.work.call, early.ending, early.record
        if early.flaw or record is None or not record.intact:
            self._scheduler.failed(call)
        else:
            wrote = bool(record.writes)
            self._scheduler.finished(call, ending.seconds, ending.overhead, wrote=wrote)
        self._plan_soon()

    def squashed(self, early: Early, cause: cmd.Cause, reason: str) -> None:
        if cause is cmd.Cause.EFFECT and not early.flaw.startswith("dependency"):
            self._scheduler.failed(early.work.call)
        if not early.pinned:
            cpu = early.cpu()
            self._scheduler.discarded(early.work.call, cpu, rejected=cause in _CHECKS)
        self._plan_soon()

    # Rounds and plans

    def _start_round(self) -> None:
        self._next_round = None
        steps, self._steps = self._steps, []
        for step in steps:
            self._drafter.observe(step)
        self._listening = self._loop.create_task(self._listen())

    async def _listen(self) -> None:
        self._plan_soon(_SLOW_SECONDS)  # Stale candidates go even if the drafter never replies.
        async with contextlib.aclosing(offers(self._drafter)) as instalments:
            async for self.drafts in instalments:
                self._plan()

    def _plan_soon(self, seconds: float = _HANDOVER_SECONDS) -> None:
        if self._next_plan is None and not self._closed:
            self._next_plan = self._loop.call_later(seconds, self._plan, context=self._context)

    def _plan(self) -> None:
        if self._next_plan is not None:
            self._next_plan.cancel()
            self._next_plan = None
        driver = self._driver
        if self._closed or self._brief or not (self.drafts or driver.candidates):
            return
        core, stale = driver.controller, self._stale()
        issued = {entry.action for entry in core.entries()}
        live = [
            Live(
                c.id,
                early.work.call,
                (early.started or 0) / NANOSECONDS,
                running=c.stage is not Stage.DONE,
                parent=max(c.basis, default=None),
                stale=c.id in stale,
                pinned=early.pinned or c.action in issued,
                memory=early.memory,
            )
            for c in core.candidates
            for early in [driver.candidates[c.id]]
        ]
        real = [self._general(driver.head().call)] if core.phase is Phase.RUNNING else []
        drafts = [evolve(d, calls=tuple(map(self._general, d.calls))) for d in self.drafts]
        plan = self._scheduler.plan(drafts, live, self._now(), real)
        with driver.together():
            for id in plan.drop:
                assert isinstance(id, int)
                why = stale.get(id, "the scheduler gave up its candidate for more useful work")
                driver.discard(driver.candidates[id], why)
            for launch in plan.launch:
                self._launch(launch)

    def _stale(self) -> dict[int, str]:
        """Why each unpinned candidate is stale. Reads are checked only after a change."""
        now, check, self._unchecked = self._driver.stamp(), self._unchecked, False
        found = {
            early.id: early.overdue(now) or (early.staleness() if check else None)
            for early in self._driver.candidates.values()
            if not early.pinned
        }
        return {id: why for id, why in found.items() if why}

    def _launch(self, launch: Launch) -> None:
        parent = launch.parent if isinstance(launch.parent, int) else NONE
        try:
            work = self._prepare(launch.call)
        except (TypeError, ValueError, LookupError):
            logger.debug("a drafted call is malformed", exc_info=True)
            self._scheduler.failed(launch.call)
            return
        if any(entry.action == work.action for entry in self._driver.controller.entries()):
            return  # The agent has already asked for it.
        if self._speculation.draft(work, parent=parent, pinned=False) == NONE:
            self._scheduler.failed(launch.call)

    async def settle(self) -> None:
        """Wait until the drafter has had its say, and all that follows from it has run."""
        deadline = self._loop.time() + SETTLE_SECONDS
        while not self._closed:
            if self._next_round is not None:
                self._next_round.cancel()
                self._start_round()
            if self._listening is not None and not self._listening.done():
                await asyncio.wait([self._listening], timeout=max(0, deadline - self._loop.time()))
            self._proved_slow()
            if not self._speculation.busy():
                return
            await self._speculation.idle()

    def close(self) -> None:
        self._closed = True
        for pending in (self._listening, self._next_round, self._next_plan, self._brief):
            if pending is not None:
                pending.cancel()
        for step in self._steps:
            self._drafter.observe(step)
        for member in self._members:
            member.close()


def _step(result: Result, seconds: float, wrote: tuple[str, ...]) -> Step:
    failed = result.error is not None or result.outcome is not Outcome.COMMITTED
    value = result.value if result.error is None else result.error
    if isinstance(value, Output):
        text = "".join(_decoded(stream) for stream in (value.stdout, value.stderr))
        failed = failed or value.exit_code != 0
    else:
        try:
            text = str(value)
        except Exception:
            text = ""
    if len(text) > _OUTPUT_LENGTH:
        text = f"{text[: _OUTPUT_LENGTH // 2]}\n...\n{text[-_OUTPUT_LENGTH // 2 :]}"
    try:
        call = Call(result.call.tool, private_copy(result.call.args))
    except NotPlain:
        call = Call(result.call.tool, result.call.args)
    return Step(call, text, failed, seconds, wrote)


def _decoded(stream: bytes) -> str:
    if len(stream) > 2 * _OUTPUT_LENGTH:
        stream = stream[:_OUTPUT_LENGTH] + stream[-_OUTPUT_LENGTH:]
    return stream.decode(errors="replace")
