"""The state machine's current state, and the log of its steps."""

import attrs

from inorder_core._log.writer import LogWriter
from inorder_core._machine.commands import Command
from inorder_core._machine.events import Event
from inorder_core._machine.state import Chooser, State
from inorder_core._machine.step import step
from inorder_core._paths import StrPath


class Controller:
    def __init__(self, log: StrPath | None = None, modes: frozenset[Chooser] = frozenset()) -> None:
        self.state = State(modes)
        self.log = None if log is None else LogWriter(log, modes)

    def send(self, event: Event) -> tuple[Command, ...]:
        self.state, commands = step(self.state, event)
        if self.log is not None:
            self.log.step(event, commands)
        return commands

    def restart(self, modes: frozenset[Chooser]) -> None:
        """Change the modes, with nothing live. They are part of a run's initial state."""
        self.state = attrs.evolve(self.state, modes=modes)
        if self.log is not None:
            self.log.start_run(modes)

    def close(self) -> None:
        if self.log is not None:
            self.log.close()
