"""A call that pauses or fails is not overtaken by the later calls of its turn."""

import asyncio
import json
from types import SimpleNamespace

import agents
import agents.testing
import pydantic_ai
import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy, Send
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.messages import ToolReturnPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.toolsets import ExternalToolset
from pydantic_ai.ui.vercel_ai import VercelAIAdapter

from inorder.integrations import langgraph, openai_agents
from inorder.integrations.pydantic_ai import InOrder
from tests.integrations import support

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")


def calls(*names):
    """`pay:a` calls `pay` with the text `a`."""
    return [(name.partition(":")[0], {"text": name.partition(":")[2]}) for name in names]


def appending(world, name):
    def tool(text: str) -> str:
        """Append."""
        world.append(text)
        return "ok"

    tool.__name__ = name
    return tool


# pydantic-ai

KINDS = ["pay", "raises", "validates"]


def pydantic_agent(world, *turns, capabilities=()):
    def ask(ctx: pydantic_ai.RunContext, text: str) -> None:
        if not ctx.tool_call_approved:
            raise pydantic_ai.ApprovalRequired

    def raises(ctx: pydantic_ai.RunContext, text: str) -> str:
        ask(ctx, text)
        world.append(text)
        return "ok"

    tools = [
        appending(world, "send"),
        raises,
        pydantic_ai.Tool(appending(world, "pay"), requires_approval=True),
        pydantic_ai.Tool(appending(world, "validates"), args_validator=ask),
        pydantic_ai.Tool(lambda text: "seen", name="look"),
        pydantic_ai.Tool(lambda text: "seen", name="peek", requires_approval=True),
    ]
    return pydantic_ai.Agent(
        support.pydantic_model(*(calls(*turn) for turn in turns)),
        tools=tools,
        toolsets=[ExternalToolset([pydantic_ai.ToolDefinition(name="outside")])],
        output_type=[str, pydantic_ai.DeferredToolRequests],
        capabilities=[InOrder(reads=["look", "peek"]), *capabilities],
    )


def decide(requests, **decisions):
    approvals = {
        call.tool_call_id: decisions.get(call.args_as_dict()["text"], True)
        for call in requests.approvals
    }
    return pydantic_ai.DeferredToolResults(
        approvals={call: yes for call, yes in approvals.items() if yes is not None}
    )


def resume(agent, paused, **decisions):
    results = decide(paused.output, **decisions)
    return asyncio.run(
        agent.run(message_history=paused.all_messages(), deferred_tool_results=results)
    )


def returns(result):
    parts = (part for message in result.all_messages() for part in message.parts)
    return [part.content for part in parts if isinstance(part, ToolReturnPart)]


@pytest.mark.parametrize("kind", KINDS)
def test_pydantic_ai_runs_nothing_ahead_of_an_approval(kind):
    world = []
    agent = pydantic_agent(world, ["send:0", f"{kind}:a", "send:b", "look:"])
    paused = asyncio.run(agent.run("go"))
    assert (world, returns(paused), len(paused.output.approvals)) == (["0"], ["ok"], 1)
    assert (resume(agent, paused).output, world) == ("done", ["0", "a", "b"])


@pytest.mark.parametrize("last", KINDS)
def test_pydantic_ai_asks_about_a_held_call_when_its_turn_has_come(last):
    world = []
    agent = pydantic_agent(world, ["validates:a", "send:b", f"{last}:c"])
    paused = resume(agent, asyncio.run(agent.run("go")))
    assert world == ["a", "b"]
    assert (resume(agent, paused).output, world) == ("done", ["a", "b", "c"])


@pytest.mark.parametrize("turn", [["raises:a", "send:b"], ["outside:a", "outside:b"]])
def test_pydantic_ai_wants_an_answer_to_what_it_handed_out(turn):
    agent = pydantic_agent([], turn)
    paused = asyncio.run(agent.run("go"))
    results = pydantic_ai.DeferredToolResults(
        calls={call.tool_call_id: "done" for call in paused.output.calls[:1]}
    )
    with pytest.raises(pydantic_ai.UserError, match="Missing: \\['"):
        agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=results)


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_pydantic_ai_still_asks_for_several_approvals_at_once(kind, first):
    world = []
    agent = pydantic_agent(world, [f"{kind}:a", "pay:b"])
    resume(agent, asyncio.run(agent.run("go")), a=first)
    assert world == ["a"] * first + ["b"]


@pytest.mark.parametrize(
    ("second", "first", "expected"),
    [("pay", True, "ab"), ("pay", False, "b"), ("pay", None, ""), ("validates", True, "ab")],
)
def test_a_pydantic_ai_handler_that_answers_within_the_run(second, first, expected):
    world = []
    handler = HandleDeferredToolCalls(handler=lambda _, requests: decide(requests, a=first))
    agent = pydantic_agent(world, ["pay:a", f"{second}:b"], capabilities=[handler])
    asyncio.run(agent.run("go"))
    assert world == list(expected)


