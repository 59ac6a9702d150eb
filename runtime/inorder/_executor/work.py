"""What the driver needs of each sort of call, whether it runs for real or early."""

import abc
import contextvars
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from attrs import frozen

from inorder_core import Call, Effect
from inorder_core.driver import CLOCK, NANOSECONDS, NONE, Action, Read, Record, explain
from inorder_core.driver import commands as cmd
from inorder_core.driver import events as ev

Promoted = ev.Installed | ev.Clash | ev.Failed


@frozen
class Ending:
    """What one run gave."""

    value: Any = None
    error: BaseException | None = None
    token: str = ""
    seconds: float = 0.0
    cpu: float = 0.0
    cut_short: str = ""
    """Why a real run was ended or never started, if the driver did not ask for that."""
    overhead: float = 0.0
    """About how many of the seconds went on running it early."""
    strayed: ev.Failed | None = None
    """What to send in place of `Ran`, for a resumed run that did not repeat its early one."""


class RealRun(Protocol):
    @property
    def interruptible(self) -> bool:
        """Whether `stop` soon ends it. Nothing can end a thread."""

    def stop(self) -> None: ...


class Reporter(Protocol):
    """Where a candidate's evidence goes. What comes from a squashed one is ignored."""

    def escalated(self, early: "Early", effect: Effect, resource: str) -> None: ...
    def finished(self, early: "Early") -> None: ...
    def probed(self, early: "Early", versions: Sequence[str], by_value: bool = False) -> None: ...
    def discard(self, early: "Early", reason: str) -> None: ...


class Work(abc.ABC):
    """A call that is ready to be executed. Its methods are called on the event loop."""

    timeout = math.inf
    is_process = False
    opening: "Work | None" = None
    """Its first part: a call of its own just before it, which only a candidate may answer."""
    due: int | None = None
    """When its turn came, by `time.time_ns`."""
    declined = False
    """It came to a real run, and left that to somebody else."""

    def __init__(self, call: Call, action: Action, label: str) -> None:
        self.call = call
        self.action = action
        self.label = label
        """Names it in logs, so it holds neither arguments nor environment."""
        self.context = contextvars.copy_context()

    def refresh(self) -> str | None:
        """Catch up with what has happened since it was issued, and say if that changed the call."""
        return None

    def difference(self, other: "Work") -> str | None:
        """If `other` is nearly this call, the words for what sets it apart."""
        return None

    def objection(self, ending: Ending) -> str | None:
        """Why a candidate that ended so must not answer it, whatever the checks would find."""
        return None

    @abc.abstractmethod
    def journal(self) -> Callable[[], None]:
        """Store the intent to run for real, and return what clears it. May raise OSError."""

    @abc.abstractmethod
    def run(self, intend: Callable[[], bool], done: Callable[[Ending], None]) -> RealRun:
        """Start the real run. `done` is called later, once nothing more of it can land."""

    @abc.abstractmethod
    def barrier(self) -> str | None:
        """Why it is no use to run this call early, if that is known beforehand."""

    @abc.abstractmethod
    def early(self) -> "Early": ...


class Early(abc.ABC):
    """A live candidate."""

    isolated = True
    """If not, it is the call's own run, and starting again at the head would gain nothing."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.id = NONE
        self.call = NONE
        self.parent = NONE
        self.pinned = True
        """The agent or the user asked for it, so the scheduler leaves it alone."""
        self.born = 0
        """How many calls had been answered when it was drafted."""
        self.started: int | None = None
        self.ended: int | None = None
        self.record: Record | None = None
        self.ending = Ending()
        self.flaw = ""
        """Why it can never be reused, in more words than the record has."""
        self.outdated = False
        """It was squashed for what changed around it, so another run might do better."""
        self.memory = 0
        self.error: BaseException | None = None
        """What made its promotion fail."""

    @abc.abstractmethod
    def launch(self, below: Sequence["Early"], reporter: Reporter) -> None:
        """Start on the writes of `below`, lowest first. Report nothing before returning."""

    @abc.abstractmethod
    def release(self) -> None:
        """Stop, and give up all that it holds but its ending."""

    def age(self, now: int) -> float:
        """The seconds for which it has run."""
        return (now - (self.started or 0)) / NANOSECONDS

    def probe(self, head: Work, reporter: Reporter) -> None:
        """Report the current versions of its reads, now or later."""
        raise NotImplementedError("it has no reads")

    def journal(self) -> Callable[[], None]:
        """Store the intent to promote, and return what clears it. May raise."""
        return lambda: None

    def promote(self, call: int, writes: Sequence[str]) -> Iterator[Promoted]:
        """Make these writes in order. It is asked for more only while the head is promoting."""
        raise NotImplementedError("it has no writes")

    def may_block(self) -> bool:
        """Whether `promote` must be advanced off the event loop."""
        return False

    def resume(
        self, head: Work, intend: Callable[[], bool], done: Callable[[Ending], None]
    ) -> RealRun:
        """Like `head.run`, from the write at which its promotion failed."""
        raise NotImplementedError("it cannot be resumed")

    def staleness(self) -> str | None:
        """Why it is already sure to be rejected. None promises nothing."""
        return None

    def hurry(self) -> None:  # noqa: B027
        """Its call has come, so it no longer gives way to others."""

    def is_losing(self, cpu: float | None) -> bool:
        """Whether a real run would now end sooner. `cpu` is what the call's last run used."""
        return False

    def reads(self) -> Sequence[Read]:
        """What it is known to have read so far."""
        return ()

    def name(self, resource: str) -> str:
        """A resource as the agent knows it."""
        return resource

    def cpu(self) -> float:
        """The CPU seconds that it has used."""
        return self.ending.cpu

    def is_timed(self) -> bool:
        """Whether it is known to have read the clock."""
        return Effect.TIMED in self.work.action.effects

    def overdue(self, now: int) -> str | None:
        """Like `staleness`, for its lease."""
        late = self.started is not None and now - self.started > self.work.action.lease
        if late and self.is_timed():
            return explain(cmd.Squash(self.id, cmd.Cause.DEPENDENCY, CLOCK), Record(""))
        return None

    def explain(self, squash: cmd.Squash) -> str:
        return self.flaw or explain(squash, self.record)
