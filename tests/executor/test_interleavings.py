"""Drafts, calls, cancellations and denials in any order leave the results of a serial run."""

import asyncio
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from inorder import Call, Effect, Executor, MemoryStore, Outcome, Tool
from tests.executor.support import checked, turns

CALLS = st.builds(
    lambda tool, name, pause: Call(tool, {"name": name, "pause": pause}),
    st.sampled_from(["get", "add", "peek", "send", "sly"]),
    st.sampled_from("xy"),
    st.sampled_from([0, 3]),
)
MOVES = st.one_of(
    st.tuples(st.just("draft"), st.lists(CALLS, max_size=3)),
    st.tuples(st.just("issue"), st.lists(CALLS, max_size=3)),
    st.tuples(st.just("cancel"), st.integers(0, 5)),
    st.tuples(st.just("wait"), st.integers(0, 12)),
)


def make_tools(store, sent):
    """Each has its effect in its last step, so a cancelled call took effect if it has a value."""

    async def get(ctx, name, pause):
        value = ctx.read(name, 0)
        await turns(pause)
        return value

    async def add(ctx, name, pause):
        value = await get(ctx, name, pause) + 1
        ctx.write(name, value)
        return value

    async def peek(name, pause):
        await turns(pause)
        return store.read(name)[0]

    async def send(ctx, name, pause):
        sent.append(await add(ctx, name, pause))
        return sent[-1]

    async def sly(ctx, name, pause):
        value = await get(ctx, name, pause)
        ctx.irreversible("the mail")
        sent.append(value)
        return value

    reads = [Tool(get, Effect.READ), Tool(sly, Effect.READ), Tool(peek, Effect.OPAQUE)]
    return [*reads, Tool(add, Effect.BUFFERED), send]


async def play(moves, denied, log):
    store, sent, tickets = MemoryStore({"x": 0, "y": 0}), [], []

    async def approve(call):
        await turns(call.args["pause"])
        return call.tool != denied

    tools = make_tools(store, sent)
    async with Executor(tools=tools, store=store, approve=denied and approve, log=log) as ex:
        for move, argument in moves:
            if move == "draft":
                ex.speculate(*argument)
            elif move == "issue":
                tickets += map(ex.issue, argument)
            elif move == "wait":
                await turns(argument)
            elif argument < len(tickets):
                tickets[-1 - argument].cancel()
        results = [await ticket for ticket in tickets]
    return results, sent, {name: store.read(name)[0] for name in "xy"}


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(MOVES, max_size=14), st.sampled_from([None, "add", "send"]))
def test_any_interleaving_is_a_serial_run(moves, denied):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        results, sent, final = asyncio.run(asyncio.wait_for(play(moves, denied, log), 60))
        checked(log)
    state, expected_sent = {"x": 0, "y": 0}, []
    for result in results:
        tool, name = result.call.tool, result.call.args["name"]
        assert result.error is None
        if result.outcome is not Outcome.COMMITTED and result.value is None:
            continue
        assert tool != denied
        state[name] += tool in ("add", "send")
        expected_sent += [state[name]] * (tool in ("send", "sly"))
        assert result.value == state[name]
    assert (sent, final) == (expected_sent, state)
