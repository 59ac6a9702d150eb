"""Files that only their owner may read, and that one executor uses at a time."""

import os
import stat
import sys
from typing import BinaryIO

StrPath = str | os.PathLike[str]


def open_exclusively(path: StrPath, what: str) -> BinaryIO:
    """Open or create a private file for reading and appending, and lock it until it is closed."""
    file = open(path, "a+b", buffering=0, opener=lambda p, flags: os.open(p, flags, 0o600))  # noqa: SIM115
    if sys.platform != "win32" and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            message = (
                f"the {what} {os.fspath(path)} is in use by another executor: give each its own"
            )
            raise OSError(message) from None
    return file


def write_all(file: BinaryIO, data: bytes) -> None:
    """An unbuffered write may be short."""
    view = memoryview(data)
    while view:
        view = view[file.write(view) :]
