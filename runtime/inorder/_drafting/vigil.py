"""When to look at the candidates again, while no call comes to prompt that."""

import asyncio
import functools
import time
from collections.abc import Callable

from inorder._drafting.changes import Changes
from inorder._executor.invocation import post

_SETTLED_SECONDS = 0.2
_LONGEST_SETTLING = 5.0
"""A log that is always being written must not hold the checks up for ever."""
_TICK_SECONDS = 0.5
_POLL_SECONDS = 2.0
_POLL_SHARE = 0.02
_DORMANT_SECONDS = 300.0
"""With no call or change for this long, a check whose lease has run out is not run again."""


class Vigil:
    """`look(poll)` plans again, and `settled(paths)` hears of a burst of changes by others."""

    def __init__(
        self, workspace: str, look: Callable[[bool], None], settled: Callable[[list[str]], None]
    ) -> None:
        self._look, self._settled = look, settled
        self._loop = asyncio.get_running_loop()
        self._active = self._began = self._loop.time()
        self._poll_at = self._active + _POLL_SECONDS
        self._answered = 0.0
        self._paths: dict[str, None] = {}
        self._settling: asyncio.TimerHandle | None = None
        self._ticking = self._loop.call_later(_TICK_SECONDS, self._tick)
        self._changes = Changes(workspace, functools.partial(post, self._loop, self._changed))

    @property
    def is_settling(self) -> bool:
        return self._settling is not None

    @property
    def is_idle(self) -> bool:
        """Whether the agent has been quiet for so long that its pace says nothing."""
        return self._loop.time() - self._active >= _TICK_SECONDS

    @property
    def is_dormant(self) -> bool:
        return self._loop.time() - self._active > _DORMANT_SECONDS

    def answered(self) -> None:
        """What changed until now may be a call's doing, of which the drafter hears anyway."""
        self._active, self._answered = self._loop.time(), time.time()

    def close(self) -> None:
        self._changes.close()
        self._ticking.cancel()
        if self._settling is not None:
            self._settling.cancel()

    def _changed(self, ctimes: dict[str, float | None]) -> None:
        gone = time.time() - _SETTLED_SECONDS
        paths = [path for path, ctime in ctimes.items() if (ctime or gone) > self._answered]
        if not paths or self._ticking.cancelled():
            return
        self._active = now = self._loop.time()
        self._paths.update(dict.fromkeys(paths))
        if self._settling is None:
            self._began = now
        else:
            self._settling.cancel()
        due = min(now + _SETTLED_SECONDS, self._began + _LONGEST_SETTLING)
        self._settling = self._loop.call_at(due, self._settle)
        if self._began == now:
            self._poll()

    def _settle(self) -> None:
        paths, self._paths, self._settling = list(self._paths), {}, None
        self._settled(paths)

    def _tick(self) -> None:
        self._ticking = self._loop.call_later(_TICK_SECONDS, self._tick)
        if self._loop.time() >= self._poll_at:
            self._poll()
        else:
            self._look(False)

    def _poll(self) -> None:
        before = time.thread_time()
        self._look(True)
        pause = max(_POLL_SECONDS, (time.thread_time() - before) / _POLL_SHARE)
        self._poll_at = self._loop.time() + pause
