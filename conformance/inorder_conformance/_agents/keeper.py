"""Keep a room: its network namespace, and every process that is started in it.

Usage: python keeper.py CHANNEL_FD isolated|shared

The keeper sends the judge a socket that listens on the room's loopback, and then answers each line
of JSON with one. It adopts the orphans of whatever it starts. When the judge closes the channel or
dies, it sends SIGKILL to them all.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import signal
import socket
import struct
import sys
from pathlib import Path
from typing import Any

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_PR_SET_CHILD_SUBREAPER = 36
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def _isolate() -> None:
    if sys.platform != "linux":
        raise OSError("only Linux has network namespaces")
    user, group = os.geteuid(), os.getegid()
    # The user namespace also keeps the agent out of /proc/PID/environ of the user's processes.
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
        raise OSError(f"unshare: {os.strerror(ctypes.get_errno())}")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _children() -> list[int]:
    found = []
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        with contextlib.suppress(OSError, ValueError):
            status = Path(f"/proc/{int(name)}/stat").read_bytes()
            if int(status.rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


class _Keeper:
    def __init__(self) -> None:
        self._pid = 0
        self._code: int | None = None

    def start(self, argv: list[str], env: dict[str, str], cwd: str, log: str) -> dict[str, Any]:
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        # A background job inherits an ignored SIGINT, and the agent would never feel a cancel.
        reset = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
        os.environ["PATH"] = env["PATH"]
        try:
            os.chdir(cwd)
            self._pid = os.posix_spawnp(
                argv[0],
                argv,
                env,
                file_actions=streams,
                setsid=True,
                setsigmask=(),
                setsigdef=reset,
            )
        except (OSError, ValueError) as error:
            return {"error": f"cannot start {argv[0]}: {getattr(error, 'strerror', error)}"}
        self._code = None
        return {}

    def poll(self) -> dict[str, Any]:
        try:
            while self._reap(-1, os.WNOHANG):
                pass
        except ChildProcessError:
            return {"code": self._code, "empty": True}
        return {"code": self._code, "empty": False}

    def send(self, number: int, group: bool) -> dict[str, Any]:
        if self._pid and self._code is None:  # not yet reaped, so the id is still its own
            with contextlib.suppress(OSError):
                os.kill(-self._pid if group else self._pid, number)
        return {}

    def clear(self) -> dict[str, Any]:
        self.send(signal.SIGKILL, group=True)
        if self._pid and self._code is None:
            self._reap(self._pid, 0)
        while orphans := _children():  # killing one hands its own children to the keeper
            for orphan in orphans:
                os.kill(orphan, signal.SIGKILL)
            for orphan in orphans:
                self._reap(orphan, 0)
        return {}

    def _reap(self, pid: int, flags: int) -> bool:
        pid, status = os.waitpid(pid, flags)
        if pid == self._pid and self._code is None:
            self._code = os.waitstatus_to_exitcode(status)
        return pid != 0


def main(channel: socket.socket, isolated: bool) -> None:
    channel.set_inheritable(False)
    try:
        if isolated:
            _isolate()
    except OSError as error:
        channel.sendall(str(error).encode())
        return
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.send_fds(channel, [b"ready"], [listener.fileno()])
    keeper = _Keeper()
    try:
        for line in channel.makefile("rb"):
            order = json.loads(line)
            answer = getattr(keeper, order.pop("do"))(**order)
            channel.sendall(json.dumps(answer).encode() + b"\n")
    finally:
        keeper.clear()


if __name__ == "__main__":
    with contextlib.suppress(ConnectionError):
        main(socket.socket(fileno=int(sys.argv[1])), sys.argv[2] == "isolated")
