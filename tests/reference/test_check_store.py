"""`check_store` passes good stores, and names the rule that each bad one breaks."""

import contextlib
import json
import threading
import time

import pytest

from inorder_core import ABSENT, MemoryStore, SqliteStore
from inorder_core.testing import StoreCheckFailed, check_store
from tests.reference.stores import Swapping


class Numbers(MemoryStore):
    """Takes only what it can give back."""

    def can_write(self, resource, value):
        return type(value) is int


@pytest.mark.parametrize("make", [MemoryStore, Swapping, Numbers, lambda: SqliteStore(":memory:")])
def test_a_good_store_passes(make):
    check_store(make)


def overriding(base=MemoryStore, **methods):
    return type("Bad", (base,), methods)


def converting(convert):
    def write(self, name, value, expected=None):
        return MemoryStore.write(self, name, value if value is ABSENT else convert(value), expected)

    return overriding(write=write)


def renaming(rename):
    def method(real):
        return lambda self, name, *rest: real(self, rename(name), *rest)

    return overriding(**{m: method(getattr(MemoryStore, m)) for m in ("read", "version", "write")})


def versioned(version):
    """Versions that are worked out from the value, and the true version."""

    def read(self, name):
        value, true = MemoryStore.read(self, name)
        return value, version(value, true)

    def write(self, name, value, expected=None):
        if expected not in (None, self.version(name)):
            return None
        MemoryStore.write(self, name, value)
        return self.version(name)

    return overriding(read=read, write=write, version=lambda self, name: self.read(name)[1])


def silent(self, *args):
    MemoryStore.write(self, *args)


def racy(self, name, value, expected=None):
    if expected not in (None, self.version(name)):
        return None
    time.sleep(0.0002)
    return MemoryStore.write(self, name, value)


def torn(self, name):
    value = MemoryStore.read(self, name)[0]
    if threading.current_thread() is not threading.main_thread():
        time.sleep(0.0002)
    return value, self.version(name)


def one_by_one(self, values, expected):
    versions = {name: self.write(name, value, expected[name]) for name, value in values.items()}
    return None if None in versions.values() else versions


def listing(change):
    return overriding(list=lambda self, folder: change(*MemoryStore.list(self, folder)))


BAD = [
    ("four methods", overriding(list=None)),
    ("returns a pair", overriding(read=lambda self, name: 5)),
    ("reads as ABSENT", overriding(read=lambda self, name: self._cells[name])),
    ("reads as ABSENT", overriding(read=lambda self, name: self._cells.get(name, (None, "0")))),
    ("non-empty string", versioned(lambda value, true: int(true))),
    ("returns the version that it installed", overriding(write=silent)),
    ("`read` and `version` agree", overriding(version=lambda self, name: "1")),
    ("exactly as it was written", converting(lambda v: int(v) if v == 105.0 else v)),
    ("exactly as it was written", converting(lambda v: json.loads(json.dumps(v)))),
    ("never repeats", versioned(lambda value, true: repr(value))),
    ("never repeats", versioned(lambda value, true: "0" if value is ABSENT else true)),
    ("never repeats", versioned(lambda value, true: str(int(true) % 256))),
    ("`expected` is current", overriding(write=lambda s, n, v, e=None: MemoryStore.write(s, n, v))),
    ("one name", renaming(str.lower)),
    ("one name", renaming(lambda name: name.removeprefix("./"))),
    ("whole names", listing(lambda names, v: ([n.rpartition("/")[2] for n in names], v))),
    ("listing's version never repeats", listing(lambda names, v: (names, str(len(names))))),
    ("all of its writes or none", overriding(write_all=one_by_one)),
    ("rolls back", overriding(transaction=lambda self, write: contextlib.nullcontext(self))),
    ("racing writers", overriding(write=racy)),
    ("before its value or with it", overriding(read=torn)),
]


@pytest.mark.parametrize(("rule", "make"), BAD, ids=[rule for rule, _ in BAD])
def test_a_bad_store_is_told_its_rule(rule, make):
    with pytest.raises(StoreCheckFailed) as failure:
        check_store(make)
    assert rule in failure.value.rule
    assert rule in str(failure.value)


def test_a_store_in_place_of_its_factory_is_refused():
    with pytest.raises(TypeError, match="a function that makes a store"):
        check_store(MemoryStore())
