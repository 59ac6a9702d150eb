"""Python tools: drafts, chains, batches, and what must never be reused."""

import asyncio
import threading

import attrs
import pytest

from inorder import Call, Caveat, Effect, Executor, MemoryStore, Outcome, Shell, Tool, UnknownTool
from inorder._executor.driver import Driver
from inorder._executor.speculation import MAX_AGE, MAX_CANDIDATES
from inorder._sandbox.evidence import Limits
from tests.executor.support import PATIENCE, asynchronous, disagreements, issued_into, turns, until


def get(ctx, name):
    return ctx.read(name, None)


def put(ctx, name, value):
    ctx.write(name, value)


async def add(ctx, name):
    value = ctx.read(name, 0) + 1
    await asyncio.sleep(0)
    ctx.write(name, value)
    return value


TOOLS = [Tool(get, Effect.READ), Tool(put, Effect.BUFFERED), Tool(add, Effect.BUFFERED)]
GET, ADD = Call("get", {"name": "x"}), Call("add", {"name": "x"})


def put_x(value):
    return Call("put", {"name": "x", "value": value})


@asynchronous
async def test_a_chain_is_hidden_until_it_is_issued_and_then_reused_once(log):
    store = MemoryStore()
    async with Executor(tools=TOOLS, store=store, log=log) as ex:
        ex.speculate(put_x(4), ADD, GET)
        await ex.settle()
        assert store.list("")[0] == []
        results = [await ex.issue(call) for call in (put_x(4), ADD, GET, GET)]
    assert [r.value for r in results] == [None, 5, 5, 5]
    assert [r.reused for r in results] == [True, True, True, False]


@asynchronous
async def test_a_stale_candidate_is_run_again_and_the_reason_names_the_resource(log):
    store = MemoryStore({"x": 1})
    async with Executor(tools=TOOLS, store=store, log=log) as ex:
        ex.speculate(GET)
        await ex.settle()
        store.write("x", 2)
        result = await ex.issue(GET)
    assert (result.value, result.reused) == (2, False)
    assert result.reason == "dependency check: `x` changed after it was read"


@asynchronous
async def test_a_batch_gives_serial_results_however_long_it_is(log):
    async with Executor(tools=TOOLS, log=log) as ex:
        results = await ex.call_batch([ADD, GET] * 50)
    assert [r.value for r in results] == [n for n in range(1, 51) for _ in range(2)]


@asynchronous
async def test_a_call_behind_the_head_runs_while_the_head_does(log):
    second_ran = threading.Event()
    tools = [
        Tool(lambda: second_ran.wait(PATIENCE), name="first"),
        Tool(second_ran.set, Effect.PURE, name="second"),
    ]
    async with Executor(tools=tools, log=log) as ex:
        first, second = await ex.call_batch([Call("first"), Call("second")])
    assert first.value is True
    assert second.reused


@asynchronous
async def test_a_running_candidate_is_adopted(log):
    gate, runs = asyncio.Event(), []

    async def slow():
        runs.append(1)
        await gate.wait()
        return "done"

    async with Executor(tools=[Tool(slow, Effect.PURE)], log=log) as ex:
        ex.speculate(Call("slow"))
        ticket = ex.issue(Call("slow"))
        await turns()
        gate.set()
        result = await ticket
    assert (result.value, result.reused, runs) == ("done", True, [1])


@pytest.mark.parametrize("options", [{"patience": 0.05}, {"limits": Limits(seconds=0.05)}])
@asynchronous
async def test_a_candidate_that_hangs_costs_only_a_bounded_wait(log, options):
    release, runs = threading.Event(), []

    def once_stuck():
        runs.append(1)
        return release.wait() if len(runs) == 1 else "real"

    async with Executor(tools=[Tool(once_stuck, Effect.PURE)], log=log, **options) as ex:
        ex.speculate(Call("once_stuck"))
        await until(lambda: runs)
        result = await ex.issue(Call("once_stuck"))
    release.set()
    assert (result.value, result.reused) == ("real", False)


@asynchronous
async def test_the_head_does_not_wait_for_a_candidate_that_is_already_stale(log):
    async def stuck_on_old(ctx):
        if ctx.read("x") == "old":
            await asyncio.Event().wait()
        return ctx.read("x")

    tools = [*TOOLS, Tool(stuck_on_old, Effect.READ)]
    store = MemoryStore({"x": "old"})
    async with Executor(tools=tools, store=store, patience=1e6, log=log) as ex:
        ex.speculate(Call("stuck_on_old"))
        await turns()
        await ex.issue(put_x("new"))
        result = await ex.issue(Call("stuck_on_old"))
    assert result.value == "new"
    assert "`x` changed" in result.reason


