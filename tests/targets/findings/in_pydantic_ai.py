"""The audit's findings in Pydantic AI, with Pydantic AI alone. Each asserts what was found."""

import asyncio
import contextlib

from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

sent = []


class Crash(BaseException):
    """Stands for the end of the process: all that is left is the history that was stored."""


async def send(ctx: RunContext, label: str) -> str:
    if label != "later" and not ctx.tool_call_approved:
        raise ApprovalRequired
    sent.append(label)
    if sent == ["ask", "crash"]:
        raise Crash
    return "sent"


def pause(*labels):
    """Run until the approval, and return a function that resumes from there."""
    calls = [ToolCallPart("send", {"label": label}) for label in labels]
    model = FunctionModel(lambda seen, _: ModelResponse([TextPart("done")] if seen[1:] else calls))
    agent = Agent(model, tools=[send], output_type=[str, DeferredToolRequests])
    paused = asyncio.run(agent.run("go"))
    results = paused.output.build_results(approve_all=True)
    return lambda: agent.run(message_history=paused.all_messages(), deferred_tool_results=results)


def effect_during_approval():
    pause("ask", "later")
    assert sent == ["later"]


def double_resume():
    async def twice():
        await asyncio.gather(resume(), resume())

    resume = pause("ask")
    asyncio.run(twice())
    assert sent == ["ask", "ask"]


def calls_repeated_after_kill():
    resume = pause("ask", "crash")
    with contextlib.suppress(Crash):
        asyncio.run(resume())
    asyncio.run(resume())
    assert sent == ["ask", "crash", "ask", "crash"]


for finding in (effect_during_approval, double_resume, calls_repeated_after_kill):
    sent.clear()
    finding()
    print(finding.__name__, sent)
