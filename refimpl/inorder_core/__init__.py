"""The commit protocol as a pure state machine, and a small executor around it."""

from inorder_core._call import Call

__all__ = ["Call"]
