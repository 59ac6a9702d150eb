"""The sandbox of one workspace, as the executor sees it."""

import contextlib
import errno
import itertools
import math
import os
import platform
import shutil
import sys
import time
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from attrs import evolve

from inorder._sandbox import locks, policy, timing, validation
from inorder._sandbox.evidence import Limits, Promotion, Read, Validation
from inorder._sandbox.journal import Journal
from inorder._sandbox.promotion import Promoter
from inorder._sandbox.recovery import Orphan, find_orphans
from inorder._sandbox.run import Request, Run, Setting
from inorder._sandbox.scratch import Session, stores

HELPER = str(Path(__file__).with_name("inorder-helper"))
_LOCK_PATIENCE = 2.0
_UNADVISED = ("holders:", timing.ORDER, *locks.MODES)
"""Probing these takes long, or outsiders would notice it."""
_LEAST_SEARCH = 0.25
"""The CPU seconds that a search for later writes may take, however short the run was."""
_RETRIES_AT_ONCE = 3
_LONGEST_RETRY = 60.0
_SHORTAGES = tuple(
    map(os.strerror, (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.ENOSPC))
)
"""What a host runs out of for a while. Trying again costs little, since it fails at once."""


def platform_problem(helper: str = HELPER) -> str | None:
    if sys.platform != "linux" or platform.machine() != "x86_64":
        return (
            f"the sandbox needs Linux on x86-64, and this is {sys.platform} on {platform.machine()}"
        )
    if not os.access(helper, os.X_OK):
        return "the sandbox's helper was not built, which takes a C compiler at install time"
    return None


