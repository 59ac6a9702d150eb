"""Reading the values that TLC prints.

A sequence becomes a tuple, a set a frozenset, and a record or any other function a `Record`.
A model value becomes its name.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from inorder._tlc.tools import TlcError

Value: TypeAlias = Any

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|-?\w+|<<|>>|\|->|:>|@@|\.\.|/\\|\S')
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "f": "\f"}


class Record(Mapping[Value, Value]):
    """A mapping that can be a member of a set."""

    def __init__(self, pairs: Iterable[tuple[Value, Value]]) -> None:
        self._fields = dict(pairs)

    def __getitem__(self, key: Value) -> Value:
        return self._fields[key]

    def __iter__(self) -> Iterator[Value]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __hash__(self) -> int:
        return hash(frozenset(self._fields.items()))

    def __repr__(self) -> str:
        return repr(self._fields)


def parse_value(text: str) -> Value:
    reader = _Reader(text)
    value = reader.value()
    reader.expect("")
    return value


def parse_state(text: str) -> dict[str, Value]:
    """The variables of a state, printed as a conjunction of equations."""
    reader = _Reader(text)
    state = {}
    while not reader.accept(""):
        reader.accept("/\\")
        name, value = reader.field("=")
        state[name] = value
    return state


class _Reader:
    def __init__(self, text: str) -> None:
        self._tokens = iter(_TOKEN.findall(text))
        self._next: str = next(self._tokens, "")

    def take(self) -> str:
        token, self._next = self._next, next(self._tokens, "")
        return token

    def accept(self, token: str) -> bool:
        if self._next != token:
            return False
        self.take()
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            found, wanted = self._next or "the end", token or "the end"
            raise TlcError(f"Cannot read a value from TLC: found {found} in place of {wanted}.")

    def field(self, sign: str) -> tuple[str, Value]:
        name = self.take()
        self.expect(sign)
        return name, self.value()

    def value(self) -> Value:
        token = self.take()
        if token == "<<":
            return tuple(self.value() for _ in self._items(",", ">>"))
        if token == "{":
            return frozenset(self.value() for _ in self._items(",", "}"))
        if token == "[":
            return Record(self.field("|->") for _ in self._items(",", "]"))
        if token == "(":
            return Record(self._mapping() for _ in self._items("@@", ")"))
        if len(token) > 1 and token[0] == '"':
            return re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), token[1:-1])
        if token.lstrip("-").isdecimal():
            number = int(token)
            return frozenset(range(number, self.value() + 1)) if self.accept("..") else number
        if token.isidentifier():
            return {"TRUE": True, "FALSE": False}.get(token, token)
        raise TlcError(f"Cannot read a value from TLC: none starts with {token or 'the end'}.")

    def _mapping(self) -> tuple[Value, Value]:
        key = self.value()
        self.expect(":>")
        return key, self.value()

    def _items(self, separator: str, close: str) -> Iterator[None]:
        """Pause at each item of a list, for the caller to read it."""
        if self.accept(close):
            return
        yield
        while self.accept(separator):
            yield
        self.expect(close)
