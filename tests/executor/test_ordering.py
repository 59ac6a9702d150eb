"""Opaque reads, approval, cancellation, and the seams that frameworks and the agent loop use."""

import asyncio
import contextvars
import threading

import pytest

from inorder import Call, Caveat, Effect, Executor, MemoryStore, Outcome, Tool
from inorder._calls.results import Choice
from inorder_core import IllegalEvent
from inorder_core._machine.state import Chooser
from tests.executor.support import PATIENCE, asynchronous, turns, until
from tests.executor.test_tools import ADD, GET, TOOLS, put_x


@asynchronous
async def test_forty_blocking_reads_overlap_and_each_runs_once(log):
    meeting = threading.Barrier(40, timeout=PATIENCE)
    read = Tool(lambda: meeting.wait(), Effect.OPAQUE, name="read")
    async with Executor(tools=[read], log=log) as ex:
        results = await ex.call_batch([Call("read")] * 40)
    assert sorted(r.value for r in results) == list(range(40))
    assert results[1].caveats == {Caveat.OVERLAP}


@asynchronous
async def test_opaque_reads_stay_between_the_writes_around_them(log):
    cell = [0]

    async def read():
        await turns()
        return cell[0]

    async def write():
        await turns(5)
        cell[0] += 1

    async with Executor(tools=[Tool(read, Effect.OPAQUE), write], log=log) as ex:
        ex.speculate(Call("read"))
        names = ["read", "read", "write", "read", "read", "write", "read"]
        results = await ex.call_batch([Call(name) for name in names])
    assert [r.value for r in results] == [0, 0, None, 1, 1, None, 2]


@asynchronous
async def test_an_opaque_read_keeps_its_context_and_its_objects(log):
    who, lock, error = contextvars.ContextVar("who"), threading.Lock(), OSError(threading.Lock())

    async def fail():
        raise error

    reads = {"a": lambda: who.get(), "b": lambda: lock, "c": fail}
    tools = [Tool(read, Effect.OPAQUE, name=name) for name, read in reads.items()]
    async with Executor(tools=tools, log=log, patience=0) as ex:
        who.set("me")
        first, second, third = (ex.issue(Call(name)) for name in reads)
        assert (await third).error is error
        assert (await second).value is lock
        assert (await first).value == "me"


@asynchronous
async def test_approval_holds_its_call_and_every_later_effect(log):
    verdict, asked, sent = asyncio.get_running_loop().create_future(), [], []

    async def approve(call):
        asked.append(call.args["n"])
        return await verdict if call.args["n"] == 1 else True

    tools = [Tool(lambda n: sent.append(n), name="send")]
    async with Executor(tools=tools, approve=approve, log=log) as ex:
        tickets = [ex.issue(Call("send", {"n": n})) for n in range(3)]
        await tickets[0]
        await turns()
        assert sent == [0]
        verdict.set_result(False)
        results = await asyncio.gather(*tickets)
    assert [r.outcome for r in results] == ["committed", "denied", "committed"]
    assert (asked, sent) == ([0, 1, 2], [0, 2])


@pytest.mark.parametrize(
    ("approve", "reason"),
    [
        (lambda call: False, "it was denied"),
        (lambda call: "no", "only True approves"),
        (lambda call: 1 / 0, "raised ZeroDivisionError"),
    ],
)
@asynchronous
async def test_a_denied_call_leaves_nothing_though_it_ran_early(log, approve, reason):
    store = MemoryStore()
    async with Executor(tools=TOOLS, store=store, approve=approve, log=log) as ex:
        ex.speculate(ADD)
        await ex.settle()
        result = await ex.issue(ADD)
    assert result.outcome is Outcome.DENIED
    assert reason in result.reason
    assert store.list("")[0] == []


