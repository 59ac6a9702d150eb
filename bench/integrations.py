"""One turn of eight independent 100 ms reads: each integration against its bare framework."""

import asyncio
import functools
import statistics
import time
from collections.abc import Awaitable, Callable
from typing import Any

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.messages import AIMessage
from langgraph import prebuilt
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from inorder.integrations import langgraph, openai_agents
from inorder.integrations.pydantic_ai import InOrder

CALLS, ROUNDS = [f"call-{n}" for n in range(8)], 11

Turn = Callable[[], Awaitable[Any]]


def blocking_read() -> str:
    """Wait in a thread."""
    time.sleep(0.1)
    return "read"


async def async_read() -> str:
    """Wait in a task."""
    await asyncio.sleep(0.1)
    return "read"


def langgraph_turn(read: Callable[[], Any], ordered: bool) -> Turn:
    node = langgraph.ToolNode([read], reads=[read]) if ordered else prebuilt.ToolNode([read])
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    calls = [{"name": read.__name__, "args": {}, "id": call} for call in CALLS]
    state = MessagesState(messages=[AIMessage("", tool_calls=calls)])
    if read is async_read:
        return functools.partial(graph.ainvoke, state)
    return lambda: asyncio.to_thread(lambda: graph.invoke(state, {"max_concurrency": 8}))


def pydantic_ai_turn(read: Callable[[], Any], ordered: bool) -> Turn:
    async def model(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        calls = [ToolCallPart(read.__name__, {}, call) for call in CALLS]
        return ModelResponse(calls if len(messages) == 1 else [TextPart("done")])

    order = [InOrder([read])] if ordered else []
    agent = pydantic_ai.Agent(FunctionModel(model), tools=[read], capabilities=order)
    return functools.partial(agent.run, "go")


def openai_agents_turn(read: Callable[[], Any], ordered: bool) -> Turn:
    tools: list[agents.Tool] = [agents.function_tool(read)]
    agent: agents.Agent[None] = agents.Agent("bare", tools=tools)
    if ordered:
        agent = openai_agents.Agent("ordered", tools=tools, reads=[read])

    def turn() -> Awaitable[Any]:
        calls = [function_call(read.__name__, {}, call_id=call) for call in CALLS]
        model = ScriptedModel([calls, [assistant_message("done")]])
        config = agents.RunConfig(model=model, tracing_disabled=True)
        return agents.Runner.run(agent, "go", run_config=config)

    return turn


async def seconds(turn: Turn) -> float:
    start = time.perf_counter()
    await turn()
    return time.perf_counter() - start


async def main() -> None:
    print(f"{'framework':14} {'tool':14} {'bare':>8} {'inorder':>8}  paired ratio (range)")
    for build in (langgraph_turn, pydantic_ai_turn, openai_agents_turn):
        for read in (blocking_read, async_read):
            turns = build(read, False), build(read, True)
            pairs = [[await seconds(turn) for turn in turns] for _ in range(ROUNDS + 1)][1:]
            bare, ours = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
            ratios = sorted(ordered / plain for plain, ordered in pairs)
            print(
                f"{build.__name__.removesuffix('_turn'):14} {read.__name__:14} {bare:5.0f} ms"
                f" {ours:5.0f} ms  {statistics.median(ratios):.2f}x"
                f" ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            )


if __name__ == "__main__":
    asyncio.run(main())
