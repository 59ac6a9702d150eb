"""`inorder run`: ask the workspace's watcher for a result, or else become `bash -c`.

The watcher never runs a command for real. This process does, by `exec`, so a miss has bash's own
signals, terminal and sandbox. Every command pays for the imports here, so all are built in or in C.

A request is a length and a marshalled tuple. The reply is single bytes, as named below.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import stat
import sys

VERSION = 1
HEADER = 8
ALIVE = b"."
LANDING = b"L"
"""The command's writes may land from now on, unless `PLAIN` follows."""
PLAIN = b"P"
RESULT = b"R"
"""A marshalled value follows, up to the end of the stream."""
UNKNOWN_OUTCOME = 125

_PATIENCE_SECONDS = 1.0
_LONGEST_ARGUMENT = 128 << 10
_PR_SET_PDEATHSIG = 1
_STREAM_NAMES = ("/dev/stdout", "/dev/stderr", "/fd/")
_LOST = (
    "inorder: the watcher ended while this command's writes were landing, so it was not run again."
    " Start `inorder watch` to finish them, and check what the command did.\n"
)


def socket_folder() -> str:
    """It depends on no variable, since agents give their commands an environment of their own."""
    return f"/tmp/inorder-watch-{os.geteuid()}"


def socket_path(workspace: str) -> str:
    found = os.stat(workspace)
    return f"{socket_folder()}/{found.st_dev:x}-{found.st_ino:x}"


def peer_of(channel: _socket.socket) -> tuple[int, int]:
    """The process and the user at the other end."""
    ids = memoryview(channel.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")
    return ids[0], ids[1]


def connect(folder: str) -> _socket.socket | None:
    """Reach this user's watcher of the folder, or of the nearest folder above it."""
    while True:
        channel = _socket.socket(_socket.AF_UNIX)
        channel.settimeout(_PATIENCE_SECONDS)
        try:
            channel.connect(socket_path(folder))
            if peer_of(channel)[1] == os.geteuid():
                return channel
        except OSError:
            pass
        channel.close()
        if folder == "/":
            return None
        folder = os.path.dirname(folder)


def send(channel: _socket.socket, *request: object) -> None:
    body = marshal.dumps((VERSION, *request), 2)  # type: ignore[arg-type]
    channel.sendall(len(body).to_bytes(HEADER, "big") + body)


def receive(channel: _socket.socket) -> object:
    """The result, or None if the command is ours to run. EOFError if nobody can say."""
    landing = False
    while True:
        try:
            sign = channel.recv(1)
        except TimeoutError:
            # From now on the watcher cannot say LANDING, and so lands nothing unless it has.
            channel.shutdown(_socket.SHUT_RD)
            continue
        except OSError:
            sign = b""
        if sign == PLAIN or not (sign or landing):
            return None
        if sign != ALIVE:
            channel.settimeout(None)
        if sign in (RESULT, b""):
            try:
                return marshal.loads(b"".join(iter(lambda: channel.recv(1 << 20), b"")))
            except (OSError, ValueError):
                raise EOFError from None
        landing = landing or sign == LANDING


def run(arguments: list[str], *, in_a_pipeline: bool = False) -> None:
    """Behave as `bash` does with these arguments. It never returns."""
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these two.
        _signal.signal(number, _signal.SIG_DFL)
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    env = environment()
    bash = _find_bash(env)
    if sys.platform == "linux" and len(arguments) == 2 and arguments[0] == "-c":
        try:
            result = _ask(arguments[1], env, bash, in_a_pipeline)
        except EOFError:
            os.write(2, _LOST.encode())
            os._exit(UNKNOWN_OUTCOME)
        if isinstance(result, tuple):
            _end_as(*result)
    try:
        os.execve(bash, ["bash", *arguments], env)
    except OSError as error:
        os.write(2, f"inorder: bash cannot be started: {error.strerror}\n".encode())
        os._exit(127)


def as_bash() -> None:
    """`inorder-bash`, for an agent that lets its shell be chosen.

    After `--words` come a program and its arguments, as one part of another shell's command. Before
    it may come `--caller`, with that shell's `$$` and `$BASHPID`.
    """
    arguments = sys.argv[1:]
    if arguments[:1] == ["--caller"] and arguments[3:4] == ["--words"]:
        _, shell, caller, *arguments = arguments
        if shell != caller == str(os.getppid()):
            _end_with_parent()
    if arguments[:1] == ["--words"]:
        words = arguments[1:]
        text = " ".join(map(_quoted, words))
        fits = len(os.fsencode(text)) < _LONGEST_ARGUMENT
        run(["-c", text] if fits else ["-c", '"$@"', "bash", *words], in_a_pipeline=True)
    run(arguments)


def _end_with_parent() -> None:
    """After `&`, `$!` is the subshell that runs our function, so `kill $!` would miss us."""
    if sys.platform == "linux":
        try:
            import ctypes
        except ImportError:
            return
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, _signal.SIGTERM, 0, 0, 0)