@asynchronous
async def test_cancelling_a_held_call_withdraws_its_question(log):
    async def approve(call):
        return call.tool == "get" or await asyncio.Event().wait()

    async with Executor(tools=TOOLS, approve=approve, log=log) as ex:
        held, later = ex.issue(ADD), ex.issue(GET)
        await turns()
        held.cancel()
        assert (await later).value is None
        assert (await held).outcome is Outcome.CANCELLED


@asynchronous
async def test_cancelling_a_turn_starts_none_of_its_later_effects(log):
    started, ended = [], []

    async def act(n):
        started.append(n)
        try:
            await asyncio.Event().wait()
        finally:
            await turns()
            ended.append(n)

    async with Executor(tools=[act], log=log) as ex:
        for turn in (ex.call_batch, lambda calls: asyncio.gather(*map(ex.issue, calls))):
            task = asyncio.ensure_future(turn([Call("act", {"n": n}) for n in range(3)]))
            await turns()
            task.cancel()
            await asyncio.wait([task])
            await turns(100)
    assert started == ended == [0, 0]


@asynchronous
async def test_a_cancelled_thread_writes_nothing_more_and_later_calls_wait_for_it(log):
    gate, store = threading.Event(), MemoryStore()

    def two_writes(ctx):
        ctx.write("x", 1)
        gate.wait(PATIENCE)
        ctx.write("x", 2)

    async with Executor(tools=[*TOOLS, two_writes], store=store, log=log) as ex:
        ticket, later = ex.issue(Call("two_writes")), ex.issue(GET)
        await until(lambda: store.read("x")[0] == 1)
        ticket.cancel()
        await turns()
        assert not later.done()
        gate.set()
        assert (await later).value == 1
        result = await ticket
    assert (result.outcome, result.error) == (Outcome.CANCELLED, None)


@asynchronous
async def test_a_cancelled_read_that_hangs_holds_nobody_up(log):
    gate = threading.Event()
    tools = [*TOOLS, Tool(lambda: gate.wait(), Effect.OPAQUE, name="stuck")]
    async with Executor(tools=tools, log=log) as ex:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(ex.issue(Call("stuck")), 0.01)
        assert (await ex.issue(ADD)).value == 1
    gate.set()


@pytest.mark.parametrize(("predicted", "reused"), [("real", True), ("wrong", False)])
@asynchronous
async def test_a_draft_on_a_guess_survives_only_an_exact_match(log, predicted, reused):
    gate = asyncio.Event()

    async def slow():
        await gate.wait()
        return "real"

    async with Executor(tools=[*TOOLS, slow], log=log) as ex:
        pending = ex.issue(Call("slow"))
        (candidate,) = ex._engine.speculate([ADD], guess=(pending, ex._engine.token(predicted)))
        assert (await ex._engine.drafted(candidate)).value == 1
        gate.set()
        await pending
        assert (await ex.issue(ADD)).reused is reused


@asynchronous
async def test_macro_steps_take_candidates_and_never_run_for_real(log):
    store = MemoryStore()
    group = [Choice(put_x(1)), Choice(ADD, Chooser.MACRO), Choice(put_x(7), Chooser.MACRO)]
    async with Executor(tools=TOOLS, store=store, log=log) as ex:
        with pytest.raises(IllegalEvent, match="is off"):
            ex._engine.issue(group)
        ex._engine.enable(Chooser.MACRO)
        chain = ex._engine.speculate([put_x(1), ADD])
        assert [(await ex._engine.drafted(link)).call for link in chain] == [put_x(1), ADD]
        results = await asyncio.gather(*ex._engine.issue(group))
    assert [r.outcome for r in results] == ["committed", "committed", "dropped"]
    assert store.read("x")[0] == 2


@asynchronous
async def test_streamed_calls_are_stacked(log):
    async with Executor(tools=TOOLS, log=log) as ex:
        for call in (ADD, Call("not a tool"), ADD):
            ex._stream(call)
        await ex.settle()
        results = await ex.call_batch([ADD, ADD])
    assert [(r.value, r.reused) for r in results] == [(1, True), (2, True)]
