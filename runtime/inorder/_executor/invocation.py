"""One invocation of a Python function, in a task or a thread of its own."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
import time
from collections.abc import Callable
from typing import Any

import attrs

from inorder._executor.work import Ending

Conclude = Callable[[Any, BaseException | None], Ending]

_enclosing: contextvars.ContextVar[tuple["Invocation", ...]] = contextvars.ContextVar(
    "inorder.enclosing", default=()
)


def is_inside(owner: object) -> bool:
    """Whether the caller is a function that `owner` is running."""
    return any(each.owner is owner for each in _enclosing.get())


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def post(loop: asyncio.AbstractEventLoop, function: Callable[..., object], *args: Any) -> bool:
    """Call a function on the loop soon, from any thread. A thread may outlive its loop."""
    with contextlib.suppress(RuntimeError):
        loop.call_soon_threadsafe(function, *args, context=contextvars.Context())
        return True
    return False


class Invocation:
    """Calls `function`, awaits what it returns if need be, and gives its ending to `done`.

    A blocking function gets a new thread: a pool would make reads queue, and would lose a worker
    to each one that hangs.
    """

    def __init__(
        self,
        function: Callable[[], Any],
        *,
        blocking: bool,
        context: contextvars.Context,
        conclude: Conclude,
        done: Callable[[Ending], None],
        owner: object = None,
    ) -> None:
        self.owner = owner
        self._conclude, self._done = conclude, done
        self._loop = asyncio.get_running_loop()
        self._context = context.copy()
        self._context.run(_enclosing.set, (*context.get(_enclosing, ()), self))
        self._task: asyncio.Task[Ending] | None = None
        self._stopped = False
        self._started = time.monotonic()
        self._cpu = 0.0
        if not blocking:
            self._start_task(function)
            return
        try:
            threading.Thread(target=self._block, args=(function,), daemon=True).start()
        except RuntimeError as error:
            post(self._loop, self._finish, conclude(None, MemoryError(str(error))))

    @property
    def interruptible(self) -> bool:
        return self._task is not None

    def stop(self) -> None:
        self._stopped = True
        if self._task is not None:
            self._task.cancel()

    def _block(self, function: Callable[[], Any]) -> None:
        value, error = None, None
        try:
            value = self._context.run(function)
        except BaseException as raised:
            error = raised
        self._cpu = time.thread_time()
        if inspect.iscoroutine(value):  # A plain wrapper around an async function.
            post(self._loop, self._resume, value)
        else:
            post(self._loop, self._finish, self._conclude(value, error))

    def _resume(self, coroutine: Any) -> None:
        if self._stopped:
            coroutine.close()
            self._finish(self._conclude(None, asyncio.CancelledError()))
        else:
            self._start_task(lambda: coroutine)

    def _start_task(self, function: Callable[[], Any]) -> None:
        self._task = self._loop.create_task(self._await(function), context=self._context)
        self._task.add_done_callback(self._task_ended, context=contextvars.Context())

    async def _await(self, function: Callable[[], Any]) -> Ending:
        try:
            value = await function()
        except GeneratorExit:
            raise
        except BaseException as error:
            return self._conclude(None, error)
        return self._conclude(value, None)

    def _task_ended(self, task: asyncio.Task[Ending]) -> None:
        never_started = task.cancelled()
        self._finish(
            self._conclude(None, asyncio.CancelledError()) if never_started else task.result()
        )

    def _finish(self, ending: Ending) -> None:
        self.owner = None
        self._done(attrs.evolve(ending, seconds=time.monotonic() - self._started, cpu=self._cpu))
