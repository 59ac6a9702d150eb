"""Generated runs of the reference executor."""

import contextlib
import itertools
import random
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from inorder_core import Call, Context, Effect, Executor, Ticket, Tool
from proofs.tie.watching import RESOURCES, Crash, Watch, watched

_TOOLS = ("get", "persist", "waver", "sneak", "send", "now", *("peek", "add", "fill") * 2)
_CALLS = 8
_MOST_MOVES = 400


def _tools(watch: Watch) -> list[Tool]:
    whims = itertools.count()

    def get(ctx: Context, name: str) -> Any:
        return watch.read(ctx, name)

    def peek(name: str) -> Any:
        return watch.read(None, name)

    def add(ctx: Context, name: str) -> None:
        watch.write(ctx, name, (watch.read(ctx, name) or 0) + 1)

    def fill(ctx: Context, name: str) -> None:
        for each in RESOURCES:
            watch.write(ctx, each, name)

    def persist(ctx: Context, name: str) -> None:
        seen = watch.read(ctx, name)
        for each in RESOURCES:
            with contextlib.suppress(OSError):
                watch.write(ctx, each, int(seen is None))

    def waver(ctx: Context, name: str) -> None:
        for each in RESOURCES:
            watch.write(ctx, each, next(whims))

    def sneak(ctx: Context, name: str) -> None:
        watch.write(ctx, name, 7)

    def send(ctx: Context, name: str) -> None:
        watch.read(ctx, name)
        watch.send(ctx)

    def now(ctx: Context, name: str) -> int:
        return watch.now(ctx)

    return [
        *(Tool(tool, Effect.READ) for tool in (get, sneak, send, now)),  # Three do more than that.
        *(Tool(tool, Effect.BUFFERED) for tool in (add, fill, persist, waver)),
        Tool(peek, Effect.OPAQUE),
    ]


def _call(rng: random.Random) -> Call:
    return Call(rng.choice(_TOOLS), {"name": rng.choice("aab")})


def play(seed: int) -> Watch:
    rng = random.Random(seed)
    with TemporaryDirectory(prefix="inorder-tie-") as folder:
        watch = Watch(rng, Path(folder), atomic=seed % 3 == 0)
        future = [_call(rng) for _ in range(_CALLS)]

        def make() -> Executor:
            tools = _tools(watch)
            return Executor(tools, store=watch.store, clock=watch.clock, journal=watch.journal)

        while True:
            with contextlib.suppress(Crash), watched(watch, make) as executor:
                _live(executor, watch, future)
                return watch
            for _ in range(rng.choice([0, 0, 1, 2])):
                watch.revive()
                watch.meddle(rng.choice("aabc"))


def _live(executor: Executor, watch: Watch, future: list[Call]) -> None:
    rng = watch.rng
    pending: list[Ticket] = []
    held: list[Ticket] = []
    for _ in range(_MOST_MOVES):
        watch.may_crash(0.002)
        pending = [ticket for ticket in pending if ticket.result is None]
        moves, roll = executor.moves(), rng.random()
        if not (future or pending):
            return
        if roll < 0.15:
            executor.speculate(*(c if rng.random() < 0.9 else _call(rng) for c in future[:2]))
            if rng.random() < 0.7:
                executor.settle()
        elif roll < 0.33 and future:
            hold = rng.random() < 0.15
            pending.append(executor.issue(future.pop(0), held=hold))
            held += pending[-1:] * hold
        elif roll < 0.43 and held:
            answers = [executor.approve, executor.approve, executor.deny, executor.cancel]
            rng.choice(answers)(held.pop())
        elif 0.43 < roll < 0.44 and (approved := [each for each in pending if each not in held]):
            executor.cancel(rng.choice(approved))
        elif 0.44 < roll < 0.48:
            watch.meddle(rng.choice(RESOURCES))
        elif 0.48 < roll < 0.51:
            watch.ticks += 1
        elif moves:
            executor.step(rng.choice(moves))
