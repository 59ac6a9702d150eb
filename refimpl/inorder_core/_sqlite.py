"""A store in a SQLite table, which other programs may write too."""

import contextlib
import copy
import hashlib
import os
import random
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from inorder_core._paths import StrPath
from inorder_core._sqlite_values import from_column, to_column
from inorder_core._store import ABSENT, folder_of

# The 1 is the version of this layout. A stamp is random, and no counter, so that neither a rollback
# nor a restored backup brings one back.
_STAMPS = "inorder_stamps_1_{}"
_STAMP = """
    UPDATE {stamps} SET stamp = hex(randomblob(12)) WHERE name = {row}.{key};
    INSERT INTO {stamps} SELECT {row}.{key}, hex(randomblob(12)) WHERE {row}.{key} IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM {stamps} WHERE name = {row}.{key});
"""
_TRIGGERS = {"INSERT": ["NEW"], "UPDATE": ["OLD", "NEW"], "DELETE": ["OLD"]}
_POLL_SECONDS = 0.001


class SqliteStore:
    """A `Store` with transactions, in a table of a SQLite database. Threads may share it.

    Each row of `table` is a resource, with its name in the column `key` and its value in `value`.
    The file and the table are created if need be. Triggers keep the versions, so other programs
    may change the rows with plain SQL. The database is put in WAL mode. An access waits up to
    `timeout` seconds for a lock, and then raises `sqlite3.OperationalError`.

    It holds None, booleans, numbers, strings, bytes, decimals, dates, times and UUIDs, and lists,
    tuples, sets and dictionaries of those. Writing anything else raises TypeError.
    """

    _never_reissues_versions = True  # Not even those of a transaction that was rolled back.

    def __init__(
        self,
        path: StrPath,
        *,
        table: str = "resources",
        key: str = "name",
        value: str = "value",
        timeout: float = 5.0,
    ) -> None:
        if not timeout >= 0:
            raise ValueError(f"the timeout must be 0 or more seconds, not {timeout!r}")
        self._pool = _Pool(path)
        self._timeout = timeout
        self._held: sqlite3.Connection | None = None
        self._table, self._key, self._value = map(_quoted, (table, key, value))
        self._stamps = _quoted(_STAMPS.format(table.lower()))
        try:
            self._prepare(table, key, value)
        except BaseException as error:
            self.close()
            error.add_note(f"while opening the store {os.fspath(path)}")
            raise

    def read(self, resource: str, /) -> tuple[Any, str]:
        """The value, or ABSENT, and its version."""
        stored, version = self._look(resource)
        return from_column(stored), version

    def version(self, resource: str, /) -> str:
        """The version that `read` would give now."""
        return self._look(resource)[1]

    def list(self, folder: str, /) -> tuple[Sequence[str], str]:
        """The resources named `folder/x`, and a version that changes when any of them does."""
        span = "{0} >= ?1 || '/' AND {0} < ?1 || '0'" if folder else "{0} >= ?1"
        rows = self._run(
            f"SELECT {self._key}, '' FROM {self._table} WHERE {span.format(self._key)}"
            f" UNION ALL SELECT name, stamp FROM {self._stamps} WHERE {span.format('name')}",
            folder,
        )
        inside = sorted(r for r in rows if isinstance(r[0], str) and folder_of(r[0]) == folder)
        return [name for name, stamp in inside if not stamp], _digest(inside)

    def write(self, resource: str, value: Any, expected: str | None = None, /) -> str | None:
        """Store a value, or with ABSENT delete it. None if `expected` is not the version."""
        column = None if value is ABSENT else to_column(value)
        with self.transaction(write=True) as inside:
            stored, version = inside._look(resource)
            if expected not in (None, version):
                return None
            table, key = self._table, self._key
            if value is ABSENT:
                inside._run(f"DELETE FROM {table} WHERE {key} = ?", resource)
            elif stored is ABSENT:
                insert = f"INSERT OR ABORT INTO {table} ({self._value}, {key}) VALUES (?, ?)"
                inside._run(insert, column, resource)
            else:
                update = f"UPDATE OR ABORT {table} SET {self._value} = ? WHERE {key} = ?"
                inside._run(update, column, resource)
            # No trigger fires for a row that was absent and stays so.
            inside._run(f"REPLACE INTO {self._stamps} VALUES (?, hex(randomblob(12)))", resource)
            return inside.version(resource)

    def write_all(
        self, values: Mapping[str, Any], expected: Mapping[str, str] | None = None, /
    ) -> Mapping[str, str] | None:
        """Write all of `values` and give their versions, or none if any `expected` is not met."""
        with self.transaction(write=True) as inside:
            if any(inside.version(name) != each for name, each in (expected or {}).items()):
                return None
            return {name: str(inside.write(name, value)) for name, value in values.items()}

    def can_write(self, resource: str, value: Any, /) -> bool:
        """Whether it holds values of this type. Constraints are met when the write is made."""
        try:
            to_column(None if value is ABSENT else value)
        except TypeError:
            return False
        return True

    @contextlib.contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[Self]:
        """Give a store whose accesses form one transaction. An exception rolls it back.

        With `write` it takes the database's write lock at once. Without, it reads one snapshot.
        """
        if self._held is not None:
            yield from self._savepoint()
            return
        with self._pool.connection() as connection:
            inside = copy.copy(self)
            self._execute(connection, "BEGIN IMMEDIATE" if write else "BEGIN")
            inside._held = connection
            try:
                yield inside
                inside._run("COMMIT")
            finally:
                inside._held = None
                connection.rollback()

    def close(self) -> None:
        """Close the connections. An executor does not close its store."""
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _savepoint(self) -> Iterator[Self]:
        self._run("SAVEPOINT inorder")
        try:
            yield self
        except BaseException:
            with contextlib.suppress(sqlite3.Error):  # The whole transaction may be gone.
                self._run("ROLLBACK TO inorder")
                self._run("RELEASE inorder")
            raise
        self._run("RELEASE inorder")

    def _look(self, resource: str) -> tuple[Any, str]:
        ((stamp, present, stored),) = self._run(
            f"SELECT (SELECT stamp FROM {self._stamps} WHERE name = ?1), count(*), {self._value}"
            f" FROM {self._table} WHERE {self._key} = ?1",
            resource,
        )
        stored = stored if present else ABSENT
        # The digest covers a change that fires no trigger, as when REPLACE evicts another row.
        return stored, f"{stamp or 0}-{_digest(stored)}"

    def _run(self, sql: str, *parameters: object) -> Sequence[Any]:
        if self._held is None:
            with self._pool.connection() as connection:
                return self._execute(connection, sql, parameters)
        if not self._held.in_transaction:  # Or what follows would be committed piece by piece.
            raise sqlite3.OperationalError("an earlier error has rolled the transaction back")
        return self._execute(self._held, sql, parameters)

    def _execute(
        self, connection: sqlite3.Connection, sql: str, parameters: Sequence[object] = ()
    ) -> Sequence[Any]:
        """SQLite's own wait backs off to 100 ms, and so would starve beside a busy writer."""
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                return connection.execute(sql, parameters).fetchall()
            except sqlite3.OperationalError as error:
                code = getattr(error, "sqlite_errorcode", 0)
                busy = code & 0xFF == sqlite3.SQLITE_BUSY and code != sqlite3.SQLITE_BUSY_SNAPSHOT
                if not busy or time.monotonic() >= deadline:
                    raise
            time.sleep(random.SystemRandom().uniform(0, _POLL_SECONDS))

    def _prepare(self, table: str, key: str, value: str) -> None:
        if self._run("SELECT 1 FROM pragma_table_info(?)", table):
            self._check_columns(table, key, value)
        self._run("PRAGMA journal_mode = WAL")
        prefix = _STAMPS.format(table.lower())
        triggers = {f"{prefix}_{event.lower()}": event for event in _TRIGGERS}
        found = self._run("SELECT name, lower(tbl_name) FROM sqlite_master WHERE type = 'trigger'")
        if all((name, table.lower()) in found for name in triggers):
            return  # So opening needs no lock.
        with self.transaction() as inside:
            columns = f"{self._key} TEXT PRIMARY KEY NOT NULL, {self._value}"
            inside._run(f"CREATE TABLE IF NOT EXISTS {self._table} ({columns})")
            columns = "name TEXT PRIMARY KEY, stamp TEXT NOT NULL"
            inside._run(f"CREATE TABLE IF NOT EXISTS {self._stamps} ({columns}) WITHOUT ROWID")
            for name, event in triggers.items():
                body = "".join(
                    _STAMP.format(stamps=self._stamps, row=row, key=self._key)
                    for row in _TRIGGERS[event]
                )
                inside._run(f"DROP TRIGGER IF EXISTS {_quoted(name)}")
                on = f"AFTER {event} ON {self._table}"
                inside._run(f"CREATE TRIGGER {_quoted(name)} {on} BEGIN {body} END")

    def _check_columns(self, table: str, key: str, value: str) -> None:
        types = dict(self._run("SELECT lower(name), upper(type) FROM pragma_table_info(?)", table))
        for column in (key, value):
            if column.lower() not in types:
                raise ValueError(
                    f"the table {table!r} has no column {column!r}: set `key` and `value` to two of"
                    f" {', '.join(types)}"
                )
        indexes = self._run(
            "SELECT lower(c.name), upper(c.coll) FROM pragma_index_list(?) AS i,"
            ' pragma_index_xinfo(i.name) AS c WHERE i."unique" AND NOT i.partial AND c.key'
            " GROUP BY i.name HAVING count(*) = 1",
            table,
        )
        collations = {collation for name, collation in indexes if name == key.lower()}
        declared = types[key.lower()]
        is_text = "INT" not in declared and any(w in declared for w in ("CHAR", "CLOB", "TEXT"))
        if collations != {"BINARY"} or not (is_text or not declared):
            raise ValueError(
                f"each row of {table!r} must have exactly one name: make {key!r} a TEXT column that"
                " is UNIQUE or the PRIMARY KEY, with the default collation"
            )


