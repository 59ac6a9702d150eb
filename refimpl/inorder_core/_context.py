"""How a tool reaches state, outside resources and the clock, and how it does so in a real run."""

import abc
import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from inorder_core._checked import CheckedStore
from inorder_core._machine.state import Effect
from inorder_core._outside import Outside
from inorder_core._plain import NotPlain, private_copy
from inorder_core._store import ABSENT
from inorder_core._tool import Tool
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
        """Whether a resource exists."""
        return self._get(_name(resource)) is not ABSENT

    def list(self, folder: str = "") -> list[str]:
        """The sorted names of the resources `folder/x`, or by default of those with no slash."""
        return sorted(self._names(_name(folder).rstrip("/")))

    def write(self, resource: str, value: Any) -> None:
        """Create or replace a resource."""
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


def read_outside(outside: Outside | None, name: str) -> tuple[Any, str]:
    if outside is None:
        raise LookupError(f"no outside resource is named {name!r}")
    if outside.read is None:
        raise LookupError(f"the outside resource {name!r} has only a probe, and no `read`")
    return outside.read()


class DirectContext(Context):
    """A real run's context. `intend` is asked before each effect, and says whether to go on.

    If the store has transactions, the tool's accesses share one. It is committed before anything
    outside the store could look for its writes.
    """

    def __init__(self, world: World, intend: Callable[[], bool], tool: Tool | None = None) -> None:
        self._world = world
        self._intend = intend
        self._closed = False
        self._transacts = world._store.has_transactions and _is_contained(tool, world)
        self._locks = tool is not None and Effect.BUFFERED in tool.effect
        self._lock = threading.RLock() if self._transacts else contextlib.nullcontext()
        self._transaction = contextlib.ExitStack()
        self._inside: CheckedStore | None = None
        self._wrote = self._refused = self._stopped = False

    def _close(self) -> None:
        """Let no further effect through: the call has been stopped or answered."""
        self._closed = True

    def _finish(self, error: BaseException | None) -> None:
        """A tool's own error undoes nothing, with any store. One that the store caused does."""
        self._close()
        with self._lock:
            self._transacts = False
            interrupted = self._stopped or not isinstance(error, Exception | None)
            if interrupted or (self._refused and error is not None):
                undo = Stopped("the call has failed")
                with contextlib.suppress(Stopped, Exception):  # The call has its error already.
                    self._transaction.__exit__(Stopped, undo, None)
            self._commit()

    def fetch(self, name: str) -> Any:
        if self._wrote:
            self._commit()
        return _copy_if_plain(read_outside(self._world._outside(name), name)[0])

    def now(self) -> float:
        return self._world._clock()

    def irreversible(self, what: str) -> None:
        self._ask(what)
        self._commit()

    def _get(self, resource: str) -> Any:
        with self._store() as store:
            return _copy_if_plain(store.read(resource)[0])

    def _names(self, folder: str) -> set[str]:
        with self._store() as store:
            return set(store.list(folder)[0])

    def _put(self, resource: str, value: Any) -> None:
        self._ask(resource)
        if not self._locks:  # It did not say that it writes, so it has only been reading.
            self._commit()
            self._locks = True
        with self._store() as store:
            self._wrote = True
            store.write(resource, _copy_if_plain(value), None)

    def _ask(self, what: str) -> None:
        if self._closed or not self._intend():
            self._stopped = True
            raise Stopped(f"{what}: the call has ended")

    @contextlib.contextmanager
    def _store(self) -> Iterator[CheckedStore]:
        with self._lock:
            if self._transacts and self._inside is None:
                begin = self._world._store.transaction(write=self._locks)
                self._inside = self._transaction.enter_context(begin)
            try:
                yield self._inside or self._world._store
            except Exception:
                self._refused = True
                raise

    def _commit(self) -> None:
        with self._lock:
            self._inside, self._wrote, self._refused = None, False, False
            self._transaction.close()


def _is_contained(tool: Tool | None, world: World) -> bool:
    """Whether it leaves the store to its context, so that nothing misses its uncommitted writes."""
    if tool is None or Effect.OPAQUE in tool.effect or any(map(world._is_outside, tool.needs)):
        return False
    return Effect.BUFFERED in tool.effect or Effect.IRREVERSIBLE not in tool.effect


def _copy_if_plain(value: Any) -> Any:
    try:
        return private_copy(value, set_order=False)
    except NotPlain:
        return value
