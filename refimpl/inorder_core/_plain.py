"""Typed fingerprints and private copies of plain data.

Data is plain if all of its state can be seen, and a copy can stand in for it. Nothing else can be
compared or kept apart from its owner, so nothing else is ever reused.
"""

import copy
import dataclasses
import enum
import hashlib
import itertools
import struct
import types
import weakref
from collections import Counter, OrderedDict
from collections.abc import Iterable
from typing import Any, TypeVar

import attrs

MAX_DEPTH = 64

_T = TypeVar("_T")

# Immutable types whose repr shows all their state. Named, because importing them takes time.
_BY_REPR = {
    "builtins": {"NoneType", "bool", "complex", "range"},
    "datetime": {"date", "datetime", "time", "timedelta", "timezone"},
    "decimal": {"Decimal"},
    "fractions": {"Fraction"},
    "pathlib": {"PosixPath", "PurePosixPath", "PureWindowsPath", "WindowsPath"},
    "uuid": {"UUID"},
}
# Any other time zone may have a repr that leaves out its offsets.
_ZONES = {("builtins", "NoneType"), ("datetime", "timezone"), ("pydantic_core", "TzInfo")}
_PYDANTIC_STATE = ("__pydantic_extra__", "__pydantic_private__")

# Two classes may share a name, so each gets a number.
_class_numbers: weakref.WeakKeyDictionary[type, int] = weakref.WeakKeyDictionary()
_next_number = itertools.count()


class NotPlain(Exception):
    """A value holds state that cannot be seen, such as an open file or a closure."""


def fingerprint(value: object) -> str:
    """A digest that differs whenever values, types, order or the sharing of parts differ."""
    return _Walk(value).digest.hexdigest()


def same(a: object, b: object) -> bool:
    """Whether both are plain, and nothing but identity tells them apart."""
    try:
        return fingerprint(a) == fingerprint(b)
    except NotPlain:
        return False


def private_copy(value: _T, *, set_order: bool = True) -> _T:
    """An indistinguishable copy that shares nothing mutable with the original.

    A set's copy may iterate in another order, which is refused unless `set_order` is false.
    """
    if type(value) in (str, bytes, int, float, bool, type(None)):
        return value
    before = _Walk(value, set_order)
    try:
        copied = _deep_copy(value, before.errors())
    except Exception as error:
        raise NotPlain(f"it could not be copied ({type(error).__name__})") from error
    after = _Walk(copied, set_order)
    if after.digest.digest() != before.digest.digest():
        raise NotPlain("its copy differs from it")
    if before.mutable() & after.mutable():
        raise NotPlain("its copy shares a part with it")
    return copied


def _deep_copy(value: _T, errors: Iterable[BaseException]) -> _T:
    """`deepcopy` alone forgets where each exception came from."""
    memo: dict[int, Any] = {}
    copied = copy.deepcopy(value, memo)
    for error in errors:
        twin = copy.deepcopy(error, memo)
        twin.__cause__ = copy.deepcopy(error.__cause__, memo)
        twin.__context__ = copy.deepcopy(error.__context__, memo)
        twin.__suppress_context__ = error.__suppress_context__
        twin.__traceback__ = error.__traceback__
    return copied


class _Walk:
    def __init__(self, value: object, set_order: bool = True) -> None:
        self.digest = hashlib.blake2b(digest_size=16)
        self._set_order = set_order
        self._seen: dict[int, tuple[int, object]] = {}  # Holds each object, so no id is reused.
        try:
            self.visit(value, 0)
        except NotPlain:
            raise
        except Exception as error:  # From a user's property or `__str__`, or a concurrent change.
            raise NotPlain(f"it could not be inspected ({type(error).__name__})") from error

    def errors(self) -> list[BaseException]:
        return [part for _, part in self._seen.values() if isinstance(part, BaseException)]

    def mutable(self) -> set[int]:
        return {
            key for key, (_, part) in self._seen.items() if type(part) not in (tuple, frozenset)
        }

    def visit(self, value: Any, depth: int) -> None:
        cls = type(value)
        if (data := _atom(value)) is not None:
            self._write(cls.__name__, data)
        elif id(value) in self._seen:
            self._write("again", b"%d" % self._seen[id(value)][0])
        elif depth >= MAX_DEPTH:
            raise NotPlain(f"it is nested more than {MAX_DEPTH} deep")
        else:
            self._seen[id(value)] = len(self._seen), value
            self._write("open", _class_name(cls))
            unordered = cls in (set, frozenset) and not self._set_order
            for part in sorted(map(fingerprint, value)) if unordered else _parts(value):
                self.visit(part, depth + 1)
            self._write("close", b"")

    def _write(self, tag: str, data: bytes) -> None:
        self.digest.update(b"%s:%d:" % (tag.encode(), len(data)))
        self.digest.update(data)


