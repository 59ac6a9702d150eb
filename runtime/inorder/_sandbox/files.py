"""File operations that the standard library lacks, or gets wrong for an overlay's upper layer."""

import contextlib
import ctypes
import errno
import functools
import os
import stat
import subprocess
from collections.abc import Iterator

NOREPLACE = 1
EXCHANGE = 2
_SYS_RENAMEAT2 = 316  # which musl and older C libraries do not wrap
_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_SLACK_BYTES = 1 << 16
_UTIME_OMIT = (1 << 30) - 2
_OVERLAY_ATTRIBUTES = "user.overlay."
_ACLS = "system.posix_acl_"


def within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def parent_of(path: str) -> str:
    return path[: path.rfind("/")] or "/"


def ancestors_of(path: str) -> list[str]:
    """The directories above `path`, nearest first."""
    found = []
    while path != "/":
        path = parent_of(path)
        found.append(path)
    return found


@functools.cache
def libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _check(result: int, path: str) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)


def rename(source: str, target: str, flags: int) -> None:
    paths = _AT_FDCWD, os.fsencode(source), _AT_FDCWD, os.fsencode(target)
    _check(libc().syscall(_SYS_RENAMEAT2, *paths, flags), target)


def set_mtime(path: str, mtime: int, atime: int | None = None) -> None:
    """Unlike `os.utime`, this does not look like a change of attributes to a running tracer."""
    access = (0, _UTIME_OMIT) if atime is None else divmod(atime, 10**9)
    times = (ctypes.c_long * 4)(*access, *divmod(mtime, 10**9))
    _check(libc().utimensat(_AT_FDCWD, os.fsencode(path), times, _AT_SYMLINK_NOFOLLOW), path)


@contextlib.contextmanager
def keeping_mtime(folder: str) -> Iterator[None]:
    """Hide a change of this folder that a real run would not have made."""
    mtime = os.lstat(folder).st_mtime_ns
    yield
    with contextlib.suppress(OSError):  # only its owner may
        set_mtime(folder, mtime)


def attributes_of(path: str) -> list[str]:
    try:
        return os.listxattr(path, follow_symlinks=False)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return []


def strip_overlay_attributes(path: str, mode: int) -> None:
    names = [name for name in attributes_of(path) if name.startswith(_OVERLAY_ATTRIBUTES)]
    if names:
        os.chmod(path, mode | stat.S_IWUSR)
        for name in names:
            os.removexattr(path, name)
        os.chmod(path, mode)


def is_portable(name: str) -> bool:
    """Whether a file's owner can set this extended attribute, and an overlay copies it."""
    ours = name.startswith(_OVERLAY_ATTRIBUTES)
    return name.startswith(("user.", _ACLS)) and not ours


def portable_attributes(path: str) -> dict[str, bytes]:
    return {name: os.getxattr(path, name) for name in attributes_of(path) if is_portable(name)}


def _copy_contents(source: str, target: str, status: os.stat_result) -> None:
    """A hole stays a hole. Raises OSError if space was set aside that the copy lacks."""
    with open(source, "rb", buffering=0) as old, open(target, "xb", buffering=0) as new:
        at = 0
        while at < status.st_size:
            try:
                at = old.seek(at, os.SEEK_DATA)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                break
            end = old.seek(at, os.SEEK_HOLE)
            new.seek(at)
            while at < end and (sent := os.sendfile(new.fileno(), old.fileno(), at, end - at)):
                at += sent
            at = end
        new.truncate(status.st_size)
        lacking = (status.st_blocks - os.fstat(new.fileno()).st_blocks) * 512
        if lacking > _SLACK_BYTES + status.st_size // 64:
            raise OSError(f"a copy would lack the space that was set aside for {source}")


def drop_acls(path: str) -> None:
    """A new file takes its folder's default ACL, which its original may never have had."""
    for name in attributes_of(path):
        if name.startswith(_ACLS):
            os.removexattr(path, name)


def copy_attributes(source: str, target: str, status: os.stat_result) -> None:
    """Copy the owner, extended attributes and mode."""
    made = os.lstat(target)
    if (made.st_uid, made.st_gid) != (status.st_uid, status.st_gid):
        os.lchown(target, status.st_uid, status.st_gid)
    if stat.S_ISLNK(status.st_mode):
        return
    drop_acls(target)
    for name, value in portable_attributes(source).items():
        os.setxattr(target, name, value)
    os.chmod(target, stat.S_IMODE(status.st_mode))


def copy_entry(source: str, target: str, status: os.stat_result) -> None:
    """Copy one file, link or FIFO, or a directory without its contents."""
    if stat.S_ISREG(status.st_mode):
        _copy_contents(source, target, status)
    elif stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
    elif stat.S_ISDIR(status.st_mode):
        os.mkdir(target, 0o700)
    else:
        os.mknod(target, status.st_mode)
    copy_attributes(source, target, status)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def sync(path: str) -> None:
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def remove_tree(path: str) -> None:
    """Remove a scratch folder, whatever modes and depth a command left in it."""
    try:
        _remove_tree(path)
    except FileNotFoundError:
        if os.path.lexists(path):
            remove_tree(path)
    except (OSError, RecursionError):
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            with contextlib.suppress(OSError):
                subprocess.run([*command, "--", path], stderr=subprocess.DEVNULL, check=False)


def _remove_tree(path: str) -> None:
    os.chmod(path, 0o700)
    with os.scandir(path) as listing:
        entries = list(listing)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            _remove_tree(entry.path)
        else:
            os.unlink(entry.path)
    os.rmdir(path)
