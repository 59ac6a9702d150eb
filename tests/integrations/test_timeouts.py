"""A tool that timed out does not land after a later one, and waiting uses up no timeout."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import agents
import anyio.to_thread
import pydantic_ai
import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.errors import NodeTimeoutError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy, Send, TimeoutPolicy
from pydantic_ai.toolsets import FunctionToolset

from inorder.integrations import _stragglers, langgraph
from inorder.integrations.pydantic_ai import InOrder
from tests.integrations import support

WRITE, SEND = ("write", {"text": "a"}), ("send", {"text": "b"})


def slow_tools(world, kind):
    """The write outlives its timeout, and lands at once if the next call did not wait for it."""
    write, send, *_ = support.make_tools(world, patience=0.6)

    async def to_thread(text: str) -> str:
        """Append from a thread."""
        return await asyncio.to_thread(write, text)

    async def own_pool(text: str) -> str:
        """Append from a pool."""
        return await asyncio.get_running_loop().run_in_executor(ThreadPoolExecutor(), write, text)

    async def by_anyio(text: str) -> str:
        """Append from one of anyio's threads."""
        return await anyio.to_thread.run_sync(write, text, abandon_on_cancel=True)

    async def cleanup(text: str) -> str:
        """Append while being cancelled."""
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.to_thread(write, text)

    chosen = {"blocking": write, "to_thread": to_thread, "own_pool": own_pool, "cleanup": cleanup}
    chosen["anyio"] = by_anyio
    chosen[kind].__name__ = "write"
    return chosen[kind], send


@pytest.mark.parametrize("turns", [[[WRITE, SEND]], [[WRITE], [SEND]]], ids=["one", "two"])
@pytest.mark.parametrize("kind", ["blocking", "to_thread", "own_pool"])
def test_pydantic_ai(kind, turns):
    world = []
    write, send = slow_tools(world, kind)
    toolsets = [FunctionToolset([write], timeout=0.2)]
    model = support.pydantic_model(*turns)
    agent = pydantic_ai.Agent(model, tools=[send], toolsets=toolsets, capabilities=[InOrder()])
    assert b"Timed out" in asyncio.run(agent.run("go")).all_messages_json()
    assert (world, _stragglers._running) == (["a", "b"], {})


@pytest.mark.parametrize("kind", ["to_thread", "own_pool", "cleanup", "anyio"])
def test_openai_agents(kind):
    world = []
    write, send = slow_tools(world, kind)
    tools = [agents.function_tool(write, timeout=0.2), send]
    assert "timed out" in support.through_openai_agents(tools, [WRITE, SEND])[0]
    assert world == ["a", "b"]


def test_a_cancelled_openai_agents_run_ends_after_its_tool_has_unwound():
    async def scenario():
        async def write(text: str) -> str:
            try:
                run.cancel()
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.2)
                world.append(text)

        world = []
        tools = [write, support.make_tools(world)[1]]
        run = agents.Runner.run_streamed(support.openai_agent(tools, [WRITE, SEND]), "go")
        async for _ in run.stream_events():
            pass
        return list(world)

    assert asyncio.run(scenario()) == ["a"]


def test_a_tool_that_never_ends_holds_up_only_later_calls(monkeypatch):
    monkeypatch.setattr(_stragglers, "PATIENCE", 0.05)
    world, release = [], threading.Event()

    def run(*turn):
        stuck = pydantic_ai.Tool(lambda: release.wait(60), name="stuck", timeout=0.2)
        tools = [stuck, *support.make_tools(world)]
        agent = pydantic_ai.Agent(
            support.pydantic_model(turn), tools=tools, capabilities=[InOrder()]
        )
        return agent.run_sync("go").output

    try:
        assert run(("stuck", {})) == "done"
        with pytest.raises(RuntimeError, match=r"'stuck' timed out .* still running"):
            run(("stuck", {}), SEND)
    finally:
        release.set()
    assert world == []


def through_graph(tools, turn, *, apart, **options):
    calls = [{"name": n, "args": args, "id": f"c{i}"} for i, (n, args) in enumerate(turn)]
    message = AIMessage("", tool_calls=calls)
    graph = StateGraph(MessagesState).add_node("tools", langgraph.ToolNode(tools), **options)
    sends = [Send("tools", [call]) for call in message.tool_calls]
    graph.add_conditional_edges(START, lambda _: sends if apart else "tools")
    return asyncio.run(graph.compile().ainvoke({"messages": [message]}))


@pytest.mark.parametrize("kind", ["blocking", "to_thread", "cleanup"])
def test_langgraph_with_an_error_handler(kind):
    def excuse(state):
        return {"messages": [ToolMessage("late", tool_call_id="c0")]}

    world = []
    tools = slow_tools(world, kind)
    through_graph(tools, [WRITE, SEND], apart=True, timeout=0.3, error_handler=excuse)
    assert world == ["a", "b"]


@pytest.mark.parametrize("apart", [False, True])
def test_langgraph_retries_only_when_the_first_attempt_has_landed(apart):
    world, overtaken = [], threading.Event()

    def write(text: str) -> str:
        """Slow at first."""
        if text == "a" and "started" not in world:
            world.append("started")
            overtaken.wait(0.8)
            world.append("landed")
        else:
            world.append(text)
            overtaken.set() if text != "0" else None
        return "ok"

    policy = RetryPolicy(initial_interval=0.01, jitter=False, retry_on=NodeTimeoutError)
    turn = [("write", {"text": text}) for text in "0ab"]
    through_graph([write], turn, apart=apart, timeout=0.5, retry_policy=policy)
    assert world == ["0", "started", "landed", "a", "b"]


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("limit", ["run_timeout", "idle_timeout"])
def test_each_langgraph_call_has_the_whole_timeout(limit, apart):
    async def nap(seconds: float) -> str:
        """Sleep."""
        await asyncio.sleep(seconds)
        return "ok"

    options = {"apart": apart, "timeout": TimeoutPolicy(**{limit: 1})}
    state = through_graph([nap], [("nap", {"seconds": 0.2})] * 7, **options)
    assert support.tool_outputs(state) == ["ok"] * 7
    with pytest.raises(NodeTimeoutError):
        through_graph([nap], [("nap", {"seconds": 0}), ("nap", {"seconds": 60})], **options)
