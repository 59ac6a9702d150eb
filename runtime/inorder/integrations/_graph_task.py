"""The LangGraph task in which a node runs.

A node cannot tell what will come of its error: a retry, a fallback, a handler or the end of the
run. Only the end of its task shows that, and LangGraph has no public way to watch for it.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from langchain_core.runnables import RunnableConfig

_CALL = "__pregel_call"
_FILING_SECONDS = 1.0


class GraphTask:
    def __init__(self, config: RunnableConfig) -> None:
        call = config.get("configurable", {}).get(_CALL)
        self._task: Any = call and call.args[0]()
        self._futures: Any = call and call.keywords["futures"]()

    @property
    def identity(self) -> int:
        """The same in each attempt of the task, and another once the run is resumed."""
        return id(self._task)

    def when_ended(self, callback: Callable[[bool], None]) -> None:
        """Tell `callback` whether the run stops at this task. If that cannot be seen, it does."""
        future = self._future()
        if future is None:
            callback(True)
            return
        handled = self._task.name in self._futures.callback().__self__.node_error_handler_map

        def ended(future: Any) -> None:
            callback(future.cancelled() or (future.exception() is not None and not handled))

        if isinstance(future, asyncio.Future):
            future.get_loop().call_soon_threadsafe(future.add_done_callback, ended)
        else:
            future.add_done_callback(ended)

    def _future(self) -> Any:
        """LangGraph files it just after it starts the task's thread. A lone task has none."""
        deadline = time.monotonic() + _FILING_SECONDS
        while self._futures is not None:
            for future, task in list(self._futures.items()):
                if task is self._task:
                    return future
            if _on_event_loop() or time.monotonic() > deadline:
                break
            time.sleep(0.001)
        return None


def _on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
