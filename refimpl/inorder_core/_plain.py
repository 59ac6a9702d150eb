"""Typed fingerprints and private copies of plain data.

Data is plain if all of its state can be seen. Nothing else can be compared or kept apart from
its owner, so nothing else is ever reused.
"""

import copy
import dataclasses
import enum
import hashlib
import itertools
import struct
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
_PYDANTIC_STATE = ("__pydantic_extra__", "__pydantic_private__")

# Two classes may share a name, so each gets a number.
_class_numbers: weakref.WeakKeyDictionary[type, int] = weakref.WeakKeyDictionary()
_next_number = itertools.count()


class NotPlain(Exception):
    """A value holds state that cannot be seen, such as an open file or a closure."""


def fingerprint(value: object) -> str:
    """A digest that differs whenever values, types, order or the sharing of parts differ."""
    walk = _Walk()
    try:
        walk.visit(value, 0)
    except NotPlain:
        raise
    except Exception as error:  # From a user's property or `__str__`, or a concurrent change.
        raise NotPlain(f"it could not be inspected ({type(error).__name__})") from error
    return walk.digest.hexdigest()


def private_copy(value: _T) -> _T:
    """An indistinguishable copy that shares nothing mutable with the original."""
    if type(value) in (str, bytes, int, float, bool, type(None)):
        return value
    before = fingerprint(value)
    try:
        copied = copy.deepcopy(value)
    except Exception as error:
        raise NotPlain(f"it could not be copied ({type(error).__name__})") from error
    if fingerprint(copied) != before:
        raise NotPlain("its copy differs from it")
    return copied


class _Walk:
    def __init__(self) -> None:
        self.digest = hashlib.blake2b(digest_size=16)
        self._seen: dict[int, tuple[int, object]] = {}  # Holds each object, so no id is reused.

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
            for part in _parts(value):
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
    if cls.__name__ in _BY_REPR.get(cls.__module__.partition(".")[0], ()):
        return repr(value).encode()
    return None


def _parts(value: Any) -> Iterable[object]:
    cls = type(value)
    if cls in (list, tuple, set, frozenset):
        return list(value)
    if cls is bytearray:
        return [bytes(value)]
    if cls in (dict, OrderedDict, Counter):
        return _items(value)
    attributes = _items(getattr(value, "__dict__", {}))
    if isinstance(value, BaseException):
        return [str(value), *value.args, *attributes]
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
