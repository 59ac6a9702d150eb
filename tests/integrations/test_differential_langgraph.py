import asyncio
import operator
import time
from typing import Annotated

from hypothesis import example, given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph import prebuilt
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, Overwrite, RetryPolicy, Send, interrupt

from inorder.integrations.langgraph import ToolNode
from tests.integrations.differential import lag, one_to_a_turn, quick, stories


def extend(log, writes):
    return [*log, *(each for write in writes for each in write)]


class State(MessagesState):
    plain: str
    log: Annotated[list, operator.add]
    delta: Annotated[list, DeltaChannel(extend)]


class Parent(MessagesState):
    plain: str
    booked: Annotated[list, operator.add]


WORLD = {"effects": [], "failed": set()}


def effect(text):
    time.sleep(lag(text))
    WORLD["effects"].append(text)
    return ",".join(WORLD["effects"])


def fails_once(text, error):
    if text not in WORLD["failed"]:
        WORLD["failed"].add(text)
        raise error
    return effect(text)


def updating(runtime, **update):
    result = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
    return Command(update={"messages": [result], **update})


def fields(runtime):
    return [runtime.state.get(key) for key in ("plain", "log", "delta")]


def history(runtime):
    messages = runtime.state["messages"]
    calls = [call["args"] for message in messages for call in getattr(message, "tool_calls", ())]
    return [message.content for message in messages if message.content], calls, messages[-1].type


def inner_step(state):
    return {"log": [effect(state["plain"])]}


def inner_question(state):
    return {"plain": interrupt(state["plain"])}


INNER = StateGraph(State).add_sequence([inner_step, inner_question])
INNER = INNER.add_edge(START, "inner_step").compile()

BODIES = {
    "write": lambda text, _: effect(text),
    "read": lambda text, runtime: str([WORLD["effects"], fields(runtime)]),
    "peek": lambda text, _: interrupt(text) + str(WORLD["effects"]),
    "ask": lambda text, _: interrupt(text) + effect(text),
    "ask_twice": lambda text, _: interrupt(text) + interrupt(text + "?") + effect(text),
    "delegate": lambda text, _: str(INNER.invoke({"plain": text})["plain"]),
    "flaky": lambda text, _: fails_once(text, ConnectionError()),
    "crash": lambda text, _: fails_once(text, ArithmeticError()),
    "assign": lambda text, runtime: updating(runtime, plain=runtime.state["plain"] + text),
    "append": lambda text, runtime: updating(runtime, log=[text], delta=[text]),
    "replace": lambda text, runtime: updating(
        runtime, log=Overwrite(runtime.state["log"][::-1]), delta=Overwrite([text])
    ),
    "recall": lambda text, runtime: str(history(runtime)),
    "leave": lambda text, _: Command(graph=Command.PARENT, update={"booked": [effect(text)]}),
}


def as_tool(name):
    def run(text: str, runtime: ToolRuntime):
        return BODIES[name](text, runtime)

    return tool(name, description=name)(run)


TOOLS = [as_tool(name) for name in BODIES]


def with_context(call, state):
    return {"__type": "tool_call_with_context", "tool_call": call, "state": state}


DISPATCH = {
    "whole": lambda calls, state: "tools",
    "context": lambda calls, state: [Send("tools", with_context(c, state)) for c in calls],
    "lists": lambda calls, state: [Send("tools", [c]) for c in calls],
    "pairs": lambda calls, state: [
        Send("tools", calls[n : n + 2]) for n in range(0, len(calls), 2)
    ],
    "two nodes": lambda calls, state: [
        Send("tools" if len(c["name"]) % 2 else "more", [c]) for c in calls
    ],
}


def play(make_node, story, dispatch, asynchronous, by_id, one_id, nested, durability):
    WORLD.update(effects=[], failed=set())

    def model(state):
        number = sum(message.type == "ai" for message in state["messages"])
        turn = story[number] if number < len(story) else []
        calls = [{"id": "c" if one_id else t, "name": n, "args": {"text": t}} for n, t in turn]
        return {"messages": [AIMessage("", tool_calls=calls)]}

    def route(state):
        calls = state["messages"][-1].tool_calls
        return DISPATCH[dispatch](calls, state) if calls else END

    graph = StateGraph(State).add_node(model).add_edge(START, "model")
    retry = RetryPolicy(initial_interval=0.001, jitter=False, max_attempts=9)
    for name in ("tools", "more"):
        graph.add_node(name, make_node(), retry_policy=retry).add_edge(name, "model")
    graph.add_conditional_edges("model", route)
    if nested:
        graph = StateGraph(Parent).add_node("child", graph.compile()).add_edge(START, "child")
    graph, config = graph.compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}

    def invoke(given):
        if asynchronous:
            return asyncio.run(graph.ainvoke(given, config, durability=durability))
        return graph.invoke(given, config, durability=durability)

    events, given = [], {"messages": ["go"], "plain": ""}
    for _ in range(40):
        try:
            state = invoke(given)
        except ArithmeticError:
            events.append(("crash", list(WORLD["effects"])))
            given = None
            continue
        if "__interrupt__" not in state:
            break
        [question] = state["__interrupt__"]
        assert [each.id for each in graph.get_state(config).interrupts] == [question.id]
        events.append((question.value, list(WORLD["effects"])))
        answer = f"yes to {question.value}"
        given = Command(resume={question.id: answer} if by_id else answer)
    results = [m.content for m in state.pop("messages") if m.type == "tool"]
    stored = graph.get_state(config).values
    assert {key: stored[key] for key in state} == state
    return events, WORLD["effects"], results, state


@quick
@given(
    story=stories([*BODIES, "unknown"]),
    dispatch=st.sampled_from(list(DISPATCH)),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans(), st.booleans()),
    durability=st.sampled_from(["async", "sync", "exit"]),
)
@example(
    [[("ask", "t0"), ("crash", "t1"), ("ask_twice", "t2"), ("delegate", "t3"), ("delegate", "t4")]],
    "whole",
    (False,) * 4,
    "sync",
)
@example(
    [[("assign", "t0"), ("replace", "t1"), ("assign", "t2"), ("append", "t3"), ("ask", "t4")]],
    "context",
    (False,) * 4,
    "sync",
)
def test_a_turn_is_its_calls_one_to_a_turn(story, dispatch, flags, durability):
    if not flags[3]:  # There is no parent to leave for.
        story = [[("write" if n == "leave" else n, text) for n, text in turn] for turn in story]
    serial = play(lambda: prebuilt.ToolNode(TOOLS), one_to_a_turn(story), "whole", *flags, "sync")
    ours = play(
        lambda: ToolNode(TOOLS, reads=["read", "peek"]), story, dispatch, *flags, durability
    )
    assert ours == serial
