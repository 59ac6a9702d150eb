"""The frameworks under inorder's integrations, as they are installed beside it."""

import importlib.util
import sys

from inorder_conformance._target import ConformError, Launch, Progress, Target
from inorder_conformance._targets import launch


def _integrated(extra: str, package: str) -> Target:
    def prepare(progress: Progress) -> Launch:
        if importlib.util.find_spec(package) is None:
            raise ConformError(f"{package} is not installed: install inorder's `{extra}` extra")
        module = extra.replace("-", "_")
        return launch(sys.executable, f"{__package__}._adapters.integrated.{module}:Integrated")

    return Target(f"{extra}-inorder", f"{extra}, with inorder's integration", prepare)


INTEGRATED = (
    _integrated("langgraph", "langgraph"),
    _integrated("pydantic-ai", "pydantic_ai"),
    _integrated("openai-agents", "agents"),
)
