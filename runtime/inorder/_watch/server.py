"""The watcher. It answers a client from a candidate, through the core, or tells it to run plainly.

A client's real run is outside the core's order, like any other change to the workspace. So one
command never waits for another to run. But a promotion could lose that run's writes, or its own,
so the two are kept apart.
"""

import asyncio
import contextlib
import functools
import marshal
import os
import re
import shutil
import signal
import socket
from collections.abc import Callable
from typing import Any

import attrs

from inorder import _client
from inorder._api.executor import Executor, engine_of
from inorder._calls.results import Output, command_call
from inorder._commands.looking import only_looks
from inorder._drafting.permitted import PermittedDrafter
from inorder._executor.ticket import Ticket
from inorder._sandbox import evidence
from inorder._watch import peers
from inorder._watch.address import WatchError, listening
from inorder._watch.jobs import Jobs
from inorder_core import Call, Outcome, Result

Row = tuple[str, str, str]
"""A state or an event, a command, and why."""

_MOST_BYTES = 8 << 20
_PIPE_BYTES = 1 << 16
_BEAT_SECONDS = 0.25
_QUEUE_BEATS = 4
_SERVER_SECONDS = 60.0
"""A client's command that has run for this long counts as an outsider, or nothing could land."""
_SIMPLE = re.compile(r"[^;&|()<>`\n#]*")
_SEES_A_PREFIX = re.compile(
    r"^[-+]|BASH_|PIPESTATUS|^\s*(?:set|declare|typeset|eval|source|\.)(?!\S)"
)
_SEES_OUR_NAME = re.compile(r"\$\{?_\b")


@attrs.frozen
class _Request:
    command: str
    cwd: str
    env: dict[bytes, bytes]
    umask: int
    bash: bytes
    merged: bool
    """Its two streams go to one place, so their order shows."""
    piped: bool
    """Its output goes to a filter that we cannot see, and that may stop reading."""
    unlike: str
    personality: bytes


async def watch(workspace: str, show: Callable[[Row], None]) -> None:
    """Serve until a signal or `inorder watch --stop`."""
    with listening(workspace) as listener:
        bash = shutil.which("bash") or "bash"
        drafter = PermittedDrafter(workspace)
        executor = Executor(workspace, drafter=drafter)
        os.umask(umask := os.umask(0))
        peers.adopt(None, peers.as_in_the_foreground(_client.environment()), workspace, umask)
        try:
            await _Watcher(workspace, executor, bash, show).serve(listener)
        finally:
            await executor.aclose()


