"""Resources and their versions.

    file:PATH     what the name is bound to: absent, a directory's identity, or a file's signature
    list:PATH     a directory's names and types, in the order in which they are listed
    names:PATH    the same without the order, where an ancestor candidate changed the directory
    times:PATH    a directory's mtime, ctime and link count
    links:PATH    its link count alone, where a candidate set its times
    mtime:PATH    its mtime alone, where an ancestor candidate changes only its ctime
    acl:PATH      a directory's default ACL, which decides the modes of new files
    holders:PATH  whether any process has the file open
    order:        whether the times that the run knows can land as they are; see `timing`
    port:tcp/N    whether any process outside the sandbox has the port
    fact:PATH     a file of /proc or /sys that describes the machine; see `machine`
    interfaces:all  the network interfaces and their addresses
    MODE:PATH     whether a lock can be had, as in flock-shared:PATH; see `locks`

Only a file's signature and a directory's times never repeat. `validation` guards the others.
"""

import contextlib
import errno
import hashlib
import os
import stat
from collections.abc import Iterable

ABSENT = "absent"
DENIED = "denied"
FREE = "free"
HELD = "open in another process"
_DIRECTORY_FIELDS = 5
_TCP_LISTENING = "0A"


def of_status(s: os.stat_result) -> str:
    """The format must agree with `report_version` in the helper."""
    if stat.S_ISDIR(s.st_mode):
        return f"{s.st_mode:o} {s.st_uid} {s.st_gid} {s.st_dev} {s.st_ino}"
    return (
        f"{s.st_mode:o} {s.st_uid} {s.st_gid} {s.st_dev} {s.st_ino} "
        f"{s.st_nlink} {s.st_size} {s.st_mtime_ns} {s.st_ctime_ns}"
    )


def of_error(error: OSError) -> str:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return ABSENT
    return DENIED if isinstance(error, PermissionError) else f"unreadable: {error.strerror}"


def of_path(path: str) -> str:
    try:
        return of_status(os.lstat(path))
    except OSError as error:
        return of_error(error)


def of_times(s: os.stat_result) -> str:
    return f"{s.st_nlink} {s.st_mtime_ns} {s.st_ctime_ns}"


def is_directory(version: str) -> bool:
    return version.count(" ") == _DIRECTORY_FIELDS - 1 and version[0] == "4"


def exists(version: str) -> bool:
    return version[0].isdigit()


def mtime_of(version: str) -> int | None:
    fields = version.split()
    return int(fields[-2]) if len(fields) > _DIRECTORY_FIELDS else None


def identity_of(version: str) -> tuple[int, int] | None:
    """The device and inode of anything but a directory."""
    fields = version.split()
    has_one = exists(version) and len(fields) > _DIRECTORY_FIELDS
    return (int(fields[3]), int(fields[4])) if has_one else None


def has_twins(version: str) -> bool:
    return identity_of(version) is not None and version.split()[5] != "1"


def differ_by_links(first: str, second: str) -> bool:
    """Whether making or removing other names of a file could be all that lies between the two."""
    a, b = first.split(), second.split()
    return identity_of(first) is not None and a[:5] + a[6:8] == b[:5] + b[6:8]


def type_letter(mode: int) -> str:
    return {stat.S_IFDIR: "d", stat.S_IFREG: "f", stat.S_IFLNK: "l"}.get(stat.S_IFMT(mode), "o")


def of_entries(entries: Iterable[str]) -> str:
    """Each entry is a type letter and a name."""
    return hashlib.blake2b(os.fsencode("/".join(entries)), digest_size=16).hexdigest()


def entries_of(path: str) -> list[str]:
    with os.scandir(path) as listing:
        return [_letter_of(entry) + entry.name for entry in listing]


def _letter_of(entry: os.DirEntry[str]) -> str:
    if entry.is_file(follow_symlinks=False):
        return "f"
    return "d" if entry.is_dir(follow_symlinks=False) else "l" if entry.is_symlink() else "o"


def of_default_acl(path: str) -> str:
    try:
        return os.getxattr(path, "system.posix_acl_default", follow_symlinks=False).hex()
    except OSError as error:
        if error.errno not in (errno.ENODATA, errno.ENOTSUP):
            raise
        return "none"


def of_port(name: str) -> str:
    protocol, port = name.split("/")
    for table in (protocol, protocol + "6"):
        with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{table}") as sockets:
            next(sockets)
            for line in sockets:
                _, local, _, state, *_ = line.split()
                if protocol == "tcp" and state != _TCP_LISTENING:
                    break  # listeners come first
                if int(local.rpartition(":")[2], 16) == int(port):
                    return "in use"
    return FREE
