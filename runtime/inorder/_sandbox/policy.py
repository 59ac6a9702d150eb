"""What is known about programs and command texts: who depends on the clock, and who shows metadata.

Every program has a kind, named by a letter that the helper also knows:

    n  its purpose is the time or the machine's state: the run is never reused
    b  blind: it never shows a timestamp, an inode number or the order of a listing
    r  blind to timestamps, but its output follows the order of a listing
    s  a shell: blind unless the command's text asks about timestamps
    f  find and diff: blind unless their arguments ask
    m  ls and stat, which tell statx just which fields they want
    i  the same two, asking only for the inode, which ls -R does just to notice loops
    o  an observer: it always shows metadata
    u  unknown: it depends on the metadata that it read, but is taken not to print it
"""

import re
from collections.abc import Mapping, Sequence

from attrs import frozen

from inorder._sandbox.evidence import Clock

_KINDS = {
    "n": "date sleep usleep ps top htop pgrep pkill pidof pstree killall uptime w who users last "
    "free vmstat iostat df lsof fuser ss netstat ip ifconfig time cal ncal hwclock watch dmesg "
    "mount findmnt lsblk nice renice ionice",
    "b": "basename cat chmod cmp comm cut dirname echo env expr false git head ln md5sum mkdir "
    "mktemp nl od paste printf pwd readlink realpath rm rmdir sed seq sha1sum sha256sum sort tac "
    "tail tee tr true uniq wc xargs cc1 cc1plus collect2",
    "r": "grep rg",
    "s": "bash dash sh",
    "f": "find diff",
    "m": "ls stat dir vdir",
    "o": "du tar zip cpio rsync tree pr",
}
PROGRAMS = tuple(kind + name for kind, names in _KINDS.items() for name in names.split())

_TIME_INDEPENDENT = frozenset(
    "basename cat chmod cmp comm cp cut diff dirname echo env expr false find grep head ln ls "  # noqa: SIM905
    "md5sum mkdir mv nl od paste printf pwd readlink realpath rm rmdir sed seq sha1sum sha256sum "
    "sort stat tac tail tee test [ tr true uniq wc xargs".split()
)
_SYSTEM_FOLDERS = ("/usr/bin", "/bin")
_LOADER = re.compile(r"/(usr/)?lib.*/ld-(linux|musl|\d)[^/]*")

_CONSTANT = ("/proc/filesystems", "/sys/fs/selinux", "/proc/self/maps")
"""What the time-independent programs read for themselves."""

_CLOCK_IN_SHELL = re.compile(r"\b(?:SECONDS|EPOCHSECONDS|EPOCHREALTIME)\b|%[-+#\d.*]*\([^)]*\)T")
_NEVER_IN_COMMAND = re.compile(
    r"\$\{?(?:\$|!(?![\w@#])|PPID\b|BASHPID\b)"
    r"|(?:^|[;&|({\n]|\b(?:do|then|else)\s)\s*times?(?=\s+[^\s=]|\s*$|\s*;)"
    r"|(?<![\w./-])/(?:proc|sys)\b(?!/self/fd/)"
)
_TIMED_IN_COMMAND = re.compile(
    r"\bRANDOM\b|\b(?:eval|source|let|coproc|jobs|TMOUT|PS4)\b"
    r"|(?:^|[;&|({!\n]|\b(?:if|do|then|else|command|builtin)\s)\s*\.\s"
    r"|\$\{!|@P\}|\(\(|\bread\b[^;&|\n]*\s-\w*t"
    r"|\b(?:set|declare|typeset)(?:\s+-\w*p\w*)?\s*(?:$|[;&|)>`\n])"
)
_METADATA_IN_TEXT = re.compile(
    r"\s-(?:nt|ot|N)\s|[mca]time|birthtime|nlink|st_ino|st_blocks|\.ino\b|\binode\b"
)
_RELATIVE_TO_NOW = re.compile(r"^-(?:[acm](?:min|time)|used|daystart|newer.t|\*)$", re.MULTILINE)
_UNVERSIONED_IN_FIND = re.compile(
    r"^-(?:inum|samefile|anewer|newer(?:a.|.a))$|%[-+#\d. ]*[aAi]", re.MULTILINE
)
"""Access times, and inode numbers, which find takes from the listing without a stat."""
_METADATA_IN_ARGUMENTS = re.compile(
    r"^-(?:[ac]?newer\w*|f?ls|f?printf|inum|links|size|[a-zA-Z]{0,3}[ucUC][a-zA-Z\d]{0,3}"
    r"|-unified.*|-context.*)$",
    re.MULTILINE,
)
_DIFF_OF_PIPE = re.compile(r"^-\*?$|/(?:fd/|stdin$)", re.MULTILINE)
"""diff -u prints the present as a pipe's time."""
_LONG_LISTING = re.compile(r"^-(?:[a-zA-Z1]*[lgon]|-full-time|-format|\*)", re.MULTILINE)
_INODE_LISTING = re.compile(r"^-(?:[a-zA-Z1]*i|-ino|\*)", re.MULTILINE)
_INODE_FORMAT = re.compile(r"%[-#\d .+']*i|^-(?:\w*t|-terse|\*)", re.MULTILINE)
_UNSORTED_LISTING = re.compile(r"^-(?:[a-zA-Z1]*[Uf]|-sort|\*)", re.MULTILINE)
_ORDER_IN_TEXT = re.compile(
    r"\b(?:rm|cp|mv|chmod|chown|chgrp)\b[^;&|\n]*\s(?:-[a-zA-Z]*[vc]|--verbose|--changes)"
    r"|\b(?:listdir|scandir|iterdir|walk|[ir]?glob|readdir(?:Sync)?)\b"
)
_INTERACTIVE = re.compile(r"^-[a-zA-Z]*i[a-zA-Z]*$", re.MULTILINE)


