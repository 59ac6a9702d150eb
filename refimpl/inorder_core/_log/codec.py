"""Events and commands to JSON values and back, driven by their classes' fields."""

import enum
import functools
import types
import typing
from collections.abc import Callable
from typing import Any

import attrs

from inorder_core._machine.commands import Command
from inorder_core._machine.events import Event

FORMAT = "inorder-log"
VERSION = 1

_EVENTS = {cls.__name__: cls for cls in typing.get_args(Event)}
_COMMANDS = {cls.__name__: cls for cls in typing.get_args(Command)}


class Malformed(ValueError):
    """A JSON value is not what the format has in its place."""


def encode(message: Event | Command) -> dict[str, Any]:
    """A field that has its default value is left out, so the defaults are part of the format."""
    return {"type": type(message).__name__, **_plain(message)}


def decode_event(value: object) -> Event:
    event: Event = _decode_message(value, _EVENTS, "event")
    return event


def decode_command(value: object) -> Command:
    command: Command = _decode_message(value, _COMMANDS, "command")
    return command


def _plain(value: Any) -> Any:
    if isinstance(value, str | int):
        return value
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, frozenset):
        return sorted(value)
    return {
        field.name: _plain(item)
        for field in type(value).__attrs_attrs__
        if (item := getattr(value, field.name)) != field.default
    }


def _decode_message(value: object, classes: dict[str, Any], what: str) -> Any:
    name = value.get("type") if isinstance(value, dict) else None
    if not isinstance(value, dict) or not isinstance(name, str) or name not in classes:
        raise Malformed(f"the {what}'s type is {name!r:.60}, not one of {', '.join(classes)}")
    try:
        return decoder(classes[name])({key: item for key, item in value.items() if key != "type"})
    except Malformed as error:
        raise Malformed(f"{name}: {error}") from None


@functools.cache
def decoder(hint: Any) -> Callable[[Any], Any]:
    """A function that makes a value of this type from JSON, or raises Malformed."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is types.UnionType:  # Only `X | None`, and None is always the default.
        return decoder(arguments[0])
    if origin in (tuple, frozenset):
        item = decoder(arguments[0])
        return lambda value: origin(map(item, _expect(list, value)))
    if attrs.has(hint):
        return _object_decoder(hint)
    if issubclass(hint, enum.Enum):
        return functools.partial(_member, hint)
    return functools.partial(_expect, hint)


def _object_decoder(cls: Any) -> Callable[[Any], Any]:
    fields = {field.name: decoder(field.type) for field in attrs.fields(cls)}
    required = {field.name for field in attrs.fields(cls) if field.default is attrs.NOTHING}

    def decode(value: Any) -> Any:
        if missing := required - _expect(dict, value).keys():
            raise Malformed(f"`{min(missing)}` is missing")
        values = {}
        for name, item in value.items():
            if name not in fields:
                raise Malformed(f"{name!r:.60} is not one of its fields")
            try:
                values[name] = fields[name](item)
            except Malformed as error:
                raise Malformed(f"`{name}`: {error}") from None
        return cls(**values)

    return decode


def _member(cls: type[enum.Enum], value: Any) -> enum.Enum:
    try:
        return cls(_expect(str, value))
    except ValueError:
        raise Malformed(f"{value!r:.60} is not one of {', '.join(map(str, cls))}") from None


def _expect(cls: type, value: Any) -> Any:
    if type(value) is not cls:
        raise Malformed(f"expected {cls.__name__}, found {value!r:.60}")
    return value