def _quoted(word: str) -> str:
    plain = word and all(c.isalnum() or c in "@%+=:,./-_" for c in word)
    return word if plain else "'" + word.replace("'", "'\\''") + "'"


def environment() -> dict[bytes, bytes]:
    """As it was given: Python adds LC_CTYPE to its own."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    return {name: value for name, equals, value in entries if name and equals}


def personality() -> bytes:
    """Under Yama, no other process may read it."""
    with open("/proc/self/personality", "rb") as file:
        return file.read()


def _find_bash(env: dict[bytes, bytes]) -> bytes:
    folders = env.get(b"PATH", os.fsencode(os.defpath)).split(b":")
    paths = (os.path.join(folder, b"bash") for folder in folders)
    found = (path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path))
    return next(found, b"/bin/bash")


def _ask(command: str, env: dict[bytes, bytes], bash: bytes, in_a_pipeline: bool) -> object:
    try:
        cwd = os.getcwd()
        why = _unlike_an_early_run(command)  # First, or the socket could fill a closed stream.
        if (channel := connect(cwd)) is None:
            return None
        # Landlock shows nowhere in /proc, but keeps a process from looking at those outside it.
        os.readlink(f"/proc/{peer_of(channel)[0]}/root")
        os.umask(umask := os.umask(0))
        merged = os.path.sameopenfile(1, 2)
        piped = in_a_pipeline and stat.S_ISFIFO(os.fstat(1).st_mode)
        send(channel, "run", command, cwd, env, umask, bash, merged, piped, why, personality())
    except OSError:
        return None
    return receive(channel)


def _has_other_descriptors(command: str) -> bool:
    """Agents leak some, such as /dev/urandom at 20, which no command can be meant to use."""
    for name in os.listdir("/proc/self/fd"):
        if int(name) > 2 and os.path.lexists(link := f"/proc/self/fd/{name}"):
            kind, writable = os.stat(link).st_mode, os.lstat(link).st_mode & stat.S_IWUSR
            inert = stat.S_ISCHR(kind) or (stat.S_ISREG(kind) and not writable)
            if not inert or len(name) == 1 or f"&{name}" in command or "/fd" in command:
                return True
    return False


def _unlike_an_early_run(command: str) -> str:
    """That has /dev/null for input, and two pipes. It raises if a stream is closed."""
    given, *outputs = map(os.fstat, range(3))
    if os.isatty(1) or os.isatty(2):
        return "its output is a terminal"
    if _has_other_descriptors(command):
        return "it was given other descriptors than the usual three"
    if not _is_null(given):  # Even an empty pipe shows: ripgrep searches it, and not the folder.
        return "it may be given input"
    for fd, output in enumerate(outputs, 1):
        writable = os.lstat(f"/proc/self/fd/{fd}").st_mode & stat.S_IWUSR
        if not writable or (stat.S_ISCHR(output.st_mode) and not _is_null(output)):
            return "its output may not take what is written"
        if not stat.S_ISFIFO(output.st_mode) and any(name in command for name in _STREAM_NAMES):
            return "it opens its output by name, and that is not a pipe"
    if stat.S_ISREG(outputs[0].st_mode) and os.path.samestat(*outputs) and not _share_an_offset():
        return "its two streams would overwrite each other"
    return ""


def _share_an_offset() -> bool:
    """Whether both streams append, or are one open file: then a change of flags shows in both."""
    import fcntl

    first, second = (fcntl.fcntl(fd, fcntl.F_GETFL) for fd in (1, 2))
    if first & second & os.O_APPEND:
        return True
    fcntl.fcntl(1, fcntl.F_SETFL, first ^ os.O_NONBLOCK)  # It means nothing to a file.
    shared = fcntl.fcntl(2, fcntl.F_GETFL) != second
    fcntl.fcntl(1, fcntl.F_SETFL, first)
    return shared


def _is_null(status: os.stat_result) -> bool:
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == os.stat(os.devnull).st_rdev


def _end_as(stdout: bytes, stderr: bytes, code: int) -> None:
    try:
        for fd, data in ((1, memoryview(stdout)), (2, memoryview(stderr))):
            while data:
                try:
                    data = data[os.write(fd, data) :]
                except BlockingIOError:
                    import select

                    select.select([], [fd], [])
    except OSError as error:
        os.write(2, f"inorder: write error: {error.strerror}\n".encode())
        os._exit(1)
    if code < 0:
        os.kill(os.getpid(), -code)
    os._exit(code if code >= 0 else 128 - code)
