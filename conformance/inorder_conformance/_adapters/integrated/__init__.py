"""The frameworks with inorder's integrations plugged in, each through the framework's adapter."""

from inorder_conformance._adapter import Adapter


def reads(adapter: Adapter, names: list[str]) -> list[str]:
    """The tools that a user would mark as reads: those that the session says change nothing."""
    return [name for name in names if adapter.session.tools[name].effect in ("pure", "read")]
