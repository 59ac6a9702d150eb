"""Several drafters as one, and one way to listen to a drafter of any kind."""

import asyncio
import contextlib
import inspect
import itertools
import logging
import math
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence

import attrs

from inorder._calls.interface import Draft, Drafter, Step
from inorder._drafting.scheduler import MAX_DRAFTS
from inorder._drafting.shapes import key_of
from inorder_core import Call

_log = logging.getLogger("inorder")


async def offers(drafter: Drafter) -> AsyncGenerator[list[Draft], None]:
    """Yield a drafter's well-formed drafts, each list replacing the last. It never raises."""
    try:
        offer = drafter.draft()
        if isinstance(offer, AsyncIterator):
            try:
                async for instalment in offer:
                    yield _well_formed(instalment)
            finally:
                if isinstance(offer, AsyncGenerator):
                    await offer.aclose()
        else:
            yield _well_formed(await offer if inspect.isawaitable(offer) else offer)
    except Exception:
        _log.debug("%s failed to draft", type(drafter).__name__, exc_info=True)


def _well_formed(drafts: Iterable[object]) -> list[Draft]:
    return [
        draft
        for draft in itertools.islice(drafts, MAX_DRAFTS)
        if isinstance(draft, Draft)
        and isinstance(draft.calls, tuple | list)
        and all(isinstance(call, Call) for call in draft.calls)
        and all(map(_is_amount, (draft.probability, draft.distance, draft.seconds or 0.0)))
    ]


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < math.inf


class CombinedDrafter:
    """Offers what any of its drafters offers, as soon as it does.

    A slow, hung or failing member costs only its own drafts.
    """

    def __init__(self, *drafters: Drafter) -> None:
        for drafter in drafters:
            if not (hasattr(drafter, "observe") and hasattr(drafter, "draft")):
                raise TypeError(f"{drafter!r} is no drafter: it needs observe(step) and draft()")
        self._drafters = drafters

    def observe(self, step: Step) -> None:
        for drafter in self._drafters:
            try:
                drafter.observe(step)
            except Exception:
                _log.debug("%s failed to observe", type(drafter).__name__, exc_info=True)

    async def draft(self) -> AsyncIterator[list[Draft]]:
        latest: list[list[Draft]] = [[] for _ in self._drafters]
        news = asyncio.Event()

        async def listen(index: int) -> None:
            async with contextlib.aclosing(offers(self._drafters[index])) as instalments:
                async for latest[index] in instalments:
                    news.set()

        listeners = [asyncio.create_task(listen(index)) for index in range(len(latest))]
        for listener in listeners:
            listener.add_done_callback(lambda _: news.set())
        try:
            while news.is_set() or not all(listener.done() for listener in listeners):
                await news.wait()
                news.clear()
                yield _merge(latest)
        finally:
            for listener in listeners:
                listener.cancel()


def _merge(offered: Sequence[Sequence[Draft]]) -> list[Draft]:
    """Drafters read the same history, so two that agree are not two pieces of evidence."""
    merged: dict[tuple[str, ...], Draft] = {}
    for draft in sorted(itertools.chain(*offered), key=lambda each: -each.probability):
        key = tuple(map(key_of, draft.calls))
        best = merged.setdefault(key, draft)
        seconds = draft.seconds if best.seconds is None else best.seconds
        merged[key] = attrs.evolve(best, seconds=seconds, guesses=best.guesses or draft.guesses)
    return list(merged.values())
