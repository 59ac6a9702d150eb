import asyncio
import contextlib

import pytest

from inorder._calls.interface import Draft
from inorder._drafting.combined import CombinedDrafter, offers
from tests.drafting.support import bash, ran

A, B = Draft((bash("a"),), 0.5), Draft((bash("b"),), 0.9)


class Scripted:
    def __init__(self, draft):
        self.draft, self.seen = draft, []

    def observe(self, step):
        self.seen.append(step)


class Broken:
    def observe(self, step):
        raise RuntimeError

    def draft(self):
        raise RuntimeError


def all_offers(drafter):
    async def collect():
        return [drafts async for drafts in offers(drafter)]

    return asyncio.run(collect())


def test_a_slow_member_holds_nobody_back_and_a_hung_one_is_cancelled():
    async def scenario():
        release, cancelled = asyncio.Event(), asyncio.Event()

        async def slow():
            await release.wait()
            return [B]

        async def hung():
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        combined = CombinedDrafter(Scripted(hung), Scripted(slow), Scripted(lambda: [A]))
        async with contextlib.aclosing(offers(combined)) as instalments:
            assert await anext(instalments) == [A]
            release.set()
            while (drafts := await anext(instalments)) == [A]:
                pass
            assert drafts == [B, A]
        await cancelled.wait()

    asyncio.run(asyncio.wait_for(scenario(), 60))


def test_a_broken_member_costs_only_its_own_drafts():
    good = Scripted(lambda: [A])
    combined = CombinedDrafter(Broken(), Scripted(lambda: None), CombinedDrafter(good))
    combined.observe(ran("x"))
    assert good.seen == [ran("x")]
    assert all_offers(combined)[-1] == [A]


def test_agreement_keeps_the_higher_probability_and_what_either_knew():
    timed = Draft(A.calls, 0.2, seconds=3, guesses=("ok",))
    merged = all_offers(CombinedDrafter(Scripted(lambda: [A]), Scripted(lambda: [timed])))[-1]
    assert merged == [Draft(A.calls, 0.5, seconds=3, guesses=("ok",))]


def test_malformed_drafts_are_left_out():
    bad = ["ls", Draft(("ls",)), Draft(A.calls, float("nan")), Draft(A.calls, 1, "long"), Draft(3)]
    assert all_offers(Scripted(lambda: [*bad, A])) == [[A]]


def test_something_that_is_no_drafter_is_refused():
    with pytest.raises(TypeError, match="no drafter"):
        CombinedDrafter([Broken()])
