"""Install an agent's npm package, once and without its scripts, in the user's cache folder."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import attrs

from inorder_conformance._target import ConformError, Progress
from inorder_conformance._targets.environment import cache_folder, locked

_LIMIT = 900
_FLAGS = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--save-exact")


@attrs.frozen
class Package:
    name: str
    version: str
    node: str = "18"  # the oldest Node.js that runs it

    @property
    def folder(self) -> Path:
        name = self.name.removeprefix("@").replace("/", "-")
        return cache_folder() / f"npm-{name}-{self.version}"

    def modules(self, progress: Progress) -> Path:
        """Its `node_modules`, after installing it if need be."""
        self._check_node()
        try:
            if not (self.folder / "ready").exists():
                with locked(self.folder, progress) as lock:
                    if not (self.folder / "ready").exists():
                        self._install(lock, progress)
        except OSError as error:
            raise ConformError(
                f"cannot install {self.name}: {error}. "
                "Set XDG_CACHE_HOME to a folder that you can write to."
            ) from error
        return self.folder / "node_modules"

    def _check_node(self) -> None:
        needs = f"{self.name} needs Node.js {self.node} or later"
        advice = "Install it from https://nodejs.org, put it first on the PATH, and try again"
        try:
            found = subprocess.check_output(["node", "--version"], text=True, timeout=60).strip()
        except (OSError, subprocess.SubprocessError):
            raise ConformError(f"{needs}, and no node on the PATH runs. {advice}") from None
        if _numbers(found) < _numbers(self.node):
            raise ConformError(f"{needs}, and {shutil.which('node')} is {found}. {advice}")

    def _install(self, lock: int, progress: Progress) -> None:
        wanted = f"{self.name}@{self.version}"
        if (npm := shutil.which("npm")) is None:
            raise ConformError(
                f"cannot install {wanted}: npm, a part of Node.js, is not on the PATH"
            )
        progress(f"installing {wanted} with npm in {self.folder}, once")
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        try:
            subprocess.run(
                [os.path.abspath(npm), "install", "--prefix", self.folder, *_FLAGS, wanted],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                pass_fds=[lock],  # so that an npm which outlives us still keeps others out
                timeout=_LIMIT,
                check=True,
            )
        except subprocess.SubprocessError as error:
            shutil.rmtree(self.folder, ignore_errors=True)
            said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip()[-1500:]
            late = isinstance(error, subprocess.TimeoutExpired)
            raise ConformError(
                f"cannot install {wanted}: npm {f'took over {_LIMIT} s' if late else 'failed'}."
                f" Check the version, and that your registry can be reached. It said:\n{said}"
            ) from None
        (self.folder / "ready").touch()


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", version)]
