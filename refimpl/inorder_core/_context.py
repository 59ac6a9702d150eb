"""How a tool reaches state, outside resources and the clock, and how it does so in a real run."""

import abc
from collections.abc import Callable
from typing import Any

from inorder_core._plain import NotPlain, private_copy
from inorder_core._store import ABSENT
from inorder_core._world import World


class Stopped(BaseException):
    """Ends a run that must not go on. Catching it does not save the run."""


class Context(abc.ABC):
    """A tool's view of the world. It behaves the same in an early run as in a real one.

    Values are copied on their way in and out, so changing one in place writes nothing.
    """

    def read(self, resource: str, default: Any = ABSENT) -> Any:
        """A resource's value. If it is absent: `default`, or without one a KeyError."""
        value = self._get(_name(resource))
        if value is not ABSENT:
            return value
        if default is ABSENT:
            raise KeyError(resource)
        return default

    def exists(self, resource: str) -> bool:
        return self._get(_name(resource)) is not ABSENT

    def list(self, folder: str = "") -> list[str]:
        """The sorted names of the resources `folder/x`, or by default of those with no slash."""
        return sorted(self._names(_name(folder).rstrip("/")))

    def write(self, resource: str, value: Any) -> None:
        self._put(_name(resource), value)

    def delete(self, resource: str) -> None:
        """Remove a resource, if it exists."""
        self._put(_name(resource), ABSENT)

    @abc.abstractmethod
    def fetch(self, name: str) -> Any:
        """The value of an outside resource."""

    @abc.abstractmethod
    def now(self) -> float:
        """The clock's reading. It makes the run timed."""

    @abc.abstractmethod
    def irreversible(self, what: str) -> None:
        """Call this before an effect that cannot be undone. It returns only in a real run."""

    @abc.abstractmethod
    def _get(self, resource: str) -> Any: ...

    @abc.abstractmethod
    def _names(self, folder: str) -> set[str]: ...

    @abc.abstractmethod
    def _put(self, resource: str, value: Any) -> None: ...


def _name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a resource's name must be a string, not {type(name).__name__}")
    return str.__str__(name)


def read_outside(world: World, name: str) -> tuple[Any, str]:
    if name not in world.outside:
        raise LookupError(f"no outside resource is named {name!r}")
    read = world.outside[name].read
    if read is None:
        raise LookupError(f"the outside resource {name!r} has only a probe, and no `read`")
    return read()


class DirectContext(Context):
    """A real run's context. `intend` is asked before each effect, and says whether to go on."""

    def __init__(self, world: World, intend: Callable[[], bool]) -> None:
        self._world = world
        self._intend = intend
        self._closed = False

    def _close(self) -> None:
        """Let no further effect through: the call has been stopped or answered."""
        self._closed = True

    def fetch(self, name: str) -> Any:
        return _copy_if_plain(read_outside(self._world, name)[0])

    def now(self) -> float:
        return self._world.clock()

    def irreversible(self, what: str) -> None:
        if self._closed or not self._intend():
            raise Stopped(f"{what}: the call has ended")

    def _get(self, resource: str) -> Any:
        return _copy_if_plain(self._world.store.read(resource)[0])

    def _names(self, folder: str) -> set[str]:
        return set(self._world.store.list(folder)[0])

    def _put(self, resource: str, value: Any) -> None:
        self.irreversible(resource)
        self._world.store.write(resource, _copy_if_plain(value), None)


def _copy_if_plain(value: Any) -> Any:
    try:
        return private_copy(value, set_order=False)
    except NotPlain:
        return value
