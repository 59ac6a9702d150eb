"""Carries out the controller's commands, and gathers the evidence that it asks for."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, assert_never

import attrs

from inorder_core import _journal
from inorder_core._call import Call
from inorder_core._context import DirectContext, Stopped
from inorder_core._controller import Controller
from inorder_core._journal import Intent, StoreJournal, Write
from inorder_core._machine import commands as cmd
from inorder_core._machine import events as ev
from inorder_core._machine.state import NONE, Action, Effect, Kind, Record
from inorder_core._observation import Observation
from inorder_core._plain import NotPlain
from inorder_core._recording import Layer, RecordingContext
from inorder_core._reference.handles import Ticket
from inorder_core._result import NO_CANDIDATE, REUSED, Result, explain
from inorder_core._tool import Revision
from inorder_core._world import World, checked_version

_REMEMBERED_REASONS = 256
_NO_ACTION = Action("", frozenset())
_NO_OBSERVATION = Observation()


@attrs.define
class Early:
    """A live candidate. Its call's arguments are its own."""

    call: Call
    revision: Revision
    action: Action
    layers: list[Layer] = attrs.Factory(list)
    writes: Mapping[str, Any] = attrs.Factory(dict)
    record: Record | None = None
    observation: Observation = _NO_OBSERVATION
    validated: dict[str, str] = attrs.Factory(dict)  # The store's versions, as last probed.


@attrs.define
class Issued:
    """An unanswered call. A recovered one has no revision."""

    ticket: Ticket
    revision: Revision | None = None
    action: Action = _NO_ACTION
    observation: Observation | None = None  # Of its real run.


