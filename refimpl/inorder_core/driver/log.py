"""Reading a controller's log, and checking it against the protocol."""

from inorder_core._log.reader import Cut, Header, Item, LoggedStep, Note, UnreadableLog, read_log
from inorder_core._log.replay import Breach, Verdict, replay

__all__ = [
    "Breach",
    "Cut",
    "Header",
    "Item",
    "LoggedStep",
    "Note",
    "UnreadableLog",
    "Verdict",
    "read_log",
    "replay",
]
