"""What a run of a Python tool returned or raised."""

import itertools
from typing import Any, Self

import attrs

from inorder_core._plain import NotPlain, fingerprint, private_copy

_incomparable = itertools.count(1)


def unique_token() -> str:
    """Stands for something that cannot be compared, and equals no other token."""
    return f"unique-{next(_incomparable)}"


@attrs.frozen
class Observation:
    value: Any = None
    error: BaseException | None = None
    token: str = attrs.field(init=False)

    @token.default
    def _fingerprint(self) -> str:
        try:
            return fingerprint([self.value, self.error])
        except NotPlain:
            return unique_token()

    def private(self) -> Self:
        """A copy that the tool cannot change afterwards. Raises NotPlain if there is none."""
        return type(self)(private_copy(self.value), private_copy(self.error))

    @property
    def cut_short(self) -> bool:
        """Whether the run ended for a reason that says nothing about the call itself."""
        if self.error is None:
            return False
        starved = isinstance(self.error, MemoryError | RecursionError | TimeoutError)
        return starved or not isinstance(self.error, Exception)
