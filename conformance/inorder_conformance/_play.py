"""Play one story against an adapter, and write down what happened."""

import contextlib
import os
import time
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import attrs

from inorder_conformance import _story as s
from inorder_conformance._adapter import PROTOCOL
from inorder_conformance._commands import COMPLAINT
from inorder_conformance._evidence import Evidence
from inorder_conformance._flight import Flight, Issued
from inorder_conformance._history import (
    Answer,
    Answered,
    Arrived,
    Exited,
    History,
    Seen,
    Surveyed,
    Told,
)
from inorder_conformance._link import AdapterError, Link
from inorder_conformance._rival import Rival
from inorder_conformance._scripts import survey
from inorder_conformance._serve import Message
from inorder_conformance._world.server import OUTSIDER
from inorder_conformance._world.stage import ROOT, Stage, World

MAX_LOG = 16 << 20
_CLOCK_JUMP = 0.004
_OBSERVED = ("ok", "error", "partial")


def play(
    world: World, link: Link, story: s.Story, patience: float, second: Link | None = None
) -> History:
    """`patience` is how long the runtime is given to do something that it need not do.

    Without a `second` process of the runtime, a rival is an outsider like any other.
    """
    with contextlib.closing(Stage(world, story)) as stage:
        rival = None if second is None else Rival(stage, second)
        history = _Player(stage, link, story, patience, rival).play()
    paths = story.paths()
    if len({path.lower() for path in paths}) < len(paths) and world.folds_case:
        history.untrusted = "this file system takes two of the story's names for one"
    return history


