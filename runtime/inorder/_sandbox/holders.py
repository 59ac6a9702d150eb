"""Which files other processes have open, as far as /proc shows them to this user.

A file lease would tell at once, but another program's non-blocking `open` fails while one is held.
"""

import contextlib
import os
import re
import stat
from collections.abc import Collection, Iterator

from inorder._sandbox.procfs import stat_of

_MAPPING = re.compile(rb"^\S+ \S+ \S+ (\w+):(\w+) (\d+) +(/.*)$", re.MULTILINE)
_DELETED = b" (deleted)"
"""The name that it was opened by has gone, and the file may have another."""


def held(
    paths: Collection[str],
    ours: Collection[int] = (),
    *,
    writing: bool = False,
    tracers: Collection[int] = (),
) -> set[str]:
    """Those that are open or mapped, `ours` aside. With `writing`, those open for that.

    What runs under `tracers`, which are children of this process, is in no serial run yet.
    """
    inodes = {}
    for each in paths:
        with contextlib.suppress(OSError):
            status = os.lstat(each)
            inodes[status.st_dev, status.st_ino] = each
    names = {os.fsencode(path): path for path in paths}
    last_parts, everyones = {os.path.basename(name) for name in names}, set[str]()
    for process in filter(str.isdigit, os.listdir("/proc")) if inodes else ():
        skipped = ours if int(process) == os.getpid() else ()
        found = set()
        for link, target in _descriptors(process, skipped):
            # Only the name is looked at first, since a look at a file on a dead server would hang.
            with contextlib.suppress(OSError):
                if os.path.basename(target) in last_parts or target.endswith(_DELETED):
                    status = os.stat(link)
                    path = inodes.get((status.st_dev, status.st_ino))
                    if path and (not writing or os.lstat(link).st_mode & stat.S_IWUSR):
                        found.add(path)
        for major, minor, inode, name in () if writing else _mappings(process, last_parts):
            device = os.makedev(int(major, 16), int(minor, 16))
            # On overlayfs and btrfs the device is that of the file beneath.
            if path := inodes.get((device, int(inode))) or names.get(name):
                found.add(path)
        if found and not (tracers and _runs_under(process, tracers)):
            everyones |= found
    return everyones


def _runs_under(process: str, tracers: Collection[int]) -> bool:
    with contextlib.suppress(OSError, IndexError):  # The parent of the first process has no entry.
        while True:
            parent = stat_of(process)[1].decode()
            if int(process) in tracers:
                return parent == os.readlink("/proc/self")
            process = parent
    return False


def _descriptors(process: str, skipped: Collection[int]) -> Iterator[tuple[str, bytes]]:
    with contextlib.suppress(OSError):
        for fd in os.listdir(f"/proc/{process}/fd"):
            link = f"/proc/{process}/fd/{fd}"
            with contextlib.suppress(OSError):
                if int(fd) not in skipped:
                    yield link, os.readlink(os.fsencode(link))


def _mappings(process: str, last_parts: Collection[bytes]) -> list[tuple[bytes, ...]]:
    try:
        with open(f"/proc/{process}/maps", "rb", buffering=0) as file:
            table = file.read()
    except OSError:
        return []
    few = len(last_parts) < 16 and _DELETED not in table
    if few and not any(b"/%s\n" % part.replace(b"\n", b"\\012") in table for part in last_parts):
        return []
    return _MAPPING.findall(table)
