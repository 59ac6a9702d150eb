"""A run's upper layers: seeding them with its ancestors' writes, and reading its own writes back.

A child gets a copy of what its ancestors wrote, instead of their layers as lower ones. They can
then be promoted or discarded at any moment, even while it runs.
"""

import filecmp
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from attrs import Factory, define, frozen

from inorder._sandbox import versions
from inorder._sandbox.files import (
    ancestors_of,
    attributes_of,
    copy_attributes,
    copy_entry,
    drop_acls,
    parent_of,
    portable_attributes,
    set_mtime,
    within,
)
from inorder._sandbox.layout import Mounts
from inorder._sandbox.links import Groups, Twins
from inorder._sandbox.trace import Touch, Trace

INHERITANCE_LIMIT = 256 << 20
_UNTOUCHED = Touch(0)


class LayerError(Exception):
    """The layer holds something that cannot be vouched for."""


@define(eq=False)
class Reading:
    """A reading of the clock that became an mtime. Descendants that keep or copy it share it."""

    time: int
    """The mtime that it stands for now. `timing` says when that is renewed."""


@frozen
class Write:
    """One net change. `place` binds a name to a new file or a new, empty directory."""

    action: Literal["remove", "place", "chmod", "stamp"]
    path: str
    source: str = ""
    status: os.stat_result | None = None
    mtime: int | None = None
    reading: Reading | None = None
    """Set if the mtime came from the clock."""
    in_place: bool = False
    """Whether a real run would have left the directory alone."""
    twins: Twins | None = None
    origin: str = ""
    """If set, the name gets the inode that this path had before the run, and not a new one."""
    atime: int | None = None
    """A directory's, if the run chose it."""

    @property
    def resource(self) -> str:
        return ("times:" if self.action == "stamp" else "file:") + self.path

    @property
    def fresh(self) -> bool:
        return self.reading is not None

    @property
    def time(self) -> int | None:
        """The mtime that it would land with."""
        return self.reading.time if self.reading else self.mtime

    @property
    def access_time(self) -> int | None:
        """One that came with the mtime, or soon after, moves with it."""
        if self.status is None or self.reading is None or self.time is None:
            return self.status and self.status.st_atime_ns
        atime = self.status.st_atime_ns
        return max(atime, self.time) if atime >= self.status.st_mtime_ns else atime

    @property
    def is_directory(self) -> bool:
        return self.status is not None and stat.S_ISDIR(self.status.st_mode)


@define
class Layer:
    folder: str
    roots: list[str] = Factory(list)
    mounts: Mounts = Factory(lambda: Mounts({}))
    inherited: dict[str, Write] = Factory(dict)
    """The latest inherited write to each path, stamps aside."""
    opaque: set[str] = Factory(set)
    stamped: dict[str, int | None] = Factory(dict)
    readings: dict[int, Reading] = Factory(dict)
    """The ancestors' readings of the clock, by the mtime that each has in this layer."""
    copied: dict[str, str] = Factory(dict)
    """The version of each real directory that was copied in before the tracer could look."""
    removed: dict[str, int | None] = Factory(dict)
    """The second of the last file that the ancestors had at a path, even if they removed it."""
    created: int = 0
    """By the file system's clock, from before any real directory was copied in."""

    def upper(self, index: int) -> str:
        return f"{self.folder}/{index}"

    def root_index(self, path: str) -> int | None:
        indices = reversed(range(len(self.roots)))
        return next((index for index in indices if within(path, self.roots[index])), None)

    def locate(self, path: str) -> str:
        index = self.root_index(path)
        if index is None:
            raise LayerError(f"an earlier candidate wrote {path}, outside this one's overlays")
        return self.upper(index) + path[len(self.roots[index]) :]

    def create(self) -> None:
        os.mkdir(self.folder, 0o700)
        drop_acls(self.folder)
        for index, root in enumerate(self.roots):
            os.mkdir(self.upper(index) + ".work", 0o700)
            os.mkdir(self.upper(index), 0o700)
            status = os.stat(root)
            self.copied[root] = versions.of_status(status)
            if os.geteuid() and (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid()):
                os.chmod(self.upper(index), stat.S_IMODE(status.st_mode) | 0o700)
            else:
                copy_attributes(root, self.upper(index), status)
            os.utime(self.upper(index), ns=(status.st_atime_ns, status.st_mtime_ns))

    def seed(self, writes: Sequence[Write]) -> None:
        """Apply the ancestors' writes, oldest first."""
        for write in writes:
            if write.reading:
                self.readings[write.reading.time] = write.reading
            if write.action == "stamp":
                if write.time is not None or write.path not in self.stamped:
                    self.stamped[write.path] = write.time
                continue
            self.inherited[write.path] = write
            if write.action == "place" and write.is_directory:
                self.opaque.add(write.path)
            elif write.action != "chmod":
                self.opaque.discard(write.path)
                self.stamped.pop(write.path, None)
        if sum(w.status.st_size for w in self.inherited.values() if w.status) > INHERITANCE_LIMIT:
            raise LayerError(f"earlier candidates wrote more than {INHERITANCE_LIMIT} bytes")
        for path in sorted(self.inherited):
            self._seed_entry(self.inherited[path])
        for path, mtime in self.stamped.items():
            self._seed_directory(path)
            mtime = os.lstat(path).st_mtime_ns if mtime is None else mtime
            os.utime(self.locate(path), ns=(mtime, mtime))

    def _seed_directory(self, path: str) -> None:
        if not os.path.lexists(self.locate(path)):
            self._seed_directory(parent_of(path))
            status = os.lstat(path)
            if not stat.S_ISDIR(status.st_mode):
                raise LayerError(f"{path} is no longer a directory")
            self.copied[path] = versions.of_status(status)
            copy_entry(path, self.locate(path), status)

    def _seed_entry(self, write: Write) -> None:
        target = self.locate(write.path)
        if write.status is None:
            hidden = any(
                above in self.opaque or self.inherited[above].action != "chmod"
                for above in ancestors_of(write.path)
                if above in self.inherited
            )
            if not hidden:
                self._seed_directory(parent_of(write.path))
                os.mknod(target, stat.S_IFCHR, 0)  # a whiteout
            return
        self._seed_directory(parent_of(write.path))
        copy_entry(write.source, target, write.status)
        if write.path in self.opaque:
            os.setxattr(target, "user.overlay.opaque", b"y")
        if write.time is not None:
            set_mtime(target, write.time, write.access_time)

    def entries(self) -> Iterator[tuple[str, str, os.stat_result]]:
        """The path, place and status of all in the upper layers, a directory before its entries."""
        for index, root in enumerate(self.roots):
            pending = [(root, self.upper(index))]
            while pending:
                path, place = pending.pop()
                status = os.lstat(place)
                yield path, place, status
                if stat.S_ISDIR(status.st_mode):
                    names = sorted(os.listdir(place), reverse=True)
                    pending += [(f"{path}/{name}", f"{place}/{name}") for name in names]


