"""The modification times that a run's writes land with.

A time that a program may have seen never moves: ninja and mypy store what they saw. Any other is
renewed, as a real run would have made it. A time can be kept only if it is later than every write
that comes before in serial order, or make would call a stale target up to date. A tool that counts
whole seconds must see a change, so a time is not in the second of the file that it replaces, nor
an edit's in the second of the build before it.
"""

import contextlib
import os
import re
import stat
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from attrs import Factory, define, frozen

from inorder._sandbox import versions
from inorder._sandbox.files import ancestors_of, within
from inorder._sandbox.layer import Changes, Layer, Reading, Write
from inorder._sandbox.scratch import Session
from inorder._sandbox.trace import Trace

SECOND = 10**9
ORDER = "order:"
"""The resource that stands for all of this in a record."""
KEPT = "kept"
OVERTAKEN = "that cannot land as they are: an earlier call wrote after them"
_RECENT_SECONDS = 24 * 60 * 60
"""A time that a program chose may have come from the clock, if it is no older than this."""
_FORGETFUL = re.compile(
    r"/(?:usr/)?bin/(?:bash|dash|sh|test|\[|cp|mv|install|find|diff|make"
    r"|(?:[\w-]+-linux-gnu-)?(?:cc|c\+\+|gcc|g\+\+|as|ld|ld\.bfd|ld\.gold|strip)(?:-\d+)?)"
)
"""These compare times or copy them from file to file, and store none."""
_COARSE = re.compile(r"/(?:usr/)?bin/(?:dash|sh|make)")
"""Of those, these may compare whole seconds."""
_NEVER_STORED = re.compile(
    r"/__pycache__$|/(?:\.pytest_cache|pytest-cache-files-[^/]+)(?:/|$)"
    r"|/pytest-of-[^/]+(?:/pytest-current|/pytest-\d+/\.lock)?$"
)
"""Python and pytest look at these only to see that they are there."""
_TEST_SESSION = re.compile(r".*/pytest-of-[^/]+/(?:pytest|garbage)-[^/]+")
"""What a run makes in such a folder serves that run alone."""
_WORD = re.compile(r"[\w.+-]+")


@frozen
class Sighting:
    path: str
    is_directory: bool
    mtime: int
    remembered: bool
    """Whether the program may have stored or printed it."""
    coarse: bool


def sightings(trace: Trace) -> Iterator[Sighting]:
    for path, detail in trace.tagged("seen"):
        kind, mtime, program = detail.split(" ", 2)
        session = _TEST_SESSION.match(path)
        temporary = session and trace.paths.get(session[0]) == versions.ABSENT
        forgotten = temporary or _FORGETFUL.fullmatch(program) or _NEVER_STORED.search(path)
        coarse = kind != "d" and not temporary and bool(_COARSE.fullmatch(program))
        yield Sighting(path, kind == "d", int(mtime), not forgotten, coarse)


def crossing(trace: Trace, layer: Layer, fresh: range, folders: Mapping[str, int]) -> str | None:
    """A real file that looked newer to the run than a write that serial order puts after it."""
    for path, real in folders.items():  # the run may have seen an older copy
        if layer.created <= real < fresh.stop and (path in layer.stamped or path in trace.touched):
            return f"{path} changed during the run"
    seen = (each.mtime for each in sightings(trace))
    earliest = min((t for t in seen if t in fresh or t in layer.readings), default=None)
    if earliest is None:
        return None
    files = ((path, versions.mtime_of(version)) for path, version in trace.paths.items())
    for path, mtime in (*files, *folders.items()):
        if mtime and earliest <= mtime < fresh.stop and path not in layer.inherited:
            return f"{path} changed during the run"
    return None


def second_before(path: str, trace: Trace, layer: Layer, workspace: str) -> int | None:
    """The second of the file that the run found at a path, or of one that had been removed."""
    if (mtime := versions.mtime_of(trace.paths.get(path, versions.ABSENT))) is not None:
        return mtime // SECOND
    if path in layer.removed:
        return layer.removed[path]
    for folder in ancestors_of(path) if within(path, workspace) else ():
        with contextlib.suppress(OSError):  # a real removal leaves only its directory's time
            return os.lstat(folder).st_mtime_ns // SECOND
    return None


