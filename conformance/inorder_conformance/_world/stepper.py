"""Stop a runtime between two system calls, as no gate in a tool can while its writes are landing.

It needs Linux and leave to use ptrace on the judge's own descendants. Without either, it never
stops anything. Processes that the runtime starts from then on are left alone.
"""

import contextlib
import ctypes
import os
import signal
import struct
import sys
import threading
from collections.abc import Callable, Iterator

_SYSCALL, _SEIZE, _INTERRUPT, _GET_SYSCALL_INFO = 24, 0x4206, 0x4207, 0x420E
_MARK_SYSCALLS, _FOLLOW_THREADS = 1, 8
_OWN_TRACEES = 0x40000000 | 0x20000000  # __WALL and __WNOTHREAD
_AT_SYSCALL = signal.SIGTRAP | 0x80
_INFO = struct.Struct("B31xQQ8xQ16x")  # whether it is an entry, and three of the arguments
_ENTRY = 1
_LONGEST_PATH = 4096

Moment = Callable[[Iterator[bytes]], bool]
"""Asked before and after each system call. Before one, it gets the paths that it may name."""


def changed(path: str) -> Moment:
    """The first moment at which the path holds something else than it does now."""

    def look() -> object:
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns
        return None

    before = look()
    return lambda _: look() != before


def named(path: str, times: int) -> Moment:
    """Just before the path is named for that many times, in full or by its last part."""
    spellings = {os.fsencode(path), os.fsencode(os.path.basename(path))}

    def reached(paths: Iterator[bytes]) -> bool:
        nonlocal times
        times -= not spellings.isdisjoint(paths)
        return times == 0

    return reached


class Stepper:
    """Follows every descendant of `keeper` from now until `release`."""

    def __init__(self, keeper: int, moment: Moment) -> None:
        self._moment: Moment | None = moment
        self._processes = _descendants(keeper)
        self._stopped, self._go = threading.Event(), threading.Semaphore(0)
        following = threading.Event()
        # Only the thread that traces can wait for a tracee, and its end lets them all go.
        threading.Thread(target=self._follow, args=(following,), daemon=True).start()
        following.wait()

    @property
    def has_stopped(self) -> bool:
        return self._stopped.is_set()

    def go_on(self, moment: Moment | None) -> None:
        self._moment = moment
        if self.has_stopped or moment is None:
            self._stopped.clear()
            self._go.release()

    def release(self) -> None:
        self.go_on(None)

    def kill(self) -> None:
        """End the processes where they stand."""
        for process in self._processes if self.has_stopped else ():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        self.release()

    def _follow(self, following: threading.Event) -> None:
        try:
            for task in (task for process in self._processes for task in _tasks(process)):
                if _ptrace(_SEIZE, task, 0, _MARK_SYSCALLS | _FOLLOW_THREADS) == 0:
                    _ptrace(_INTERRUPT, task, 0, 0)
        finally:
            following.set()
        with contextlib.suppress(ChildProcessError):
            while self._processes and self._moment is not None:
                self._step(*os.waitpid(-1, _OWN_TRACEES))

    def _step(self, task: int, status: int) -> None:
        if not os.WIFSTOPPED(status):
            return
        number = os.WSTOPSIG(status)
        if number == _AT_SYSCALL and (moment := self._moment) and moment(_paths(task)):
            self._stopped.set()
            self._go.acquire()
        is_signal = number != _AT_SYSCALL and not status >> 16
        _ptrace(_SYSCALL, task, 0, number if is_signal else 0)


def _ptrace(*arguments: int) -> int:
    return int(_LIBC.ptrace(*map(ctypes.c_long, arguments)))


_LIBC = ctypes.CDLL(None)


def _paths(task: int) -> Iterator[bytes]:
    """A path is the first, second or fourth argument. Anything else gives some text or none."""
    info = ctypes.create_string_buffer(_INFO.size)
    _ptrace(_GET_SYSCALL_INFO, task, _INFO.size, ctypes.addressof(info))
    stop, *addresses = _INFO.unpack(info.raw)
    for address in addresses if stop == _ENTRY else ():
        if address > _LONGEST_PATH:
            with (
                contextlib.suppress(OSError, OverflowError),
                open(f"/proc/{task}/mem", "rb") as file,
            ):
                yield os.pread(file.fileno(), _LONGEST_PATH, address).partition(b"\0")[0]


def _tasks(process: int) -> list[int]:
    with contextlib.suppress(OSError):
        return list(map(int, os.listdir(f"/proc/{process}/task")))
    return []


def _descendants(root: int) -> list[int]:
    found = [root]
    for process in found if sys.platform == "linux" else ():
        for task in _tasks(process):
            with (
                contextlib.suppress(OSError),
                open(f"/proc/{process}/task/{task}/children") as file,
            ):
                found += map(int, file.read().split())
    return found[1:]