@define
class Changes:
    """The net effect of a finished run."""

    layer: Layer
    trace: Trace
    workspace: str
    fresh: range
    """The mtimes that the clock gave during the run."""
    writes: list[Write] = Factory(list)
    """In promotion order: removals from the leaves up, then the rest from the top down."""
    unpromotable: list[str] = Factory(list)
    moved_inodes: list[str] = Factory(list)
    """Files that a real run changes in place, where promotion gives the name a new inode."""
    merely_opened: list[str] = Factory(list)
    """Files that the run opened to write and left as they were. It saw a copy of each."""
    size: int = 0
    _readings: dict[int, Reading] = Factory(dict)

    def collect(self) -> None:
        touched, before = self.trace.touched, self.trace.paths
        placed, stamps = [], []
        single = {path for path, write in self.layer.inherited.items() if not write.twins}
        groups = Groups(self.trace, single)
        new_directories = set()  # whose entries may have come along in a rename
        for path, source, status in self.layer.entries():
            touch = touched.get(path, _UNTOUCHED)
            self.size += status.st_blocks * 512
            if stat.S_ISCHR(status.st_mode):
                continue
            if parent_of(path) in new_directories:
                touch |= Touch.DIRTY | Touch.REPLACED
            if stat.S_ISDIR(status.st_mode):
                was_directory = versions.is_directory(before.get(path, versions.ABSENT))
                if Touch.REPLACED in touch and (
                    not was_directory or _is_opaque(source) or parent_of(path) in new_directories
                ):
                    new_directories.add(path)
                if touch:
                    placed += self._directory(path, source, status, touch)
                    stamps.append(self._stamp(path, status, touch))
            elif touch:
                placed += self._file(path, source, status, touch, groups)
            elif path not in self.layer.inherited:
                raise LayerError(f"{path} was written without a traced system call")
        removed = [
            Write("remove", path)
            for path in sorted(touched, reverse=True)
            if Touch.GONE in touched[path] and versions.exists(before[path])
        ]
        self.moved_inodes += [w.path for w in removed if Touch.IN_PLACE in touched[w.path]]
        placed += self._remaining_twins(groups, {write.path for write in (*removed, *placed)})
        self.writes = _locks_last([*removed, *placed], set(self.trace.subjects("lock")))
        self._check_access(touched)
        changed = {each for write in self.writes for each in (write.path, parent_of(write.path))}
        # Promotion renames even a file that was changed in place, so its directory's ctime changes.
        renamed_in = {parent_of(write.path) for write in placed if write.in_place}
        stamps += [Write("stamp", path) for path in sorted(renamed_in - {w.path for w in stamps})]
        # A temporary file that came and went in a shared folder such as /tmp leaves no trace.
        self.writes += [
            write
            for write in stamps
            if write.path in changed
            or within(write.path, self.workspace)
            or Touch.TIMES_SET in touched.get(write.path, _UNTOUCHED)
        ]

    def _link(self, path: str, source: str, origin: str, groups: Groups) -> Write:
        status, twins, before = os.lstat(source), groups.of_origin(origin), self.trace.paths
        had_it = versions.identity_of(before.get(path, versions.ABSENT))
        kept = had_it == versions.identity_of(before[origin])
        return Write(
            "place",
            path,
            source,
            status,
            status.st_mtime_ns,
            self.layer.readings.get(status.st_mtime_ns),
            in_place=kept,
            twins=twins if twins.links > 1 else None,
            origin=path if kept else origin,
        )

    def _remaining_twins(self, groups: Groups, written: set[str]) -> list[Write]:
        """Their link count and ctime change. As writes, later candidates can build on them."""
        layer = self.layer
        return [
            self._link(
                path, layer.locate(path) if path in layer.inherited else path, origin, groups
            )
            for path, origin in groups.first_names()
            if path not in written and (path in layer.inherited or within(path, self.workspace))
        ]

    def _file(
        self, path: str, source: str, status: os.stat_result, touch: Touch, groups: Groups
    ) -> list[Write]:
        if origin := groups.origin_of(status):
            return [self._link(path, source, origin, groups)]
        twins = groups.of_own_file(status)
        before = self.trace.paths.get(path, versions.ABSENT)
        if Touch.IN_PLACE in touch:
            merely_opened = (
                not touch & (Touch.REPLACED | Touch.ATTRIBUTES)
                and path not in self.layer.inherited
                and status.st_mtime_ns == versions.mtime_of(before)
                and filecmp.cmp(source, path, shallow=False)
            )
            if merely_opened:
                self.merely_opened.append(path)
                return []
            self.moved_inodes.append(path)
        mtime = status.st_mtime_ns
        in_place = Touch.REPLACED not in touch or Touch.KEPT in touch
        return [Write("place", path, source, status, mtime, self._reading(mtime), in_place, twins)]

    def _reading(self, mtime: int) -> Reading | None:
        if mtime in self.layer.readings:
            return self.layer.readings[mtime]
        return self._readings.setdefault(mtime, Reading(mtime)) if mtime in self.fresh else None

    def _directory(self, path: str, source: str, s: os.stat_result, touch: Touch) -> list[Write]:
        before = self.trace.paths.get(path, versions.ABSENT)
        if not versions.is_directory(before):
            if s.st_mode & stat.S_IRWXU != stat.S_IRWXU:
                self.unpromotable.append(f"file:{path}: its owner could not fill the directory")
            return [Write("place", path, source, s)]
        # Promotion keeps a directory that was removed and made again.
        inherited = path in self.layer.inherited
        if Touch.REPLACED in touch and not inherited:
            trusted = any(name.startswith("trusted.") for name in attributes_of(path))
            if trusted or portable_attributes(source) != portable_attributes(path):
                self.unpromotable.append(f"file:{path}: its extended attributes changed")
        if Touch.DIRTY in touch and not before.startswith(f"{s.st_mode:o} {s.st_uid} {s.st_gid} "):
            return [Write("chmod", path, source, s)]
        return []

    def _stamp(self, path: str, status: os.stat_result, touch: Touch) -> Write:
        mtime = status.st_mtime_ns
        is_own = mtime in self.fresh and mtime not in self.layer.readings
        changed = is_own and bool(touch & (Touch.REPLACED | Touch.CHANGED))
        is_new = not versions.is_directory(self.trace.paths.get(path, versions.ABSENT))
        if changed or is_new or Touch.TIMES_SET in touch:
            atime = status.st_atime_ns if Touch.TIMES_SET in touch else None
            chosen = None if atime is None or atime in self.fresh else atime
            return Write("stamp", path, mtime=mtime, reading=self._reading(mtime), atime=chosen)
        return Write("stamp", path)

    def _check_access(self, touched: Mapping[str, Touch]) -> None:
        """Promotion renames even a file that was changed in place, and does not replay a chmod
        that only opened a directory for a while."""
        modes = {w.path: w.status.st_mode for w in self.writes if w.action == "chmod" and w.status}
        for folder in {parent_of(write.path) for write in self.writes}:
            before = self.trace.paths.get(folder, versions.ABSENT)
            matters = os.geteuid() or Touch.DIRTY in touched.get(folder, _UNTOUCHED)
            if matters and versions.is_directory(before):
                mode = int(before.split()[0], 8) & modes.get(folder, stat.S_IRWXU)
                closed = folder in self.layer.roots and not os.access(folder, os.W_OK)
                if closed or mode & stat.S_IRWXU != stat.S_IRWXU:
                    self.unpromotable.append(f"file:{folder}: this user cannot write to it")


def _locks_last(writes: list[Write], locked: set[str]) -> list[Write]:
    """Once a lock's file is replaced, holding the old one keeps nobody away from the rest."""
    paths = {write.path for write in writes}
    last = {
        w.path
        for w in writes
        if w.path in locked and w.action != "chmod" and not w.is_directory
        if w.action == "place" or parent_of(w.path) not in paths
    }
    return sorted(writes, key=lambda write: write.path in last)


def _is_opaque(source: str) -> bool:
    return "user.overlay.opaque" in os.listxattr(source)
