"""Test a store of your own against the rules on which every reuse rests."""

import concurrent.futures
import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from inorder_core._plain import private_copy, same
from inorder_core._store import ABSENT, Store, folder_of

__all__ = ["StoreCheckFailed", "check_store"]

_NAMES = ("a", "b", "f/a", "f/b", "f/g/a", "fa", "A", "F/a", "f_/a", "f%/a", "é ü")
_VALUES = (1, 2, 0, -1, 2**53 + 1, 105.0, 0.1, True, None, "", "105", "é\n", b"\xff")
_CONTAINERS: tuple[Any, ...] = ([1, [2]], (1, 2), {"b": 1, "a": None}, {1: "x"}, [], {})
_THREADS, _ROUNDS = 4, 40


class StoreCheckFailed(AssertionError):
    """A store broke a rule. `rule` names it."""

    def __init__(self, rule: str, detail: str) -> None:
        super().__init__(rule, detail)
        self.rule = rule

    def __str__(self) -> str:
        return "the store breaks the rule that {}: {}".format(*self.args)


def check_store(
    make_store: Callable[[], Store],
    *,
    names: Sequence[str] = _NAMES,
    values: Sequence[Any] = (*_VALUES, *_CONTAINERS),
    threads: bool | None = None,
) -> None:
    """Raise StoreCheckFailed at the first rule of `Store` that a store is seen to break.

    `make_store` is called for each rule. It gives a scratch store: `names` are deleted from it, and
    it is closed afterwards if it has `close`. The store must take the first two of `names` and of
    `values`, so pass your own if it is particular. It may refuse any other, by raising or through
    `can_write`.

    Races are tried if the store works from another thread, or as `threads` says. The
    production executor needs that. Passing shows no more than that these checks found nothing.
    """
    if not callable(make_store):
        raise TypeError("check_store takes a function that makes a store, not a store")
    if len(set(names[:2])) < 2 or len(values) < 2 or same(values[0], values[1]):
        raise ValueError("check_store needs at least two different names, and two values")
    for rule, check in _RULES.items():
        store = make_store()
        try:
            check(_Trial(store, names, values, threads))
        except StoreCheckFailed:
            raise
        except _Broken as broken:
            raise StoreCheckFailed(rule, str(broken)) from None
        except Exception as error:
            raise StoreCheckFailed(rule, f"it raised {error!r}") from error
        finally:
            getattr(store, "close", lambda: None)()


class _Broken(Exception):
    pass


class _Undo(Exception):
    pass


def _require(holds: object, detail: str) -> None:
    if not holds:
        raise _Broken(detail)


def _is_version(version: Any, source: str) -> str:
    if not isinstance(version, str) or not version:
        raise StoreCheckFailed("a version is a non-empty string", f"{source} gave {version!r}")
    return version


class _Trial:
    """One store, whose every answer is checked for its shape."""

    def __init__(
        self, store: Any, names: Sequence[str], values: Sequence[Any], threads: bool | None
    ) -> None:
        self.store, self.names, self.values, self.threads = store, names, values, threads
        self.a, self.b = names[:2]
        self.x, self.y = values[:2]
        for method in ("read", "version", "list", "write"):
            if not callable(getattr(store, method, None)):
                raise StoreCheckFailed("a store has four methods", f"it has no `{method}`")
        for name in names:
            with contextlib.suppress(Exception):  # A rule will say so, if it should not raise.
                if store.read(name)[0] is not ABSENT:
                    store.write(name, ABSENT, None)

    def pair(self, method: str, name: str) -> tuple[Any, str]:
        found = getattr(self.store, method)(name)
        if not isinstance(found, tuple | list) or len(found) != 2:
            raise StoreCheckFailed(f"`{method}` returns a pair", f"it gave {found!r:.80}")
        return found[0], _is_version(found[1], f"{method}({name!r})")

    def read(self, name: str) -> tuple[Any, str]:
        value, version = self.pair("read", name)
        if (alone := _is_version(self.store.version(name), f"version({name!r})")) != version:
            rule = "`read` and `version` agree until the next write"
            raise StoreCheckFailed(rule, f"{name!r} had {version!r}, and then {alone!r}")
        return value, version

    def write(self, name: str, value: Any, expected: str | None = None) -> str:
        version = self.store.write(name, private_copy(value), expected)
        if version != (now := self.read(name)[1]):
            rule = "`write` returns the version that it installed"
            raise StoreCheckFailed(rule, f"it returned {version!r}, and {name!r} is at {now!r}")
        return now

    def takes(self, name: str, value: Any) -> bool:
        """Write, unless the store refuses in one of the ways that it may."""
        required = name in (self.a, self.b) and (value is self.x or value is self.y)
        try:
            if not getattr(self.store, "can_write", lambda *_: True)(name, value):
                _require(not required, f"`can_write` refuses {value!r} for {name!r}")
                return False
            self.write(name, value)
        except (StoreCheckFailed, _Broken):
            raise
        except Exception as error:
            if required:
                error.add_note("Pass check_store the `names` and `values` that your store takes.")
                raise
            return False
        return True

    def works_in(self, pool: concurrent.futures.Executor) -> bool:
        if self.threads is None:
            return pool.submit(self.store.version, self.a).exception() is None
        return self.threads

    def holds(self, name: str, value: Any, when: str) -> None:
        found = self.read(name)[0]
        _require(same(found, value), f"{when}, {name!r} is {found!r}, and not {value!r}")


