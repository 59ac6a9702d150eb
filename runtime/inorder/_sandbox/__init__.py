"""The Linux sandbox: runs a command on overlays, records what it read, and promotes what it wrote.

It gathers evidence and never decides to commit. `docs/reference/sandbox.md` explains how it works.
"""

from inorder._sandbox.box import Sandbox
from inorder._sandbox.evidence import Limits, PendingWrite, Promotion, Read, Record, Validation
from inorder._sandbox.journal import JournalError
from inorder._sandbox.recovery import Orphan
from inorder._sandbox.run import Run

__all__ = [
    "JournalError",
    "Limits",
    "Orphan",
    "PendingWrite",
    "Promotion",
    "Read",
    "Record",
    "Run",
    "Sandbox",
    "Validation",
]
