"""The client's messages, read so that a burst of cancellations acts as one."""

import asyncio
import os
import re
import threading
from collections.abc import AsyncIterator, Callable

from inorder._executor.invocation import post

_CANCELLATION = re.compile(rb'"notifications\\?/cancelled"')
_QUIET_TICKS, _TICK_SECONDS = 10, 0.01


async def messages(descriptor: int, pause: Callable[[], Callable[[], None]]) -> AsyncIterator[str]:
    """Yields lines. From the moment a cancellation has arrived until they stop, no call begins.

    A client cancels a turn call by call. Otherwise the second could start once the first had
    ended, with its own cancellation still unread.
    """
    loop = asyncio.get_running_loop()
    arrived: asyncio.Queue[list[bytes] | None] = asyncio.Queue()
    pauses: set[asyncio.Task[None]] = set()

    async def until_quiet(resume: Callable[[], None]) -> None:
        await arrived.join()
        for _ in range(_QUIET_TICKS):  # Counted, since one long stall must not pass for quiet.
            await asyncio.sleep(_TICK_SECONDS)
        resume()

    def receive(lines: list[bytes] | None) -> None:
        arrived.put_nowait(lines)
        if lines and any(map(_CANCELLATION.search, lines)):
            pauses.add(task := loop.create_task(until_quiet(pause())))
            task.add_done_callback(pauses.discard)

    def read() -> None:
        partial: list[bytes] = []
        try:
            while chunk := os.read(descriptor, 1 << 20):
                partial.append(chunk)
                if b"\n" in chunk:
                    *lines, rest = b"".join(partial).split(b"\n")
                    partial = [rest]
                    post(loop, receive, lines)
            post(loop, receive, [b"".join(partial)])
        finally:
            post(loop, receive, None)

    threading.Thread(target=read, name="inorder mcp input", daemon=True).start()
    while (lines := await arrived.get()) is not None:
        for line in filter(bytes.strip, lines):
            yield line.decode(errors="replace")
        arrived.task_done()
    pause()  # The client has gone, and its calls are about to be cancelled.