@asynchronous
async def test_an_undeclared_tool_is_a_barrier(log):
    sent = []
    async with Executor(tools=[Tool(lambda n: sent.append(n), name="send")], log=log) as ex:
        ex.speculate(Call("send", {"n": 9}))
        await ex.settle()
        results = await ex.call_batch([Call("send", {"n": n}) for n in range(5)])
    assert sent == [0, 1, 2, 3, 4]
    assert "irreversible" in results[1].reason


@asynchronous
async def test_a_candidate_is_stopped_before_an_effect_even_if_it_catches_that(log):
    sent = []

    def sly(ctx):
        try:
            ctx.irreversible("the mail")
        except BaseException:
            return "not sent"
        sent.append(1)
        return "sent"

    async with Executor(tools=[Tool(sly, Effect.READ)], log=log) as ex:
        ex.speculate(Call("sly"))
        await ex.settle()
        assert sent == []
        result = await ex.issue(Call("sly"))
    assert (result.value, sent) == ("sent", [1])
    assert result.reason == "effect check: it reached for the mail"


@asynchronous
async def test_an_exception_is_an_observation(log):
    async with Executor(tools=[Tool(lambda: {}["k"], Effect.PURE, name="bad")], log=log) as ex:
        ex.speculate(Call("bad"))
        await ex.settle()
        early, real = await ex.issue(Call("bad")), await ex.issue(Call("bad"))
    assert (early.reused, real.reused) == (True, False)
    assert repr(early.error) == repr(real.error) == "KeyError('k')"


@asynchronous
async def test_arguments_differ_by_type_and_tools_by_revision(log):
    async with Executor(tools=[Tool(lambda v: repr(v), Effect.PURE, name="f")], log=log) as ex:
        ex.speculate(Call("f", {"v": [1]}), Call("f", {"v": 1}))
        await ex.settle()
        assert (await ex.issue(Call("f", {"v": (1,)}))).value == "(1,)"
        ex.register(Tool(lambda v: "new", Effect.PURE, name="f"))
        assert (await ex.issue(Call("f", {"v": 1}))).value == "new"


@asynchronous
async def test_arguments_that_an_earlier_call_changes_are_seen_changed(log):
    items, measured = [], threading.Event()

    def grow():
        measured.wait(PATIENCE)
        items.append(1)

    def measure(items):
        size = len(items)
        measured.set()
        return size

    async with Executor(tools=[grow, Tool(measure, Effect.PURE)], log=log) as ex:
        _, result = await ex.call_batch([Call("grow"), Call("measure", {"items": items})])
    assert (result.value, result.reused) == (1, False)


@asynchronous
async def test_a_result_is_shared_with_nobody(log):
    kept = [1]
    async with Executor(tools=[Tool(lambda: kept, Effect.PURE, name="f")], log=log) as ex:
        (candidate,) = ex._engine.speculate([Call("f")])
        (await ex._engine.drafted(candidate)).value.append("peeked")
        result = await ex.issue(Call("f"))
    assert (result.value, result.reused) == ([1], True)
    assert result.value is not kept


@pytest.mark.parametrize(("lease", "reused"), [(0, False), (1000, True)])
@asynchronous
async def test_a_tool_that_reads_the_clock_needs_a_lease(log, lease, reused):
    tool = Tool(lambda ctx: ctx.now(), Effect.READ, name="now", lease=lease)
    async with Executor(tools=[tool], log=log) as ex:
        ex.speculate(Call("now"))
        await ex.settle()
        result = await ex.issue(Call("now"))
    assert result.reused is reused
    assert result.caveats == ({Caveat.LEASE} if reused else set())


@asynchronous
async def test_a_plain_wrapper_around_an_async_function_is_awaited(log):
    wrapped = Tool(lambda ctx, name: add(ctx, name), Effect.BUFFERED, name="add")
    async with Executor(tools=[wrapped], log=log) as ex:
        assert [r.value for r in await ex.call_batch([ADD, ADD])] == [1, 2]


@asynchronous
async def test_a_store_that_refuses_a_later_write_gives_a_partial_result(log):
    class Contended(MemoryStore):
        def write(self, resource, value, expected=None):
            if resource == "a" and expected is not None:
                super().write("b", "newer")
            return super().write(resource, value, expected)

    def both(ctx):
        ctx.write("a", 1)
        ctx.write("b", 2)

    store = Contended()
    async with Executor(tools=[Tool(both, Effect.BUFFERED)], store=store, log=log) as ex:
        ex.speculate(Call("both"))
        await ex.settle()
        result = await ex.issue(Call("both"))
    assert (result.outcome, result.conflicts) == (Outcome.PARTIAL, ("b",))
    assert store.read("b")[0] == "newer"


