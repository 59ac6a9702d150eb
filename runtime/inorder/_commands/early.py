"""A command that runs early, in the sandbox."""

import asyncio
import contextlib
import contextvars
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from inorder._calls.results import Output, output_token
from inorder._commands import race, reasons
from inorder._commands.processes import Setting
from inorder._commands.workspace import Workspace
from inorder._executor.invocation import Invocation, post
from inorder._executor.work import Early, Ending, Promoted, Reporter, Work
from inorder._sandbox import Run, Sandbox, Validation, evidence
from inorder._sandbox.progress import Progress, crowding
from inorder._sandbox.timing import ORDER
from inorder_core import Effect
from inorder_core.driver import NONE, Kind, Read, Record
from inorder_core.driver import commands as cmd
from inorder_core.driver import events as ev

TIME_LIMIT = Read("the time limit", "kept")
"""A timeout is a dependency and no part of the action, so that a draft need not guess it."""

_CONTENDED = "another executor is changing the workspace"
_TIDY_SECONDS = 0.02
_LOCK_PATIENCE = 0.05  # Little, since another executor's real run may take any time.
# Beyond these, the work goes to a thread. Each stands for some milliseconds of the event loop.
_READS_ON_THE_LOOP = 1000
_WRITES_ON_THE_LOOP = 32
_BYTES_ON_THE_LOOP = 1 << 20
_ADVICE_ON_THE_LOOP = 4000
_REPORT_BYTES_PER_READ = 128

_KINDS = {
    **dict.fromkeys(("list", "names"), Kind.LISTING),
    **dict.fromkeys(("port", "fact", "interfaces"), Kind.VALUE),
}


