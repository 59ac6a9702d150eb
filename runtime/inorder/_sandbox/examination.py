"""What `inorder doctor COMMAND` finds. It surveys the command in the sandbox, and lands nothing."""

import os
import time
from collections import Counter
from collections.abc import Iterable

from attrs import frozen

from inorder._sandbox import versions
from inorder._sandbox.box import Sandbox
from inorder._sandbox.cures import cure_for
from inorder._sandbox.evidence import Limits, Read, Record
from inorder._sandbox.files import within
from inorder._sandbox.machine import INTERFACES
from inorder._sandbox.timing import ORDER


@frozen
class Obstacle:
    text: str
    cure: str


@frozen
class Examination:
    record: Record
    obstacles: tuple[Obstacle, ...]
    validation_seconds: float

    @property
    def ended(self) -> bool:
        """Whether the run got to its end, so that its reads and writes are known."""
        return bool(self.record.reads)

    @property
    def read(self) -> list[str]:
        """The paths that it looked at and found."""
        files = (read for read in self.record.reads if read.resource.startswith("file:"))
        return [_subject(read.resource) for read in files if versions.exists(read.version)]

    @property
    def written(self) -> list[str]:
        return [_subject(each) for each in self.record.writes if each.startswith("file:")]

    def subjects(self, *kinds: str) -> list[str]:
        resources = (read.resource for read in self.record.reads)
        return list(dict.fromkeys(_subject(each) for each in resources if each.startswith(kinds)))

    @property
    def absences(self) -> int:
        return sum(read.version == versions.ABSENT for read in self.record.reads)


def _subject(resource: str) -> str:
    return resource.partition(":")[2]


def examine(command: str, workspace: str, limits: Limits | None = None) -> Examination:
    umask = os.umask(0o077)
    os.umask(umask)
    with Sandbox(workspace, limits=limits) as box:
        run = box.launch(
            command, cwd=".", env=os.environ, umask=umask, name=0, background=False, survey=True
        )
        record, started = run.record, time.perf_counter()
        validation = box.validate(run)
        seconds = time.perf_counter() - started
    obstacles = [Obstacle(reason, cure_for(reason)) for reason in dict.fromkeys(record.reasons)]
    obstacles += [
        Obstacle(_stale(read, now), cure_for(read.resource))
        for read, now in zip(record.reads, validation.versions, strict=True)
        if now != read.version
    ]
    return Examination(record, tuple(obstacles), seconds)


def _stale(read: Read, now: str) -> str:
    if read.version == versions.FREE:
        return f"{_subject(read.resource)} is {now}"
    if read.resource == ORDER:
        return f"the times that it saw cannot be kept: {now}"
    what = "" if read.resource.startswith(("file:", "fact:")) else "the folder "
    subject = "the interfaces" if read.resource == INTERFACES else what + _subject(read.resource)
    return f"{subject} had changed by the end of the run"


def by_place(paths: Iterable[str], workspace: str) -> list[tuple[str, int]]:
    """How many of the paths lie in each top folder, of the workspace or of the machine."""

    def place(path: str) -> str:
        if within(path, workspace):
            top, below, _ = os.path.relpath(path, workspace).partition("/")
            return f"./{top}{below}" if below else "./"
        return "/".join(path.split("/")[:-1][:4]) + "/"

    return Counter(map(place, paths)).most_common()
