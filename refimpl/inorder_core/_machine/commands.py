"""What the controller tells a driver to do, in order."""

from enum import StrEnum, auto

from attrs import frozen

from inorder_core._machine.state import NONE


class Cause(StrEnum):
    """Why a candidate was squashed. The first three name a check that it failed."""

    DEPENDENCY = auto()
    RECORD = auto()
    EFFECT = auto()
    LINEAGE = auto()  # It rested on a squashed ancestor.
    GUESS = auto()  # It was built on a wrong predicted observation.
    ORDER = auto()  # An opaque read that an earlier call's write would follow.
    TIMEOUT = auto()
    UNCLAIMED = auto()  # Its call no longer needs it.
    DISCARDED = auto()
    REFUSED = auto()  # The store gave an error for one of its writes.


class Outcome(StrEnum):
    """How a call ended."""

    COMMITTED = auto()
    DENIED = auto()
    CANCELLED = auto()  # If it was running for real, it may be partly or wholly done.
    DROPPED = auto()  # Nothing was done: another's choice, or an atomic redo, did not hold.
    PARTIAL = auto()  # Some of its writes gave way to newer ones, or met an error.
    RECOVERED = auto()  # A crash took its observation, and all of its writes have landed.
    UNKNOWN = auto()  # A crash or an error hid whether it took effect. It is not tried again.


class Caveat(StrEnum):
    """A way in which a reused result promises less than an exact serial run."""

    LEASE = auto()  # It may have read the clock early, by no more than its lease.
    BY_VALUE = auto()  # Each read is current, but they may never have been current together.
    OVERLAP = auto()  # An opaque read, serial only if no outsider changed its inputs meanwhile.


@frozen
class Launch:
    """Start a candidate in isolation, on the writes of `basis`. A higher identifier lies on top."""

    candidate: int
    basis: frozenset[int]


@frozen
class Squash:
    """Stop a candidate and throw its work away. No later event may name it."""

    candidate: int
    cause: Cause
    resource: str = ""


@frozen
class Await:
    """The head waits for a running candidate. Send `Timeout` if that takes too long."""

    candidate: int


@frozen
class Probe:
    """Look up the current version of each of the candidate's reads, and send `Probed`."""

    candidate: int


@frozen
class Journal:
    """Store the intent to promote `candidate`, or with NONE to run for real, before going on.

    It takes the place of the call's earlier intent, if there is one, with no moment between them.
    """

    call: int
    candidate: int


@frozen
class Promote:
    """Make these writes in order, sending `Installed`, `Clash` or `Failed` of each.

    NONE redoes a journal's. A store that can make them all at once, or none, should.
    """

    candidate: int
    writes: tuple[str, ...]


@frozen
class Run:
    """Run the head for real, and send `Ran`."""

    call: int


@frozen
class Resume:
    """Turn a failed promotion into the real run that would have met the same error.

    The tool runs again on what `candidate` read, and changes nothing until it comes to the write
    that failed. That write gives it the store's error. From there on it runs for real, up to `Ran`.
    """

    call: int
    candidate: int


@frozen
class Stop:
    """End the real run, let it start no further effect, and send `Ran`."""

    call: int


@frozen
class Answer:
    """Tell the agent how its call ended. If `candidate` is set, that one's result was reused."""

    call: int
    outcome: Outcome
    observation: str = ""
    candidate: int = NONE
    caveats: frozenset[Caveat] = frozenset()
    conflicts: tuple[str, ...] = ()


@frozen
class Clear:
    """Remove the call's intent from the journal."""

    call: int


Command = Launch | Squash | Await | Probe | Journal | Promote | Run | Resume | Stop | Answer | Clear
