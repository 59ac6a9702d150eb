"""Make a target's own Python environment, once, in the user's cache folder."""

import contextlib
import fcntl
import hashlib
import importlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from inorder_conformance._target import ConformError, Progress

PINS = Path(__file__).parent / "pins"
_LAYOUT = 1
"""Part of each folder's name, so that a folder laid out another way is never opened."""

_READY = "ready"
_STEP_LIMIT = 900
_HEARTBEAT = 10
_NEWER_MINORS = 4


@attrs.frozen
class Environment:
    """Exactly the packages of a pin file, on a Python that is new enough for them."""

    pins: Path
    oldest: tuple[int, int] = (3, 11)

    @property
    def name(self) -> str:
        return self.pins.stem

    @property
    def folder(self) -> Path:
        digest = hashlib.sha256(repr((_LAYOUT, self.oldest, self._requirements())).encode())
        return cache_folder() / f"{self.name}-{digest.hexdigest()[:12]}"

    def python(self, progress: Progress) -> Path:
        """The environment's interpreter, after installing whatever is missing."""
        try:
            python = self.folder / "bin" / "python"
            if not self._is_ready():
                with locked(self.folder, progress) as lock:
                    if not self._is_ready():
                        self._build(lock, progress)
        except OSError as error:
            raise ConformError(
                f"cannot make the environment of {self.name}: {error}. "
                "Set XDG_CACHE_HOME to a folder that you can write to."
            ) from error
        return python

    def _requirements(self) -> list[str]:
        lines = map(str.strip, self.pins.read_text(encoding="utf-8-sig").splitlines())
        return [line for line in lines if line and not line.startswith("#")]

    def _is_ready(self) -> bool:
        # The interpreter is a symlink, which dangles once the Python behind it is uninstalled.
        return (self.folder / _READY).exists() and (self.folder / "bin" / "python").exists()

    def _build(self, lock: int, progress: Progress) -> None:
        """Build in place, since an environment cannot be moved, and mark it ready last."""
        base, uv = find_python(self.oldest, self.name), find_uv()
        folder, started = self.folder, time.monotonic()
        python = folder / "bin" / "python"
        wanted = ["--no-deps", "--requirement", os.fspath(self.pins)]
        steps: list[Sequence[str | Path]]
        if uv is not None:
            steps = [
                [uv, "venv", "--no-project", "--python", base, folder],
                [uv, "pip", "install", "--python", python, *wanted],
            ]
        else:
            steps = [[base, "-m", "venv", folder], [python, "-I", "-m", "pip", "install", *wanted]]
        installer = "uv" if uv else "pip"
        count = len(self._requirements())
        packages = "1 package" if count == 1 else f"{count} packages"
        progress(f"installing {packages} with {installer} in {folder}, once")
        if folder.exists():
            shutil.rmtree(folder)
        try:
            for step in steps:
                self._run(step, lock, progress)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        (folder / _READY).touch()
        progress(f"installed in {time.monotonic() - started:.0f} s")

    def _run(self, argv: Sequence[str | Path], lock: int, progress: Progress) -> None:
        log = self.folder.with_name(f"{self.folder.name}.log")
        with log.open("wb") as output:
            # The installer shares the lock, so that one which outlives us still keeps others out.
            process = subprocess.Popen(
                argv,
                cwd=log.parent,  # away from the settings of whatever project the user is in
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock],
            )
        try:
            problem = self._wait(process, progress)
        finally:
            process.kill()
            process.wait()
        if problem:
            tail = log.read_text(encoding="utf-8", errors="replace").strip()[-1500:]
            raise ConformError(
                f"cannot install {self.name}: {Path(argv[0]).name} {problem}. Check that your "
                f"package index can be reached, and run the command again. {log} ends with:\n{tail}"
            )

    def _wait(self, process: subprocess.Popen[bytes], progress: Progress) -> str | None:
        for waited in range(_HEARTBEAT, _STEP_LIMIT + 1, _HEARTBEAT):
            try:
                code = process.wait(_HEARTBEAT)
            except subprocess.TimeoutExpired:
                progress(f"still installing after {waited} s")
            else:
                return f"exited with status {code}" if code else None
        return f"did not finish within {_STEP_LIMIT} s"


def cache_folder() -> Path:
    chosen = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (chosen if chosen.is_absolute() else Path.home() / ".cache") / "inorder" / "targets"


@contextlib.contextmanager
def locked(folder: Path, progress: Progress) -> Iterator[int]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress(f"waiting for another command, which is installing {folder}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock.fileno()


def find_uv() -> str | None:
    """uv on the PATH, or installed beside this package in an environment that is not active."""
    if found := shutil.which("uv"):
        return os.path.abspath(found)
    with contextlib.suppress(ImportError, FileNotFoundError):
        return str(importlib.import_module("uv").find_uv_bin())
    return None


def find_python(oldest: tuple[int, int], purpose: str) -> str:
    """The path of an installed Python that is new enough. None is ever downloaded."""
    if sys.version_info >= oldest:
        return os.path.realpath(sys.executable)
    probe = f"import sys; print(sys.executable if sys.version_info >= {oldest} else '')"
    for candidate in _pythons(oldest):
        # A version manager's shim can be on the PATH and still refuse to run.
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            found = subprocess.check_output(
                [candidate, "-I", "-c", probe], stderr=subprocess.DEVNULL, text=True, timeout=30
            )
            if found.strip():
                return os.path.realpath(found.strip())
    version = "{}.{}".format(*oldest)
    raise ConformError(
        f"{purpose} needs Python {version} or later, and there is none on the PATH, in pyenv or "
        f"among uv's. Install one (`uv python install {version}`), and run the command again."
    )


def _pythons(oldest: tuple[int, int]) -> Iterator[str | Path]:
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    uv = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or data / "uv" / "python")
    for minor in range(oldest[1], oldest[1] + _NEWER_MINORS):
        version = f"{oldest[0]}.{minor}"
        yield f"python{version}"
        yield from sorted(pyenv.glob(f"{version}.*/bin/python"))
        yield from sorted(uv.glob(f"cpython-{version}.*/bin/python3"))
    yield "python3"
