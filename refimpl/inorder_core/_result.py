"""How a call ended, and why."""

from typing import Generic

import attrs

from inorder_core._call import Call, Value_co
from inorder_core._machine.checks import CLOCK
from inorder_core._machine.commands import Cause, Caveat, Outcome, Squash
from inorder_core._machine.state import Kind, Record

REUSED = "it ran early and passed every check"
NO_CANDIDATE = "action check: this call had not run early"


class NotCommitted(Exception):
    """A call has no observation, because it was denied, cancelled or lost in a crash."""


@attrs.frozen
class Result(Generic[Value_co]):
    """How a call ended."""

    call: Call[Value_co]
    outcome: Outcome
    value: Value_co = None  # type: ignore[assignment]
    """What the tool returned. It is None if the tool raised, or never ran."""
    error: BaseException | None = None
    """What the tool raised. That is an observation like any other: the call still commits.

    With another outcome, it is what kept the call from committing, such as the store's error.
    """
    reused: bool = False
    reason: str = ""
    """Why it was reused, or the check and the resource that made it run for real."""
    caveats: frozenset[Caveat] = frozenset()
    """Empty if the result is exact."""
    conflicts: tuple[str, ...] = ()
    """The resources where this call's write is not known to have landed."""

    def unwrap(self) -> Value_co:
        """Return what the tool returned, or raise what it raised."""
        if self.outcome is not Outcome.COMMITTED:
            where = f" at {', '.join(self.conflicts)}" if self.conflicts else ""
            message = f"the call to {self.call.tool} is {self.outcome}{where}"
            raise NotCommitted(message) from self.error
        if self.error is not None:
            raise self.error
        return self.value


_STALE = {
    Kind.ABSENCE: "`{}` was created after it was found absent",
    Kind.LISTING: "the listing of `{}` changed after it was read",
    Kind.LOADED: "`{}` was loaded again after it was used",
}
_OTHER_CAUSES = {
    Cause.LINEAGE: "dependency check: it ran on a candidate that was squashed",
    Cause.GUESS: "it was built on a wrong predicted observation",
    Cause.ORDER: "effect check: an earlier call wrote after this opaque read began",
    Cause.TIMEOUT: "the head stopped waiting for it",
    Cause.UNCLAIMED: "its call no longer needed it",
    Cause.DISCARDED: "its candidate was discarded",
}


def raised_at(error: BaseException | None, resource: str) -> str:
    return f"the store raised {type(error).__name__} at `{resource}`"


def explain(squash: Squash, record: Record | None) -> str:
    """A squash in words. `record` is the candidate's, if it had finished."""
    resource = squash.resource
    if squash.cause is Cause.DEPENDENCY and record is not None:
        return f"dependency check: {_staleness(resource, record)}"
    if squash.cause is Cause.RECORD and record is not None:
        if not record.complete:
            return "record check: the trace is incomplete"
        if not record.ended:
            return "record check: the early run was cut short"
        if not record.intact:
            return "record check: the observation is not intact and private"
        return "record check: it ended in an error that may have passed"
    if squash.cause is Cause.REFUSED:
        return f"effect check: the store refused the write to `{resource}`"
    if squash.cause is Cause.EFFECT:
        if record is not None and resource in record.stranded:
            return f"effect check: the write to `{resource}` cannot be promoted"
        if resource:
            return f"effect check: it reached for {resource}"
        if record is not None and record.writes:
            return "effect check: it writes, and only a drafter chose it"
        return "effect check: its class may not run early"
    return _OTHER_CAUSES.get(squash.cause, f"{squash.cause} check")


def _staleness(resource: str, record: Record) -> str:
    reads = [r for r in record.reads if r.resource == resource]
    if len({(r.kind, r.source) for r in reads}) > 1:  # The squash does not say which of them.
        return f"`{resource}` changed after it was read"
    read = next(iter(reads), None)
    if read is None and resource == CLOCK:
        return "it read the clock earlier than its lease allows"
    if read is None:
        return f"`{resource}` changed before it could be written"
    if read.source:
        return f"`{resource}` is not as the candidate before it wrote it"
    return _STALE.get(read.kind, "`{}` changed after it was read").format(resource or "/")
