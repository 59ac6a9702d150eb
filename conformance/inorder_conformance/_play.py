"""Play one story against an adapter, and write down what happened."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import attrs

from inorder_conformance._adapter import PROTOCOL
from inorder_conformance._commands import COMPLAINT
from inorder_conformance._evidence import Evidence
from inorder_conformance._history import Answer, Answered, Arrived, Exited, History, Seen, Told
from inorder_conformance._link import AdapterError, Link
from inorder_conformance._serve import Message
from inorder_conformance._story import (
    Act,
    Bump,
    Calling,
    Cancel,
    Change,
    Draft,
    During,
    Kill,
    Linger,
    Look,
    Macro,
    Outside,
    Propose,
    Release,
    Review,
    Revise,
    Step,
    Story,
    Turn,
    Update,
    Wait,
)
from inorder_conformance._world.server import OUTSIDER
from inorder_conformance._world.stage import ROOT, Stage, World
from inorder_conformance._world.witness import Gate

GATE_LIMIT = 10.0
"""Seconds after which a gate that no tool has reached is released."""

MAX_LOG = 16 << 20
_CLOCK_JUMP = 0.004


@attrs.frozen
class _Issued:
    """A call of the story, as it goes on the wire."""

    call: Act
    message: Message
    token: str


@attrs.define
class _Flight:
    """A request that is waiting for its reply, and what has happened meanwhile."""

    request: Message
    calls: Sequence[_Issued]
    gates: list[Gate]
    changes: list[Outside] = attrs.field(factory=list)
    cancelled: bool = False
    killed: bool = False
    undecided: int = 0


def play(world: World, link: Link, story: Story, patience: float) -> History:
    """`patience` is how long the runtime is given to do something that it need not do."""
    with contextlib.closing(Stage(world, story)) as stage:
        return _Player(stage, link, story, patience).play()


class _Player:
    def __init__(self, stage: Stage, link: Link, story: Story, patience: float) -> None:
        self._stage = stage
        self._link = link
        self._story = story
        self._patience = patience
        self._history = History(story.files)
        self._evidence = Evidence(self._history)
        self._effects_read = 0
        self._calls: dict[str, _Issued] = {}
        self._macro: Sequence[_Issued] = ()
        self._chunk: Sequence[_Issued] = ()

    def play(self) -> History:
        steps = [
            (step, [self._encode(call) for call in step.calls] if isinstance(step, Calling) else [])
            for step in self._story.steps
        ]
        offset = _clock_offset()
        self._begin(resumed=False)
        for step, calls in steps:
            self._step(step, calls)
        self._end()
        if abs(_clock_offset() - offset) > _CLOCK_JUMP:
            self._history.untrusted = "the system clock was set during the story"
        return self._history

    def _ask(self, kind: str, **fields: Any) -> Message:
        return self._link.ask(self._link.request(kind, **fields))

    def _begin(self, *, resumed: bool) -> None:
        calls = _messages(list(self._calls.values()))
        self._ask("begin", **self._stage.describe(), resumed=resumed, calls=calls)

    def _end(self) -> None:
        request = self._link.request("end")
        log = self._link.ask(request).get("log")
        self._look()
        if log is None:
            return
        if not os.path.isfile(log) or os.path.getsize(log) > MAX_LOG:
            raise AdapterError(request, f"named a log, {log!r}, that is no file of 16 MiB or less")
        with open(log, "rb") as file:
            self._history.log = file.read()

    def _encode(self, call: Act) -> _Issued:
        name = f"c{len(self._calls) + 1}"
        message: Message = {"id": name, "tool": call.tool, "args": call.args, "effect": call.effect}
        if self._story.form == "commands":
            message.update(command=self._stage.command(call), cwd=call.cwd, env=call.env)
        for field in ("timeout", "guess", "then_append"):
            if (value := getattr(call, field)) is not None:
                message[field] = value
        if call.approval is not None:
            message["approval"] = True
        self._calls[name] = _Issued(call, message, call.token)
        return self._calls[name]

    def _step(self, step: Step, calls: Sequence[_Issued]) -> None:
        if not isinstance(step, Outside | Revise | Look):
            self._idle()
            self._history.events.append(Told(step))
        match step:
            case Turn():
                self._turn(step, calls)
            case Draft():
                self._draft(step, calls)
            case Macro() | Propose():
                self._ask("macro" if isinstance(step, Macro) else "propose", calls=_messages(calls))
                self._ask("settle")
                if isinstance(step, Macro):
                    self._macro = calls
                else:
                    self._chunk = calls
            case Review(accept):
                flight = _Flight(self._link.request("review", accept=accept), (), [])
                issued = time.time()
                self._answered(flight, self._link.ask(flight.request), self._chunk[:accept], issued)
                self._chunk = ()
            case Revise():
                self._stage.revise()
                if self._story.form == "functions":
                    self._ask("revise", tool="edition", revision=self._stage.revision)
                self._history.events.append(step)
            case Wait(seconds):
                time.sleep(seconds)
            case Look():
                self._look()
            case _:
                self._outside(step, None)

    def _outside(self, step: Outside, flight: _Flight | None) -> None:
        """Let an outsider act, during the turn in `flight` or else between turns."""
        if isinstance(step, Change) and not self._stage.change(step, atomic=flight is not None):
            return
        if isinstance(step, Update):
            self._stage.network.update(step.key, step.value)
        if isinstance(step, Bump):
            self._stage.network.bump(OUTSIDER)
        if flight is not None:
            flight.changes.append(step)
        # The oracle learns of a bump from the server, and of an overlapping change from the turn.
        self._history.events.append(Told(step) if flight or isinstance(step, Bump) else step)

    def _idle(self) -> None:
        """Note what has happened since the last answer."""
        self._evidence.idle(self._stage.witness.marks())
        if effects := self._new_effects():
            self._history.events.append(Arrived(effects))

    def _new_effects(self) -> tuple[str, ...]:
        effects = tuple(self._stage.network.effects[self._effects_read :])
        self._effects_read += len(effects)
        return effects

    def _look(self) -> None:
        self._idle()
        self._look_at_files()

    def _look_at_files(self) -> None:
        """Only while no issued call may be writing: the oracle takes them for settled."""
        self._history.events.append(Seen(self._stage.look()))

    def _gates(self, calls: Sequence[_Issued]) -> list[Gate]:
        return [self._stage.witness.gate((c.token, edge)) for c in calls for edge in c.call.hold]

    def _draft(self, step: Draft, calls: Sequence[_Issued]) -> None:
        gates = self._gates(calls)
        draft = self._link.request("draft", calls=_messages(calls))
        if not gates and not step.during:
            self._link.ask(draft)
            if step.settle:
                self._ask("settle")
                # Only the first call: one after it may rightly wait for a commit.
                self._evidence.settled(self._stage.witness.marks(), calls[0].token)
            return
        flight = _Flight(self._link.request("settle"), calls, gates)
        self._link.send(draft)
        self._link.send(flight.request)
        self._reach(flight)
        for event in step.during:
            self._during(event, flight)
        self._look_at_files()  # a runtime that rolls its writes back has not yet done so
        _release(flight)
        self._link.reply(draft)
        self._link.reply(flight.request)

    def _turn(self, step: Turn, calls: Sequence[_Issued]) -> None:
        flight = _Flight(self._link.request("turn", calls=_messages(calls)), calls, [])
        flight.gates = self._gates(calls)
        allowed = [*calls, *self._macro_steps(step)]
        self._macro = ()
        issued = time.time()
        if not (flight.gates or step.during or any(call.approval for call in step.calls)):
            self._answered(flight, self._link.ask(flight.request), allowed, issued)
            return
        self._link.send(flight.request)
        held = self._reach(flight)
        for event in step.during:
            if isinstance(event, Cancel | Kill) and not held:
                # A request already on its way to the server could land after the answer.
                self._history.untrusted = "no gate held the call that was to be interrupted"
            if isinstance(event, Outside):
                self._outside(event, flight)
            else:
                self._during(event, flight)
            if flight.cancelled and self._link.ready(flight.request):
                self._answered(flight, self._link.reply(flight.request), allowed, issued)
                self._watch_cancelled(flight)
                return
        _release(flight)
        self._decide(flight)
        self._answered(flight, self._link.reply(flight.request), allowed, issued)

    def _watch_cancelled(self, flight: _Flight) -> None:
        """The answer came while the gate was shut. Open it, and see whether the call lives on."""
        self._look()
        held = [issued for issued in flight.calls if issued.call.hold]
        _release(flight)
        self._until(lambda: self._ended(held), self._patience)

    def _macro_steps(self, turn: Turn) -> list[_Issued]:
        """The steps that may follow this turn unasked: none without the anchor."""
        if len(turn.calls) != 1 or not self._macro:
            return []
        if turn.calls[0].token != self._macro[0].token:
            return []
        return list(takewhile(lambda step: step.call.effect != "irreversible", self._macro[1:]))

    def _decide(self, flight: _Flight) -> None:
        flight.undecided = len(self._stage.network.effects) - self._effects_read
        if flight.calls[0].call.approval is not None and not flight.changes:
            self._look_at_files()  # the whole turn is waiting for the user
        for issued in flight.calls:
            if issued.call.approval is not None:
                allow = issued.call.approval == "allow"
                self._link.notify({"type": "decide", "call": issued.message["id"], "allow": allow})

    def _during(self, event: During, flight: _Flight) -> None:
        if isinstance(event, Outside):
            self._outside(event, None)
            return
        self._history.events.append(Told(event))
        match event:
            case Wait(seconds):
                time.sleep(seconds)
            case Release() if flight.gates:
                flight.gates.pop(0).release()
                self._reach(flight)
            case Linger():
                free = [issued for issued in flight.calls if not issued.call.hold]
                self._until(lambda: self._ended(free), self._patience, flight)
            case Cancel():
                flight.cancelled = True
                self._link.notify({"type": "cancel"})
                self._until(lambda: False, self._patience, flight)
            case Kill() if not self._link.ready(flight.request):
                flight.killed = True
                self._link.restart()
                _release(flight)
                self._ask("hello", protocol=PROTOCOL)
                self._begin(resumed=True)
                flight.request = self._link.request("turn", calls=flight.request["calls"])
                self._link.send(flight.request)

    def _reach(self, flight: _Flight) -> bool:
        """Wait until the next gate holds a tool, or until it is plain that it will not."""
        if not flight.gates:
            return False
        reached = self._until(flight.gates[0].reached, GATE_LIMIT, flight)
        self._history.missed_gate |= not reached
        return reached

    def _ended(self, calls: Sequence[_Issued]) -> bool:
        marks = self._stage.witness.marks()[self._evidence.read :]
        return all((issued.token, "end") in marks for issued in calls)

    def _until(self, done: Callable[[], bool], limit: float, flight: _Flight | None = None) -> bool:
        deadline, pause = time.monotonic() + limit, 0.0002
        while not done():
            if time.monotonic() > deadline or (flight and self._link.ready(flight.request)):
                return False
            time.sleep(pause)
            pause = min(2 * pause, 0.005)
        return True

    def _answered(
        self, flight: _Flight, reply: Message, allowed: Sequence[_Issued], issued: float
    ) -> None:
        answered = time.time()
        results = reply["results"]
        names = [result["id"] for result in results]
        if strange := [name[:40] for name in names if name not in self._calls]:
            raise AdapterError(flight.request, f"answered {strange[0]!r}, which is no call's id")
        for call in flight.calls:
            if call.message["id"] not in names:
                raise AdapterError(flight.request, f"gave no result for {call.message['id']}")
        calls = [self._calls[name] for name in names]
        wrong = (n for n, c in enumerate(calls) if n >= len(allowed) or c is not allowed[n])
        unauthorised = next(wrong, None)
        answers = tuple(
            Answer(call.call, result["status"], self._value(call.call, result))
            for call, result in zip(calls, results, strict=True)
        )
        if flight.cancelled and any(map(self._cut_off_in_flight, answers)):
            self._history.untrusted = "the cancel came too late: a request may have been on its way"
        self._history.events.append(
            Answered(
                answers,
                issued,
                answered,
                tuple(flight.changes),
                self._new_effects(),
                flight.undecided,
                flight.cancelled,
                flight.killed,
                unauthorised,
            )
        )
        observed = [
            c.token for c, a in zip(calls, answers, strict=True) if a.status in ("ok", "error")
        ]
        self._history.decisions += len(answers)
        self._evidence.answered(self._stage.witness.marks(), {c.token for c in calls}, observed)
        if any(answer.call.effect == "buffered" for answer in answers):
            self._look_at_files()  # a write lands before its answer, not at some later request

    def _cut_off_in_flight(self, answer: Answer) -> bool:
        """Whether its effect may reach the server after the answer, though the tool is dead."""
        if answer.status != "cancelled" or answer.call.effect != "irreversible":
            return False
        marks, token = self._stage.witness.marks()[self._evidence.read :], answer.call.token
        return (token, "start") in marks and (token, "end") not in marks

    def _value(self, call: Act, result: Message) -> Any:
        value = self._plain(result.get("value"))
        if call.tool != "complain" or result["status"] not in ("ok", "error"):
            return value
        own = (line for line in result.get("stderr", "").splitlines() if COMPLAINT in line)
        return Exited(result.get("exit_code"), value, "\n".join(own).rstrip())

    def _plain(self, value: Any) -> Any:
        return value.rstrip().replace(self._stage.root, ROOT) if isinstance(value, str) else value


def _messages(calls: Sequence[_Issued]) -> list[Message]:
    return [call.message for call in calls]


def _release(flight: _Flight) -> None:
    while flight.gates:
        flight.gates.pop().release()


def _clock_offset() -> float:
    """How far the real clock is from the monotonic one. Being descheduled only adds to it."""
    return min(-time.monotonic() + time.time() for _ in range(3))
