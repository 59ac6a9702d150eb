"""Run an adapter, and leave none of its processes behind.

Usage: python _keeper.py LIFELINE_FD PROGRAM ARG...

The keeper adopts every orphan among the adapter's descendants, daemons included. When the adapter
exits, or the judge closes the lifeline or dies, it sends SIGKILL to them all.
"""

import contextlib
import ctypes
import os
import signal
import sys
import threading

_PR_SET_CHILD_SUBREAPER = 36
CANNOT_START = 127


def _children() -> list[int]:
    found = []
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        with (
            contextlib.suppress(OSError, ValueError),
            open(f"/proc/{int(name)}/stat", "rb") as file,
        ):
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _kill_group(leader: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def main(lifeline: int, argv: list[str]) -> int:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.set_inheritable(lifeline, False)
    try:
        adapter = os.posix_spawnp(
            argv[0], argv, os.environ, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
        )
    except OSError as error:
        print(f"cannot start {argv[0]}: {error.strerror}", file=sys.stderr)
        return CANNOT_START

    def watch() -> None:
        os.read(lifeline, 1)
        _kill_group(adapter)

    threading.Thread(target=watch, daemon=True).start()
    while (ended := os.wait())[0] != adapter:
        pass
    _kill_group(adapter)
    while orphans := _children():  # killing one hands its own children to the keeper
        for orphan in orphans:
            os.kill(orphan, signal.SIGKILL)
        for orphan in orphans:
            os.waitpid(orphan, 0)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
