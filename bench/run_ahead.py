"""Run-ahead: its best case, constructed, and how often its predictions hold in given recordings.

The recordings are only read. An observation is a call's recorded output and whether it failed.
"""

import argparse
import asyncio
import statistics
import time
from collections import Counter
from pathlib import Path
from typing import Any

from inorder import Agent, Call, Executor
from inorder._agent.messages import Message, asking
from inorder._agent.predictions import Predictor, rank
from inorder._agent.run_ahead import SLOW_SECONDS
from inorder._recordings import Recording, UnknownFormat, read_recordings

SECONDS, CALLS, PAIRS, WIDTH = 0.4, 5, 3, 3


async def build() -> str:
    await asyncio.sleep(SECONDS)
    return "ok"


async def model(messages: list[Message], tools: list[Any]) -> Message | str:
    await asyncio.sleep(SECONDS)
    return "done" if len(messages) > 2 * CALLS else asking(Call("build"))


async def timed(run_ahead: int) -> float:
    async with Executor(tools=[build]) as executor:
        start = time.perf_counter()
        await Agent(executor, model, run_ahead=run_ahead).run("go")
        return time.perf_counter() - start


def score(recording: Recording) -> Counter[str]:
    """Calls without a timing are all taken to be slow."""
    predictor = Predictor()
    counts: Counter[str] = Counter()
    for turn in (turn for turn in recording.turns if turn.role == "agent"):
        for action in (action for action in turn.actions if action.answered):
            token = repr((action.output, action.failed))
            seconds = 1.0 if action.seconds is None else action.seconds
            if action is turn.actions[-1] and seconds > SLOW_SECONDS:
                predictions = predictor.predict(action.call, silence=repr(("", False)))
                branches = rank(predictions, SLOW_SECONDS, model_seconds=5.0)[:WIDTH]
                kept = any(branch.token == token for branch in branches)
                counts.update(slow=1, branches=len(branches), kept=int(kept))
            predictor.observe(action.call, action.output, token, seconds)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="of recordings")
    folders = parser.parse_args().folders
    if not folders:
        ratios = [asyncio.run(timed(0)) / asyncio.run(timed(WIDTH)) for _ in range(PAIRS)]
        print(
            f"{CALLS} calls with one output, the tool and the model {SECONDS} s each:"
            f" {statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        )
    for folder in folders:
        counts: Counter[str] = Counter()
        for path in sorted(folder.rglob("*.json*")):
            try:
                counts += sum(map(score, read_recordings(path)), Counter())
            except UnknownFormat:
                continue
        print(
            f"{folder.name}: {counts['slow']} slow calls, {counts['branches']} branches,"
            f" {counts['kept']} kept"
        )


if __name__ == "__main__":
    main()
