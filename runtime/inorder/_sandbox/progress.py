"""How a run is getting on, as the kernel's scheduler tells it. Only costs and advice rest on it."""

import contextlib
import os
import time
from collections.abc import Iterator

from attrs import frozen

from inorder._sandbox.procfs import stat_of

_PAUSE_SECONDS = 0.1
_SAMPLING_SHARE = 0.01


@frozen
class Progress:
    """Seconds since the run began."""

    elapsed: float = 0.0
    work: float = 0.0
    """The command's own CPU time."""
    tracing: float = 0.0
    active: float = 0.0
    """The wall time in which it had a core or wanted one."""
    queued: float = 0.0
    """The part of that in which it had none."""


class Meter:
    """Samples the helper and its descendants. One thread drives it, and any may read it."""

    def __init__(self) -> None:
        self.progress = Progress()
        self.pause = _PAUSE_SECONDS
        """How long to wait before the next sample."""
        self.outranked = False
        """Its priority is below a real run's, and this user may not raise it."""
        self._began = time.monotonic()
        self._niceness = os.getpriority(os.PRIO_PROCESS, 0)
        self._tasks: dict[int, tuple[int, int]] = {}

    def sample(self, helper: int) -> None:
        before, last = time.thread_time(), self.progress
        cpu: dict[int, float] = {}
        tasks: dict[int, tuple[int, int]] = {}
        for process, task in _tasks(helper):
            with contextlib.suppress(OSError, ValueError):  # It has ended since it was listed.
                if process == task:
                    ticks = stat_of(process)[11:15]
                    cpu[process] = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
                ran, waited, _ = map(int, _read(f"/proc/{process}/task/{task}/schedstat").split())
                tasks[task] = ran, waited
        running, waiting = (
            sum(max(0, now[at] - self._tasks.get(task, (0, 0))[at]) for task, now in tasks.items())
            / 1e9
            for at in (0, 1)
        )
        elapsed = time.monotonic() - self._began
        active = min(elapsed - last.elapsed, running + waiting)
        self._tasks = tasks
        self.progress = Progress(
            elapsed,
            tracing=max(last.tracing, cpu.pop(helper, 0.0)),
            work=max(last.work, sum(cpu.values())),
            active=last.active + active,
            # A parallel build queues behind itself, and so would a real one.
            queued=last.queued + max(0.0, active - running),
        )
        self.pause = max(_PAUSE_SECONDS, (time.thread_time() - before) / _SAMPLING_SHARE)

    def restore_priority(self, helper: int) -> None:
        """Niceness belongs to each thread, and one that is being forked may be missed."""
        for _, task in _tasks(helper):
            try:
                if os.getpriority(os.PRIO_PROCESS, task) > self._niceness:
                    os.setpriority(os.PRIO_PROCESS, task, self._niceness)
            except PermissionError:
                self.outranked = True
                return
            except ProcessLookupError:
                continue


def crowding() -> float:
    """How many times longer a new process would take for its CPU work than on an idle machine."""
    try:
        runnable = int(_read("/proc/loadavg").split()[3].partition(b"/")[0])
    except (OSError, ValueError, IndexError):
        return 1.0
    others = runnable - 1  # This thread is among them, and stands for the new process.
    return max(1.0, others / (os.cpu_count() or 1))


def _tasks(root: int) -> Iterator[tuple[int, int]]:
    processes = [root]
    for process in processes:
        with contextlib.suppress(OSError):
            for task in os.listdir(f"/proc/{process}/task"):
                yield process, int(task)
                processes += map(int, _read(f"/proc/{process}/task/{task}/children").split())


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(1 << 16)
