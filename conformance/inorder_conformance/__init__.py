"""Audit an agent runtime against the serial promise.

Importing this package loads only the standard library, so that an adapter can run in the
environment of the runtime that it drives.
"""

from inorder_conformance._adapter import Adapter, Call, Declaration, Result, Session
from inorder_conformance._serve import serve
from inorder_conformance._tools import Access, Entry, Tool

__all__ = [
    "Access",
    "Adapter",
    "Call",
    "Declaration",
    "Entry",
    "Result",
    "Session",
    "Tool",
    "serve",
]
