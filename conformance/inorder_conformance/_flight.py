"""A request that awaits its reply: the gates that hold its tools, and what the user does to it."""

import time
from collections.abc import Callable, Sequence

import attrs

from inorder_conformance._faults import STORE, STORE_EDGES
from inorder_conformance._history import Answer
from inorder_conformance._link import Link
from inorder_conformance._serve import Message
from inorder_conformance._story import Act, Catch, Outside
from inorder_conformance._tools import SCATTERED
from inorder_conformance._world import stepper
from inorder_conformance._world.stage import Stage
from inorder_conformance._world.witness import Mark

GATE_LIMIT = 10.0
"""Seconds after which a gate that no tool has reached is released."""

_LEAST_TO_START = 0.25
_LEAST_TO_REST = 0.03


@attrs.frozen
class Issued:
    """A call of the story, as it goes on the wire."""

    call: Act
    message: Message
    token: str


class Flight:
    def __init__(
        self, stage: Stage, link: Link, request: Message, calls: Sequence[Issued], patience: float
    ) -> None:
        self._stage, self._link, self._patience = stage, link, patience
        self.request, self.calls = request, calls
        self.changes: list[Outside] = []
        self.cancelled = self.killed = self.missed_gate = False
        self._marks_before = len(stage.witness.marks())
        self._effects_before = len(stage.network.effects)
        self._gates = [
            (at, edge, stage.witness.gate((STORE if edge in STORE_EDGES else issued.token, edge)))
            for at, issued in enumerate(calls)
            for edge in issued.call.hold
        ]
        self._held = False
        self._landing: str | None = None
        self._stepper: stepper.Stepper | None = None
        self._aim: Catch | None = None
        asked = [at for at, issued in enumerate(calls) if issued.call.approval]
        self.undecided = asked if request["type"] == "turn" else []
        self._decided: dict[int, tuple[int, int]] = {}  # the effects and changes before each
        self._at_cancel: tuple[int, str, list[Mark]] | None = None

    @property
    def is_over(self) -> bool:
        return self._link.ready(self.request)

    @property
    def is_plain(self) -> bool:
        return not (self._gates or self.undecided)

    def _marks(self) -> list[Mark]:
        return self._stage.witness.marks()[self._marks_before :]

    def _ended(self, calls: Sequence[Issued]) -> bool:
        marks = self._marks()
        return all((issued.token, "end") in marks for issued in calls)

    def _until(self, done: Callable[[], bool], limit: float, *, or_over: bool = True) -> bool:
        deadline, pause = time.monotonic() + limit, 0.0002
        while not done():
            if time.monotonic() > deadline or (or_over and self.is_over):
                return False
            time.sleep(pause)
            pause = min(2 * pause, 0.0002 if self._landing else 0.005)
        return True

    # Gates

    def reach(self) -> None:
        """Wait until the next gate holds a tool, or until it is plain that it will not."""
        if not self._gates:
            return
        held, _, gate = self._gates[0]
        self.decide(*(at for at in self.undecided if at <= held))
        if self.undecided and not self._until(gate.reached, self._patience + _LEAST_TO_START):
            self.decide(*self.undecided)  # the runtime may ask about a whole turn beforehand
        self._held = self._until(gate.reached, GATE_LIMIT)
        self.missed_gate |= not self._held

    def release_next(self) -> None:
        if self._gates:
            self._gates.pop(0)[2].release()
            self._held = False
            self.reach()

    def release(self) -> None:
        self._held = False
        if self._stepper is not None:
            self._stepper.release()
        while self._gates:
            self._gates.pop()[2].release()

    def linger(self) -> None:
        free = [issued for issued in self.calls if not issued.call.hold]
        self._until(lambda: self._ended(free), self._patience)

    def await_landing(self, folder: str) -> None:
        """No gate can hold a runtime while it moves files, so the judge races it."""
        self._landing = folder
        self._until(lambda: self._landed(folder) > 0, GATE_LIMIT)

    def aim(self, catch: Catch) -> None:
        path, self._aim = self._stage.locate(catch.path), catch
        moment = stepper.named(path, catch.nth) if catch.nth else stepper.changed(path)
        if self._stepper is not None:
            self._stepper.go_on(moment)
        elif self._link.keeper is not None:
            self._stepper = stepper.Stepper(self._link.keeper, moment)

    def catch(self, catch: Catch) -> None:
        def runs_for_real() -> bool:
            return any(edge == "start" for _, edge in self._marks())

        if self._aim is not catch:
            self.aim(catch)
        self._until(lambda: self._is_caught or runs_for_real(), GATE_LIMIT)
        if runs_for_real() or not self._is_caught:
            self.missed_gate = True
            self.release()
            self._until(lambda: False, GATE_LIMIT)

    @property
    def _is_caught(self) -> bool:
        return self._stepper is not None and self._stepper.has_stopped

    def kill(self) -> None:
        if self._stepper is not None:
            self._stepper.kill()
        self._link.restart()

    def _landed(self, folder: str) -> int:
        return sum(name.startswith("f") for name in self._stage.names(folder))

    @property
    def is_landing(self) -> bool:
        return self._landing is not None or self._is_caught

    def lost_the_race(self) -> bool:
        folder, self._landing = self._landing, None
        return folder is not None and self._landed(folder) in (0, len(SCATTERED))

    # The user

    def decide(self, *places: int) -> None:
        for at in places:
            if at in self.undecided:
                self.undecided.remove(at)
                effects = len(self._stage.network.effects) - self._effects_before
                self._decided[at] = effects, len(self.changes)
                self._notify(self.calls[at])

    def _notify(self, issued: Issued) -> None:
        approval = issued.call.approval
        notice: Message = {
            "type": "decide",
            "call": issued.message["id"],
            "allow": approval != "deny",
        }
        notice |= {"copies": 2} if approval == "twice" else {}
        notice |= {} if issued.call.asked is None else {"args": issued.call.args}
        self._link.notify(notice)

    def come_to_rest(self) -> int | None:
        """Wait for the calls ahead of the one that a gate or the user holds, and say which it is.

        A turn that nothing holds is not interrupted, since no replay would meet the same instant.
        """
        waiting = [self._gates[0][0]] if self._held else [] if self._gates else self.undecided
        if waiting and (waiting[0] or not self._held):
            ahead = self.calls[: waiting[0]]
            self._until(lambda: self._ended(ahead), self._patience + _LEAST_TO_START * self._held)
        if waiting and (len(self.calls) > 1 or not self._held):  # later ones may be starting too
            self._until(lambda: False, max(self._patience / 5, _LEAST_TO_REST))
        if waiting and not self.is_over:
            return waiting[0]
        self.missed_gate = True
        return None

    def cancel(self, current: int) -> None:
        self.cancelled = True
        if self._held or self._marks():  # or else the turn may not have begun, and not be cancelled
            self._at_cancel = current, self._gates[0][1] if self._held else "", self._marks()
        self._link.notify({"type": "cancel"})
        self._until(lambda: False, max(self._patience, _LEAST_TO_REST))

    def watch_cancelled(self) -> None:
        """The answer came while a call was held. Let it go, and see whether it lives on."""
        held = [c for at, c in enumerate(self.calls) if c.call.hold or at in self.undecided]
        self.release()
        self.decide(*self.undecided)
        self._until(lambda: self._ended(held), self._patience, or_over=False)

    def resume(self) -> None:
        """Put the turn, and the decisions made so far, to a runtime that was started again."""
        self.killed = True
        self.request = self._link.request("turn", calls=self.request["calls"])
        self._link.send(self.request)
        for at in self._decided:
            self._notify(self.calls[at])

    # What came of it

    def placed(self, at: int, answer: Answer) -> Answer:
        """The answer to this call, with where the call stood beside a decision or a cancel."""
        if at in self._decided:
            effects, changes = self._decided[at]
            answer = attrs.evolve(answer, undecided=effects, after=changes)
        elif at in self.undecided:
            effects = len(self._stage.network.effects) - self._effects_before
            answer = attrs.evolve(answer, undecided=effects)
        if self.killed:
            answer = attrs.evolve(answer, ran=(answer.call.token, "start") in self._marks())
        if self._at_cancel is None or at >= len(self.calls):
            return answer
        (current, _, before), token = self._at_cancel, self.calls[at].token
        if token == self.calls[current].token or answer.call.only_reads:
            return answer
        late = (token, "start") not in before and (token, "start") in self._marks()
        finished = answer.call.effect == "irreversible" and (token, "end") in before
        return attrs.evolve(answer, late=late and at > current, finished=finished and at < current)

    def cut_off(self, at: int, answer: Answer) -> bool:
        """Whether its effect may reach the server after the answer, though the tool is dead."""
        if answer.status != "cancelled" or answer.call.effect != "irreversible":
            return False
        if self._at_cancel is not None and self._at_cancel[:2] == (at, "end"):
            return False
        marks, token = self._marks(), answer.call.token
        return marks.count((token, "start")) > marks.count((token, "end"))
