"""The ways in which a graph can dispatch a turn, pause it and take it up again."""

import asyncio
import copy
import dataclasses
import operator
from typing import Annotated

import pydantic
import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph import prebuilt
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime
from langgraph.types import Command, Send, interrupt

from inorder.integrations.langgraph import ToolNode
from tests.integrations.support import make_tools, tool_outputs

THREAD = {"configurable": {"thread_id": "1"}}


def turn(*names):
    """`write:a` calls `write` with the text `a`."""
    split = [name.partition(":") for name in names]
    calls = [{"name": n, "args": {"text": t}, "id": f"c{i}"} for i, (n, _, t) in enumerate(split)]
    return {"messages": [AIMessage("", tool_calls=calls)]}


def calls_of(state):
    return state["messages"][-1].tool_calls


def graph_of(nodes, route=None, schema=MessagesState, saver=None):
    graph = StateGraph(schema)
    for name, node in nodes.items():
        graph.add_node(name, node)
    graph.add_conditional_edges(START, route or (lambda _: list(nodes)))
    return graph.compile(saver or InMemorySaver())


def ask(text: str) -> str:
    """Ask."""
    return interrupt(text)


def with_ask(world):
    return [*make_tools(world), ask]


def only(node, name):
    return lambda state: node.invoke([call for call in calls_of(state) if call["name"] == name])


def gathering(node):
    async def gather(state):
        outputs = await asyncio.gather(*(node.ainvoke([call]) for call in calls_of(state)[::-1]))
        return {"messages": [output["messages"][0] for output in outputs]}

    return gather


def as_tasks(node):
    one = task(lambda call: node.invoke([call]), name="one")
    return lambda state: {
        "messages": [f.result()["messages"][0] for f in [one(call) for call in calls_of(state)]]
    }


def blocking(node):
    async def block(calls):
        return node.invoke(calls)

    return block


def each(send):
    return lambda state: [send(call) for call in calls_of(state)]


