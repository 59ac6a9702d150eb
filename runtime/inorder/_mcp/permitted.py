"""A drafter that stays behind the host's permission prompt."""

from collections.abc import Sequence

from inorder._calls.interface import COMMAND_TOOL, Draft, Step
from inorder._drafting.history import HistoryDrafter
from inorder_core import Call

_MOST_COMMANDS = 4096


class PermittedDrafter:
    """Offers only commands that the host has already let through, word for word.

    The sandbox is no security boundary, so nothing that the user has not seen may run in it.
    """

    def __init__(self) -> None:
        self._drafter = HistoryDrafter()
        self._permitted: dict[tuple[object, ...], None] = {}

    def observe(self, step: Step) -> None:
        self._drafter.observe(step)
        if step.call.tool == COMMAND_TOOL:
            self._permitted[_identity(step.call)] = None
            if len(self._permitted) > _MOST_COMMANDS:
                del self._permitted[next(iter(self._permitted))]

    def draft(self) -> Sequence[Draft]:
        return [
            draft
            for draft in self._drafter.draft()
            if all(_identity(call) in self._permitted for call in draft.calls)
        ]


def _identity(call: Call) -> tuple[object, ...]:
    return call.tool, call.args.get("command"), call.args.get("cwd")
