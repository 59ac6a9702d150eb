"""Turning a stream of messages, calls and results into turns with durations."""

import json
from collections import deque
from typing import Any

from inorder._calls.edits import edited_by
from inorder._calls.interface import COMMAND_TOOL
from inorder._recordings.model import Action, Role, Turn
from inorder_core import Call

_SHELL_TOOLS = {
    "bash", "bash_command", "exec_command", "execute_bash", "execute_command", "run",
    "run_command", "run_shell_command", "run_terminal_cmd", "shell", "shell_command", "terminal",
}  # fmt: skip


class TurnBuilder:
    """Each event is charged the time since the one before, so durations add up to the whole."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self._clock: float | None = None
        self._by_id: dict[str, deque[Action]] = {}
        self._waiting: deque[Action] = deque()

    def say(self, role: Role, text: str, at: float | None) -> Turn:
        self.turns.append(Turn(role, text, seconds=self._advance(at)))
        self._waiting.clear()
        return self.turns[-1]

    def say_more(self, text: str, at: float | None) -> None:
        """Add to the last message, for logs that write it in pieces."""
        turn = self.turns[-1]
        if text:
            turn.text = f"{turn.text}\n{text}" if turn.text else text
        if (seconds := self._advance(at)) is not None:
            turn.seconds = (turn.seconds or 0.0) + seconds

    def ask(self, call_id: str | None, tool: str, arguments: Any) -> Action:
        action = Action(_as_call(tool, arguments))
        self.turns[-1].actions.append(action)
        self._waiting.append(action)
        if call_id is not None:
            # Some models use one id many times. Within a turn those are answered in order.
            if not (same := self._by_id.get(call_id)) or same[-1] is not self._previous():
                same = self._by_id[call_id] = deque()
            same.append(action)
        return action

    def answer(
        self,
        call_id: str | None,
        output: str,
        at: float | None,
        *,
        failed: bool = False,
        exit_code: int | None = None,
    ) -> Action | None:
        """Give a call its result. With no id, that is the turn's first unanswered call."""
        queue = self._waiting if call_id is None else self._by_id.get(call_id, deque())
        while queue and queue[0].answered:
            queue.popleft()
        if not queue:
            return None
        action = queue.popleft()
        action.output, action.answered, action.exit_code = output, True, exit_code
        action.failed = failed or bool(exit_code)
        action.seconds = self._advance(at)
        action.wrote = () if action.failed else edited_by(action.call)
        return action

    def _previous(self) -> Action | None:
        actions = self.turns[-1].actions
        return actions[-2] if len(actions) > 1 else None

    def _advance(self, at: float | None) -> float | None:
        before = self._clock
        if at is None or before is None:
            self._clock = at
            return None
        self._clock = max(at, before)
        return self._clock - before


def _as_call(tool: str, arguments: Any) -> Call:
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments or "{}")
        except (ValueError, RecursionError):
            # Models do write broken arguments. The log of that is not itself broken.
            arguments = {"input": arguments}
    if not isinstance(arguments, dict):
        arguments = {} if arguments is None else {"input": arguments}
    command = _command_in(arguments) if tool.lower() in _SHELL_TOOLS else None
    return Call(tool, arguments) if command is None else Call(COMMAND_TOOL, {"command": command})


def _command_in(arguments: dict[str, Any]) -> str | None:
    """The command, unless the call types into a running one or leaves it in the background."""
    if arguments.get("run_in_background") or arguments.get("is_input") in (True, "true"):
        return None
    match arguments:
        case {"command": str(command)} | {"cmd": str(command)}:
            return command if command.strip() else None
        case {"command": [_, "-c" | "-lc", str(command)]}:
            return command
        case {"keystrokes": str(keys)} if keys.strip() and keys.endswith("\n"):
            return keys[:-1]
    return None
