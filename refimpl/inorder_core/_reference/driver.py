"""Carries out the controller's commands, and gathers the evidence that it asks for."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, assert_never

import attrs

from inorder_core._context import Stopped
from inorder_core._machine.state import Effect
from inorder_core._reference.handles import Ticket
from inorder_core._result import Result
from inorder_core.driver import (
    NO_CANDIDATE,
    NONE,
    REUSED,
    Action,
    Controller,
    Observation,
    Toolbox,
    ToolCall,
    ToolRun,
)
from inorder_core.driver import commands as cmd
from inorder_core.driver import events as ev

_REMEMBERED_REASONS = 256


@attrs.define
class Early:
    """A live candidate."""

    action: Action
    run: ToolRun
    below: dict[int, ToolRun] = attrs.Factory(dict)


@attrs.define
class Issued:
    """An unanswered call."""

    ticket: Ticket
    bound: ToolCall
    resumes: ToolRun | None = None
    observation: Observation | None = None  # Of its real run, or of its failed promotion.


def _attempt(function: Callable[[], Any]) -> tuple[Any, BaseException | None]:
    try:
        return function(), None
    except BaseException as error:
        return None, error


class Driver:
    def __init__(self, controller: Controller, toolbox: Toolbox) -> None:
        self.controller = controller
        self.toolbox = toolbox
        self.calls: dict[int, Issued] = {}
        self.candidates: dict[int, Early] = {}
        self._reasons: dict[str, str] = {}  # Why each action's latest candidate was squashed.
        self._probe: Iterator[str] = iter(())
        self._journal_error: Exception | None = None

    def send(self, event: ev.Event) -> tuple[cmd.Command, ...]:
        commands = self.controller.send(event)
        for command in commands:
            self._obey(command)
        return commands

    def discard(self, candidate: int, reason: str) -> None:
        key = self.candidates[candidate].action.key
        self.send(ev.Discard(candidate))
        self.remember(key, reason)

    def remember(self, key: str, reason: str) -> None:
        self._reasons.pop(key, None)
        self._reasons[key] = reason
        if len(self._reasons) > _REMEMBERED_REASONS:
            del self._reasons[next(iter(self._reasons))]

    def _obey(self, command: cmd.Command) -> None:
        match command:
            case cmd.Launch(candidate, basis):
                self.candidates[candidate].below = {c: self.candidates[c].run for c in basis}
            case cmd.Squash(candidate):
                early = self.candidates.pop(candidate)
                if command.cause is not cmd.Cause.UNCLAIMED:
                    self.remember(early.action.key, early.run.explain(command))
            case cmd.Probe(candidate):
                self._probe = self.candidates[candidate].run.probe()
            case cmd.Journal(call, candidate):
                self._record_intent(call, candidate)
            case cmd.Resume(call, candidate):
                self.calls[call].resumes = self.candidates[candidate].run
            case cmd.Answer():
                self._answer(command)
            case cmd.Clear():
                self._journal_error = None
                self.toolbox.clear()
            case cmd.Await() | cmd.Promote() | cmd.Run() | cmd.Stop():
                pass  # Each shows in the head's phase, and waits there for the embedder's move.
            case _:
                assert_never(command)

    def _record_intent(self, call: int, candidate: int) -> None:
        """If this fails, the move that would have acted on the intent is refused instead."""
        try:
            if candidate == NONE:
                self.calls[call].bound.journal()
            else:
                self.candidates[candidate].run.journal()
        except Exception as error:
            self._journal_error = error

    def _answer(self, answer: cmd.Answer) -> None:
        issued = self.calls.pop(answer.call)
        reason = self._reasons.pop(issued.bound.action.key, NO_CANDIDATE)
        observation = issued.observation
        if answer.candidate != NONE:
            observation, reason = self.candidates.pop(answer.candidate).run.observation, REUSED
        elif observation is not None and answer.conflicts:
            reason = f"the store raised {type(observation.error).__name__} during its promotion"
        if observation is None:
            observation, reason = Observation(), f"its outcome is {answer.outcome}"
        else:
            self.toolbox.world.remade(issued.bound.action.makes)
        issued.ticket.result = Result(
            issued.ticket.call,
            answer.outcome,
            observation.value,
            observation.error,
            answer.candidate != NONE,
            reason,
            answer.caveats,
            answer.conflicts,
        )

    # The moves

    def run_early(self, candidate: int) -> None:
        early = self.candidates[candidate]
        run = early.run
        run.start(early.below, functools.partial(self._escalate, candidate))
        early.below = {}
        value, error = _attempt(run.depend)
        if error is None:
            value, error = _attempt(run.invoke)
        run.stop()
        if candidate in self.candidates:
            self.send(ev.Finish(candidate, run.finish(value, error)))
        if isinstance(error, KeyboardInterrupt):
            raise error

    def _escalate(self, candidate: int, effect: Effect, resource: str) -> bool:
        self.send(ev.Escalate(candidate, effect, resource))
        return candidate in self.candidates

    def begin(self, call: int) -> None:
        bound = self.calls[call].bound
        change = bound.changed()
        for c in self.controller.candidates:
            if c.action == bound.action and c.id in self.candidates:
                if change:
                    self.discard(c.id, change)
                elif c.call == call and self.candidates[c.id].run.record is None:
                    self.discard(c.id, NO_CANDIDATE)  # With one thread, adopting it saves nothing.
        self.send(ev.Begin(call, self.toolbox.world.stamp()))

    def validate(self, call: int) -> None:
        candidate = self.controller.chosen
        version, error = _attempt(self._probe.__next__)
        if error is None:
            self.send(ev.Probed(candidate, (version,)))
            return
        self.discard(candidate, self.candidates[candidate].run.unprobed(error))
        if not isinstance(error, Exception):
            raise error

    def promote(self, call: int) -> None:
        run = self.candidates[self.controller.chosen].run
        event = run.promote(call)
        issued = self.calls[call]
        issued.observation = None if run.error is None else Observation(error=run.error)
        self.send(event)
        issued.observation = None
        if issued.ticket.result is not None and isinstance(event, ev.Failed):
            self._reasons.pop(issued.bound.action.key, None)  # It was this call's, not the next's.
        if not isinstance(run.error, Exception | None):
            raise run.error

    def run(self, call: int) -> None:
        issued = self.calls[call]
        run = issued.bound.real(functools.partial(self._intend, call), issued.resumes)
        value, error = _attempt(self._check_journal)
        if error is None:
            value, error = _attempt(run.invoke)
        issued.observation = observation = run.finish(value, error)
        error = error if run.strayed else observation.error
        interrupted = not isinstance(error, Exception | None)
        if not run.strayed and (interrupted or self._journal_error is not None):
            self.send(ev.Cancel(call))
        self.send(run.strayed or ev.Ran(call, observation.token))
        if interrupted and not isinstance(error, Stopped | None):
            raise error

    def _intend(self, call: int) -> bool:
        if not self.controller.journalled:
            self.send(ev.Intend(call))
        self._check_journal()
        return True

    def _check_journal(self) -> None:
        if self._journal_error is not None:
            raise OSError(f"the call's intent could not be journalled: {self._journal_error}")

    def cancel(self, call: int) -> None:
        if self.calls[call].resumes is not None:
            return  # Its promotion has begun.
        if cmd.Stop(call) in self.send(ev.Cancel(call)):
            self.send(ev.Ran(call, ""))  # Between moves, a real run has not started yet.
