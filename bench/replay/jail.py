"""Private user, mount, PID and network namespaces for commands that nobody has vetted.

Inside, the system and the listed folders are read-only, the task's tree is at /testbed, /tmp and
the home are fresh, and the only network is a loopback of its own. Nothing else of the machine is
there. This file is also the program that sets that up, and needs only the standard library.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import socket
import struct
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

WORKSPACE = "/testbed"
HOME = "/home/agent"

_SYSTEM = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys")
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_BIND, _RECURSIVE, _DETACH = 0x1000, 0x4000, 2
_SYS_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1

_libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def around(tree: Path, visible: Iterable[Path]) -> Iterator[list[str]]:
    """Yield the start of a command line that runs the rest of it in a jail that holds the tree.

    The tree is moved in, not mounted, so that it shares a mount with /tmp as it does in an image.
    """
    with tempfile.TemporaryDirectory(prefix="jail-", dir=tree.parent) as root:
        os.chmod(root, 0o755)
        for name in ("/tmp", HOME):
            os.makedirs(root + name)
        tree.rename(root + WORKSPACE)
        try:
            yield _command(root, visible)
        finally:
            os.rename(root + WORKSPACE, tree)


def _command(root: str, visible: Iterable[Path]) -> list[str]:
    plan = json.dumps([root, sorted({str(path) for path in visible})])
    namespaces = ["--map-root-user", "--mount", "--pid", "--net", "--ipc", "--fork", "--kill-child"]
    return ["unshare", *namespaces, sys.executable, "-I", "-S", __file__, plan]


def _check(result: int, what: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: str, kind: str | None = None) -> None:
    if kind is not None or os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    else:
        Path(target).touch()
    flags = ctypes.c_ulong(0 if kind else _BIND | _RECURSIVE)
    _check(
        _libc.mount(source.encode(), target.encode(), kind and kind.encode(), flags, None), target
    )


def _seal(target: str) -> None:
    settings = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    arguments = (
        _AT_FDCWD,
        target.encode(),
        _AT_RECURSIVE,
        settings,
        ctypes.c_size_t(len(settings)),
    )
    _check(_libc.syscall(_SYS_MOUNT_SETATTR, *arguments), f"sealing {target}")


def _enter(root: str, visible: list[str]) -> None:
    _mount(root, root)
    shown: list[str] = []
    for path in (*_SYSTEM, *visible):
        if path in _SYSTEM and os.path.islink(path):
            os.symlink(os.readlink(path), root + path)
        elif os.path.isdir(path) and path != "/" and not any(map(Path(path).is_relative_to, shown)):
            _mount(path, root + path)
            _seal(root + path)
            shown.append(path)
    _mount("proc", f"{root}/proc", "proc")
    _mount("tmpfs", f"{root}/dev/shm", "tmpfs")
    for name in _DEVICES:
        _mount(f"/dev/{name}", f"{root}/dev/{name}")
    for name, number in (("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")):
        os.symlink(f"/proc/self/fd{number}", f"{root}/dev/{name}")
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    os.chdir(root)
    _check(_libc.pivot_root(b".", b"."), "pivot_root")
    _check(_libc.umount2(b".", _DETACH), "leaving the old root")
    os.chdir(WORKSPACE)


def _main() -> None:
    _enter(*json.loads(sys.argv[1]))
    if os.fork() == 0:
        # A second user namespace locks the mounts, so that no command can make one writable.
        os.execvp("unshare", ["unshare", "--map-root-user", "--mount", *sys.argv[2:]])
    while True:  # As PID 1, reap orphans until the command ends. The rest die with this process.
        pid, status = os.wait()
        if pid == 2:
            sys.exit(1 if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))


if __name__ == "__main__":
    _main()
