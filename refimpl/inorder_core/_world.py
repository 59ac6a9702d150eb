"""All that a tool can reach through its context, and how to look at its versions again."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from inorder_core._checked import CheckedStore
from inorder_core._http import Http, Sites
from inorder_core._machine.state import Kind, Read
from inorder_core._outside import Outside, Resources, longest_match, member
from inorder_core._plain import fingerprint
from inorder_core._store import Store

NANOSECONDS = 1_000_000_000
"""How many units of `World.stamp` make a second."""


def listing_token(names: Iterable[str]) -> str:
    return fingerprint(sorted(names))


class World:
    """A store, outside resources and a clock. With `http`, every URL is an outside resource too."""

    def __init__(
        self,
        store: Store,
        outside: Resources | None = None,
        clock: Callable[[], float] = time.time,
        http: Iterable[Http | str] | None = None,
    ) -> None:
        self._store = CheckedStore(store)
        self._named = {} if outside is None else outside
        self._sites = None if http is None else Sites(http)
        self._clock = clock
        self._restarts: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._last_reading: float | None = None
        self._elapsed = 0

    def check(self) -> None:
        """Raise BrokenStore if the store has broken a rule. A tool may have caught that error."""
        if self._store.fault is not None:
            raise self._store.fault

    def _is_outside(self, name: str) -> bool:
        is_url = self._sites is not None and self._sites.outranks(None, name)
        return is_url or longest_match(self._named, name) is not None

    def _outside(self, name: str) -> Outside | None:
        key = longest_match(self._named, name)
        if key != name and self._sites is not None and self._sites.outranks(key, name):
            return self._sites.resource(name)
        return None if key is None else member(self._named, key, name)

    def stamp(self) -> int:
        """Nanoseconds for leases: how far the clock has moved so far, in either direction."""
        return self._read_clock()[1]

    def _now(self) -> float:
        """A candidate's reading. It counts towards stamps, even if the clock then steps back."""
        return self._read_clock()[0]

    def _read_clock(self) -> tuple[float, int]:
        with self._lock:
            reading = self._clock()
            if self._last_reading is not None:
                self._elapsed += math.ceil(abs(reading - self._last_reading) * NANOSECONDS)
            self._last_reading = reading
            return reading, self._elapsed

    def loaded_version(self, operand: str) -> str:
        """The version of something that tools make and need, such as a running server."""
        return str(self._restarts[operand])

    def remade(self, operands: Iterable[str]) -> None:
        """Note that a call which makes these operands has ended, however it did."""
        self._restarts.update(operands)

    def _probe(self, reads: Sequence[Read]) -> Iterator[str]:
        """The current version of each read, looked up only when it is asked for.

        A listing is compared by value, so that a child's survives its parent's promotion. It lies
        between two looks at the folder's version, the first before any other read is probed, which
        keeps Snapshot.
        """
        first_looks = {
            read.resource: self._store.list(read.resource)[1]
            for read in reads
            if read.kind is Kind.LISTING
        }
        for read in reads:
            if read.kind is Kind.LISTING:
                names, version = self._store.list(read.resource)
                yield listing_token(names) if version == first_looks[read.resource] else "unsteady"
            elif read.kind is Kind.LOADED:
                yield self.loaded_version(read.resource)
            elif read.kind in (Kind.OUTSIDE, Kind.VALUE):
                outside = self._outside(read.resource)
                yield "gone" if outside is None else outside._version()
            else:
                yield self._store.version(read.resource)