def _absence(t: _Trial) -> None:
    t.holds(t.a, ABSENT, "before any write")
    found = ABSENT
    with contextlib.suppress(Exception):  # It may take only certain names.
        found = t.store.read(f"{t.a}-never-written")[0]
    _require(found is ABSENT, f"a name that was never written is {found!r}")
    t.takes(t.a, t.x)
    t.write(t.a, ABSENT)
    t.holds(t.a, ABSENT, "after ABSENT is written")


def _values(t: _Trial) -> None:
    for value in t.values:
        before = t.read(t.a)[0]
        if t.takes(t.a, value):
            t.holds(t.a, value, "after a write that neither `can_write` nor `write` refused")
        else:
            t.holds(t.a, before, f"after {value!r} was refused")


def _fresh_versions(t: _Trial) -> None:
    seen = {t.read(t.a)[1]: "when it was first absent"}
    steps = [t.x, t.x, t.y, t.x, ABSENT, t.x, ABSENT, t.y] + [t.x, t.y] * 130
    for number, value in enumerate(steps, 1):
        version, now = t.write(t.a, value), f"after write {number}, of {value!r}"
        _require(version not in seen, f"{t.a!r} is at {version!r} {now}, as {seen.get(version)}")
        seen[version] = now
        if number == 5:  # A newest row's number may be given out again, once the row is gone.
            t.write(t.b, t.x)
            t.write(t.b, ABSENT)


def _compare_and_swap(t: _Trial) -> None:
    stale = [t.read(t.a)[1]]
    for value, other in ((t.x, t.y), (t.y, t.x), (ABSENT, t.x)):
        stale.append(t.write(t.a, value, stale[-1]))
        for expected in stale[:-1]:
            for refused in (other, value, ABSENT):
                answer = t.store.write(t.a, private_copy(refused), expected)
                _require(answer is None, f"it returned {answer!r}, with an outdated `expected`")
                t.holds(t.a, value, "after a write with an outdated `expected`")
                _require(t.read(t.a)[1] == stale[-1], "a refused write changed the version")


def _one_name(t: _Trial) -> None:
    for name in dict.fromkeys([*t.names, f"./{t.a}", f"{t.a}/", f"{t.a} "]):
        taken = []
        for other in t.names:
            with contextlib.suppress(Exception):
                taken += [other] if other != name and t.store.read(other)[0] is ABSENT else []
        if t.takes(name, t.x):
            for other in taken:
                t.holds(other, ABSENT, f"after a write to {name!r}")
            t.write(name, ABSENT)


def _listings(t: _Trial) -> None:
    folders = sorted({folder_of(name) for name in t.names})
    expected = {folder: set(t.pair("list", folder)[0]) - set(t.names) for folder in folders}
    seen = {folder: {t.pair("list", folder)[1]} for folder in folders}
    for value in (t.x, ABSENT) * 2:
        for name in t.names:
            folder = folder_of(name)
            if value is ABSENT and name in expected[folder]:
                t.write(name, ABSENT)
            elif value is ABSENT or not t.takes(name, value):
                continue
            expected[folder] ^= {name}
            for each in folders:
                found, want = sorted(t.pair("list", each)[0]), sorted(expected[each])
                _require(found == want, f"list({each!r}) gave {found}, and not {want}")
            if (version := t.pair("list", folder)[1]) in seen[folder]:
                rule = "a listing's version never repeats once a name appears or goes"
                raise StoreCheckFailed(rule, f"list({folder!r}) is at {version!r} again")
            seen[folder].add(version)
            if t.pair("list", folder)[1] != version:
                rule = "a listing's version holds until the next write"
                raise StoreCheckFailed(rule, f"that of {folder!r} changed by itself")


