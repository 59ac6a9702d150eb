"""Descriptors that are this process's alone, whatever its host does.

A lock lasts, and a pipe stays open, for as long as any process has its descriptor. A child that
the host forks, such as a `multiprocessing` worker, would keep ours after we had died.
"""

import contextlib
import ctypes
import fcntl
import os
import threading
from collections.abc import Iterator

from inorder._sandbox.files import libc

_FIRST_FREE = 3
_SYS_MEMFD_CREATE = 319
_MFD_CLOEXEC = 1

no_fork = threading.RLock()
"""Held from opening a descriptor until it is `own`ed, and while a process is started."""
_owned: set[int] = set()


def own(fd: int) -> int:
    """Gives the descriptor to use in its place, and to `close`."""
    if fd < _FIRST_FREE:  # the host closed its standard streams, and a child's would replace this
        try:
            return own(fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, _FIRST_FREE))
        finally:
            os.close(fd)
    _owned.add(fd)
    return fd


def close(fd: int) -> None:
    with no_fork:
        _owned.discard(fd)
        os.close(fd)


def open_path(path: str, flags: int) -> int:
    with no_fork:
        return own(os.open(path, flags))


def pipe() -> tuple[int, int]:
    with no_fork:
        reading, writing = os.pipe()
        return own(reading), own(writing)


@contextlib.contextmanager
def closing(fd: int) -> Iterator[int]:
    try:
        yield fd
    finally:
        close(fd)


def memory_file(name: str) -> contextlib.AbstractContextManager[int]:
    """A Python that was built against an old C library, as conda's is, has no `memfd_create`."""
    with no_fork:
        fd = libc().syscall(_SYS_MEMFD_CREATE, f"inorder-{name}".encode(), _MFD_CLOEXEC)
        if fd < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return closing(own(fd))


def _disown() -> None:
    """The numbers stay taken, since objects that the child inherited may yet close them."""
    try:
        for fd in _owned:
            os.close(fd)
            null = os.open(os.devnull, os.O_RDWR)
            if null != fd:
                os.dup2(null, fd, inheritable=False)
                os.close(null)
    finally:
        _owned.clear()
        no_fork.release()


os.register_at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=_disown)