class Sandbox:
    """Its methods are for one thread, but `validate`, `stale` and `promote` may be given to others.

    Each run has a thread of its own.
    """

    never_reusable = staticmethod(policy.never_reusable)

    def __init__(
        self,
        workspace: str | os.PathLike[str],
        *,
        limits: Limits | None = None,
        fsync: bool = False,
        scratch: str | os.PathLike[str] | None = None,
        helper: str = HELPER,
        lease: float = math.inf,
        own_files: Collection[str] = (),
    ) -> None:
        """No time is kept that is older than the `lease`. `own_files` are the executor's logs."""
        self._lease, self._own_files = lease, own_files
        self.workspace = os.path.realpath(workspace)
        self._stores = stores(self.workspace, os.fspath(scratch) if scratch else None)
        self._fsync = fsync
        self._files = contextlib.ExitStack()
        self._open_session()
        bash = shutil.which("bash") or "bash"
        self._setting = Setting(self.workspace, helper, limits or Limits(), self.session, bash)
        self._numbers = itertools.count()
        self._runs: list[Run] = []
        self._closed = False
        self._problem: str | None = None
        self._failures, self._next_test = 0, 0.0
        self._promotions = 0
        """Odd while one is under way."""
        self._promotion_entry: int | None = None

    def _open_session(self) -> None:
        session = Session(self.workspace, self._stores)
        try:
            journal = Journal(f"{session.folder}/journal", self.workspace, self._fsync)
        except OSError:
            session.close()
            raise
        self._files.callback(session.close)
        self._files.callback(journal.close)
        self.session, self._journal = session, journal

    def _mend_session(self) -> None:
        if self._journal.is_lost:
            self._open_session()
            self.session.note_write()
            self._setting = evolve(self._setting, session=self.session)

    @property
    def unavailable(self) -> str | None:
        """Why commands cannot run early here. A fault may pass, so it is tested for again."""
        if time.monotonic() >= self._next_test:
            try:
                self._problem = self._self_test()
            except (OSError, RuntimeError) as error:  # no scratch folder, or no thread
                self._problem = str(error)
            if self._problem is None:
                self._next_test = math.inf
            elif not any(sign in self._problem for sign in (*_SHORTAGES, "is full", "new thread")):
                self._failures += 1
                if (beyond := self._failures - _RETRIES_AT_ONCE) > 0:
                    self._next_test = time.monotonic() + min(beyond**2, _LONGEST_RETRY)
        return self._problem

    def _self_test(self) -> str | None:
        if problem := platform_problem(self._setting.helper):
            return problem
        self._mend_session()
        env = {"PATH": os.environ.get("PATH", os.defpath)}
        request = Request("[ -d / ] && echo ready", "/", env, 0o022, background=False)
        run = self._start(evolve(self._setting, limits=Limits()), request, None, None)
        record = run.record
        run.discard()
        if record.reasons:
            return record.reasons[0]
        return None if record.stdout == b"ready\n" else f"its self-test gave {record.stderr!r}"

    def launch(
        self,
        command: str,
        *,
        cwd: str | os.PathLike[str],
        env: Mapping[str, str],
        umask: int,
        name: Hashable,
        parent: Run | None = None,
        background: bool = True,
        survey: bool = False,
    ) -> Run:
        """Start a command, on top of the writes of `parent` and its unpromoted ancestors.

        A survey goes on past barriers, as far as it safely can, to find them all.
        """
        if parent and not parent.future.done():
            raise ValueError("A run can be launched only on a parent that has finished.")
        if name is None:
            raise ValueError("A run needs a name: None stands for the real file system.")
        folder = os.path.join(self.workspace, cwd)
        request = Request(command, folder, dict(env), umask, background, survey)
        self._mend_session()
        return self._start(self._setting, request, name, parent)

    def _start(self, setting: Setting, request: Request, name: Hashable, parent: Run | None) -> Run:
        run = Run(setting, request, name, parent, f"{self.session.folder}/{next(self._numbers)}")
        run.thread.start()
        self._runs = [*(each for each in self._runs if each.thread.is_alive()), run]
        return run

    def exclusive(
        self, patience: float = _LOCK_PATIENCE
    ) -> contextlib.AbstractContextManager[bool]:
        """Keeps other executors from validating and promoting here. Gives whether it is held."""
        return self.session.exclusive(patience)

    def validate(
        self, run: Run, holding: contextlib.ExitStack | None = None, due: int | None = None
    ) -> Validation:
        """The file locks that it takes are held until `holding` is closed.

        `due` is when the call's turn came, by `time.time_ns`.
        """
        known = {}
        if moved := run.times.moved():
            known[timing.ORDER] = f"the time of {moved} was renewed as it landed"
        elif (run.times.compared or math.inf) < (due or time.time_ns()) // timing.SECOND:
            known[timing.ORDER] = "it compared an edit with a file of the same second"
        elif run.times.pinned is not None:
            seconds = max(_LEAST_SEARCH, run.record.duration)
            known[timing.ORDER] = self._landing(due).obstacle(run.times, seconds) or timing.KEPT
        with contextlib.ExitStack() as at_once:
            taken = locks.Locks()
            (holding or at_once).callback(taken.release)
            known.setdefault(timing.ORDER, timing.KEPT)
            tracers = [pid for each in self._runs if (pid := each.tracer) is not None]
            device = self.session.fine_device
            return validation.validate(run.record.reads, device, taken, known, tracers)

    def _landing(self, due: int | None) -> timing.Landing:
        return timing.Landing(self.workspace, self.session, self._own_files, due or time.time_ns())

    def _settle_times(self, run: Run, due: int | None) -> None:
        """A run that knows none of its times gets new ones, unless a descendant knows them."""
        times = run.times
        if times.pinned is not None or times.earliest is None:
            return
        if (viewers := run.dependants) and time.time_ns() - times.earliest < self._lease * 1e9:
            seconds = max(_LEAST_SEARCH, *(each.seconds for each in viewers))
            if not self._landing(due).obstacle(times, seconds):
                return
        times.renew(self.session)

    def stale(self, run: Run) -> str | None:
        """A resource that will fail the run's validation as things stand. It may be running."""
        before = self._promotions
        resource = None if before % 2 else self._stale(run, set())
        return resource if self._promotions == before else None  # half of one proves nothing

    def _stale(self, run: Run, checked: set[Run]) -> str | None:
        ancestors = {each.name: each for each in run.ancestors}
        waiting = any(each.installed is None for each in run.ancestors)
        if self._is_overtaken(run):
            return timing.ORDER
        probe = validation.Probe()
        for read in run.reads_so_far():
            if read.resource.startswith(_UNADVISED):
                continue
            current = probe.version(read.resource)
            source = ancestors.get(read.source)
            if source and source.installed is None:
                if source.discarded or (source not in checked and self._stale(source, checked)):
                    return read.resource
                checked.add(source)
            elif waiting and read.resource.startswith(("names:", "links:", "acl:")):
                continue
            elif current != _expected(read, ancestors):
                return read.resource
        return None

    def _is_overtaken(self, run: Run) -> bool:
        if not run.times.needs_keeping:
            return False
        waiting = [each.times for each in (*run.ancestors, run) if each.installed is None]
        needed = [t for t in waiting if t.pinned or not run.times.saw.keys().isdisjoint(t.own)]
        latest = self.session.latest_write
        return bool(run.times.moved()) or any((t.earliest or math.inf) <= latest for t in needed)

    def promote(self, run: Run, resources: Sequence[str], due: int | None = None) -> Promotion:
        """Land these writes of a validated run, which is used up even if that is refused.

        The journal holds the promotion until `end_promotion`.
        """
        record = run.record
        assert not record.reasons, "the core promotes no run with a flaw"
        assert not run.discarded, "the core promotes no squashed run"
        promoter = Promoter(run.layer, self.session, self._journal)
        with run.layer_lock:
            self._promotions += 1
            try:
                own = {write.resource: write for write in run.writes}
                writes = [own[resource] for resource in resources]
                ancestors = {each.name: each for each in run.ancestors}
                targets = {*resources, *("file:" + write.origin for write in writes)}
                expected = {
                    read.resource: _expected(read, ancestors)
                    for read in record.reads
                    if read.resource in targets
                }
                self._settle_times(run, due)
                promotion = promoter.promote(writes, expected) if writes else Promotion({})
                if not promotion.refused:
                    run.installed = promotion.installed
                    run.ancestors = []
                    session, times = self.session, run.times
                    session.latest_write = max(session.latest_write, times.latest)
                    session.latest_build = max(session.latest_build, times.built)
                    self._promotion_entry = promoter.entry
            finally:
                self._promotions += 1
                run.viewers = []
                run.discard()
        return promotion

    def end_promotion(self) -> None:
        entry, self._promotion_entry = self._promotion_entry, None
        if entry is not None:
            self._journal.end(entry)

    def begin_real(self, description: str) -> int:
        self._mend_session()
        return self._journal.begin(real=description)

    def end_real(self, token: int) -> None:
        self._journal.end(token)

    def orphans(self) -> Iterator[Orphan]:
        """The dead executors of this workspace. Raises JournalError at one that cannot be read."""
        return find_orphans(self.workspace, self._stores)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        for run in self._runs:
            run.discard()
        for run in self._runs:
            run.thread.join()
        self._files.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _expected(read: Read, ancestors: Mapping[Hashable, Run]) -> str:
    """What a target must still be as it is replaced. Only the core lets a promotion begin."""
    if read.source is None:
        return read.version
    return (ancestors[read.source].installed or {}).get(read.resource, "never installed")
