import asyncio

import agents
import pydantic_ai
import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, Send, interrupt

from inorder.integrations import langgraph
from inorder.integrations.pydantic_ai import InOrder
from tests.integrations import support
from tests.integrations.support import FRAMEWORKS, make_tools

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")
each_framework = pytest.mark.parametrize("run", FRAMEWORKS.values(), ids=FRAMEWORKS)

WRITE, SEND, READ = ("write", {"text": "a"}), ("send", {"text": "b"}), ("read", {})


@each_framework
def test_the_bare_framework_races(run):
    assert run(make_tools([], patience=30), [WRITE, READ], bare=True) == ["ok", ""]


@each_framework
@pytest.mark.parametrize("reads", [[], support.READS], ids=["undeclared", "declared"])
def test_one_turn_gives_serial_results(run, reads):
    turn = [WRITE, READ, SEND, READ]
    assert run(make_tools([]), turn, reads=reads) == ["ok", "a", "ok", "a,b"]


@each_framework
def test_a_write_waits_for_an_earlier_read(run):
    assert run(make_tools([]), [("linger", {}), SEND]) == ["", "ok"]


@each_framework
def test_reads_overlap_before_and_after_a_barrier(run):
    meet = ("meet", {})
    assert run(make_tools([]), [meet, meet, SEND, meet, meet]) == ["met", "met", "ok", "met", "met"]


@each_framework
def test_an_unhandled_error_surfaces_and_no_later_effect_follows(run):
    world = []
    with pytest.raises(Exception, match="broken"):
        run(make_tools(world), [("fail", {}), SEND])
    assert world == []


@pytest.mark.parametrize("name", [name for name in FRAMEWORKS if "langgraph" in name])
def test_langgraph_reports_unknown_tools_and_bad_arguments_and_goes_on(name):
    outputs = FRAMEWORKS[name](make_tools([]), [("nope", {}), ("write", {}), WRITE, READ])
    assert "not a valid tool" in outputs[0]
    assert "Field required" in outputs[1]
    assert outputs[2:] == ["ok", "a"]


def test_a_misspelt_read_is_refused():
    with pytest.raises(ValueError, match="names 'raed'"):
        langgraph.ToolNode(make_tools([]), reads=["raed"])
    with pytest.raises(TypeError, match="tools or their names"):
        InOrder(reads=[3])


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_langgraph_interrupt_holds_later_effects_until_it_resumes(version, asynchronous):
    world = []

    def ask() -> str:
        """Wait for a person."""
        world.append(interrupt("may I?"))
        return "asked"

    turn, config = [READ, ("ask", {}), SEND], {"configurable": {"thread_id": "1"}}
    tools = [*make_tools(world), ask]
    agent = support.langgraph_agent(tools, turn, version, checkpointer=InMemorySaver())
    invoke = (lambda *args: asyncio.run(agent.ainvoke(*args))) if asynchronous else agent.invoke
    paused = invoke({"messages": ["go"]}, config)
    assert ([i.value for i in paused["__interrupt__"]], world) == (["may I?"], [])
    resumed = invoke(Command(resume="yes"), config)
    assert (support.tool_outputs(resumed), world) == (["", "asked", "ok"], ["yes", "b"])


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("supplied", [0, 1])
def test_a_tool_that_a_langgraph_wrapper_supplies_keeps_its_place(version, supplied):
    world = []
    tools = make_tools(world)
    extra = tool(tools.pop(supplied))

    def wrap(request, execute):
        return execute(request if request.tool else request.override(tool=extra))

    support.langgraph_agent(tools, [WRITE, SEND], version, wrap=wrap).invoke({"messages": ["go"]})
    assert world == ["a", "b"]


def test_langgraph_resumes_behind_a_command_with_a_plain_message():
    def update() -> Command:
        """Answer through the state."""
        return Command(update={"messages": [{"role": "tool", "content": "", "tool_call_id": "c0"}]})

    def ask() -> str:
        """Wait for a person."""
        return interrupt("may I?")

    turn, config = [("update", {}), ("ask", {})], {"configurable": {"thread_id": "1"}}
    agent = support.langgraph_agent(
        [update, ask], turn, "v2", reads=[], checkpointer=InMemorySaver()
    )
    agent.invoke({"messages": ["go"]}, config)
    assert support.tool_outputs(agent.invoke(Command(resume="yes"), config)) == ["", "yes"]


def test_a_langgraph_tool_streams():
    def talk() -> str:
        """Report progress."""
        get_stream_writer()("halfway")
        return "ok"

    agent = support.langgraph_agent([talk], [("talk", {})] * 2, "v2", reads=[])
    assert list(agent.stream({"messages": ["go"]}, stream_mode="custom")) == ["halfway"] * 2


