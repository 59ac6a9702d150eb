"""What real providers send, and what they must get back."""

import functools

import openai
import pytest

from inorder import Agent, Endpoint, Executor, UnfinishedReply
from tests.agent.support import Shop, chunks, outputs, says, script, serving, sync

REFUND = ("refund", {"id": "A1"})
CALL = {
    "id": "c",
    "type": "function",
    "function": {"name": "get_order", "arguments": '{"id":"A1"}'},
}
BREAKS = ["length", "content_filter", "abort", "error", "MAX_TOKENS", "a reason of next year"]


def stream(*deltas, finish="tool_calls"):
    yield from ({"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}


async def refused(reply):
    shop = Shop()
    async with shop.executor() as executor:
        with pytest.raises(UnfinishedReply) as caught:
            await Agent(executor, script(says(("get_order", {"id": "A1"})), reply)).run("go")
        assert shop.refunds == []
        history = caught.value.transcript.messages
        assert [message["role"] for message in history] == ["user", "assistant", "tool"]
        assert (await Agent(executor, script("done")).run(history)).text == "done"
    return caught.value


@pytest.mark.parametrize("reason", BREAKS)
@pytest.mark.parametrize("message", [says(REFUND, ("get_rate", "")), {"content": "The answer is"}])
@sync
async def test_a_reply_that_is_broken_off_neither_runs_nor_ends_the_run(message, reason):
    whole = {"choices": [{"message": message, "finish_reason": reason}]}
    for reply in (whole, chunks(message, finish=reason)):
        assert (await refused(reply)).reason == reason


@sync
async def test_an_error_counts_wherever_it_comes():
    error = {"error": {"message": "overloaded"}}
    for reply in (
        error,
        {"choices": [], **error},
        {"choices": [{"message": says(REFUND), "finish_reason": "stop", **error}]},
        iter([*chunks(says(REFUND)), error]),
    ):
        assert "overloaded" in str(await refused(reply))
    assert (
        await refused(iter([*chunks(says(REFUND), finish="abort"), *stream()]))
    ).reason == "abort"
    assert "held none" in str(await refused(stream()))
    assert "held none" in str(await refused(stream({"content": "I will refund it."})))


@pytest.mark.parametrize("native", ["max_output_tokens", "MALFORMED_FUNCTION_CALL"])
@sync
async def test_a_gateway_cannot_pass_a_broken_reply_off_as_finished(native):
    ending = {"finish_reason": "tool_calls", "native_finish_reason": native}
    assert (await refused({"choices": [{"message": says(REFUND), **ending}]})).reason == native


@sync
async def test_calls_that_took_every_token_allowed_were_cut_off():
    shop = Shop()
    with serving(lambda request: says(REFUND)) as (url, _):
        client = openai.AsyncOpenAI(base_url=url, api_key="none")
        async with shop.executor() as executor:
            with pytest.raises(UnfinishedReply, match="limit of tokens"):
                await Agent(executor, Endpoint(client, "m", max_tokens=7)).run("go")
            assert shop.refunds == []
            await Agent(executor, Endpoint(client, "m", max_tokens=8)).run("go", max_turns=1)
    assert shop.refunds == ["A1"]


@sync
async def test_broken_arguments_do_not_spoil_every_later_request():
    def answer(request):
        if not outputs(request["messages"]):
            return says(("refund", '{"id": "A'))
        [call] = request["messages"][1]["tool_calls"]
        return "done" if call["function"]["arguments"] == "{}" else 400

    with serving(answer) as (url, _):
        async with Shop().executor() as executor:
            model = Endpoint(openai.AsyncOpenAI(base_url=url, api_key="none"), "m")
            transcript = await Agent(executor, model).run("go")
    assert transcript.text == "done"
    assert transcript.messages[1] == says(("refund", '{"id": "A'))


@pytest.mark.parametrize(
    "reply",
    [
        {"role": "assistant", "content": [{"type": "tool_use", "name": "refund", "input": {}}]},
        {"object": "response", "output": [{"type": "function_call", "name": "refund"}]},
        {"role": "assistant", "content": None, "function_call": {"name": "refund"}},
        {"message": says(REFUND), "done": True},
    ],
)
@sync
async def test_another_apis_reply_is_not_taken_for_a_final_message(reply):
    async with Shop().executor() as executor:
        with pytest.raises(TypeError, match="format of chat completions"):
            await Agent(executor, script(reply)).run("go")


A1, A2 = '{"id":"A1"}', '{"id":"A2"}'


@pytest.mark.parametrize(
    "pieces",
    [
        [("a", "refund", ""), ("b", None, A1[:4]), ("c", None, A1[4:]), ("d", "refund", A2)],
        [("a", "refund", A1[:4]), ("b", "refund", A1[4:]), ("c", "refund", A2)],
        [("a", "refund", ""), ("b", "refund", ""), ("a", None, A1), ("b", None, A2)],
        [("a", None, ""), (None, "refund", A1), ("b", None, ""), (None, "refund", A2)],
        [("", "refund", A1), ("", "refund", A2)],
    ],
)
@sync
async def test_calls_are_told_apart_however_a_server_labels_their_pieces(pieces):
    deltas = (
        {"tool_calls": [{"index": 0, "id": id, "function": {"name": name, "arguments": text}}]}
        for id, name, text in pieces
    )
    async with (shop := Shop()).executor() as executor:
        messages = (await Agent(executor, script(stream(*deltas), "done")).run("go")).messages
    assert (shop.refunds, outputs(messages)) == (["A1", "A2"], ["refunded"] * 2)


def detail(kind, index=0, **fields):
    return {"type": f"reasoning.{kind}", "index": index, "format": "f1", **fields}


def thought(**fields):
    return {"type": "thinking", **fields}


@pytest.mark.parametrize(
    ("field", "pieces", "whole"),
    [
        ("reasoning_content", ["a", None, "a"], "aa"),
        ("channel", ["analysis", "analysis"], "analysis"),
        ("cached", [True, False], False),
        (
            "reasoning_details",
            [
                [detail("text", text="a")],
                [detail("text", text="a")],
                [detail("text", signature="s")],
            ],
            [detail("text", text="aa", signature="s")],
        ),
        (
            "reasoning_details",
            [[detail("summary", summary="a")], *([detail("encrypted", data=x)] for x in "xy"), []],
            [detail("summary", summary="a"), *(detail("encrypted", data=x) for x in "xy")],
        ),
        (
            "reasoning_details",
            [[detail("text", index, text=text)] for index, text in ((0, "a"), (1, "b"), (0, "c"))],
            [detail("text", 0, text="ac"), detail("text", 1, text="b")],
        ),
        (
            "thinking_blocks",
            [
                [thought(thinking="a")],
                [thought(thinking="", signature="s")],
                [thought(thinking="b")],
            ],
            [thought(thinking="a", signature="s"), thought(thinking="b")],
        ),
        ("annotations", [[{"url": "a"}], [{"url": "b"}]], [{"url": "a"}, {"url": "b"}]),
        ("audio", [{"id": "i", "data": "a"}, {"id": "i", "data": "a"}], {"id": "i", "data": "aa"}),
        (
            "content",
            ["", [thought(thinking="a")], "b", "c"],
            [thought(thinking="a"), {"type": "text", "text": "bc"}],
        ),
        ("content", ["\ud83d", "\ude00"], "\U0001f600"),
    ],
)
@sync
async def test_a_streamed_field_is_sent_back_as_the_whole_one_would_be(field, pieces, whole):
    reply = stream(*({field: piece} for piece in pieces), {"tool_calls": [{"index": 0, **CALL}]})
    async with Shop().executor() as executor:
        transcript = await Agent(executor, script(reply, "done")).run("go")
    assert transcript.messages[1][field] == whole


@sync
async def test_a_streamed_call_keeps_its_own_fields():
    signed = {"google": {"thought_signature": "s"}}
    deltas = [
        {"id": "c", "function": {"name": "get_", "namespace": "shop"}, "extra_content": signed},
        {"id": "", "function": {"name": "order", "arguments": '{"id":'}, "extra_content": signed},
        {"function": {"name": None, "arguments": '"A1"}'}, "extra_content": {"other": 0}},
    ]
    reply = stream(*({"tool_calls": [{"index": 0, **delta}]} for delta in deltas))
    async with Shop().executor() as executor:
        messages = (await Agent(executor, script(reply, "done")).run("go")).messages
    function = CALL["function"] | {"namespace": "shop"}
    extra = signed | {"other": 0}
    assert messages[1]["tool_calls"] == [CALL | {"function": function, "extra_content": extra}]
    assert outputs(messages) == ["sent"]


class Mute(Exception):
    def __str__(self):
        raise RuntimeError


def nested(depth):
    return functools.reduce(lambda x, _: [x], range(depth), [])


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: "caf\udce9", r"caf\udce9"),
        (lambda: {"caf\udce9": "é"}, r'{"caf\udce9": "é"}'),
        (lambda: {(1, 2): 3}, "{(1, 2): 3}"),
        (lambda: 10**5000, "<int that cannot be shown: ValueError>"),
        (lambda: [Mute()], '["<Mute that cannot be shown: RuntimeError>"]'),
        (lambda: nested(100_000), "<list that cannot be shown: RecursionError>"),
        (lambda: Mute(), "Error: Mute: <Mute that cannot be shown: RuntimeError>"),
        (lambda: OSError("caf\udce9"), r"Error: OSError: caf\udce9"),
    ],
)
@sync
async def test_whatever_a_tool_gives_reaches_the_model(make, text):
    def tool():
        if isinstance(value := make(), Exception):
            raise value
        return value

    turn = says(("tool", {}))
    with serving(lambda request: "done" if outputs(request["messages"]) else turn) as (url, asked):
        async with Executor(tools=[tool]) as executor:
            model = Endpoint(openai.AsyncOpenAI(base_url=url, api_key="none"), "m")
            await Agent(executor, model).run("go")
    assert outputs(asked[1]["messages"]) == [text]
