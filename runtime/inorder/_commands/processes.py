"""Real runs of commands, through the keeper."""

import array
import asyncio
import contextlib
import marshal
import math
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping

from attrs import frozen

from inorder._calls.results import Output
from inorder._commands import keeper
from inorder._commands.output import Stream
from inorder._sandbox import descriptors

_RLIMITS = sorted({value for name, value in vars(resource).items() if name.startswith("RLIMIT_")})
_KILLED = -9
_PIPE_BYTES = 1 << 16
_LARGEST_PIPE = 1 << 20
_STRAGGLER_SECONDS = 0.2
_STALL_SECONDS = 0.05
_NO_MEMORY = "its output did not fit in memory"
_RESET_SIGNALS = (signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ)
"""A command gets their defaults, whatever its host does with them."""
_PASSED_ON = sum(1 << (number - 1) for number in signal.valid_signals() - set(_RESET_SIGNALS))

Inherited = tuple[int | tuple[int, ...], ...]


@frozen
class Setting:
    """All that a command takes from the process that starts it."""

    cwd: str
    env: dict[bytes, bytes]
    umask: int
    inherited: Inherited
    """What passes to a child without being named: ignored signals, identity, share and limits."""

    @classmethod
    def capture(cls, cwd: str, extra: Mapping[str, str]) -> "Setting":
        # Going through the public mapping costs a tenth of a whole run of `true`.
        env = dict(getattr(os.environ, "_data", None) or os.environb)
        env.update((os.fsencode(name), os.fsencode(value)) for name, value in extra.items())
        limits = map(resource.getrlimit, _RLIMITS)
        umask, ignored = _umask_and_ignored_signals()
        identity = os.geteuid(), os.getegid(), *os.getgroups()
        cores = os.sched_getaffinity(0) if sys.platform == "linux" else ()
        share = os.getpriority(os.PRIO_PROCESS, 0), *cores
        return cls(cwd, env, umask, (ignored, identity, share, *limits))

    def difference(self, other: "Setting") -> str | None:
        parts = {
            "directory": self.cwd != other.cwd,
            "environment": self.env != other.env,
            "umask": self.umask != other.umask,
            "set of ignored signals": self.inherited[0] != other.inherited[0],
            "set of limits": self.inherited != other.inherited,
        }
        return next((part for part, differs in parts.items() if differs), None)


def _umask_and_ignored_signals() -> tuple[int, int]:
    try:
        status = os.open("/proc/self/status", os.O_RDONLY)
        try:
            text = os.read(status, 1 << 16)
        finally:
            os.close(status)
        ignored = int(text.partition(b"\nSigIgn:")[2][:17], 16)
        return int(text.partition(b"\nUmask:")[2][:5], 8), ignored & _PASSED_ON
    except (OSError, ValueError):
        # Setting it is the only other way to read it. Another thread's file errs on the safe side.
        mask = os.umask(0o077)
        os.umask(mask)
        ignored = sum(1 << (n - 1) for n in range(1, 32) if signal.getsignal(n) == signal.SIG_IGN)
        return mask, ignored & _PASSED_ON


def _python() -> str:
    """Where Python is embedded or frozen, `sys.executable` is the host itself, or nothing."""
    if os.path.basename(sys.executable or "").lower().startswith(("python", "pypy")):
        return sys.executable
    folders = os.pathsep.join([os.path.join(sys.base_prefix, "bin"), *os.get_exec_path()])
    if found := shutil.which("python3", path=folders):
        return found
    raise FileNotFoundError("commands are started by python3, which is not on the PATH: install it")


