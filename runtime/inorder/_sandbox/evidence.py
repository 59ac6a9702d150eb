"""What the sandbox hands to the executor. It is evidence only: the core decides."""

from collections.abc import Hashable, Mapping
from typing import Literal

from attrs import field, frozen

Clock = Literal["exact", "timed", "never"]

_DELAY_PER_TRACER_SECOND = 1.6
_LEAST_WAIT = 0.2


@frozen
class Limits:
    """What one candidate may use. A candidate that goes beyond a limit is cut short."""

    seconds: float = 600.0
    memory: int = 4 << 30
    output: int = 256 << 20
    disk: int = 2 << 30
    processes: int = 512
    paths: int = 1_000_000


@frozen
class Read:
    """One dependency. With a source, the version to expect is the one that source installs."""

    resource: str
    version: str
    source: Hashable | None = None


@frozen
class Record:
    """The outcome of one run. It can be reused only if `reasons` is empty."""

    started: float
    """By `time.monotonic`, from before the first process existed."""
    duration: float = 0.0
    cpu: float = 0.0
    tracing: float = 0.0
    """The part of `cpu` that the tracer used."""
    idle: float = 0.0
    """About how many seconds all its processes slept."""
    stdout: bytes = field(default=b"", repr=False)
    stderr: bytes = field(default=b"", repr=False)
    exit_code: int = -9
    """As `subprocess` gives it: minus the signal's number if one ended the shell."""
    reads: tuple[Read, ...] = field(default=(), repr=False)
    writes: tuple[str, ...] = ()
    unpromotable: tuple[str, ...] = ()
    """Each is "RESOURCE: why"."""
    incomplete: str | None = None
    """Why the trace may not hold all that the run saw."""
    cut_short: str | None = None
    barriers: tuple[str, ...] = ()
    clock: Clock = "timed"
    """A run that is "never" reusable also has a barrier that says why."""
    sought_terminal: bool = False
    """It found none, so it can stand only for a real run that would have none."""

    @property
    def overhead(self) -> float:
        """About how much sooner a real run would have ended. `bench.tracing` checks the factor."""
        return min(self.duration, _DELAY_PER_TRACER_SECOND * self.tracing)

    @property
    def mostly_slept(self) -> bool:
        """The time for which it queued for a core does not count."""
        return self.idle >= max(_LEAST_WAIT, min(self.duration, self.idle + self.cpu) / 4)

    @property
    def reasons(self) -> tuple[str, ...]:
        flaws = (*self.barriers, self.cut_short, self.incomplete, *self.unpromotable)
        return tuple(flaw for flaw in flaws if flaw)


@frozen
class Validation:
    versions: tuple[str, ...]
    """The current version of each of the record's reads, in their order."""
    by_value: frozenset[str] = frozenset()
    """The resources compared by value alone, which forfeits Snapshot."""


@frozen
class Promotion:
    installed: Mapping[str, str]
    """For each write that landed, the version that the write itself installed."""
    clashes: tuple[str, ...] = ()
    """The resources left as they were, because someone else changed them or the write failed."""
    refused: str | None = None
    """Why nothing at all was written. The call can still run for real."""


@frozen
class PendingWrite:
    """A journalled write of a dead executor that has not provably landed."""

    resource: str
    before: str
    now: str