class Driver:
    def __init__(self, controller: Controller, world: World, journal: StoreJournal | None) -> None:
        self.controller = controller
        self.world = world
        self.journal = journal
        self.calls: dict[int, Issued] = {}
        self.candidates: dict[int, Early] = {}
        self._reasons: dict[str, str] = {}  # Why each action's latest candidate was squashed.
        self._versions: Iterator[str] = iter(())
        self._write_in_doubt = False
        self._writes: Mapping[str, Write] = {}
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
                layers = [(below, self.candidates[below].writes) for below in sorted(basis)]
                self.candidates[candidate].layers = layers
            case cmd.Squash(candidate):
                early = self.candidates.pop(candidate)
                if command.cause is not cmd.Cause.UNCLAIMED:
                    self.remember(early.action.key, explain(command, early.record))
            case cmd.Probe(candidate):
                record = self.candidates[candidate].record
                assert record is not None
                self._versions = self.world.probe(record.reads)
            case cmd.Journal(call, candidate):
                self._record_intent(self.calls[call].ticket.call, candidate)
            case cmd.Answer():
                self._answer(command)
            case cmd.Clear():
                self._journal_error = None
                if self.journal is not None:
                    self.journal.clear()
            case cmd.Await() | cmd.Promote() | cmd.Run() | cmd.Resume() | cmd.Stop():
                pass  # Each shows in the head's phase, and waits there for the embedder's move.
            case _:
                assert_never(command)

    def _record_intent(self, call: Call, candidate: int) -> None:
        """If this fails, the move that would have acted on the intent is refused instead."""
        try:
            if candidate != NONE:
                early, version = self.candidates[candidate], self.world.store.version
                self._writes = {
                    name: Write(value, early.validated.get(name) or checked_version(version(name)))
                    for name, value in early.writes.items()
                }
            if self.journal is not None:
                self.journal.record(Intent(call, None if candidate == NONE else self._writes))
        except Exception as error:
            self._journal_error = error

    def _answer(self, answer: cmd.Answer) -> None:
        issued = self.calls.pop(answer.call)
        reason = self._reasons.pop(issued.action.key, NO_CANDIDATE)
        observation = issued.observation
        if answer.candidate != NONE:
            observation, reason = self.candidates.pop(answer.candidate).observation, REUSED
        if observation is None:
            observation, reason = _NO_OBSERVATION, f"its outcome is {answer.outcome}"
        else:
            self.world.remade(issued.action.makes)
        self._writes = {}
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
        escalate = functools.partial(self._escalate, candidate)
        storable = _journal.storable if self.journal is not None else lambda value: True
        context = RecordingContext(self.world, early.layers, escalate, storable)
        try:
            context._depend(early.revision.tool)
            observation = Observation(early.revision.invoke(context, early.call.args))
        except BaseException as error:
            observation = Observation(error=error)
        context._close()
        if candidate in self.candidates:
            self._finish(candidate, context, observation)
        if isinstance(observation.error, KeyboardInterrupt):
            raise observation.error

    def _escalate(self, candidate: int, effect: Effect, resource: str) -> bool:
        self.send(ev.Escalate(candidate, effect, resource))
        return candidate in self.candidates

    def _finish(self, candidate: int, context: RecordingContext, observation: Observation) -> None:
        early = self.candidates[candidate]
        # A real run would have changed the caller's own arguments, which no reuse can do.
        intact = early.revision.key(early.call.args) == early.action.key
        try:
            early.observation = observation.private()
        except NotPlain:
            intact = False
        early.layers, early.writes = [], context._writes
        early.record = context._record(observation, ended=not observation.cut_short, intact=intact)
        self.send(ev.Finish(candidate, early.record))

    def begin(self, call: int) -> None:
        issued = self.calls[call]
        assert issued.revision is not None
        changed = issued.revision.key(issued.ticket.call.args) != issued.action.key
        for c in self.controller.state.candidates:
            if c.action == issued.action and c.id in self.candidates:
                if changed:
                    self.discard(c.id, "action check: its arguments changed after it was issued")
                elif c.call == call and self.candidates[c.id].record is None:
                    self.discard(c.id, NO_CANDIDATE)  # With one thread, adopting it saves nothing.
        self.send(ev.Begin(call, self.world.stamp()))

    def validate(self, candidate: int) -> None:
        at, record = self.controller.state.head.at, self.candidates[candidate].record
        assert record is not None
        read = record.reads[at]
        try:
            version = next(self._versions)
        except Exception as error:
            self.discard(candidate, f"dependency check: `{read.resource}` gave {error!r}")
            return
        if read.kind in (Kind.CONTENT, Kind.ABSENCE):
            self.candidates[candidate].validated[read.resource] = version
        self.send(ev.Probed(candidate, (version,)))

    def promote(self, call: int) -> None:
        head = self.controller.state.head
        version = self._write(head.writes[head.at])
        self.send(ev.Clash(call) if version is None else ev.Installed(call, (version,)))

    def _write(self, resource: str) -> str | None:
        if self._journal_error is not None:
            return None
        write, store = self._writes[resource], self.world.store
        # If this move was interrupted before, its write may have landed.
        attempt = _journal.settle_doubt if self._write_in_doubt else _journal.install
        self._write_in_doubt = True
        version = attempt(store, resource, write)
        self._write_in_doubt = False
        return version

    def run(self, call: int) -> None:
        issued = self.calls[call]
        assert issued.revision is not None
        context = DirectContext(self.world, functools.partial(self._intend, call))
        try:
            self._check_journal()
            observation = Observation(issued.revision.invoke(context, issued.ticket.call.args))
        except BaseException as error:
            observation = Observation(error=error)
        context._close()
        interrupted = not isinstance(observation.error, Exception | None)
        if interrupted or self._journal_error is not None:
            self.send(ev.Cancel(call))
        issued.observation = observation
        self.send(ev.Ran(call, observation.token))
        if interrupted and not isinstance(observation.error, Stopped | None):
            raise observation.error

    def _intend(self, call: int) -> bool:
        if not self.controller.state.head.journalled:
            self.send(ev.Intend(call))
        self._check_journal()
        return True

    def _check_journal(self) -> None:
        if self._journal_error is not None:
            raise OSError(f"the call's intent could not be journalled: {self._journal_error}")

    def cancel(self, call: int) -> None:
        if cmd.Stop(call) in self.send(ev.Cancel(call)):
            self.send(ev.Ran(call, ""))  # Between moves, a real run has not started yet.

    def recover(self) -> Result | None:
        intent = None if self.journal is None else self.journal.load()
        if intent is None:
            return None
        ticket = Ticket(intent.call, self.controller.state.last_call + 1)
        self.calls[ticket._id] = Issued(ticket)
        self._writes = intent.writes or {}
        targets = intent.outstanding(self.world.store)
        self.send(ev.Recover(ticket._id, intent.writes is not None, targets))
        while ticket.result is None:
            self.promote(ticket._id)
        return ticket.result
