"""Which of a run's names are hard links, and to what. `helper/links.c` explains stand-ins."""

import itertools
import os
from collections.abc import Container, Iterator

from attrs import frozen

from inorder._sandbox import versions
from inorder._sandbox.trace import Trace

_NO_REAL_DEVICE = 1 << 20
_serials = itertools.count()


@frozen
class Twins:
    """The inode that several names will share once they have landed."""

    device: int
    """For an inode that no real name has yet, a number that no other inode is given."""
    inode: int
    links: int


def _new_device() -> int:
    return os.makedev(_NO_REAL_DEVICE, next(_serials) % (1 << 31))


class Groups:
    def __init__(self, trace: Trace, single: Container[str]) -> None:
        """`single` holds the inherited names that were no hard links, so have no inode yet."""
        self._before = trace.paths
        self._origins = {int(inode): origin for origin, inode in trace.tagged("stand-in")}
        self._old: dict[str, Twins] = {}
        self._new: dict[int, Twins] = {}
        for origin, links in trace.tagged("group"):
            device, inode = versions.identity_of(trace.paths[origin]) or (0, 0)
            device = _new_device() if origin in single else device
            self._old[origin] = Twins(device, inode, int(links))

    def origin_of(self, upper: os.stat_result) -> str | None:
        """If this is a stand-in: a name that the real inode had when the run began."""
        return self._origins.get(upper.st_ino)

    def of_origin(self, origin: str) -> Twins:
        return self._old[origin]

    def of_own_file(self, upper: os.stat_result) -> Twins | None:
        if upper.st_nlink > 1 and upper.st_ino not in self._new:
            self._new[upper.st_ino] = Twins(_new_device(), upper.st_ino, upper.st_nlink)
        return self._new.get(upper.st_ino)

    def first_names(self) -> Iterator[tuple[str, str]]:
        """Each name that the run saw of an inode whose names it changed, with the origin."""
        origins = {versions.identity_of(self._before[origin]): origin for origin in self._old}
        for path, version in self._before.items() if origins else ():
            if origin := origins.get(versions.identity_of(version)):
                yield path, origin
