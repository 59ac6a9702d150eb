"""Calls that an early run could get wrong, because it has copies and holds its writes back."""

import collections
import dataclasses
import datetime
import os
import time

import pytest

from inorder_core import Effect, MemoryStore, Outcome, Outside, Tool
from inorder_core._context import Stopped
from inorder_core._observation import Observation
from inorder_core._plain import fingerprint
from inorder_core._recording import RecordingContext
from inorder_core._world import World
from tests.reference.support import call, run_early, setup


def after_a_draft(function, drafted=None, issued=None):
    ex, _ = setup(tools=[Tool(function, Effect.PURE, name="tool")])
    run_early(ex, call("tool", **drafted or {}))
    return ex.run(call("tool", **issued or drafted or {}))


def test_an_object_that_equals_only_itself_is_never_stood_in_for():
    @dataclasses.dataclass(eq=False)
    class Unit:
        name: str

    metre = Unit("m")
    assert after_a_draft(lambda unit: {metre: 1}.get(unit), {"unit": metre}).value == 1
    assert after_a_draft(lambda: metre).value == metre


def test_an_object_whose_copy_shares_its_parts_is_not_given_to_a_candidate():
    @dataclasses.dataclass
    class Bag:
        items: list

        def __deepcopy__(self, memo):
            return Bag(self.items)

    bag = Bag([])
    after_a_draft(lambda bag: bag.items.append(1), {"bag": bag})
    assert bag.items == [1]


def test_an_exception_keeps_what_it_holds_in_slots():
    class Refused(Exception):
        __slots__ = ("code",)

    def refuse():
        error = Refused()
        error.code = 4
        raise error

    assert after_a_draft(refuse).error.code == 4
    assert after_a_draft(lambda: "".missing).error.name == "missing"


def caused_by(cause):
    try:
        raise ValueError("bad") from cause
    except ValueError as error:
        return error


def test_an_exception_keeps_its_origin_wherever_it_is():
    result = after_a_draft(lambda: [caused_by(KeyError("k"))])
    (error,) = result.value
    assert (result.reused, error.__cause__.args) == (True, ("k",))
    assert error.__traceback__ is not None
    drafted, issued = ({"error": caused_by(KeyError(key))} for key in "ab")
    assert after_a_draft(lambda error: error.__cause__.args, drafted, issued).value == ("b",)


def test_time_zones_that_print_alike_are_not_the_same():
    class Zone(datetime.tzinfo):
        def __init__(self, hours=0):
            self.hours = hours

        def utcoffset(self, when):
            return datetime.timedelta(hours=self.hours)

        def __repr__(self):
            return "Zone"

    def noon(zone):
        return {"when": datetime.datetime(1970, 1, 1, 12, tzinfo=zone)}

    def hour(when):
        return when.timestamp() / 3600

    assert after_a_draft(hour, noon(Zone(1)), noon(Zone(2))).value == 10
    assert after_a_draft(hour, noon(datetime.UTC)).reused


def test_a_mappings_own_attributes_count():
    marked = collections.OrderedDict()
    marked.note = 1
    assert fingerprint(marked) != fingerprint(collections.OrderedDict())


def test_a_real_run_gets_its_own_copy_of_a_set_whose_order_no_copy_keeps():
    sparse = set(range(100))
    for number in set(range(100)) - {7, 8}:
        sparse.remove(number)
    assert list(sparse) != list(set(list(sparse)))  # noqa: C414
    tool = Tool(lambda ctx: ctx.read("tags").add(99), Effect.READ, name="spoil")
    ex, store = setup({"tags": sparse}, [tool])
    ex.run(call("spoil"))
    assert store.read("tags")[0] == {7, 8}


