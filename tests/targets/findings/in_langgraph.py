"""The audit's findings in LangGraph, with LangGraph alone. Each asserts what was found."""

import asyncio
import contextlib
import os
import tempfile
from pathlib import Path

from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

THREAD, SENT = {"configurable": {"thread_id": "1"}}, Path("sent")


async def send(label: str) -> str:
    """Send a message. A label may ask first, hang, or crash the first process after sending."""
    if label == "ask" and not interrupt("may I?"):
        return "denied"
    if label == "hang":
        await asyncio.Event().wait()
    if label in ("ask", "crash"):
        await asyncio.sleep(0.3)
    with SENT.open("a") as file:
        print(label, file=file)
    if label == "crash" and sent().count("crash") == 1:
        os._exit(0)
    return "sent"


def sent():
    return SENT.read_text().split() if SENT.exists() else []


def turn(*labels):
    calls = [{"id": label, "name": "send", "args": {"label": label}} for label in labels]
    return {"messages": [AIMessage("", tool_calls=calls)]}


async def run(given):
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        graph = StateGraph(MessagesState).add_node(ToolNode([send])).add_edge(START, "tools")
        graph = graph.compile(saver)
        with contextlib.suppress(TimeoutError):
            hangs = "hang" in str(given)
            async with asyncio.timeout(3 if hangs else None):
                await graph.ainvoke(given, THREAD, durability="sync")
        await asyncio.sleep(0.2)
        return (await graph.aget_state(THREAD)).values["messages"]


def effect_during_approval():
    asyncio.run(run(turn("ask", "later")))
    assert sent() == ["later"]


def effect_repeated_after_approval():
    asyncio.run(run(turn("first", "ask")))
    asyncio.run(run(Command(resume=True)))
    assert sent() == ["first", "first", "ask"]


def double_resume():
    async def twice():
        await asyncio.gather(run(Command(resume=True)), run(Command(resume=True)))

    asyncio.run(run(turn("ask")))
    asyncio.run(twice())
    assert sent() == ["ask", "ask"]


def finished_call_cancelled():
    messages = asyncio.run(run(turn("first", "hang")))
    assert (sent(), [message.type for message in messages]) == (["first"], ["ai"])


def calls_repeated_after_kill():
    if os.fork() == 0:
        asyncio.run(run(turn("first", "crash")))
    os.wait()
    asyncio.run(run(None))
    assert sent() == ["first", "crash", "first", "crash"]


for finding in (
    effect_during_approval,
    effect_repeated_after_approval,
    double_resume,
    finished_call_cancelled,
    calls_repeated_after_kill,
):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        finding()
        print(finding.__name__, sent())
