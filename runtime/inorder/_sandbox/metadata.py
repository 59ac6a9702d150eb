"""What a real run leaves on a file, where an overlay's copy of it or a staged file might not."""

import array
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
_SLACK_BYTES = 1 << 16


def losses(changes: Changes) -> Iterator[str]:
    """Each is "RESOURCE: why"."""
    trace, layer = changes.trace, changes.layer
    placed = {write.path: write for write in changes.writes if write.action == "place"}
    usual = _flags(layer.folder)
    for path in changes.moved_inodes:
        if path not in layer.inherited and (why := _lost_in_copying(path, layer.folder, usual)):
            yield f"file:{path}: {why}"
    # Promotion keeps a directory that was removed and made again, and so its flags.
    fate = Touch.REPLACED | Touch.GONE
    remade = {path for path, touch in trace.touched.items() if touch & fate == Touch.REPLACED}
    for folder in remade.union(map(parent_of, (*placed, *remade))):
        is_real = versions.is_directory(trace.paths.get(folder, versions.ABSENT))
        if is_real and folder not in layer.inherited and _flags(folder) != usual:
            yield f"file:{folder}: it has flags that the scratch folder does not"
    for path, bits in trace.tagged("privileged"):
        status = placed[path].status if path in placed else None
        if status is None or status.st_mode & int(bits) != int(bits):
            yield f"file:{path}: a write may have taken its setuid or setgid bit"


def _lost_in_copying(path: str, sample: str, usual: int) -> str | None:
    """`sample` shows what the scratch folder gives all its files, such as a security label."""
    try:
        status = os.lstat(path)
        for name in attributes_of(path):
            if not is_portable(name) and _value(path, name) != _value(sample, name):
                return f"a copy would lack its extended attribute {name}"
        if stat.S_ISLNK(status.st_mode):
            return None
        if _flags(path) != usual:
            return "a copy would lack the flags that chattr gave it"
        if stat.S_ISREG(status.st_mode) and status.st_size > 0 and _has_holes(path, status):
            return "a copy would not have the same holes"
        spare = status.st_blocks * 512 - status.st_size - status.st_size // 64
        if stat.S_ISREG(status.st_mode) and spare > _SLACK_BYTES:
            return "a copy would lack the space that was set aside for it"
    except OSError:  # it has changed, which validation will find
        return None
    return None


def _value(path: str, name: str) -> bytes | None:
    return os.getxattr(path, name, follow_symlinks=False) if name in attributes_of(path) else None


def _has_holes(path: str, status: os.stat_result) -> bool:
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        return os.lseek(fd, 0, os.SEEK_HOLE) < status.st_size
    finally:
        os.close(fd)


def _flags(path: str) -> int:
    flags = array.array("l", [0])
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            fcntl.ioctl(fd, _FS_IOC_GETFLAGS, flags)
        finally:
            os.close(fd)
    except OSError:  # the file system has none
        return 0
    return flags[0] & _CHOSEN_FLAGS
