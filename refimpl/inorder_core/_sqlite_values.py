"""Values as SQLite holds them.

What SQLite has a type for is stored as that, so that other programs can use it. The rest is a blob
of JSON behind a marker. Nothing is unpickled: another program may have written it.
"""

import datetime
import decimal
import fractions
import json
import math
import uuid
from collections.abc import Callable
from typing import Any

from inorder_core._plain import MAX_DEPTH

_MARKER = b"inorder-value 1\n"

_CONTAINERS: dict[str, Callable[[list[Any]], Any]] = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": lambda items: dict(zip(items[::2], items[1::2], strict=True)),
}
_AS_TEXT: dict[type, tuple[Callable[[Any], str], Callable[[str], Any]]] = {
    int: (hex, lambda text: int(text, 16)),
    float: (repr, float),
    complex: (repr, complex),
    bytes: (bytes.hex, bytes.fromhex),
    decimal.Decimal: (str, decimal.Decimal),
    fractions.Fraction: (str, fractions.Fraction),
    uuid.UUID: (str, uuid.UUID),
    datetime.date: (str, datetime.date.fromisoformat),
    datetime.time: (str, datetime.time.fromisoformat),
    datetime.datetime: (str, datetime.datetime.fromisoformat),
    datetime.timedelta: (
        lambda span: str(span // datetime.timedelta.resolution),
        lambda text: int(text) * datetime.timedelta.resolution,
    ),
}
_PARSERS = {cls.__name__: parse for cls, (_, parse) in _AS_TEXT.items()}


def to_column(value: Any) -> object:
    """Raises TypeError for a value that could not be read back as it is."""
    cls = type(value)
    if value is None or _is_number(value):
        return value
    if cls is bytes and not value.startswith(_MARKER):
        return value
    if cls is str and value.encode(errors="ignore").decode() == value:  # No lone surrogate.
        return value
    return _MARKER + json.dumps(_encode(value, 0), separators=(",", ":")).encode()


def from_column(stored: object) -> Any:
    if not isinstance(stored, bytes) or not stored.startswith(_MARKER):
        return stored
    try:
        return _decode(json.loads(stored[len(_MARKER) :]))
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"a stored value is damaged ({error!r:.80})") from None


def _is_number(value: Any) -> bool:
    if type(value) is float:
        return math.isfinite(value)
    return type(value) is int and -(2**63) <= value < 2**63


def _encode(value: Any, depth: int) -> Any:
    cls = type(value)
    if value is None or cls in (bool, str) or _is_number(value):
        return value
    if cls in _AS_TEXT:
        show, parse = _AS_TEXT[cls]
        if cls is int or repr(parse(show(value))) == repr(value):
            return [cls.__name__, show(value)]
        raise TypeError(f"a SqliteStore cannot hold {value!r}: give it a fixed offset, such as UTC")
    if cls not in (list, tuple, set, frozenset, dict):
        raise TypeError(
            f"a SqliteStore cannot hold a {cls.__qualname__}: write it as a dictionary or a string"
        )
    if depth >= MAX_DEPTH:
        raise TypeError(f"a SqliteStore cannot hold a value nested more than {MAX_DEPTH} deep")
    parts = [part for item in value.items() for part in item] if cls is dict else value
    return [cls.__name__, [_encode(part, depth + 1) for part in parts]]


def _decode(data: Any) -> Any:
    if not isinstance(data, list):
        return data
    kind, content = data
    if kind in _CONTAINERS:
        return _CONTAINERS[kind]([_decode(part) for part in content])
    return _PARSERS[kind](content)
