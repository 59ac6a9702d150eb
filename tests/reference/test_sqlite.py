"""`SqliteStore`, beside other programs that use the same database."""

import asyncio
import contextlib
import datetime
import decimal
import sqlite3
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import pytest

import inorder
from inorder_core import ABSENT, Call, Effect, Outcome, Outside, SqliteStore, Tool
from inorder_core.driver import fingerprint
from inorder_core.testing import check_store
from tests.reference import transfers
from tests.reference.stores import HOSTS, drafted, transfer
from tests.reference.support import call, run_early, setup, step_until

both = pytest.mark.parametrize("host", HOSTS, ids=["reference", "production"])
TRANSFER = Tool(transfer, Effect.BUFFERED)
ACCOUNTS = {"table": "my accounts", "key": "id", "value": "balance"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bank.db"


@pytest.fixture
def sql(path):
    connection = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    with contextlib.closing(connection):
        yield connection.executescript


@pytest.fixture
def store(path, sql):
    """A table that was there before the store."""
    sql("""CREATE TABLE "my accounts" (id TEXT PRIMARY KEY, iban UNIQUE,
                                       balance INTEGER CHECK (balance BETWEEN 0 AND 150));
           INSERT INTO "my accounts" VALUES ('a', 1, 100), ('b', 2, 100)""")
    with SqliteStore(path, timeout=0.05, **ACCOUNTS) as store:
        yield store


def balances(store):
    return [store.read(name)[0] for name in "ab"]


@both
def test_transfers_against_a_busy_process_lose_nothing(host, tmp_path):
    tally, errors = transfers.play(host, 200, tmp_path)
    assert not any(errors)
    assert all(tally[kind] for kind in ("reused", "real", "deposits"))


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE {t} SET balance = 100 WHERE id = 'a'",
        "UPDATE OR IGNORE {t} SET balance = 1; UPDATE OR IGNORE {t} SET balance = 100",
        "DELETE FROM {t}; INSERT OR IGNORE INTO {t} VALUES ('a', 1, 100)",
        "UPDATE {t} SET id = 'z' WHERE id = 'a'; UPDATE {t} SET id = 'a' WHERE id = 'z'",
        "REPLACE INTO {t} VALUES ('a', 1, 100)",
        "REPLACE INTO {t} VALUES ('evictor', 1, 100)",
        "DROP TABLE {t}; CREATE TABLE {t} (id, balance); INSERT INTO {t} VALUES ('a', 5)",
    ],
)
@pytest.mark.parametrize("stamped", [False, True])
def test_any_change_in_plain_sql_changes_the_version(store, sql, change, stamped):
    if stamped:
        store.write("a", 100)
    before = store.version("a")
    sql(change.format(t='"my accounts"'))
    assert store.version("a") != before


def test_a_users_table_passes_the_check(store, path):
    check_store(lambda: SqliteStore(path, **ACCOUNTS), values=[1, 2, 500], threads=False)


@both
@pytest.mark.parametrize("early", [False, True])
def test_a_constraint_refuses_the_whole_call(host, store, early):
    big = TRANSFER.call(amount=60)
    with host([TRANSFER], store=store) as ex:
        drafted(ex, *[big] * early)
        result = ex.call(big)
    assert (result.outcome, type(result.error)) == (Outcome.COMMITTED, sqlite3.IntegrityError)
    assert balances(store) == [100, 100]


@both
@pytest.mark.parametrize("early", [False, True])
def test_a_locked_database_is_the_calls_error_and_still_serves_reads(host, store, sql, early):
    look = Tool(lambda ctx: ctx.read("a"), Effect.READ, name="look")
    with host([TRANSFER, look], store=store) as ex:
        drafted(ex, *[TRANSFER.call()] * early)
        sql("BEGIN IMMEDIATE")
        assert "locked" in str(ex.call(TRANSFER.call()).error)
        assert ex.call(look.call()).unwrap() == 100
        sql("SELECT 1")  # A script commits first.
        assert ex.call(TRANSFER.call()).unwrap() == "done"
    assert balances(store) == [90, 110]


