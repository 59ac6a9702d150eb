"""The ways in which the store under the function tools fails. Standard library only."""

import errno
from collections.abc import Callable, Iterable
from typing import TypeVar

from inorder_conformance._tools import Entry, Failure

T = TypeVar("T")

FAULTS = {
    "refuses": "refuses to write",
    "doubts": "will write and then report a failure for",
    "lags": "will time out and write later for",
    "drops": "will lose its connection and write later for",
    "garbles": "will write and then give a senseless reply for",
    "hides": "cannot read",
    "shouts": "will turn to capitals what is written to",
    "stalls": "is slow for",
    "works": "works again for",
}
LATE = frozenset({"lags", "drops"})
DOUBTFUL = LATE | {"doubts", "garbles"}
"""The faults under which a write lands although it fails."""
STORE = "store"
"""Stands for a call's token in the marks of a store that stalls."""
STORE_EDGES = ("check", "write", "written")


class _Refused(FileNotFoundError):
    """Adapters expect this class. A `Failure` is a broken connection, which leaves a doubt."""


class _Late(Failure, TimeoutError):
    pass


def shouted(entry: Entry | None) -> Entry | None:
    return entry._replace(text=entry.text.upper()) if entry and entry.kind == "file" else entry


class Faults:
    """What is wrong with each path or remote key. A fault lasts until another replaces it."""

    def __init__(self, mark: Callable[[str, str], None]) -> None:
        self.of: dict[str, str] = {}
        self._mark = mark
        self._late: list[Callable[[], object]] = []

    def reading(self, name: str) -> None:
        """Call this before a read."""
        self.catch_up()
        if self.of.get(name) == "stalls":
            self._mark(STORE, "check")
        if self.of.get(name) == "hides":
            raise _Refused(f"the store could not read {name}")

    def kept(self, path: str, entry: Entry | None) -> Entry | None:
        """What the store makes of an entry that is written."""
        return shouted(entry) if self.of.get(path) == "shouts" else entry

    def writing(self, paths: Iterable[str], write: Callable[[], T]) -> T:
        """Make one write, or one commit of several."""
        faults = set(map(self.of.get, paths))
        if "stalls" in faults:
            self._mark(STORE, "write")
        if "refuses" in faults:
            raise _Refused(errno.ENOSPC, "the store refused the write")
        if "drops" in faults:
            self._late.append(write)
            raise _Refused("the server disconnected")
        if "lags" in faults:
            self._late.append(write)
            raise _Late("the store timed out") from ConnectionRefusedError("on a second try")
        result = write()
        if "stalls" in faults:
            self._mark(STORE, "written")
        if "doubts" in faults:
            raise Failure("the connection to the store broke")
        if "garbles" in faults:
            raise _Refused("the store's reply made no sense")
        return result

    def catch_up(self) -> None:
        """Land the late writes, as happens before any read and before a turn's reply."""
        while self._late:
            self._late.pop(0)()
