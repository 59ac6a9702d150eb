"""Calls to Python functions."""

import asyncio
import concurrent.futures
import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from inorder._executor.invocation import Conclude, Invocation, is_async, post
from inorder._executor.work import Early, Ending, RealRun, Reporter, Work
from inorder_core import Call, Effect, MemoryStore, _journal
from inorder_core._context import DirectContext
from inorder_core._journal import Intent, StoreJournal, Write
from inorder_core._observation import Observation, unique_token
from inorder_core._recording import RecordingContext
from inorder_core._tool import Revision
from inorder_core._world import checked_version
from inorder_core.driver import (
    NONE,
    Action,
    Kind,
    NotPlain,
    Read,
    Record,
    World,
    explain,
    private_copy,
)
from inorder_core.driver import commands as cmd

Clear = Callable[[], None]
_IN_STORE = (Kind.CONTENT, Kind.ABSENCE)


@attrs.frozen
class Surroundings:
    """What the Python calls of one executor share."""

    world: World
    journal: StoreJournal | None
    note_intent: Callable[[str], Clear]
    """Without a journal of their own, it lets a crash be reported, though not repaired."""
    seconds: float
    """How long a candidate may run."""

    def record(self, intent: Intent) -> Clear:
        if self.journal is None:
            return self.note_intent(f"a call to {intent.call.tool}")
        self.journal.record(intent)
        return self.journal.clear


def _compared(value: Any, error: BaseException | None) -> Ending:
    return Ending(value, error, Observation(value, error).token)


def _uncompared(value: Any, error: BaseException | None) -> Ending:
    return Ending(value, error, unique_token())


def _irreversible(action: Action) -> str | None:
    if Effect.IRREVERSIBLE in action.effects:
        return "effect check: it is irreversible, as is every tool that declares nothing else"
    return None


class OpaqueEarly(Early):
    """An issued opaque read. It is the call's own run, begun beside the reads before it."""

    isolated = False
    _run: RealRun | None = None

    def launch(self, below: Sequence[Early], reporter: Reporter) -> None:
        def done(ending: Ending) -> None:
            self.ending, self.record = ending, Record(ending.token, started=self.started or 0)
            reporter.finished(self)

        self._run = self.work.run(lambda: False, done)

    def release(self) -> None:
        if self._run is not None:
            self._run.stop()
            self._run = None


class ToolWork(Work):
    """A call to a registered tool."""

    def __init__(self, call: Call, revision: Revision, around: Surroundings) -> None:
        self._key = revision.key(call.args)
        super().__init__(call, revision.action(self._key or unique_token()), call.tool)
        self.revision, self.around = revision, around

    def refresh(self) -> str | None:
        if self.revision.key(self.call.args) != self._key and not self._is_opaque():
            return "action check: its arguments changed after it was issued"
        return None

    def journal(self) -> Clear:
        return self.around.record(Intent(self.call))

    def invoke(
        self, function: Callable[[], Any], conclude: Conclude, done: Callable[[Ending], None]
    ) -> Invocation:
        return Invocation(
            function,
            blocking=not is_async(self.revision.tool.function),
            context=self.context,
            conclude=conclude,
            done=done,
            owner=self.around,
        )

    def run(self, intend: Callable[[], bool], done: Callable[[Ending], None]) -> RealRun:
        return _DirectRun(self, intend, done)

    def barrier(self) -> str | None:
        if self._key is None and not self._is_opaque():
            return _irreversible(self.action) or "action check: its arguments are not plain data"
        return _irreversible(self.action)

    def early(self) -> Early:
        return OpaqueEarly(self) if self._is_opaque() else ToolEarly(self)

    def _is_opaque(self) -> bool:
        tool = self.revision.tool
        return tool.effect == {Effect.OPAQUE} and not tool._takes_context


class _DirectRun:
    def __init__(
        self, work: ToolWork, intend: Callable[[], bool], done: Callable[[Ending], None]
    ) -> None:
        self._intend = intend
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._intended = False
        self._context = DirectContext(work.around.world, self._ask)
        function = functools.partial(work.revision.invoke, self._context, work.call.args)
        self._invocation = work.invoke(function, self._conclude, done)

    @property
    def interruptible(self) -> bool:
        return self._invocation.interruptible

    def stop(self) -> None:
        self._context._close()
        self._invocation.stop()

    def _conclude(self, value: Any, error: BaseException | None) -> Ending:
        self._context._close()
        return _compared(value, error)

    def _ask(self) -> bool:
        """Tell the core of the run's first effect, and wait for its word."""
        if not self._intended and threading.get_ident() == self._thread:
            self._intended = self._intend()
        elif not self._intended:
            reply: concurrent.futures.Future[bool] = concurrent.futures.Future()
            posted = post(self._loop, lambda: reply.set_result(self._intend()))
            self._intended = posted and reply.result()
        return self._intended


class _Context(RecordingContext):
    failed_fetch = ""

    def fetch(self, name: str) -> Any:
        try:
            return super().fetch(name)
        except Exception:
            self.failed_fetch = name
            raise


