import asyncio
import dataclasses
import json
import time

import pydantic_ai
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, Tool, ToolOutput
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.toolsets import ExternalToolset

from inorder.integrations.pydantic_ai import InOrder
from tests.integrations.differential import denials, lag, one_to_a_turn, quick, stories

NAMES = [
    "write",
    "read",
    "peek",
    "pay",
    "raises",
    "validates",
    "checks",
    "defers",
    "outside",
    "fails",
    "odd_only",
    "finish",
]


def tools_for(world):
    def write(text: str) -> str:
        time.sleep(lag(text))
        world.append(text)
        return ",".join(world)

    def read(text: str) -> str:
        return ",".join(world)

    def ask_if_odd(ctx: RunContext, text: str) -> None:
        if len(world) % 2 and not ctx.tool_call_approved:
            raise pydantic_ai.ApprovalRequired

    def raises(ctx: RunContext, text: str) -> str:
        ask_if_odd(ctx, text)
        return write(text)

    def refuse_if_odd(ctx: RunContext, text: str) -> None:
        if len(world) % 2:
            raise pydantic_ai.ToolFailed("odd")

    def defers(text: str) -> str:
        write(text)
        raise pydantic_ai.CallDeferred

    def fails(text: str) -> str:
        raise pydantic_ai.ToolFailed(write(text))

    def if_odd(ctx, definition):
        return dataclasses.replace(definition, kind="unapproved") if len(world) % 2 else definition

    return [
        *map(Tool, (write, read, raises, defers, fails)),
        Tool(read, name="peek", requires_approval=True),
        Tool(write, name="pay", requires_approval=True),
        Tool(write, name="validates", args_validator=ask_if_odd),
        Tool(write, name="checks", args_validator=refuse_if_odd),
        Tool(write, name="odd_only", prepare=if_odd),
    ]


def play(capabilities, story, denied, way, one_id):
    world, asked = [], []

    def turn(messages):
        number = sum(isinstance(message, ModelResponse) for message in messages)
        return story[number] if number < len(story) else []

    def model(messages, info):
        calls = [ToolCallPart(n, {"text": t}, "c" if one_id else t) for n, t in turn(messages)]
        return ModelResponse(calls or [TextPart("done")])

    async def stream(messages, info):
        yield {
            place: DeltaToolCall(n, json.dumps({"text": t}), tool_call_id="c" if one_id else t)
            for place, (n, t) in enumerate(turn(messages))
        } or "done"

    def answer(requests):
        results = DeferredToolResults()
        for call in [*requests.approvals, *requests.calls]:
            asked.append(text := call.args_as_dict()["text"])
            if call in requests.approvals:
                results.approvals[call.tool_call_id] = text not in denied
            else:
                world.append(f"outside {text}")
                results.calls[call.tool_call_id] = ",".join(world)
        return results

    def finish(text: str) -> str:
        return f"finished with {world}"

    if way == "handler":
        capabilities = [*capabilities, HandleDeferredToolCalls(lambda _, asks: answer(asks))]
    agent = pydantic_ai.Agent(
        FunctionModel(model, stream_function=stream),
        tools=tools_for(world),
        toolsets=[ExternalToolset([pydantic_ai.ToolDefinition(name="outside")])],
        output_type=[str, DeferredToolRequests, ToolOutput(finish, name="finish")],
        capabilities=capabilities,
    )

    async def run(*prompt, **resumed):
        if way == "run_stream":
            async with agent.run_stream(*prompt, **resumed) as streamed:
                return await streamed.get_output(), streamed.all_messages_json()
        if way == "events":
            async with agent.run_stream_events(*prompt, **resumed) as events:
                result = [event async for event in events][-1].result
        else:
            result = await agent.run(*prompt, **resumed)
        return result.output, result.all_messages_json()

    async def to_the_end():
        output, stored = await run("go")
        while True:
            history = ModelMessagesTypeAdapter.validate_json(stored)
            if not isinstance(output, DeferredToolRequests):
                return output, history
            output, stored = await run(
                message_history=history, deferred_tool_results=answer(output)
            )

    output, history = asyncio.run(to_the_end())
    parts = [part for message in history for part in message.parts]
    returns = [part for part in parts if isinstance(part, ToolReturnPart)]
    assert len(returns) == sum(isinstance(part, ToolCallPart) for part in parts)
    shown = [(part.tool_name, part.content) for part in returns if part.outcome != "skipped"]
    return output, world, shown, asked


@quick
@given(
    story=stories(NAMES),
    denied=denials,
    way=st.sampled_from(["run", "events", "run_stream", "handler"]),
    one_id=st.booleans(),
)
@example([[("pay", "t0"), ("odd_only", "t1"), ("finish", "t2"), ("pay", "t3")]], set(), "run", True)
@example([[("write", "t0"), ("pay", "t1"), ("odd_only", "t2")]], {"t2"}, "run", False)
def test_a_turn_is_its_calls_one_to_a_turn(story, denied, way, one_id):
    if way == "run_stream":  # It computes an output while the model is still writing the turn.
        story = [[("write" if n == "finish" else n, text) for n, text in turn] for turn in story]
    serial = play([], one_to_a_turn(story), denied, "run", one_id)
    assert play([InOrder(reads=["read", "peek"])], story, denied, way, one_id) == serial