def test_an_outside_resource_is_not_read_early_after_the_runs_own_write():
    def publish(ctx):
        ctx.write("page", "new")
        return ctx.fetch("site")

    store = MemoryStore({"page": "old"})
    outside = {"site": Outside(read=lambda: store.read("page"), early=True)}
    ex, _ = setup(tools=[Tool(publish, Effect.BUFFERED)], store=store, outside=outside)
    run_early(ex, call("publish"))
    result = ex.run(call("publish"))
    assert result.value == "new"
    assert "site after a write" in result.reason


@pytest.mark.parametrize("declared", [{"effect": Effect.OPAQUE}, {"needs": "site"}])
def test_a_tool_that_reads_by_itself_does_not_write_early(declared):
    def publish(ctx):
        ctx.write("page", "new")
        return store.read("page")[0]

    store = MemoryStore({"page": "old"})
    outside = {"site": Outside(probe=lambda: store.version("page"), early=True)}
    tool = Tool(publish, **{"effect": Effect.BUFFERED, **declared})
    ex, _ = setup(tools=[tool], store=store, outside=outside)
    ex.issue(call("get", name="other"))
    ticket = ex.issue(call("publish"))
    ex.settle()
    result = ex.wait(ticket)
    assert result.value == "new"
    assert "might read back" in result.reason


def test_a_clock_that_jumps_and_comes_back_has_moved():
    readings = [0.0, 500.0]  # The run's start, and then its own reading.
    tool = Tool(lambda ctx: ctx.now(), Effect.TIMED, name="now")
    ex, _ = setup(tools=[tool], clock=lambda: readings.pop(0) if readings else 0.0)
    run_early(ex, call("now"))
    assert ex.run(call("now")).value == 0.0


def test_a_second_thread_cannot_get_ahead_of_an_escalation():
    """The first escalation is held up, and what another thread would do meanwhile is done in it."""
    told = []

    def escalate(effect, resource):
        told.append(effect)
        if len(told) == 1:
            ctx.now()
            assert told == [Effect.TIMED, Effect.TIMED]
        elif effect is Effect.IRREVERSIBLE:
            assert not ctx._record(Observation(), ended=True, intact=True).complete
        return True

    ctx = RecordingContext(World(MemoryStore(), {}, time.time), [], escalate)
    ctx.now()
    with pytest.raises(Stopped):
        ctx.irreversible("mail")


def test_an_argument_that_cannot_be_printed_does_not_stop_a_journalled_call(tmp_path):
    class Unprintable:
        def __repr__(self):
            raise RuntimeError

    with setup(journal=tmp_path / "journal")[0] as ex:
        assert ex.run(call("put", name="a", value=Unprintable())).outcome is Outcome.COMMITTED


def test_an_intent_that_could_not_be_synced_is_not_left_for_recovery(tmp_path, monkeypatch):
    def failing(descriptor):
        raise OSError("Input/output error")

    with setup(journal=tmp_path / "journal", fsync=True)[0] as ex:
        run_early(ex, call("add", name="a"))
        monkeypatch.setattr(os, "fsync", failing)
        ex.issue(call("add", name="a"))
        for _ in ("begin", "validate"):
            ex.step(ex.moves()[0])
        assert (tmp_path / "journal").read_bytes() == b""


@pytest.mark.parametrize("error", [ConnectionError, KeyboardInterrupt])
def test_a_write_that_landed_before_the_store_raised_is_made_once(error):
    errors = []

    class Lossy(MemoryStore):
        def write(self, *args):
            version = super().write(*args)
            if errors:
                raise errors.pop()
            return version

    ex, store = setup(store=Lossy({"n": 0}))
    run_early(ex, call("add", name="n"))
    errors.append(error)
    ticket = ex.issue(call("add", name="n"))
    if error is KeyboardInterrupt:
        with pytest.raises(error):
            ex.wait(ticket)
    result = ex.wait(ticket)
    outcome = Outcome.UNKNOWN if error is KeyboardInterrupt else Outcome.COMMITTED
    assert (result.outcome, type(result.error), store.read("n")[0]) == (outcome, error, 1)