class ToolEarly(Early):
    """A candidate whose reads go through a recording context, and whose writes are buffered."""

    work: ToolWork

    def __init__(self, work: ToolWork) -> None:
        super().__init__(work)
        self._world = work.around.world
        try:
            self._args: Mapping[str, Any] | None = private_copy(work.call.args)
        except NotPlain:
            self._args = None
        self._context: _Context | None = None
        self._invocation: Invocation | None = None
        self._limit: asyncio.TimerHandle | None = None
        self._released = False
        self._probes = 0
        self._validated: dict[str, str] = {}
        self._writes: dict[str, Write] = {}

    def launch(self, below: Sequence[Early], reporter: Reporter) -> None:
        loop, around, revision = asyncio.get_running_loop(), self.work.around, self.work.revision
        if (args := self._args) is None:
            raise NotPlain("its arguments cannot be copied")

        def escalate(effect: Effect, resource: str) -> bool:
            # The context itself stops an irreversible effect, so the run need not wait for a reply.
            return post(loop, reporter.escalated, self, effect, resource) and not self._released

        layers = [
            (e.id, e._context._writes) for e in below if isinstance(e, ToolEarly) and e._context
        ]
        storable = _journal.storable if around.journal else lambda value: True
        self._context = context = _Context(self._world, layers, escalate, storable)

        def call() -> Any:
            context._depend(revision.tool)
            return revision.invoke(context, args)

        async def call_async() -> Any:
            if revision.tool.needs:  # A probe may block.
                await asyncio.to_thread(context._depend, revision.tool)
            return await revision.invoke(context, args)

        records: list[Record] = []

        def conclude(value: Any, error: BaseException | None) -> Ending:
            context._close()
            observation = Observation(value, error)
            ended = not observation.cut_short
            # A real run would have changed the caller's own arguments, which no reuse can do.
            intact = revision.key(args) == self.work.action.key
            try:
                observation = observation.private()
            except NotPlain:
                intact = False
            records.append(context._record(observation, ended=ended, intact=intact))
            return Ending(observation.value, observation.error, observation.token)

        def done(ending: Ending) -> None:
            if self._limit is not None:
                self._limit.cancel()
            self.ending, self.record = ending, records[0]
            if context.failed_fetch:
                self.flaw = f"record check: `{context.failed_fetch}` failed, or gave no version"
            reporter.finished(self)

        function = call_async if is_async(revision.tool.function) else call
        self._invocation = self.work.invoke(function, conclude, done)
        overrun = f"record check: the early run went beyond its limit of {around.seconds:g} s"
        self._limit = loop.call_later(around.seconds, reporter.discard, self, overrun)

    def release(self) -> None:
        self._released = True
        if self._context is not None:
            self._context._close()
        if self._invocation is not None:
            self._invocation.stop()
        if self._limit is not None:
            self._limit.cancel()
        self._context = self._invocation = self._limit = None

    def probe(self, head: Work, reporter: Reporter) -> None:
        assert self.record is not None
        reads = self.record.reads
        self._probes = number = self._probes + 1

        def done(ending: Ending) -> None:
            if number != self._probes:  # It looked for a call since cancelled, so too early.
                return
            if ending.error is not None:
                why = type(ending.error).__name__
                reporter.discard(self, f"dependency check: a probe of its reads raised {why}")
                return
            versions: list[str] = ending.value
            self._validated = {
                read.resource: version
                for read, version in zip(reads, versions, strict=True)
                if read.kind in _IN_STORE
            }
            reporter.probed(self, versions)

        if all(map(self._is_instant, reads)):
            done(Ending(list(self._world.probe(reads))))
        else:
            Invocation(
                lambda: list(self._world.probe(reads)),
                blocking=True,
                context=head.context,
                conclude=Ending,
                done=done,
            )

    def _is_instant(self, read: Read) -> bool:
        return type(self._world.store) is MemoryStore and read.kind in (*_IN_STORE, Kind.LISTING)

    def journal(self) -> Clear:
        assert self._context is not None
        store = self._world.store
        self._writes = {
            name: Write(value, self._validated.get(name) or checked_version(store.version(name)))
            for name, value in self._context._writes.items()
        }
        return self.work.around.record(Intent(self.work.call, self._writes))

    def promote(self) -> Iterator[tuple[str, ...] | None]:
        for resource, write in self._writes.items():
            version = _journal.install(self._world.store, resource, write)
            yield None if version is None else (version,)

    def reads(self) -> Sequence[Read]:
        return list(self._context._reads) if self._context else ()

    def is_timed(self) -> bool:
        return super().is_timed() or bool(self._context and Effect.TIMED in self._context._effects)

    def staleness(self) -> str | None:
        for read in self.reads():
            if read.kind in _IN_STORE and read.source == NONE and self._is_instant(read):
                squash = cmd.Squash(self.id, cmd.Cause.DEPENDENCY, read.resource)
                if self._world.store.version(read.resource) != read.version:
                    return explain(squash, Record("", (read,)))
        return None