def has_interactive_shell(programs: Sequence[tuple[str, str]]) -> bool:
    """The tracer cannot tell its use of the terminal from the look that every bash takes."""
    return any(path.endswith("/bash") and _INTERACTIVE.search(text) for path, text in programs[1:])


def never_reusable(command: str) -> str | None:
    """Why no early run of this command can be reused, if its text alone says so."""
    found = _CLOCK_IN_SHELL.search(command) or _NEVER_IN_COMMAND.search(command)
    if not found:
        return None
    word = found.group().strip(";&|({ \n")
    return f"the command uses {word}, which depends on the time or the process table"


def kind_bits(kinds: str) -> int:
    return sum(1 << (ord(kind) - ord("a")) for kind in set(kinds))


@frozen
class Verdict:
    clock: Clock
    never: str | None
    observers: str
    """The kinds of program that may have shown the metadata which they read."""
    dependants: str
    """The kinds whose result may depend on a directory's times."""
    order_showers: str


def judge(
    command: str,
    env: Mapping[str, str],
    programs: Sequence[tuple[str, str]],
    kernel_files: Sequence[str],
    scripts: Sequence[str] = (),
) -> Verdict:
    """Judge a run by its programs, each with its arguments one to a line, and its shell scripts."""
    programs = [program for program in programs if not _LOADER.fullmatch(program[0])]

    def arguments(*names: str) -> str:
        return "".join(text for path, text in programs[1:] if path.rpartition("/")[2] in names)

    shell_text = "\n".join([arguments("bash", "dash", "sh"), *scripts])
    never = never_reusable(command)
    if found := _CLOCK_IN_SHELL.search(shell_text) or _RELATIVE_TO_NOW.search(arguments("find")):
        never = f"the command uses {found.group()}, which depends on the time"
    elif found := _UNVERSIONED_IN_FIND.search(arguments("find")):
        never = f"the command uses find's {found.group()}, which shows what has no version"

    plain_shell = not (
        _TIMED_IN_COMMAND.search(command)
        or any(name == "BASH_ENV" or name.startswith(("BASH_FUNC_", "LD_PRELOAD")) for name in env)
    )
    diff = arguments("diff")
    exact = (
        plain_shell
        and all(_is_system_program(path, {"bash"}) for path, _ in programs[:1])
        and all(_is_system_program(path, _TIME_INDEPENDENT) for path, _ in programs[1:])
        and all(path in _CONSTANT for path in kernel_files)
        and not _LONG_LISTING.search(arguments("ls"))
        and not (_DIFF_OF_PIPE.search(diff) and _METADATA_IN_ARGUMENTS.search(diff))
    )

    observers = "mo"
    if _METADATA_IN_ARGUMENTS.search(arguments("find", "diff")):
        observers += "f"
    if _INODE_FORMAT.search(arguments("stat")) or _INODE_LISTING.search(
        arguments("ls", "dir", "vdir")
    ):
        observers += "i"
    if _METADATA_IN_TEXT.search(command):
        observers += "su"
    dependants = observers + "u"
    if not plain_shell or any(p.endswith(("/bash", "/dash", "/sh")) for p, _ in programs[1:]):
        dependants += "s"
    order_showers = "rfo" + ("m" if _UNSORTED_LISTING.search(arguments("ls")) else "")
    if _ORDER_IN_TEXT.search(command):
        order_showers += "bu"
    clock: Clock = "never" if never else "exact" if exact else "timed"
    return Verdict(clock, never, observers, dependants, order_showers)


def _is_system_program(path: str, names: frozenset[str] | set[str]) -> bool:
    folder, _, name = path.rpartition("/")
    return folder in _SYSTEM_FOLDERS and name in names