WAYS = {
    "own message": lambda tools: graph_of(
        {"t": ToolNode(tools)},
        each(lambda call: Send("t", {"messages": [AIMessage("", tool_calls=[call])]})),
    ),
    "own input": lambda tools: graph_of(
        {"t": lambda given, node=ToolNode(tools): node.invoke([given["job"]])},  # noqa: B008
        each(lambda call: Send("t", {"job": call})),
    ),
    "a node for each tool": lambda tools: graph_of(
        {"write": ToolNode(tools[:1]).with_retry(), "send": ToolNode(tools[1:])},
        each(lambda call: Send(call["name"], [call])),
    ),
    "nodes that pick their calls": lambda tools: graph_of(
        {"z": only(ToolNode(tools[:1]), "write"), "a": only(ToolNode(tools[1:]), "send")}
    ),
    "invoke in an async node": lambda tools: graph_of(
        {"t": blocking(ToolNode(tools))}, each(lambda call: Send("t", [call]))
    ),
    "gather": lambda tools: graph_of({"t": gathering(ToolNode(tools))}),
    "tasks": lambda tools: graph_of({"t": as_tasks(ToolNode(tools))}),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_dispatch_is_ordered(way):
    world = []
    asyncio.run(WAYS[way](make_tools(world)).ainvoke(turn("write:a", "send:b"), THREAD))
    assert world == ["a", "b"]


def test_the_functional_api_is_ordered():
    world = []
    run = entrypoint()(as_tasks(ToolNode(make_tools(world))))
    assert tool_outputs(run.invoke(turn("write:a", "send:b", "read"))) == ["ok", "ok", "a,b"]


def test_calls_that_are_sent_without_a_model_message_run_as_sent():
    world = []
    sends = [Send("t", [call]) for call in calls_of(turn("write:a", "send:b"))]
    graph_of({"t": ToolNode(make_tools(world))}, lambda _: sends).invoke({"messages": []}, THREAD)
    assert world == ["a", "b"]


def test_the_node_works_outside_a_graph():
    node, config = ToolNode(make_tools([])), {"configurable": {"__pregel_runtime": Runtime()}}
    assert tool_outputs(node.invoke(turn("write:a", "read"), config)) == ["ok", "a"]


@pytest.mark.parametrize("by", ["send", "picking"])
def test_tasks_that_would_have_to_take_turns_are_refused(by):
    world = []
    tools = make_tools(world)
    graph = {
        "send": graph_of(
            {"t": ToolNode(tools)},
            lambda state: [Send("t", calls_of(state)[::2]), Send("t", calls_of(state)[1:2])],
        ),
        "picking": WAYS["nodes that pick their calls"](tools),
    }[by]
    with pytest.raises(ValueError, match="would have to take turns"):
        graph.invoke(turn("write:a", "send:b", "write:c"), THREAD)
    assert world == []


def test_a_turn_that_is_dealt_out_to_subgraphs_is_refused():
    world = []
    inner = StateGraph(MessagesState).add_node(ToolNode(make_tools(world)))
    nodes = {"sub": inner.add_edge(START, "tools").compile()}
    apart = each(lambda call: Send("sub", {"messages": [AIMessage("", tool_calls=[call])]}))
    with pytest.raises(ValueError, match="sent to a subgraph"):
        graph_of(nodes, apart).invoke(turn("write:a", "send:b"), THREAD)
    assert "b" not in world
    graph_of(nodes).invoke(turn("write:c", "send:d"), THREAD)
    assert world[-2:] == ["c", "d"]


def test_conversations_that_share_a_step_stay_apart():
    node = ToolNode(make_tools([]))
    graph = graph_of({"t": node}, lambda _: [Send("t", turn("meet")), Send("t", turn("meet"))])
    assert tool_outputs(graph.invoke({"messages": []}, THREAD)) == ["met", "met"]


@pytest.mark.parametrize("edit", ["update_state", "with the answer"])
def test_an_edit_during_a_pause_repeats_no_effect(edit):
    class State(MessagesState):
        note: str

    world = []
    graph = StateGraph(State).add_node("model", lambda _: turn("send:a", "ask:q", "send:b"))
    graph.add_node("t", ToolNode(with_ask(world))).add_edge(START, "model").add_edge("model", "t")
    graph = graph.compile(InMemorySaver())
    graph.invoke({"messages": []}, THREAD)
    if edit == "update_state":
        graph.update_state(THREAD, {"note": "1"}, as_node="model")
        graph.update_state(THREAD, {"note": "2"}, as_node="model")
    state = graph.invoke(Command(resume="yes", update={"note": "3"}), THREAD)
    assert (world, tool_outputs(state)) == (["a", "b"], ["ok", "yes", "ok"])


def test_a_replay_runs_the_turn_again():
    world = []
    graph = graph_of({"t": ToolNode(make_tools(world))})
    graph.invoke(turn("send:a", "send:b"), THREAD)
    graph.invoke(None, next(s for s in graph.get_state_history(THREAD) if s.next == ("t",)).config)
    assert world == list("abab")


def test_a_process_that_dies_in_a_call_does_not_repeat_the_earlier_ones():
    world, saver, left = [], InMemorySaver(), InMemorySaver()

    def die(text: str) -> str:
        """Keep what a crash would leave."""
        if not left.storage:
            for store in ("storage", "writes", "blobs"):
                setattr(left, store, copy.deepcopy(getattr(saver, store)))
        return "ok"

    nodes = {"t": ToolNode([*make_tools(world), die])}
    graph_of(nodes, saver=saver).invoke(turn("send:a", "die:", "send:b"), THREAD, durability="sync")
    world.clear()
    assert tool_outputs(graph_of(nodes, saver=left).invoke(None, THREAD)) == ["ok"] * 3
    assert world == ["b"]


@pytest.mark.parametrize("by_id", [False, True])
def test_a_thread_that_was_paused_without_a_journal_resumes(by_id):
    world, saver = [], InMemorySaver()
    old = graph_of({"t": prebuilt.ToolNode(with_ask([]))}, saver=saver)
    [asked] = old.invoke(turn("ask:1", "send:b"), THREAD)["__interrupt__"]
    new = graph_of({"t": ToolNode(with_ask(world))}, saver=saver)
    state = new.invoke(Command(resume={asked.id: "yes"} if by_id else "yes"), THREAD)
    assert (tool_outputs(state), world) == (["yes", "ok"], ["b"])


def test_an_old_answer_does_not_answer_the_next_question():
    graph = graph_of({"t": ToolNode([ask])})
    graph.invoke(turn("ask:1", "ask:2"), THREAD)
    graph.invoke(Command(resume="first"), THREAD)
    assert [each.value for each in graph.invoke(None, THREAD)["__interrupt__"]] == ["2"]


def test_questions_around_the_node_and_in_its_wrapper_get_their_own_answers():
    def confirm(request, execute):
        seen.append(interrupt(request.tool_call["id"]))
        return execute(request)

    def around(state):
        seen.append(interrupt("before"))
        output = node.invoke(state)
        seen.append(interrupt("after"))
        return output

    world, seen = [], []
    node = ToolNode(with_ask(world), wrap_tool_call=confirm)
    graph, asked = graph_of({"t": around}), []
    state = graph.invoke(turn("send:a", "ask:q"), THREAD)
    while "__interrupt__" in state:
        asked.append(state["__interrupt__"][0].value)
        state = graph.invoke(Command(resume=asked[-1].upper()), THREAD)
    assert (asked, world) == (["before", "c0", "c1", "q", "after"], ["a"])
    assert (tool_outputs(state), seen[-2:]) == (["ok", "Q"], ["BEFORE", "AFTER"])


def test_with_retry_repeats_only_the_call_that_failed():
    world, errors = [], [ConnectionError()]

    def flaky(text: str) -> str:
        """Fail once."""
        if errors:
            raise errors.pop()
        return "ok"

    node = ToolNode([*make_tools(world), flaky]).with_retry(wait_exponential_jitter=False)
    graph_of({"t": node}).invoke(turn("send:a", "flaky:", "send:b"), THREAD)
    assert world == ["a", "b"]


class Model(pydantic.BaseModel):
    messages: Annotated[list, add_messages]
    text: str = ""


@dataclasses.dataclass(frozen=True)
class Fields:
    messages: Annotated[list, add_messages]
    text: str = ""


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("schema", [Model, Fields])
def test_a_call_sees_updates_in_any_kind_of_state(schema, apart):
    def add(text: str, runtime: ToolRuntime) -> Command:
        """Write the history back too, as handoff tools do."""
        result = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
        update = {"text": runtime.state.text + text, "messages": [*runtime.state.messages, result]}
        return Command(update=update)

    def route(state):
        return [Send("t", [call]) for call in state.messages[-1].tool_calls[::-1]] if apart else "t"

    state = graph_of({"t": ToolNode([add])}, route, schema).invoke(turn("add:a", "add:b"), THREAD)
    assert state["text"] == "ab"
    assert [len(m.tool_calls) if m.type == "ai" else m.tool_call_id for m in state["messages"]] == [
        *(2, "c0", "c1")
    ]


def test_a_state_that_is_a_list_of_messages():
    graph = graph_of({"t": ToolNode(make_tools([]))}, schema=Annotated[list, add_messages])
    assert graph.invoke(turn("write:a", "read")["messages"], THREAD)[-1].content == "a"


def test_parallel_handoffs_all_reach_the_parent():
    class Parent(MessagesState):
        seen: Annotated[list, operator.add]

    def hand(text: str) -> Command:
        """Hand off."""
        return Command(graph=Command.PARENT, goto=[Send("next", text)], update={"seen": [text]})

    child = StateGraph(MessagesState).add_node("t", ToolNode([hand])).add_edge(START, "t").compile()
    nodes = {"child": child, "next": lambda text: {"seen": [text.upper()]}}
    state = graph_of(nodes, lambda _: "child", Parent).invoke(turn("hand:a", "hand:b"), THREAD)
    assert state["seen"] == list("abAB")


@pytest.mark.parametrize("apart", [False, True])
def test_an_agent_in_a_tool_that_answers_its_parent_costs_no_other_result(apart):
    answer = {"messages": [ToolMessage("inner", tool_call_id="c1")]}
    inner = StateGraph(MessagesState).add_edge(START, "up")
    inner = inner.add_node("up", lambda _: Command(graph=Command.PARENT, update=answer)).compile()

    def delegate(text: str) -> str:
        """Run an agent."""
        return inner.invoke({"messages": []})

    route = each(lambda call: Send("t", [call])) if apart else None
    graph = graph_of({"t": ToolNode([*make_tools([]), delegate])}, route)
    state = graph.invoke(turn("send:a", "delegate:", "read"), THREAD)
    assert tool_outputs(state) == ["ok", "inner", "a"]


def test_a_checkpointer_is_used_only_as_its_graph_uses_it():
    class AsyncOnly(InMemorySaver):
        def put_writes(self, *args):
            raise NotImplementedError

        async def aput_writes(self, *args):
            InMemorySaver.put_writes(self, *args)

    graph = graph_of({"t": blocking(ToolNode(make_tools([])))}, saver=AsyncOnly())
    assert tool_outputs(asyncio.run(graph.ainvoke(turn("send:a", "read"), THREAD))) == ["ok", "a"]


def test_a_call_in_a_task_sees_the_update_of_the_one_before():
    def add(text: str, runtime: ToolRuntime) -> Command:
        """Add to the text."""
        result = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
        return Command(update={"text": runtime.state["text"] + text, "messages": [result]})

    node = ToolNode([add])
    one = task(lambda call: node.invoke([call]), name="one")

    def last(state):
        return [
            future.result() for future in [one(call) for call in state.messages[-1].tool_calls]
        ][-1]

    graph = graph_of({"t": last}, schema=Model)
    assert graph.invoke({**turn("add:a", "add:b"), "text": ""}, THREAD)["text"] == "ab"
