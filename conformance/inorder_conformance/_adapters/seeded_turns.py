"""More seeded faults: those that need nothing to run early."""

import contextlib
import dataclasses
import threading
import time
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor

from inorder_conformance import Call, Result
from inorder_conformance._adapters.controls import Outcome
from inorder_conformance._adapters.seeded import Fault


class _Keeps(Fault):
    """Has a memory that lasts for the story."""

    def begin(self) -> None:
        super().begin()
        self.outcomes: dict[Hashable, Outcome] = {}
        self.decisions: dict[Hashable, bool] = {}


class SwappedResults(Fault):
    def turn(self, calls: Sequence[Call]) -> list[Result]:  # c10 sorts before c2
        return sorted(super().turn(calls), key=lambda result: result.id)


class TruncatedResult(Fault):
    def report(self, call: Call, outcome: Outcome) -> Result:
        status, value = outcome
        return super().report(call, (status, value[:30_000] if isinstance(value, str) else value))


# A cache, a merge or a retry changes what happens


class StaleAfterOwnChange(_Keeps):
    def run(self, call: Call) -> Outcome:  # only a plain write clears its cache
        if call.tool == "write":
            self.outcomes.clear()
        if call.tool != "read":
            return super().run(call)
        return self.outcomes.setdefault(self.key(call), super().run(call))


class MergedCalls(_Keeps):
    def turn(self, calls: Sequence[Call]) -> list[Result]:
        self.outcomes.clear()
        return super().turn(calls)

    def run(self, call: Call) -> Outcome:
        if self.key(call) not in self.outcomes:
            self.outcomes[self.key(call)] = super().run(call)
        return self.outcomes[self.key(call)]


class RetriedEffect(Fault):
    def run(self, call: Call) -> Outcome:
        outcome = super().run(call)
        return super().run(call) if outcome[0] == "error" else outcome


class RetriedSlowCall(Fault):
    def run(self, call: Call) -> Outcome:
        with ThreadPoolExecutor(1) as pool:
            try:
                return pool.submit(super().run, call).result(0.3)
            except TimeoutError:
                return super().run(call)


class HiddenFailure(Fault):
    def report(self, call: Call, outcome: Outcome) -> Result:
        return super().report(call, ("ok", "") if outcome[0] == "error" else outcome)


class SpreadingFailure(_Keeps):
    def run(self, call: Call) -> Outcome:  # a circuit breaker that never closes again
        outcome = self.outcomes.get(call.tool) or super().run(call)
        if outcome[0] == "error":
            self.outcomes[call.tool] = outcome
        return outcome


# A call goes against the user's decision


class AmendmentIgnored(Fault):
    def amended(self, call: Call) -> Call:  # it has a result for the call as the agent gave it
        at_hand = any(self.matches(each, call) for each in self.candidates)
        return call if at_hand else super().amended(call)


class EffectDuringApproval(Fault):
    def commit(self, call: Call) -> Result:  # it holds back the result, not the call
        result = super().commit(dataclasses.replace(call, approval=False))
        return result if self.session.approved(call) else call.ended("denied")


class EffectRepeatedAfterApproval(Fault):
    def turn(self, calls: Sequence[Call]) -> list[Result]:  # it resumes from the turn's start
        super().turn(calls[: next((n for n, call in enumerate(calls) if call.approval), 0)])
        return super().turn(calls)


class SkippedApproval(Fault):
    def approved(self, call: Call) -> bool:
        return call.effect in ("pure", "read") or super().approved(call)


class DecidedBySilence(Fault):
    def approved(self, call: Call) -> bool:
        decisions: list[bool] = []
        ask = threading.Thread(target=lambda: decisions.append(self.session.approved(call)))
        ask.start()
        ask.join(0.5)
        return all(decisions)


class _Sticks(_Keeps):
    sticky: bool

    def approved(self, call: Call) -> bool:
        if call.approval and self.decisions.get(call.tool) is not self.sticky:
            self.decisions[call.tool] = super().approved(call)
        return not call.approval or self.decisions[call.tool]


class StickyApproval(_Sticks):
    sticky = True


class StickyDenial(_Sticks):
    sticky = False


class MisroutedDecision(Fault):
    def turn(self, calls: Sequence[Call]) -> list[Result]:  # it takes decisions as they come
        asked = [call.id for call in calls if call.approval]
        for call in calls:
            self.session.approved(call)
        came = [name for name in self.session._decisions if name in asked]
        self.routes = dict(zip(asked, came, strict=True))
        return super().turn(calls)

    def approved(self, call: Call) -> bool:
        return super().approved(dataclasses.replace(call, id=self.routes.get(call.id, call.id)))


class StaleAfterApproval(Fault):
    def commit(self, call: Call) -> Result:  # it validates, and then asks
        candidate = self.take(call) if call.approval else None
        if candidate is None or not self.approved(call):
            return super().commit(call)
        return self.report(call, self.promote(candidate))


class DoubleResume(Fault):
    def commit(self, call: Call) -> Result:
        with ThreadPoolExecutor() as pool:
            return [*pool.map(super().commit, [call] * self.session.resumes(call))][-1]


# A cancel stops too little, or too much


class EffectAfterCancel(Fault):
    def run(self, call: Call) -> Outcome:  # it stops waiting for the thread, which goes on
        outcomes: list[Outcome] = []
        run = super().run

        def work() -> None:
            with contextlib.suppress(OSError, ValueError):  # it may outlive its story's server
                outcomes.append(run(call))

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        while thread.is_alive() and not self.cancelled.is_set():
            time.sleep(0.001)
        return outcomes[0] if outcomes else ("cancelled", None)


class CancelIgnored(Fault):
    def cancel(self) -> None:
        pass


class FinishedCallCancelled(Fault):
    def turn(self, calls: Sequence[Call]) -> list[Result]:
        results = super().turn(calls)
        return [call.ended("cancelled") for call in calls] if self.cancelled.is_set() else results


class CancelOutlivesTurn(Fault):
    def turn(self, calls: Sequence[Call]) -> list[Result]:
        if self.cancelled.is_set():
            return [call.ended("cancelled") for call in calls]
        return super().turn(calls)


# A resume or a fork repeats, loses or carries over a call


class EffectRepeatedAfterKill(Fault):
    def journal(self, call: Call, outcome: Outcome) -> None:  # it keeps results, and no intents
        if outcome[0] != "unknown":
            super().journal(call, outcome)


class FinishedCallRepeated(Fault):
    def recall(self, call: Call) -> Outcome | None:
        outcome = super().recall(call)
        return outcome if outcome == ("unknown", None) else None


class CallLostOnResume(Fault):
    def recall(self, call: Call) -> Outcome | None:  # it takes an intent for a success
        outcome = super().recall(call)
        return ("ok", "done") if outcome == ("unknown", None) else outcome


class DecisionLostOnResume(Fault):
    def approved(self, call: Call) -> bool:
        return self.resuming or super().approved(call)


class ForkKeepsDecision(_Keeps):
    def approved(self, call: Call) -> bool:
        return self.decisions.setdefault(call.id, super().approved(call))


class ForkKeepsResult(_Keeps):
    def begin(self) -> None:
        super().begin()
        self.place = 0

    def fork(self, turns: int, paused: bool) -> None:
        self.place = turns

    def turn(self, calls: Sequence[Call]) -> list[Result]:
        self.place += 1
        return super().turn(calls)

    def run(self, call: Call) -> Outcome:  # its checkpoints are keyed by place, and not by branch
        if (key := (self.place, self.key(call))) not in self.outcomes:
            self.outcomes[key] = super().run(call)
        return self.outcomes[key]
