"""Generated runs of the production executor: Python tools, sandboxed commands, and every mode.

The seed fixes the calls. Their interleaving is whatever the threads and processes make of it.
"""

import asyncio
import random
from pathlib import Path
from tempfile import TemporaryDirectory

from inorder import Executor
from inorder._calls.results import Choice
from inorder_core import Call, Context, Effect, MemoryStore, Tool
from inorder_core._machine.state import Chooser

_TURNS = 8
_COMMANDS = ("cat a", "echo x >> a", "cp a b", "ls", "cat b")


def _get(ctx: Context, name: str) -> object:
    return ctx.read(name, None)


def _add(ctx: Context, name: str) -> None:
    ctx.write(name, ctx.read(name, 0) + 1)


def _now(ctx: Context) -> float:
    return ctx.now()


def _send(ctx: Context) -> None:
    ctx.irreversible("a message")


async def _search() -> str:
    await asyncio.sleep(0.001)
    return "found"


_TOOLS = (
    Tool(_get, Effect.READ, name="get"),
    Tool(_add, Effect.READ, name="add"),
    Tool(_now, Effect.TIMED, name="now", lease=60),
    Tool(_send, Effect.READ, name="send"),
    Tool(_search, Effect.OPAQUE, name="search"),
)


def _call(rng: random.Random) -> Call | str:
    if rng.random() < 0.15:
        return rng.choice(_COMMANDS)
    tool = rng.choice(["get", "get", "add", "add", "now", "send", "search"])
    return Call(tool, {"name": rng.choice("ab")} if tool in ("get", "add") else {})


async def _turn(ex: Executor, rng: random.Random, store: MemoryStore, modes: bool) -> None:
    calls = [_call(rng) for _ in range(rng.randint(1, 3))]
    ex.speculate(*(call if rng.random() < 0.8 else _call(rng) for call in calls))
    if rng.random() < 0.6:
        await ex.settle()
    if rng.random() < 0.25:
        store.write(rng.choice("ab"), rng.randrange(3))
    follower = rng.choice(list(Chooser)) if modes else Chooser.AGENT
    tickets = ex._engine.issue([Choice(calls[0]), *(Choice(call, follower) for call in calls[1:])])
    if rng.random() < 0.2:
        ex._engine.speculate([_call(rng)], guess=(tickets[0], "a wrong guess"))
    if rng.random() < 0.15:
        await asyncio.sleep(0)
        rng.choice(tickets).cancel()
    for ticket in tickets:
        await ticket


async def _play(seed: int, workspace: Path, log: Path) -> None:
    rng, store = random.Random(seed), MemoryStore({"a": 0})
    modes, asks = seed % 3 == 1, seed % 3 == 2
    approve = (lambda _: rng.random() < 0.8) if asks else None
    async with Executor(workspace, tools=_TOOLS, store=store, approve=approve, log=log) as ex:
        if modes:
            ex._engine.enable(*Chooser)
        for _ in range(_TURNS):
            await _turn(ex, rng, store, modes)


def play(seed: int, log: Path) -> None:
    with TemporaryDirectory(prefix="inorder-run-") as workspace:
        Path(workspace, "a").write_text("1\n")
        asyncio.run(asyncio.wait_for(_play(seed, Path(workspace), log), timeout=120))