def named_in(command: str) -> Callable[[str], bool]:
    """A command that edits a file names it, and one that builds a file seldom does."""
    words = set(_WORD.findall(command))
    return lambda path: words.issuperset(_WORD.findall(os.path.basename(path)))


@frozen
class Unfinished:
    """The times of a run that is still going. It is advice. `of` raises OSError if a file goes."""

    knows_own: bool
    knows_inherited: bool
    compares: bool
    files: Mapping[str, int]
    """The mtime of each file that it has written in the workspace, or replaced anywhere.

    Any other may be temporary, and an empty one may be a lock.
    """

    @classmethod
    def of(cls, changes: Changes) -> "Unfinished":
        seen = list(sightings(changes.trace))
        known = {(each.is_directory, each.mtime) for each in seen if each.remembered}
        compares = any(each.coarse for each in seen)
        layer, found = changes.layer, changes.trace.paths
        own = {
            path: status
            for path, _, status in (layer.entries() if known or compares else ())
            if status.st_mtime_ns >= changes.fresh.start
            if within(path, changes.workspace)
            or versions.mtime_of(found.get(path, versions.ABSENT)) is not None
        }
        return cls(
            any((stat.S_ISDIR(s.st_mode), s.st_mtime_ns) in known for s in own.values()),
            any(mtime in layer.readings for _, mtime in known),
            compares,
            {p: s.st_mtime_ns for p, s in own.items() if s.st_size and not stat.S_ISDIR(s.st_mode)},
        )


