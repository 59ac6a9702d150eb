"""Whether anything that a client's plain run started is still running.

The watcher is not its parent, so it goes by when a process began, and errs towards yes.
"""

import contextlib
import math
import os
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import attrs

_REMEMBERED = 1024


@attrs.frozen
class _Process:
    pid: int
    parent: int
    group: int
    began: int
    """In ticks since the machine started."""


@attrs.define
class PlainRun:
    client: _Process
    reapers: frozenset[int]
    """Those that may inherit its orphans."""
    ended: float = math.inf

    def end(self) -> None:
        self.ended = time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK")

    def may_have_started(self, process: _Process) -> bool:
        is_kin = process.group == self.client.group or process.parent in self.reapers
        return is_kin and self.client.began <= process.began <= self.ended


class Jobs:
    def __init__(self) -> None:
        self._runs: deque[PlainRun] = deque(maxlen=_REMEMBERED)

    def begin(self, pid: int) -> PlainRun | None:
        """None if the client has gone."""
        if not (line := list(_lineage(pid))):
            return None
        self._runs.append(PlainRun(line[0], frozenset([1, *(each.pid for each in line[2:])])))
        return self._runs[-1]

    def any_besides(self, client: int) -> bool:
        asking = {each.pid for each in _lineage(client)}
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return any(
            not _is_an_early_run(process)
            for process in filter(None, map(_process, pids))
            if process.pid not in asking
            if any(run.may_have_started(process) for run in self._runs)
        )


def _is_an_early_run(process: _Process) -> bool:
    return any(each.pid == os.getpid() for each in _lineage(process.pid))


def _lineage(pid: int) -> Iterator[_Process]:
    while process := _process(pid):
        yield process
        pid = process.parent


def _process(pid: int) -> _Process | None:
    """None unless it is alive."""
    with contextlib.suppress(OSError, IndexError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        if fields[0] != b"Z":
            return _Process(pid, int(fields[1]), int(fields[2]), int(fields[19]))
    return None