class Keeper:
    """A handle on one keeper process."""

    def __init__(self, inherited: Inherited) -> None:
        self.inherited = inherited
        with descriptors.no_fork:
            ends = socket.socketpair()
            for end in ends:
                end.setblocking(True)  # The host may have set a default timeout.
            ours, theirs = (descriptors.own(end.detach()) for end in ends)
            try:
                self._process = subprocess.Popen(
                    [_python(), "-I", "-S", keeper.__file__, str(theirs)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[theirs],
                    cwd="/",
                    start_new_session=True,
                )
            except OSError:
                descriptors.close(ours)
                raise
            finally:
                descriptors.close(theirs)
        self.channel = socket.socket(fileno=ours)
        self.channel.setblocking(True)

    def alive(self) -> bool:
        return self._process.poll() is None

    def request(self, request: object, pipes: list[int]) -> None:
        # SIGPIPE would end a host that has put back its default.
        message, quietly = keeper.frame(request), getattr(socket, "MSG_NOSIGNAL", 0)
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", pipes))
        sent = self.channel.sendmsg([message], [rights] if pipes else [], quietly)
        if sent < len(message):
            self.channel.sendall(message[sent:], quietly)

    def kill_all(self) -> None:
        """The channel reaches its end once every descendant is dead."""
        with contextlib.suppress(OSError):
            self.channel.shutdown(socket.SHUT_WR)
            self._process.send_signal(signal.SIGCONT)  # The command may have stopped it.

    def linger(self, pipes: list[int]) -> None:
        """Have it live for just as long as what its command left in the background."""
        with contextlib.suppress(OSError):
            self.request((), pipes)

    def dismiss(self) -> None:
        """End an idle keeper. What earlier commands left in the background lives on."""
        self._process.kill()
        self._process.wait()
        descriptors.close(self.channel.detach())


@frozen
class Exit:
    """How a real run ended."""

    result: Output | OSError
    cpu: float = 0.0
    overrun: str = ""
    """Which limit ended it."""


class Processes:
    """Starts one real command at a time."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        """The bytes of output at which a command is ended."""
        self.keep: int | None = None
        """If set, commands run as in a terminal. Each ends with its shell and never for its output,
        and this many bytes of each stream are kept."""
        self._bash = shutil.which("bash")
        self._idle: Keeper | None = None
        self._lingering: list[Keeper] = []

    def warm(self, setting: Setting) -> None:
        """Start a keeper now, so that the next command need not wait for one."""
        if self._idle is None:
            with contextlib.suppress(OSError):  # The next command tries again, and reports it.
                self._idle = Keeper(setting.inherited)

    def has_background_jobs(self) -> bool:
        """Whether anything that an earlier command started is still running."""
        for ended in [each for each in self._lingering if not each.alive()]:
            self._lingering.remove(ended)
            ended.dismiss()
        return bool(self._lingering)

    def start(
        self, command: str, setting: Setting, timeout: float, done: Callable[[Exit], None]
    ) -> "Process":
        if self._bash is None:
            raise FileNotFoundError("commands run under bash, which is not on the PATH: install it")
        if self._idle and not (self._idle.alive() and self._idle.inherited == setting.inherited):
            self._dismiss_idle()
        parent, self._idle = self._idle or Keeper(setting.inherited), None

        def finish(ending: Exit, reusable: bool) -> None:
            if reusable:
                self._idle = parent
            else:
                self.has_background_jobs()
                self._lingering.append(parent)
                self.warm(setting)
            done(ending)

        cwd = os.fsencode(setting.cwd)
        request = (self._bash, os.fsencode(command), cwd, setting.env, setting.umask)
        try:
            return Process(parent, request, setting.cwd, timeout, self.limit, self.keep, finish)
        except OSError:
            parent.dismiss()
            raise

    def _dismiss_idle(self) -> None:
        if self._idle is not None:
            self._idle.dismiss()
            self._idle = None

    def close(self) -> None:
        self._dismiss_idle()
        while self._lingering:
            self._lingering.pop().dismiss()


class Process:
    """A command that is running. Like `subprocess.run`, it ends when its shell and pipes have."""

    def __init__(
        self,
        parent: Keeper,
        request: object,
        cwd: str,
        timeout: float,
        limit: int,
        keep: int | None,
        finish: Callable[[Exit, bool], None],
    ) -> None:
        self._keeper, self._cwd, self._finish = parent, cwd, finish
        self._timeout, self._limit, self._keep = timeout, limit, keep
        self._loop = asyncio.get_running_loop()
        self._streams = Stream(keep), Stream(keep)
        self._open: dict[int, Stream] = {}
        self._written = 0
        self._reply: tuple[int, int, float, bool] | None = None
        self._killed = self._timed_out = self._ended = False
        self._overrun = ""
        self._timer: asyncio.TimerHandle | None = None
        theirs: list[int] = []
        try:
            for stream in self._streams:
                ours, other = descriptors.pipe()
                self._open[ours] = stream
                theirs.append(other)
                os.set_blocking(ours, False)
            parent.request(request, theirs)
        except OSError:
            theirs.extend(self._open)
            raise
        finally:
            for pipe in theirs:
                descriptors.close(pipe)
        for pipe in self._open:
            self._loop.add_reader(pipe, self._read, pipe)
        self._loop.add_reader(parent.channel.fileno(), self._hear)
        if timeout < math.inf:
            self._arm(timeout, self._time_out, time.monotonic() + timeout)

    def kill(self, overrun: str = "") -> None:
        if not (self._killed or self._ended):
            self._killed, self._overrun = True, overrun
            self._keeper.kill_all()

    def _arm(self, seconds: float, function: Callable[..., None], *args: object) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = self._loop.call_later(seconds, function, *args)

    def _time_out(self, deadline: float, *, excused: bool = False) -> None:
        """A host that was stopped or busy has neither heard of an end nor emptied the pipes."""
        stall = time.monotonic() - deadline
        if stall > _STALL_SECONDS and not excused:
            held_up = self._written >= _PIPE_BYTES // 2
            more = min(stall, self._timeout) if held_up else _STALL_SECONDS
            self._arm(more, lambda: self._time_out(deadline, excused=True))
        elif not self._killed:
            self._timed_out = True
            self.kill(f"it timed out after {self._timeout:g} s")

    def _read(self, pipe: int) -> None:
        if not self._take(pipe, _PIPE_BYTES):
            self._close(pipe)
            self._end_if_over()

    def _take(self, pipe: int, size: int) -> bool:
        """Whether the pipe is still open."""
        try:
            chunk = os.read(pipe, size)
            room = len(chunk) if self._keep is not None else max(0, self._limit - self._written)
            self._written += len(chunk)
            self._open[pipe].add(chunk[:room])
        except BlockingIOError:
            return True
        except MemoryError:
            self._limit = 0
            self.kill(_NO_MEMORY)
            return True
        if room < len(chunk):
            self.kill(f"its output passed the limit of {self._limit} bytes")
        return bool(chunk)

    def _close(self, pipe: int) -> None:
        self._loop.remove_reader(pipe)
        descriptors.close(pipe)
        del self._open[pipe]

    def _hear(self) -> None:
        try:
            message = self._keeper.channel.recv(256)
        except OSError:
            message = b""
        if message:
            self._reply = marshal.loads(message[keeper.HEADER :])
            if self._keep is not None and self._open:
                self._arm(_STRAGGLER_SECONDS, self._abandon_pipes)
            self._end_if_over()
            return
        for pipe in list(self._open):
            self._take(pipe, _LARGEST_PIPE)
            self._close(pipe)
        lost = "the command's parent process was killed, so its outcome is unknown"
        self._end(self._output(_KILLED) if self._killed else ChildProcessError(lost), False)

    def _abandon_pipes(self) -> None:
        if self._reply is None or self._killed:
            return
        self._keeper.linger([pipe for pipe in self._open if self._take(pipe, _LARGEST_PIPE)])
        for pipe in list(self._open):
            self._close(pipe)
        self._end(self._output(self._reply[1]), False)

    def _end_if_over(self) -> None:
        if self._reply is None or self._open or self._killed:
            return
        errno, exit_code, _, others = self._reply
        if errno:
            why = f"cannot start a command in {self._cwd!r}: {os.strerror(errno)}"
            self._end(OSError(errno, why), True)
            return
        if others:  # A keeper with orphans cannot tell them from those of the next command.
            self._keeper.linger([])
        self._end(self._output(exit_code), not others)

    def _output(self, exit_code: int) -> Output:
        (stdout, all_out), (stderr, all_err) = (stream.take() for stream in self._streams)
        if not (all_out and all_err):
            self._overrun = self._overrun or _NO_MEMORY
        omitted = self._streams[0].omitted, self._streams[1].omitted
        return Output(stdout, stderr, exit_code, self._timed_out, omitted)

    def _end(self, result: Output | OSError, reusable: bool) -> None:
        self._ended = True
        if self._timer is not None:
            self._timer.cancel()
        self._loop.remove_reader(self._keeper.channel.fileno())
        self._finish(Exit(result, self._reply[2] if self._reply else 0.0, self._overrun), reusable)
