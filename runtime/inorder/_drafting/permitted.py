"""A drafter that stays behind the host's permission prompt."""

from inorder._calls.interface import COMMAND_TOOL, Step
from inorder._calls.memory import Recent
from inorder._drafting.history import HistoryDrafter
from inorder_core import Call


class PermittedDrafter(HistoryDrafter):
    """Offers only commands that the host has already let through, word for word.

    The sandbox is no security boundary, so nothing that the user has not seen may run in it.
    """

    def __init__(self, workspace: str | None = None) -> None:
        self._permitted: Recent[tuple[object, ...], None] = Recent(4096)
        super().__init__(workspace=workspace)

    def observe(self, step: Step) -> None:
        if step.call.tool == COMMAND_TOOL:
            self._permitted.put(_identity(step.call), None)
        super().observe(step)

    def _is_allowed(self, call: Call) -> bool:
        return _identity(call) in self._permitted


def _identity(call: Call) -> tuple[object, ...]:
    return call.tool, call.args.get("command"), call.args.get("cwd")
