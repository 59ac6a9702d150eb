"""The table in `tools.toml`, and running a tool's trial as one user or another."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import asdict, frozen

from bench.toolchains import kits, trial

ORDINARY_USER = 54321
_PACKAGES = ("attr", "attrs", "inorder", "inorder_core")
_PATIENCE = 900


@frozen
class Tool:
    name: str
    command: str
    source: str
    values: Sequence[str]
    files: Mapping[str, str]
    kits: Sequence[str] = ()
    setup: str = ""
    by_the_clock: str = "(?!)"


def _read() -> dict[str, Tool]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    return {
        name: Tool(name, **table["projects"][entry.pop("project")] | entry)
        for name, entry in table["tools"].items()
    }


TOOLS = _read()


def try_tool(tool: Tool, drop_root: bool = False) -> trial.Outcome:
    """Raises SetupError if the trial cannot be held."""
    needed = kits.closure(tool.kits)
    for kit in needed:
        kit.install()
    homes = [str(home) for kit in needed if (home := kit.folder / "home").exists()]
    # Not in /tmp, where one overlay would cover the workspace and the home folder together, nor
    # in any busy folder: bundlers list each one above their project.
    (trials := kits.CACHE / "trials").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=trials) as base:
        folder = f"{base}/trial"
        os.mkdir(folder)
        env = kits.variables(needed) | {"HOME": f"{folder}/home", "TMPDIR": f"{folder}/tmp"}
        argv, identity = [sys.executable, trial.__file__], dict[str, Any]()
        if drop_root:
            argv = _within_reach(Path(base))
            identity = {"user": ORDINARY_USER, "group": ORDINARY_USER, "extra_groups": []}
            os.chown(folder, ORDINARY_USER, ORDINARY_USER)
        spec = trial.Trial(
            tool.command,
            tool.source,
            tool.values,
            tool.files,
            tool.setup,
            tool.by_the_clock,
            homes,
            folder,
        )
        done = subprocess.run(
            argv,
            input=json.dumps(asdict(spec)),
            cwd=folder,
            env=env,
            capture_output=True,
            text=True,
            timeout=_PATIENCE,
            check=False,
            **identity,
        )
    if done.returncode:
        raise kits.SetupError(f"{tool.name} cannot be tried: {done.stderr[-2000:]}")
    return trial.Outcome(**json.loads(done.stdout))


def _within_reach(base: Path) -> list[str]:
    """Root's Python and checkout may be closed to others, so this is the system's, with copies."""
    for name in _PACKAGES:
        spec = importlib.util.find_spec(name)
        assert spec is not None
        assert spec.origin is not None
        shutil.copytree(Path(spec.origin).parent, base / name)
    shutil.copy(trial.__file__, base)
    subprocess.run(["chmod", "-R", "a+rX", base], check=True)
    return ["/usr/bin/python3", str(base / "trial.py")]
