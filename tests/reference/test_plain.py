import collections
import dataclasses
import datetime
import decimal
import enum
import pathlib
import subprocess
import sys
import threading

import attrs
import pydantic
import pytest

from inorder_core._plain import MAX_DEPTH, NotPlain, fingerprint, private_copy


@dataclasses.dataclass
class Point:
    x: object


@attrs.frozen
class Frozen:
    x: object


class Model(pydantic.BaseModel):
    x: int = 1


@dataclasses.dataclass
class Hiding(list):
    x: int


def distinct_values():
    cycle = []
    cycle.append(cycle)
    return [
        *(Point(1), Point(2), Point([1]), Frozen(1), Model(), Model(x=1), Model(x=2)),
        *(dataclasses.make_dataclass("Point", ["x"])(1), collections.namedtuple("P", "x")(1), (1,)),
        *(decimal.Decimal("1.0"), decimal.Decimal("1.00"), pathlib.Path("a"), "a", "\udc80"),
        *(datetime.date(2026, 1, 1), datetime.datetime(2026, 1, 1), bytearray(b"a"), 10**5000),
        *(enum.IntEnum("E", "A").A, enum.IntEnum("E", "A").A, 1, float("nan"), cycle, [[]]),
        *(ValueError("a"), KeyError("a"), OSError(2, "gone", "a"), OSError(2, "gone", "b")),
    ]


def test_different_values_have_different_fingerprints_and_their_copies_the_same():
    values = distinct_values()
    prints = [fingerprint(value) for value in values]
    assert len(set(prints)) == len(values)
    assert [fingerprint(private_copy(value)) for value in values] == prints


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    "value",
    [object(), len, Point, iter([]), Point(threading.Lock()), Hiding(1), nested(MAX_DEPTH + 1)],
)
def test_hidden_state_is_not_plain(value):
    with pytest.raises(NotPlain):
        fingerprint(value)


def test_an_error_that_its_own_class_cannot_rebuild_is_not_copied():
    class Fussy(Exception):
        def __init__(self, code):
            super().__init__(f"code {code}")

    with pytest.raises(NotPlain, match="its copy differs"):
        private_copy(Fussy(1))


def test_shared_parts_are_walked_once():
    value = (0,)
    for _ in range(MAX_DEPTH - 1):
        value = (value, value)
    assert fingerprint(value) != fingerprint(value[0])


def test_importing_the_core_loads_only_attrs_and_the_standard_library():
    script = (
        "import sys; before = set(sys.modules); import inorder_core;"
        "new = {name.partition('.')[0] for name in set(sys.modules) - before};"
        "print(*sorted(new - sys.stdlib_module_names))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.split() == ["attr", "attrs", "inorder_core"]
