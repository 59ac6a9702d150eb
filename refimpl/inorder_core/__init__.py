"""The commit protocol as a pure state machine, and a small deterministic executor around it."""

from typing import TYPE_CHECKING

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
from inorder_core._store import ABSENT, BrokenStore, MemoryStore, Store
from inorder_core._tool import Tool, UnknownTool

if TYPE_CHECKING:
    from inorder_core._sqlite import SqliteStore
else:

    def __getattr__(name: str) -> object:
        if name != "SqliteStore":
            raise AttributeError(f"module 'inorder_core' has no attribute {name!r}")
        from inorder_core._sqlite import SqliteStore  # Not every build of Python has sqlite3.

        return SqliteStore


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
