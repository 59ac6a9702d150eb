"""Compile the sandbox's helper, and give wheels the specification for `check-log --tlc`."""

import os
import platform
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SANDBOX = Path("runtime/inorder/_sandbox")
# Not -Werror: a newer compiler's new warning must not cost a user the sandbox. The tests add it.
FLAGS = ["-std=gnu11", "-O2", "-pthread", "-Wall", "-Wextra", "-Wshadow"]


def compile_helper(sources: Path, target: Path, *extra_flags: str) -> str | None:
    """Returns why the helper could not be built, or None if it was."""
    if sys.platform != "linux" or platform.machine() != "x86_64":
        return "it needs Linux on x86-64"
    # A running helper cannot be overwritten, but its name can be given to a new one.
    fresh = target.with_name(f"{target.name}.{os.getpid()}")
    compiler = shlex.split(os.environ.get("CC") or "cc")
    files = sorted(map(str, sources.glob("*.c")))
    try:
        result = subprocess.run(
            [*compiler, *FLAGS, *extra_flags, "-o", str(fresh), *files],
            capture_output=True,
            text=True,
            check=False,
        )
    except OSError as error:
        return f"no C compiler could be run ({error})"
    if result.returncode:
        return f"the C compiler failed:\n{result.stderr}"
    fresh.replace(target)
    return None


class BuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        helper = Path(self.root, SANDBOX, "inorder-helper")
        problem = compile_helper(helper.with_name("helper"), helper)
        if problem:
            helper.unlink(missing_ok=True)  # one from older sources would not match the package
            self.app.display_warning(f"No sandbox, so commands will run serially: {problem}")
        if version == "editable":
            return
        for module in Path(self.root, "spec").glob("*.tla"):
            build_data["force_include"][str(module)] = f"inorder/_spec/{module.name}"
        if not problem:
            build_data["force_include"][str(helper)] = "inorder/_sandbox/inorder-helper"
            build_data["pure_python"] = False
            build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