@pytest.mark.parametrize(
    ("turn", "handed_out"),
    [(["outside:a", "outside:b", "send:c"], 2), (["pay:a", "outside:b"], 0)],
)
def test_pydantic_ai_keeps_external_calls_in_their_place(turn, handed_out):
    world = []
    paused = asyncio.run(pydantic_agent(world, turn).run("go"))
    assert (len(paused.output.calls), world, returns(paused)) == (handed_out, [], [])


@pytest.mark.parametrize("earlier_turns", [0, 1])
def test_a_streamed_pydantic_ai_run_keeps_the_order_too(earlier_turns):
    turns = [calls("look:")] * earlier_turns + [calls("pay:a", "send:b", "pay:c")]

    async def stream(messages, info):
        turn = enumerate(turns.pop(0))
        yield {n: DeltaToolCall(name, json.dumps(args)) for n, (name, args) in turn}

    async def pause():
        async with agent.run_stream("go", model=FunctionModel(stream_function=stream)) as run:
            return SimpleNamespace(output=await run.get_output(), all_messages=run.all_messages)

    world = []
    agent = pydantic_agent(world)
    paused = resume(agent, asyncio.run(pause()))
    assert (len(paused.output.approvals), world) == (1, ["a", "b"])


@pytest.mark.filterwarnings("error:.*unresolved")
def test_a_chat_ui_is_asked_about_held_calls_since_it_would_drop_them():
    async def stream(messages, info):
        turn = enumerate(calls("pay:a", "send:b"))
        issued = {n: DeltaToolCall(t, json.dumps(a), tool_call_id=f"c{n}") for n, (t, a) in turn}
        yield issued if len(messages) == 1 else "done"

    async def post(*messages):
        body = json.dumps({"trigger": "submit-message", "id": "chat", "messages": messages})
        adapter = VercelAIAdapter(agent, VercelAIAdapter.build_run_input(body), sdk_version=6)
        model = FunctionModel(stream_function=stream)
        return [chunk async for chunk in adapter.run_stream(model=model)]

    world = []
    agent = pydantic_agent(world)
    prompt = {"id": "1", "role": "user", "parts": [{"type": "text", "text": "go"}]}
    asked = [c for c in asyncio.run(post(prompt)) if c.type == "tool-approval-request"]
    parts = [
        {
            "type": f"tool-{name}",
            "toolCallId": chunk.tool_call_id,
            "state": "approval-responded",
            "input": args,
            "approval": {"id": chunk.approval_id, "approved": True},
        }
        for chunk, (name, args) in zip(asked, calls("pay:a", "send:b"), strict=True)
    ]
    assert world == []
    asyncio.run(post(prompt, {"id": "2", "role": "assistant", "parts": parts}))
    assert world == ["a", "b"]


def test_in_pydantic_ai_no_read_passes_one_that_needs_approval():
    assert returns(asyncio.run(pydantic_agent([], ["peek:", "look:"]).run("go"))) == []


# The OpenAI Agents SDK


def sdk_agent(world, *turns, policy=True, tools=(), **options):
    numbers = iter(range(100))
    script = [
        [
            agents.testing.function_call(
                name, {"input": "go"} if name == "inner" else args, call_id=f"c{next(numbers)}"
            )
            for name, args in calls(*turn)
        ]
        for turn in turns
    ]
    model = agents.testing.ScriptedModel([*script, [agents.testing.assistant_message("done")]])
    own = [
        agents.function_tool(appending(world, "pay"), needs_approval=policy),
        agents.function_tool(appending(world, "send")),
    ]
    return openai_agents.Agent("agent", model=model, tools=[*own, *tools], **options)


async def sdk_resume(agent, paused, *decisions, stored=False, **options):
    state = paused.to_state()
    if stored:
        state = await agents.RunState.from_json(agent, json.loads(json.dumps(state.to_json())))
    for item, yes in zip(state.get_interruptions(), decisions, strict=True):
        if yes is not None:
            (state.approve if yes else state.reject)(item, **options)
    return await agents.Runner.run(agent, state)


@pytest.mark.parametrize("early_guardrails", [False, True])
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    "policy", [True, lambda *_: asyncio.sleep(0.02, True)], ids=["always", "policy"]
)
def test_the_sdk_runs_nothing_ahead_of_an_approval(policy, stored, early_guardrails):
    async def scenario():
        world = []
        turn = ["send:0", "pay:a", "send:b", "pay:c"]
        agent = sdk_agent(world, turn, policy=policy)
        tools = agents.ToolExecutionConfig(pre_approval_tool_input_guardrails=early_guardrails)
        paused = await agents.Runner.run(
            agent, "go", run_config=agents.RunConfig(tool_execution=tools)
        )
        assert (world, support.item_outputs(paused)) == (["0"], ["ok"])
        done = await sdk_resume(agent, paused, *[True] * (1 + (policy is True)), stored=stored)
        if policy is not True:  # It may look at what the earlier calls change.
            done = await sdk_resume(agent, done, True, stored=stored)
        assert (done.final_output, world) == ("done", ["0", "a", "b", "c"])

    asyncio.run(scenario())


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    ("decisions", "expected"),
    [((True, True), "ab"), ((False, True), "b"), ((None, True), ""), ((True, None), "a")],
)
def test_the_sdk_still_asks_for_several_approvals_at_once(decisions, expected, stored):
    async def scenario():
        world = []
        agent = sdk_agent(world, ["pay:a", "pay:b"])
        await sdk_resume(agent, await agents.Runner.run(agent, "go"), *decisions, stored=stored)
        return world

    assert asyncio.run(scenario()) == list(expected)


