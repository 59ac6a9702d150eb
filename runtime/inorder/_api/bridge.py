"""Lets blocking code use an event loop."""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, overload

T = TypeVar("T")


class Bridge:
    """An event loop in a daemon thread. It keeps running between calls, and idles for free."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._process = os.getpid()
        self._closed = False
        self._gate = threading.Lock()
        self._tasks: set[asyncio.Future[Any]] = set()
        self._thread = threading.Thread(target=self._serve, name="inorder", daemon=True)
        self._thread.start()

    @overload
    def call(self, function: Callable[..., Coroutine[Any, Any, T]], /, *args: Any) -> T: ...
    @overload
    def call(self, function: Callable[..., T], /, *args: Any) -> T: ...
    def call(self, function: Callable[..., Any], /, *args: Any) -> Any:
        """Call a function on the loop, in the caller's context, and wait for what it gives.

        An exception in the waiting thread, such as KeyboardInterrupt, cancels the call.
        """
        if os.getpid() != self._process:
            raise RuntimeError("this shell was opened before a fork: open one in this process")
        if self.is_current():
            raise RuntimeError(
                "a blocking call was made from inorder's own event loop, as from an async tool, "
                "and would wait for ever: use a separate Shell or Executor there"
            )
        errand = _Errand(function, args, self._tasks)
        with self._gate:
            if self._closed:
                raise RuntimeError("this shell is closed: open a new one")
            self.loop.call_soon_threadsafe(errand.start, context=contextvars.copy_context())
        try:
            errand.wait()
        except BaseException:
            self.loop.call_soon_threadsafe(errand.cancel)
            errand.wait()
            raise
        if errand.error is not None:
            raise errand.error
        return errand.value

    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def close(self) -> None:
        with self._gate:
            if self._closed:
                return
            self._closed = True
            self.loop.call_soon_threadsafe(self.loop.stop)
        if not self.is_current():
            self._thread.join()

    def _serve(self) -> None:
        self.loop.run_forever()
        if tasks := asyncio.all_tasks(self.loop) | self._tasks:
            for task in tasks:
                task.cancel()
            self.loop.run_until_complete(asyncio.wait(tasks, timeout=1))
        self.loop.close()


class _Errand:
    def __init__(
        self, function: Callable[..., Any], args: tuple[Any, ...], tasks: set[asyncio.Future[Any]]
    ) -> None:
        self._function, self._args, self._tasks = function, args, tasks
        self._task: asyncio.Future[Any] | None = None
        self._over = False
        self._pending = threading.Lock()  # A bare lock wakes a thread sooner than an Event does.
        self._pending.acquire()
        self.value: Any = None
        self.error: BaseException | None = None

    def start(self) -> None:
        self._task = asyncio.ensure_future(self._run())
        self._tasks.add(self._task)
        self._task.add_done_callback(self._forget)

    def cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()

    def wait(self) -> None:
        if not self._over:
            self._pending.acquire()

    async def _run(self) -> None:
        try:
            value = self._function(*self._args)
            # Only a coroutine is run to its end. A ticket is awaitable too, and is handed back.
            self.value = await value if inspect.iscoroutine(value) else value
        except BaseException as error:
            self.error = error
        self._end()

    def _forget(self, task: asyncio.Future[Any]) -> None:
        self._tasks.discard(task)
        if not self._over:  # It was cancelled before it began.
            self.error = asyncio.CancelledError()
            self._end()

    def _end(self) -> None:
        self._over = True
        self._pending.release()
