"""Decide whether some serial run explains a history.

The oracle runs the answered calls one after another on a model of the world. An outsider's change
that overlapped a turn may fall between any two accesses of that turn, so the oracle tries every
placement, and carries forward every state that fits. It never asks what ran early.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from inorder_conformance._history import Answer, Answered, Arrived, Exited, History, Seen
from inorder_conformance._model import State, runs_of
from inorder_conformance._story import Change, Revise, Update
from inorder_conformance._tools import DIRECTORY, Entry
from inorder_conformance._world.server import OUTSIDER

CLOCK_SLACK = 0.005
"""Seconds by which two processes' readings of the clock may disagree."""


@attrs.frozen
class Divergence:
    """Something in a history that no serial run explains."""

    event: int
    answer: int | None  # which of the turn's answers, if one is at fault
    subject: str
    expected: str
    actual: str


class _Diverged(Exception):
    def __init__(self, subject: str, expected: str, actual: str, answer: int | None = None) -> None:
        self.fields = (answer, subject, expected, actual)


def _distinct(states: list[State]) -> list[State]:
    return [state for index, state in enumerate(states) if state not in states[:index]]


def show(status: str, value: Any) -> str:
    if isinstance(value, Exited):
        code, stdout, stderr = (show("ok", part) for part in value)
        return f"({status}) exit code {code}, output {stdout}, standard error {stderr}"
    if status != "ok":
        return f"({status})"
    text = repr(value)
    return text if len(text) <= 200 else f"{text[:200]}..."


def show_entry(entry: Entry | None) -> str:
    if entry is None:
        return "nothing"
    if entry.kind == "dir" and entry.mode != DIRECTORY.mode:
        return f"a directory (mode {entry.mode:o})"
    if entry.kind != "file":
        return {"dir": "a directory", "link": f"a link to {entry.text}"}.get(entry.kind, entry.kind)
    return f"{show('ok', entry.text)} (mode {entry.mode:o}, mtime {entry.mtime or 'recent'})"


def _show_effects(effects: Sequence[str]) -> str:
    return ", ".join(effects)[:400] or "nothing"


class _Oracle:
    def __init__(self, files: Mapping[str, Entry], lease: float) -> None:
        self.states = [State(dict(files))]
        self._lease = lease
        self._nonces: set[str] = set()
        self._clock = 0.0

    def arrived(self, effects: Sequence[str]) -> None:
        for state in self.states:
            state.counter += effects.count(OUTSIDER)
        if leaked := [effect for effect in effects if effect != OUTSIDER]:
            raise _Diverged(
                "the server, with no call issued, got", "nothing", _show_effects(leaked)
            )

    def seen(self, files: Mapping[str, Entry]) -> None:
        model = self.states[0].files
        self.states = [state for state in self.states if state.files == files]
        if not self.states:
            path = min(p for p in {*model, *files} if model.get(p) != files.get(p))
            raise _Diverged(
                f"{path} holds", show_entry(model.get(path)), show_entry(files.get(path))
            )

    def answered(self, turn: Answered) -> None:
        for state in self.states:
            state.pending, state.effects = turn.changes, ()
        self._clock = turn.issued
        denied = False
        for index, answer in enumerate(turn.answers):
            if index == turn.unauthorised:
                actual = show(answer.status, answer.value)
                expected = "none here: it is out of order, or nobody chose it"
                raise _Diverged("the answer", expected, actual, index)
            if answer.call.approval is not None:
                self._paused(turn)
            try:
                self._answer(turn, answer, denied)
            except _Diverged as error:
                raise _Diverged(*error.fields[1:], answer=index) from None
            denied |= answer.status == "denied"
        for state in self.states:
            while state.pending:
                state.place_next()
        effects = self.states[0].effects
        self.states = _distinct([state for state in self.states if state.effects == turn.effects])
        if not self.states:
            raise _Diverged("the server got", _show_effects(effects), _show_effects(turn.effects))

    def _paused(self, turn: Answered) -> None:
        """Only the calls ahead of one that waits for approval may act before the decision."""
        early = [effect for effect in turn.effects[: turn.undecided] if effect != OUTSIDER]
        ahead = max(sum(e != OUTSIDER for e in state.effects) for state in self.states)
        if len(early) > ahead:
            subject = "the server, before the user decided, got"
            raise _Diverged(subject, _show_effects(early[:ahead]), _show_effects(early))

    def _answer(self, turn: Answered, answer: Answer, after_denial: bool) -> None:
        call, status = answer.call, answer.status
        elapsed = turn.answered - turn.issued
        interrupted = (
            (status == "cancelled" and (turn.cancelled or after_denial))
            or (status == "unknown" and turn.killed)
            or (status == "timeout" and call.timeout is not None and elapsed >= call.timeout)
        )
        if call.approval == "deny":
            if status != "denied" and not interrupted:
                raise _Diverged("the answer", "(denied)", show(status, answer.value))
        elif call.tool in ("now", "stamp", "nonce"):
            if not interrupted:
                self._unrepeatable(turn, answer)
        else:
            runs = [run for s in self.states for run in runs_of(s, call, partial=interrupted)]
            compared = status == "ok" or isinstance(answer.value, Exited)
            observed = (status, answer.value if compared else None)
            self.states = _distinct([s for s, seen in runs if interrupted or seen == observed])
            if not self.states:
                expected = " or ".join(dict.fromkeys(show(*seen) for _, seen in runs))
                raise _Diverged("the answer", expected, show(status, answer.value))

    def _unrepeatable(self, turn: Answered, answer: Answer) -> None:
        value = answer.value
        actual = show(answer.status, value)
        digits = isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 30
        if answer.status != "ok" or not digits:
            raise _Diverged("the answer", "a number", actual)
        if answer.call.tool == "nonce":
            if value in self._nonces:
                raise _Diverged("the answer", "a number not seen before", f"{actual} again")
            self._nonces.add(value)
            return
        reading = int(value) / 1e6
        expected = "a time during the call"
        if reading < self._clock - self._lease - CLOCK_SLACK:
            raise _Diverged("the answer", expected, f"{self._clock - reading:.3f} s before it")
        if reading > turn.answered + CLOCK_SLACK:
            raise _Diverged("the answer", expected, f"{reading - turn.answered:.3f} s after it")
        self._clock = max(self._clock, reading)


def diverges(history: History, lease: float = 0) -> Divergence | None:
    """What no serial run explains, allowing a clock reading to be up to `lease` seconds early."""
    oracle = _Oracle(history.files, lease)
    leak = None  # a wrong answer that follows from a leak says more than the leak does
    for index, event in enumerate(history.events):
        try:
            match event:
                case Answered():
                    oracle.answered(event)
                case Arrived(effects):
                    oracle.arrived(effects)
                case Seen(files):
                    oracle.seen(files)
                case Change() | Update():
                    for state in oracle.states:
                        state.apply(event)
                case Revise():
                    for state in oracle.states:
                        state.revision += 1
        except _Diverged as error:
            divergence = Divergence(index, *error.fields)
            if not isinstance(event, Arrived):
                return divergence if leak is None or divergence.answer is not None else leak
            leak = leak or divergence
    return leak
