"""The blocking convenience over the executor."""

import os
import threading
import weakref
from collections.abc import Iterable, Mapping
from typing import Any, Self

from inorder._api.bridge import Bridge
from inorder._api.executor import Executor
from inorder._api.options import LEASE
from inorder._calls.interface import Drafter
from inorder._calls.results import CommandResult, Recovery, StrPath
from inorder_core import Call, Result


class Shell:
    """An `Executor` with an event loop of its own, for code that is not async.

    Any thread may use it. `options` are those of `Executor`.
    """

    recovered: tuple[Recovery, ...]
    """The calls that were under way when an earlier executor died. Each is logged as a warning."""

    def __init__(
        self,
        workspace: StrPath | None,
        drafter: Drafter | None = None,
        clock_lease: float = LEASE,
        **options: Any,
    ) -> None:
        self._executor = Executor(workspace, drafter=drafter, clock_lease=clock_lease, **options)
        self._bridge = Bridge()
        self._close = weakref.finalize(self, _close, self._executor, self._bridge, os.getpid())
        self._bridge.call(self._executor.__aenter__)
        self.recovered = self._executor.recovered

    def run(
        self,
        command: str,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        """Run `bash -c command`. `cwd` is relative to the workspace, and `env` adds to our own."""
        return self._bridge.call(self._executor.run, command, cwd, env, timeout)

    def run_batch(self, commands: Iterable[Call | str]) -> list[CommandResult]:
        """Run one turn's commands side by side, with the results of a serial run."""
        return self._bridge.call(self._executor.run_batch, commands)

    def call(self, call: Call | str) -> Result:
        """Make one call to any tool."""
        return self.call_batch([call])[0]

    def call_batch(self, calls: Iterable[Call | str]) -> list[Result]:
        """Like `run_batch`, for calls to any tools."""
        return self._bridge.call(self._executor.call_batch, calls)

    def speculate(self, *calls: Call | str) -> None:
        """Start a chain of guesses, each on the writes of the one before, and return at once."""
        self._bridge.call(self._executor.speculate, *calls)

    def settle(self, timeout: float | None = None) -> bool:
        """Wait until no candidate is running. False if `timeout` seconds pass first."""
        return self._bridge.call(self._executor.settle, timeout)

    def close(self) -> None:
        """Cancel every unanswered call, end every run, and remove the scratch folders."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _stream(self, call: Call | str) -> None:
        self._bridge.call(self._executor._stream, call)


def _close(executor: Executor, bridge: Bridge, owner: int) -> None:
    if os.getpid() != owner:
        return  # A forked child must leave its parent's runs and folders alone.
    if bridge.is_current():  # The garbage collector may run in any thread.
        threading.Thread(target=_close, args=(executor, bridge, owner)).start()
        return
    try:
        bridge.call(executor.aclose)
    finally:
        bridge.close()
