"""Generated runs of the reference executor, with every move and outside write interleaved."""

import random

from inorder_core import ABSENT, Call, Effect, Executor, MemoryStore, Outcome, Outside, Tool
from tests.reference.support import TOOLS

NAMES = ["a", "b", "d/x"]


class Setting:
    """A store, a remote resource, a counter and a clock, with tools over them."""

    def __init__(self):
        self.store, self.remote = MemoryStore({"a": 0}), MemoryStore({"r": 0})
        self.clock = self.counter = 0

        def bump(ctx):
            seen = ctx.read("a", None)
            ctx.irreversible("the counter")
            self.counter += 1
            return seen, self.counter

        self.tools = [
            *TOOLS,
            Tool(bump, Effect.READ),
            Tool(lambda ctx: ctx.write("b", ctx.read("a") + 1), Effect.READ, name="copy"),
            Tool(lambda ctx: ctx.now(), Effect.TIMED, name="now"),
            Tool(lambda ctx: ctx.fetch("r"), Effect.EXTERNAL, name="fetch"),
        ]

    def executor(self, **options):
        outside = {"r": Outside(read=lambda: self.remote.read("r"), early=True)}
        return Executor(
            self.tools, store=self.store, outside=outside, clock=lambda: self.clock, **options
        )

    def disturb(self, what, value):
        if what == "clock":
            self.clock += 1
        else:
            (self.remote if what == "r" else self.store).write(what, value)

    def contents(self):
        return [self.store.read(name)[0] for name in NAMES], self.counter


def random_call(rng):
    name = {"name": rng.choice(NAMES)}
    return rng.choice(
        [
            *(Call(tool, name) for tool in ("get", "add", "remove")),
            *(Call(tool) for tool in ("bump", "copy", "now", "fetch")),
            Call("ls", {"folder": rng.choice(["", "d"])}),
            Call("put_all", {"values": {"a": rng.randrange(2), "b": 1}}),
        ]
    )


def play(seed, log_path=None, length=12):
    """Returns the setting, and what took effect in order: tickets and outside writes.

    Outsiders act only while the head is between calls, so that order is the one serial run.
    """
    rng, setting, history = random.Random(seed), Setting(), []
    future, pending, held = [random_call(rng) for _ in range(length)], [], []
    with setting.executor(log=log_path, max_candidates=8) as ex:
        while future or pending:
            moves, roll = ex.moves(), rng.random()
            if roll < 0.15:
                chain = [c if rng.random() < 0.8 else random_call(rng) for c in future[:3]]
                guess = (rng.choice(pending), 1) if pending and rng.random() < 0.2 else None
                ex.draft(*chain, assuming=guess)
            elif roll < 0.25 and future:
                hold = rng.random() < 0.2
                pending.append(ex.issue(future.pop(0), held=hold))
                held += pending[-1:] * hold
            elif roll < 0.33 and held:
                rng.choice([ex.approve, ex.approve, ex.deny, ex.cancel])(held.pop())
            elif roll < 0.34 and (approved := [t for t in pending if t not in held]):
                ex.cancel(rng.choice(approved))
            elif roll < 0.42 and all(move.kind in ("begin", "early") for move in moves):
                if not pending or (moves[:1] and moves[0].kind == "begin"):
                    history.append((rng.choice([*NAMES, "r", "clock"]), rng.choice([0, 1, ABSENT])))
                    setting.disturb(*history[-1])
            elif moves:
                ex.step(rng.choice(moves))
            while pending and pending[0].result is not None:
                history.append(pending.pop(0))
    return setting, history


def differences_from_serial(setting, history):
    twin = Setting()
    ex, differences = twin.executor(max_candidates=0), []
    for item in history:
        if isinstance(item, tuple):
            twin.disturb(*item)
        elif item.result.outcome is Outcome.COMMITTED:
            got, serial = item.result, ex.run(item.call)
            if (got.value, repr(got.error)) != (serial.value, repr(serial.error)):
                differences.append((got, serial))
    if setting.contents() != twin.contents():
        differences.append((setting.contents(), twin.contents()))
    return differences
