"""The executor with a drafter. What a drafter does can cost only its drafts."""

import asyncio
import threading
import time

import pytest

from inorder import Budget, Call, CombinedDrafter, Draft, Effect, Shell, Tool
from inorder._drafting import listener as drafting
from tests.executor.support import eventually
from tests.executor.test_tools import GET, put, put_x


def get(ctx, name):
    time.sleep(0.05)  # The scheduler launches only what is worth it.
    return ctx.read(name, None)


TOOLS = [Tool(get, Effect.READ), Tool(put, Effect.BUFFERED)]


class Always:
    def __init__(self, *calls):
        self.calls, self.steps = calls, []

    def observe(self, step):
        self.steps.append(step)

    def draft(self):
        return [Draft(self.calls, seconds=5.0)]


class Later(Always):
    async def draft(self):
        await asyncio.sleep(0)
        return super().draft()


@pytest.mark.parametrize("kind", [Always, Later])
def test_a_target_is_relaunched_when_a_commit_makes_it_stale(log, kind):
    with Shell(None, kind(GET), tools=TOOLS, log=log) as sh:
        sh.settle()
        sh.call(put_x(1))
        sh.settle()
        result = sh.call(GET)
    assert (result.value, result.reused) == (1, True)


def test_drafts_start_without_settle(log):
    runs = []
    tools = [Tool(lambda: runs.append(1), Effect.PURE, name="f")]
    with Shell(None, Always(Call("f")), tools=tools, log=log) as sh:
        eventually(lambda: runs)
        assert sh.call(Call("f")).reused


def test_the_drafter_sees_each_step_in_order(log):
    drafter = Always()
    with Shell(None, drafter, tools=TOOLS, log=log) as sh:
        sh.call_batch([put_x("v" * 100_000), GET, Call("put")])
    eventually(lambda: len(drafter.steps) == 3)
    assert [(s.call.tool, s.failed) for s in drafter.steps] == [
        ("put", False),
        ("get", False),
        ("put", True),
    ]
    assert 8000 < len(drafter.steps[1].output) < 9000


def test_a_budget_of_no_slots_drafts_nothing(log):
    with Shell(None, Always(GET), tools=TOOLS, budget=Budget(slots=0), log=log) as sh:
        sh.settle()
        assert not sh.call(GET).reused


@pytest.fixture
def forever():
    release = threading.Event()
    yield lambda *_: release.wait()
    release.set()


async def never(*_):
    await asyncio.Event().wait()


def fail(*_):
    raise SystemExit


BROKEN = {
    "draft hangs": lambda hang: {"draft": hang},
    "observe hangs": lambda hang: {"observe": hang},
    "draft never ends": lambda hang: {"draft": never},
    "both raise": lambda hang: {"draft": fail, "observe": fail},
    "nonsense": lambda hang: {"draft": lambda self: 7},
    "endless": lambda hang: {"draft": lambda self: (None for _ in iter(int, 1))},
    "bad calls": lambda hang: {
        "draft": lambda self: [Draft((Call(name, {"a": 1}),)) for name in ("?", "bash", "get")]
    },
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_drafter_costs_only_its_own_drafts(log, fault, forever, monkeypatch):
    monkeypatch.setattr(drafting, "SETTLE_SECONDS", 0.01)
    broken, reads = type("Broken", (Always,), BROKEN[fault](forever))(), []

    def look(ctx):
        reads.append(get(ctx, "x"))
        return reads[-1]

    drafter = CombinedDrafter(broken, Always(Call("look")))
    with Shell(None, drafter, tools=[*TOOLS, Tool(look, Effect.READ)], log=log) as sh:
        sh.call(put_x(1))
        eventually(lambda: 1 in reads)
        sh.settle()
        result = sh.call(Call("look"))
    assert (result.value, result.reused) == (1, True)
