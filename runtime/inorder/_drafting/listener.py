"""Connects a drafter to the scheduler, and the scheduler's plans to the driver."""

import asyncio
import contextlib
import contextvars
import logging
import os
from collections.abc import Callable, Sequence

from attrs import evolve

from inorder._calls.interface import Draft, Drafter, Step
from inorder._calls.pipeline import load_grammar
from inorder._calls.results import Output
from inorder._drafting.checks import Checks
from inorder._drafting.combined import CombinedDrafter, offers
from inorder._drafting.detached import Detached, members_of
from inorder._drafting.event import is_source, read_step
from inorder._drafting.lasting import edit_step
from inorder._drafting.load import Load
from inorder._drafting.scheduler import Budget, Launch, Live, Scheduler
from inorder._drafting.shapes import command_of, key_of
from inorder._drafting.vigil import Vigil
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
_RIVALRY_SECONDS = 0.5
"""How often drafts are weighed again while they run beside a candidate that is waited for."""
_SERVER_SECONDS = 60.0
"""A command of the owner's that has run for this long is taken to be waiting, not working."""
_LEAST_SHELF_LIFE = NANOSECONDS
_MOST_EDITS = 4
_OUTPUT_LENGTH = 8192
_BEHIND = "record check: its early run had only just begun, and a real one is quicker"
_COMMITTING = (Phase.VALIDATING, Phase.PROMOTING)
"""A run begun now would slow the answer, and be spoilt by the writes as they land."""
_CHECKS = (cmd.Cause.DEPENDENCY, cmd.Cause.RECORD, cmd.Cause.EFFECT, cmd.Cause.TIMEOUT)