class _Pool:
    """Connections that nobody is using. A transaction keeps one, whichever thread it runs in."""

    def __init__(self, path: StrPath) -> None:
        self._folder = None
        if os.fspath(path) in ("", ":memory:"):  # Connections cannot share a private database.
            self._folder = tempfile.TemporaryDirectory(prefix="inorder-store-")
            path = os.path.join(self._folder.name, "store.db")
        self._path = os.path.abspath(path)
        self._idle: dict[int, list[sqlite3.Connection]] = {}  # By process: a child opens its own.
        self._closed = False

    @contextlib.contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        if self._closed:
            raise sqlite3.ProgrammingError("the store is closed")
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            connection = idle.pop()
        except IndexError:
            connection = sqlite3.connect(
                self._path, timeout=0, isolation_level=None, check_same_thread=False
            )
            connection.execute("PRAGMA foreign_keys = ON")
        try:
            yield connection
        finally:
            if self._closed or connection.in_transaction:
                connection.close()
            else:
                idle.append(connection)

    def close(self) -> None:
        self._closed = True
        for connection in self._idle.pop(os.getpid(), ()):
            connection.close()
        if self._folder is not None:
            self._folder.cleanup()


def _quoted(name: str) -> str:
    """In backticks, since SQLite takes an unknown name in double quotes for a string."""
    return "`" + name.replace("`", "``") + "`"


def _digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=8).hexdigest()
