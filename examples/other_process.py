"""A driver of one's own, from public names alone. It runs candidates in another process.

The state is a dictionary. A worker gets a copy, and sends back what it read, wrote and returned.
"""

import itertools
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

from inorder_core import Effect
from inorder_core.driver import NONE, Action, Controller, Read, Record, fingerprint
from inorder_core.driver import commands as cmd
from inorder_core.driver import events as ev

Cells = dict[str, tuple[Any, str]]  # Each name's value and version.
ABSENT = (None, "absent")  # Nothing is ever deleted, so this version never comes back.


class View:
    """What a tool sees. It notes each read, and holds back each write."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.reads: list[Read] = []
        self.writes: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name in self.writes:
            return self.writes[name]
        value, version = self.cells.get(name, ABSENT)
        self.reads.append(Read(name, version))
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        self.writes[name] = value


Job = tuple[Callable[..., Any], *tuple[Any, ...]]  # A tool and its arguments.
Ran = tuple[Any, View]


def execute(job: Job, cells: Cells) -> Ran:
    view = View(cells)
    return job[0](view, *job[1:]), view


def action(job: Job) -> Action:
    key = fingerprint([job[0].__module__, job[0].__qualname__, *job[1:]])
    return Action(key, frozenset({Effect.BUFFERED}))


class Driver:
    """Tools return plain data, change no value in place, and write only if they return."""

    def __init__(self, workers: Executor, log: str | None = None) -> None:
        self.core, self.workers = Controller(log), workers
        self.cells: Cells = {}
        self.versions = map(str, itertools.count(1))
        self.drafts: dict[int, Job] = {}
        self.runs: dict[int, Future[Ran]] = {}

    def put(self, name: str, value: Any) -> str:
        self.cells[name] = value, next(self.versions)
        return self.cells[name][1]

    def speculate(self, *job: Any) -> None:
        self.drafts[self.core.next_candidate] = job
        self.send(ev.Draft(self.core.next_candidate, action(job)))

    def call(self, *job: Any) -> tuple[Any, bool]:
        """The tool's value, and whether it came from the other process."""
        self.job, self.error = job, None
        self.send(ev.Issue(self.core.next_call, action(job)))
        self.send(ev.Begin(self.core.head, now=0))
        if self.error is not None:
            raise self.error
        return self.value, self.reused

    def send(self, event: ev.Event) -> None:
        commands = deque(self.core.send(event))
        while commands:
            if reply := self.obey(commands.popleft()):
                commands += self.core.send(reply)

    def obey(self, command: cmd.Command) -> ev.Event | None:
        match command:
            case cmd.Launch(c):
                self.runs[c] = self.workers.submit(execute, self.drafts.pop(c), dict(self.cells))
            case cmd.Squash(c):
                self.runs.pop(c).cancel()
            case cmd.Await(c):
                try:
                    value, view = self.runs[c].result(timeout=60)
                    record = Record(fingerprint(value), tuple(view.reads), tuple(view.writes))
                except Exception:  # Giving a candidate up is always safe.
                    return ev.Discard(c)
                return ev.Finish(c, record)
            case cmd.Probe(c):
                reads = self.runs[c].result()[1].reads
                return ev.Probed(c, tuple(self.cells.get(r.resource, ABSENT)[1] for r in reads))
            case cmd.Promote(c, names):
                writes = self.runs[c].result()[1].writes
                return ev.Installed(self.core.head, tuple(self.put(n, writes[n]) for n in names))
            case cmd.Run(call):
                try:
                    self.value, view = execute(self.job, self.cells)
                except Exception as error:
                    self.error = error
                    return ev.Ran(call, repr(error))
                for name, value in view.writes.items():
                    self.put(name, value)
                return ev.Ran(call, fingerprint(self.value))
            case cmd.Answer(candidate=c):
                self.reused = c != NONE
                if self.reused:
                    self.value = self.runs.pop(c).result()[0]
        return None  # The state dies with this process, so `Journal` and `Clear` need nothing.
