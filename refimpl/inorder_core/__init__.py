"""The commit protocol as a pure state machine, and a small deterministic executor around it."""

from inorder_core._call import Call
from inorder_core._context import Context
from inorder_core._http import Http
from inorder_core._machine.commands import Caveat, Outcome
from inorder_core._machine.state import Effect
from inorder_core._machine.step import IllegalEvent
from inorder_core._outside import Outside
from inorder_core._reference.executor import Executor
from inorder_core._reference.handles import Move, Ticket
from inorder_core._result import NotCommitted, Result
from inorder_core._sqlite import SqliteStore
from inorder_core._store import ABSENT, BrokenStore, MemoryStore, Store
from inorder_core._tool import Tool, UnknownTool

__all__ = [
    "ABSENT",
    "BrokenStore",
    "Call",
    "Caveat",
    "Context",
    "Effect",
    "Executor",
    "Http",
    "IllegalEvent",
    "MemoryStore",
    "Move",
    "NotCommitted",
    "Outcome",
    "Outside",
    "Result",
    "SqliteStore",
    "Store",
    "Ticket",
    "Tool",
    "UnknownTool",
]
