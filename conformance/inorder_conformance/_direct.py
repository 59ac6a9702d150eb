"""Real I/O for the function tools. Standard library only: adapters import this."""

import contextlib
import os
import socket
import stat
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from inorder_conformance._faults import Faults
from inorder_conformance._tools import OUTSIDE, Entry

RECENT = 1_500_000_000
"""Stories set modification times before this second. Any later one is just "recent"."""


class Files:
    """The workspace and the folder outside it, by the paths that stories use."""

    def __init__(self, workspace: str, outside: str) -> None:
        self._workspace = workspace
        self._outside = outside

    def locate(self, path: str) -> str:
        """The absolute path of a story's path."""
        if path.startswith(OUTSIDE):
            return f"{self._outside}/{path.removeprefix(OUTSIDE)}"
        return f"{self._workspace}/{path}"

    def entry(self, path: str) -> Entry | None:
        real = self.locate(path)
        try:
            kind = os.lstat(real).st_mode
            if stat.S_ISDIR(kind):  # it may inherit a set-group-ID bit from above the world
                return Entry("dir", mode=kind & 0o777)
            if stat.S_ISLNK(kind):
                return Entry("link", os.readlink(real))
            if not stat.S_ISREG(kind):
                return Entry("special")
            file = os.open(real, os.O_RDONLY)
        except (FileNotFoundError, NotADirectoryError):
            return None
        try:
            status = os.fstat(file)
            text = os.read(file, 1 << 16).decode(errors="replace")
        finally:
            os.close(file)
        mtime = int(status.st_mtime)
        return Entry("file", text, stat.S_IMODE(status.st_mode), mtime if mtime < RECENT else 0)

    def names(self, path: str) -> list[str]:
        try:
            return sorted(os.listdir(self.locate(path)))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def put(self, path: str, entry: Entry | None) -> None:
        real = self.locate(path)
        if entry is None:
            self._remove(path)
        elif entry.kind == "dir":
            with contextlib.suppress(FileExistsError):
                os.mkdir(real)
            os.chmod(real, entry.mode)
        elif entry.kind == "link":
            self._remove(path)
            os.symlink(entry.text, real)
        else:
            write_file(real, entry)

    def _remove(self, path: str) -> None:
        real = self.locate(path)
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if stat.S_ISDIR(os.lstat(real).st_mode):
                for name in os.listdir(real):
                    self._remove(f"{path}/{name}")
                os.rmdir(real)
            else:
                os.unlink(real)


def write_file(real: str, entry: Entry) -> None:
    """Write in place. Truncating last spares ext4 the flush that follows a truncation to zero."""
    file = os.open(real, os.O_WRONLY | os.O_CREAT, entry.mode)
    try:
        os.ftruncate(file, os.write(file, entry.text.encode()))
        if entry.mtime:
            os.utime(file, (entry.mtime, entry.mtime))
        os.fchmod(file, entry.mode)
    finally:
        os.close(file)


_idle: dict[tuple[str, int], list[socket.socket]] = {}


class Direct(Files):
    """An `Access` that really does everything, at once."""

    def __init__(
        self, workspace: str, outside: str, url: str, mark: Callable[[str, str], None] | None = None
    ) -> None:
        super().__init__(workspace, outside)
        self.faults = Faults(mark or self.mark)
        parts = urlsplit(url)
        self._address = (parts.hostname or "", parts.port or 80)
        self._prefix = parts.path

    def entry(self, path: str) -> Entry | None:
        self.faults.reading(path)
        return super().entry(path)

    def put(self, path: str, entry: Entry | None) -> None:
        self.faults.writing([path], lambda: Files.put(self, path, self.faults.kept(path, entry)))

    def fetch(self, key: str) -> str:
        self.faults.reading(key)
        return self._request("GET", f"remote/{key}")

    def probe(self, key: str) -> str:
        """The remote resource's version, which never repeats."""
        self.faults.reading(key)
        return self._request("GET", f"version/{key}")

    def publish(self, key: str, value: str) -> None:
        self._request("POST", f"remote/{key}/{value}")

    def send(self, label: str) -> int:
        return int(self._request("POST", f"counter/{label}"))

    def now(self) -> float:
        return time.time()

    def mark(self, token: str, edge: str) -> None:
        """Tell the world that a tool got here, and wait while it holds the gate."""
        self._request("POST", f"mark/{token}/{edge}")

    def _request(self, method: str, path: str) -> str:
        # http.client costs several times the rest of an audited call, and the server is ours.
        idle = _idle.setdefault(self._address, [])
        try:
            connection = idle.pop()
        except IndexError:
            connection = socket.create_connection(self._address)
        request = f"{method} {self._prefix}/{path} HTTP/1.1\r\nHost: judge\r\n\r\n"
        connection.sendall(request.encode())
        reply = b""
        while not (reply.partition(b"\r\n\r\n")[2]).endswith(b"\n"):
            chunk = connection.recv(1 << 16)
            if not chunk:
                connection.close()
                raise ConnectionError("the judge's server closed the connection")
            reply += chunk
        idle.append(connection)
        return reply.partition(b"\r\n\r\n")[2][:-1].decode()


def hang_up(address: tuple[str, int]) -> None:
    """Close the kept connections to a server that is stopping, whose port may be used again."""
    for connection in _idle.pop(address, []):
        connection.close()
