"""The one door into the core, for whoever writes an executor of their own.

A driver sends `events` to a `Controller`, and carries out the `commands` that come back, in order.
It gathers evidence, and decides nothing about committing.

`Toolbox` runs Python tools in this process, early and for real, as both executors do.
`inorder_core.driver.log` reads and checks what a controller logged.
"""

from inorder_core._controller import Controller
from inorder_core._machine import commands, events
from inorder_core._machine.checks import CLOCK, may_write
from inorder_core._machine.state import (
    NONE,
    Action,
    Candidate,
    Chooser,
    Entry,
    Guess,
    Kind,
    Phase,
    Read,
    Record,
    Stage,
    Standing,
    State,
)
from inorder_core._machine.step import step
from inorder_core._observation import Observation
from inorder_core._plain import NotPlain, fingerprint, private_copy
from inorder_core._result import NO_CANDIDATE, REUSED, explain
from inorder_core._runs import RealRun, Toolbox, ToolCall, ToolRun
from inorder_core._world import NANOSECONDS, World

__all__ = [
    "CLOCK",
    "NANOSECONDS",
    "NONE",
    "NO_CANDIDATE",
    "REUSED",
    "Action",
    "Candidate",
    "Chooser",
    "Controller",
    "Entry",
    "Guess",
    "Kind",
    "NotPlain",
    "Observation",
    "Phase",
    "Read",
    "RealRun",
    "Record",
    "Stage",
    "Standing",
    "State",
    "ToolCall",
    "ToolRun",
    "Toolbox",
    "World",
    "commands",
    "events",
    "explain",
    "fingerprint",
    "may_write",
    "private_copy",
    "step",
]
