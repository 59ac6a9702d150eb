"""Trying a mutant on the transitions that TLC and the unchanged core agreed on."""

import contextlib
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from types import CodeType, FrameType

from attrs import evolve

from inorder_core._machine.step import step
from proofs.failure import Failure
from proofs.link.walk import Trial, attempt
from proofs.mutation.mutants import Mutant

# Of this process's own CPU time, for a thousand steps that take a twentieth of a second.
_PATIENCE = 2.0
_BATCH = 1000


class Hunter:
    def __init__(self, trials: Iterable[Trial], transcripts_hold: Callable[[], bool]) -> None:
        self._transcripts_hold = transcripts_hold
        self._reaching = _by_function(_varied_first(trials))

    def kills(self, mutant: Mutant) -> bool:
        compile(mutant.source, mutant.name, "exec")  # Bad syntax would be no true kill.
        return self._fails(mutant, self._reaching[mutant.function.__code__])

    def control(self, mutants: Iterable[Mutant]) -> None:
        """Each function must survive being replaced by itself, or a kill would mean nothing."""
        for mutant in {mutant.function: mutant for mutant in mutants}.values():
            trials = self._reaching[mutant.function.__code__][:_BATCH]
            if self._fails(evolve(mutant, source=mutant.original), trials):
                raise Failure(f"the unchanged {mutant.function.__name__} counts as killed")

    def _fails(self, mutant: Mutant, trials: list[Trial]) -> bool:
        try:
            with mutant.in_place():
                return not (
                    _agrees(trials[:_BATCH]) and self._transcripts() and _agrees(trials[_BATCH:])
                )
        except Exception:  # It crashed or never ended.
            return True

    def _transcripts(self) -> bool:
        """Only they see the wording of a refusal, which the specification does not have."""
        with _time_limit():
            return self._transcripts_hold()


def _agrees(trials: list[Trial]) -> bool:
    for start in range(0, len(trials), _BATCH):
        batch = trials[start : start + _BATCH]
        with _time_limit():
            if any(attempt(step, t.state, t.event) != t.move for t in batch):
                return False
    return True


@contextlib.contextmanager
def _time_limit() -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _PATIENCE)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _varied_first(trials: Iterable[Trial]) -> list[Trial]:
    """One of each kind before a second of any, so that most mutants die within a few steps."""
    kinds: dict[object, list[Trial]] = defaultdict(list)
    for trial in trials:
        commands = trial.move and tuple(map(type, trial.move[1]))
        kinds[trial.event, trial.state.head.phase, commands].append(trial)
    return [trial for row in zip_longest(*kinds.values()) for trial in row if trial]


def _by_function(trials: list[Trial]) -> dict[CodeType, list[Trial]]:
    """A mutant can only show in a step that calls its function."""
    reaching: dict[CodeType, list[Trial]] = defaultdict(list)
    called: dict[int, CodeType] = {}

    def note(frame: FrameType, *_: object) -> None:
        called[id(frame.f_code)] = frame.f_code

    by_identity: dict[int, list[Trial]] = {}  # Hashing a code object is slow.
    for trial in trials:
        sys.settrace(note)
        attempt(step, trial.state, trial.event)
        sys.settrace(None)
        for identity, code in called.items():
            if identity not in by_identity:
                by_identity[identity] = reaching[code]
            by_identity[identity].append(trial)
        called.clear()
    return reaching
