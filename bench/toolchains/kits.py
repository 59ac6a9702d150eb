"""Installing the toolchains that `kits.toml` lists, each once."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from attrs import Factory, field, frozen

CACHE = Path(os.environ.get("INORDER_TOOLCHAINS", f"/var/tmp/inorder-toolchains-{os.geteuid()}"))
"""Not in the home folder, which the ordinary user of a trial could not read."""


class SetupError(Exception):
    """A kit cannot be installed. The message says what is missing."""


@frozen
class Kit:
    name: str
    conda: Sequence[str] = ()
    needs: Sequence[str] = ()
    setup: str = ""
    env: Mapping[str, str] = field(default=Factory(dict), repr=False)

    @property
    def folder(self) -> Path:
        return CACHE / f"{self.name}-{hashlib.sha256(repr(self).encode()).hexdigest()[:8]}"

    def install(self) -> None:
        CACHE.mkdir(parents=True, exist_ok=True)
        if CACHE.stat().st_uid != os.geteuid():
            raise SetupError(f"{CACHE} is another user's: set INORDER_TOOLCHAINS to a folder")
        with open(f"{self.folder}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if (self.folder / "ready").exists():
                return
            print(f"installing {self.name} in {self.folder}", file=sys.stderr)
            shutil.rmtree(self.folder, ignore_errors=True)
            if self.conda:
                create = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p"]
                self._run([*create, str(self.folder), *self.conda], CACHE)
            self.folder.mkdir(exist_ok=True)
            self._run(["bash", "-ec", self.setup], self.folder)
            (self.folder / "ready").touch()

    def _run(self, argv: Sequence[str], cwd: Path) -> None:
        env = os.environ | {"PATH": f"{_path(closure([self.name]))}:{os.environ['PATH']}"}
        try:
            done = subprocess.run(
                argv, cwd=cwd, env=env, umask=0o022, capture_output=True, errors="replace"
            )
        except FileNotFoundError:
            raise SetupError(f"{self.name} needs {argv[0]}, which is not on the PATH") from None
        if done.returncode:
            raise SetupError(f"cannot install {self.name}:\n{(done.stdout + done.stderr)[-2000:]}")


KITS = {
    name: Kit(name, **entry)
    for name, entry in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items()
}


def closure(names: Iterable[str]) -> list[Kit]:
    """These kits, each after those that it needs."""
    found = (kit for name in names for kit in (*closure(KITS[name].needs), KITS[name]))
    return list({kit.name: kit for kit in found}.values())


def _path(kits: Iterable[Kit]) -> str:
    return ":".join(f"{kit.folder}/bin" for kit in kits)


def variables(kits: Sequence[Kit]) -> dict[str, str]:
    """All of a command's environment but HOME. No tool may use the network or send telemetry."""
    env = {"PATH": f"{_path(kits)}:/usr/bin:/bin".lstrip(":"), "LANG": "C.UTF-8"}
    for kit in kits:
        env |= {name: value.replace("$KIT", str(kit.folder)) for name, value in kit.env.items()}
    return env
