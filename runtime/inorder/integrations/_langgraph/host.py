"""Waiting, running and saving, under `invoke` and under `ainvoke`.

One coroutine plays a turn for both. Under `invoke` it never suspends, since each of these blocks.
"""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Hashable, Sequence
from concurrent import futures
from concurrent.futures import Future
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_executor_for_config, var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.prebuilt import ToolRuntime

from inorder.integrations import _stragglers
from inorder.integrations._langgraph.pregel import Clock

_Value = TypeVar("_Value")
Job = tuple[Any, str, ToolRuntime[Any, Any]]
"""The arguments with which `ToolNode` runs one call."""


def finish(coroutine: Coroutine[Any, Any, _Value]) -> _Value:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    raise AssertionError("a blocking turn has suspended")


@contextlib.contextmanager
def _configured(config: RunnableConfig) -> Any:
    """So that an `interrupt` in `wrap_tool_call` is the call's own too."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


class Blocking:
    is_async = False

    def __init__(self, run_one: Callable[..., Any], conversation: Hashable) -> None:
        self._run_one = run_one
        self._conversation = conversation

    @property
    def blocks_a_loop(self) -> bool:
        """Then nothing on that loop can end while this waits."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return False
        return not self.is_async

    async def wait(self, event: Future[Any], timeout: float | None = None) -> None:
        futures.wait([event], timeout)

    async def run(self, wave: Sequence[Job], *, reads: bool) -> list[Any]:
        """Each call's output or exception."""
        _stragglers.outwait_blocking(self._conversation)
        with get_executor_for_config(wave[0][2].config) as executor:
            return list(executor.map(self._outcome, wave))

    def _outcome(self, job: Job) -> Any:
        try:
            with _configured(job[2].config):
                return self._run_one(*job)
        except Exception as error:
            return error

    async def save(self, saver: BaseCheckpointSaver[Any], *what: Any) -> None:
        saver.put_writes(*what)

    async def load(
        self, saver: BaseCheckpointSaver[Any], at: RunnableConfig
    ) -> CheckpointTuple | None:
        return saver.get_tuple(at)


class Awaiting(Blocking):
    is_async = True

    def __init__(
        self,
        run_one: Callable[..., Any],
        conversation: Hashable,
        clock: Clock | None,
        heartbeat: Callable[[], None],
    ) -> None:
        super().__init__(run_one, conversation)
        self._clock = clock
        self._heartbeat = heartbeat

    async def wait(self, event: Future[Any], timeout: float | None = None) -> None:
        if not event.done():  # Others wait for it too, so it must not be cancelled.
            await self._untimed(asyncio.wait([asyncio.wrap_future(event)], timeout=timeout))

    async def _untimed(self, waiting: Coroutine[Any, Any, Any]) -> None:
        if self._clock is None:
            await waiting
            return
        task = asyncio.ensure_future(waiting)
        try:
            with self._clock.stopped():
                while not task.done():
                    await asyncio.wait([task], timeout=self._clock.heartbeat)
                    self._heartbeat()
            task.result()
        finally:
            task.cancel()

    async def run(self, wave: Sequence[Job], *, reads: bool) -> list[Any]:
        await self._untimed(_stragglers.outwait(self._conversation))
        if reads:
            return await asyncio.gather(*map(self._awaited, wave))
        attempt = _stragglers.Attempt(self._conversation, wave[0][0]["name"])
        if self._clock is not None:
            self._clock.attempts.append(attempt)
        with attempt.watched():
            return await asyncio.gather(*map(self._awaited, wave))

    async def _awaited(self, job: Job) -> Any:
        try:
            with _configured(job[2].config):
                return await self._run_one(*job)
        except Exception as error:
            return error

    async def save(self, saver: BaseCheckpointSaver[Any], *what: Any) -> None:
        await self._untimed(saver.aput_writes(*what))

    async def load(
        self, saver: BaseCheckpointSaver[Any], at: RunnableConfig
    ) -> CheckpointTuple | None:
        return await saver.aget_tuple(at)
