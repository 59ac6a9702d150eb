"""Stores that refuse, lose replies or are plainly wrong, under both executors."""

import errno
import http.client
import itertools
import shutil
import subprocess

import pytest

from inorder_core import BrokenStore, Call, Effect, MemoryStore, Outcome, Outside, Tool
from inorder_core.driver.log import read_log, replay
from tests.reference.stores import HOSTS, Swapping, drafted, transfer
from tests.reference.support import add, call, run_early, setup, step_until

both = pytest.mark.parametrize("host", HOSTS, ids=["reference", "production"])
ADD = Call("add", {"name": "a"})


def careful(ctx):
    ctx.write("a", ctx.read("a") - 10)
    try:
        ctx.write("b", ctx.read("b") + 10)
    except OSError:
        ctx.write("a", ctx.read("a") + 10)
        return "refunded", ctx.list()
    ctx.write("c", ctx.list())
    return "done"


def twice(ctx):
    ctx.write("b", -1)
    ctx.write("b", 5)


def spread(ctx):
    ctx.delete("a")
    for name in "bcd":
        ctx.write(name, ctx.exists("a"))


TOOLS = [Tool(each, Effect.BUFFERED) for each in (transfer, careful, twice, spread, add)]


class Faulty(MemoryStore):
    """Every write to `broken` raises, in one of several ways."""

    broken = way = None

    def can_write(self, name, value):
        return True  # It knows its types, and meets its constraints only when it writes.

    def write(self, name, value, expected=None):
        if name != self.broken or (self.way == "constraint" and value != -1):
            return super().write(name, value, expected)
        if self.way == "landed":
            super().write(name, value, expected)
        if self.way in ("outsider", "equal outsider"):
            super().write(name, 7 if self.way == "outsider" else value)
        raise OSError(self.way)


@both
@pytest.mark.parametrize("way", ["refused", "constraint", "landed", "outsider", "equal outsider"])
def test_a_failing_write_gives_what_a_serial_run_gives(host, way, tmp_path):
    def play(tool, broken, early):
        store = Faulty({"a": 100, "b": 100})
        store.broken, store.way = broken, way
        with host(TOOLS, store=store, log=tmp_path / "log", journal=tmp_path / "journal") as ex:
            if early:
                drafted(ex, Call(tool))
            result = ex.call(Call(tool))
        assert (tmp_path / "journal").read_bytes() == b""
        return result.outcome, result.value, repr(result.error), [store.read(n)[0] for n in "abcd"]

    for tool, broken in itertools.product(("transfer", "careful", "twice", "spread"), "abc"):
        assert play(tool, broken, True) == play(tool, broken, False), (tool, broken)
    assert replay(read_log(tmp_path / "log")).breach is None


@both
def test_the_reason_names_the_error_and_the_resource(host):
    store = Faulty({"a": 100, "b": 100})
    store.broken = "b"
    with host(TOOLS, store=store) as ex:
        drafted(ex, Call("transfer"))
        assert ex.call(Call("transfer")).reason == "effect check: the store raised OSError at `b`"


@both
@pytest.mark.parametrize(
    ("method", "tool", "reason"),
    [
        ("read", "transfer", "record check: the store raised OSError at `a`"),
        ("version", "twice", "effect check: the store raised OSError at `b`"),
    ],
)
def test_the_reason_blames_the_store_for_a_look_that_raised(host, method, tool, reason):
    def once(*args):
        delattr(store, method)
        raise OSError

    store = MemoryStore({"a": 100, "b": 100})
    with host(TOOLS, store=store) as ex:
        if method == "version":
            drafted(ex, Call(tool))
        setattr(store, method, once)
        if method == "read":
            drafted(ex, Call(tool))
        assert ex.call(Call(tool)).reason == reason


@both
def test_a_run_that_strays_when_it_is_resumed_is_partial_and_keeps_the_error(host):
    amounts = itertools.count(1)
    tool = Tool(lambda ctx: transfer(ctx, amount=next(amounts)), Effect.BUFFERED, name="fickle")
    store = Faulty({"a": 100, "b": 100})
    store.broken = "b"
    with host([tool], store=store) as ex:
        drafted(ex, tool.call())
        result = ex.call(tool.call())
    assert (result.outcome, result.conflicts) == (Outcome.PARTIAL, ("b",))
    assert (type(result.error), store.read("a")[0]) == (OSError, 99)


