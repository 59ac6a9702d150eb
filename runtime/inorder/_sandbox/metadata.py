"""What a real run leaves on a file, where an overlay's copy of it or a staged file might not."""

import array
import errno
import fcntl
import os
import stat
from collections.abc import Iterator

from inorder._sandbox import versions
from inorder._sandbox.files import attributes_of, is_portable, parent_of
from inorder._sandbox.layer import Changes
from inorder._sandbox.trace import Touch

_FS_IOC_GETFLAGS = 0x80086601
_CHOSEN_FLAGS = 0x6281CCFF
"""What `chattr` sets: those that a directory hands down, and immutable and append-only."""
_NO_FLAGS = (errno.ENOTTY, errno.ENOTSUP, errno.EINVAL, errno.ENOSYS, errno.ENXIO, errno.ENOENT)
"""The file system has none, or this is a socket. What is gone, validation will find."""
_SLACK_BYTES = 1 << 16


def losses(changes: Changes) -> Iterator[str]:
    """Each is "RESOURCE: why"."""
    trace, layer = changes.trace, changes.layer
    placed = {write.path: write for write in changes.writes if write.action == "place"}
    usual = _flags(layer.folder)
    punched = set(trace.subjects("holes"))
    copied = (*changes.moved_inodes, *changes.merely_opened)
    for path in (path for path in copied if path not in layer.inherited):
        if why := _lost_in_copying(path, layer.folder, usual, punched=path in punched):
            yield f"file:{path}: {why}"
    # Promotion keeps a directory that was removed and made again, and so its flags.
    fate = Touch.REPLACED | Touch.GONE
    remade = {path for path, touch in trace.touched.items() if touch & fate == Touch.REPLACED}
    for folder in remade.union(map(parent_of, (*placed, *remade))):
        is_real = versions.is_directory(trace.paths.get(folder, versions.ABSENT))
        if is_real and folder not in layer.inherited and (usual is None or _flags(folder) != usual):
            yield f"file:{folder}: it may have flags that the scratch folder does not"
    for path, bits in trace.tagged("privileged"):
        status = placed[path].status if path in placed else None
        if status is None or status.st_mode & int(bits) != int(bits):
            yield f"file:{path}: a write may have taken its setuid or setgid bit"


def _lost_in_copying(path: str, sample: str, usual: int | None, *, punched: bool) -> str | None:
    """`sample` shows what the scratch folder gives all its files, such as a security label."""
    try:
        status = os.lstat(path)
        for name in attributes_of(path):
            if not is_portable(name) and _value(path, name) != _value(sample, name):
                return f"a copy would lack its extended attribute {name}"
        if stat.S_ISLNK(status.st_mode):
            return None
        if (flags := _flags(path)) is None:
            return "it cannot be read, to see what a copy would lack"
        if flags != usual:
            return "a copy would lack the flags that chattr gave it"
        if (
            stat.S_ISREG(status.st_mode)
            and status.st_size
            and not punched
            and _has_holes(path, status)
        ):
            return "a copy would not have the same holes"
        spare = status.st_blocks * 512 - status.st_size - status.st_size // 64
        if stat.S_ISREG(status.st_mode) and spare > _SLACK_BYTES:
            return "a copy would lack the space that was set aside for it"
    except (FileNotFoundError, NotADirectoryError):  # it has changed, which validation will find
        return None
    except OSError as error:
        return f"what a copy would lack cannot be seen: {error.strerror}"
    return None


def _value(path: str, name: str) -> bytes | None:
    return os.getxattr(path, name, follow_symlinks=False) if name in attributes_of(path) else None


def _has_holes(path: str, status: os.stat_result) -> bool:
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        return os.lseek(fd, 0, os.SEEK_HOLE) < status.st_size
    finally:
        os.close(fd)


def _flags(path: str) -> int | None:
    """None if they cannot be seen."""
    flags = array.array("l", [0])
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            fcntl.ioctl(fd, _FS_IOC_GETFLAGS, flags)
        finally:
            os.close(fd)
    except OSError as error:
        return 0 if error.errno in _NO_FLAGS else None
    return flags[0] & _CHOSEN_FLAGS
