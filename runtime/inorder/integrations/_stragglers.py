"""Tools that a framework has given up on, and that are still running.

A timeout or a cancellation ends the wait for a thread, and not the thread. The timeout is reported
on time, and the conversation's next call waits here, so that the effect cannot land after it.
"""

import asyncio
import contextlib
import contextvars
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent import futures
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

PATIENCE = 30.0
"""Seconds to wait for something that may never happen, before a call is refused."""

_Value = TypeVar("_Value")
_current: contextvars.ContextVar[tuple["Attempt", ...]] = contextvars.ContextVar(
    "attempts", default=()
)
_lock = threading.RLock()
_running: dict[Hashable, dict[Future[Any], str]] = {}


class Attempt:
    """One run of a tool, and the threads that it awaits."""

    def __init__(self, conversation: Hashable, tool: str) -> None:
        self._conversation = conversation
        self._tool = tool
        self._body: Future[None] = Future()
        self._jobs: list[tuple[Future[Any], Callable[[], bool]]] = []

    def give_up(self) -> None:
        """For a framework that goes on without waiting for the cancelled tool to unwind."""
        self._leave_behind(self._body)

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        _watch_executors(asyncio.get_running_loop())
        _watch_anyio()
        token = _current.set((*_current.get(), self))
        try:
            yield
        finally:
            _current.reset(token)
            for job, abandoned in self._jobs:
                if abandoned() and not job.cancel():
                    self._leave_behind(job)
            self._body.set_result(None)

    def _leave_behind(self, job: Future[Any]) -> None:
        with _lock:
            _running.setdefault(self._conversation, {})[job] = self._tool
        job.add_done_callback(self._forget)

    def _forget(self, job: Future[Any]) -> None:
        with _lock:
            jobs = _running.get(self._conversation, {})
            jobs.pop(job, None)
            if not jobs:
                _running.pop(self._conversation, None)


def followed(function: Callable[..., _Value]) -> Callable[..., _Value | None]:
    """The function, for a thread that the running tool is about to await."""
    if not _current.get():
        return function
    job: Future[None] = Future()
    _note(job, lambda: True)
    return _as_job(function, job)


def _note(job: Future[Any], abandoned: Callable[[], bool]) -> None:
    for attempt in _current.get():  # A tool answers for the agents that it runs.
        attempt._jobs = [each for each in attempt._jobs if not each[0].done()]
        attempt._jobs.append((job, abandoned))


def _as_job(function: Callable[..., _Value], job: Future[None]) -> Callable[..., _Value | None]:
    def run(*args: Any) -> _Value | None:
        if not job.set_running_or_notify_cancel():
            return None
        try:
            return function(*args)
        finally:
            job.set_result(None)

    return run


def _watch_executors(loop: asyncio.AbstractEventLoop) -> None:
    """asyncio has no hook for this. `asyncio.to_thread` goes through the same method."""
    if getattr(loop.run_in_executor, "__module__", None) == __name__:
        return
    original = loop.run_in_executor

    def run_in_executor(executor: Executor | None, func: Callable[..., Any], *args: Any) -> Any:
        if not _current.get():
            return original(executor, func, *args)
        job: Future[Any] = Future() if executor is None else executor.submit(func, *args)
        if executor is None:
            awaited = original(None, _as_job(func, job), *args)
        else:
            awaited = asyncio.wrap_future(job, loop=loop)
        _note(job, awaited.cancelled)  # Work that the tool means to leave running is its own.
        return awaited

    loop.run_in_executor = run_in_executor  # type: ignore[method-assign, assignment]


def _watch_anyio() -> None:
    """It has threads of its own, which Starlette's `run_in_threadpool` uses too."""
    module: Any = sys.modules.get("anyio.to_thread")
    if module is None or module.run_sync.__module__ == __name__:
        return
    original = module.run_sync

    async def run_sync(func: Callable[..., Any], *args: Any, **options: Any) -> Any:
        if not _current.get():
            return await original(func, *args, **options)
        job: Future[None] = Future()
        left = False
        _note(job, lambda: left)
        try:
            return await original(_as_job(func, job), *args, **options)
        finally:
            left = True

    module.run_sync = run_sync


async def outwait(conversation: Hashable) -> None:
    """Wait until no abandoned tool of the conversation is running."""
    while jobs := _left(conversation):
        await asyncio.wait([_over(job) for job in jobs], timeout=PATIENCE)
        _check(jobs)


def outwait_blocking(conversation: Hashable) -> None:
    while jobs := _left(conversation):
        futures.wait(jobs, PATIENCE)
        _check(jobs)


def _over(job: Future[Any]) -> asyncio.Future[Any]:
    over = asyncio.wrap_future(job)
    over.add_done_callback(lambda _: over.cancelled() or over.exception())  # Nobody wants it.
    return over


def _left(conversation: Hashable) -> dict[Future[Any], str]:
    with _lock:
        return {job: tool for job, tool in _running.get(conversation, {}).items() if not job.done()}


def _check(jobs: dict[Future[Any], str]) -> None:
    for job, tool in jobs.items():
        if not job.done():
            raise RuntimeError(
                f"the tool {tool!r} timed out or was cancelled, and is still running after another"
                f" {PATIENCE:g} s, so no later call can run in order. Give its own I/O a timeout"
            )
