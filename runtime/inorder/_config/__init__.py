"""A workspace's settings: `inorder.toml`, or `[tool.inorder]` in `pyproject.toml`."""

import logging
from typing import Any

from inorder._config.document import ConfigError, find_document
from inorder._config.settings import read_settings, widening
from inorder._config.trust import is_trusted

__all__ = ["ConfigError", "workspace_options"]

logger = logging.getLogger("inorder")

_PARTS = {"services": "services.*.files"}


def workspace_options(workspace: str) -> dict[str, Any]:
    """The executor's options that the workspace sets, less any that it is not trusted to."""
    document = find_document(workspace)
    if document is None:
        return {}
    settings = read_settings(document)
    wider = widening(settings)
    if wider and not is_trusted(workspace, wider):
        logger.warning(
            "inorder: %s is not trusted, so its %s ignored. To allow that, run `inorder trust` in"
            " that folder.",
            document.path,
            ", ".join(_PARTS.get(name, name) for name in wider)
            + (" is" if len(wider) == 1 else " are"),
        )
        settings = settings.without(wider)
    return settings.options()
