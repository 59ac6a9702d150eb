"""Real runs of commands, through the keeper."""

import asyncio
import contextlib
import marshal
import os
import resource
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping

from attrs import frozen

from inorder._calls.results import Output
from inorder._commands import keeper

_RLIMITS = sorted({value for name, value in vars(resource).items() if name.startswith("RLIMIT_")})
_KILLED = -9

Inherited = tuple[int | tuple[int, int], ...]


@frozen
class Setting:
    """All that a command takes from the process that starts it."""

    cwd: str
    env: dict[bytes, bytes]
    umask: int
    inherited: Inherited
    """What passes to a child without being named: limits and identity."""

    @classmethod
    def capture(cls, cwd: str, extra: Mapping[str, str]) -> "Setting":
        # Going through the public mapping costs a tenth of a whole run of `true`.
        env = dict(getattr(os.environ, "_data", None) or os.environb)
        env.update((os.fsencode(name), os.fsencode(value)) for name, value in extra.items())
        limits = map(resource.getrlimit, _RLIMITS)
        return cls(cwd, env, _umask(), (os.geteuid(), os.getegid(), *os.getgroups(), *limits))

    def difference(self, other: "Setting") -> str | None:
        parts = {
            "directory": self.cwd != other.cwd,
            "environment": self.env != other.env,
            "umask": self.umask != other.umask,
            "set of limits": self.inherited != other.inherited,
        }
        return next((part for part, differs in parts.items() if differs), None)


def _umask() -> int:
    try:
        status = os.open("/proc/self/status", os.O_RDONLY)
        try:
            return int(os.read(status, 256).partition(b"\nUmask:")[2][:5], 8)
        finally:
            os.close(status)
    except (OSError, ValueError):
        # Setting it is the only other way to read it. Another thread's file errs on the safe side.
        mask = os.umask(0o077)
        os.umask(mask)
        return mask


class Keeper:
    """A handle on one keeper process."""

    def __init__(self, inherited: Inherited) -> None:
        self.inherited = inherited
        self.channel, theirs = socket.socketpair()
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", keeper.__file__, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    cwd="/",
                    start_new_session=True,
                )
            except OSError:
                self.channel.close()
                raise

    def alive(self) -> bool:
        return self._process.poll() is None

    def request(self, request: object, pipes: list[int]) -> None:
        message = keeper.frame(request)
        sent = socket.send_fds(self.channel, [message], pipes)
        if sent < len(message):
            self.channel.sendall(message[sent:])

    def kill_all(self) -> None:
        """The channel reaches its end once every descendant is dead."""
        with contextlib.suppress(OSError):
            self.channel.shutdown(socket.SHUT_WR)

    def dismiss(self) -> None:
        """End an idle keeper. What earlier commands left in the background lives on."""
        self._process.kill()
        self._process.wait()
        self.channel.close()


class Processes:
    """Starts one real command at a time."""

    def __init__(self) -> None:
        self._bash = shutil.which("bash")
        self._idle: Keeper | None = None

    def warm(self, setting: Setting) -> None:
        """Start a keeper now, so that the next command need not wait for one."""
        if self._idle is None:
            with contextlib.suppress(OSError):  # The next command tries again, and reports it.
                self._idle = Keeper(setting.inherited)

    def start(
        self, command: str, setting: Setting, done: Callable[[Output | OSError, float], None]
    ) -> "Process":
        """Run a command, and call `done` with its output and CPU seconds."""
        if self._bash is None:
            raise FileNotFoundError("commands run under bash, which is not on the PATH: install it")
        if self._idle and not (self._idle.alive() and self._idle.inherited == setting.inherited):
            self.close()
        parent, self._idle = self._idle or Keeper(setting.inherited), None

        def finish(result: Output | OSError, cpu: float, reusable: bool) -> None:
            if reusable:
                self._idle = parent
            else:
                parent.dismiss()
                self.warm(setting)
            done(result, cpu)

        cwd = os.fsencode(setting.cwd)
        request = (self._bash, os.fsencode(command), cwd, setting.env, setting.umask)
        try:
            return Process(parent, request, setting.cwd, finish)
        except OSError:
            parent.dismiss()
            raise

    def close(self) -> None:
        if self._idle is not None:
            self._idle.dismiss()
            self._idle = None


class Process:
    """A command that is running. Like `subprocess.run`, it ends when its shell and pipes have."""

    def __init__(
        self,
        parent: Keeper,
        request: object,
        cwd: str,
        finish: Callable[[Output | OSError, float, bool], None],
    ) -> None:
        self._keeper = parent
        self._cwd = cwd
        self._finish = finish
        self._loop = asyncio.get_running_loop()
        self._stdout: list[bytes] = []
        self._stderr: list[bytes] = []
        self._open: dict[int, list[bytes]] = {}
        self._reply: tuple[int, int, float, bool] | None = None
        self._killed = self._timed_out = self._ended = False
        theirs: list[int] = []
        try:
            for chunks in (self._stdout, self._stderr):
                ours, other = os.pipe()
                self._open[ours] = chunks
                theirs.append(other)
            parent.request(request, theirs)
        except OSError:
            theirs.extend(self._open)
            raise
        finally:
            for pipe in theirs:
                os.close(pipe)
        for pipe in self._open:
            self._loop.add_reader(pipe, self._read, pipe)
        self._loop.add_reader(parent.channel.fileno(), self._hear)

    def kill(self, *, timed_out: bool = False) -> None:
        if not (self._killed or self._ended):
            self._killed, self._timed_out = True, timed_out
            self._keeper.kill_all()

    def _read(self, pipe: int) -> None:
        if chunk := os.read(pipe, 1 << 16):
            self._open[pipe].append(chunk)
        else:
            self._close(pipe)
            self._end_if_over()

    def _close(self, pipe: int) -> None:
        self._loop.remove_reader(pipe)
        os.close(pipe)
        del self._open[pipe]

    def _hear(self) -> None:
        try:
            message = self._keeper.channel.recv(256)
        except OSError:
            message = b""
        if message:
            self._reply = marshal.loads(message[keeper.HEADER :])
            self._end_if_over()
            return
        for pipe, chunks in list(self._open.items()):
            os.set_blocking(pipe, False)
            with contextlib.suppress(BlockingIOError):
                chunks.append(os.read(pipe, 1 << 20))
            self._close(pipe)
        if self._killed:
            self._end(self._output(_KILLED), reusable=False)
        else:
            lost = "the command's parent process was killed, so its outcome is unknown"
            self._end(ChildProcessError(lost), reusable=False)

    def _end_if_over(self) -> None:
        if self._reply is None or self._open or self._killed:
            return
        errno, exit_code, _, others = self._reply
        if errno:
            why = f"cannot start a command in {self._cwd!r}: {os.strerror(errno)}"
            self._end(OSError(errno, why), reusable=True)
        else:
            # A keeper with orphans cannot tell them from those of the next command.
            self._end(self._output(exit_code), reusable=not others)

    def _output(self, exit_code: int) -> Output:
        return Output(b"".join(self._stdout), b"".join(self._stderr), exit_code, self._timed_out)

    def _end(self, result: Output | OSError, *, reusable: bool) -> None:
        self._ended = True
        self._loop.remove_reader(self._keeper.channel.fileno())
        self._stdout, self._stderr = [], []
        self._finish(result, self._reply[2] if self._reply else 0.0, reusable)