def _class_name(cls: type) -> bytes:
    if cls in (list, tuple, dict, set, frozenset):
        return cls.__name__.encode()
    return b"%d" % _class_numbers.setdefault(cls, next(_next_number))


def _atom(value: Any) -> bytes | None:
    cls = type(value)
    if cls is str:
        return str.encode(value, "utf-8", "surrogatepass")
    if cls is bytes:
        return bytes(value)
    if cls is int:
        return b"%x" % value
    if cls is float:
        return struct.pack("d", value)
    if isinstance(value, enum.Enum):
        return _class_name(cls) + repr((value.name, value.value)).encode()
    if cls.__name__ in _BY_REPR.get(_package(cls), ()):
        _check_zone(getattr(value, "tzinfo", None))
        return repr(value).encode()
    return None


def _package(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def _check_zone(zone: Any) -> None:
    name = _package(type(zone)), type(zone).__name__
    if name not in _ZONES and not (name == ("zoneinfo", "ZoneInfo") and zone.key):
        raise NotPlain(f"a {name[1]} is not a plain time zone")


def _parts(value: Any) -> Iterable[object]:
    cls = type(value)
    if cls in (list, tuple, set, frozenset):
        return list(value)
    if cls is bytearray:
        return [bytes(value)]
    if cls is dict:
        return _items(value)
    attributes = _items(getattr(value, "__dict__", {}))
    if cls in (OrderedDict, Counter):
        return [len(value), *_items(value), *attributes]
    if isinstance(value, BaseException):
        origin = value.__cause__, value.__context__
        return [str(value), *origin, *_slots(value), len(value.args), *value.args, *attributes]
    if not any("__eq__" in vars(base) for base in cls.__mro__[:-1]):
        # It equals only itself, so no copy could stand in for it.
        raise NotPlain(f"a {cls.__qualname__} is not plain data")
    if isinstance(value, tuple) and hasattr(cls, "_fields"):
        return [*value, *attributes]
    if hasattr(value, "__pydantic_fields_set__") and not isinstance(value, type):
        hidden = (getattr(value, name) for name in _PYDANTIC_STATE)
        return [sorted(value.__pydantic_fields_set__), *hidden, *attributes]
    if all(map(_is_transparent, cls.__mro__)) and (names := _field_names(cls)) is not None:
        return [*(getattr(value, name) for name in names), *attributes]
    raise NotPlain(f"a {cls.__qualname__} is not plain data")


def _items(mapping: dict[Any, Any]) -> list[object]:
    return list(itertools.chain.from_iterable(mapping.items()))


def _slots(value: object) -> list[object]:
    """What is kept outside `__dict__`, such as an OSError's number. An unset slot is empty."""
    found: list[object] = []
    for base in type(value).__mro__:
        for member in vars(base).values():
            if isinstance(member, types.MemberDescriptorType):
                try:
                    found.append([member.__get__(value)])
                except AttributeError:
                    found.append([])
    return found


def _field_names(cls: type) -> list[str] | None:
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    return [field.name for field in attrs.fields(cls)] if attrs.has(cls) else None


def _is_transparent(base: type) -> bool:
    """Whether a base class keeps no state outside its fields and `__dict__`."""
    if base is object or base.__module__ in ("typing", "abc"):
        return True
    names = _field_names(base)
    slots = set(vars(base).get("__slots__", ())) - {"__weakref__"}
    return names is not None and slots <= set(names)
