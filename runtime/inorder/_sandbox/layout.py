"""Where the overlays go, given this machine's mounts."""

import os
import re
import stat
from collections.abc import Mapping

from attrs import frozen

from inorder._sandbox.files import ancestors_of, within


class LayoutError(Exception):
    """The workspace cannot be covered by an overlay."""


@frozen
class Mounts:
    types: dict[str, str]
    """The file system type at each mount point."""

    @classmethod
    def read(cls) -> "Mounts":
        try:
            with open("/proc/self/mountinfo", "rb") as table:
                lines = os.fsdecode(table.read()).split("\n")[:-1]
        except OSError:
            return cls({})
        types = {}
        for line in lines:
            point = line.split(" ", 5)[4]
            if "\\" in point:
                point = re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), point)
            types[point] = line.partition(" - ")[2].partition(" ")[0]
        return cls(types)

    def point_of(self, path: str) -> str:
        return next((each for each in (path, *ancestors_of(path)) if each in self.types), "/")

    def type_of(self, path: str) -> str:
        return self.types.get(self.point_of(path), "unknown")

    def beneath(self, path: str) -> str | None:
        return next((each for each in self.types if each != path and within(each, path)), None)


def overlay_roots(workspace: str, env: Mapping[str, str], mounts: Mounts) -> list[str]:
    """The directories that a command may write, outermost first.

    One overlay covers as much as it can, since a rename between two overlays fails.
    """
    if problem := _why_not(workspace, mounts):
        raise LayoutError(f"the workspace {workspace} {problem}")
    others = ["/tmp", "/dev/shm", env.get("HOME", ""), env.get("TMPDIR", "")]
    wanted = {os.path.realpath(path) for path in others if path.startswith("/")}
    roots: list[str] = []
    for path in sorted(wanted | {workspace}):
        outer = next((root for root in reversed(roots) if within(path, root)), None)
        if not (outer and _can_copy_up(outer, path)) and not _why_not(path, mounts):
            roots.append(path)
    return roots


def _why_not(path: str, mounts: Mounts) -> str | None:
    try:
        status = os.stat(path)
        read_only = os.statvfs(path).f_flag & os.ST_RDONLY
    except OSError as error:
        return f"cannot be examined: {error.strerror}"
    if not stat.S_ISDIR(status.st_mode) or not os.access(path, os.R_OK | os.X_OK):
        return "is not a readable directory"
    if point := mounts.beneath(path):
        return f"holds the mount point {point}, which an overlay would hide"
    kind = mounts.type_of(path)
    if kind.startswith(("nfs", "cifs", "smb", "fuse", "9p", "vfat", "exfat", "proc", "sysfs")):
        return f"is on {kind}, whose timestamps cannot be trusted as versions"
    if read_only:
        return "is on a read-only file system"
    if os.geteuid() and status.st_mode & stat.S_ISGID and status.st_gid != os.getegid():
        return "passes on a group that is not the user's primary group"
    return None


def _can_copy_up(root: str, path: str) -> bool:
    """Whether an overlay on `root` can write beneath `path`: all between must be the user's."""
    if not os.geteuid():
        return True
    between = [each for each in (path, *ancestors_of(path)) if len(each) > len(root)]
    try:
        owners = {(status.st_uid, status.st_gid) for status in map(os.lstat, between)}
    except OSError:
        return False
    return owners <= {(os.geteuid(), os.getegid())}
