"""Running a Python tool, early or for real. Both executors trust this one copy."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from inorder_core._call import Call
from inorder_core._context import DirectContext
from inorder_core._controller import Controller
from inorder_core._journal import Intent, StoreJournal, Write, storable
from inorder_core._machine import commands as cmd
from inorder_core._machine import events as ev
from inorder_core._machine.state import NONE, Effect, Kind, Read, Record
from inorder_core._observation import Observation, unique_token
from inorder_core._paths import StrPath
from inorder_core._plain import NotPlain, private_copy, same
from inorder_core._promotion import Promotion
from inorder_core._recording import RecordingContext
from inorder_core._result import Result, explain, raised_at
from inorder_core._resuming import ResumingContext
from inorder_core._tool import Revision, Tool, UnknownTool
from inorder_core._world import World

_IN_STORE = (Kind.CONTENT, Kind.ABSENCE)


class Toolbox:
    """The Python tools of one executor, the world that they act on, and their journal."""

    def __init__(
        self, world: World, journal: StrPath | None = None, *, fsync: bool = False
    ) -> None:
        self.world = world
        self.has_journal = journal is not None
        self._journal = None if journal is None else StoreJournal(journal, fsync=fsync)
        self._revisions: dict[str, Revision] = {}
        self._numbers = itertools.count(1)

    def register(self, tool: Tool) -> None:
        """Add a tool, or replace the one of that name. Its old candidates then match no call."""
        self._revisions[tool.name] = Revision(tool, next(self._numbers))

    @property
    def tools(self) -> Mapping[str, Tool]:
        """The registered tools, by name."""
        return {name: revision.tool for name, revision in self._revisions.items()}

    def prepare(self, call: Call) -> "ToolCall":
        """Bind a call to the tool that is registered now. Raises UnknownTool."""
        if call.tool not in self._revisions:
            known = ", ".join(sorted(self._revisions)) or "none"
            raise UnknownTool(f"no tool is named {call.tool!r}. Registered tools: {known}")
        return ToolCall(self, call, self._revisions[call.tool])

    def clear(self) -> None:
        """Obey `Clear`."""
        if self._journal is not None:
            self._journal.clear()

    def recover(self, controller: Controller) -> Result | None:
        """Finish or report the call that a crash left in the journal, as the controller directs."""
        intent = None if self._journal is None else self._journal.load()
        if intent is None:
            return None
        store, call = self.world._store, controller.next_call
        writes, atomic = intent.writes or {}, intent.atomic and store.is_atomic
        if any(store.version(name) == version for name, version in intent.committing.items()):
            writes = {}
        targets = tuple(ev.Target(n, w.before, store.version(n)) for n, w in writes.items())
        commands = controller.send(ev.Recover(call, intent.writes is not None, targets, atomic))
        redo = next((each.writes for each in commands if isinstance(each, cmd.Promote)), ())
        promotion = Promotion(store, {name: writes[name] for name in redo}, atomic, self._mark)
        while controller.unanswered:
            event = promotion.step(call)
            self.world.check()
            if not isinstance(promotion.error, Exception | None):
                raise promotion.error  # The journal is kept, for the next attempt.
            commands = controller.send(event)
        answer = next(each for each in commands if isinstance(each, cmd.Answer))
        self.clear()
        reason = f"its outcome is {answer.outcome}"
        return Result(
            intent.call,
            answer.outcome,
            error=promotion.error,
            reason=reason,
            conflicts=answer.conflicts,
        )

    def close(self) -> None:
        """Close the journal."""
        if self._journal is not None:
            self._journal.close()

    def _record(self, intent: Intent) -> None:
        if self._journal is not None:
            self._journal.record(intent)

    def _mark(self, landed: Sequence[str], committing: Mapping[str, str]) -> None:
        if self._journal is not None:
            with contextlib.suppress(OSError, ValueError):  # Recovery would only be less sure.
                self._journal.mark(landed, committing)


class ToolCall:
    """A call and its tool. It comes from `Toolbox.prepare`."""

    def __init__(self, toolbox: Toolbox, call: Call, revision: Revision) -> None:
        self._toolbox, self._revision = toolbox, revision
        self._key = revision.key(call.args)
        self.call = call
        self.tool = revision.tool
        self.action = revision.action(self._key or unique_token())
        """What to name in `Issue` and `Draft`."""
        self.is_plain = self._key is not None
        """Whether its arguments can be compared. If not, no candidate matches it."""

    def changed(self) -> str | None:
        """Ask just before `Begin`. Given a reason, discard every candidate of this action.

        The controller knows only the key from when the call was issued, and would accept them.
        """
        if self._revision.key(self.call.args) != self._key:
            return "action check: its arguments changed after it was issued"
        return None

    def journal(self) -> None:
        """Obey a `Journal` that names no candidate. Raises OSError if it cannot."""
        self._toolbox._record(Intent(self.call))

    def early(self) -> "ToolRun":
        """A candidate, with its own copy of the arguments. Raises NotPlain if there is none."""
        return ToolRun(self)

    def real(self, intend: Callable[[], bool], resume: "ToolRun | None" = None) -> "RealRun":
        """Obey `Run`, or with its candidate `Resume`.

        `intend` is called before each effect. It sends `Intend`, and says whether to go on.
        """
        return RealRun(self, intend, resume)


class RealRun:
    """A tool's run on the store itself. Call `invoke`, await its value if need be, and `finish`."""

    def __init__(
        self, call: ToolCall, intend: Callable[[], bool], resume: "ToolRun | None"
    ) -> None:
        self._call, self._resume = call, resume
        self.strayed: ev.Failed | None = None
        """Once a resumed run has finished: if set, send this in place of `Ran`."""
        if resume is None:
            self._context = DirectContext(call._toolbox.world, intend, call.tool)
        else:
            self._context = resume._resumed(intend)

    def invoke(self) -> Any:
        """Call the tool."""
        return self._call._revision.invoke(self._context, self._call.call.args)

    def stop(self) -> None:
        """Obey `Stop`: let no further effect through."""
        self._context._close()

    def finish(self, value: Any, error: BaseException | None) -> Observation:
        """End its transaction, if it has one. Should the commit fail, that is the call's error."""
        context = self._context
        if self._resume and isinstance(context, ResumingContext) and context._replaying:
            self.strayed, value, error = self._resume._failed, None, self._resume.error
        try:
            context._finish(error)
        except BaseException as failure:
            value, error = None, failure
        return Observation(value, error)


