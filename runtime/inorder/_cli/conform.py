"""``inorder conform``: the judge's own command."""

from inorder_conformance.cli import command

__all__ = ["command"]
