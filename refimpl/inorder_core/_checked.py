"""A user's store, watched for the mistakes that would otherwise give a wrong answer in silence."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

from inorder_core._plain import same
from inorder_core._store import ABSENT, BrokenStore, MemoryStore, Store

_PROBE = "inorder-probe"


class CheckedStore:
    """Once the store has broken a rule, `fault` says which, and nothing more is asked of it."""

    def __init__(self, store: Store, parent: "CheckedStore | None" = None) -> None:
        if isinstance(store, type):
            raise BrokenStore(f"the store is a class: pass an instance, as {store.__name__}()")
        for method in ("read", "version", "write"):
            if not callable(getattr(store, method, None)):
                raise BrokenStore(f"a {type(store).__name__} is no store: it has no `{method}`")
        self._store: Any = store
        self._root: CheckedStore = parent or self
        self._gives_versions = False
        self.fault: BrokenStore | None = None
        self.in_memory = type(store) is MemoryStore
        """Whether it answers at once, and gives back exactly what it was given."""
        self.has_transactions = parent is None and _offers(store, "transaction", write=True)
        self.is_atomic = self.has_transactions or (
            parent is None and _offers(store, "write_all", {}, {})
        )
        self.never_reissues: bool = getattr(store, "_never_reissues_versions", False) is True
        self.may_refuse_unseen = not (
            self.has_transactions or getattr(store.write, "__func__", None) is MemoryStore.write
        )
        """Whether it may raise at a write, even one that `can_write` let pass."""

    def read(self, resource: str, /) -> tuple[Any, str]:
        value, version = self._pair("read", resource, "the value")
        return value, self._version("read", resource, version)

    def version(self, resource: str, /) -> str:
        return self._version("version", resource, self._open().version(resource))

    def list(self, folder: str, /) -> tuple[Sequence[str], str]:
        names, version = self._pair("list", folder, "the names")
        return names, self._version("list", folder, version)

    def can_write(self, resource: str, value: Any, /) -> bool:
        can_write = getattr(self._open(), "can_write", None)
        return can_write is None or bool(can_write(resource, value))

    def write(self, resource: str, value: Any, expected: str | None, /) -> str | None:
        version = self._open().write(resource, value, expected)
        if version is None and expected is not None:
            return None
        return self._installed("write", resource, version)

    def swap(self, values: Mapping[str, Any], expected: Mapping[str, str]) -> dict[str, str] | None:
        """One compare-and-swap: by `write_all` if there is one, and else of a single value."""
        if (versions := self._swap(values, expected)) is None:
            self._check_refusal(values)
        return versions

    @contextlib.contextmanager
    def transaction(self, *, write: bool) -> Iterator["CheckedStore"]:
        raised = None
        with self._open().transaction(write=write) as inside:
            try:
                yield CheckedStore(self._store if inside is None else inside, self._root)
            except BaseException as error:
                raised = error
                raise
        if raised is not None:  # It was rolled back and swallowed, which must not pass for success.
            raise raised

    def reject(self, why: str) -> NoReturn:
        self._root.fault = BrokenStore(
            f"{type(self._store).__name__} is a broken store: {why}."
            " Test it with inorder_core.testing.check_store"
        )
        raise self._root.fault

    def _open(self) -> Any:
        if self._root.fault is not None:
            raise self._root.fault
        return self._store

    def _swap(
        self, values: Mapping[str, Any], expected: Mapping[str, str]
    ) -> dict[str, str] | None:
        if not self.is_atomic:
            ((resource, value),) = values.items()
            version = self.write(resource, value, expected[resource])
            return None if version is None else {resource: version}
        versions = self._open().write_all(dict(values), dict(expected))
        if versions is None:
            return None
        if not isinstance(versions, Mapping):
            self.reject(f"`write_all` returned {versions!r:.60}, and not a version for each name")
        return {name: self._installed("write_all", name, versions.get(name)) for name in values}

    def _check_refusal(self, values: Mapping[str, Any]) -> None:
        """None means that nothing was written, or that the store forgot to return a version.

        To believe the wrong one is to make the write twice. If the store shows the very values, a
        write that changes nothing tells an outsider's equal write from such a store.
        """
        if self._gives_versions:
            return
        shown = {name: self.read(name) for name in values}
        if not all(_alike(shown[name][0], value) for name, value in values.items()):
            return
        for name in (_PROBE, next(iter(values))):
            try:
                answered = any(self._rewrite(name) for _ in range(3))  # An outsider may be busy.
            except BrokenStore:
                raise
            except Exception:
                if name == _PROBE:  # Not every store takes any name.
                    continue
                raise
            if not answered:
                method = "write_all" if self.is_atomic else "write"
                self.reject(f"`{method}` returned None, though the expected version was current")
            return

    def _rewrite(self, name: str) -> bool:
        value, version = self.read(name)
        return self._swap({name: value}, {name: version}) is not None

    def _pair(self, method: str, name: str, first: str) -> tuple[Any, Any]:
        found = getattr(self._open(), method)(name)
        if not isinstance(found, tuple | list) or len(found) != 2:
            self.reject(f"`{method}({name!r})` must return {first} and a version, as a pair")
        return found[0], found[1]

    def _version(self, method: str, name: str, version: object) -> str:
        if not isinstance(version, str) or not version:
            self.reject(
                f"`{method}` gave {version!r:.60} as the version of {name!r}, and a version must be"
                " a non-empty string"
            )
        return version

    def _installed(self, method: str, name: str, version: object) -> str:
        checked = self._version(method, name, str(version) if type(version) is int else version)
        self._gives_versions = True
        return checked


def _offers(store: object, method: str, *args: object, **kwargs: object) -> bool:
    """A method that has the name, but takes other arguments, is the store's own business."""
    try:
        inspect.signature(getattr(store, method)).bind(*args, **kwargs)
    except (AttributeError, TypeError):
        return False
    except (ValueError, NameError):  # It has no signature, or an annotation that cannot be read.
        pass
    return True


def _alike(shown: Any, written: Any) -> bool:
    """Equal, or as near as a store that converts its values would come."""
    with contextlib.suppress(Exception):
        return same(shown, written) or bool(shown == written) or str(shown) == str(written)
    return shown is not ABSENT
