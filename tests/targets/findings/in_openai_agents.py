"""The audit's findings in the OpenAI Agents SDK, with it alone. Each asserts what was found."""

import asyncio
import contextlib

from agents import Agent, RunConfig, Runner, RunState, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

sent = []


class Crash(BaseException):
    """Stands for the end of the process: all that is left is the state that was stored."""


async def asks(context, args, call):
    return args["label"] in ("ask", "crash")


@function_tool(needs_approval=asks)
async def send(label: str) -> str:
    if label == "slow":
        try:
            sent.append("started")
            await asyncio.Event().wait()
        finally:  # It finishes a request that is under way, and then lets the cancel through.
            await asyncio.sleep(1)
            sent.append(label)
    sent.append(label)
    if sent == ["ask", "crash"]:
        raise Crash
    return "sent"


agent = Agent("sender", tools=[send])


def config(*labels):
    calls = [function_call("send", {"label": label}, call_id=label) for label in labels]
    model = ScriptedModel([calls or [assistant_message("done")]])
    return RunConfig(model=model, tracing_disabled=True)


async def pause(*labels):
    return (await Runner.run(agent, "go", run_config=config(*labels))).to_state().to_string()


async def resume(stored):
    state = await RunState.from_string(agent, stored)
    for item in state.get_interruptions():
        state.approve(item)
    await Runner.run(agent, state, run_config=config())


async def cancel(*labels):
    run = Runner.run_streamed(agent, "go", run_config=config(*labels))
    while "started" not in sent:
        await asyncio.sleep(0.2)
    run.cancel()
    async for _ in run.stream_events():
        pass
    return run


async def effect_during_approval():
    await pause("ask", "later")
    assert sent == ["later"]


async def double_resume():
    stored = await pause("ask")
    await asyncio.gather(resume(stored), resume(stored))
    assert sent == ["ask", "ask"]


async def effect_after_cancel():
    await cancel("slow")
    sent.append("the run has ended")
    await asyncio.sleep(1.5)
    assert sent == ["started", "the run has ended", "slow"]


async def finished_call_cancelled():
    run = await cancel("first", "slow")
    assert "first" in sent
    assert "function_call_output" not in str(run.to_input_list())


async def calls_repeated_after_kill():
    stored = await pause("ask", "crash")
    with contextlib.suppress(Crash):
        await resume(stored)
    await resume(stored)
    assert sent == ["ask", "crash", "ask", "crash"]


for finding in (
    effect_during_approval,
    double_resume,
    effect_after_cancel,
    finished_call_cancelled,
    calls_repeated_after_kill,
):
    sent.clear()
    asyncio.run(finding())
    print(finding.__name__, sent)
