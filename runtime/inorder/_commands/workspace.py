"""What the commands of one executor share."""

import contextlib
import fcntl
import logging
import os
import time
from collections.abc import Callable

from inorder._calls.rules import Rules
from inorder._commands.processes import Processes, Setting
from inorder._sandbox import Limits, Sandbox
from inorder_core.driver import World

logger = logging.getLogger("inorder")

_SERIAL = "inorder: commands will run serially (%s). `inorder doctor` says how to fix that."
_PROMOTER_PATIENCE = 0.05
_RUNNER_PATIENCE = 2.0


class Workspace:
    """The sandbox, the keeper of real runs, and a lock shared with other executors.

    A promotion holds the lock alone and real runs share it. Otherwise one executor's real write
    could fall between another's validation and promotion, and be lost.
    """

    def __init__(
        self, path: str, world: World, rules: Rules, lease: int, limits: Limits, fsync: bool
    ) -> None:
        self.path, self.world, self.rules, self.lease = path, world, rules, lease
        self.processes = Processes()
        self.wrap: Callable[[str], str] = str
        self.box: Sandbox | None = None
        self._problem = ""
        self._noticed = False
        try:
            self.box = Sandbox(path, limits=limits, fsync=fsync)
        except OSError as error:
            self._problem = str(error)
        else:
            self._lock = os.open(os.path.dirname(self.box.session.folder), os.O_RDONLY)

    def unavailable(self) -> str | None:
        why = self.box.unavailable if self.box else self._problem
        if why and not self._noticed:
            self._noticed = True
            logger.warning(_SERIAL, why)
        return why

    def warm(self, *, drafting: bool) -> None:
        """Do now what would otherwise hold up the first call."""
        self.processes.warm(Setting.capture(self.path, {}))
        if drafting:
            self.unavailable()

    def exclusive(self) -> contextlib.AbstractContextManager[bool]:
        """Gives whether the lock is held. It waits little, since a real run may take any time."""
        assert self.box is not None
        return self.box.exclusive(_PROMOTER_PATIENCE)

    def note_intent(self, description: str) -> Callable[[], None]:
        """Journal a real run and share the lock, until what this returns is called."""
        if (box := self.box) is None:
            self.unavailable()
            return lambda: None
        token = box.begin_real(description)
        self._share()

        def clear() -> None:
            fcntl.flock(self._lock, fcntl.LOCK_UN)
            box.end_real(token)

        return clear

    def _share(self) -> None:
        deadline = time.monotonic() + _RUNNER_PATIENCE  # The holder may have been stopped.
        while time.monotonic() < deadline:
            try:
                fcntl.flock(self._lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return
            except BlockingIOError:
                time.sleep(0.001)

    def close(self) -> None:
        self.processes.close()
        if self.box is not None:
            os.close(self._lock)
            self.box.close()
