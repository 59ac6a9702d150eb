"""Decide whether some serial run explains a history.

The oracle runs the answered calls one after another on a model of the world. An outsider's change
that overlapped a turn may fall between any two accesses of that turn, so the oracle tries every
placement, and carries forward every state that fits. It never asks what ran early.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from inorder_conformance._history import (
    Answer,
    Answered,
    Arrived,
    Exited,
    History,
    Seen,
    Told,
)
from inorder_conformance._model import State, runs_of
from inorder_conformance._story import Change, Configure, Fault, Propose, Revise, Update
from inorder_conformance._tools import DIRECTORY, Entry
from inorder_conformance._world.server import OUTSIDER

CLOCK_SLACK = 0.005
"""Seconds by which two processes' readings of the clock may disagree."""
_SECOND_SLACK = 1.1
"""A whole second is rounded down, from a clock that may be some ticks behind."""

_MOST_PERMUTED = 5


@attrs.frozen(kw_only=True)
class Terms:
    """What a history is held to."""

    lease: float = 0  # seconds by which a clock reading may be early
    any_order: bool = False  # the calls of one turn may run in any order
    finishes: bool = False  # a kill leaves no promotion unknown or partial
    # These two rest on the runtime's having had time to hear a cancel.
    stops: bool = False  # no call that changes something starts after a cancel
    keeps: bool = False  # an effect from before a cancel is not reported as cancelled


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
    return text if len(text) <= 200 else f"{text[:120]}...{text[-30:]} ({len(text):,} characters)"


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
    def __init__(self, files: Mapping[str, Entry], terms: Terms) -> None:
        self.states = [State(dict(files))]
        self._terms = terms
        self._nonces: set[str] = set()
        self._clock = 0.0
        self._at_proposal: list[State] = []

    def proposed(self) -> None:
        self._at_proposal = [state.copy() for state in self.states]

    def changed(self, change: Change | Update | Revise | Configure | Fault) -> None:
        for state in self.states:
            state.apply(change)
        if not isinstance(change, Configure | Fault):
            for state in self._at_proposal:
                state.pending += (change,)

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
        at_proposal, self._at_proposal = self._at_proposal, []
        for state in self.states:
            state.pending, state.effects = turn.changes, ()
        several = self._terms.any_order and len(turn.answers) > 1
        if not several and turn.proposed is None:
            self._run(turn, range(len(turn.answers)), turn.issued)
            return
        before, nonces = self.states, self._nonces
        explained: list[State] = []
        failures = []
        for start, order, since in self._readings(turn, before, at_proposal):
            self.states, self._nonces = [state.copy() for state in start], set(nonces)
            try:
                self._run(turn, order, since)
            except _Diverged as error:
                failures.append(error)
            else:
                unchanged = [s for s in before if any(s.files == t.files for t in self.states)]
                explained += self.states if start is before else unchanged
        self.states = _distinct(explained)
        self._nonces = nonces | {str(a.value) for a in turn.answers if a.call.tool == "nonce"}
        if not self.states:
            raise failures[0] if failures else _Diverged("the chunk", "no write", "an early one")

    def _readings(
        self, turn: Answered, now: list[State], at_proposal: list[State]
    ) -> Iterator[tuple[list[State], Sequence[int], float]]:
        """Each state, order of calls and earliest time from which a turn may be read."""
        order = range(len(turn.answers))
        yield now, order, turn.issued
        if self._terms.any_order and len(order) <= _MOST_PERMUTED:
            for other in itertools.islice(itertools.permutations(order), 1, None):
                yield now, other, turn.issued
        # A reviewer who accepts only reads accepts the results that it was shown.
        if turn.proposed is not None and at_proposal and not turn.effects:
            yield [attrs.evolve(s, effects=()) for s in at_proposal], order, turn.proposed

    def _run(self, turn: Answered, order: Sequence[int], since: float) -> None:
        self._clock = since
        stopped = False  # a runtime may give up a turn after a refusal, or after a lost outcome
        for index in order:
            answer = turn.answers[index]
            if index == turn.unauthorised:
                actual = show(answer.status, answer.value)
                expected = "none here: it is out of order, or nobody chose it"
                raise _Diverged("the answer", expected, actual, index)
            if answer.call.approval is not None:
                self._paused(turn, answer)
            try:
                self._answer(turn, answer, stopped)
            except _Diverged as error:
                raise _Diverged(*error.fields[1:], answer=index) from None
            stopped |= answer.status in ("denied", "unknown", "recovered") or (
                turn.killed and answer.status == "partial"
            )
        for state in self.states:
            while state.pending:
                state.place_next()
        effects = self.states[0].effects
        self.states = _distinct([state for state in self.states if state.effects == turn.effects])
        if not self.states:
            raise _Diverged("the server got", _show_effects(effects), _show_effects(turn.effects))

    def _paused(self, turn: Answered, answer: Answer) -> None:
        """A call that waits for approval comes after all that happened before the decision."""
        early = [effect for effect in turn.effects[: answer.undecided] if effect != OUTSIDER]
        ahead = max(sum(e != OUTSIDER for e in state.effects) for state in self.states)
        if len(early) > ahead:
            subject = "the server, before the user decided, got"
            raise _Diverged(subject, _show_effects(early[:ahead]), _show_effects(early))
        for state in self.states if answer.status in ("ok", "error") else ():
            while len(state.pending) > len(turn.changes) - answer.after:
                state.place_next()

    def _answer(self, turn: Answered, answer: Answer, stopped: bool) -> None:
        call, status, terms = answer.call, answer.status, self._terms
        elapsed = turn.answered - turn.issued
        cancelled = status == "cancelled" and turn.cancelled
        interrupted = (
            (cancelled and not (terms.keeps and answer.finished))
            or (status == "unknown" and turn.killed)
            or (status == "timeout" and call.timeout is not None and elapsed >= call.timeout)
        )
        if terms.finishes and status in ("unknown", "partial") and not answer.ran:
            raise _Diverged("the answer", "(recovered)", show(status, answer.value))
        if terms.stops and answer.late:
            if not cancelled:
                expected = "(cancelled), as it had not started"
                raise _Diverged("the answer", expected, show(status, answer.value))
        elif status == "cancelled" and stopped and not (cancelled or terms.any_order):
            pass  # given up, so it never ran
        elif call.approval == "deny":
            if status != "denied" and not (interrupted or (status == "cancelled" and stopped)):
                raise _Diverged("the answer", "(denied)", show(status, answer.value))
        elif call.tool != "script":
            interrupted |= status == "cancelled" and stopped and not cancelled
            if call.effect != "timed" and call.tool != "nonce":
                self._modelled(turn, answer, interrupted)
            elif not interrupted:
                self._unrepeatable(turn, answer)

    def _modelled(self, turn: Answered, answer: Answer, interrupted: bool) -> None:
        status = answer.status
        runs = [run for s in self.states for run in runs_of(s, answer.call, partial=interrupted)]
        compared = status == "ok" or isinstance(answer.value, Exited)
        observed = (status, answer.value if compared else None)

        def fits(seen: tuple[str, Any]) -> bool:
            if interrupted or seen == observed:
                return True
            # An outsider's write stands in place of one of its own, or after a kill may seem to.
            if status == "partial":
                return bool(turn.changes) or (turn.killed and not answer.call.only_reads)
            # A journal may keep only a failure's text, which is all that a model is shown of it.
            return turn.killed and (status == "recovered" or (status, seen[0]) == ("ok", "error"))

        self.states = _distinct([state for state, seen in runs if fits(seen)])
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
        coarse = answer.call.tool == "second"
        reading, slack = (int(value), _SECOND_SLACK) if coarse else (int(value) / 1e6, CLOCK_SLACK)
        expected = "a time during the call"
        if reading < self._clock - self._terms.lease - slack:
            raise _Diverged("the answer", expected, f"{self._clock - reading:.3f} s before it")
        if reading > turn.answered + CLOCK_SLACK:
            raise _Diverged("the answer", expected, f"{reading - turn.answered:.3f} s after it")
        self._clock = max(self._clock, reading)


def diverges(history: History, terms: Terms = Terms()) -> Divergence | None:
    """What no serial run of the model explains."""
    oracle = _Oracle(history.files, terms)
    leak = None  # a wrong answer that follows from a leak says more than the leak does
    for index, event in enumerate(history.events):
        try:
            match event:
                case Answered():
                    oracle.answered(event)
                case Arrived(effects):
                    oracle.arrived(effects)
                case Seen(files, in_batch) if not (in_batch and terms.any_order):
                    oracle.seen(files)
                case Change() | Update() | Revise() | Configure() | Fault():
                    oracle.changed(event)
                case Told(Propose()):
                    oracle.proposed()
        except _Diverged as error:
            divergence = Divergence(index, *error.fields)
            if not isinstance(event, Arrived):
                return divergence if leak is None or divergence.answer is not None else leak
            leak = leak or divergence
    return leak