class _Player:
    def __init__(
        self, stage: Stage, link: Link, story: s.Story, patience: float, rival: Rival | None
    ) -> None:
        self._rival = rival
        self._stage = stage
        self._link = link
        self._story = story
        self._patience = patience
        self._history = History(story.files)
        self._evidence = Evidence(self._history)
        self._effects_read = 0
        self._calls: dict[str, Issued] = {}
        self._macro: Sequence[Issued] = ()
        self._chunk: Sequence[Issued] = ()
        self._proposed: float | None = None
        self._branch: list[Flight] = []  # the turns since the start, less those forked away
        self._setting = s.Configure() if "settings" in story.needs() else None
        self._faults: dict[str, str] = {}
        self._scripted = story.scripted

    def play(self) -> History:
        steps = self._story.steps
        calls = [
            list(map(self._encode, x.calls)) if isinstance(x, s.Calling) else [] for x in steps
        ]
        offset = _clock_offset()
        self._begin(resumed=False)
        for at, step in enumerate(steps):
            if isinstance(step, s.Fork):
                issued_next = at + 1 < len(steps) and isinstance(steps[at + 1], s.Turn)
                self._fork(step, calls[at + 1] if issued_next else [])
            else:
                self._step(step, calls[at])
        self._end()
        if abs(_clock_offset() - offset) > _CLOCK_JUMP:
            self._history.untrusted = "the system clock was set during the story"
        return self._history

    def _ask(self, kind: str, **fields: Any) -> Message:
        return self._link.ask(self._link.request(kind, **fields))

    def _flight(self, request: Message, calls: Sequence[Issued]) -> Flight:
        return Flight(self._stage, self._link, request, calls, self._patience)

    def _begin(self, *, resumed: bool) -> None:
        calls = _messages(list(self._calls.values()))
        self._ask("begin", **self._stage.describe(), resumed=resumed, calls=calls)
        if self._setting is not None:
            self._configure(self._setting)
        for name, how in self._faults.items():
            self._ask("fault", name=name, how=how)

    def _configure(self, setting: s.Configure) -> None:
        self._setting, env = setting, {"STORY_SETTING": setting.variable}
        self._ask("configure", umask=setting.umask, open_files=setting.open_files, env=env)

    def _end(self) -> None:
        if self._setting is not None:
            self._configure(s.Configure())
        request = self._link.request("end")
        log = self._link.ask(request).get("log")
        self._look()
        self._survey()
        if log is None:
            return
        if not os.path.isfile(log) or os.path.getsize(log) > MAX_LOG:
            raise AdapterError(request, f"named a log, {log!r}, that is no file of 16 MiB or less")
        with open(log, "rb") as file:
            self._history.log = file.read()

    def _encode(self, call: s.Act) -> Issued:
        name = f"c{len(self._calls) + 1}"
        message: Message = {
            "id": name,
            "tool": call.tool,
            "args": call.args,
            "effect": call.declared,
        }
        if self._story.form == "commands":
            message.update(command=self._stage.command(call), cwd=call.cwd, env=call.env)
        for field in ("timeout", "guess", "then_append"):
            if (value := getattr(call, field)) is not None:
                message[field] = value
        if call.approval is not None:
            message.update(approval=True, args=call.args if call.asked is None else call.asked)
        self._calls[name] = Issued(call, message, call.token)
        return self._calls[name]

    def _step(self, step: s.Step, calls: Sequence[Issued]) -> None:
        if not isinstance(step, s.Outside | s.Revise | s.Configure | s.Fault | s.Look):
            self._idle()
            self._history.events.append(Told(step))
        match step:
            case s.Turn():
                self._turn(step, calls)
                self._survey()
            case s.Draft():
                self._draft(step, calls)
            case s.Macro():
                self._macro = calls
                self._ask("macro", calls=_messages(calls))
                self._ask("settle")
            case s.Propose():
                self._chunk, self._proposed = calls, time.time()
                self._ask("propose", calls=_messages(calls))
                self._ask("settle")
            case s.Review(accept):
                flight = self._flight(self._link.request("review", accept=accept), ())
                issued = time.time()
                self._answered(flight, self._link.ask(flight.request), self._chunk[:accept], issued)
                self._chunk = ()
            case s.Revise():
                self._stage.revise()
                if self._story.form == "functions":
                    self._ask("revise", tool="edition", revision=self._stage.revision)
                self._history.events.append(step)
            case s.Configure():
                self._configure(step)
                self._history.events.append(step)
            case s.Fault(name, how):
                self._faults[name] = how
                self._ask("fault", name=name, how=how)
                self._history.events.append(step)
            case s.Meddle():
                self._meddle(step)
            case s.Wait(seconds):
                time.sleep(seconds)
            case s.Look():
                self._look()
            case s.Change() | s.Update() | s.Bump():
                self._outside(step, None)

    def _fork(self, step: s.Fork, following: list[Issued]) -> None:
        """A fork into a pause gives the call that follows the id of the one that paused."""
        self._idle()
        last = self._branch[-1] if self._branch else None
        paused = False
        if step.paused and last and len(last.calls) == len(following) == 1:
            (old,), (new,) = last.calls, following
            alike = old.message | {"id": ""} == new.message | {"id": ""}
            if paused := alike and bool(old.call.approval) and not (last.cancelled or last.killed):
                following[0] = self._calls[old.message["id"]] = attrs.evolve(old, call=new.call)
        back = min(1 if paused else step.back, len(self._branch))
        del self._branch[len(self._branch) - back :]
        self._history.events.append(Told(s.Fork(back, paused)))
        self._ask("fork", turns=len(self._branch), paused=paused)

    def _outside(self, step: s.Outside, flight: Flight | None) -> None:
        """Let an outsider act, during the turn in `flight` or else between turns."""
        racing = flight is not None and flight.is_landing
        if isinstance(step, s.Change) and not self._stage.change(
            step, atomic=flight is not None, at_once=racing
        ):
            return
        if isinstance(step, s.Update):
            self._stage.network.update(step.key, step.value)
        if isinstance(step, s.Bump):
            self._stage.network.bump(OUTSIDER)
        if flight is not None:
            flight.changes.append(step)
        # The oracle learns of a bump from the server, and of an overlapping change from the turn.
        self._history.events.append(Told(step) if flight or isinstance(step, s.Bump) else step)

    def _meddle(self, step: s.Meddle) -> None:
        if step.rival and self._rival is not None:
            self._rival.start(step.script)
        else:
            self._stage.meddle(step.script)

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

    def _look_at_files(self, *, in_batch: bool = False) -> None:
        """Only while no issued call may be writing: the oracle takes them for settled."""
        self._history.events.append(Seen(self._stage.look(), in_batch))

    def _survey(self) -> None:
        if self._rival is not None:
            self._rival.finish()
        if self._scripted:
            self._history.events.append(Surveyed(survey(self._stage.root)))

    def _draft(self, step: s.Draft, calls: Sequence[Issued]) -> None:
        draft = self._link.request("draft", calls=_messages(calls))
        if not step.during and not any(call.hold for call in step.calls):
            self._link.ask(draft)
            if step.settle:
                self._ask("settle")
                # Only the first call: one after it may rightly wait for a commit.
                self._evidence.settled(self._stage.witness.marks(), calls[0].token)
            return
        flight = self._flight(self._link.request("settle"), calls)
        self._link.send(draft)
        self._link.send(flight.request)
        flight.reach()
        for event in step.during:
            if isinstance(event, s.Outside):
                self._outside(event, None)
            elif not isinstance(event, s.Cancel | s.Kill):
                self._during(event, flight)
        self._look_at_files()  # a runtime that rolls its writes back has not yet done so
        flight.release()
        self._history.missed_gate |= flight.missed_gate
        self._link.reply(draft)
        self._link.reply(flight.request)

    def _turn(self, step: s.Turn, calls: Sequence[Issued]) -> None:
        flight = self._flight(self._link.request("turn", calls=_messages(calls)), calls)
        self._branch.append(flight)
        allowed = [*calls, *self._macro_steps(step)]
        self._macro, self._proposed = (), None
        issued = time.time()
        if flight.is_plain and not step.during:
            self._answered(flight, self._link.ask(flight.request), allowed, issued)
            return
        if step.during and isinstance(step.during[0], s.Catch):
            flight.aim(step.during[0])
        try:
            self._interrupt(step, flight, allowed, issued)
        finally:
            flight.release()  # a runtime that is still stopped could not be closed

    def _interrupt(
        self, step: s.Turn, flight: Flight, allowed: Sequence[Issued], issued: float
    ) -> None:
        self._link.send(flight.request)
        flight.reach()
        for event in step.during:
            self._during(event, flight)
            if flight.cancelled and flight.is_over:
                self._answered(flight, self._link.reply(flight.request), allowed, issued)
                self._look()
                flight.watch_cancelled()
                return
        self._history.lost_race |= flight.lost_the_race()
        flight.release()
        if 0 in flight.undecided and not flight.changes:
            self._look_at_files(in_batch=len(step.calls) > 1)  # the whole turn waits for the user
        flight.decide(*flight.undecided)
        self._answered(flight, self._link.reply(flight.request), allowed, issued)

    def _macro_steps(self, turn: s.Turn) -> list[Issued]:
        """The steps that may follow this turn unasked: none without the anchor."""
        if len(turn.calls) != 1 or not self._macro:
            return []
        if turn.calls[0].token != self._macro[0].token:
            return []
        return list(takewhile(lambda step: step.call.effect != "irreversible", self._macro[1:]))

    def _during(self, event: s.During, flight: Flight) -> None:
        current = 0
        if isinstance(event, s.Cancel) or (isinstance(event, s.Kill) and not flight.is_landing):
            if (held := flight.come_to_rest()) is None:
                return
            current = held
        if not isinstance(event, s.Outside):
            self._history.events.append(Told(event))
        match event:
            case s.Wait(seconds):
                time.sleep(seconds)
            case s.Meddle():
                self._meddle(event)
            case s.Release():
                flight.release_next()
            case s.Linger():
                flight.linger()
            case s.Landing(path):
                flight.await_landing(path)
            case s.Catch():
                flight.catch(event)
            case s.Decide(call):
                flight.decide(call)
            case s.Cancel():
                flight.cancel(current)
            case s.Kill():
                self._kill(event, flight)
            case _:
                self._outside(event, flight)

    def _kill(self, kill: s.Kill, flight: Flight) -> None:
        if flight.is_over:  # it has answered, and is not to be asked again
            self._history.events.pop()
            return
        flight.kill()
        self._history.lost_race |= flight.lost_the_race()
        flight.release()
        for change in kill.meanwhile:
            self._outside(change, flight)
        self._ask("hello", protocol=PROTOCOL)
        if kill.detour:
            self._ask("begin", **self._stage.describe(elsewhere=True), resumed=False, calls=[])
            self._ask("end")
        self._begin(resumed=True)
        if self._story.form == "functions" and self._stage.revision > 1:
            self._ask("revise", tool="edition", revision=self._stage.revision)
        flight.resume()

    def _answered(
        self, flight: Flight, reply: Message, allowed: Sequence[Issued], issued: float
    ) -> None:
        answered = time.time()
        history, results = self._history, reply["results"]
        history.replies.append(results)
        history.missed_gate |= flight.missed_gate
        names = [result["id"] for result in results]
        if strange := [name[:40] for name in names if name not in self._calls]:
            raise AdapterError(flight.request, f"answered {strange[0]!r}, which is no call's id")
        for call in flight.calls:
            if call.message["id"] not in names:
                raise AdapterError(flight.request, f"gave no result for {call.message['id']}")
        calls = [self._calls[name] for name in names]
        wrong = (n for n, c in enumerate(calls) if n >= len(allowed) or c is not allowed[n])
        answers = tuple(
            flight.placed(at, Answer(call.call, result["status"], self._value(call.call, result)))
            for at, (call, result) in enumerate(zip(calls, results, strict=True))
        )
        if flight.cancelled and any(flight.cut_off(*each) for each in enumerate(answers)):
            history.untrusted = "the cancel came too late: a request may have been on its way"
        history.events.append(
            Answered(
                answers,
                issued,
                answered,
                tuple(flight.changes),
                self._new_effects(),
                flight.cancelled,
                flight.killed,
                next(wrong, None),
                self._proposed,
            )
        )
        self._proposed = None
        observed = [c.token for c, a in zip(calls, answers, strict=True) if a.status in _OBSERVED]
        history.decisions += len(answers)
        self._evidence.answered(self._stage.witness.marks(), {c.token for c in calls}, observed)
        if any(answer.call.writes for answer in answers):
            self._look_at_files()  # a write lands before its answer, not at some later request

    def _value(self, call: s.Act, result: Message) -> Any:
        if call.tool == "notify":  # each runtime has its own way to say "no output"
            return None
        value = self._plain(result.get("value"))
        if call.tool not in s.DIAGNOSED or result["status"] not in ("ok", "error"):
            return value
        own = (line for line in result.get("stderr", "").splitlines() if COMPLAINT in line)
        return Exited(result.get("exit_code"), value, "\n".join(own).rstrip())

    def _plain(self, value: Any) -> Any:
        return value.rstrip().replace(self._stage.root, ROOT) if isinstance(value, str) else value


def _messages(calls: Sequence[Issued]) -> list[Message]:
    return [call.message for call in calls]


def _clock_offset() -> float:
    """How far the real clock is from the monotonic one. Being descheduled only adds to it."""
    return min(-time.monotonic() + time.time() for _ in range(3))