@both
@pytest.mark.parametrize("lands", [False, True])
def test_a_write_all_that_raises_is_never_partial_nor_made_twice(host, lands):
    class Lossy(Swapping):
        def write_all(self, values, expected):
            if lands:
                super().write_all(values, expected)
            raise ConnectionResetError if lands else ConnectionRefusedError

    store = Lossy({"a": 100, "b": 100})
    with host(TOOLS, store=store) as ex:
        drafted(ex, Call("transfer"))
        result = ex.call(Call("transfer"))
        assert "had not run early" in ex.call(Call("transfer", {"amount": 0})).reason
    assert result.outcome is (Outcome.UNKNOWN if lands else Outcome.COMMITTED)
    assert isinstance(result.error, ConnectionError) is lands
    assert [store.read(name)[0] for name in "ab"] == [90, 110]


@pytest.mark.parametrize("changed", ["a", "b", "rate"])
def test_write_all_checks_every_read_once_more(changed):
    def pay(ctx):
        return transfer(ctx, amount=ctx.read("rate"))

    store = Swapping({"a": 100, "b": 100, "rate": 10})
    ex, _ = setup(store=store, tools=[Tool(pay, Effect.BUFFERED)])
    run_early(ex, Call("pay"))
    ticket = ex.issue(Call("pay"))
    step_until(ex, "promote")
    store.write(changed, 50)
    result = ex.wait(ticket)
    assert result.reason == f"dependency check: `{changed}` changed before it could be written"
    expected = {"a": [40, 110], "b": [90, 60], "rate": [50, 150]}[changed]
    assert (result.outcome, [store.read(n)[0] for n in "ab"]) == (Outcome.COMMITTED, expected)


def wrapped():
    try:
        raise TimeoutError
    except TimeoutError as error:
        raise LookupError("no row") from error


def raising(error):
    def function():
        raise error

    return function


@both
@pytest.mark.parametrize(
    ("declared", "fail"),
    [
        ({"effect": Effect.EXTERNAL, "needs": "db"}, raising(RuntimeError("database is locked"))),
        ({"effect": Effect.PURE}, raising(ConnectionResetError())),
        ({"effect": Effect.PURE}, raising(OSError(errno.EMFILE, "Too many open files"))),
        ({"effect": Effect.PURE}, wrapped),
    ],
)
def test_a_passing_error_is_not_reused(host, declared, fail):
    outage = [True]
    tool = Tool(lambda: fail() if outage else "fine", name="report", **declared)
    with host([tool], outside={"db": Outside(probe=lambda: "7", early=True)}) as ex:
        drafted(ex, tool.call())
        outage.clear()
        result = ex.call(tool.call())
    assert (result.value, result.reason[:12]) == ("fine", "record check")


class Silent(MemoryStore):
    def write(self, *args):
        super().write(*args)


class Truthful(MemoryStore):
    def write(self, *args):
        return super().write(*args) is not None


class SilentAll(Swapping):
    def write_all(self, *args):
        super().write_all(*args)


class Counting(MemoryStore):
    def read(self, name):
        return super().read(name)[0], 1


class Frozen(MemoryStore):
    def read(self, name):
        return super().read(name)[0], "1"

    def version(self, name):
        return "1"

    def write(self, name, value, expected=None):
        super().write(name, value)
        return "1"


@both
@pytest.mark.parametrize(
    ("store_type", "message", "left"),
    [
        (Silent, "`write` returned None", 1),
        (Truthful, "gave True as the version", 1),
        (SilentAll, "`write_all` returned None", 1),
        (Counting, "must be a non-empty string", 0),
        (Frozen, "the same version", 1),
    ],
)
def test_a_plainly_wrong_store_is_an_error_and_no_write_is_doubled(host, store_type, message, left):
    def play(ex):
        drafted(ex, ADD)
        ex.call(ADD)

    store = store_type({"a": 0})
    with host(TOOLS, store=store) as ex:
        for attempt in (play, lambda ex: ex.call(ADD)):
            with pytest.raises(BrokenStore, match=message):
                attempt(ex)
    assert store.read("a")[0] == left


@both
@pytest.mark.parametrize("store", [{}, MemoryStore, "bank.db"])
def test_what_is_no_store_is_refused_at_once(host, store):
    with pytest.raises(BrokenStore):
        host(TOOLS, store=store)


def test_an_outsiders_equal_write_is_not_taken_for_a_wrong_store():
    ex, store = setup({"a": 0})
    run_early(ex, ADD)
    ticket = ex.issue(ADD)
    step_until(ex, "promote")
    store.write("a", 1)
    assert (ex.wait(ticket).value, store.read("a")[0]) == (2, 2)


class Rounding(MemoryStore):
    def write(self, name, value, expected=None):
        return super().write(name, int(value), expected)


