"""What an agent asks for."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Generic

import attrs

if TYPE_CHECKING:  # Checkers know these defaults, which let the bare names stay valid types.
    from typing_extensions import TypeVar

    Function_co = TypeVar("Function_co", default=Any, covariant=True)
    Value_co = TypeVar("Value_co", default=Any, covariant=True)
else:
    from typing import TypeVar

    Function_co = TypeVar("Function_co", covariant=True)
    Value_co = TypeVar("Value_co", covariant=True)


def _own_copy(args: Mapping[str, Any]) -> dict[str, Any]:
    return dict(args)


@attrs.frozen
class Call(Generic[Value_co]):
    """One use of a tool: its name and its keyword arguments. `Tool.call` builds a checked one."""

    tool: str = attrs.field(validator=attrs.validators.instance_of(str))
    args: Mapping[str, Any] = attrs.field(factory=dict, converter=_own_copy, hash=False)
