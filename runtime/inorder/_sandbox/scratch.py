"""The private folders that hold layers and journals: BASE/inorder-UID/WORKSPACE-HASH/SESSION.

A session's owner holds a lock on its folder, so a folder that can be locked is a dead executor's.
"""

import contextlib
import fcntl
import hashlib
import os
import secrets
import stat
import threading
import time
from collections.abc import Iterator

from inorder._sandbox import descriptors
from inorder._sandbox.files import parent_of, remove_tree, within
from inorder._sandbox.layout import Mounts

_UPPER_LAYER_TYPES = ("ext4", "xfs", "btrfs", "f2fs", "zfs", "tmpfs")
_COARSEST_TIMES = 2 * 10**9


def stores(workspace: str, chosen: str | None) -> list[str]:
    """The places where a store can be, best first. Promotion within one mount is a rename."""
    chosen = chosen or os.environ.get("INORDER_SCRATCH")
    bases = [chosen] if chosen else ["/var/tmp", os.path.expanduser("~/.cache"), "/tmp", "/dev/shm"]
    mounts = Mounts.read()
    usable = [
        base
        for base in map(os.path.realpath, bases)
        if os.access(base, os.W_OK | os.X_OK) and not within(base, workspace)
    ]
    usable.sort(
        key=lambda base: (
            mounts.type_of(base) not in _UPPER_LAYER_TYPES,
            mounts.point_of(base) != mounts.point_of(workspace),
        )
    )
    return [os.path.join(base, f"inorder-{os.geteuid()}") for base in usable]


def is_private(store: str) -> bool:
    try:
        status = os.lstat(store)
    except OSError:
        return False
    mine = status.st_uid == os.geteuid()
    return stat.S_ISDIR(status.st_mode) and mine and not status.st_mode & 0o077


def workspace_key(workspace: str) -> str:
    return hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]


def try_lock(folder: str, mode: int = fcntl.LOCK_EX) -> int | None:
    """Returns the descriptor that holds the folder's lock, or None if it is held or gone."""
    try:
        fd = descriptors.open_path(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return None
    with contextlib.suppress(OSError):
        fcntl.flock(fd, mode | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(fd), os.lstat(folder)):
            return fd
    descriptors.close(fd)
    return None


def unlock(fd: int) -> None:
    """Closing is not enough: a child that is being forked shares the lock."""
    fcntl.flock(fd, fcntl.LOCK_UN)
    descriptors.close(fd)


def remove_session(folder: str, lock: int) -> None:
    remove_tree(folder)
    unlock(lock)
    with contextlib.suppress(OSError):  # other sessions may be using them
        os.rmdir(parent_of(folder))
        os.rmdir(parent_of(parent_of(folder)))


class Session:
    """One executor's folder, and the file system's clock as seen from it."""

    def __init__(self, workspace: str, places: list[str]) -> None:
        self._owner = os.getpid()
        self.latest_write = 0
        """No earlier call of this executor gave a file a later mtime."""
        self.latest_build = 0
        """The same for the calls that may have built something: all but the exact ones."""
        problem = "none is writable and outside the workspace"
        for self.store in places:
            try:
                self.folder, self.lock = self._create(workspace_key(workspace))
                self._clock = os.open(f"{self.folder}/clock", os.O_CREAT | os.O_WRONLY, 0o600)
            except OSError as error:
                problem = str(error)
                continue
            self._clock_lock = threading.Lock()
            self.fine_device = os.fstat(self._clock).st_dev if self._is_fine() else -1
            """The device on which every change is known to give a new ctime."""
            return
        raise OSError(
            f"inorder has no scratch folder: {problem}. "
            "Set INORDER_SCRATCH to a writable folder outside the workspace."
        )

    def _create(self, key: str) -> tuple[str, int]:
        for _ in range(100):  # others remove these folders when they find them empty or unlocked
            folder = f"{self.store}/{key}/{secrets.token_hex(6)}"
            with contextlib.suppress(FileExistsError):
                os.mkdir(self.store, 0o700)
            if not is_private(self.store):
                continue
            with contextlib.suppress(FileNotFoundError):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(parent_of(folder), 0o700)
                os.mkdir(folder, 0o700)
                if (lock := try_lock(folder)) is not None:
                    return folder, lock
        raise PermissionError(f"{self.store} is not private to this user")

    def _now(self) -> int:
        os.utime(self._clock)
        return os.fstat(self._clock).st_mtime_ns

    def note_write(self) -> None:
        with self._clock_lock:
            self.latest_write = self.latest_build = self._now()

    def shares_our_clock(self, since: int) -> bool:
        """Not if the clock was set back, or the host has replaced it, as its tests may."""
        with self._clock_lock:
            before, stamp, after = time.time_ns(), self._now(), time.time_ns()
        return max(since, before - _COARSEST_TIMES) <= stamp <= after

    def _is_fine(self) -> bool:
        return len({self._now() for _ in range(16)}) == 16

    def stamps(self, count: int) -> range:
        """Increasing mtimes, later than every earlier write's and earlier than every later one's.

        They come from the file system, because its clock can lag behind `time.time`.
        """
        with self._clock_lock:
            first = last = self._now()
            while last - first <= count:
                last = self._now()
                first = min(first, last)  # the clock was set back
        return range(last - count, last)

    def share(self) -> int | None:
        """Keep others from `exclusive`, until what this gives is unlocked. It never waits."""
        return try_lock(parent_of(self.folder), fcntl.LOCK_SH)

    @contextlib.contextmanager
    def exclusive(self, patience: float) -> Iterator[bool]:
        lock = try_lock(parent_of(self.folder))
        while lock is None and patience > 0:  # flock has no timeout, and its holder may be stopped
            time.sleep(0.002)
            patience -= 0.002
            lock = try_lock(parent_of(self.folder))
        try:
            yield lock is not None
        finally:
            if lock is not None:
                unlock(lock)

    def close(self) -> None:
        os.close(self._clock)
        if os.getpid() == self._owner:  # a forked child must leave its parent's folder alone
            remove_session(self.folder, self.lock)
