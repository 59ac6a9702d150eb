"""A drafter whose blocking parts cannot hold up the event loop."""

import asyncio
import concurrent.futures
import contextlib
import functools
import logging
import queue
import threading
import types
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from inorder._calls.interface import Draft, Drafter, Step
from inorder._drafting.combined import CombinedDrafter, offers
from inorder._drafting.history import HistoryDrafter

logger = logging.getLogger("inorder")

_BACKLOG = 1024
_CLOSE_SECONDS = 0.2


class Detached:
    """Runs a drafter's blocking parts in a thread, where a hang holds up nothing else."""

    def __init__(self, drafter: Drafter, workspace: str | None) -> None:
        if isinstance(drafter, HistoryDrafter) and workspace is not None:
            drafter._look_around(workspace)
        self._drafter = drafter
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="inorder drafter", daemon=True)
        self._thread.start()

    def observe(self, step: Step) -> None:
        self._submit(functools.partial(self._drafter.observe, step))

    async def draft(self) -> AsyncIterator[Sequence[Draft]]:
        reply: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self._submit(functools.partial(self._draft, reply))
        try:
            offer = await asyncio.wrap_future(reply)
        except asyncio.CancelledError:
            reply.add_done_callback(_abandon)
            raise
        ready: Any = types.SimpleNamespace(draft=lambda: offer)
        async with contextlib.aclosing(offers(ready)) as instalments:
            async for drafts in instalments:
                yield drafts

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join(_CLOSE_SECONDS)  # It may be writing the last steps of its history.

    def _submit(self, job: Callable[[], object]) -> None:
        if self._jobs.qsize() < _BACKLOG:
            self._jobs.put(job)

    def _draft(self, reply: concurrent.futures.Future[Any]) -> None:
        offer: object = ()
        if reply.set_running_or_notify_cancel():
            try:
                offer = self._drafter.draft()
                if isinstance(offer, types.GeneratorType):
                    offer = [draft for draft, _ in zip(offer, range(_BACKLOG), strict=False)]
            finally:
                reply.set_result(offer)

    def _serve(self) -> None:
        while job := self._jobs.get():
            try:
                job()
            except BaseException:
                logger.debug("%s failed", type(self._drafter).__name__, exc_info=True)


def _abandon(reply: concurrent.futures.Future[Any]) -> None:
    """Close an async drafter's coroutine that came too late, or Python warns of it."""
    if not reply.cancelled() and isinstance(offer := reply.result(), types.CoroutineType):
        offer.close()


def members_of(drafter: Drafter) -> list[Drafter]:
    if type(drafter) is CombinedDrafter:
        return [member for each in drafter._drafters for member in members_of(each)]
    return [drafter]
