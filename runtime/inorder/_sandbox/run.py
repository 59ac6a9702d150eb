"""One sandboxed execution, and the thread that sees it through from set-up to clean-up."""

import asyncio
import contextlib
import os
import select
import subprocess
import threading
import time
from collections.abc import Hashable, Iterator, Mapping
from concurrent.futures import Future

from attrs import evolve, frozen

from inorder._sandbox import descriptors, holders, machine, policy, timing, versions
from inorder._sandbox.assess import Assessment, file_reads, listing_reads, times_reads
from inorder._sandbox.complaints import limit_met
from inorder._sandbox.evidence import Limits, Read, Record
from inorder._sandbox.files import remove_tree
from inorder._sandbox.layer import Changes, Layer, LayerError, Write
from inorder._sandbox.layout import LayoutError, Mounts, overlay_roots
from inorder._sandbox.progress import Meter
from inorder._sandbox.scratch import Session
from inorder._sandbox.timing import SECOND, Lineage, Times
from inorder._sandbox.trace import Trace

_PROTOCOL = "4"
_BACKGROUND_NICENESS = 5
_MOST_SECONDS_WAITED = 4
_TICK = 10_000_000
"""By which the file system's clock can lag, in nanoseconds."""
_REPORT_LAG = 40_000_000
_STOP, _HURRY = 1, 1 << 32


@frozen
class Setting:
    """What all the runs of one sandbox share."""

    workspace: str
    helper: str
    limits: Limits
    session: Session
    bash: str
    """Found on this process's PATH, as for a real run, and not on the command's."""


@frozen
class Request:
    command: str
    cwd: str
    env: Mapping[str, str]
    umask: int
    background: bool
    survey: bool = False


