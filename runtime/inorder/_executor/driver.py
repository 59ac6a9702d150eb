"""Sends events to the core and carries out its commands. It decides nothing about committing."""

import asyncio
import contextlib
import functools
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import assert_never

from inorder._calls.memory import Recent
from inorder._executor.invocation import Invocation
from inorder._executor.patience import Patience
from inorder._executor.ticket import Ticket
from inorder._executor.work import Early, Ending, Promoted, Work
from inorder_core import BrokenStore, Effect, Outcome, Result
from inorder_core.driver import (
    NO_CANDIDATE,
    NONE,
    REUSED,
    Action,
    Chooser,
    Controller,
    Phase,
    World,
)
from inorder_core.driver import commands as cmd
from inorder_core.driver import events as ev

logger = logging.getLogger("inorder")

_REMEMBERED = 512
_UNRUN = {
    Outcome.DENIED: "it was denied",
    Outcome.CANCELLED: "it was cancelled",
    Outcome.DROPPED: "the agent did not choose it, and that choice did not hold",
}


class Listener:
    """Hears what happens. Whatever it sends is obeyed after it returns."""

    def issued(self, ticket: Ticket) -> None: ...
    def started(self, ticket: Ticket) -> None: ...
    def answered(self, ticket: Ticket, result: Result, reused: Early | None) -> None: ...
    def finished(self, early: Early) -> None: ...
    def squashed(self, early: Early, cause: cmd.Cause, reason: str) -> None: ...

    def failed(self) -> None: ...

    def quiet(self) -> None:
        """Every command so far has been carried out."""