class Drafting(Listener):
    def __init__(
        self,
        drafter: Drafter,
        budget: Budget,
        driver: Driver,
        speculation: Speculation,
        prepare: Callable[[Call], Work],
        general: Callable[[Call], Call],
        checks: Checks | None,
        workspace: str | None,
    ) -> None:
        self._members = [Detached(member, workspace) for member in members_of(drafter)]
        several = len(self._members) != 1
        self._drafter: Drafter = CombinedDrafter(*self._members) if several else self._members[0]
        self._scheduler = Scheduler(budget, cores())
        self._load = Load()
        self._driver, self._speculation, self._prepare = driver, speculation, prepare
        self._general = general
        if workspace is not None:
            load_grammar()  # Now, and not in the way of the first call.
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
        self._drafter_is_due = True
        """The checks wait for it, since it may know what each of them has to follow."""
        self.checks = checks
        self._vigil = (
            None if checks is None else Vigil(checks.workspace, self._look, self._files_settled)
        )
        self.elsewhere: dict[object, tuple[Call, float]] = {}
        """The calls that the executor's owner is running itself, and when each began."""
        self.tells_of_edits = False
        """Whether the drafter hears of changes by others, as it must if the agent edits unseen."""
        self._start_round()

    def _now(self) -> float:
        return self._driver.stamp() / NANOSECONDS

    # What the driver reports

    def issued(self, ticket: Ticket) -> None:
        call, now = self._general(ticket.call), self._now()
        self._scheduler.issued(call, now)
        is_due = not (ticket._opening or ticket)._waited
        for early in list(self._driver.candidates.values()) if is_due else ():
            if early.pinned or early.record is not None or key_of(early.work.call) != key_of(call):
                continue
            if self._scheduler.is_behind(call, early.age(self._driver.stamp())):
                self._driver.discard(early, _BEHIND)
            self._plan_soon(_SLOW_SECONDS)

    def started(self, ticket: Ticket) -> None:
        self._brief = self._loop.call_later(_SLOW_SECONDS, self._proved_slow, context=self._context)

    def _proved_slow(self) -> None:
        self._brief = None
        self._plan()

    def answered(self, ticket: Ticket, result: Result, reused: Early | None) -> None:
        if self._brief is not None:
            self._brief.cancel()
            self._brief = None
        if ticket._ending is None or ticket._work.declined or self._closed:
            return
        now = self._now()
        if reused is not None:
            validation = now - max(ticket._began or 0, reused.ended or 0) / NANOSECONDS
            self._scheduler.reused(reused.work.call, validation, now)
        else:
            self._scheduler.ran(self._general(ticket.call), ticket._ending.seconds, now)
        wrote = reused.record.writes if reused is not None and reused.record else ()
        self._hear(_step(result, ticket._ending.seconds, wrote))

    def _hear(self, step: Step) -> None:
        if self._vigil is not None:
            self._vigil.answered()
        self._steps.append(step)
        self._round_soon()

    def _round_soon(self) -> None:
        self.drafts, self._unchecked, self._drafter_is_due = (), True, True
        if self._listening is not None:
            self._listening.cancel()
        if self._next_round is None:
            self._next_round = self._loop.call_later(
                _HANDOVER_SECONDS, self._start_round, context=self._context
            )

    def finished(self, early: Early) -> None:
        call, ending, record = early.work.call, early.ending, early.record
        is_check = self.checks is not None and self.checks.named_by(call) is not None
        if early.flaw or record is None or not record.intact:
            if not early.flaw.endswith("changed during the run"):
                self._scheduler.failed(call)
            elif not is_check or ending.seconds < _SLOW_SECONDS:
                # A check is nearly always running when an edit comes, but seldom just starting.
                self._scheduler.overtaken(call)
        else:
            wrote = bool(record.writes)
            self._scheduler.finished(call, ending.seconds, ending.overhead, wrote=wrote)
            lasts = not early.overdue(self._driver.stamp() + _LEAST_SHELF_LIFE)
            if lasts and is_check:
                self._scheduler.proved(call)
        self._plan_soon()

    def squashed(self, early: Early, cause: cmd.Cause, reason: str) -> None:
        if cause is cmd.Cause.EFFECT and not early.flaw.startswith("dependency"):
            self._scheduler.failed(early.work.call)
        if self.checks is not None and (check := self.checks.named_by(early.work.call)):
            check.lost = reason
        if not early.pinned:
            cpu = early.cpu()
            self._scheduler.discarded(early.work.call, cpu, rejected=cause in _CHECKS)
        self._plan_soon()

    # What happens outside the executor

    def began_elsewhere(self, name: object, call: Call) -> None:
        self._scheduler.issued(self._general(call), self._now())
        self.elsewhere[name] = call, self._now()
        self._plan_soon(_SLOW_SECONDS)

    def ended_elsewhere(self, name: object) -> None:
        call, began = self.elsewhere.pop(name)
        if not self._closed:
            self._scheduler.ran(self._general(call), self._now() - began, self._now())
            self._hear(Step(call, seconds=self._now() - began))

    def start_over(self, why: str) -> None:
        for early in list(self._driver.candidates.values()):
            self._driver.discard(early, why)

    def states(self, *, poll: bool = False) -> list[tuple[str, str, str]]:
        if poll:
            self._look(True)
        assert self.checks is not None
        return self.checks.states(self._driver.candidates.values())

    def _look(self, poll: bool) -> None:
        self._unchecked |= poll
        self._plan()

    def _files_settled(self, paths: list[str]) -> None:
        assert self.checks is not None
        self._scheduler.changed()
        self.checks.changed()
        if self.tells_of_edits:
            names = [os.path.relpath(path, self.checks.workspace) for path in paths]
            self._steps += map(edit_step, [*filter(is_source, names)][-_MOST_EDITS:])
        if self._steps:
            self._round_soon()
        else:
            self._look(True)

    # Rounds and plans

    def _start_round(self) -> None:
        self._next_round = None
        steps, self._steps = self._steps, []
        for step in steps:
            self._drafter.observe(step)
            if self.checks is not None:
                if read_step(step).changes_code:
                    self.checks.changed()
                self.checks.heard(step.call)
        self._listening = self._loop.create_task(self._listen())

    async def _listen(self) -> None:
        # Stale candidates go, and checks start, even if the drafter never replies.
        overdue = self._loop.call_later(_SLOW_SECONDS, self._drafter_spoke)
        try:
            async with contextlib.aclosing(offers(self._drafter)) as instalments:
                async for self.drafts in instalments:
                    self._drafter_spoke()
        finally:
            overdue.cancel()
        if self._drafter_is_due:
            self._drafter_spoke()

    def _drafter_spoke(self) -> None:
        self._drafter_is_due = False
        self._plan()

    def _plan_soon(self, seconds: float = _HANDOVER_SECONDS) -> None:
        if self._next_plan is not None:
            if self._next_plan.when() <= self._loop.time() + seconds:
                return
            self._next_plan.cancel()
        if not self._closed:
            self._next_plan = self._loop.call_later(seconds, self._plan, context=self._context)

    def _plan(self, *, idle: bool = False) -> None:
        if self._next_plan is not None:
            self._next_plan.cancel()
            self._next_plan = None
        driver = self._driver
        if self._closed or self._brief or not (self.drafts or driver.candidates or self.checks):
            return
        core = driver.controller
        if core.phase in _COMMITTING and command_of(driver.head().call) is not None:
            return  # Its answer, or its squash, brings the next plan.
        stale = self._stale()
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
                awaited=driver.is_at_head(early, Phase.AWAITING),
            )
            for c in core.candidates
            for early in [driver.candidates[c.id]]
        ]
        now = self._now()
        running = [call for call, began in self.elsewhere.values() if now - began < _SERVER_SECONDS]
        running += [driver.head().call] if core.phase is Phase.RUNNING else []
        real = list(map(self._general, running))
        drafts, due = self._offered(idle)
        load = self._load.sample(len(real) + sum(each.running for each in live))
        plan = self._scheduler.plan(drafts, live, now, real, due, load)
        with driver.together():
            for id in plan.drop:
                assert isinstance(id, int)
                why = stale.get(id, "the scheduler gave up its candidate for more useful work")
                driver.discard(driver.candidates[id], why)
            for launch in plan.launch:
                self._launch(launch)
        if core.phase is Phase.AWAITING and sum(each.running for each in live) > 1:
            self._plan_soon(_RIVALRY_SECONDS)

    def _offered(self, idle: bool) -> tuple[list[Draft], set[str]]:
        """The drafts, with the checks among them, and the keys of the checks that are due."""
        checks, vigil, drafts = self.checks, self._vigil, self.drafts
        if checks is not None and vigil is not None:
            if vigil.is_settling or vigil.is_dormant:
                return [], set()
            drafts = drafts if self._drafter_is_due else checks.added_to(drafts)
        drafts = [evolve(d, calls=tuple(map(self._general, d.calls))) for d in drafts]
        if checks is None or vigil is None or not (idle or vigil.is_idle):
            return drafts, set()
        return drafts, {key_of(call) for d in drafts for call in d.calls if checks.named_by(call)}

    def _stale(self) -> dict[int, str]:
        """Why each unpinned candidate is stale. Reads are checked only after a change."""
        now, check, self._unchecked = self._driver.stamp(), self._unchecked, False
        found = {
            early.id: early.overdue(now) or (early.staleness() if check else None)
            for early in self._driver.candidates.values()
            if not early.pinned
        }
        for early in self._driver.candidates.values():
            if found.get(early.id) and early.overdue((early.ended or now) + _LEAST_SHELF_LIFE):
                self._scheduler.failed(early.work.call)  # Its lease is no longer than its run.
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
            if self.checks is not None and (check := self.checks.named_by(launch.call)):
                check.lost = work.barrier() or ""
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
            self._brief, self._unchecked = None, self._unchecked or self._vigil is not None
            self._plan(idle=True)
            if self._vigil is not None and self._vigil.is_settling:
                await asyncio.sleep(_SLOW_SECONDS)
                continue
            if not self._speculation.busy():
                return
            await self._speculation.idle()

    def close(self) -> None:
        self._closed = True
        if self._vigil is not None:
            self._vigil.close()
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
