"""The socket at which a workspace's one watcher listens."""

import contextlib
import fcntl
import os
import socket
import time
from collections.abc import Iterator

from inorder import _client
from inorder._sandbox.scratch import is_private

_START_SECONDS = 30


class WatchError(Exception):
    """The watcher cannot start, or cannot be reached."""


@contextlib.contextmanager
def listening(workspace: str) -> Iterator[socket.socket]:
    folder, path = _client.socket_folder(), _client.socket_path(workspace)
    with contextlib.suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    if not is_private(folder):
        raise WatchError(f"{folder} is not a folder that only you can use: remove it")
    lock = os.open(folder, os.O_RDONLY)
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Two that start at once must not both find none.
            with socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
                    probe.connect(path)
                    raise WatchError(f"{workspace} has a watcher: `inorder watch --stop` ends it")
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            listener.bind(path)
            os.chmod(path, 0o600)
            listener.listen(128)
        finally:
            os.close(lock)
        try:
            listener.setblocking(False)
            yield listener
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)


def ask(workspace: str, request: str, *, patient: bool = False) -> object:
    """Put `status`, `settle` or `stop` to the watcher. If `patient`, it may yet be starting."""
    deadline = time.monotonic() + _START_SECONDS * patient
    while not (channel := _client.connect(workspace)) and time.monotonic() < deadline:
        time.sleep(0.05)
    if channel:
        with contextlib.closing(channel), contextlib.suppress(OSError, EOFError):
            channel.settimeout(None if patient else _START_SECONDS)
            _client.send(channel, request)
            if (reply := _client.receive(channel)) is not None:
                return reply
    raise WatchError(f"no watcher answers for {workspace}: start one with `inorder watch`")