class CommandEarly(Early):
    """A command in the sandbox."""

    def __init__(self, work: Work, space: Workspace, script: str, setting: Setting) -> None:
        super().__init__(work)
        assert space.box is not None
        self._space, self._script, self._setting = space, script, setting
        self._box: Sandbox = space.box
        self._reporter: Reporter | None = None
        self._checking = self._slept = False
        self._due: int | None = None
        self._obstacle = ""
        self._run: Run | None = None
        self._loaded: tuple[Read, ...] = ()
        self._timed = False
        self._hurried = Progress()
        self._spent = 0.0
        self._lock = contextlib.ExitStack()

    @property
    def findings(self) -> evidence.Record:
        """The sandbox's own record, from the run's end until its release."""
        assert self._run is not None
        return self._run.record

    def launch(self, below: Sequence[Early], reporter: Reporter) -> None:
        setting, loop, self._reporter = self._setting, asyncio.get_running_loop(), reporter
        if Setting.capture(setting.cwd, {}).inherited != setting.inherited:
            raise RuntimeError("this process's limits or identity changed")
        self._loaded = tuple(
            Read(name, self._space.world.loaded_version(name), kind=Kind.LOADED)
            for name in sorted(self.work.action.needs)
        )
        parents = [early._run for early in below if isinstance(early, CommandEarly)]
        self._run = self._box.launch(
            self._script,
            cwd=setting.cwd,
            env={os.fsdecode(name): os.fsdecode(value) for name, value in setting.env.items()},
            umask=setting.umask,
            name=self.id,
            parent=parents[-1] if parents else None,
            background=self.call == NONE,
        )

        def ended(future: Future[evidence.Record]) -> None:
            """In the run's thread, since this takes time for each read and each byte."""
            found = future.result()
            output = Output(found.stdout, found.stderr, found.exit_code)
            reads = tuple(map(_read, found.reads))
            post(loop, self._ended, found, output, output_token(output), reads, reporter)

        self._run.future.add_done_callback(ended)

    def _ended(
        self,
        found: evidence.Record,
        output: Output,
        token: str,
        reads: tuple[Read, ...],
        reporter: Reporter,
    ) -> None:
        if self._run is None:
            return
        self.ending = Ending(
            output, None, token, found.duration, found.cpu, overhead=found.overhead
        )
        self.memory = len(found.stdout) + len(found.stderr)
        self.flaw = reasons.flaw(found, self._space.path)
        self._timed, self._slept = found.clock != "exact", found.mostly_slept
        if self._timed:
            reporter.escalated(self, Effect.TIMED, "the clock")
        if found.barriers:
            reporter.escalated(self, Effect.IRREVERSIBLE, found.barriers[0])
        self.record = Record(
            self.ending.token,
            (TIME_LIMIT, *self._loaded, *reads),
            found.writes,
            found.unpromotable,
            complete=found.incomplete is None,
            ended=found.cut_short is None,
            started=self.started or 0,
        )
        reporter.finished(self)

    def release(self) -> None:
        self._lock.close()
        self._spent = self.cpu()
        run, self._run = self._run, None
        if run is not None and run.future.done() and run.installed is None:
            # Removing its files would compete with the real run that often follows.
            asyncio.get_running_loop().call_later(_TIDY_SECONDS, run.discard)
        elif run is not None:
            run.discard()

    def probe(self, head: Work, reporter: Reporter) -> None:
        run, record, box = self._run, self.record, self._box
        assert run is not None
        assert record is not None
        if self._slept and self._space.processes.has_background_jobs():
            reporter.discard(self, "effect check: it may have waited for a job in the background")
            return
        if self._timed and run.record.started < self._space.latest_kill:
            reporter.discard(self, "record check: an earlier call may have killed its processes")
            return
        self._due = head.due
        self.ending = race.against_real_run(self.ending, run.meter.progress, crowding())
        # What it holds is held until the promotion ends or the candidate is squashed.
        holding = contextlib.ExitStack()

        def validate(patience: float) -> Validation | None:
            if record.writes and not holding.enter_context(box.exclusive(patience)):
                return None
            return box.validate(run, holding, head.due)

        def report(validation: Validation | None, error: BaseException | None) -> None:
            self._lock.push(holding)
            if self._run is None:
                self._lock.close()
            elif validation is not None:
                limit = TIME_LIMIT.version if self.ending.seconds <= head.timeout else "exceeded"
                loaded = (self._space.world.loaded_version(read.resource) for read in self._loaded)
                versions = (limit, *loaded, *validation.versions)
                if record.reads[-1].resource == ORDER:
                    self._obstacle = versions[-1]
                reporter.probed(self, versions, bool(validation.by_value))
            else:
                why = f"its reads could not be checked ({error})" if error else _CONTENDED
                reporter.discard(self, f"dependency check: {why}")

        if len(record.reads) <= _READS_ON_THE_LOOP and not run.searches:
            with contextlib.ExitStack() as unless_kept:
                unless_kept.push(holding)
                if (validation := validate(0)) is not None:
                    unless_kept.pop_all()
                    report(validation, None)
                    return
        _in_thread(lambda: validate(_LOCK_PATIENCE), report)

    def journal(self) -> Callable[[], None]:
        """The entry names the staged files, so the promotion itself begins it."""
        return self._box.end_promotion

    def may_block(self) -> bool:
        run = self._run
        if run is None or run.discarded:  # It has landed, and only the telling is left.
            return False
        waits = run.layer_lock.locked() or self._space.fsync
        if waits or run.dependants or len(run.writes) > _WRITES_ON_THE_LOOP:
            return True
        return sum(w.status.st_size for w in run.writes if w.status) > _BYTES_ON_THE_LOOP

    def promote(self, call: int, writes: Sequence[str]) -> Iterator[Promoted]:
        assert self._run is not None
        promotion = self._box.promote(self._run, writes, self._due)
        if promotion.refused is not None:
            self.flaw = f"effect check: {reasons.local(promotion.refused, self._space.path)}"
            yield ev.Clash(call) if promotion.clashes else ev.Failed(call, "")
            return
        installed = promotion.installed
        # The core takes a first clash to mean that nothing landed, and runs the call again.
        assert writes[0] in installed, "a promotion went on after its first write failed"
        landed: list[str] = []
        for resource in writes:
            if resource in installed:
                landed.append(installed[resource])
                continue
            if landed:
                yield ev.Installed(call, tuple(landed))
                landed.clear()
            yield ev.Clash(call)
        if landed:
            yield ev.Installed(call, tuple(landed))

    def age(self, now: int) -> float:
        """It may have begun again."""
        return self._run.seconds if self._run else 0.0

    def hurry(self) -> None:
        if self._run is not None:
            self._run.hurry()
            self._hurried = self._run.meter.progress

    def is_losing(self, cpu: float | None) -> bool:
        meter = self._run.meter if self._run else None
        return meter is not None and race.is_losing(
            self._hurried, meter.progress, cpu, crowding(), outranked=meter.outranked
        )

    def cpu(self) -> float:
        progress = self._run.meter.progress if self._run else Progress()
        return self.ending.cpu or self._spent or progress.work + progress.tracing

    def reads(self) -> Sequence[Read]:
        if self.record is not None:
            return self.record.reads
        return [*map(_read, self._run.reads_so_far())] if self._run else ()

    def name(self, resource: str) -> str:
        return reasons.local(resource, self._space.path)

    def is_timed(self) -> bool:
        return self._timed or (self._run is not None and self._run.timed)

    def staleness(self) -> str | None:
        """A large run is checked in a thread, and discarded later if need be."""
        run, reporter = self._run, self._reporter
        if run is None or reporter is None or self._checking:
            return None
        size = len(self.record.reads) if self.record else run.report_size / _REPORT_BYTES_PER_READ
        if size <= _ADVICE_ON_THE_LOOP:
            return self._staleness(run)

        def checked(why: str | None, error: BaseException | None) -> None:
            self._checking = False
            if why and self._run is not None:
                self.outdated = True
                reporter.discard(self, why)

        self._checking = True
        _in_thread(lambda: self._staleness(run), checked)
        return None

    def _staleness(self, run: Run) -> str | None:
        if not run.future.done() and (found := run.doom()) and found.reasons:
            return reasons.flaw(found, self._space.path)
        resource = self._box.stale(run)
        return resource and reasons.changed(resource, None, self._space.path)

    def explain(self, squash: cmd.Squash) -> str:
        if self.flaw or squash.cause is not cmd.Cause.DEPENDENCY or self.record is None:
            return super().explain(squash)
        if squash.resource == TIME_LIMIT.resource:
            return "dependency check: the early run took longer than this call's timeout"
        if squash.resource == ORDER and self._obstacle:
            return reasons.local(f"{reasons.TIMES}: {self._obstacle}", self._space.path)
        read = next((r for r in self.record.reads if r.resource == squash.resource), None)
        if read is None or read.kind is Kind.LOADED:
            return super().explain(squash)
        return reasons.changed(squash.resource, read, self._space.path)


def _in_thread(
    function: Callable[[], Any], done: Callable[[Any, BaseException | None], None]
) -> None:
    Invocation(
        function,
        blocking=True,
        context=contextvars.Context(),
        conclude=Ending,
        done=lambda ending: done(ending.value, ending.error),
    )


def _read(found: evidence.Read) -> Read:
    assert isinstance(found.source, int | None)
    content = Kind.ABSENCE if found.version == "absent" else Kind.CONTENT
    kind = _KINDS.get(found.resource.partition(":")[0], content)
    return Read(found.resource, found.version, found.source or NONE, kind)
