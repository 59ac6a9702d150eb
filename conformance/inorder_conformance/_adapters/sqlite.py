"""The reference executor over `SqliteStore`.

Stories are told in files, so the table follows them. A change to a file reaches the table by plain
SQL, as another program's would, and a commit is copied to the files. Every version, listing and
transaction that the executor sees is the store's own.
"""

import contextlib
import copy
import dataclasses
import json
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import inorder_core as core
from inorder_conformance import Session
from inorder_conformance._adapters.embedding import Disk, kept
from inorder_conformance._adapters.reference import Reference
from inorder_conformance._faults import LATE


class Mirror:
    def __init__(self, session: Session) -> None:
        path = session.state / "store.db"
        self._files, self._faults = Disk(session), session.direct.faults
        self._table = core.SqliteStore(path)
        self._never_reissues_versions = self._table._never_reissues_versions
        self._outsider = sqlite3.connect(path, check_same_thread=False)
        self._outsider.execute("PRAGMA synchronous = OFF")
        self._seen: dict[str, str] = {}  # Each file's version when it was last copied.
        self._uncommitted: list[tuple[str, Any]] | None = None
        self._copying = session.state / "copying"
        if self._copying.exists():
            self._finish_copying()

    def _finish_copying(self) -> None:
        """A kill came while a commit was being copied to the files."""
        for resource, before, value in json.loads(self._copying.read_text(encoding="utf-8")):
            if _text(self._files.read(resource)[0]) == before:
                self._files.write(resource, value or core.ABSENT, None)
        self._copying.unlink()

    def read(self, resource: str, /) -> tuple[Any, str]:
        self._faults.reading(resource)
        self._follow(resource)
        return self._table.read(resource)

    def version(self, resource: str, /) -> str:
        self._faults.reading(resource)
        self._follow(resource)
        return self._table.version(resource)

    def list(self, folder: str, /) -> tuple[Sequence[str], str]:
        for resource in {*self._files.list(folder)[0], *self._table.list(folder)[0]}:
            self._follow(resource)
        return self._table.list(folder)

    def write(self, resource: str, value: Any, expected: str | None, /) -> str | None:
        if self._uncommitted is None:
            with self.transaction(write=True) as inside:
                return inside.write(resource, value, expected)
        if self._faults.of.get(resource) == "refuses":  # the other faults are the commit's
            self._faults.writing([resource], lambda: None)
        self._follow(resource)
        value = kept(self._faults, resource, value)
        version = self._table.write(resource, value, expected)
        if version is not None:
            self._uncommitted.append((resource, value))
        return version

    @contextlib.contextmanager
    def transaction(self, *, write: bool) -> Iterator[Self]:
        inside = copy.copy(self)
        inside._seen, inside._uncommitted = dict(self._seen), []
        writes = inside._uncommitted

        def commit() -> None:
            uncommitted.close()
            steps = [(n, _text(self._files.read(n)[0]), _text(v)) for n, v in writes]
            self._copying.write_text(json.dumps(steps), encoding="utf-8")
            versions = {name: str(self._files.write(name, value, None)) for name, value in writes}
            self._copying.unlink()
            # A commit that timed out was rolled back, and reaches the table through the files.
            if LATE.isdisjoint(map(self._faults.of.get, versions)):
                self._seen = inside._seen | versions

        with contextlib.ExitStack() as uncommitted:
            inside._table = uncommitted.enter_context(self._table.transaction(write=write))
            yield inside
            self._faults.writing([resource for resource, _ in writes], commit)

    def close(self) -> None:
        self._outsider.close()
        self._table.close()

    def _follow(self, resource: str) -> None:
        if any(name == resource for name, _ in self._uncommitted or ()):
            return
        value, version = self._files.read(resource)
        seen, self._seen[resource] = self._seen.get(resource), version
        if seen == version or (seen is None and self._table.read(resource)[0] == value):
            return
        if self._uncommitted is not None:  # A story's outsider does not wait for the lock.
            self._table.write(resource, value)
            return
        with self._outsider as database:
            absent = value is core.ABSENT
            database.execute("REPLACE INTO resources VALUES (?, ?)", (resource, absent or value))
            database.execute("DELETE FROM resources WHERE name = ? AND ?", (resource, absent))


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


class OverSqlite(Reference):
    declaration = dataclasses.replace(Reference.declaration, name="inorder_core.SqliteStore")

    def open_store(self) -> core.Store:
        self._mirror = Mirror(self.session)
        return self._mirror

    def end(self) -> Path:
        with contextlib.closing(self._mirror):
            return super().end()
