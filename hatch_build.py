"""Put the specification that `check-log --tlc` needs into the wheel."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            for module in Path(self.root, "spec").glob("*.tla"):
                build_data["force_include"][str(module)] = f"inorder/_spec/{module.name}"
