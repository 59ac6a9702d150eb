"""What the controller knows."""

from bisect import bisect_left
from enum import StrEnum, auto

from attrs import frozen

NONE = 0
"""In place of a call's or a candidate's identifier. Real ones are positive, and only grow."""


class Effect(StrEnum):
    """A class of things that a run touches. A run has a set, and every member's rule applies."""

    PURE = auto()
    READ = auto()
    BUFFERED = auto()
    EXTERNAL = auto()
    OPAQUE = auto()
    TIMED = auto()
    IRREVERSIBLE = auto()


class Kind(StrEnum):
    """What a dependency is on."""

    CONTENT = auto()
    ABSENCE = auto()
    LISTING = auto()
    OUTSIDE = auto()
    LOADED = auto()
    VALUE = auto()  # It has no version that never repeats, so its value stands in for one.


class Chooser(StrEnum):
    """Who chose a call. Any but the agent needs its mode switched on."""

    AGENT = auto()
    MACRO = auto()  # A mined pattern. It may take a candidate, and never runs for real.
    DRAFTER = auto()  # A weak model, unreviewed. It may only read.
    REVIEWER = auto()  # A weak model, with the strong model's word.


class Standing(StrEnum):
    HELD = auto()
    APPROVED = auto()
    DENIED = auto()
    CANCELLED = auto()
    DROPPED = auto()


class Stage(StrEnum):
    WAITING = auto()
    RUNNING = auto()
    DONE = auto()


class Phase(StrEnum):
    IDLE = auto()
    CHOOSING = auto()  # Only ever seen inside a step.
    AWAITING = auto()
    VALIDATING = auto()
    PROMOTING = auto()
    RUNNING = auto()


@frozen
class Action:
    """What a call or a candidate executes, with its tool's declarations."""

    key: str  # Stands for the tool, its revision, the typed arguments and a command's setting.
    effects: frozenset[Effect]
    lease: int = 0  # In the unit of `Begin.now` and `Record.started`.
    needs: frozenset[str] = frozenset()  # Operands that it cannot read from a parent's writes.
    makes: frozenset[str] = frozenset()  # Such operands that it produces, as a restart does.


@frozen
class Read:
    """One dependency. With a `source` it came from that ancestor's write, and has no version."""

    resource: str
    version: str
    source: int = NONE
    kind: Kind = Kind.CONTENT


@frozen
class Record:
    """The evidence from one early execution."""

    observation: str  # A token. Two are equal only if the observations are.
    reads: tuple[Read, ...] = ()
    writes: tuple[str, ...] = ()
    stranded: tuple[str, ...] = ()  # Writes that were not captured or cannot be promoted.
    complete: bool = True  # The trace has no gap.
    ended: bool = True  # The run was not cut short.
    intact: bool = True  # The observation is whole, and shared with nobody.
    started: int = 0
    failed: bool = False  # The observation is an error.


@frozen
class Guess:
    """The predicted observation of a call that has not been answered."""

    call: int
    observation: str


@frozen
class Binding:
    """The version that an ancestor's write installed."""

    source: int
    resource: str
    version: str


@frozen
class Candidate:
    id: int
    action: Action
    call: int  # The only call that may take it, or NONE if it was drafted.
    basis: frozenset[int]  # The uncommitted ancestors whose writes it runs on.
    guess: Guess | None
    effects: frozenset[Effect]
    stage: Stage = Stage.WAITING
    record: Record = Record("")  # Meaningful once it is done.
    bound: frozenset[Binding] = frozenset()


@frozen
class Entry:
    """An issued call in the reorder buffer."""

    id: int
    action: Action
    standing: Standing
    chooser: Chooser = Chooser.AGENT
    expects: str = ""  # If set, the observation that the next step was chosen on.


@frozen
class Head:
    """How far the first call in the buffer has come."""

    phase: Phase = Phase.IDLE
    since: int = 0  # When it reached the head.
    horizon: int = NONE  # The newest candidate at that time. Later drafts cannot hold it up.
    candidate: int = NONE
    at: int = 0  # How many reads are validated, or how many writes are dealt with.
    journalled: bool = False
    writes: tuple[str, ...] = ()
    installed: frozenset[Binding] = frozenset()
    conflicts: tuple[str, ...] = ()  # In a resumed run, the writes not known to have landed.
    by_value: bool = False  # Some read was validated by its value.
    atomic: bool = False  # The promotion that is recovered lands whole or not at all.


@frozen
class State:
    modes: frozenset[Chooser] = frozenset()
    buffer: tuple[Entry, ...] = ()  # In the order of issue, and so of identifiers.
    candidates: tuple[Candidate, ...] = ()  # Oldest first, so a parent precedes its children.
    head: Head = Head()
    last_call: int = NONE
    last_candidate: int = NONE

    def place(self, call: int) -> int:
        """How many calls in the buffer come before this one."""
        return bisect_left(self.buffer, call, key=lambda e: e.id)

    def entry(self, call: int) -> Entry | None:
        at = self.place(call)
        return self.buffer[at] if at < len(self.buffer) and self.buffer[at].id == call else None

    def candidate(self, candidate: int) -> Candidate | None:
        return next((c for c in self.candidates if c.id == candidate), None)