def _write_all(t: _Trial) -> None:
    if not hasattr(t.store, "write_all"):
        return
    old = {name: t.read(name)[1] for name in (t.a, t.b)}
    versions = t.store.write_all({t.a: t.x, t.b: t.x}, dict(old))
    now = {name: t.read(name)[1] for name in old}
    _require(versions == now, f"it returned {versions!r}, and the versions are {now!r}")
    for changed, kept in ((t.a, t.b), (t.b, t.a)):
        t.holds(changed, t.x, "after `write_all`")
        for values in ({t.a: t.y, t.b: t.y}, {kept: t.y}):
            answer = t.store.write_all(values, now | {changed: old[changed]})
            _require(answer is None, f"it returned {answer!r}, though {changed!r} had changed")
            for name in now:
                t.holds(name, t.x, f"after `write_all` met a newer {changed!r}")
    for value in (*t.values, object()):
        expected, before = {name: t.read(name)[1] for name in now}, t.read(t.a)[0]
        try:
            t.store.write_all({t.a: t.y if same(before, t.x) else t.x, t.b: value}, expected)
        except Exception:
            t.holds(t.a, before, f"after `write_all` raised at {value!r}")


def _transactions(t: _Trial) -> None:
    if not hasattr(t.store, "transaction"):
        return
    with _inside(t, write=True) as inside:
        versions = [inside.write(name, t.x, None) for name in (t.a, t.b)]
        _require(same(inside.read(t.a)[0], t.x), "it does not see its own write")
    for name, version in zip((t.a, t.b), versions, strict=True):
        t.holds(name, t.x, "after a commit")
        _require(t.read(name)[1] == version, f"the commit changed the version of {name!r}")
    with contextlib.suppress(_Undo), _inside(t, write=True) as inside:
        inside.write(t.a, t.y, None)
        inside.write(t.b, ABSENT, None)
        raise _Undo
    for name, version in zip((t.a, t.b), versions, strict=True):
        t.holds(name, t.x, "after an exception in a transaction")
        _require(t.read(name)[1] == version, f"the rollback changed the version of {name!r}")
    with _inside(t, write=False) as inside:
        _require(same(inside.read(t.a)[0], t.x), "one that only reads sees something else")


@contextlib.contextmanager
def _inside(t: _Trial, *, write: bool) -> Iterator[Any]:
    with t.store.transaction(write=write) as inside:
        yield t.store if inside is None else inside


def _races(t: _Trial) -> None:
    """Each success replaces one version, so no two may have replaced the same."""
    t.write(t.a, t.x)

    def by_write() -> Any:
        version = t.store.version(t.a)
        time.sleep(0)
        return t.store.write(t.a, t.x, version) and version

    def by_write_all() -> Any:
        version = t.store.version(t.a)
        time.sleep(0)
        return t.store.write_all({t.a: t.x}, {t.a: version}) and version

    def by_transaction() -> Any:
        with _inside(t, write=True) as inside:
            version = inside.version(t.a)
            time.sleep(0.0005)
            return inside.write(t.a, t.x, None) and version

    ways = {"write": by_write, "write_all": by_write_all, "transaction": by_transaction}
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        if not t.works_in(pool):
            return
        for method, attempt in ways.items():
            if hasattr(t.store, method):
                tries = [pool.submit(attempt) for _ in range(_THREADS * _ROUNDS)]
                won = [each.result() for each in tries if not each.exception() and each.result()]
                _require(won, f"no `{method}` succeeded: {tries[0].exception()!r}")
                _require(len(set(won)) == len(won), f"two of `{method}` replaced the same version")


def _torn_reads(t: _Trial) -> None:
    """An old value with a new version would pass for current."""

    def read_until(written: threading.Event, reading: threading.Semaphore) -> list[Any]:
        reading.release()
        found = []
        while not written.is_set():
            found.append(t.store.read(t.a))
            time.sleep(0)
        return found

    t.write(t.a, t.y)
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        for value in (t.x, t.y) * _ROUNDS if t.works_in(pool) else ():
            written, reading = threading.Event(), threading.Semaphore(0)
            readers = [pool.submit(read_until, written, reading) for _ in range(_THREADS)]
            version = None
            try:
                for _ in readers:
                    reading.acquire()
                with contextlib.suppress(Exception):  # A store may refuse while it is busy.
                    version = t.store.write(t.a, private_copy(value), None)
            finally:
                written.set()
            reads = (read for each in readers if not each.exception() for read in each.result())
            for found, at in reads:
                detail = f"`read` gave {found!r} with the version of a write of {value!r}"
                _require(at != version or same(found, value), detail)


_RULES: dict[str, Callable[[_Trial], None]] = {
    "a missing resource reads as ABSENT, and writing that deletes": _absence,
    "a value comes back exactly as it was written": _values,
    "a version never repeats, and changes with every write": _fresh_versions,
    "a write changes nothing unless `expected` is current": _compare_and_swap,
    "each resource has one name": _one_name,
    "a listing has the whole names directly in a folder": _listings,
    "`write_all` makes all of its writes or none": _write_all,
    "a transaction commits whole, or rolls back whole": _transactions,
    "of two racing writers only one wins": _races,
    "a version is taken before its value or with it": _torn_reads,
}
