import asyncio
from typing import Literal

import openai
import pytest

from inorder import Agent, Effect, Endpoint, Executor, ReviewedChunks, Tool
from tests.agent.support import Shop, chunks, outputs, says, script, serving, sync, until

ORDER = ("get_order", {"id": "A1"})
REFUND = ("refund", {"id": "A1"})


@sync
async def test_a_streamed_call_runs_before_the_turn_ends_but_an_irreversible_one_does_not():
    shop = Shop()

    async def model(messages, tools):
        if outputs(messages):
            for chunk in chunks("done"):
                yield chunk
            return
        *body, last = chunks(says(ORDER, REFUND, ("get_order", {"id": "A2"})))
        for chunk in body:
            yield chunk
        await until(lambda: shop.looks)
        await executor.settle()
        assert shop.refunds == []
        yield last

    async with shop.executor() as executor:
        transcript = await Agent(executor, model).run("go")
    assert outputs(transcript.messages) == ["sent", "refunded", "open"]
    assert transcript.calls[0][1].reused
    assert shop.looks.count("A1") == 1


@sync
async def test_a_stream_that_breaks_off_issues_nothing():
    shop, messages = Shop(), [{"role": "user", "content": "go"}]

    def model(messages, tools):
        yield from list(chunks(says(("close_order", {"id": "A2"}), REFUND)))[:-1]

    async with shop.executor() as executor:
        with pytest.raises(ConnectionError, match="ended before its turn did"):
            await Agent(executor, model).run(messages)
    assert (len(messages), shop.refunds, shop.store.read("order/A2")[0]) == (1, [], "open")


@sync
async def test_malformed_calls_are_explained_to_the_model_and_the_others_run(tmp_path):
    bad = [("nope", {}), ("get_order", "{"), ("get_order", "[]"), ("bash", {"command": 3})]
    model = script(says(*bad, ("get_order", {"di": 1}), ORDER), "done")
    async with Shop().executor(tmp_path) as executor:
        texts = outputs((await Agent(executor, model).run("go")).messages)
    wanted = ["no tool is named", "not valid JSON", "JSON object", "a string", "TypeError", "sent"]
    assert [part in text for part, text in zip(wanted, texts, strict=True)] == [True] * 6


@sync
async def test_a_tool_that_was_not_offered_cannot_be_called():
    shop = Shop()
    tools = [{"type": "function", "function": {"name": "get_order"}}]
    async with shop.executor() as executor:
        transcript = await Agent(executor, script(says(REFUND), "done"), tools=tools).run("go")
    assert "no tool is named 'refund'" in outputs(transcript.messages)[0]
    assert shop.refunds == []


@sync
async def test_commands_and_denials_are_rendered(tmp_path):
    model = script(says(("bash", {"command": "echo a; echo b >&2; exit 3"}), REFUND), "done")
    async with Shop().executor(tmp_path, approve=lambda call: call.tool == "bash") as executor:
        transcript = await Agent(executor, model).run("go")
    assert outputs(transcript.messages) == [
        "[exit code 3]\na\nb\n",
        "Error: the call was denied, and did not run.",
    ]


@sync
async def test_a_cancelled_run_keeps_what_was_done_and_starts_nothing_more():
    shop, started, messages = Shop(), asyncio.Event(), [{"role": "user", "content": "go"}]

    async def hang():
        started.set()
        await asyncio.Event().wait()

    model = script(says(REFUND, ("hang", {}), ("refund", {"id": "A2"})))
    async with shop.executor(tools=[hang]) as executor:
        run = asyncio.create_task(Agent(executor, model).run(messages))
        await started.wait()
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run
    assert shop.refunds == ["A1"]
    assert [text.split(",")[0] for text in outputs(messages)] == [
        "refunded",
        *["Error: the call was interrupted"] * 2,
    ]


@sync
async def test_a_failing_render_raises_and_leaves_the_executor_working():
    async with Shop().executor() as executor:
        with pytest.raises(TypeError, match="render must return a string"):
            await Agent(executor, script(says(ORDER)), render=lambda result: 3).run("go")
        assert (await Agent(executor, script(says(ORDER), "done")).run("go")).text == "done"


@sync
async def test_the_limit_of_turns_ends_a_run_without_a_final_message():
    async with Shop().executor() as executor:
        transcript = await Agent(executor, lambda *_: says(ORDER)).run("go", max_turns=2)
    assert (transcript.text, len(transcript.calls)) == (None, 2)


@sync
async def test_a_model_cannot_change_the_history():
    def model(messages, tools):
        messages[0]["content"] = "changed"
        return "done"

    async with Executor() as executor:
        assert (await Agent(executor, model).run("go")).messages[0]["content"] == "go"


@sync
async def test_tools_are_described_from_their_signatures():
    def find(ctx, text: str, tags: list[int] | None = None, order: Literal["up"] = "up"):
        """Find things."""

    seen = []
    async with Executor(tools=[Tool(find, Effect.READ)]) as executor:
        await Agent(executor, lambda messages, tools: seen.extend(tools) or "done").run("go")
    tags = {"anyOf": [{"type": "array", "items": {"type": "integer"}}, {"type": "null"}]}
    assert [tool["function"] for tool in seen] == [
        {
            "name": "find",
            "description": "Find things.",
            "parameters": {
                "type": "object",
                "properties": {"text": {"type": "string"}, "tags": tags, "order": {"enum": ["up"]}},
                "required": ["text"],
                "additionalProperties": False,
            },
        }
    ]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("kind", [openai.AsyncOpenAI, openai.OpenAI])
@sync
async def test_an_endpoint_through_the_official_client(kind, stream):
    turn = says(ORDER, REFUND, content="Let me see.")
    with serving(lambda request: "done" if outputs(request["messages"]) else turn) as (url, asked):
        model = Endpoint(kind(base_url=url, api_key="none"), "m", stream=stream, temperature=0)
        async with Shop().executor() as executor:
            transcript = await Agent(executor, model).run("go")
    assert transcript.messages[1] == turn
    assert asked[1]["messages"] == transcript.messages[:-1]
    assert (asked[0]["temperature"], len(asked[0]["tools"]), transcript.text) == (0, 5, "done")
    used = transcript.usage["agent"]
    assert (used.requests, used.input_tokens, used.output_tokens, used.estimated) == (2, 200, 14, 0)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"model": "gpt"}, "must be an inorder.Endpoint"),
        ({"run_ahead": True}, "number of branches"),
        ({"predict": list}, "set run_ahead"),
        ({"mode": "macro"}, "mode must be"),
        ({"mode": ReviewedChunks(print), "run_ahead": 1}, "drop run_ahead"),
        ({"tools": [{"name": "x"}]}, "must look like"),
        ({"tools": [{"type": "function", "function": {"name": "x"}}]}, "does not have"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        Agent(Executor(), **({"model": print} | options))