def sending(tools, turn, indices, **options):
    calls = [
        {"name": n, "args": a, "id": f"c{i}", "type": "tool_call"} for i, (n, a) in enumerate(turn)
    ]
    graph = StateGraph(MessagesState)
    graph.add_node("tools", langgraph.ToolNode(tools), **options)
    graph.add_conditional_edges(START, lambda _: [Send("tools", [calls[i]]) for i in indices])
    return graph.compile().invoke({"messages": [AIMessage("", tool_calls=calls)]})


def test_calls_that_are_sent_in_another_order_run_in_the_models():
    world = []
    sending(make_tools(world), [WRITE, SEND], [1, 0])
    assert world == ["a", "b"]


def test_a_call_whose_predecessor_is_never_sent_is_refused():
    world = []
    with pytest.raises(RuntimeError, match="the earlier tool call 'c0' was not sent"):
        sending(make_tools(world), [WRITE, SEND], [1])
    assert world == []


def test_a_langgraph_retry_policy_still_retries():
    errors = [ConnectionError()]

    def flaky() -> str:
        """Fail once."""
        if errors:
            raise errors.pop()
        return "fine"

    policy = RetryPolicy(initial_interval=0.01, jitter=False)
    state = sending([flaky, *make_tools([])], [("flaky", {}), SEND], [0, 1], retry_policy=policy)
    assert support.tool_outputs(state) == ["fine", "ok"]


def test_pydantic_ai_retries_and_asks_for_approval():
    world = []
    model = support.pydantic_model([("picky", {"n": 0}), SEND], [("picky", {"n": 1}), ("pay", {})])
    outputs = [str, pydantic_ai.DeferredToolRequests]
    agent = pydantic_ai.Agent(
        model, tools=make_tools(world), output_type=outputs, capabilities=[InOrder()]
    )

    @agent.tool_plain
    def picky(n: int) -> None:
        if not n:
            raise pydantic_ai.ModelRetry("not 0")
        world.append("picky")

    @agent.tool_plain(requires_approval=True)
    def pay() -> None:
        world.append("paid")

    paused = asyncio.run(agent.run("go"))
    assert world == ["b", "picky"]
    approved = pydantic_ai.DeferredToolResults(
        approvals={paused.output.approvals[0].tool_call_id: True}
    )
    asyncio.run(agent.run(message_history=paused.all_messages(), deferred_tool_results=approved))
    assert world == ["b", "picky", "paid"]


def test_openai_agents_keeps_the_order_through_slow_policies_and_guardrails():
    world = []
    write, send, read, *_ = make_tools(world)

    async def no_need(*_):
        await asyncio.sleep(0.05)
        return False

    @agents.tool_input_guardrail
    async def refuse(data):
        await asyncio.sleep(0.05)
        return agents.ToolGuardrailFunctionOutput.reject_content("refused")

    tools = [
        agents.function_tool(write, needs_approval=no_need),
        agents.function_tool(send, tool_input_guardrails=[refuse]),
        read,
    ]
    assert support.through_openai_agents(tools, [WRITE, SEND, READ]) == ["ok", "refused", "a"]


@pytest.mark.parametrize("approve", [True, False])
def test_openai_agents_pauses_for_approval_and_resumes(approve):
    async def scenario():
        world = []
        write, send, *_ = make_tools(world)
        tools = [
            agents.function_tool(write, needs_approval=lambda *_: asyncio.sleep(0, True)),
            agents.function_tool(send, needs_approval=True),
        ]
        agent = support.openai_agent(tools, [WRITE, SEND])
        paused = await agents.Runner.run(agent, "go")
        assert (len(paused.interruptions), world) == (2, [])
        state = paused.to_state()
        state.approve(paused.interruptions[1])
        (state.approve if approve else state.reject)(paused.interruptions[0])
        assert (await agents.Runner.run(agent, state)).final_output == "done"
        return world

    assert asyncio.run(scenario()) == (["a", "b"] if approve else ["b"])


def test_an_openai_agents_timeout_starts_when_the_calls_turn_comes():
    async def quick() -> str:
        return "in time"

    tools = [*make_tools([], patience=1.5), agents.function_tool(quick, timeout=1)]
    assert support.through_openai_agents(tools, [WRITE, ("quick", {})]) == ["ok", "in time"]


def test_openai_agents_streams_nests_clones_and_takes_late_tools():
    async def scenario():
        tools = make_tools([])
        inner = support.openai_agent(tools, [WRITE, READ]).as_tool("inner", "Delegate.")
        outer = support.openai_agent([inner], [("inner", {"input": "go"}), READ]).clone()
        outer.tools.append(agents.function_tool(tools[2]))
        result = agents.Runner.run_streamed(outer, "go")
        events = [getattr(event, "name", None) async for event in result.stream_events()]
        return events.count("tool_output"), support.item_outputs(result)

    assert asyncio.run(scenario()) == (2, ["done", "a"])
