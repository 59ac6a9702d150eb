"""Tools that show their order, and one scripted turn through each framework."""

import asyncio
import threading
import time

import agents
import agents.testing
import pydantic_ai
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph import prebuilt
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from inorder.integrations import langgraph, openai_agents
from inorder.integrations.pydantic_ai import InOrder

agents.set_tracing_disabled(True)


def make_tools(world, patience=0.2):
    """A write lingers until a later call shows that it did not wait, or for `patience`."""
    overtaken, meeting = threading.Event(), threading.Barrier(2)

    def write(text: str) -> str:
        """Append slowly."""
        overtaken.wait(patience)
        world.append(text)
        return "ok"

    def send(text: str) -> str:
        """Append at once."""
        world.append(text)
        overtaken.set()
        return "ok"

    def read() -> str:
        """Show all that was appended."""
        seen = ",".join(world)
        overtaken.set()
        return seen

    def linger() -> str:
        """Read slowly."""
        overtaken.wait(patience)
        return ",".join(world)

    def meet() -> str:
        """Ends only if two calls overlap."""
        meeting.wait(30)
        return "met"

    def fail() -> str:
        """Raise slowly."""
        time.sleep(0.05)
        raise RuntimeError("broken")

    return [write, send, read, linger, meet, fail]


READS = ["read", "linger", "meet"]


class ScriptedChat(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def langgraph_agent(tools, turn, version, *, bare=False, reads=READS, wrap=None, **options):
    calls = [{"name": name, "args": args, "id": f"c{n}"} for n, (name, args) in enumerate(turn)]
    model = ScriptedChat(messages=iter([AIMessage("", tool_calls=calls), AIMessage("done")]))
    node = (
        prebuilt.ToolNode(tools)
        if bare
        else langgraph.ToolNode(tools, reads=reads, wrap_tool_call=wrap)
    )
    return prebuilt.create_react_agent(model, node, version=version, **options)


def tool_outputs(state):
    return [message.content for message in state["messages"] if isinstance(message, ToolMessage)]


def through_langgraph(version, asynchronous):
    def run(tools, turn, **options):
        agent, prompt = langgraph_agent(tools, turn, version, **options), {"messages": ["go"]}
        return tool_outputs(
            asyncio.run(agent.ainvoke(prompt)) if asynchronous else agent.invoke(prompt)
        )

    return run


def pydantic_model(*turns):
    replies = iter([[ToolCallPart(name, args) for name, args in turn] for turn in turns])
    return FunctionModel(lambda *_: ModelResponse(next(replies, [TextPart("done")])))


def through_pydantic_ai(tools, turn, *, bare=False, reads=READS):
    capabilities = [] if bare else [InOrder(reads=reads)]
    agent = pydantic_ai.Agent(pydantic_model(turn), tools=tools, capabilities=capabilities)
    messages = asyncio.run(agent.run("go")).all_messages()
    return [p.content for m in messages for p in m.parts if isinstance(p, ToolReturnPart)]


def openai_agent(tools, turn, *, bare=False, reads=READS):
    calls = [agents.testing.function_call(*call, call_id=f"c{n}") for n, call in enumerate(turn)]
    model = agents.testing.ScriptedModel([calls, [agents.testing.assistant_message("done")]])
    tools = [
        tool
        if isinstance(tool, agents.FunctionTool)
        else agents.function_tool(tool, failure_error_function=None)
        for tool in tools
    ]
    if bare:
        return agents.Agent("agent", model=model, tools=tools)
    return openai_agents.Agent("agent", model=model, tools=tools, reads=reads)


def item_outputs(result):
    return [item.output for item in result.new_items if item.type == "tool_call_output_item"]


def through_openai_agents(tools, turn, **options):
    return item_outputs(asyncio.run(agents.Runner.run(openai_agent(tools, turn, **options), "go")))


FRAMEWORKS = {
    "langgraph": through_langgraph("v1", False),
    "langgraph-async": through_langgraph("v1", True),
    "langgraph-send": through_langgraph("v2", False),
    "langgraph-send-async": through_langgraph("v2", True),
    "pydantic-ai": through_pydantic_ai,
    "openai-agents": through_openai_agents,
}