def dips(ctx):
    ctx.write("a", -1)
    ctx.write("a", 5)


def reads_back(ctx):
    ctx.write("a", 105.0)
    return repr(ctx.read("a"))


def meets_a_trigger(ctx):
    ctx.write("a", 7)
    return ctx.read("b"), ctx.list()


def lists_after_a_trigger(ctx):
    ctx.write("a", 7)
    return ctx.list()


def gives_up(ctx):
    ctx.write("a", 1)
    raise LookupError("mine")


@pytest.mark.parametrize(
    "function", [dips, reads_back, meets_a_trigger, lists_after_a_trigger, gives_up]
)
def test_what_the_database_does_to_each_write_is_as_in_a_serial_run(store, sql, function):
    sql("""CREATE TRIGGER bonus AFTER UPDATE ON "my accounts" WHEN NEW.balance = 7 BEGIN
               UPDATE "my accounts" SET balance = 8 WHERE id = 'b';
               INSERT INTO "my accounts" VALUES ('c', 3, 0); END""")
    tool, seen = Tool(function, Effect.BUFFERED), []
    for early in (False, True):
        store.write_all({"a": 100, "b": 100, "c": ABSENT})
        ex, _ = setup(store=store, tools=[tool])
        run_early(ex, *[tool.call()] * early)
        result = ex.call(tool.call())
        seen.append((result.outcome, result.value, repr(result.error), balances(store)))
    assert seen[0] == seen[1]


def test_a_name_that_appears_just_before_the_commit_is_seen(store):
    tool = Tool(lambda ctx: ctx.write("a", len(ctx.list())), Effect.BUFFERED, name="count")
    ex, _ = setup(store=store, tools=[tool])
    run_early(ex, tool.call())
    ticket = ex.issue(tool.call())
    step_until(ex, "promote")
    store.write("c", 0)
    assert (ex.wait(ticket).reused, store.read("a")[0]) == (False, 3)


def test_a_real_run_reads_one_snapshot(store):
    def total(ctx):
        first = ctx.read("a")
        store.write_all({"a": 50, "b": 150})
        return first + ctx.read("b")

    assert setup(store=store, tools=[Tool(total, Effect.READ)])[0].call(Call("total")).value == 200


@pytest.mark.parametrize("way", ["fetch", "irreversible", "undeclared"])
def test_whatever_is_outside_sees_the_writes_before_it(store, way):
    def announce(ctx):
        ctx.write("a", 1)
        if way == "irreversible":
            ctx.irreversible("mail")
        return ctx.fetch("page") if way == "fetch" else store.read("a")[0]

    tool = announce if way == "undeclared" else Tool(announce, Effect.BUFFERED)
    outside = {"page": Outside(read=lambda: store.read("a"))}
    assert setup(store=store, tools=[tool], outside=outside)[0].call(Call("announce")).value == 1


def test_an_interrupted_real_run_is_rolled_back(store):
    def interrupted(ctx):
        ctx.write("a", 1)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        setup(store=store, tools=[Tool(interrupted, Effect.BUFFERED)])[0].call(Call("interrupted"))
    assert store.write("b", 1)
    assert balances(store) == [100, 1]


def test_waiting_for_the_lock_does_not_hold_the_event_loop(store, path, sql):
    waiting = threading.Event()

    class Telling(SqliteStore):
        def transaction(self, **options):
            waiting.set()
            return super().transaction(**options)

    async def main(store):
        async with inorder.Executor(tools=[TRANSFER], store=store) as ex:
            ex.speculate(TRANSFER.call())
            await ex.settle()
            sql("BEGIN IMMEDIATE")
            ticket = ex.issue(TRANSFER.call())
            await asyncio.to_thread(waiting.wait)
            sql("SELECT 1")
            return await ticket

    with Telling(path, timeout=30, **ACCOUNTS) as patient:
        assert asyncio.run(main(patient)).reused


