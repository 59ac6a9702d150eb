"""Turning a stream of messages, calls and results into turns with durations."""

import json
import shlex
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
_ASKING_A_PERSON = {
    "askuserquestion", "ask_user", "ask_user_question", "exitplanmode", "exit_plan_mode",
    "question", "request_user_input",
}  # fmt: skip
LONGEST_REPLY = 1800
"""Seconds. A longer wait for the model was a pause that the log does not mark."""


class TurnBuilder:
    """Each event is charged the time since the one before, so durations add up to the whole."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self._clock: float | None = None
        self._by_id: dict[str, deque[Action]] = {}
        self._waiting: deque[Action] = deque()

    @property
    def is_waiting_for_a_person(self) -> bool:
        """Whether the model has ended its work, or was stopped before a call was answered."""
        last = self.turns[-1] if self.turns else None
        if last is None or last.role != "agent":
            return False
        return not (last.actions and last.actions[-1].answered)

    def idle_until(self, at: float | None) -> None:
        """The time up to then was neither the model's nor a tool's."""
        if at is not None:
            self._advance(at)

    def say(self, role: Role, text: str, at: float | None, origin: str | None = None) -> Turn:
        seconds = self._advance(at) if role == "user" else self._thought(at)
        self.turns.append(Turn(role, text, seconds=seconds, origin=origin))
        self._waiting.clear()
        return self.turns[-1]

    def say_more(self, text: str, at: float | None) -> None:
        """Add to the last message, for logs that write it in pieces."""
        turn = self.turns[-1]
        if text:
            turn.text = f"{turn.text}\n{text}" if turn.text else text
        if (seconds := self._thought(at)) is not None:
            turn.seconds = (turn.seconds or 0.0) + seconds

    def go_on(self, text: str, at: float | None) -> None:
        """A piece of a reply, in a log that does not say where replies begin."""
        last = self.turns[-1] if self.turns else None
        if last is None or last.role != "agent" or (last.actions and last.actions[0].answered):
            self.say("agent", text, at)
        elif text or at is not None:
            self.say_more(text, at)

    def ask(self, call_id: str | None, tool: str, arguments: Any) -> Action:
        action = Action(_as_call(tool, arguments), id=call_id)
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
            self.idle_until(at)
            return None
        action = queue.popleft()
        action.output, action.answered, action.exit_code = output, True, exit_code
        action.failed = failed or bool(exit_code)
        if action.call.tool.lower() in _ASKING_A_PERSON:
            self.idle_until(at)
        action.seconds = self._advance(at)
        action.wrote = () if action.failed else edited_by(action.call)
        return action

    def _previous(self) -> Action | None:
        actions = self.turns[-1].actions
        return actions[-2] if len(actions) > 1 else None

    def _thought(self, at: float | None) -> float | None:
        seconds = self._advance(at)
        return None if seconds is None or seconds > LONGEST_REPLY else seconds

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
    command = _command_in(tool, arguments) if tool.lower() in _SHELL_TOOLS else None
    return Call(tool, arguments) if command is None else Call(COMMAND_TOOL, {"command": command})


def _command_in(tool: str, arguments: dict[str, Any]) -> str | None:
    """The command, unless the call types into a running one or leaves it in the background."""
    background = arguments.get("run_in_background") or arguments.get("is_background")
    if background or arguments.get("is_input") in (True, "true"):
        return None
    match arguments:
        case {"command": str(command)} | {"cmd": str(command)}:
            return command if command.strip() else None
        case {"command": [_, "-c" | "-lc", str(command)]}:
            return command
        case {"command": [str(), *_] as words} if all(isinstance(word, str) for word in words):
            return shlex.join(words)
        # A terminal needs the line's end. Logs that were converted from other harnesses have none.
        case {"keystrokes": str(keys)} if keys.endswith("\n") or tool != "bash_command":
            return keys.removesuffix("\n") if keys.strip() else None
    return None
