"""The parent of real commands: a script that runs in a process of its own.

A signal to a process group misses whatever called `setsid`, and an orphan cannot be traced to the
command that made it. So commands are started by this subreaper, which inherits their orphans.
When its socket closes, on purpose or because the executor died, it kills all of its descendants.

It runs one command at a time. Each message is a length and a marshalled value. A request is
`(spare bash, command, cwd, env, umask)` with two pipes. A reply is `(errno, exit code, CPU seconds,
whether any descendant lives on)`. After the empty request it takes no more, kills nothing, and
ends when its descendants have. What they still write to any pipes that came with it is dropped.

Every executor waits for it to start, so it imports as little as it can.
"""

import marshal
import os
import select
import signal
import sys
import time
from _socket import CMSG_SPACE, socket

HEADER = 8
_PR_SET_CHILD_SUBREAPER = 36
_KILL_SECONDS = 10
_PARENT_CHECK_MS = 200


def frame(message: object) -> bytes:
    body = marshal.dumps(message)  # type: ignore[arg-type]
    return len(body).to_bytes(HEADER, "big") + body


def _receive(channel: socket) -> tuple[bytes, list[int]]:
    header, extras, _, _ = channel.recvmsg(HEADER, CMSG_SPACE(8))
    pipes = [fd for _, _, data in extras for fd in memoryview(data).cast("i")]
    body, size = b"", int.from_bytes(header, "big")
    while len(body) < size and (more := channel.recv(size - len(body))):
        body += more
    if not header or len(body) < size:
        raise EOFError
    return body, pipes


def _find_bash(env: dict[bytes, bytes]) -> bytes | None:
    """Look on the command's own PATH, as the sandbox and `subprocess` do."""
    paths = (
        os.path.join(folder, b"bash") for folder in env.get(b"PATH", b"/bin:/usr/bin").split(b":")
    )
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def _spawn(
    pipes: list[int], bash: str, command: bytes, cwd: bytes, env: dict[bytes, bytes], umask: int
) -> int:
    try:
        for pipe in pipes:
            os.set_inheritable(pipe, False)
        os.umask(umask)
        os.chdir(cwd)
        program, argv = _find_bash(env) or bash, [b"bash", b"-c", command]
        try:
            return os.posix_spawn(
                program,
                argv,
                env,
                file_actions=[(os.POSIX_SPAWN_DUP2, pipe, fd) for fd, pipe in enumerate(pipes, 1)],
                setsid=True,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these two.
            )
        except NotImplementedError:  # This Python was built against an old C library.
            import subprocess

            out, err = pipes
            shell = subprocess.Popen(
                argv, executable=program, env=env, stdout=out, stderr=err, start_new_session=True
            )
            shell.returncode = 0  # Or `subprocess` would reap it, and take its exit code.
            return shell.pid
    finally:
        os.chdir("/")
        for pipe in pipes:
            os.close(pipe)


def _reap(shell: int) -> tuple[tuple[int, float] | None, bool]:
    """Collect the dead. Gives the shell's end if it was among them, and whether any child lives."""
    end = None
    while True:
        try:
            pid, status, usage = os.wait4(-1, os.WNOHANG)
        except ChildProcessError:
            return end, False
        if pid == 0:
            return end, True
        if pid == shell:
            end = os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime


def _descendants() -> list[int]:
    """Parents come first, so that none lives to act on the death of its child."""
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        if name.isdigit():
            try:
                with open(f"/proc/{name}/stat", "rb") as stat:
                    parent = int(stat.read().rpartition(b")")[2].split()[1])
            except (OSError, IndexError):
                continue
            children.setdefault(parent, []).append(int(name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found


def _kill_all(group: int) -> None:
    # The deadline is for what no signal of ours can end, such as a command under sudo.
    deadline = time.monotonic() + _KILL_SECONDS
    targets = [-group] if group else []
    while True:
        for target in targets:
            try:
                os.kill(target, signal.SIGKILL)
            except OSError:
                continue
        time.sleep(0.001 if targets else 0)
        if not _reap(0)[1] or time.monotonic() > deadline:
            return
        targets = _descendants()


def _linger(pipes: list[int]) -> None:
    for pipe in pipes:
        os.set_inheritable(pipe, False)
    for pipe in pipes:
        os.set_blocking(pipe, True)
        reading = [(os.POSIX_SPAWN_DUP2, pipe, 0)]
        os.posix_spawn("/bin/sh", ["sh", "-c", "exec cat"], {}, file_actions=reading)
        os.close(pipe)
    try:
        while True:
            os.wait()
    except ChildProcessError:
        return


def _serve(channel: socket, parent: int) -> None:
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    poll = select.poll()
    poll.register(woken, select.POLLIN)
    poll.register(channel, select.POLLIN)
    group = 0
    try:
        while True:
            # A child that the executor's host forked from C may keep the socket open.
            if not (ready := poll.poll(_PARENT_CHECK_MS if group else None)):
                if os.getppid() != parent:
                    raise EOFError
                continue
            if any(fd == woken for fd, _ in ready):
                os.read(woken, 4096)
                end, others = _reap(group)
                if end is not None:
                    # Only Linux hands us the orphans. Elsewhere the group is all that we have.
                    group = 0 if sys.platform == "linux" else group
                    channel.sendall(frame((0, *end, others)))
                continue
            body, pipes = _receive(channel)
            if not (request := marshal.loads(body)):
                break
            try:
                group = _spawn(pipes, *request)
            except OSError as error:
                channel.sendall(frame((error.errno, 0, 0.0, False)))
    except (EOFError, OSError):
        _kill_all(group)
    else:
        _linger(pipes)


def _main() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    channel = socket(fileno=int(sys.argv[1]))
    os.set_inheritable(channel.fileno(), False)
    _serve(channel, os.getppid())
    os._exit(0)


if __name__ == "__main__":
    _main()
