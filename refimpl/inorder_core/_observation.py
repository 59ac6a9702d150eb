"""What a run of a Python tool returned or raised."""

import errno
import itertools
from typing import Any, Self

import attrs

from inorder_core._plain import NotPlain, fingerprint, private_copy

_incomparable = itertools.count(1)
_PASSING = (
    MemoryError,
    RecursionError,
    TimeoutError,
    ConnectionError,
    BlockingIOError,
    InterruptedError,
)
_STARVED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC, errno.EBUSY)


def unique_token() -> str:
    """Stands for something that cannot be compared, and equals no other token."""
    return f"unique-{next(_incomparable)}"


@attrs.frozen
class Observation:
    """What a run returned or raised. Two have the same `token` only if they are the same."""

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
        return not isinstance(self.error, Exception) or any(map(_passes, causes(self.error)))


def causes(error: BaseException) -> list[BaseException]:
    """The error, and all that led to it."""
    found, seen = [error], {id(error)}
    for each in found:
        group = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        for cause in (each.__cause__, each.__context__, *group):
            if cause is not None and id(cause) not in seen:
                seen.add(id(cause))
                found.append(cause)
    return found


def _passes(error: BaseException) -> bool:
    return isinstance(error, _PASSING) or (isinstance(error, OSError) and error.errno in _STARVED)