def test_an_approval_policy_in_the_sdk_sees_the_earlier_calls_effects():
    world = []
    agent = sdk_agent(world, ["send:a", "pay:b"], policy=lambda *_: world == ["a"])
    paused = asyncio.run(agents.Runner.run(agent, "go"))
    assert (len(paused.interruptions), world) == (1, ["a"])


@pytest.mark.parametrize(
    ("option", "expected"), [("always_approve", "abc"), ("always_reject", "c")]
)
def test_a_standing_decision_in_the_sdk_holds_nothing_up(option, expected):
    async def scenario():
        world = []
        agent = sdk_agent(world, ["pay:a"], ["pay:b", "send:c"])
        paused = await agents.Runner.run(agent, "go")
        await sdk_resume(agent, paused, "approve" in option, **{option: True})
        return world

    assert asyncio.run(scenario()) == list(expected)


@pytest.mark.parametrize("stored", [False, True])
def test_the_sdk_runs_nothing_ahead_of_an_inner_agents_approval(stored):
    async def scenario():
        world = []
        inner = sdk_agent(world, ["pay:a"]).as_tool("inner", "Delegate.")
        agent = sdk_agent(world, ["inner", "send:b"], tools=[inner])
        paused = await agents.Runner.run(agent, "go")
        assert world == []
        await sdk_resume(agent, paused, True, stored=stored)
        return world

    assert asyncio.run(scenario()) == ["a", "b"]


def test_a_handoff_or_an_abandoned_approval_holds_nothing_up_in_the_sdk():
    async def scenario():
        world = []
        other = sdk_agent(world).clone(name="other")
        agent = sdk_agent(world, ["pay:a"], ["transfer_to_other", "send:b"], handoffs=[other])
        paused = await agents.Runner.run(agent, "go")
        await agents.Runner.run(agent, "never mind", context=paused.context_wrapper)
        return world

    assert asyncio.run(scenario()) == ["b"]


# LangGraph, with a task for each call

each_way = pytest.mark.parametrize("asynchronous", [False, True], ids=["invoke", "ainvoke"])
RETRY = RetryPolicy(initial_interval=0.05, jitter=False, max_attempts=2)


def sent_apart(world, failures, asynchronous, wrap=lambda node: node, saver=None, **options):
    errors = [ConnectionError("broken") for _ in range(failures)]

    def flaky(text: str) -> str:
        """Fail at first."""
        if errors:
            raise errors.pop()
        world.append(text)
        return "ok"

    turn = [
        {"name": name, "args": args, "id": f"c{n}", "type": "tool_call"}
        for n, (name, args) in enumerate(calls("send:0", "flaky:a", "send:b", "send:c"))
    ]
    graph = StateGraph(MessagesState)
    graph.add_node("tools", wrap(langgraph.ToolNode([flaky, appending(world, "send")])), **options)
    graph.add_conditional_edges(START, lambda _: [Send("tools", [call]) for call in turn])
    compiled, config = graph.compile(saver), {"configurable": {"thread_id": "1"}}

    def run(start=True):
        state = {"messages": [AIMessage("", tool_calls=turn)]} if start else None
        if asynchronous:
            return asyncio.run(compiled.ainvoke(state, config))
        return compiled.invoke(state, config)

    return run


@each_way
def test_a_retried_call_keeps_its_place(asynchronous):
    world = []
    state = sent_apart(world, 1, asynchronous, retry_policy=RETRY)()
    assert (world, support.tool_outputs(state)) == (list("0abc"), ["ok"] * 4)


@each_way
@pytest.mark.parametrize(("failures", "policy"), [(1, None), (2, RETRY)])
def test_an_error_holds_later_calls_until_the_run_is_resumed(asynchronous, failures, policy):
    world = []
    run = sent_apart(world, failures, asynchronous, saver=InMemorySaver(), retry_policy=policy)
    with pytest.raises(ConnectionError, match="broken"):
        run()
    assert world == ["0"]
    assert (support.tool_outputs(run(start=False)), world) == (["ok"] * 4, list("0abc"))


@each_way
@pytest.mark.parametrize("by", ["fallback", "handler"])
def test_later_calls_go_on_after_an_error_that_the_graph_handles(asynchronous, by):
    def excuse(state):
        return {"messages": [ToolMessage("sorry", tool_call_id="c1")]}

    world = []
    options = {
        "fallback": {"wrap": lambda node: node.with_fallbacks([RunnableLambda(excuse)])},
        "handler": {"error_handler": excuse},
    }
    state = sent_apart(world, 1, asynchronous, **options[by])()
    assert (world, sorted(support.tool_outputs(state))) == (list("0bc"), ["ok"] * 3 + ["sorry"])
