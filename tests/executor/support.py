"""What the executor's tests share."""

import asyncio
import functools
import os
import time
from pathlib import Path

from inorder_core._log.reader import Note, read_log
from inorder_core._log.replay import replay

PATIENCE = 60


def asynchronous(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 4 * PATIENCE))

    return run


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return found


async def until(condition):
    return await asyncio.to_thread(eventually, condition)


async def turns(count=20):
    """Let everything that is ready on the loop happen."""
    for _ in range(count):
        await asyncio.sleep(0)


def checked(log):
    verdict = replay(read_log(log))
    assert verdict.breach is None
    return verdict


def notes(log, kind):
    return [item.fields for item in read_log(log) if isinstance(item, Note) and item.kind == kind]


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def children():
    """The live children of this process."""
    tasks = Path(f"/proc/{os.getpid()}/task").iterdir()
    return {int(pid) for task in tasks for pid in _read(task / "children").split()}


def _read(path):
    try:
        return path.read_text()
    except OSError:
        return ""