VALUES = [
    *(None, True, 1, 1.0, -0.0, float("inf"), float("nan"), 2**70, 10**5000, 1j),
    *("", "\0x", "\ud800", b"", b"inorder-value 1\n[]", {1}, {(1, 2): [b"x", {"a": ()}]}),
    *(decimal.Decimal("1.10"), uuid.UUID(int=1), datetime.timedelta(-1, 2, 3)),
    *(datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)),
]


def test_values_come_back_as_they_were_written_after_a_restart(path):
    with SqliteStore(path) as store:
        versions = store.write_all({str(number): value for number, value in enumerate(VALUES)})
    with SqliteStore(path) as store:
        for number, value in enumerate(VALUES):
            found, version = store.read(str(number))
            assert (fingerprint(found), version) == (fingerprint(value), versions[str(number)])


def test_a_database_of_layout_1_opens(path, sql):
    sql("""CREATE TABLE resources (name TEXT PRIMARY KEY NOT NULL, value);
           INSERT INTO resources VALUES ('a', CAST('inorder-value 1\n["tuple",[true]]' AS BLOB));
           CREATE TABLE inorder_stamps_1_resources (name TEXT PRIMARY KEY, stamp TEXT NOT NULL);
           INSERT INTO inorder_stamps_1_resources VALUES ('a', 'AB')""")
    with SqliteStore(path) as store:
        assert (store.read("a")[0], store.version("a")[:3]) == ((True,), "AB-")


def test_a_value_that_it_cannot_hold_is_refused_by_name(store):
    ex, _ = setup(store=store)
    put = call("put", name="a", value=Call("x"))
    run_early(ex, put)
    assert "cannot hold a Call" in str(ex.call(put).error)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("id, amount", "has no column 'name'"),
        ("name TEXT, value", "exactly one name"),
        ("name INTEGER PRIMARY KEY, value", "exactly one name"),
        ("name TEXT PRIMARY KEY COLLATE NOCASE, value", "exactly one name"),
        ("name TEXT, value, PRIMARY KEY (name, value)", "exactly one name"),
    ],
)
def test_a_table_that_cannot_be_a_store_is_refused_and_left_alone(path, sql, columns, message):
    sql(f"CREATE TABLE resources ({columns})")
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        SqliteStore(path)
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_is_refused_and_left_alone(path):
    path.write_text("my notes " * 100)
    with pytest.raises(sqlite3.DatabaseError, match=r"bank\.db"):
        SqliteStore(path)
    assert path.read_text() == "my notes " * 100


DYING = """
import os, sys
from inorder_core import Effect, Executor, SqliteStore, Tool
from tests.reference.stores import transfer

class Dying(SqliteStore):
    def _run(self, sql, *parameters):
        rows = super()._run(sql, *parameters)
        if sql.startswith(sys.argv[2]):
            os._exit(9)
        return rows

tool = Tool(transfer, Effect.BUFFERED)
store = Dying(sys.argv[1], table="my accounts", key="id", value="balance")
executor = Executor([tool], store=store, journal=sys.argv[1] + ".intent")
executor.speculate(tool.call())
executor.settle()
executor.call(tool.call())
"""


@pytest.mark.parametrize(
    ("after", "outsider", "outcome"),
    [
        ("UPDATE", {}, Outcome.RECOVERED),
        ("COMMIT", {}, Outcome.RECOVERED),
        ("COMMIT", {"a": 90}, Outcome.RECOVERED),
        ("UPDATE", {"a": 90, "b": 110}, Outcome.UNKNOWN),
    ],
)
def test_a_process_that_dies_in_a_promotion_is_recovered(store, path, after, outsider, outcome):
    command = [sys.executable, "-c", DYING, path, after]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == 9
    store.write_all(outsider)
    with setup(store=store, journal=f"{path}.intent")[0] as ex:
        assert (ex.recovered.outcome, balances(store)) == (outcome, [90, 110])


def test_the_core_works_in_a_python_without_sqlite():
    code = "import sys; sys.modules['sqlite3'] = None; import inorder; inorder.Shell(None).close()"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
