"""With the modes off, the history and the effects are those of a loop that uses no inorder."""

import asyncio
import json
import random
from collections import Counter

import pytest

from inorder import Agent, Effect, Executor, HistoryDrafter, MemoryStore, Tool
from inorder._agent import run_ahead
from tests.agent.support import chunks, says, sync

TURNS = 8
SEEDS = range(15)


def decide(seed, messages):
    """Any difference in the history, however small, changes all that follows."""
    rng = random.Random(f"{seed}{json.dumps(messages, sort_keys=True)}")
    if sum(message["role"] == "assistant" for message in messages) == TURNS:
        return {"role": "assistant", "content": f"done {rng.random()}"}
    names = ["get", "get", "bump", "bump", "send", "outbox", "count"]
    return says(*((rng.choice(names), {"key": rng.choice("ab")}) for _ in range(rng.randint(1, 3))))


def make_tools(sent):
    async def get(ctx, key):
        value = ctx.read(key)
        await asyncio.sleep(0.002)
        return value % 2

    async def bump(ctx, key):
        ctx.write(key, ctx.read(key, 0) + 1)
        await asyncio.sleep(0.002)
        return "ok"

    async def send(key):
        sent.append(key)
        await asyncio.sleep(0.002)
        return "sent"

    async def outbox(key):
        return sent  # The very list that the next call may change.

    async def count(key):
        return sent.count(key)

    effects = Effect.READ, Effect.BUFFERED, Effect.IRREVERSIBLE, Effect.OPAQUE, Effect.OPAQUE
    return [Tool(*pair) for pair in zip((get, bump, send, outbox, count), effects, strict=True)]


class Plain(dict):
    def read(self, key, *default):
        return self.get(key, *default) if default else self[key]

    write = dict.__setitem__


async def serial(seed):
    sent, state = [], Plain(a=0)
    functions = {tool.name: tool.function for tool in make_tools(sent)}
    messages = [{"role": "user", "content": "go"}]
    while True:
        messages.append(reply := decide(seed, messages))
        if "tool_calls" not in reply:
            return messages, sent, [state.get(key) for key in "ab"]
        for call in reply["tool_calls"]:
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            context = [state] if name in ("get", "bump") else []
            try:
                value = await functions[name](*context, **arguments)
                text = value if isinstance(value, str) else json.dumps(value)
            except KeyError as error:
                text = f"Error: KeyError: {error}"
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})


async def early(seed, *, stream, drafter, **options):
    async def whole(messages, tools):
        return decide(seed, messages)

    async def streamed(messages, tools):
        for chunk in chunks(decide(seed, messages)):
            yield chunk
            await asyncio.sleep(0)

    sent, store = [], MemoryStore({"a": 0})
    async with Executor(tools=make_tools(sent), store=store, drafter=drafter) as executor:
        transcript = await Agent(executor, streamed if stream else whole, **options).run("go")
    state = [value if isinstance(value := store.read(key)[0], int) else None for key in "ab"]
    return transcript, (transcript.messages, sent, state)


def guesses(call):
    return [(0, 0.5), (1, 0.5), ("ok", 0.4), ("sent", 0.4), (True, 0.3)]


@pytest.mark.parametrize("stream", [False, True])
@sync
async def test_the_history_is_a_serial_loops(stream, monkeypatch):
    monkeypatch.setattr(run_ahead, "SLOW_SECONDS", 1e-6)
    seen = Counter()

    async def compare(seed):
        expected = await serial(seed)
        for options in ({}, {"run_ahead": 3, "predict": guesses}):
            drafter = HistoryDrafter() if seed % 2 else None
            transcript, got = await early(seed, stream=stream, drafter=drafter, **options)
            assert got == expected, f"seed {seed}"
            assert {who for who, _ in transcript.calls} == {"agent"}
            seen.update(transcript.counts, reused=sum(r.reused for _, r in transcript.calls))

    await asyncio.gather(*map(compare, SEEDS[:5]))
    for seed in SEEDS[5:]:
        await compare(seed)
    assert seen["reused"] > 0
    assert 0 < seen["branches_kept"] < seen["branches"]


@sync
async def test_the_comparison_catches_a_branch_that_is_kept_without_a_match(monkeypatch):
    monkeypatch.setattr(run_ahead, "SLOW_SECONDS", 1e-6)
    monkeypatch.setattr(run_ahead.Branch, "holds", True)
    for seed in SEEDS:
        _, got = await early(seed, stream=False, drafter=None, run_ahead=3, predict=guesses)
        if got != await serial(seed):
            return
    pytest.fail("no history differed")
