"""The sandbox of one workspace, as the executor sees it."""

import contextlib
import functools
import itertools
import os
import platform
import shutil
import sys
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Self

from attrs import evolve

from inorder._sandbox import locks, policy, validation
from inorder._sandbox.evidence import Limits, Promotion, Read, Validation
from inorder._sandbox.journal import Journal
from inorder._sandbox.promotion import Promoter
from inorder._sandbox.recovery import Orphan, find_orphans
from inorder._sandbox.run import Request, Run, Setting
from inorder._sandbox.scratch import Session, stores

HELPER = str(Path(__file__).with_name("inorder-helper"))
_LOCK_PATIENCE = 2.0


def platform_problem(helper: str = HELPER) -> str | None:
    if sys.platform != "linux" or platform.machine() != "x86_64":
        return (
            f"the sandbox needs Linux on x86-64, and this is {sys.platform} on {platform.machine()}"
        )
    if not os.access(helper, os.X_OK):
        return "the sandbox's helper was not built, which takes a C compiler at install time"
    return None


class Sandbox:
    """Its methods are for one thread at a time. Each run has a thread of its own."""

    never_reusable = staticmethod(policy.never_reusable)

    def __init__(
        self,
        workspace: str | os.PathLike[str],
        *,
        limits: Limits | None = None,
        fsync: bool = False,
        scratch: str | os.PathLike[str] | None = None,
        helper: str = HELPER,
    ) -> None:
        self.workspace = os.path.realpath(workspace)
        self._stores = stores(self.workspace, os.fspath(scratch) if scratch else None)
        self.session = Session(self.workspace, self._stores)
        try:
            self._journal = Journal(f"{self.session.folder}/journal", self.workspace, fsync)
        except OSError:
            self.session.close()
            raise
        bash = shutil.which("bash") or "bash"
        self._setting = Setting(self.workspace, helper, limits or Limits(), self.session, bash)
        self._numbers = itertools.count()
        self._runs: list[Run] = []
        self._holding: contextlib.ExitStack | None = None
        self._closed = False

    @functools.cached_property
    def unavailable(self) -> str | None:
        """Why commands cannot run early here. A real run in the sandbox finds that out."""
        if problem := platform_problem(self._setting.helper):
            return problem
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
        return self._start(self._setting, request, name, parent)

    def _start(self, setting: Setting, request: Request, name: Hashable, parent: Run | None) -> Run:
        run = Run(setting, request, name, parent, f"{self.session.folder}/{next(self._numbers)}")
        run.thread.start()
        self._runs = [*(each for each in self._runs if each.thread.is_alive()), run]
        return run

    @contextlib.contextmanager
    def exclusive(self, patience: float = _LOCK_PATIENCE) -> Iterator[bool]:
        """Keeps other executors from validating and promoting here. Gives whether it is held.

        The file locks that a validation takes meanwhile are held until it ends.
        """
        with self.session.exclusive(patience) as held, contextlib.ExitStack() as holding:
            outer, self._holding = self._holding, holding
            try:
                yield held
            finally:
                self._holding = outer

    def validate(self, run: Run) -> Validation:
        with contextlib.ExitStack() as at_once:
            taken = locks.Locks()
            (self._holding or at_once).callback(taken.release)
            return validation.validate(run.record.reads, self.session.fine_device, taken)

    def stale(self, run: Run) -> str | None:
        """A resource that will fail the run's validation as things stand. It may be running."""
        return self._stale(run, set())

    def _stale(self, run: Run, checked: set[Run]) -> str | None:
        ancestors = {each.name: each for each in run.ancestors}
        waiting = any(each.installed is None for each in run.ancestors)
        probe = validation.Probe()
        for read in run.reads_so_far():
            if read.resource.startswith(("holders:", *locks.MODES)):  # outsiders would notice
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

    def is_current(self, run: Run) -> bool:
        return self.stale(run) is None

    def promote(self, run: Run) -> Promotion:
        """Land a validated run's writes. The run is used up, even if this is refused."""
        record = run.record
        if record.reasons or run.discarded:
            return Promotion({}, (), record.reasons[0] if record.reasons else "it was discarded")
        promotion = Promotion({})
        try:
            if run.writes:
                ancestors = {each.name: each for each in run.ancestors}
                targets = {*record.writes, *("file:" + write.origin for write in run.writes)}
                expected = {
                    read.resource: _expected(read, ancestors)
                    for read in record.reads
                    if read.resource in targets
                }
                run.await_copiers()
                promoter = Promoter(run.layer, self.session, self._journal)
                promotion = promoter.promote(run.writes, expected)
            if not promotion.refused:
                run.installed = promotion.installed
                run.ancestors = []
        finally:
            run.discard()
        return promotion

    def begin_real(self, description: str) -> int:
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
        self._journal.close()
        self.session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _expected(read: Read, ancestors: Mapping[Hashable, Run]) -> str:
    if read.source is None:
        return read.version
    return (ancestors[read.source].installed or {}).get(read.resource, "never installed")
