import asyncio
import json

import agents
from agents.testing import ScriptedModel, assistant_message, function_call
from hypothesis import example, given
from hypothesis import strategies as st
from openai.types.responses import (
    Response,
    ResponseApplyPatchToolCall,
    ResponseCompletedEvent,
    ResponseCustomToolCall,
    ResponseFunctionShellToolCall,
)
from openai.types.responses.response_output_item import LocalShellCall

from inorder.integrations import openai_agents
from tests.integrations.differential import denials, lag, one_to_a_turn, quick, stories

agents.set_tracing_disabled(True)

NAMES = [
    "write",
    "read",
    "peek",
    "pay",
    "odd_only",
    "guarded",
    "fails",
    "finish",
    "inner",
    "shell",
    "patch",
    "custom",
    "local",
    "a.find",
    "b.find",
]


def issued(name, text):
    common = {"id": f"item-{text}", "call_id": text, "status": "completed"}
    match name.split("."):
        case ["shell"]:
            action = {"commands": [text]}
            return ResponseFunctionShellToolCall(type="shell_call", action=action, **common)
        case ["local"]:
            action = {"type": "exec", "command": [text], "env": {}}
            return LocalShellCall(type="local_shell_call", action=action, **common)
        case ["patch"]:
            change = {"type": "delete_file", "path": text}
            return ResponseApplyPatchToolCall(type="apply_patch_call", operation=change, **common)
        case ["custom"]:
            return ResponseCustomToolCall(type="custom_tool_call", name=name, input=text, **common)
        case [namespace, name]:
            return function_call(name, {"text": text}, call_id=text, namespace=namespace)
    return function_call(name, {"input" if name == "inner" else "text": text}, call_id=text)


def script(story):
    turns = [[issued(*call) for call in turn] for turn in story]
    return Script([*turns, [assistant_message("done")]])


class Script(ScriptedModel):
    async def stream_response(self, *args, **options):
        """The SDK's own streams only some kinds of call."""
        output = (await self.get_response(*args, **options)).output
        response = Response.model_construct(id="r", output=output, usage=None)
        yield ResponseCompletedEvent.model_construct(type="response.completed", response=response)


def build(make, story, world):
    async def write(text: str) -> str:
        await asyncio.sleep(lag(text))
        world.append(text)
        return ",".join(world)

    async def read(text: str) -> str:
        return ",".join(world)

    async def fails(text: str) -> str:
        raise ValueError(await write(text))

    async def is_odd(*_):
        return len(world) % 2 == 1

    @agents.tool_input_guardrail
    async def refuse_if_odd(data):
        verdicts = agents.ToolGuardrailFunctionOutput
        return verdicts.reject_content("odd") if await is_odd() else verdicts.allow()

    class Editor:
        async def delete_file(self, operation):
            return await write(operation.path)

    def tool(function, name, **options):
        return agents.function_tool(function, name_override=name, **options)

    texts = [text for turn in story for name, text in turn if name == "inner"]
    steps = [[issued("pay", f"{text}0{text[1:]}")] for text in texts]
    inner = Script([turn for step in steps for turn in (step, [assistant_message("paid")])])
    pay = tool(write, "pay", needs_approval=True)
    tools = [
        pay,
        tool(write, "write"),
        tool(write, "finish"),
        tool(read, "read"),
        tool(fails, "fails"),
        tool(read, "peek", needs_approval=True),
        tool(write, "odd_only", needs_approval=is_odd),
        tool(write, "guarded", tool_input_guardrails=[refuse_if_odd]),
        *agents.tool_namespace(name="a", description="a", tools=[tool(read, "find")]),
        *agents.tool_namespace(name="b", description="b", tools=[tool(write, "find")]),
        make("inner", model=inner, tools=[pay]).as_tool("inner", "Delegate."),
        agents.ShellTool(
            executor=lambda request: write(request.data.action.commands[0]), needs_approval=is_odd
        ),
        agents.LocalShellTool(executor=lambda request: write(request.data.action.command[0])),
        agents.ApplyPatchTool(editor=Editor(), needs_approval=True),
        agents.CustomTool("custom", "Custom.", lambda _, text: write(text), needs_approval=is_odd),
    ]
    stop = agents.StopAtTools(stop_at_tool_names=["finish"])
    return make("agent", model=script(story), tools=tools, tool_use_behavior=stop)


async def play(make, story, denied, streamed, stored, singly):
    world, asked = [], []
    agent, session = build(make, story, world), agents.SQLiteSession("s")

    async def run(given):
        if not streamed:
            return await agents.Runner.run(agent, given, max_turns=20, session=session)
        result = agents.Runner.run_streamed(agent, given, max_turns=20, session=session)
        async for _ in result.stream_events():
            pass
        return result

    result = await run("go")
    while result.interruptions:
        state = result.to_state()
        if stored:
            text = json.dumps(state.to_json(), sort_keys=True)
            state = await agents.RunState.from_json(agent, json.loads(text))
        for item in state.get_interruptions()[-1 if singly else 0 :]:
            asked.append(item.call_id)
            (state.reject if item.call_id in denied else state.approve)(item)
        result = await run(state)
    items = await session.get_items()
    session.close()
    outputs = [item for item in items if item.get("type", "").endswith("_output")]
    assert len(outputs) == sum(item.get("type", "").endswith("_call") for item in items)
    shown = {o["call_id"]: o["output"] for o in outputs if "ended the run" not in str(o)}
    return result.final_output, world, shown, sorted(asked)


def ordered(*args, **options):
    return openai_agents.Agent(*args, reads=["read", "peek", "a.find", "find"], **options)


@quick
@given(stories(NAMES), denials, st.booleans(), st.booleans(), st.booleans())
@example(
    [[("pay", "t0"), ("local", "t1"), ("inner", "t2"), ("custom", "t3"), ("shell", "t4")]],
    *(set(), False, True, False),
)
@example(
    [[("b.find", "t0"), ("a.find", "t1"), ("pay", "t2"), ("finish", "t3"), ("patch", "t4")]],
    *(set(), True, False, True),
)
def test_a_turn_is_its_calls_one_to_a_turn(story, denied, streamed, stored, singly):
    serial = asyncio.run(play(agents.Agent, one_to_a_turn(story), denied, False, False, False))
    assert asyncio.run(play(ordered, story, denied, streamed, stored, singly)) == serial
