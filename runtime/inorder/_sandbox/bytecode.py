"""Python trusts a `.pyc` if its source has the size, and the second of mtime, that it names.

An early edit can fall in the same second as the one before it, where the real edit comes later.
"""

import os
import struct
from collections.abc import Mapping

from attrs import frozen

_HEADER = struct.Struct("<4xIII")
_MASK = (1 << 32) - 1
_CACHE = "/__pycache__/"


@frozen
class Claim:
    """What a cache file says of its source."""

    second: int
    size: int

    @classmethod
    def of_source(cls, mtime: int, size: int) -> "Claim":
        return cls(mtime // 10**9 & _MASK, size & _MASK)


def source_of(path: str) -> str | None:
    folder, found, name = path.rpartition(_CACHE)
    return f"{folder}/{name.partition('.')[0]}.py" if found and name.endswith(".pyc") else None


def read_claim(path: str) -> Claim | None:
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            hashed, second, size = _HEADER.unpack(os.read(fd, _HEADER.size))
        finally:
            os.close(fd)
    except (OSError, struct.error):
        return None
    return None if hashed else Claim(second, size)


def claim_of(path: str, inherited: Mapping[str, Claim | None]) -> Claim | None:
    return inherited[path] if path in inherited else read_claim(path)
