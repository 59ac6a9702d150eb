from openai.types.chat import ChatCompletionChunk

from inorder._drafting.streamed import CallAssembler
from inorder_core import Call

F, G = Call("f", {"a": 1}), Call("g", {})


def chunk(index=None, arguments=None, name=None, id=None, finish=None):
    call = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
    choice = {
        "index": 0,
        "delta": {} if index is None else {"tool_calls": [call]},
        "finish_reason": finish,
    }
    return {
        "id": "r",
        "choices": [choice],
        "created": 0,
        "model": "m",
        "object": "chat.completion.chunk",
    }


def completed(*chunks):
    """For each chunk that completes calls, its position and those calls."""
    assembler = CallAssembler()
    return {n: calls for n, each in enumerate(chunks) if (calls := assembler.feed(each))}


def test_a_call_is_final_when_the_next_begins():
    chunks = [
        chunk(0, '{"a"', "f"),
        chunk(0, ": 1}"),
        chunk(1, "", "g"),
        chunk(finish="tool_calls"),
    ]
    assert completed(*chunks) == {2: [F], 3: [G]}
    assert completed(*map(ChatCompletionChunk.model_validate, chunks * 2)) == {
        2: [F],
        3: [G],
        6: [F],
        7: [G],
    }


def test_arguments_that_keep_growing_run_only_when_final():
    assert completed(chunk(0, "{}", "f"), chunk(0, '{"a": 1}'), chunk(finish="stop")) == {}
    interleaved = [chunk(0, "", "f"), chunk(1, "{", "g"), chunk(0, '{"a": 1}'), chunk(1, "}")]
    assert completed(*interleaved, chunk(finish="stop")) == {4: [F, G]}


def test_calls_under_one_index_are_told_apart_by_id():
    chunks = chunk(0, '{"a": 1}', "f", id="x"), chunk(0, "{}", "g", id="y", finish="stop")
    assert completed(*chunks) == {1: [F, G]}


def test_a_turn_cut_short_and_junk_give_nothing():
    assert completed(chunk(0, "", "f"), chunk(finish="length")) == {}
    assert (
        completed(
            None, "data", {"choices": [None]}, {"choices": []}, chunk(0, "[1]", "f", finish="stop")
        )
        == {}
    )


def test_responses_events():
    item = {"type": "function_call", "name": "f", "arguments": '{"a": 1}'}
    events = (
        {"type": f"response.output_item.{state}", "item": item} for state in ("added", "done")
    )
    assert completed(*events) == {1: [F]}


def test_anthropic_events():
    assert completed(
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text"}},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "content_block_start",
            "index": 1,
            "content_block": {"type": "tool_use", "name": "f"},
        },
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": '{"a": 1}'}},
        {"type": "content_block_stop", "index": 1},
    ) == {4: [F]}
