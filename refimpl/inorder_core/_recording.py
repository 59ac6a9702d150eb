"""An early run of a Python tool: its reads are recorded, and its writes are buffered."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from inorder_core._context import Context, Stopped, read_outside
from inorder_core._machine.checks import CLOCK
from inorder_core._machine.state import Effect, Kind, Read, Record
from inorder_core._observation import Observation
from inorder_core._outside import Outside, checked_version
from inorder_core._plain import NotPlain, private_copy
from inorder_core._result import raised_at
from inorder_core._store import ABSENT, folder_of
from inorder_core._tool import Tool
from inorder_core._world import World, listing_token

Layer = tuple[int, Mapping[str, Any]]
"""An ancestor's identifier, and its buffered writes."""

MAX_REPEATS = 100_000
"""How many accesses a run may repeat, where each has to be kept for the store's transaction."""


class Got(NamedTuple):
    resource: str
    value: Any


class Listed(NamedTuple):
    resource: str
    token: str


class Put(NamedTuple):
    resource: str
    value: Any


Access = Got | Listed | Put


class RecordingContext(Context):
    """A candidate's context.

    `layers` lie bottom first. `escalate` reports each new effect before it happens, and says
    whether the candidate is still live. `storable` says whether a value can be journalled.
    """

    def __init__(
        self,
        world: World,
        layers: Sequence[Layer],
        escalate: Callable[[Effect, str], bool],
        storable: Callable[[Any], bool] = lambda value: True,
    ) -> None:
        self._world = world
        self._layers = layers
        self._escalate = escalate
        self._storable = storable
        self._started = world.stamp()
        self._effects: set[Effect] = set()
        self._reads: list[Read] = []
        self._values: dict[str, Any] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._writes: dict[str, Any] = {}
        self._fetched: dict[str, Any] = {}
        self._gap = ""  # Why the record is incomplete, if an access failed.
        self._read_back: set[str] = set()
        self._trail: list[Access] = []  # Kept only for a store with transactions.
        self._since_write: set[tuple[type, str]] = set()
        self._stranded: list[str] = []
        self._unseen = ""  # What the tool reads by itself, at moments that nothing records.
        self._complete = True
        self._closed = False

    def _close(self) -> None:
        self._closed = True

    def _depend(self, tool: Tool) -> None:
        """Take the versions of what the tool declares that it needs, before it starts."""
        if Effect.OPAQUE in tool.effect:
            self._unseen = "its own I/O"
        for name in sorted(tool.needs):
            self._reads.append(Read(name, self._world.loaded_version(name), kind=Kind.LOADED))
            with self._evidence(name):
                outside = self._world._outside(name)
            if outside is not None:
                self._enter_outside(outside, name)
                self._unseen = name
                if outside.by_value:
                    self.irreversible(f"{name}, whose version cannot be taken with its value")
                with self._evidence(name):
                    version = outside._version()
                self._reads.append(Read(name, version, kind=Kind.OUTSIDE))
            elif not tool.takes_context and tool.effect & {Effect.READ, Effect.EXTERNAL}:
                self.irreversible(f"{name}, which has no probe")

    def _record(self, observation: Observation, *, ended: bool, intact: bool) -> Record:
        self._close()
        return Record(
            observation.token,
            tuple(self._reads),
            tuple(self._writes),
            tuple(self._stranded),
            self._complete,
            ended,
            intact,
            self._started,
            failed=observation.error is not None,
        )

    def fetch(self, name: str) -> Any:
        if self._writes:  # In a real run they have landed, and the service may be showing them.
            self.irreversible(f"{name} after a write, which it could not see in an early run")
        with self._evidence(name):
            outside = self._world._outside(name)
        outside = self._enter_outside(outside, name)
        with self._evidence(name):
            value, version = read_outside(outside, name)
            kind = Kind.VALUE if outside.by_value else Kind.OUTSIDE
            self._reads.append(Read(name, checked_version(version), kind=kind))
        self._fetched[name] = self._copy(name, value)
        return self._copy(name, value)

    def now(self) -> float:
        self._reach(Effect.TIMED, "the clock")
        with self._evidence(CLOCK):
            return self._world._now()

    def irreversible(self, what: str) -> NoReturn:
        if not self._closed:
            self._complete = False  # Another of the tool's threads may end the run before the word.
            self._close()
            self._escalate(Effect.IRREVERSIBLE, str(what))
        raise Stopped(what)

    def _get(self, resource: str) -> Any:
        self._reach(Effect.READ, resource)
        if resource in self._writes:
            self._read_back.add(resource)
            value = self._writes[resource]
        else:
            if resource not in self._values:
                self._values[resource] = self._look_below(resource)
            value = self._values[resource]
        self._follow(Got(resource, value))
        return self._copy(resource, value)

    def _look_below(self, resource: str) -> Any:
        for source, writes in reversed(self._layers):
            if resource in writes:
                self._reads.append(Read(resource, "", source, _kind(writes[resource])))
                return writes[resource]
        with self._evidence(resource, stored=True):
            value, version = self._world._store.read(resource)
            self._reads.append(Read(resource, version, kind=_kind(value)))
        return value

    def _names(self, folder: str) -> set[str]:
        self._reach(Effect.READ, folder)
        if folder not in self._listings:
            with self._evidence(folder or "/", stored=True):
                names = set(self._world._store.list(folder)[0])
            for _, writes in self._layers:
                names = overlay(names, folder, writes)
            self._listings[folder] = frozenset(names)
            self._reads.append(Read(folder, listing_token(names), kind=Kind.LISTING))
        names = overlay(set(self._listings[folder]), folder, self._writes)
        if self._world._store.has_transactions:
            self._follow(Listed(folder, listing_token(names)))
        return names

    def _put(self, resource: str, value: Any) -> None:
        if self._unseen:
            self.irreversible(f"a write to {resource}, which it might read back by {self._unseen}")
        self._reach(Effect.BUFFERED, resource)
        value = self._copy(resource, value)
        store = self._world._store
        # The store would never see the value that this one replaces, and might have refused it.
        hides_one = resource in self._writes and store.may_refuse_unseen
        with self._evidence(resource, stored=True):
            if hides_one or not self._storable(value) or not store.can_write(resource, value):
                self._stranded.append(resource)
        self._since_write.clear()
        self._follow(Put(resource, value))
        # Promotion follows the order of the last writes, so a marker written last still lands last.
        self._writes.pop(resource, None)
        self._writes[resource] = value

    def _follow(self, access: Access) -> None:
        key = type(access), access.resource
        if self._world._store.has_transactions and key not in self._since_write:
            if len(self._trail) - len(self._reads) - len(self._writes) > MAX_REPEATS:
                self.irreversible(f"the same resources over {MAX_REPEATS:,} times")
            self._since_write.add(key)
            self._trail.append(access)

    def _enter_outside(self, outside: Outside | None, name: str) -> Outside:
        if outside is None or not outside.early:
            self.irreversible(f"{name}, which may not be read early")
        self._reach(Effect.EXTERNAL, name)
        return outside

    def _reach(self, effect: Effect, resource: str) -> None:
        if not self._closed and effect not in self._effects:
            if not self._escalate(effect, resource):
                self._close()
            self._effects.add(effect)  # Only now, lest another of the tool's threads get ahead.
        if self._closed:
            raise Stopped(resource)

    def _copy(self, resource: str, value: Any) -> Any:
        try:
            return private_copy(value)
        except NotPlain as why:
            self.irreversible(f"{resource}, which cannot be kept private: {why}")

    @contextlib.contextmanager
    def _evidence(self, name: str, *, stored: bool = False) -> Iterator[None]:
        """An access that fails has no version, so nothing could show that it would fail again."""
        try:
            yield
        except BaseException as error:
            self._complete = False
            self._gap = raised_at(error, name) if stored else f"`{name}` failed, or gave no version"
            raise


def _kind(value: Any) -> Kind:
    return Kind.ABSENCE if value is ABSENT else Kind.CONTENT


def overlay(names: set[str], folder: str, writes: Mapping[str, Any]) -> set[str]:
    inside = {resource for resource in writes if folder_of(resource) == folder}
    return (names - inside) | {resource for resource in inside if writes[resource] is not ABSENT}
