"""What the commands of one executor share."""

import contextlib
import functools
import logging
import math
import os
import time
from collections.abc import Callable, Collection

from inorder._calls.rules import Rules
from inorder._commands import output
from inorder._commands.looking import kills_by_name, only_looks
from inorder._commands.processes import Processes, Setting
from inorder._sandbox import Limits, Sandbox, scratch
from inorder_core.driver import NANOSECONDS, World

logger = logging.getLogger("inorder")

_SERIAL = "inorder: commands will run serially (%s). `inorder doctor` says how to fix that."
RUNNER_PATIENCE = 2.0
"""How long a real run waits for another executor's promotion, which may have been stopped."""


class Workspace:
    """The sandbox, the keeper of real runs, and a lock shared with other executors.

    A promotion holds the lock alone and real runs share it. Otherwise one executor's real write
    could fall between another's validation and promotion, and be lost.
    """

    def __init__(
        self,
        path: str,
        world: World,
        rules: Rules,
        lease: int,
        limits: Limits,
        fsync: bool,
        own_files: Collection[str],
    ) -> None:
        self.path, self.world, self.rules, self.lease = path, world, rules, lease
        self.processes = Processes(max(output.LIMIT, limits.output))
        self.wrap: Callable[[str], str] = str
        self.box: Sandbox | None = None
        self.latest_kill = -math.inf
        """When a real run last killed processes by their names, by `time.monotonic`."""
        self._problem = ""
        self._noticed = False
        self._limits, self.fsync, self._own_files = limits, fsync, own_files
        self._open_box()

    def _open_box(self) -> Sandbox | None:
        if self.box is None:
            try:
                self.box = Sandbox(
                    self.path,
                    limits=self._limits,
                    fsync=self.fsync,
                    lease=self.lease / NANOSECONDS,
                    own_files=self._own_files,
                )
            except OSError as error:
                self._problem = str(error)
        return self.box

    def unavailable(self) -> str | None:
        why = box.unavailable if (box := self._open_box()) else self._problem
        if why and not self._noticed:
            self._noticed = True
            logger.warning(_SERIAL, why)
        return why

    def warm(self, *, drafting: bool) -> None:
        """Do now what would otherwise hold up the first call."""
        self.processes.warm(Setting.capture(self.path, {}))
        if drafting:
            self.unavailable()

    def journal(self, description: str) -> Callable[[], None]:
        """Journal a real run, until what this returns is called."""
        if (box := self._open_box()) is None:
            self.unavailable()
            return lambda: None
        return functools.partial(box.end_real, box.begin_real(description))

    def note_command(self, command: str) -> None:
        if kills_by_name(command):
            self.latest_kill = time.monotonic()
        if not only_looks(command):
            self.note_write()

    def note_write(self) -> None:
        """A real run has ended that may have written, in the workspace or anywhere else."""
        if self.box is not None:
            self.box.session.note_write()

    def share(self, holding: contextlib.ExitStack) -> bool:
        """Share the lock until `holding` is closed, if that needs no wait."""
        if self.box is None:
            return True
        if (lock := self.box.session.share()) is not None:
            holding.callback(scratch.unlock, lock)
        return lock is not None or not os.path.isdir(self.box.session.folder)

    def note_intent(self, description: str | None) -> Callable[[], None]:
        """Journal a Python tool's run and share the lock, until what this returns is called."""
        holding = contextlib.ExitStack()
        if description is not None:  # Otherwise it has a journal of its own.
            holding.callback(self.journal(description))
        holding.callback(self.note_write)
        deadline = time.monotonic() + RUNNER_PATIENCE
        while not self.share(holding) and time.monotonic() < deadline:
            time.sleep(0.001)
        return holding.close

    def close(self) -> None:
        self.processes.close()
        if self.box is not None:
            self.box.close()
