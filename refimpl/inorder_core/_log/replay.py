"""Checking a log against the state machine."""

import json
from collections.abc import Iterable

import attrs

from inorder_core._log import codec
from inorder_core._log.reader import Cut, Header, Item, LoggedStep
from inorder_core._machine.commands import Answer, Command
from inorder_core._machine.state import NONE, State
from inorder_core._machine.step import IllegalEvent, step


@attrs.frozen
class Breach:
    """The first event that breaks the protocol."""

    line: int
    event: str
    why: str


@attrs.define
class Verdict:
    events: int = 0
    answers: int = 0
    reused: int = 0
    unanswered: int = 0  # Calls still in the buffer when their run ended.
    cuts: int = 0
    last_cut: int = 0  # A line number.
    breach: Breach | None = None


def replay(items: Iterable[Item]) -> Verdict:
    """Each event must be legal, and be followed by exactly the commands that the core gives."""
    verdict, state = Verdict(), State()
    for item in items:
        match item:
            case Header(_, modes):
                verdict.unanswered += len(state.buffer)
                state = State(modes)
            case Cut(line):
                verdict.cuts += 1
                verdict.last_cut = line
            case LoggedStep(line, event, logged):
                try:
                    state, commands = step(state, event)
                    why = None if commands == logged else _difference(commands, logged)
                except IllegalEvent as error:
                    why = str(error)
                if why:
                    verdict.breach = Breach(line, type(event).__name__, why)
                    break
                answers = [command for command in logged if isinstance(command, Answer)]
                verdict.events += 1
                verdict.answers += len(answers)
                verdict.reused += sum(answer.candidate != NONE for answer in answers)
    verdict.unanswered += len(state.buffer)
    return verdict


def _difference(expected: tuple[Command, ...], logged: tuple[Command, ...]) -> str:
    pairs = zip(expected, logged, strict=False)
    same = next((i for i, (a, b) in enumerate(pairs) if a != b), min(len(expected), len(logged)))
    return f"the protocol requires {_show(expected[same:])}, but the log has {_show(logged[same:])}"


def _show(commands: tuple[Command, ...]) -> str:
    return f"{json.dumps(codec.encode(commands[0])):.300}" if commands else "no further command"
