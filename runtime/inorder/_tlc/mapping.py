"""The abstraction function: what a value of the Python core is in `Core.tla`.

It goes field by field and knows no rule of the protocol, so it cannot hide a difference.
"""

from collections.abc import Callable
from enum import Enum

import attrs

from inorder._tlc.values import Record, Value
from inorder_core.driver import commands as cmd
from inorder_core.driver import events as ev

_NO_GUESS = Record({"call": 0, "observation": ""}.items())


def abstract(value: object, rename: Callable[[str], str] = str) -> Value:
    """`rename` stands in for each free text, such as a resource or a version."""
    if value is None:  # Only a guess is optional.
        return _NO_GUESS
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return rename(value)
    if isinstance(value, int):
        return value
    if isinstance(value, tuple | frozenset):
        return type(value)(abstract(item, rename) for item in value)
    cls = type(value)
    assert attrs.has(cls), f"a {cls.__name__} is no part of the machine"
    names = [field.name for field in attrs.fields(cls)]
    fields = {name: abstract(getattr(value, name), rename) for name in names}
    if isinstance(value, ev.Event | cmd.Command):
        fields["type"] = type(value).__name__
    return Record(fields.items())


def literal(value: Value) -> str:
    """A value as TLA+ text. Its strings must need no escapes."""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int):
        if abs(value) >= 2**31:
            raise OverflowError("a number does not fit into TLC's 32 bits")
        return str(value)
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, tuple):
        return f"<<{', '.join(map(literal, value))}>>"
    if isinstance(value, frozenset):
        return f"{{{', '.join(sorted(map(literal, value)))}}}"
    return f"[{', '.join(f'{name} |-> {literal(item)}' for name, item in value.items())}]"
