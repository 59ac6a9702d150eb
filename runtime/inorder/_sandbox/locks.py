"""Taking for real the locks that a run took on its overlays, where no outsider could see them."""

import contextlib
import fcntl
import os
import stat
import struct
from collections.abc import Iterable

from inorder._sandbox import descriptors, versions
from inorder._sandbox.evidence import Read
from inorder._sandbox.trace import Trace

MODES = ("flock-shared", "flock-exclusive", "fcntl-shared", "fcntl-exclusive")
"""The kinds of resource. Linux keeps the two families of lock apart, and so do we."""
_TAKEN = "locked by another process"
_WHOLE_FILE = struct.Struct("hhqqi4x")


def lock_reads(trace: Trace) -> list[Read]:
    taken = dict.fromkeys(trace.tagged("lock"))
    return [
        Read(f"{mode}:{path}", versions.FREE)
        for path, mode in taken
        if mode.endswith("exclusive") or (path, mode.replace("shared", "exclusive")) not in taken
    ]


class Locks:
    """It never waits for a lock, and holds those that it gets until `release`."""

    def __init__(self) -> None:
        self.descriptors: dict[str, int] = {}
        """One for each locked path. A second would count as another holder of the file."""

    def take(self, reads: Iterable[Read]) -> dict[str, str]:
        """Gives the version of each of these reads that is a lock."""
        wanted = [read.resource for read in reads if read.resource.startswith(MODES)]
        # Closing any descriptor of a file drops the record locks that this process has on it.
        ours = _record_locked_here() if wanted else set()
        found = {}
        for resource in wanted:
            mode, _, path = resource.partition(":")
            try:
                status = os.lstat(path)
                plain = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
                if not plain or (status.st_dev, status.st_ino) in ours:
                    raise BlockingIOError
                _lock(self._open(path, f"fcntl-exclusive:{path}" in wanted), mode)
                found[resource] = versions.FREE
            except BlockingIOError:
                found[resource] = _TAKEN
            except OSError as error:
                found[resource] = versions.of_error(error)
        return found

    def _open(self, path: str, writable: bool) -> int:
        if path not in self.descriptors:
            access = os.O_RDWR if writable else os.O_RDONLY
            flags = access | os.O_NONBLOCK | os.O_NOFOLLOW
            self.descriptors[path] = descriptors.open_path(path, flags)
        return self.descriptors[path]

    def release(self) -> None:
        """Closing is not enough: a child that is being forked shares the locks."""
        while self.descriptors:
            _, fd = self.descriptors.popitem()
            with contextlib.suppress(OSError):
                fcntl.flock(fd, fcntl.LOCK_UN)
                _set_record_lock(fd, fcntl.F_UNLCK)
            descriptors.close(fd)


def _lock(fd: int, mode: str) -> None:
    exclusive = mode.endswith("exclusive")
    if mode.startswith("flock"):
        fcntl.flock(fd, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    else:
        _set_record_lock(fd, fcntl.F_WRLCK if exclusive else fcntl.F_RDLCK)


def _set_record_lock(fd: int, kind: int) -> None:
    """The lock belongs to the descriptor, so it conflicts even with this process's others."""
    fcntl.fcntl(fd, fcntl.F_OFD_SETLK, _WHOLE_FILE.pack(kind, os.SEEK_SET, 0, 0, 0))


def _record_locked_here() -> set[tuple[int, int]]:
    found = set()
    for fd in os.listdir("/proc/self/fdinfo"):
        with contextlib.suppress(OSError), open(f"/proc/self/fdinfo/{fd}", "rb") as info:
            if b" POSIX " in info.read():
                status = os.fstat(int(fd))
                found.add((status.st_dev, status.st_ino))
    return found
