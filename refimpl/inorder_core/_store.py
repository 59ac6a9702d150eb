"""Versioned local state."""

import enum
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Final, Protocol


class _Absent(enum.Enum):
    ABSENT = enum.auto()

    def __repr__(self) -> str:
        return "ABSENT"


ABSENT: Final = _Absent.ABSENT
"""The value of a resource that does not exist. Writing it deletes the resource."""


class BrokenStore(TypeError):
    """A store has broken one of the rules of `Store`, so no answer from it can be trusted."""


def folder_of(resource: str) -> str:
    return resource.rpartition("/")[0]


class Store(Protocol):
    """Named values, each with a version that changes with every write and never comes back.

    An absent resource has a version too, which creating and deleting it must change. Test yours
    with `inorder_core.testing.check_store`. A store may also define these:

    - `can_write(resource, value) -> bool` says whether it would take a value, and give it back
      unchanged. If not, the call runs for real. `write` may still refuse it, by raising.
    - `write_all(values, expected) -> Mapping[str, str] | None` writes all of `values`, and returns
      their new versions. If any resource in `expected` has another version, it writes none and
      returns None. If it raises, it has written all or none.
    - `transaction(*, write: bool)` is a context manager that gives a store, through which accesses
      are isolated from all others. It commits at the end, or rolls back on an exception. With
      `write` it must keep other writers out from the start. It makes `write_all` needless.
    """

    def read(self, resource: str, /) -> tuple[Any, str]:
        """The value last written, or ABSENT, and a version taken before it or with it."""

    def version(self, resource: str, /) -> str:
        """The version that `read` would give now."""

    def list(self, folder: str, /) -> tuple[Sequence[str], str]:
        """The resources named `folder/x`, or for "" those with no slash, and their set's version.

        The version is taken with the names, and changes when any of them appears or goes.
        """

    def write(self, resource: str, value: Any, expected: str | None, /) -> str | None:
        """Store the value, and return the version that this very write installed.

        If `expected` is given and is not the resource's version, change nothing and return None.
        """


class MemoryStore:
    """A `Store` in a dictionary, safe to share between threads."""

    def __init__(self, initial: Mapping[str, Any] | None = None) -> None:
        self._lock = threading.Lock()
        self._writes = 0
        self._cells: dict[str, tuple[Any, str]] = {}  # A deleted resource stays, as a tombstone.
        self._folders: dict[str, set[str]] = {}
        self._folder_versions: dict[str, str] = {}
        for resource, value in (initial or {}).items():
            self.write(resource, value)

    def read(self, resource: str, /) -> tuple[Any, str]:
        return self._cells.get(resource, (ABSENT, "0"))

    def version(self, resource: str, /) -> str:
        return self._cells.get(resource, (ABSENT, "0"))[1]

    def list(self, folder: str, /) -> tuple[Sequence[str], str]:
        with self._lock:
            return sorted(self._folders.get(folder, ())), self._folder_versions.get(folder, "0")

    def write(self, resource: str, value: Any, expected: str | None = None, /) -> str | None:
        with self._lock:
            old, current = self._cells.get(resource, (ABSENT, "0"))
            if expected not in (None, current):
                return None
            self._writes += 1
            version = str(self._writes)
            self._cells[resource] = value, version
            if (old is ABSENT) != (value is ABSENT):
                folder = folder_of(resource)
                self._folders.setdefault(folder, set()).symmetric_difference_update({resource})
                self._folder_versions[folder] = version
            return version