class _Watcher:
    def __init__(
        self, workspace: str, executor: Executor, bash: str, show: Callable[[Row], None]
    ) -> None:
        self._workspace, self._bash, self._show = workspace, bash, show
        self._engine = engine_of(executor)
        if why := self._engine.no_sandbox():
            raise WatchError(f"no command can run early here ({why}): see `inorder doctor`")
        self._drafting = self._engine.stand_by()
        self._loop = asyncio.get_running_loop()
        self._stop = asyncio.Event()
        self._clients: set[asyncio.Task[None]] = set()
        self._followed: set[int] = set()
        self._jobs = Jobs()
        self._writers: dict[object, float] = {}
        """When each plain run began that may write, and has yet to end."""
        self._landing: set[socket.socket] = set()
        self._landed = asyncio.Event()
        self._shown: dict[str, str] = {}

    async def serve(self, listener: socket.socket) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number not in peers.DISREGARDED:
                self._loop.add_signal_handler(number, self._stop.set)
        self._loop.add_reader(listener, self._accept, listener)
        self._show(("watching", self._workspace, ""))
        try:
            while not self._stop.is_set() and self._is_still_there(listener):
                self._engine.enter()  # It raises if the executor has failed.
                self._show_changes()
                self._jobs.look()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._stop.wait(), _BEAT_SECONDS)
        finally:
            self._loop.remove_reader(listener)
            if self._clients:  # One whose writes have landed is about to get its result.
                await asyncio.wait(self._clients, timeout=_BEAT_SECONDS)
            for client in self._clients:
                client.cancel()
            await asyncio.gather(*self._clients, return_exceptions=True)
            for process in self._followed:
                self._loop.remove_reader(process)
                os.close(process)

    def _is_still_there(self, listener: socket.socket) -> bool:
        """No client would find us from another folder of the same name, nor would `--stop`."""
        try:
            address = _client.socket_path(self._workspace)
        except OSError:
            return False
        if address != listener.getsockname():
            raise WatchError(f"{self._workspace} was replaced: start `inorder watch` again")
        return True

    def _show_changes(self) -> None:
        rows = self._drafting.states()
        for row in rows:
            if self._shown.get(row[1]) != row[0]:
                self._show(row)
        self._shown = {command: state for state, command, _ in rows}

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            task = self._loop.create_task(self._attend(listener.accept()[0]))
            self._clients.add(task)
            task.add_done_callback(self._clients.discard)

    async def _attend(self, channel: socket.socket) -> None:
        """A client that is sent nothing runs its command itself."""
        channel.setblocking(False)
        with channel, contextlib.suppress(OSError, EOFError, ValueError, TypeError):
            pid, user = _client.peer_of(channel)
            if user != os.geteuid():
                return
            size = int.from_bytes(await self._read(channel, _client.HEADER), "big")
            match marshal.loads(await self._read(channel, min(size, _MOST_BYTES))):
                case (_client.VERSION, "run", *fields):
                    await self._run(channel, pid, _Request(*fields))
                case (_client.VERSION, "status" | "settle" as request):
                    if request == "settle":
                        await self._engine.settle()
                    await self._reply(channel, self._drafting.states(poll=True))
                case (_client.VERSION, "stop"):
                    await self._reply(channel, os.getpid())
                    self._stop.set()

    async def _read(self, channel: socket.socket, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := await self._loop.sock_recv(channel, size - len(data))):
                raise EOFError
            data += more
        return data

    async def _reply(self, channel: socket.socket, value: Any) -> None:
        await self._loop.sock_sendall(channel, _client.RESULT + marshal.dumps(value, 2))

    async def _run(self, channel: socket.socket, pid: int, request: _Request) -> None:
        self._jobs.heard(pid)
        unlike = request.unlike or peers.difference(pid, request.personality)
        if why := unlike or self._unservable(request):
            await self._release(channel, pid, request.command, None)
            self._show(("plain", request.command, why))
            return
        if peers.adopt(pid, request.env, request.cwd, request.umask):
            why = "action check: the watcher had another environment, and has taken on this one"
            self._drafting.start_over(why)
        calls = self._forms(request)
        for call in calls:
            guard = functools.partial(self._may_land, channel, pid, request, call)
            if isinstance(found := self._engine.reuse(call, guard), Ticket):
                result = await self._await(channel, found)
                if not found._work.declined:
                    await self._answer(channel, request, result)
                    return
                found = result.reason
            why = why or found
        await self._release(channel, pid, request.command, calls[0])
        self._show(("ran", request.command, why or ""))

    async def _release(
        self, channel: socket.socket, pid: int, command: str, call: Call | None
    ) -> None:
        """Let the client run its command, once no writes are landing."""
        while self._landing and not only_looks(command):
            channel.send(_client.ALIVE)
            self._landed.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._landed.wait(), _BEAT_SECONDS)
        self._follow(pid, command, call)
        channel.send(_client.PLAIN)

    def _unservable(self, request: _Request) -> str | None:
        if os.path.commonpath([request.cwd, self._workspace]) != self._workspace:
            return "its directory is outside the workspace"
        if not os.path.samefile(request.bash, self._bash):
            return "its PATH has another bash than the watcher's"
        return "it uses `$_`" if _SEES_OUR_NAME.search(request.command) else None

    def _forms(self, request: _Request) -> list[Call]:
        """The calls that can answer it. The first is the one to draft for next time."""
        cwd = os.path.relpath(request.cwd, self._workspace)
        texts = [request.command]
        unseen = b"BASH_ENV" not in request.env and not _SEES_A_PREFIX.search(request.command)
        if request.merged and unseen and _SIMPLE.fullmatch(request.command):
            texts.insert(0, f"exec 2>&1; {request.command}")
        return [command_call(text, None if cwd == "." else cwd, None, None) for text in texts]

    def _may_land(
        self,
        channel: socket.socket,
        pid: int,
        request: _Request,
        call: Call,
        output: Output,
        run: evidence.Record,
    ) -> str | None:
        if why := peers.unseen_by(run, pid):
            return f"action check: {why}"
        if run.mostly_slept and self._jobs.any_besides(pid):
            return "effect check: it may have waited for a job in the background"
        lately = self._loop.time() - _SERVER_SECONDS
        if run.writes and any(began > lately for began in self._writers.values()):
            return "effect check: another client's command is running, and may write the same files"
        if output.stderr and call.args["command"] != request.command:
            return "action check: bash wrote before its streams were joined, and may quote the text"
        if request.merged and output.stdout and output.stderr:
            return "action check: its two streams go to one place, and their order is not known"
        if request.piped and len(output.stdout) + len(output.stderr) > _PIPE_BYTES:
            return "action check: its output is more than a pipe holds, and its reader may stop"
        try:
            channel.send(_client.LANDING)
        except OSError:
            return "its client no longer waits"
        if run.writes:
            self._landing.add(channel)
        return None

    async def _await(self, channel: socket.socket, ticket: Ticket) -> Result:
        """Wait for the answer, but not for a client that has gone, nor long behind another's."""

        def answered(_: object) -> None:
            self._landing.discard(channel)
            self._landed.set()

        ticket._answer.add_done_callback(answered)
        self._loop.add_reader(channel, ticket.cancel)
        try:
            beats = 0
            while not (await asyncio.wait([ticket._answer], timeout=_BEAT_SECONDS))[0]:
                channel.send(_client.ALIVE)
                beats += 1
                if beats >= _QUEUE_BEATS and (ticket._opening or ticket)._began is None:
                    ticket._work.declined = True
                    ticket.cancel()
                    return Result(ticket.call, Outcome.CANCELLED, reason="another call is waiting")
            return ticket._answer.result()
        finally:
            self._loop.remove_reader(channel)
            ticket.cancel()

    async def _answer(self, channel: socket.socket, request: _Request, result: Result) -> None:
        if result.reused and isinstance(output := result.value, Output):
            kept = ", ".join(map(ascii, result.conflicts))
            remark = f"inorder: newer edits were kept in: {kept}\n".encode() if kept else b""
            await self._reply(channel, (output.stdout, output.stderr + remark, output.exit_code))
            self._show(("reused", request.command, ""))

    def _follow(self, pid: int, command: str, call: Call | None) -> None:
        """The client becomes bash, so its end is the command's. The drafter hears of `call`."""
        name = object()

        def ended(process: int | None) -> None:
            if process is not None:
                self._loop.remove_reader(process)
                self._followed.remove(process)
                os.close(process)
            self._writers.pop(name, None)
            self._jobs.look()
            self._engine.running_elsewhere(command)
            if call is not None:
                self._drafting.ended_elsewhere(name)

        self._engine.running_elsewhere(command)
        if not only_looks(command):
            self._writers[name] = self._loop.time()
            self._jobs.begin(pid)
        if call is not None:
            self._drafting.began_elsewhere(name, call)
        try:
            process = os.pidfd_open(pid)
        except (OSError, AttributeError):  # Some builds of Python lack it.
            ended(None)
        else:
            self._followed.add(process)
            self._loop.add_reader(process, ended, process)
