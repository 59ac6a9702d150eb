"""What an agent asks for."""

from collections.abc import Mapping
from typing import Any

import attrs


def _own_copy(args: Mapping[str, Any]) -> dict[str, Any]:
    return dict(args)


@attrs.frozen
class Call:
    """One use of a tool: its name and its keyword arguments."""

    tool: str = attrs.field(validator=attrs.validators.instance_of(str))
    args: Mapping[str, Any] = attrs.field(factory=dict, converter=_own_copy, hash=False)