def test_a_chained_read_of_a_value_that_the_store_converts_runs_for_real():
    ex, _ = setup(store=Rounding())
    chain = call("put", name="a", value=105.0), call("get", name="a")
    run_early(ex, *chain)
    assert repr(ex.call_batch(chain)[1].value) == "105"


def test_a_run_that_read_back_a_value_which_the_store_converts_gives_no_answer():
    def echo(ctx):
        ctx.write("a", 105.0)
        return ctx.read("a")

    ex, _ = setup(store=Rounding(), tools=[Tool(echo, Effect.BUFFERED)])
    run_early(ex, Call("echo"))
    with pytest.raises(BrokenStore, match=r"gives back 105 for the 105\.0"):
        ex.call(Call("echo"))


def crashed(tmp_path, store):
    """The journal that a crash leaves just before a transfer's first write."""
    ex, _ = setup(store=store, tools=TOOLS, journal=tmp_path / "live")
    run_early(ex, Call("transfer"))
    ex.issue(Call("transfer"))
    step_until(ex, "promote")
    return shutil.copy(tmp_path / "live", tmp_path / "left")


@both
@pytest.mark.parametrize(
    ("store_type", "outsider", "outcome", "conflicts", "left"),
    [
        (MemoryStore, {"a": 90}, Outcome.PARTIAL, ("a",), [90, 110]),
        (Swapping, {}, Outcome.RECOVERED, (), [90, 110]),
        (Swapping, {"a": 90}, Outcome.DROPPED, ("a", "b"), [90, 100]),
        (Swapping, {"a": 90, "b": 110}, Outcome.UNKNOWN, ("a", "b"), [90, 110]),
    ],
)
def test_recovery_takes_no_equal_value_for_its_own(
    host, tmp_path, store_type, outsider, outcome, conflicts, left
):
    store = store_type({"a": 100, "b": 100})
    journal = crashed(tmp_path, store)
    for name, value in outsider.items():
        store.write(name, value)
    with host(TOOLS, store=store, journal=journal) as ex:
        (recovered,) = ex.recovered if isinstance(ex.recovered, tuple) else [ex.recovered]
    assert (recovered.outcome, recovered.conflicts) == (outcome, conflicts)
    assert [store.read(name)[0] for name in "ab"] == left


def test_recovery_reports_the_error_of_a_write_that_it_could_not_make(tmp_path):
    store = Faulty({"a": 100, "b": 100})
    journal, store.broken = crashed(tmp_path, store), "b"
    recovered = setup(store=store, journal=journal)[0].recovered
    assert (recovered.outcome, recovered.conflicts) == (Outcome.PARTIAL, ("b",))
    assert isinstance(recovered.error, OSError)


def test_a_crash_after_a_failed_write_redoes_nothing(tmp_path):
    store = Faulty({"a": 100, "b": 100})
    store.broken = "b"
    ex, _ = setup(store=store, tools=TOOLS, journal=tmp_path / "live")
    run_early(ex, Call("transfer"))
    ex.issue(Call("transfer"))
    step_until(ex, "run")
    store.broken = None
    journal = shutil.copy(tmp_path / "live", tmp_path / "left")
    assert setup(store=store, journal=journal)[0].recovered.outcome is Outcome.UNKNOWN
    assert store.read("b")[0] == 100


@both
@pytest.mark.parametrize(
    "error",
    [
        TimeoutError(),
        ConnectionResetError(),
        subprocess.TimeoutExpired("put", 1),
        http.client.IncompleteRead(b""),
        type("DeadlineExceeded", (Exception,), {})(),
        type("Gone", (type("ConnectionError", (Exception,), {}),), {})(),
        RuntimeError("server closed the connection unexpectedly"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_a_write_whose_reply_is_lost_and_that_lands_late_is_made_once(host, error):
    class Slow(MemoryStore):
        on_its_way = None

        def read(self, name):
            if self.on_its_way:
                super().write(*self.on_its_way)
            return super().read(name)

        def write(self, name, value, expected=None):
            if expected is None:
                return super().write(name, value)
            self.on_its_way = name, value, expected
            raise error

    store = Slow({"a": 0})
    with host(TOOLS, store=store) as ex:
        drafted(ex, ADD)
        assert ex.call(ADD).error is error
    assert store.read("a")[0] == 1


def test_a_stores_own_methods_of_the_same_names_are_left_alone():
    class Own(MemoryStore):
        def transaction(self):
            raise AssertionError

        def write_all(self, values):
            raise AssertionError

    ex, store = setup(store=Own())
    run_early(ex, ADD)
    assert [ex.call(ADD).reused, ex.call(ADD).value, store.read("a")[0]] == [True, 2, 2]
