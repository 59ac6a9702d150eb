"""Whether an early run of ours can stand for one by the process that asks.

An agent's sandbox must stay in force, so a process that is confined in any way that we are not
gets nothing from us, and teaches us nothing.
"""

import contextlib
import os
import re
import resource
import signal
import stat
from collections.abc import Mapping
from pathlib import Path

from inorder import _client
from inorder._sandbox import evidence, versions
from inorder._sandbox.procfs import stat_of

_POWERS = ("Uid", "Gid", "Groups", "CapEff", "CapBnd", "NoNewPrivs", "Seccomp", "Seccomp_filters")
_LIMITS = sorted({value for name, value in vars(resource).items() if name.startswith("RLIMIT_")})
_LEAST_ADOPTED = {resource.RLIMIT_NOFILE: 256, resource.RLIMIT_STACK: 1 << 20}
"""Node.js, for one, raises these soft limits for itself and its children."""
_SIGNALS = frozenset(signal.valid_signals())
_ALWAYS_RESET = {signal.SIGPIPE, signal.SIGXFSZ}
DISREGARDED = frozenset(
    number
    for number in _SIGNALS - _ALWAYS_RESET - {signal.SIGCHLD}
    if signal.getsignal(number) == signal.SIG_IGN
)
"""The signals that the watcher was started to ignore, as by `nohup` or a script's `&`."""


def difference(pid: int, personality: bytes) -> str | None:
    try:
        if personality != _client.personality():
            return "it has another personality than the watcher, as under setarch"
        if _confinement(str(pid)) != _confinement("self"):
            return "it runs in a sandbox, or with other powers than the watcher"
        if _signals(pid, "SigBlk") or _signals(pid, "SigIgn") - DISREGARDED:
            return "it blocks signals, or ignores some that the watcher heeds"
        if os.sched_getaffinity(pid) != os.sched_getaffinity(0):
            return "it may use other cores than the watcher"
        for limit in _LIMITS:
            (soft, hard), ours = resource.prlimit(pid, limit), resource.getrlimit(limit)
            roomy = soft == resource.RLIM_INFINITY or soft >= _LEAST_ADOPTED.get(limit, 0)
            if (soft, hard) != ours and not (limit in _LEAST_ADOPTED and roomy and hard == ours[1]):
                return "it has other limits than the watcher"
    except (OSError, KeyError, ValueError):
        return "its process cannot be inspected"
    return None


def unseen_by(run: evidence.Record, pid: int) -> str | None:
    """What that process's own command would have met, and this early run did not."""
    try:
        terminal = stat_of(pid)[4]
        links = (f"/proc/{pid}/fd/{fd}" for fd in (1, 2))
        outputs = {f"file:{os.readlink(link)}": os.stat(link) for link in links}
    except OSError:
        return "its process cannot be inspected"
    if run.sought_terminal and terminal != b"0":
        return "it opens /dev/tty, and the early run had no terminal"
    files = {(each.st_dev, each.st_ino) for each in outputs.values() if stat.S_ISREG(each.st_mode)}
    for read in run.reads if files else ():
        is_file = read.resource.startswith("file:")
        if is_file and (read.resource in outputs or versions.identity_of(read.version) in files):
            return "it looks at the file that its output goes to"
    return None


def adopt(pid: int | None, env: Mapping[bytes, bytes], cwd: str, umask: int) -> bool:
    """Make early runs start as that process's command would. Gives whether anything changed.

    An early run takes all this from the watcher's own process, and the core compares it.
    """
    env = _without_what_bash_sets(env, cwd)
    changed = os.umask(umask) != umask
    if env != dict(os.environb):
        changed = True
        for name in os.environb.keys() - env.keys():
            del os.environb[name]
        os.environb.update(env)
    ignored = _ignored_in_the_foreground() if pid is None else _signals(pid, "SigIgn")
    for number in DISREGARDED:
        # Unlike SIG_IGN, a handler does not pass to a child.
        action = signal.SIG_IGN if number in ignored else _do_nothing
        changed |= signal.signal(number, action) != action
    for limit in _LEAST_ADOPTED if pid is not None else ():
        if (theirs := resource.prlimit(pid or 0, limit)) != resource.getrlimit(limit):
            changed = True
            resource.setrlimit(limit, theirs)
    return changed


def _ignored_in_the_foreground() -> frozenset[int]:
    """The best guess at a first client's. Bash ignores SIGQUIT for itself, and not for others."""
    with contextlib.suppress(OSError):
        ignored = _signals(os.getppid(), "SigIgn")
        return ignored if signal.SIGINT in ignored else ignored - {signal.SIGQUIT}
    return frozenset()


def _do_nothing(*_: object) -> None: ...


def _signals(pid: int, field: str) -> frozenset[int]:
    mask = int(_status(str(pid))[field], 16)
    return frozenset(number for number in _SIGNALS if mask >> number - 1 & 1)


def as_in_the_foreground(env: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """The best guess at a first client's environment. Bash lowers SHLVL for `inorder watch &`."""
    parent = Path(f"/proc/{os.getppid()}")
    with contextlib.suppress(OSError, KeyError, ValueError):
        given = re.search(rb"(?:^|\0)SHLVL=(\d+)", (parent / "environ").read_bytes())
        level = int(given[1]) if given else 0
        if (parent / "exe").readlink().name == "bash" and int(env[b"SHLVL"]) == level:
            return env | {b"SHLVL": b"%d" % (level + 1)}
    return env


def _without_what_bash_sets(env: Mapping[bytes, bytes], cwd: str) -> dict[bytes, bytes]:
    """Bash replaces `_`, and keeps PWD only as another name for its directory."""
    kept = {name: value for name, value in env.items() if name not in (b"_", b"PWD")}
    with contextlib.suppress(OSError, KeyError):
        if env[b"PWD"] != os.fsencode(cwd) and os.path.samefile(env[b"PWD"], cwd):
            kept[b"PWD"] = env[b"PWD"]
    return kept


def _confinement(process: str) -> tuple[object, ...]:
    status, root, label = _status(process), os.stat(f"/proc/{process}/root"), b""
    with contextlib.suppress(OSError), open(f"/proc/{process}/attr/current", "rb") as file:
        label = file.read()
    kinds = os.listdir("/proc/self/ns")
    namespaces = (os.readlink(f"/proc/{process}/ns/{name}") for name in kinds)
    return *map(status.get, _POWERS), *namespaces, root.st_dev, root.st_ino, label


def _status(process: str) -> dict[str, str]:
    with open(f"/proc/{process}/status", errors="replace") as file:
        return {name: value for line in file for name, _, value in [line.partition(":")]}
