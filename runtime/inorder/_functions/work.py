"""Calls to Python functions: the core runs them, and this gives each run a thread or a task."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs

from inorder._executor.invocation import Conclude, Invocation, is_async, post
from inorder._executor.work import Early, Ending, Promoted, RealRun, Reporter, Work
from inorder_core import Call, Effect
from inorder_core.driver import NotPlain, Read, Record, Toolbox, ToolRun
from inorder_core.driver import commands as cmd
from inorder_core.driver import events as ev

Clear = Callable[[], None]


@attrs.frozen
class Surroundings:
    """What the Python calls of one executor share."""

    toolbox: Toolbox
    note_intent: Callable[[str | None], Clear]
    """Tells the workspace of a run. With a description, a crash is reported, but not repaired."""
    seconds: float
    """How long a candidate may run."""

    def journalled(self, call: Call) -> Clear:
        if not self.toolbox.has_journal:
            return self.note_intent(f"a call to {call.tool}")
        clears = contextlib.ExitStack()
        clears.callback(self.note_intent(None))
        clears.callback(self.toolbox.clear)
        return clears.close


class ToolWork(Work):
    """A call to a registered tool."""

    def __init__(self, call: Call, around: Surroundings) -> None:
        self.bound, self.around = around.toolbox.prepare(call), around
        super().__init__(call, self.bound.action, call.tool)

    def refresh(self) -> str | None:
        return None if self._is_opaque() else self.bound.changed()

    def journal(self) -> Clear:
        self.bound.journal()
        return self.around.journalled(self.call)

    def invoke(
        self, function: Callable[[], Any], conclude: Conclude, done: Callable[[Ending], None]
    ) -> Invocation:
        return Invocation(
            function,
            blocking=not is_async(self.bound.tool.function),
            context=self.context,
            conclude=conclude,
            done=done,
            owner=self.around,
        )

    def run(self, intend: Callable[[], bool], done: Callable[[Ending], None]) -> RealRun:
        return _DirectRun(self, intend, done)

    def barrier(self) -> str | None:
        if Effect.IRREVERSIBLE in self.action.effects:
            return "effect check: it is irreversible, as is every tool that declares nothing else"
        if not self.bound.is_plain and not self._is_opaque():
            return "action check: its arguments are not plain data"
        return None

    def early(self) -> Early:
        return OpaqueEarly(self) if self._is_opaque() else ToolEarly(self)

    def _is_opaque(self) -> bool:
        return self.bound.tool.effect == {Effect.OPAQUE} and not self.bound.tool.takes_context


class _DirectRun:
    def __init__(
        self,
        work: ToolWork,
        intend: Callable[[], bool],
        done: Callable[[Ending], None],
        resume: ToolRun | None = None,
    ) -> None:
        self._intend = intend
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._intended = False
        self._run = work.bound.real(self._ask, resume)
        self._invocation = work.invoke(self._run.invoke, self._conclude, done)

    @property
    def interruptible(self) -> bool:
        return self._invocation.interruptible

    def stop(self) -> None:
        self._run.stop()
        self._invocation.stop()

    def _conclude(self, value: Any, error: BaseException | None) -> Ending:
        seen = self._run.finish(value, error)
        return Ending(seen.value, seen.error, seen.token, strayed=self._run.strayed)

    def _ask(self) -> bool:
        """Tell the core of the run's first effect, and wait for its word."""
        if not self._intended and threading.get_ident() == self._thread:
            self._intended = self._intend()
        elif not self._intended:
            reply: concurrent.futures.Future[bool] = concurrent.futures.Future()
            posted = post(self._loop, lambda: reply.set_result(self._intend()))
            self._intended = posted and reply.result()
        return self._intended


class OpaqueEarly(Early):
    """An issued opaque read. It is the call's own run, begun beside the reads before it."""

    isolated = False
    _run: RealRun | None = None

    def launch(self, below: Sequence[Early], reporter: Reporter) -> None:
        def done(ending: Ending) -> None:
            failed = ending.error is not None
            self.ending = ending
            self.record = Record(ending.token, started=self.started or 0, failed=failed)
            reporter.finished(self)

        self._run = self.work.run(lambda: False, done)

    def release(self) -> None:
        if self._run is not None:
            self._run.stop()
            self._run = None


