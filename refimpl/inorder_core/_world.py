"""All that a tool can reach through its context, and how to look at its versions again."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from inorder_core._machine.state import Kind, Read
from inorder_core._plain import fingerprint
from inorder_core._store import Store

NANOSECONDS = 1_000_000_000


@attrs.frozen(kw_only=True)
class Outside:
    """A resource outside the store, such as a row or a URL. It needs `read`, `probe` or both."""

    read: Callable[[], tuple[Any, str]] | None = None
    """Gives the value, and a version taken before it or with it."""
    probe: Callable[[], str] | None = None
    """Gives the version alone."""
    early: bool = False
    """Whether a candidate may read it. The service sees such reads, even for wrong drafts."""
    by_value: bool = False
    """Whether a version can come back, as a content hash does. `read` must then take it with the
    value, and results carry `Caveat.BY_VALUE`."""

    def __attrs_post_init__(self) -> None:
        if self.read is None and (self.probe is None or self.by_value):
            raise ValueError("an outside resource needs `read`, or a `probe` that is not by value")

    def _version(self) -> str:
        if self.probe is not None:
            return checked_version(self.probe())
        assert self.read is not None
        return checked_version(self.read()[1])


def checked_version(version: object) -> str:
    """Refuse a missing version, which would otherwise equal every other missing one."""
    if not isinstance(version, str) or not version:
        raise TypeError(f"a version must be a non-empty string, not {version!r}")
    return version


def listing_token(names: Iterable[str]) -> str:
    return fingerprint(sorted(names))


class World:
    def __init__(
        self, store: Store, outside: Mapping[str, Outside], clock: Callable[[], float]
    ) -> None:
        self.store = store
        self.outside = outside
        self.clock = clock
        self._restarts: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._last_reading: float | None = None
        self._elapsed = 0

    def stamp(self) -> int:
        """Nanoseconds for leases: how far the clock has moved so far, in either direction."""
        return self._read_clock()[1]

    def now(self) -> float:
        """A candidate's reading. It counts towards stamps, even if the clock then steps back."""
        return self._read_clock()[0]

    def _read_clock(self) -> tuple[float, int]:
        with self._lock:
            reading = self.clock()
            if self._last_reading is not None:
                self._elapsed += math.ceil(abs(reading - self._last_reading) * NANOSECONDS)
            self._last_reading = reading
            return reading, self._elapsed

    def loaded_version(self, operand: str) -> str:
        return str(self._restarts[operand])

    def remade(self, operands: Iterable[str]) -> None:
        """Note that a call which makes these operands has ended, however it did."""
        self._restarts.update(operands)

    def probe(self, reads: Sequence[Read]) -> Iterator[str]:
        """The current version of each read, looked up only when it is asked for.

        A listing is compared by value, so that a child's survives its parent's promotion. It lies
        between two looks at the folder's version, the first before any other read is probed, which
        keeps Snapshot.
        """
        first_looks = {
            read.resource: checked_version(self.store.list(read.resource)[1])
            for read in reads
            if read.kind is Kind.LISTING
        }
        for read in reads:
            if read.kind is Kind.LISTING:
                names, version = self.store.list(read.resource)
                yield listing_token(names) if version == first_looks[read.resource] else "unsteady"
            elif read.kind is Kind.LOADED:
                yield self.loaded_version(read.resource)
            elif read.kind in (Kind.OUTSIDE, Kind.VALUE):
                yield self.outside[read.resource]._version()
            else:
                yield checked_version(self.store.version(read.resource))
