"""The commit protocol as a pure state machine, and a small deterministic executor around it."""

from inorder_core._call import Call
from inorder_core._context import Context
from inorder_core._machine.commands import Caveat, Outcome
from inorder_core._machine.state import Effect
from inorder_core._machine.step import IllegalEvent
from inorder_core._reference.executor import Executor
from inorder_core._reference.handles import Move, Ticket
from inorder_core._result import NotCommitted, Result
from inorder_core._store import ABSENT, MemoryStore, Store
from inorder_core._tool import Tool, UnknownTool
from inorder_core._world import Outside

__all__ = [
    "ABSENT",
    "Call",
    "Caveat",
    "Context",
    "Effect",
    "Executor",
    "IllegalEvent",
    "MemoryStore",
    "Move",
    "NotCommitted",
    "Outcome",
    "Outside",
    "Result",
    "Store",
    "Ticket",
    "Tool",
    "UnknownTool",
]