@asynchronous
async def test_a_write_whose_reply_is_lost_is_not_made_twice(log):
    class Lossy(MemoryStore):
        def write(self, resource, value, expected=None):
            version = super().write(resource, value, expected)
            if expected is not None:
                raise ConnectionError("the reply was lost")
            return version

    store = Lossy()
    async with Executor(tools=TOOLS, store=store, log=log) as ex:
        ex.speculate(ADD)
        await ex.settle()
        assert isinstance((await ex.issue(ADD)).error, ConnectionError)
    assert store.read("x")[0] == 1


@asynchronous
async def test_unclaimed_drafts_do_not_pile_up():
    async def same(n):
        return n

    async with Executor(tools=[Tool(same, Effect.PURE)]) as ex:
        for n in range(MAX_CANDIDATES + 5):
            ex.speculate(Call("same", {"n": n}))
        await ex.settle()
        assert len(ex._engine._driver.candidates) == MAX_CANDIDATES
        assert "made room" in (await ex.issue(Call("same", {"n": 0}))).reason
        assert (await ex.issue(Call("same", {"n": MAX_CANDIDATES}))).reused


@pytest.mark.parametrize(("others", "reused"), [(MAX_AGE, True), (MAX_AGE + 1, False)])
@asynchronous
async def test_a_draft_outlives_many_other_calls_but_not_all(others, reused):
    async with Executor(tools=TOOLS) as ex:
        ex.speculate(GET)
        for _ in range(others):
            await ex.issue(Call("add", {"name": "y"}))
        assert (await ex.issue(GET)).reused is reused


@asynchronous
async def test_a_malformed_batch_issues_nothing(log):
    store = MemoryStore()
    async with Executor(tools=TOOLS, store=store, log=log) as ex:
        with pytest.raises(UnknownTool, match="'nope'"):
            await ex.call_batch([ADD, Call("nope")])
        with pytest.raises(UnknownTool, match="need a workspace"):
            await ex.run("true")
        assert (await ex.issue(GET)).value is None


def test_a_tool_that_calls_its_own_executor_gets_an_error_and_no_deadlock():
    def recurse():
        return sh.call(Call("recurse"))

    with Shell(None, tools=[recurse]) as sh:
        assert "an executor of their own" in str(sh.call(Call("recurse")).error)


def test_an_executor_refuses_a_second_loop_and_use_after_closing():
    ex = Executor()
    asyncio.run(ex.settle())
    with pytest.raises(RuntimeError, match="another event loop"):
        asyncio.run(ex.settle())
    with Shell(None) as sh:
        pass
    sh.close()
    with pytest.raises(RuntimeError, match="closed"):
        sh.settle()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clock_lease": -1}, "clock_lease must be 0 or more"),
        ({"clock_lease": float("nan")}, "clock_lease must be 0 or more"),
        ({"patience": "5"}, "patience must be a number"),
        ({"drafter": object()}, "is no drafter"),
        ({"approve": True}, "approve must be a function"),
        ({"never_early": [1]}, "a pattern must be a string"),
        ({"http": ["docs.example"]}, "is no URL prefix"),
        ({"workspace": __file__}, "is not a folder"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises((TypeError, ValueError, OSError), match=message):
        Executor(**options)


@asynchronous
async def test_a_result_that_differs_from_its_logged_answer_is_noticed(tmp_path, monkeypatch):
    answer = Driver._answer

    def adding_a_caveat(driver, given):
        answer(driver, attrs.evolve(given, caveats=frozenset({Caveat.BY_VALUE})))

    with issued_into(tmp_path / "log") as tickets:
        async with Executor(tools=TOOLS, log=tmp_path / "log") as ex:
            await ex.issue(ADD)
            monkeypatch.setattr(Driver, "_answer", adding_a_caveat)
            wrong = await ex.issue(ADD)
    assert [result for result, _ in disagreements(tmp_path / "log", tickets)] == [wrong]


@asynchronous
async def test_a_call_that_runs_with_no_journal_entry_says_so(tmp_path, monkeypatch, log):
    def full(file, data):
        raise OSError("No space left on device")

    monkeypatch.setattr("inorder_core._journal.write_all", full)
    async with Executor(tools=TOOLS, journal=tmp_path / "journal", log=log) as ex:
        ex.speculate(ADD)
        await ex.settle()
        result = await ex.issue(ADD)
    assert result.value == 1
    assert "could not be journalled" in result.reason
    assert "ran with no journal entry" in result.reason


@asynchronous
async def test_an_opaque_read_that_failed_beside_another_runs_again_at_the_head(log):
    failed = asyncio.Event()

    async def first():
        await failed.wait()
        await asyncio.sleep(0.01)

    async def second():
        if not failed.is_set():
            failed.set()
            raise RuntimeError("too many connections")
        return "fine"

    tools = [Tool(each, Effect.OPAQUE) for each in (first, second)]
    async with Executor(tools=tools, log=log) as ex:
        assert (await ex.call_batch([Call("first"), Call("second")]))[1].value == "fine"