class ToolRun:
    """A tool's early run, from `Launch` to `Promote`. Its reads are recorded, its writes held back.

    Call `start`, `depend` and `invoke`, await the value if need be, and then `finish`.
    """

    def __init__(self, call: ToolCall) -> None:
        self._call, self._toolbox, self._world = call, call._toolbox, call._toolbox.world
        self._args = private_copy(call.call.args)
        self._context: RecordingContext | None = None
        self._probed: list[str] = []
        self._promotion: Promotion | None = None
        self._unpromotable = "its writes could not be journalled"
        self._failed: ev.Failed | None = None
        self.call = Call(call.call.tool, self._args)
        self.record: Record | None = None
        self.observation = Observation()
        """Once it has finished, a copy that the tool cannot change."""

    def start(
        self, below: Mapping[int, "ToolRun"], escalate: Callable[[Effect, str], bool]
    ) -> None:
        """Obey `Launch`. `below` are the candidates of its basis.

        `escalate` is called before each new effect. It sends `Escalate`, and says whether the
        candidate is still live. An irreversible effect is stopped whatever it says.
        """
        layers = [(number, below[number]._started._writes) for number in sorted(below)]
        fits = storable if self._toolbox.has_journal else lambda value: True
        self._context = RecordingContext(self._world, layers, escalate, fits)

    def depend(self) -> None:
        """Take the versions of what the tool `needs`. A probe may block."""
        self._started._depend(self._call.tool)

    def invoke(self) -> Any:
        """Call the tool."""
        return self._call._revision.invoke(self._started, self._args)

    def stop(self) -> None:
        """Obey `Squash`: the tool's next access ends it."""
        if self._context is not None:
            self._context._close()

    def finish(self, value: Any, error: BaseException | None) -> Record:
        """The evidence for `Finish`, given what the tool returned or raised."""
        self.stop()
        observation = Observation(value, error)
        # A real run would have changed the caller's own arguments, which no reuse can do.
        intact = self._call._revision.key(self._args) == self._call.action.key
        try:
            self.observation = observation.private()
        except NotPlain:
            intact = False
        ended = not observation.cut_short
        self.record = self._started._record(observation, ended=ended, intact=intact)
        return self.record

    @property
    def reads(self) -> Sequence[Read]:
        """What it has read so far."""
        return list(self._context._reads) if self._context else ()

    @property
    def is_timed(self) -> bool:
        """Whether it has read the clock so far."""
        return self._context is not None and Effect.TIMED in self._context._effects

    @property
    def is_instant(self) -> bool:
        """Whether `probe` and `promote` are sure not to block."""
        local = (*_IN_STORE, Kind.LISTING)
        return self._world._store.in_memory and all(read.kind in local for read in self.reads)

    def staleness(self) -> str | None:
        """Why it is already sure to be rejected, if that can be seen without blocking."""
        store = self._world._store
        for read in self.reads if store.in_memory else ():
            local = read.kind in _IN_STORE and read.source == NONE
            if local and store.version(read.resource) != read.version:
                return _stale(read)
        return None

    def probe(self) -> Iterator[str]:
        """Obey `Probe`: the current version of each read, looked up when it is asked for."""
        probed = self._probed = []  # An earlier probe that is still going keeps its own list.
        reads, values = self.reads, self._started._values

        def look() -> Iterator[str]:
            for read, version in zip(reads, self._world._probe(reads), strict=True):
                if read.source != NONE and not self._world._store.in_memory:
                    # It saw the value before the store did, and a store may convert values.
                    stored = self._world._store.read(read.resource)[0]
                    if not same(stored, values[read.resource]):
                        version = unique_token()
                probed.append(version)
                yield version

        return look()

    def unprobed(self, error: BaseException) -> str:
        """The reason to discard it with, if its probe raised."""
        resource = self.reads[min(len(self._probed), len(self.reads) - 1)].resource
        return f"dependency check: the probe of `{resource}` raised {type(error).__name__}"

    def journal(self) -> None:
        """Obey a `Journal` that names this candidate. If it raises, `promote` writes nothing."""
        context, store = self._started, self._world._store
        validated = {
            read.resource: version
            for read, version in zip(self.reads, self._probed, strict=True)
            if read.kind in _IN_STORE
        }
        writes = {}
        for name, value in context._writes.items():
            try:
                writes[name] = Write(value, validated.get(name) or store.version(name))
            except Exception as error:  # The journal is not at fault, and nothing needs it now.
                self._unpromotable = raised_at(error, name)
                return
        self._toolbox._record(Intent(self.call, writes, store.is_atomic))
        self._promotion = Promotion(
            store,
            writes,
            store.is_atomic,
            self._toolbox._mark,
            reads=validated,
            seen=context._values,
            read_back=frozenset(context._read_back),
            trail=context._trail,
        )

    def promote(self, call: int) -> ev.Installed | ev.Clash | ev.Failed:
        """Obey `Promote`: send the event, and call it again for as long as the head promotes."""
        if self._promotion is None:
            return ev.Failed(call, "")
        event = self._promotion.step(call)
        if isinstance(event, ev.Failed):
            self._failed = attrs.evolve(event, resumable=False)
        return event

    @property
    def error(self) -> BaseException | None:
        """What the store raised while it was promoted."""
        return self._promotion.error if self._promotion else None

    def explain(self, squash: cmd.Squash) -> str:
        """Why it was squashed, in more words than the record has."""
        promotion, resource = self._promotion, squash.resource
        if squash.cause is cmd.Cause.REFUSED and promotion is None:
            return f"effect check: {self._unpromotable}"
        if squash.cause is cmd.Cause.REFUSED and promotion is not None:
            raised = raised_at(promotion.error, promotion.at)
            return f"effect check: {promotion.objection or raised}"
        if squash.cause is cmd.Cause.DEPENDENCY and promotion is not None:
            return f"dependency check: `{promotion.at}` changed before it could be written"
        if squash.cause is cmd.Cause.DEPENDENCY:
            for read, version in zip(self.reads, self._probed, strict=False):
                if read.resource == resource and version != read.version:
                    return _stale(read)
        if squash.cause is cmd.Cause.RECORD and self._started._gap:
            return f"record check: {self._started._gap}"
        return explain(squash, self.record)

    @property
    def _started(self) -> RecordingContext:
        assert self._context is not None, "it has not been started"
        return self._context

    def _resumed(self, intend: Callable[[], bool]) -> DirectContext:
        promotion = self._promotion
        assert promotion is not None
        assert promotion.error is not None
        landed = {name: promotion.writes[name].value for name in promotion.landed}
        early = self._started
        return ResumingContext(self._world, intend, early, landed, promotion.at, promotion.error)


def _stale(read: Read) -> str:
    return explain(cmd.Squash(NONE, cmd.Cause.DEPENDENCY, read.resource), Record("", (read,)))
