"""Whether anything that a client's plain run started is still running.

The watcher is not its parent, so it goes by when a process began and by who may have inherited it,
and errs towards yes.
"""

import contextlib
import os
import time
from collections import deque
from collections.abc import Iterator

import attrs

from inorder._sandbox.procfs import stat_of

_INIT = 1
_MOST_LISTINGS = 8
_REMEMBERED = 256


@attrs.frozen
class _Process:
    pid: int
    began: int
    """In ticks since the machine started."""
    parent: int = attrs.field(eq=False)
    session: int = attrs.field(eq=False)
    has_terminal: bool = attrs.field(eq=False)

    def is_alive(self) -> bool:
        return _process(self.pid) == self


@attrs.define
class _PlainRun:
    client: _Process
    given: str
    """What its input is."""
    reapers: frozenset[int]
    """Those that may inherit its orphans."""
    alive: list[_Process]
    """The client, and then its orphans. Any of them may start another before it ends."""
    present: frozenset[int] = attrs.Factory(lambda: frozenset(_pids()))
    """Those that came before the command, like the rest of the client's pipeline."""
    released: float = attrs.Factory(
        lambda: time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK")
    )

    def may_have_left(self, process: _Process) -> bool:
        if process.began < self.client.began or process.parent not in self.reapers:
            return False
        if process.pid in self.present and process.began <= self.released:
            return False
        if process.session == process.pid and process.has_terminal:
            return False  # If a job made that terminal, what holds its other end is an orphan too.
        leader = _process(process.session) if process.session != self.client.session else None
        if leader is not None and leader.began < self.client.began:
            return False  # Nothing can join a session.
        return not (_is_fed_by_its_parent(process, self.given) or _is_an_early_run(process))


class Jobs:
    def __init__(self) -> None:
        self._runs: list[_PlainRun] = []
        self._clients: deque[_Process | None] = deque(maxlen=_REMEMBERED)

    def heard(self, pid: int) -> None:
        """A client counts only once it begins a run of its own."""
        self._clients.append(client := _process(pid))
        for run in self._runs:
            run.alive = [each for each in run.alive if each != client or each == run.client]

    def begin(self, pid: int) -> None:
        if line := list(_lineage(pid)):
            reapers = frozenset([_INIT, *(each.pid for each in line[1:])])
            self._runs.append(_PlainRun(line[0], _link(pid, "0"), reapers, line[:1]))

    def look(self) -> None:
        """Forget each run that has nothing left, so that no later process is taken for its job."""
        if changed := [run for run in self._runs if not any(map(_Process.is_alive, run.alive))]:
            processes = self._strangers()
            for run in changed:
                run.alive = list(filter(run.may_have_left, processes))
            self._runs = [run for run in self._runs if run.alive]

    def any_besides(self, client: int) -> bool:
        self.look()
        if not self._runs:
            return False
        asking = set(_lineage(client))
        others = [process for process in self._strangers() if process not in asking]
        return any(
            (run.client not in asking and run.client.is_alive())
            or any(map(run.may_have_left, others))
            for run in self._runs
        )

    def _strangers(self) -> list[_Process]:
        clients = set(self._clients)
        return [process for process in _processes() if process not in clients]


def _is_fed_by_its_parent(process: _Process, inherited: str) -> bool:
    """As an agent's language server is. Whoever inherits an orphan has no end of its input."""
    kind, _, inode = (given := _link(process.pid, "0")).rstrip("]").partition(":[")
    if given == inherited or process.parent == _INIT or kind not in ("pipe", "socket"):
        return False
    # The two ends of a pair of sockets are numbered in turn.
    ends = {f"{kind}:[{int(inode) + step}]" for step in ((0,) if kind == "pipe" else (-1, 1))}
    try:
        names = os.listdir(f"/proc/{process.parent}/fd")
    except OSError:
        return False
    return any(_link(process.parent, name) in ends for name in names)


def _link(pid: int, descriptor: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    except OSError:
        return ""


def _is_an_early_run(process: _Process) -> bool:
    return any(each.pid == os.getpid() for each in _lineage(process.pid))


def _processes() -> Iterator[_Process]:
    """A daemon forks and ends, so its child may be missing from one listing."""
    seen: set[int] = set()
    for _ in range(_MOST_LISTINGS):
        if not (new := _pids() - seen):
            return
        seen |= new
        yield from filter(None, map(_process, sorted(new)))


def _pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def _lineage(pid: int) -> Iterator[_Process]:
    while process := _process(pid):
        yield process
        pid = process.parent


def _process(pid: int) -> _Process | None:
    """None unless it is alive."""
    with contextlib.suppress(OSError, IndexError):
        fields = stat_of(pid)
        if fields[0] != b"Z":
            parent, _, session, terminal = map(int, fields[1:5])
            return _Process(pid, int(fields[19]), parent, session, terminal != 0)
    return None
