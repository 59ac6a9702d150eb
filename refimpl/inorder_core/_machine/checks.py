"""The rules: what may run early, the four checks, and what a squash takes with it."""

from inorder_core._machine.commands import Cause, Caveat
from inorder_core._machine.events import Target
from inorder_core._machine.state import (
    NONE,
    Binding,
    Candidate,
    Chooser,
    Effect,
    Entry,
    Head,
    Kind,
    Phase,
    Read,
    Stage,
    Standing,
    State,
)

CLOCK = "the clock"


def may_write(effects: frozenset[Effect]) -> bool:
    return Effect.BUFFERED in effects or Effect.IRREVERSIBLE in effects


def is_barrier(c: Candidate) -> bool:
    """Whether the effects seen so far forbid this candidate to go on."""
    # Nothing records an opaque read, so it is safe only if `may_launch` knew of it and ordered it.
    ordered = Effect.OPAQUE in c.action.effects and c.call != NONE and not c.basis
    return Effect.IRREVERSIBLE in c.effects or (Effect.OPAQUE in c.effects and not ordered)


def may_launch(s: State, c: Candidate) -> bool:
    """Whether all of a waiting candidate's operands are ready."""
    if any(p.id in c.basis and p.stage is not Stage.DONE for p in s.candidates):
        return False
    if s.head.phase is Phase.PROMOTING and s.head.candidate in c.basis:
        return False
    opaque = Effect.OPAQUE in c.effects
    if opaque and s.head.journalled:
        return False
    for e in s.buffer if opaque or c.action.needs else ():  # No other waits for any call.
        if opaque and e.standing is not Standing.APPROVED:
            return False
        if e.id == c.call:
            break
        if e.action.makes & c.action.needs or (opaque and may_write(e.action.effects)):
            return False
    return True


def may_run(e: Entry) -> bool:
    """Whether whoever chose this call has the authority to run it for real."""
    if e.chooser is Chooser.DRAFTER:
        return not may_write(e.action.effects)
    return e.chooser is not Chooser.MACRO


def action_check(e: Entry, c: Candidate) -> bool:
    return c.action == e.action and c.call in (NONE, e.id)


def record_check(c: Candidate) -> bool:
    # No version shows whether an error of the run's own I/O has passed since.
    own_io = Effect.EXTERNAL in c.effects or Effect.OPAQUE in c.effects or bool(c.action.needs)
    may_have_passed = c.record.failed and own_io
    return c.record.complete and c.record.ended and c.record.intact and not may_have_passed


def effect_check(e: Entry, c: Candidate) -> bool:
    unauthorised = e.chooser is Chooser.DRAFTER and bool(c.record.writes)
    return not (is_barrier(c) or c.record.stranded or unauthorised)


def lease_check(c: Candidate, since: int) -> bool:
    """The dependency check on the clock, for a call that reached the head at `since`."""
    return Effect.TIMED not in c.effects or since - c.record.started <= c.action.lease


def dependency_check(c: Candidate, read: Read, version: str) -> bool:
    """Whether one read is current, given the version that its resource has now."""
    if read.source == NONE:
        return version == read.version
    return Binding(read.source, read.resource, version) in c.bound


def guessed(s: State) -> frozenset[int]:
    """The candidates whose guess is not known to be right. Their descendants came of it too."""
    return frozenset(c.id for c in s.candidates if c.guess is not None)


def may_take(s: State, c: Candidate) -> bool:
    """Whether the head may consider this candidate. It never looks at the observation."""
    if c.stage is Stage.WAITING or c.id > s.head.horizon or not action_check(s.buffer[0], c):
        return False
    return not guessed(s) & (c.basis | {c.id})


def objection(s: State, c: Candidate) -> tuple[Cause, str] | None:
    """The check, and the resource, on which a finished candidate fails without any probe."""
    if not record_check(c):
        return Cause.RECORD, ""
    if not effect_check(s.buffer[0], c):
        return Cause.EFFECT, next(iter(c.record.stranded), "")
    if not lease_check(c, s.head.since):
        return Cause.DEPENDENCY, CLOCK
    return None


def caveats(c: Candidate, head: Head) -> frozenset[Caveat]:
    applies = {
        Caveat.LEASE: Effect.TIMED in c.effects and c.record.started < head.since,
        Caveat.BY_VALUE: head.by_value or any(read.kind is Kind.VALUE for read in c.record.reads),
        Caveat.OVERLAP: Effect.OPAQUE in c.effects,
    }
    return frozenset(caveat for caveat, holds in applies.items() if holds)


def may_resume(e: Entry, c: Candidate, head: Head) -> bool:
    """Whether a failed promotion may go on as a real run, whose answer has to be exact."""
    exact = not head.conflicts and not caveats(c, head)
    return exact and e.standing is Standing.APPROVED and may_run(e)


def rests_on(c: Candidate, lost: frozenset[int], on_guess: frozenset[int]) -> bool:
    """Whether `c` goes with the lost candidates.

    A finished candidate that read nothing of theirs outlives them, unless one of them was built on
    a guess, which nothing could then confirm.
    """
    below = c.basis & lost
    if not below:
        return False
    if c.stage is not Stage.DONE or below & on_guess:
        return True
    return any(read.source in below for read in c.record.reads)


def may_redo(target: Target) -> bool:
    return target.now == target.before
