"""Reviewed chunks: the strong-model calls that recordings would need, or one run on a real server.

Recordings are replayed through the real loop with scripted models. The weak one drafts each
recorded step with the given probability, and otherwise a wrong step of the same kind. The reviewer
never errs, and gives a replacement whenever the right step is a call. Every chunk is reviewed and
final messages are held, since a wrong step that went unreviewed would leave the recording.
"""

import argparse
import asyncio
import json
import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.macros import READS, read_folder
from inorder import (
    Agent,
    Call,
    Context,
    Effect,
    Endpoint,
    Executor,
    MemoryStore,
    ReviewedChunks,
    Tool,
)
from inorder._agent.costs import strong_cost
from inorder._agent.messages import Message, asking
from inorder._agent.models import Model
from inorder._macros.moves import Done, Episode

RATES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)


async def read(right: bool) -> str:
    return ""


async def write(right: bool) -> str:
    return ""


def stretches(episode: Episode, reads: str) -> Iterator[list[str]]:
    """The kinds of the agent's calls, from each message to the next."""
    kinds: list[str] = []
    for move in episode.moves:
        if isinstance(move, Done):
            kinds.append("read" if re.match(reads, move.call.tool) else "write")
        elif move.role == "assistant":
            yield [*kinds, "message"]
            kinds = []
    if kinds:
        yield kinds


class Script:
    """Both models, for one stretch."""

    def __init__(self, kinds: list[str], acceptance: float, rng: random.Random) -> None:
        self._kinds, self._acceptance, self._rng = kinds, acceptance, rng

    def _step(self, messages: list[Message], right: bool) -> Message | str:
        at = _calls_in(messages)
        if at >= len(self._kinds):
            return "over"
        if self._kinds[at] == "message":
            return str(right)
        return asking(Call(self._kinds[at], {"right": right}))

    async def weak(self, messages: list[Message], tools: list[Any]) -> Message | str:
        return self._step(messages, self._rng.random() < self._acceptance)

    async def strong(self, messages: list[Message], tools: list[Any]) -> Message | str:
        if tools:
            return self._step(messages, right=True)
        shown = json.loads(messages[-1]["content"])
        rights = [
            s.get("arguments", {}).get("right", s.get("message") != "False") for s in shown["draft"]
        ]
        accept = [*rights, False].index(False)
        tool = shown["draft"][accept].get("tool") if accept < len(rights) else None
        replacement = tool and {"tool": tool, "arguments": {"right": True}}
        return json.dumps({"accept": accept, "replacement": replacement})


def _calls_in(messages: list[Message]) -> int:
    return sum(message["role"] == "tool" for message in messages)


async def replay(
    episodes: Sequence[Episode], acceptance: float, length: int, seed: int, reads: str = READS
) -> Counter[str]:
    rng = random.Random(seed)
    counts: Counter[str] = Counter()
    async with Executor(tools=[Tool(read, Effect.PURE), write]) as executor:
        for kinds in (kinds for episode in episodes for kinds in stretches(episode, reads)):
            script = Script(kinds, acceptance, rng)
            mode = ReviewedChunks(script.weak, length=length, review_reads=True)
            agent = Agent(executor, script.strong, mode=mode)
            messages: list[Message] = []
            said = None
            # A recording may end on a call, with no message after it.
            while said is None and _calls_in(messages) < len(kinds):
                transcript = await agent.run(messages, max_turns=1)
                if said := transcript.text:
                    assert said != "False", "a wrong message was published"
                assert all(result.call.args["right"] for _, result in transcript.calls)
                counts.update(transcript.counts, weak=transcript.usage["drafter"].requests)
    return counts


async def table(episodes: Sequence[Episode], length: int, seed: int, reads: str) -> None:
    turns = sum(len(list(episode.turns())) for episode in episodes)
    print(f"{len(episodes)} runs, in which the agent's model was called {turns} times")
    print("acceptance  reviews  repairs  of recorded  predicted  mean chunk  weak calls")
    for p in RATES:
        c = await replay(episodes, p, length, seed, reads)
        n, steps = c["reviewed"] / c["reviews"], c["accepted"] + c["rejections"]
        predicted = strong_cost(p, n, c["repairs"] / max(1, c["rejections"])) * steps / turns
        share = (c["reviews"] + c["repairs"]) / turns
        print(
            f"{p:10.2f}{c['reviews']:9}{c['repairs']:9}{share:13.0%}{predicted:11.0%}"
            f"{n:12.2f}{c['weak']:12}"
        )


async def live(base_url: str, strong: str, weak: str, length: int) -> None:
    import openai

    def get_order(ctx: Context, order: str) -> Any:
        """Look up the status of an order."""
        return ctx.read(order, "there is no such order")

    def refund(order: str) -> str:
        """Refund an order."""
        return f"refunded {order}"

    async def constrained(messages: list[Message], tools: list[Any]) -> Message:
        """A model whose chat template has no tools can still be made to write a call."""
        order = {"enum": ["A1", "A2"]}
        members = {"tool": {"enum": ["get_order", "refund"]}, "order": order}
        schema: Any = {"type": "object", "properties": members, "required": list(members)}
        story = "\n".join(str(m["content"]) for m in messages if m["content"])
        reply = await client.chat.completions.create(
            model=weak,
            messages=[{"role": "user", "content": f"{story}\nName the next tool and order."}],
            response_format={"type": "json_schema", "json_schema": {"name": "c", "schema": schema}},
            temperature=0,
            max_tokens=60,
        )
        written = json.loads(reply.choices[0].message.content or "")
        call = Call(written["tool"], {"order": written["order"]})
        return asking(call) | {"usage": reply.model_dump()["usage"]}

    store = MemoryStore({"A1": "delivered", "A2": "lost"})
    async with (
        openai.AsyncOpenAI(base_url=base_url, api_key="none") as client,
        Executor(tools=[Tool(get_order, Effect.READ), refund], store=store) as executor,
    ):
        model, plain = (Endpoint(client, m, temperature=0, max_tokens=200) for m in (strong, weak))
        drafters: dict[str, Model] = {"as it is": plain, "made to write calls": constrained}
        for title, drafter in drafters.items():
            mode = ReviewedChunks(drafter, length=length, review_reads=True)
            task = "Look up the order A2, and refund it if it is lost."
            transcript = await Agent(executor, model, mode=mode).run(task, max_turns=2)
            print(f"\nThe weak model {title}")
            for chooser, result in transcript.calls:
                print(f"{chooser} chose {result.call}: {result.value!r}")
            print(f"final message: {transcript.text!r}\n{transcript}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="of recordings")
    parser.add_argument("--length", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--reads", default=READS, help="matches the tools that only read")
    parser.add_argument("--live", nargs=3, metavar=("BASE_URL", "STRONG", "WEAK"))
    options = parser.parse_args()
    if not (options.folders or options.live):
        print("bench.reviews needs recordings: python -m bench.reviews FOLDER")
    for folder in options.folders:
        episodes = [episode for each in read_folder(folder).values() for episode in each]
        print(f"\n{folder.name}: ", end="")
        asyncio.run(table(episodes, options.length, options.seed, options.reads))
    if options.live:
        base_url, strong, weak = options.live
        asyncio.run(live(base_url, strong, weak, options.length))


if __name__ == "__main__":
    main()
