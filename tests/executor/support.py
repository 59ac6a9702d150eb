"""What the executor's tests share."""

import asyncio
import contextlib
import functools
import os
import time
from collections import defaultdict
from pathlib import Path
from unittest import mock

from inorder._executor.driver import Driver
from inorder_core import Outcome
from inorder_core._log.reader import Note, read_log
from inorder_core._log.replay import replay
from inorder_core.driver import NONE, commands, events
from inorder_core.driver.log import LoggedStep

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


@contextlib.contextmanager
def issued_into(log):
    """Collects the ticket of each call that is issued to an executor with this log."""
    tickets, issue = [], Driver.issue

    def spy(driver, *args):
        ticket, writer = issue(driver, *args), driver.controller._log
        if writer is not None and writer._path == os.fspath(log):
            tickets.append(ticket)
        return ticket

    with mock.patch.object(Driver, "issue", spy):
        yield tickets


def disagreements(log, tickets):
    """The results that say something other than the core's logged answer."""
    issues, live = defaultdict(list), {}
    for step in (item for item in read_log(log) if isinstance(item, LoggedStep)):
        if isinstance(step.event, events.Issue | events.Recover):
            live[step.event.call] = answers = []
            issues[step.event.call, getattr(step.event, "action", None)].append(answers)
        for a in (each for each in step.commands if isinstance(each, commands.Answer)):
            live[a.call].append((a.outcome, a.caveats, a.conflicts, a.candidate != NONE))
    found = []
    for ticket in tickets:
        # A split pipeline is two calls of the core, and its result claims no more than both.
        parts = filter(None, [ticket._opening, ticket])
        logged = [a for part in parts for a in issues[part.id, part._work.action].pop(0)]
        if not ticket.done() or ticket._answer.cancelled() or ticket._answer.exception():
            continue
        result = ticket._answer.result()
        outcomes, caveats, conflicts, reused = zip(*logged, strict=True)
        outcome = Outcome.PARTIAL if Outcome.PARTIAL in outcomes else outcomes[-1]
        expected = outcome, frozenset().union(*caveats), sum(conflicts, ()), any(reused)
        if expected != (result.outcome, result.caveats, result.conflicts, result.reused):
            found.append((result, logged))
    return found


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