class ToolEarly(Early):
    """A candidate whose reads go through a recording context, and whose writes are buffered."""

    work: ToolWork

    def __init__(self, work: ToolWork) -> None:
        super().__init__(work)
        try:
            self._copied: ToolRun | None = work.bound.early()
        except NotPlain:
            self._copied = None
        self._invocation: Invocation | None = None
        self._limit: asyncio.TimerHandle | None = None
        self._released = False
        self._probes = 0

    @property
    def _run(self) -> ToolRun:
        if self._copied is None:
            raise NotPlain("its arguments cannot be copied")
        return self._copied

    def launch(self, below: Sequence[Early], reporter: Reporter) -> None:
        loop, run, tool = asyncio.get_running_loop(), self._run, self.work.bound.tool

        def escalate(effect: Effect, resource: str) -> bool:
            # The context itself stops an irreversible effect, so the run need not wait for a reply.
            return post(loop, reporter.escalated, self, effect, resource) and not self._released

        def call() -> Any:
            run.depend()
            return run.invoke()

        async def call_async() -> Any:
            if tool.needs:  # A probe may block.
                await asyncio.to_thread(run.depend)
            else:
                run.depend()
            return await run.invoke()

        def conclude(value: Any, error: BaseException | None) -> Ending:
            token = run.finish(value, error).observation
            return Ending(run.observation.value, run.observation.error, token)

        def done(ending: Ending) -> None:
            if self._limit is not None:
                self._limit.cancel()
            self.ending, self.record = ending, run.record
            reporter.finished(self)

        run.start({each.id: each._run for each in below if isinstance(each, ToolEarly)}, escalate)
        function = call_async if is_async(tool.function) else call
        self._invocation = self.work.invoke(function, conclude, done)
        seconds = self.work.around.seconds
        overrun = f"record check: the early run went beyond its limit of {seconds:g} s"
        self._limit = loop.call_later(seconds, reporter.discard, self, overrun)

    def release(self) -> None:
        self._released = True
        if self._copied is not None:
            self._copied.stop()
        if self._invocation is not None:
            self._invocation.stop()
        if self._limit is not None:
            self._limit.cancel()
        self._invocation = self._limit = None

    def probe(self, head: Work, reporter: Reporter) -> None:
        self._probes = number = self._probes + 1
        versions = self._run.probe()

        def done(ending: Ending) -> None:
            if number != self._probes:  # It looked for a call since cancelled, so too early.
                return
            if ending.error is not None:
                reporter.discard(self, self._run.unprobed(ending.error))
            else:
                reporter.probed(self, ending.value)

        if self._run.is_instant:
            done(Ending(list(versions)))
        else:
            Invocation(
                lambda: list(versions),
                blocking=True,
                context=head.context,
                conclude=Ending,
                done=done,
            )

    def journal(self) -> Clear:
        self._run.journal()
        return self.work.around.journalled(self.work.call)

    def promote(self, call: int, writes: Sequence[str]) -> Iterator[Promoted]:
        """Writes that land in a row make one event, as each costs a step and perhaps a thread."""
        landed: list[str] = []
        left = len(writes)
        while left:
            event = self._run.promote(call)
            if isinstance(event, ev.Installed):
                landed += event.versions
                left -= len(event.versions)
                continue
            if landed:
                yield ev.Installed(call, tuple(landed))
            self.error, landed, left = self._run.error, [], left - 1
            yield event
        yield ev.Installed(call, tuple(landed))

    def may_block(self) -> bool:
        return not self._run.is_instant

    def resume(
        self, head: Work, intend: Callable[[], bool], done: Callable[[Ending], None]
    ) -> RealRun:
        assert isinstance(head, ToolWork)
        return _DirectRun(head, intend, done, self._run)

    def reads(self) -> Sequence[Read]:
        return self._copied.reads if self._copied else ()

    def is_timed(self) -> bool:
        return super().is_timed() or bool(self._copied and self._copied.is_timed)

    def staleness(self) -> str | None:
        return self._copied.staleness() if self._copied else None

    def explain(self, squash: cmd.Squash) -> str:
        return self.flaw or self._run.explain(squash) if self._copied else super().explain(squash)
