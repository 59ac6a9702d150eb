"""Evidence of when a tool really ran, and gates that hold it there.

A function tool reports each edge of its run to the server, whose reply a gate delays.

A command cannot: in a sandbox a socket, a FIFO or a `sleep` is a barrier, and a file that the judge
changed to signal it would be a stale dependency. So it reads a file that never changes. inotify
shows the read. To hold it, the judge takes a kernel lease on that file, which blocks the `open`
and alters nothing that a runtime can see. Both work through an overlay, and both need Linux:
elsewhere commands are still judged, but never seen to run early.
"""

import contextlib
import ctypes
import fcntl
import os
import signal
import struct
import sys
import threading
from pathlib import Path
from typing import Protocol

Mark = tuple[str, str]  # a call's token, and an edge of its run

_IN_ACCESS = 1
_EVENT = struct.Struct("iIII")


class Gate(Protocol):
    def reached(self) -> bool: ...

    def release(self) -> None: ...


class Witness(Protocol):
    def marks(self) -> list[Mark]:
        """Every edge passed so far, in order."""

    def gate(self, mark: Mark) -> Gate: ...

    def close(self) -> None: ...


class _Latch:
    def __init__(self) -> None:
        self.arrived = False
        self.opened = threading.Event()

    def reached(self) -> bool:
        return self.arrived

    def release(self) -> None:
        self.opened.set()


class FunctionWitness:
    def __init__(self) -> None:
        self._marks: list[Mark] = []
        self._gates: dict[Mark, _Latch] = {}

    def mark(self, token: str, edge: str) -> None:
        """Called on the tool's behalf. Returns when it may go on."""
        if gate := self._gates.get((token, edge)):
            gate.arrived = True
            gate.opened.wait()
        self._marks.append((token, edge))

    def marks(self) -> list[Mark]:
        return self._marks

    def gate(self, mark: Mark) -> Gate:
        gate = self._gates.get(mark)
        if gate is None or gate.opened.is_set():
            gate = self._gates[mark] = _Latch()
        return gate

    def close(self) -> None:
        for gate in self._gates.values():
            gate.release()


class _Lease:
    def __init__(self, path: Path) -> None:
        self._file: int | None = None
        if sys.platform != "linux":
            return
        file = os.open(path, os.O_RDONLY)
        try:
            # The holder is signalled when somebody waits. SIGIO would kill it; SIGURG is ignored.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except OSError:  # it is open elsewhere, or there are no leases here: a gate never reached
            os.close(file)
        else:
            self._file = file

    def reached(self) -> bool:
        return self._file is not None and fcntl.fcntl(self._file, fcntl.F_GETLEASE) != fcntl.F_WRLCK

    def release(self) -> None:
        if self._file is not None:
            with contextlib.suppress(OSError):  # the kernel breaks a lease itself after 45 s
                fcntl.fcntl(self._file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            os.close(self._file)
            self._file = None


class Inotify:
    """One instance serves every story, because closing one takes milliseconds."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._fd = -1
        if sys.platform == "linux":
            self._fd = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, folder: Path) -> int:
        """Report reads of the files in a folder, until it is removed."""
        if self._fd < 0:
            return -1
        return int(self._libc.inotify_add_watch(self._fd, os.fsencode(folder), _IN_ACCESS))

    def read(self, watch: int) -> list[str]:
        names = []
        with contextlib.suppress(BlockingIOError):
            while self._fd >= 0:
                events, at = os.read(self._fd, 1 << 16), 0
                while at < len(events):
                    source, _, _, size = _EVENT.unpack_from(events, at)
                    at += _EVENT.size + size
                    if source == watch and size:
                        names.append(os.fsdecode(events[at - size : at].rstrip(b"\0")))
        return names

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)


class CommandWitness:
    def __init__(self, inotify: Inotify, folder: Path, marks: set[Mark]) -> None:
        folder.mkdir()
        for token, edge in marks:
            (folder / f"{token}.{edge}").write_bytes(b"\n")
        self._folder = folder
        self._inotify = inotify
        self._watch = inotify.watch(folder)
        self._marks: list[Mark] = []
        self._gates: list[Gate] = []

    def marks(self) -> list[Mark]:
        for name in self._inotify.read(self._watch):
            token, _, edge = name.partition(".")
            self._marks.append((token, edge))
        return self._marks

    def gate(self, mark: Mark) -> Gate:
        self._gates.append(_Lease(self._folder / ".".join(mark)))
        return self._gates[-1]

    def close(self) -> None:
        for gate in self._gates:
            gate.release()
