"""Making the writes that the controller names, and telling it what became of each."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from inorder_core._checked import CheckedStore
from inorder_core._journal import Write
from inorder_core._machine import events as ev
from inorder_core._observation import Observation, causes
from inorder_core._plain import private_copy, same
from inorder_core._recording import Access, Got, Listed, Put
from inorder_core._store import BrokenStore
from inorder_core._world import listing_token

_NO_REPLY = re.compile(
    r"time.?out|timed.?out|deadline|connection|disconnect|broken.?pipe|incomplete.?read|EOFError",
    re.IGNORECASE,
)


def _may_land_later(error: BaseException) -> bool:
    """Whether the request may still be on its way, whatever the store shows now.

    Client libraries have classes of their own for a lost reply, so this goes by the words.
    """
    chain = causes(error)
    if any(isinstance(each, ConnectionRefusedError) for each in chain) and not any(
        isinstance(each, TimeoutError | ConnectionResetError) for each in chain
    ):
        return False  # It was never sent.
    words = [cls.__name__ for each in chain for cls in type(each).__mro__]
    words += [arg for each in chain for arg in each.args if isinstance(arg, str)]
    return any(map(_NO_REPLY.search, words))


class _Abandoned(Exception):
    """Rolls a transaction back. Without a reason, the resource has changed."""

    def __init__(self, resource: str, reason: str = "") -> None:
        self.resource, self.reason = resource, reason


@attrs.define(eq=False)
class Promotion:
    """One call's writes on their way into the store: all at once if it can, or one by one."""

    store: CheckedStore
    writes: Mapping[str, Write]
    atomic: bool
    mark: Callable[[Sequence[str], Mapping[str, str]], None]
    """Tells the journal what has landed, and what a commit is about to install."""
    reads: Mapping[str, str] = attrs.Factory(dict)
    """The validated versions, which an atomic promotion checks once more."""
    seen: Mapping[str, Any] = attrs.Factory(dict)
    """What the run read of each resource, before any write of its own."""
    read_back: frozenset[str] = frozenset()
    """The resources that it read after writing them."""
    trail: Sequence[Access] = ()
    """Its accesses in order, for a transaction to repeat."""

    landed: list[str] = attrs.field(init=False, factory=list)
    at: str = attrs.field(init=False, default="")
    """The resource that was being dealt with last."""
    error: BaseException | None = attrs.field(init=False, default=None)
    """What the store raised, if it did."""
    objection: str = attrs.field(init=False, default="")
    """Why it was rolled back, if the store neither raised nor had changed."""
    _next: int = attrs.field(init=False, default=0)
    _names: list[str] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self._names = list(self.writes)

    def step(self, call: int) -> ev.Installed | ev.Clash | ev.Failed:
        """Make the next write, or all. An interrupt is kept in `error`, like any other failure."""
        names = self._names if self.atomic else [self._names[self._next]]
        self._next += len(names)
        self.at, committing = names[0], not self._transacts
        versions: Mapping[str, str] | None
        try:
            if self._transacts:
                with self.store.transaction(write=True) as inside:
                    versions = self._repeat(inside)
                    if self.store.never_reissues:  # A counter would give them to the next writer.
                        self.mark((), versions)
                    committing = True
            else:
                versions = self._swap(names)
        except _Abandoned as abandoned:
            self.at, self.objection = abandoned.resource, abandoned.reason
            return ev.Failed(call, "") if abandoned.reason else ev.Clash(call)
        except BaseException as error:
            self.error = error
            in_doubt = committing and (_may_land_later(error) or not self._untouched(names))
            ordinary = isinstance(error, Exception) and self.store.fault is None
            token = Observation(error=error).token
            return ev.Failed(call, token, in_doubt, resumable=ordinary and not self.atomic)
        if versions is None:
            return ev.Clash(call)
        self.landed += names
        self.mark(names, {})
        return ev.Installed(call, tuple(versions[name] for name in names))

    @property
    def _transacts(self) -> bool:
        return self.atomic and self.store.has_transactions

    def _swap(self, names: Sequence[str]) -> Mapping[str, str] | None:
        # A child may still read a buffered value, so the store gets a copy of its own.
        values = {name: private_copy(self.writes[name].value) for name in names}
        expected = {name: self.writes[name].before for name in names}
        if self.atomic:
            expected = {**self.reads, **expected}
        versions = self.store.swap(values, expected)
        if versions is None and self.atomic:
            self.at = self._changed(self.store, expected) or self.at
        for name, version in (versions or {}).items():
            self._check_write(name, version)
        return versions

    def _check_write(self, name: str, version: str) -> None:
        write = self.writes[name]
        if version == write.before and not same(self.seen.get(name, write.value), write.value):
            self.store.reject(f"{name!r} has the same version, {version!r}, after a write")
        if name in self.read_back and not self.store.in_memory:
            try:
                value, current = self.store.read(name)
            except BrokenStore:
                raise
            except Exception:
                return  # The write has landed all the same.
            if current == version and not same(value, write.value):
                self.store.reject(
                    f"it gives back {value!r:.40} for the {write.value!r:.40} written to {name!r}."
                    " Have its `can_write` refuse what it would convert"
                )

    def _repeat(self, inside: CheckedStore) -> dict[str, str]:
        """Make every access again, so that the store's constraints and triggers meet each one."""
        befores = {name: write.before for name, write in self.writes.items()}
        if changed := self._changed(inside, {**self.reads, **befores}):
            raise _Abandoned(changed)
        versions: dict[str, str] = {}
        for access in self.trail or [Put(name, w.value) for name, w in self.writes.items()]:
            self.at = name = access.resource
            match access:
                case Put(_, value):
                    version = inside.write(name, private_copy(value), None)
                    assert version is not None
                    versions[name] = version
                case Got(_, value) if versions and not same(inside.read(name)[0], value):
                    raise _Abandoned(name, f"the store would not give back `{name}` as it was read")
                case Listed(_, token) if listing_token(inside.list(name)[0]) != token:
                    why = f"its writes would change the listing of `{name}` in another way"
                    raise _Abandoned(name or "/", why if versions else "")
        return versions

    def _changed(self, store: CheckedStore, expected: Mapping[str, str]) -> str | None:
        return next((name for name, v in expected.items() if store.version(name) != v), None)

    def _untouched(self, names: Sequence[str]) -> bool:
        """Whether it is certain that a swap which raised did nothing. It was all or none."""
        try:
            return any(self.store.version(name) == self.writes[name].before for name in names)
        except Exception:
            return False
