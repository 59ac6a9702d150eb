"""One run of an agent, whatever format it was logged in."""

from collections.abc import Iterator
from typing import Literal

import attrs

from inorder._calls.interface import Step
from inorder_core import Call

Role = Literal["agent", "user"]


class RecordingError(ValueError):
    """A log cannot be read. The message names the file and, where there is one, the line."""


class UnknownFormat(RecordingError):
    """The file is well formed, but no log of an agent."""


@attrs.define
class Action:
    """A recorded call and what came of it.

    Every harness's shell tool appears as `Call("bash", {"command": ...})`.
    """

    call: Call
    output: str = ""
    answered: bool = False
    failed: bool = False
    exit_code: int | None = None
    seconds: float | None = None
    """How long the agent waited for this call, beyond the earlier calls of its turn."""
    wrote: tuple[str, ...] = ()
    """The files that an editing tool changed."""
    id: str | None = attrs.field(default=None, eq=False)

    def step(self) -> Step:
        return Step(self.call, self.output, self.failed, self.seconds, self.wrote)


@attrs.define
class Turn:
    """One message, with the calls that it issued. In tau2 a user can issue calls too."""

    role: Role
    text: str = ""
    actions: list[Action] = attrs.Factory(list)
    seconds: float | None = None
    """How long the model or the user took to produce the message."""
    elapsed: float | None = None
    """The model's and the tools' time together, where the log cannot tell them apart."""
    origin: str | None = attrs.field(default=None, eq=False)
    """What a copy of this message in another log would share with it."""


@attrs.define
class Recording:
    """One run of an agent on one task."""

    format: str
    turns: list[Turn]
    task: str | None = None
    """The task's id. Several trials of a task share it."""
    domain: str | None = None
    """The task set within which that id is unique, if the log names one."""
    system: str = ""
    reward: float | None = None
    """A grader's score from 0 to 1. None if the run was not graded."""
    finished: bool | None = None
    """Whether the agent ended the run itself, not a limit or an error. None if not logged."""
    source: str = ""
    """The file that it came from."""
    forked: float | None = None
    """When it was forked, if it starts with copies that have lost their origins and their times."""

    @property
    def success(self) -> bool | None:
        """Whether the task was solved. None if the run was not graded."""
        return None if self.reward is None else self.reward >= 1 - 1e-6

    def actions(self) -> Iterator[Action]:
        """The agent's calls, in order."""
        for turn in self.turns:
            if turn.role == "agent":
                yield from turn.actions

    def steps(self) -> Iterator[Step]:
        """The agent's answered calls, as a drafter would observe them."""
        return (action.step() for action in self.actions() if action.answered)