class Run:
    def __init__(
        self, setting: Setting, request: Request, name: Hashable, parent: "Run | None", folder: str
    ) -> None:
        self.name = name
        self.future: Future[Record] = Future()
        self.future.set_running_or_notify_cancel()  # so that a cancelled waiter cannot cancel it
        self.layer = Layer(folder)
        self.meter = Meter()
        self.writes: list[Write] = []
        self.times = Times()
        self.viewers: list[Run] = []
        """The descendants that were given its writes."""
        self.installed: Mapping[str, str] | None = None
        """What promotion installed, once it has been promoted."""
        lineage = [*parent.ancestors, parent] if parent else []
        self.ancestors: list[Run] = [run for run in lineage if run.installed is None]
        self._setting, self._request = setting, request
        self._started = self._restarted = time.monotonic()
        self._sources: dict[str, Hashable] = {}
        self._lock = threading.Lock()
        self._report: int | None = None
        self._control: int | None = None
        self._orders = 0
        self._helper: subprocess.Popen[bytes] | None = None
        self._discarded = threading.Event()
        self._ordered = threading.Event()
        self._began = 0
        self._lineage = Lineage()
        self._may_start_again = not request.survey
        self._starts_again = self._looked = False
        self.layer_lock = threading.Lock()
        """Held while its writes are copied, promoted or removed."""
        self.thread = threading.Thread(target=self._live, name="inorder-run", daemon=True)

    async def finished(self) -> Record:
        return await asyncio.wrap_future(self.future)

    @property
    def record(self) -> Record:
        """Blocks until the run has finished."""
        return self.future.result()

    @property
    def discarded(self) -> bool:
        return self._discarded.is_set()

    @property
    def tracer(self) -> int | None:
        """The helper's process, until it has ended."""
        helper = self._helper
        return helper.pid if helper and helper.returncode is None else None

    @property
    def timed(self) -> bool:
        """Whether what it has done so far makes it depend on the clock."""
        if self.future.done():
            return self.record.clock != "exact"
        return self._verdict(self._trace_so_far()).clock != "exact"

    def _verdict(self, trace: Trace) -> policy.Verdict:
        request = self._request
        return policy.judge(
            request.command, request.env, trace.tagged("program"), trace.subjects("kernel")
        )

    def reads_so_far(self) -> tuple[Read, ...]:
        """While it runs, these lag by some tens of milliseconds, and are not all its reads."""
        if self.future.done():
            return self.record.reads
        trace = self._trace_so_far()
        if not trace.paths:
            return ()
        workspace, verdict = self._setting.workspace, self._verdict(trace)
        times, _ = times_reads(trace, self.layer, workspace, self._sources, verdict)
        return (*file_reads(trace, self._sources), *listing_reads(trace, self.layer), *times)

    def doom(self) -> Record | None:
        """If it is still going, a record of the flaws that it has already."""
        trace, request = self._trace_so_far(), self._request
        if not trace.paths:
            return None
        changes = Changes(self.layer, trace, self._setting.workspace, self._fresh())
        try:
            found = Assessment(request.command, request.env, changes, self._sources).doom()
            if not found.reasons and self._is_overtaken(changes):
                return evolve(found, incomplete=f"it knows times {timing.OVERTAKEN}")
        except (OSError, LayerError):  # its files are changing under us
            return None
        return found

    def _is_overtaken(self, changes: Changes) -> bool:
        """Whether it knows a time of its own, and wrote before an earlier call did."""
        if (latest := self._setting.session.latest_write) < self._began:
            return False
        times = timing.Unfinished.of(changes)
        return times.knows_own and any(mtime <= latest for mtime in times.files.values())

    def _fresh(self) -> range:
        return range(self._began, time.time_ns() + 1)

    def kill(self) -> None:
        self._order(_STOP)

    def hurry(self) -> None:
        """Give a background run its full share of the CPU, as far as an unprivileged user can."""
        self._order(_HURRY)
        if self._request.background and self._helper and not self.future.done():
            self.meter.restore_priority(self._helper.pid)

    def _order(self, order: int) -> None:
        with self._lock:
            self._orders |= order
            self._ordered.set()
            if self._control is not None:
                os.eventfd_write(self._control, order)

    def discard(self) -> None:
        self.kill()
        self._discarded.set()

    @property
    def searches(self) -> bool:
        """Whether validating it takes more than a look at each of its reads."""
        reads = self.record.reads
        return self.times.pinned is not None or any(
            r.resource.startswith("holders:") for r in reads
        )

    @property
    def dependants(self) -> list["Run"]:
        """The descendants that need its times to stay as they are, or may come to."""
        live = (run for run in self.viewers if not run.discarded)
        return [run for run in live if not run.future.done() or run.times.needs_keeping]

    @property
    def seconds(self) -> float:
        return self.record.duration if self.future.done() else time.monotonic() - self._restarted

    @property
    def report_size(self) -> int:
        with self._lock:
            return 0 if self._report is None else os.fstat(self._report).st_size

    def _trace_so_far(self) -> Trace:
        with self._lock:
            return Trace.parse(b"" if self._report is None else _contents(self._report))

    def _live(self) -> None:
        record = Record(self._started)
        try:
            record = self._execute(record)
        except (LayoutError, LayerError) as error:
            record = evolve(record, incomplete=str(error))
        except Exception as error:  # whatever went wrong, it costs only this candidate
            record = evolve(
                record, cut_short=f"the sandbox failed: {type(error).__name__}: {error}"
            )
        finally:
            self.future.set_result(evolve(record, duration=time.monotonic() - self._restarted))
        if self._helper:
            self._helper.wait()
        if not record.reasons:
            self._discarded.wait()
        with self.layer_lock:
            remove_tree(self.layer.folder)

    def _execute(self, record: Record) -> Record:
        request = self._request
        if (never := policy.never_reusable(request.command)) and not request.survey:
            return evolve(record, barriers=(never,), clock="never")
        if any(run.record.reasons for run in self.ancestors):
            return evolve(record, barriers=("the candidate before it cannot be reused",))
        first = self._attempt(record, mend=False)
        if not self._starts_again:
            return first
        # Its times cannot land as they are. In the next second they could.
        self._may_start_again = False
        if not self._sleep_past(self._began // SECOND) and not first.reasons:
            return first  # its call has come in the same second, as a real run would have
        if self._orders & _STOP:
            return evolve(record, cut_short="the run was stopped")
        if self._helper:
            self._helper.wait()
        remove_tree(self.layer.folder)
        self.layer, self.writes, self.times = Layer(self.layer.folder), [], Times()
        self._restarted = time.monotonic()
        return self._attempt(record, mend=True)

    def _sleep_past(self, second: int) -> bool:
        """Whether it was left to, and neither stopped nor hurried."""
        return not self._ordered.wait(
            min(1, ((second + 1) * SECOND + _TICK - time.time_ns()) / 1e9)
        )

    def _attempt(self, record: Record, mend: bool) -> Record:
        setting, request = self._setting, self._request
        self._prepare_layer(mend)
        self._began = setting.session.stamps(1).stop
        with descriptors.memory_file("stdout") as out, descriptors.memory_file("stderr") as err:
            trace = self._trace(out, err)
            if not trace.tagged("exit"):
                return _stopped(record, trace)
            [(code, microseconds)] = trace.tagged("exit")
            own, tracing = (int(each) / 1e6 for each in microseconds.split())
            record = evolve(
                record,
                stdout=_contents(out),
                stderr=_contents(err),
                exit_code=int(code),
                cpu=own + tracing,
                tracing=tracing,
                idle=int(trace.subjects("idle")[0]) / 1000,
            )
        if not setting.session.shares_our_clock(self._began):
            return evolve(record, cut_short="this process's clock is not the file system's")
        changes = Changes(self.layer, trace, setting.workspace, self._fresh())
        changes.collect()
        if changes.size > setting.limits.disk:
            reason = f"the files written passed their limit of {setting.limits.disk} bytes"
            return evolve(record, cut_short=reason)
        record = Assessment(request.command, request.env, changes, self._sources).complete(record)
        record = evolve(record, cut_short=limit_met(record, wrote=bool(trace.touched)))
        self.writes = changes.writes
        lineage = self._lineage
        self.times = times = Times.of(changes, request.command, record.clock != "exact", lineage)
        if record.reasons:
            return record
        if written := self._being_written(record, trace):
            return evolve(record, barriers=(f"it slept while another process had {written} open",))
        if not (times.needs_keeping or times.compared):
            return record
        too_soon = lineage.too_soon or (times.pinned and times.too_soon({}, lineage.built))
        self._starts_again |= self._may_start_again and bool(too_soon or times.compared)
        return evolve(record, reads=(*record.reads, Read(timing.ORDER, timing.KEPT)))

    def _being_written(self, record: Record, trace: Trace) -> str | None:
        """A file that it may have been giving a writer time to fill."""
        if not evolve(record, duration=time.monotonic() - self._restarted).mostly_slept:
            return None
        files = [
            path
            for path, version in trace.paths.items()
            if versions.identity_of(version) and self.layer.root_index(path) is not None
        ]
        return min(holders.held(files, writing=True), default=None)

    def _prepare_layer(self, mend: bool) -> None:
        self.layer.mounts = mounts = Mounts.read()
        self.layer.roots = overlay_roots(self._setting.workspace, self._request.env, mounts)
        self.layer.created = self._setting.session.stamps(1).start
        self.layer.create()
        for waits_left in reversed(range(_MOST_SECONDS_WAITED if mend else 1)):
            with self._ancestors_held():
                times = [run.times for run in self.ancestors]
                self._lineage = lineage = Lineage.arrange(times, self._setting.session, mend)
                if lineage.too_soon is None or not waits_left or self._ordered.is_set():
                    self._seed()
                    return
            self._sleep_past(lineage.too_soon)

    @contextlib.contextmanager
    def _ancestors_held(self) -> Iterator[None]:
        with contextlib.ExitStack() as locks:
            for run in self.ancestors:
                locks.enter_context(run.layer_lock)
            self.ancestors = [run for run in self.ancestors if run.installed is None]
            if any(run.discarded for run in self.ancestors):
                raise LayerError("the candidate before it cannot be reused")
            yield

    def _seed(self) -> None:
        self._sources = {w.resource: run.name for run in self.ancestors for w in run.writes}
        self.layer.removed = self._lineage.seconds
        self.layer.seed([write for run in self.ancestors for write in run.writes])
        for run in self.ancestors:
            run.viewers = [*(each for each in run.viewers if not each.discarded), self]

    def _trace(self, out: int, err: int) -> Trace:
        with descriptors.memory_file("config") as config, self._channels() as (report, control):
            with open(config, "wb", closefd=False) as stream:
                stream.write(self._configuration(out=out, err=err, control=control))
                stream.seek(0)
            complaints, theirs = descriptors.pipe()
            with descriptors.closing(complaints), open(complaints, "rb", closefd=False) as stream:
                with descriptors.closing(theirs), descriptors.no_fork:
                    self._helper = subprocess.Popen(
                        [self._setting.helper],
                        stdin=config,
                        stdout=report,
                        stderr=theirs,
                        pass_fds=(out, err, control),
                        cwd="/",
                        env={},
                        start_new_session=True,
                    )
                self._measure(self._helper.pid, complaints)
                complaint = stream.read().decode(errors="replace").strip()
            trace = Trace.parse(_contents(report))
        if complaint or not trace.tagged("end"):
            return Trace(notes={"failed": [(f"the helper died: {complaint or 'killed'}", "")]})
        return trace

    def _measure(self, helper: int, complaints: int) -> None:
        """Sample the helper until it ends or complains."""
        poll = select.poll()
        poll.register(complaints, select.POLLIN)
        while not poll.poll(1000 * self.meter.pause):
            self.meter.sample(helper)
            self._stop_if_too_soon()
            if self._request.background and self._orders & _HURRY:
                self.meter.restore_priority(helper)

    def _stop_if_too_soon(self) -> None:
        """Only its first second can be too soon, so one look after that saves the rest of it."""
        second = self._began // SECOND
        if not self._may_start_again or time.time_ns() < (second + 1) * SECOND + _REPORT_LAG:
            return
        if self._looked or self._ordered.is_set():
            return
        self._looked = True
        trace, workspace = self._trace_so_far(), self._setting.workspace
        with contextlib.suppress(OSError):
            times = timing.Unfinished.of(Changes(self.layer, trace, workspace, self._fresh()))
            inherited = self._lineage.too_soon and (times.knows_inherited or times.compares)
            follows_build = self._lineage.built // SECOND == second
            is_named = timing.named_in(self._request.command)
            self._starts_again = bool(inherited) or any(
                (follows_build and is_named(path))
                or timing.second_before(path, trace, self.layer, workspace) == second
                for path, mtime in times.files.items()
                if mtime // SECOND == second
                if times.knows_own or (times.compares and is_named(path))
            )
        if self._starts_again and self._control is not None:
            os.eventfd_write(self._control, _STOP)

    @contextlib.contextmanager
    def _channels(self) -> Iterator[tuple[int, int]]:
        with descriptors.memory_file("report") as report:
            with self._lock:
                self._report = report
                self._control = control = descriptors.own(os.eventfd(0))
                os.eventfd_write(control, self._orders)
            try:
                yield report, control
            finally:
                with self._lock:
                    self._report = self._control = None
                descriptors.close(control)

    def _configuration(self, **channels: int) -> bytes:
        setting, request, layer = self._setting, self._request, self.layer
        limits = setting.limits
        single = {
            **channels,
            "bash": setting.bash,
            "command": request.command,
            "cwd": request.cwd,
            "umask": request.umask,
            "nice": _BACKGROUND_NICENESS if request.background and not self._orders else 0,
            "workspace": setting.workspace,
            "scratch": setting.session.store,
            "layer": layer.folder,
            "survey": int(request.survey),
            "fine_device": setting.session.fine_device,
            "milliseconds": int(limits.seconds * 1000),
            "memory": limits.memory,
            "output": limits.output,
            "disk": limits.disk,
            "processes": limits.processes,
            "paths": limits.paths,
        }
        repeated = {
            "env": [f"{name}={value}" for name, value in request.env.items()],
            "programs": policy.PROGRAMS,
            "readable": machine.PATTERNS,
            "twins": [
                f"{twins.device} {twins.inode} {twins.links} {path}"
                for path, write in layer.inherited.items()
                if (twins := write.twins)
            ],
            "inherited": [
                *(("o" if path in layer.opaque else "e") + path for path in layer.inherited),
                *("t" + path for path in layer.stamped),
            ],
        }
        fields = [_PROTOCOL]
        for key, value in single.items():
            fields += key, str(value)
        for key, values in repeated.items():
            for value in values:
                fields += key, value
        for index, root in enumerate(layer.roots):
            fields += "root", root, layer.upper(index), layer.upper(index) + ".work"
        text = "\0".join([*fields, ""])
        if text.count("\0") != len(fields):
            raise LayerError("the command, its directory or its environment holds a NUL")
        return os.fsencode(text)


def _stopped(record: Record, trace: Trace) -> Record:
    barriers = trace.subjects("barrier")
    timely = any("whose purpose is the time" in barrier for barrier in barriers)
    return evolve(
        record,
        barriers=tuple(barriers),
        clock="never" if timely else "timed",
        incomplete=next(iter(trace.subjects("incomplete")), None),
        cut_short=next(iter(trace.subjects("cut") + trace.subjects("failed")), None),
    )


def _contents(fd: int) -> bytes:
    size, pieces = os.fstat(fd).st_size, list[bytes]()
    while (done := sum(map(len, pieces))) < size:
        pieces.append(os.pread(fd, size - done, done))
    return b"".join(pieces)
