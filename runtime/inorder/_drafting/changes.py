"""Hearing that the workspace's files have changed, whoever changed them.

It is only a prompt to look. A change that it misses is found a little later, by polling.
"""

import logging
import os
import threading
from collections.abc import Callable

logger = logging.getLogger("inorder")

_UNWATCHED = frozenset({"__pycache__", "node_modules", "site-packages", "target"})
_MOST_FOLDERS = 5000
_RETRY_SECONDS = 5.0


class Changes:
    """Calls `tell` from a thread, with each changed path and its ctime, or None if it is gone."""

    def __init__(self, workspace: str, tell: Callable[[dict[str, float | None]], object]) -> None:
        self._workspace, self._tell = workspace, tell
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="inorder changes", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _serve(self) -> None:
        while not self._stop.is_set():
            try:
                self._watch()
            except Exception:  # A folder went, a name is not UTF-8, or inotify has no room.
                logger.debug("the workspace cannot be watched", exc_info=True)
                self._stop.wait(_RETRY_SECONDS)

    def _watch(self) -> None:
        """Return when there is a new folder to watch."""
        import watchfiles

        # A recursive watch would follow symlinks, anywhere.
        for changes in watchfiles.watch(
            *self._folders(),
            recursive=False,
            watch_filter=lambda _, path: _is_watched(os.path.basename(path)),
            step=25,
            debounce=100,
            stop_event=self._stop,
            raise_interrupt=False,
            ignore_permission_denied=True,
        ):
            self._tell({path: _ctime(path) for _, path in changes})
            if any(how is watchfiles.Change.added and os.path.isdir(p) for how, p in changes):
                return

    def _folders(self) -> list[str]:
        folders = []
        for folder, below, _ in os.walk(self._workspace):
            below[:] = filter(_is_watched, below)
            folders.append(folder)
            if len(folders) == _MOST_FOLDERS or self._stop.is_set():
                break
        return folders


def _is_watched(name: str) -> bool:
    return name.isprintable() and not name.startswith(".") and name not in _UNWATCHED


def _ctime(path: str) -> float | None:
    try:
        return os.lstat(path).st_ctime
    except OSError:
        return None