@define(eq=False)
class Times:
    """What one finished run needs of the times."""

    own: list[Reading] = Factory(list)
    """Its own readings of the clock, in their order."""
    pinned: int | None = None
    """If it knows any of its own times, the moment after which nothing else may be written."""
    saw: dict[Reading, Sighting] = Factory(dict)
    """The ancestors' times that it knows."""
    files: list[tuple[Write, int | None]] = Factory(list)
    """Each file with a time of its own from the clock, or that it removed, and `second_before`."""
    edits: list[Write] = Factory(list)
    """Those of them in the workspace that may be the source of an earlier build."""
    compared: int | None = None
    """A second within which it compared an edit with what came before, to the second perhaps."""
    timed: bool = False
    shown: bool = False
    """Whether a descendant has been given its times."""

    @classmethod
    def of(cls, changes: Changes, command: str, timed: bool, lineage: "Lineage") -> "Times":
        trace, layer, fresh = changes.trace, changes.layer, changes.fresh
        inherited = set(layer.readings.values())
        own = {w.reading for w in changes.writes if w.reading and w.reading not in inherited}
        times = cls(sorted(own, key=lambda reading: reading.time), timed=timed)
        seen = list(sightings(trace)) if timed else []
        known = [each for each in seen if each.remembered]
        times.saw = {layer.readings[s.mtime]: s for s in known if s.mtime in layer.readings}
        # A new file's first time is its directory's too, and seeing one tells nothing of the other.
        values = {(each.is_directory, each.mtime) for each in known}
        chosen = {
            int(second)
            for second, program in trace.tagged("set")
            if timed and not _FORGETFUL.fullmatch(program)
            if int(second) > fresh.start // SECOND - _RECENT_SECONDS
        }
        for write in changes.writes:
            copied = write.reading in inherited
            is_set = not copied and write.mtime is not None and write.mtime // SECOND in chosen
            is_seen = write.reading in own and (write.action == "stamp", write.mtime) in values
            if is_set or is_seen:
                earliest = fresh.start if is_set else times.own[0].time
                times.pinned = min(earliest, times.pinned or earliest)
            unchanged = write.mtime == versions.mtime_of(trace.paths.get(write.path, "absent"))
            clocked = write.reading in own or (is_set and not unchanged)
            if write.action == "remove" or (clocked and write.status and not write.is_directory):
                before = second_before(write.path, trace, layer, changes.workspace)
                times.files.append((write, before))
        is_named = named_in(command)
        inside = [(w, s) for w, s in times.files if w.status and within(w.path, changes.workspace)]
        named = {write.path: before for write, before in inside if is_named(write.path)}
        # Waiting costs a run that is pinned a new start, and any other only new times.
        times.edits = [w for w, _ in inside if times.pinned is None or w.path in named]
        for each in (each for each in seen if each.coarse):
            second = each.mtime // SECOND
            if each.mtime in layer.readings:
                times.compared = times.compared or lineage.too_soon
            elif each.path in named and second in (named[each.path], lineage.built // SECOND):
                times.compared = second
        return times

    @property
    def needs_keeping(self) -> bool:
        return self.pinned is not None or bool(self.saw)

    @property
    def earliest(self) -> int | None:
        return self.pinned or (self.own[0].time if self.own else None)

    @property
    def latest(self) -> int:
        return self.own[-1].time if self.own else 0

    @property
    def built(self) -> int:
        """The programs of an exact run compare no whole seconds."""
        return self.latest if self.timed else 0

    def renew(self, session: Session) -> None:
        if self.pinned is None and self.own:
            for reading, now in zip(self.own, session.stamps(len(self.own)), strict=True):
                reading.time = now

    def too_soon(self, seconds: Mapping[str, int | None], built: int) -> tuple[str, int] | None:
        """A file in the second of the one before, or an edit in that of the build at `built`.

        `seconds` has newer word of some of the files before.
        """
        replacing = ((write, seconds.get(write.path, before)) for write, before in self.files)
        for write, before in (*replacing, *((write, built // SECOND) for write in self.edits)):
            if write.time is not None and write.time // SECOND == before:
                return write.path, before
        return None

    def moved(self) -> str | None:
        return next((s.path for reading, s in self.saw.items() if reading.time != s.mtime), None)


@define
class Lineage:
    """The ancestors' times, as a new run is about to be given them."""

    built: int = 0
    """When the last of them, or an earlier call, may have built something."""
    too_soon: int | None = None
    """A second in which one of them wrote too soon."""
    seconds: dict[str, int | None] = Factory(dict)
    """Of the latest file that they had or removed at each path."""

    @classmethod
    def arrange(cls, ancestors: Sequence[Times], session: Session, mend: bool) -> "Lineage":
        """Times are renewed when they are first shown, and then only if they cannot be kept."""
        lineage, floor = cls(session.latest_build), session.latest_write
        for times in ancestors:
            overtaken = times.earliest is not None and times.earliest <= floor
            is_to_mend = mend and times.too_soon(lineage.seconds, lineage.built)
            if not times.shown or overtaken or is_to_mend:
                times.renew(session)
            times.shown = True
            if clash := times.too_soon(lineage.seconds, lineage.built):
                lineage.too_soon = clash[1]
            floor, lineage.built = max(floor, times.latest), max(lineage.built, times.built)
            for write, before in times.files:
                before = lineage.seconds.get(write.path, before)
                lineage.seconds[write.path] = before if write.time is None else write.time // SECOND
        return lineage


@frozen
class Landing:
    """The circumstances in which a run's times would land."""

    workspace: str
    session: Session
    unordered: Collection[str]
    """inorder's own files, whose times no tool compares."""
    due: int
    """When its call's turn came."""

    def obstacle(self, times: Times, seconds: float) -> str | None:
        """Why they cannot land as they are. Finding out may take this much CPU time."""
        if (earliest := times.earliest) is None:
            return None
        if earliest <= self.session.latest_write:
            return "an earlier call wrote after them"
        present = {
            write.path: mtime // SECOND
            for write, _ in times.files
            if (mtime := versions.mtime_of(versions.of_path(write.path))) is not None
        }
        clash = times.too_soon(present, self.session.latest_build)
        if clash and clash[1] < self.due // SECOND:
            return f"{clash[0]} would seem no newer than what came before it"
        return self._later_write(earliest, time.thread_time() + seconds)

    def _later_write(self, earliest: int, deadline: float) -> str | None:
        """Outsiders are not traced, so only the files themselves can tell."""
        pending = [self.workspace]
        while pending:
            if time.thread_time() > deadline:
                return "the workspace is too large to search for later writes"
            folder = pending.pop()
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                if earliest <= os.lstat(folder).st_mtime_ns <= time.time_ns():
                    return f"{folder} changed after them"
                for entry in entries:
                    if entry.name == ".git":  # which even `git status` writes to
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    elif earliest <= _mtime(entry) <= time.time_ns():  # noqa: SIM102
                        if entry.path not in self.unordered:
                            return f"{entry.path} was written after them"
        return None


def _mtime(entry: os.DirEntry[str]) -> int:
    try:
        return entry.stat(follow_symlinks=False).st_mtime_ns
    except OSError:
        return time.time_ns()  # it has just been removed
