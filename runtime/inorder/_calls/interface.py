"""What a drafter sees, and what it offers."""

from collections.abc import AsyncIterator, Awaitable, Sequence
from typing import Protocol

import attrs

from inorder_core import Call

COMMAND_TOOL = "bash"
"""The tool that runs commands. Its arguments: `command`, and optionally `cwd`, `env`, `timeout`."""


@attrs.frozen
class Step:
    """A call that has been answered."""

    call: Call
    output: str = ""
    """The observation as text. A long one is cut in the middle."""
    failed: bool = False
    seconds: float | None = None
    """How long the tool itself took, early or not. None if nobody timed it."""
    wrote: tuple[str, ...] = ()
    """The resources that it is known to have written. A real command is untraced, and has none."""


@attrs.frozen
class Draft:
    """A guess that the agent will soon issue these calls, each on the writes of the one before."""

    calls: tuple[Call, ...]
    probability: float = 1.0
    """The chance that the last call is issued before something makes it stale."""
    seconds: float | None = None
    """How long the last call should take. None leaves the estimate to the scheduler."""
    guesses: tuple[str | None, ...] = ()
    """The predicted output of each call, where the next was drafted from such a prediction."""
    distance: float = 1.0
    """How many turns of the model should pass before the last call is issued, if it is."""


class Drafter(Protocol):
    """A source of guesses. Whatever it returns, raises or fails to return costs only the draft."""

    def observe(self, step: Step) -> None:
        """Learn from an answered call. Steps arrive in the agent's order."""

    def draft(
        self,
    ) -> Sequence[Draft] | Awaitable[Sequence[Draft]] | AsyncIterator[Sequence[Draft]]:
        """Offer guesses about the calls after the last step observed.

        An iterator offers them in instalments, each of which replaces the one before.
        """