class Driver:
    def __init__(self, controller: Controller, world: World, patience: float) -> None:
        self.controller = controller
        self.stamp = world.stamp
        self._world = world
        self.listeners: list[Listener] = []
        self.tickets: dict[int, Ticket] = {}
        self.candidates: dict[int, Early] = {}
        self.reasons: Recent[str, str] = Recent(_REMEMBERED)
        """By action, why its latest candidate came to nothing."""
        self.failure: Exception | None = None
        self._patience = Patience(controller, world.stamp, patience, self.discard, self.send)
        self._commands: deque[cmd.Command] = deque()
        self._busy = self._warned = False
        self._paused = 0
        self._clears: list[Callable[[], None]] = []
        self._promotable = True
        self._first_squashed = ""

    def send(self, event: ev.Event) -> None:
        self._commands.extend(self.controller.send(event))
        self._drain()

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Send several events before any command is carried out."""
        busy, self._busy = self._busy, True
        try:
            yield
        finally:
            self._busy = busy
            self._drain()

    def _drain(self) -> None:
        if self._busy or self.failure is not None:
            return
        self._busy = True
        try:
            while True:
                self._world.check()
                while self._commands:
                    self._obey(self._commands.popleft())
                if self.controller.may_begin and not self._paused:
                    self._begin(self.head())
                    continue
                for listener in self.listeners:
                    listener.quiet()
                if not self._commands:
                    break
        except BrokenStore as error:
            self.fail(error)
        except Exception as error:
            self._crash(error)
        finally:
            self._busy = False

    def _crash(self, error: BaseException) -> None:
        failure = RuntimeError(f"the executor has stopped after an internal error: {error!r}")
        failure.__cause__ = error
        self.fail(failure)

    def fail(self, failure: Exception) -> None:
        """Carry out no further command, and leave nobody waiting."""
        self.failure = failure
        self._patience.end()
        for listener in self.listeners:
            listener.failed()
        for ticket in self.tickets.values():
            if ticket._run is not None:
                ticket._run.stop()
            if not ticket.done():
                ticket._answer.set_exception(failure)
                ticket._answer.exception()  # One report is enough, however many calls it ended.

    def _obey(self, command: cmd.Command) -> None:
        match command:
            case cmd.Run(call):
                self._run(self.tickets[call])
            case cmd.Resume(call, candidate):
                self._run(self.tickets[call], self.candidates[candidate])
            case cmd.Journal(call, candidate):
                self._journal(self.tickets[call], candidate)
            case cmd.Answer():
                self._answer(command)
            case cmd.Clear():
                while self._clears:
                    with contextlib.suppress(OSError):  # At worst the call is reported as unknown.
                        self._clears.pop(0)()
            case cmd.Launch(candidate, basis):
                self._launch(self.candidates[candidate], basis)
            case cmd.Squash():
                self._squash(command)
            case cmd.Await(candidate):
                self._await(self.candidates[candidate])
            case cmd.Probe(candidate):
                self._probe(self.candidates[candidate])
            case cmd.Promote(candidate, writes):
                self._promote(self.candidates[candidate], writes)
            case cmd.Stop(call):
                self._stop(self.tickets[call])
            case _:
                assert_never(command)

    # Calls

    def enable(self, modes: frozenset[Chooser]) -> None:
        if modes <= self.controller.modes:
            return
        if self.controller.unanswered:
            raise RuntimeError("a mode can be switched on only while no call is unanswered")
        for early in list(self.candidates.values()):
            self.discard(early, "its candidate was drafted before a mode was switched on")
        self.controller.restart(self.controller.modes | modes)

    def check_choosers(self, choosers: Sequence[Chooser]) -> None:
        """Raise IllegalEvent now, if it would be raised half way through issuing such calls."""
        if any(chooser is not Chooser.AGENT for chooser in choosers):
            self.controller.rehearse(
                ev.Issue(call, Action("", frozenset()), True, chooser)
                for call, chooser in enumerate(choosers, self.controller.next_call)
            )

    def issue(self, work: Work, held: bool, chooser: Chooser, expects: str) -> Ticket:
        """Listeners hear of a call in two parts as one call: the second, with the first's reuse."""
        opening = None if work.opening is None else self._enqueue(work.opening, held, chooser, "")
        ticket = self._enqueue(work, held, chooser, expects)
        if opening is not None:
            ticket._opening, opening._is_opening = opening, True
        for listener in self.listeners:
            listener.issued(ticket)
        self._drain()
        return ticket

    def _enqueue(self, work: Work, held: bool, chooser: Chooser, expects: str) -> Ticket:
        ticket = Ticket(self.controller.next_call, work, self.stamp(), self.cancel)
        event = ev.Issue(ticket.id, work.action, held, chooser, expects)
        self._commands.extend(self.controller.send(event))
        self.tickets[ticket.id] = ticket
        ticket._waited = self.controller.unanswered > 1 or held or self._paused > 0
        return ticket

    def cancel(self, ticket: Ticket) -> None:
        if self.controller.entry(ticket.id) is None:
            return
        # A turn's tasks are cancelled together but hear of it one by one. The next call must not
        # start in between.
        asyncio.get_running_loop().call_soon(self.pause())
        with self.together():
            self.send(ev.Cancel(ticket.id))
            if ticket._opening is not None:
                self.cancel(ticket._opening)

    def pause(self) -> Callable[[], None]:
        """Let no further call begin, until what this returns is called."""
        self._paused += 1
        return self._resume

    def _resume(self) -> None:
        self._paused -= 1
        self._drain()

    def _begin(self, ticket: Ticket) -> None:
        if ticket._waited and (change := ticket._work.refresh()):
            for early in list(self.candidates.values()):
                if early.work.action == ticket._work.action:
                    self.discard(early, change)
        ticket._began, ticket._work.due = self.stamp(), time.time_ns()
        self.send(ev.Begin(ticket.id, ticket._began))

    def _journal(self, ticket: Ticket, candidate: int) -> None:
        self._promotable = True
        if candidate != NONE:
            try:
                self._clears.append(self.candidates[candidate].journal())
            except Exception as error:
                self._promotable = False
                why = f"effect check: its writes could not be journalled ({type(error).__name__})"
                self.candidates[candidate].flaw = why
            return
        try:
            self._clears.append(ticket._work.journal())
        except OSError as error:
            # Refusing to run would leave an agent with a full disk no way to free it.
            ticket._unjournalled = True
            if not self._warned:
                self._warned = True
                logger.warning(
                    "inorder: the journal cannot be written (%s). Calls go on, but one that is "
                    "interrupted by a crash will not be reported.",
                    error,
                )

    def _run(self, ticket: Ticket, resumed: Early | None = None) -> None:
        self._patience.end()
        ticket._started = self.stamp()
        intend = functools.partial(self._intend, ticket)
        done, work = functools.partial(self._ran, ticket), ticket._work
        ticket._run = resumed.resume(work, intend, done) if resumed else work.run(intend, done)
        for listener in () if work.declined else self.listeners:
            listener.started(ticket)

    def _intend(self, ticket: Ticket) -> bool:
        if not self.controller.is_running(ticket.id):
            return False
        self.send(ev.Intend(ticket.id))
        return not ticket._stopping

    def _stop(self, ticket: Ticket) -> None:
        if ticket._stopping or ticket._run is None:
            return
        ticket._stopping = True
        ticket._run.stop()
        if not self.controller.journalled:
            # It has changed nothing and now never can, so a thread that hangs holds nobody up.
            asyncio.get_running_loop().call_soon(self._ran, ticket, Ending())

    def _ran(self, ticket: Ticket, ending: Ending) -> None:
        if not self.controller.is_running(ticket.id):
            return
        ticket._ending, ticket._run = ending, None
        with self.together():
            if ending.cut_short:
                ticket._reason = ending.cut_short
                self.send(ev.Cancel(ticket.id))
            self.send(ending.strayed or ev.Ran(ticket.id, ending.token))

    def _answer(self, answer: cmd.Answer) -> None:
        self._patience.end()
        ticket = self.tickets.pop(answer.call)
        key = ticket._work.action.key
        remembered = self.reasons.pop(key, "")
        reused = self.candidates.pop(answer.candidate, None)
        if reused is not None:
            reused.release()
            ticket._ending, reason = reused.ending, REUSED
        elif answer.outcome in _UNRUN and not ticket._work.declined:
            reason = ticket._reason or _UNRUN[answer.outcome]
            if answer.outcome is Outcome.DROPPED and remembered:
                reason = f"{reason} ({remembered})"
        else:
            reason = remembered or self._why_no_candidate(ticket._work)
        ending = ticket._ending or Ending()
        if reused is None and answer.conflicts:
            reason = f"the store raised {type(ending.error).__name__} during its promotion"
        if ticket._unjournalled:
            reason += ". It ran with no journal entry, so a crash would not have been reported"
        if ticket._ending is not None:
            self._world.remade(ticket._work.action.makes)
        if answer.outcome is Outcome.COMMITTED and ticket._opening is None:
            self._patience.learn(key, ending)
        stopped = ticket._stopping and not isinstance(ending.error, Exception)
        result = Result(
            ticket.call,
            answer.outcome,
            ending.value,
            None if stopped else ending.error,
            reused is not None,
            reason,
            answer.caveats,
            answer.conflicts,
        )
        if answer.outcome is Outcome.COMMITTED:
            ticket.observation = answer.observation
        ticket._reused = reused
        result = ticket._joined(result)
        ticket._answer.set_result(result)
        for listener in () if ticket._is_opening else self.listeners:
            listener.answered(ticket, result, ticket._reused)

    def _why_no_candidate(self, work: Work) -> str:
        if Effect.IRREVERSIBLE in work.action.effects and (barrier := work.barrier()):
            return barrier
        differences = (work.difference(early.work) for early in self.candidates.values())
        return next(filter(None, differences), NO_CANDIDATE)

    # Candidates

    def expect(self, work: Work, ending: Ending) -> None:
        """A candidate for this work should cost about what that run did."""
        self._patience.learn(work.action.key, ending)

    def is_live(self, early: Early) -> bool:
        return self.controller.candidate(early.id) is not None

    def discard(self, early: Early, reason: str) -> None:
        if self.controller.allows(ev.Discard(early.id)):
            early.flaw = early.flaw or reason
            self.send(ev.Discard(early.id))

    def _launch(self, early: Early, basis: frozenset[int]) -> None:
        if not self.is_live(early):
            return
        early.started = self.stamp()
        try:
            early.launch([self.candidates[below] for below in sorted(basis)], self)
        except Exception as error:
            self.discard(early, f"record check: the early run could not start ({error})")

    def escalated(self, early: Early, effect: Effect, resource: str) -> None:
        if self.is_live(early) and early.record is None:
            self.send(ev.Escalate(early.id, effect, resource))

    def finished(self, early: Early) -> None:
        if not self.is_live(early):
            return
        assert early.record is not None
        early.ended = self.stamp()
        if self.controller.chosen == early.id:
            self._patience.end()
        with self.together():
            self.send(ev.Finish(early.id, early.record))
            for listener in self.listeners:
                listener.finished(early)
            if early.flaw:  # Nothing need be built on it, nor kept for it.
                self.discard(early, early.flaw)

    def _squash(self, squash: cmd.Squash) -> None:
        early = self.candidates.pop(squash.candidate)
        early.release()
        reason = early.explain(squash)
        answered = early.error is not None and early.error is early.ending.error
        key, follows = early.work.action.key, squash.cause is cmd.Cause.LINEAGE
        repeats = follows and key == self._first_squashed  # A chain may hold one call twice.
        self._first_squashed = self._first_squashed if follows else key
        if squash.cause is not cmd.Cause.UNCLAIMED and not answered and not repeats:
            self.reasons.put(key, reason)
        for listener in self.listeners:
            listener.squashed(early, squash.cause, reason)

    # The head

    def is_at_head(self, early: Early, phase: Phase) -> bool:
        return self.controller.phase is phase and self.controller.chosen == early.id

    def head(self) -> Ticket:
        return self.tickets[self.controller.head]

    def _await(self, early: Early) -> None:
        if self.is_at_head(early, Phase.AWAITING):
            head = self.head()
            if early.call != NONE:  # A draft was told when its call was issued.
                early.hurry()
            self._patience.await_run(early, head._work, head._began or 0)

    def _probe(self, early: Early) -> None:
        if not self.is_at_head(early, Phase.VALIDATING):
            return
        if why := self.head()._work.objection(early.ending):
            self.discard(early, why)
            return
        try:
            early.probe(self.head()._work, self)
        except OSError as error:
            self.discard(early, f"dependency check: its reads could not be checked ({error})")
        self._patience.await_probe(early)

    def probed(self, early: Early, versions: Sequence[str], by_value: bool = False) -> None:
        if self.is_at_head(early, Phase.VALIDATING):
            self.send(ev.Probed(early.id, tuple(versions), by_value))

    def _promote(self, early: Early, writes: Sequence[str]) -> None:
        call = self.controller.head
        self.head()._promoting = True
        events = early.promote(call, writes) if self._promotable else iter([ev.Failed(call, "")])
        self._advance(early, events)

    def _advance(self, early: Early, events: Iterator[Promoted]) -> None:
        def done(ending: Ending) -> None:
            if self.failure is not None:
                return
            # If no thread could be started, the loop must do it.
            event = next(events, None) if isinstance(ending.error, MemoryError) else ending.value
            if event is None:
                self._crash(ending.error or RuntimeError())
                return
            self._promoted(early, event)
            self._advance(early, events)

        while self.is_at_head(early, Phase.PROMOTING) and self.failure is None:
            if early.may_block():
                context = self.head()._work.context
                Invocation(
                    events.__next__, blocking=True, context=context, conclude=Ending, done=done
                )
                return
            self._promoted(early, next(events))

    def _promoted(self, early: Early, event: Promoted) -> None:
        ticket = self.head()
        with self.together():
            self.send(event)
            if isinstance(event, ev.Failed) and self.controller.entry(ticket.id) is None:
                ticket._ending = early.ending = Ending(error=early.error)
