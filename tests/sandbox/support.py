"""A workspace, a sandbox on it, and plain bash to compare it with."""

import compileall
import contextlib
import ctypes
import encodings.idna  # noqa: F401  (an unprivileged child may be unable to import it)
import fcntl
import importlib.util
import itertools
import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from inorder._sandbox import Sandbox

UNPRIVILEGED = 54321
PYTHON = shutil.which("python3", path="/usr/bin:/bin") or sys.executable
TWO_WAYS = pytest.mark.parametrize(
    "lab", ["root", "sanitized"][bool(os.geteuid()) :], indirect=True
)
"""For slow tests. The sanitized helper runs as the unprivileged user."""
CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000


def copy_pytest(folder):
    folder.mkdir()
    for name in ["pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py"]:
        origin = Path(importlib.util.find_spec(name).origin)
        if origin.name == "__init__.py":
            shutil.copytree(origin.parent, folder / name)
        else:
            shutil.copy2(origin, folder)
    compileall.compile_dir(folder / "_pytest", quiet=1)
    for name, command in {"python": PYTHON, "pytest": f"{PYTHON} -m pytest"}.items():
        (folder.parent / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')


class Tools:
    def __init__(self, folder):
        self.folder = folder


def python(code):
    return f"python - <<'END'\nimport os, socket, sys\n{code}\nEND"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.002)


def snapshot(root):
    found = {}
    for path in Path(root).rglob("*"):
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            content = os.readlink(path)
        else:
            readable = stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK)
            content = path.read_bytes() if readable else None
        attributes = os.listxattr(path, follow_symlinks=False)
        name = str(path.relative_to(root))
        found[name] = (oct(status.st_mode), status.st_uid, status.st_nlink, attributes, content)
    return found


def enter_user_namespace():
    """Give this test's process mounts and namespace limits of its own."""
    uid, gid = os.geteuid(), os.getegid()
    assert ctypes.CDLL(None).unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")


def mount(kind, path, options=""):
    path.mkdir(exist_ok=True)
    arguments = kind.encode(), bytes(path), kind.encode(), 0, options.encode()
    assert ctypes.CDLL(None).mount(*arguments) == 0


class Lab:
    def __init__(self, tools, helper, drops_privileges):
        self.drops_privileges = drops_privileges
        self.helper = str(tools.folder / helper)
        self.base = Path(tempfile.mkdtemp(prefix="sandbox-test-", dir="/tmp"))
        self.elsewhere = Path(tempfile.mkdtemp(prefix="sandbox-test-", dir="/var/tmp"))
        """Outside every overlay, unless it holds the workspace or the home folder."""
        self.ws, self.home = self.base / "ws", self.base / "home"
        self.scratch = self.elsewhere / "scratch"
        for folder in [self.base, self.elsewhere, self.ws, self.home, self.scratch]:
            folder.mkdir(exist_ok=True)
            if drops_privileges:
                os.chown(folder, UNPRIVILEGED, UNPRIVILEGED)
        self.env = {
            "PATH": f"{tools.folder}:/usr/bin:/bin",
            "HOME": str(self.home),
            "PYTHONPATH": str(tools.folder / "modules"),
            **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{who}_EMAIL": "test@localhost" for who in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{who}_DATE": "1700000000 +0000" for who in ("AUTHOR", "COMMITTER")},
        }
        self._names = itertools.count(1)
        self._box = None

    def remove(self):
        subprocess.run(["chmod", "-R", "u+rwx", self.base, self.elsewhere], check=False)
        subprocess.run(["rm", "-rf", self.base, self.elsewhere], check=True)

    @contextlib.contextmanager
    def running(self):
        with contextlib.ExitStack() as self.stack:
            yield
        assert not list(self.scratch.iterdir()), "a scratch folder was left"

    def sandbox(self, **options):
        options = {"scratch": self.scratch, "helper": self.helper, **options}
        self._box = self.stack.enter_context(Sandbox(self.ws, **options))
        return self._box

    @property
    def box(self):
        return self._box or self.sandbox()

    def real(self, command, cwd=None):
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=cwd or self.ws,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
            check=False,
        )
        return done.stdout, done.stderr, done.returncode

    def given(self, command):
        out, err, code = self.real("set -e\n" + command)
        assert code == 0, err
        return out

    def start(self, command, parent=None, box=None, **options):
        options = {"cwd": self.ws, "env": self.env, "umask": 0o022, "background": False, **options}
        return (box or self.box).launch(command, name=next(self._names), parent=parent, **options)

    def early(self, command, parent=None, **options):
        """A finished run that can be reused."""
        run = self.start(command, parent, **options)
        assert not run.record.reasons, run.record.reasons
        return run

    def refused(self, command, parent=None):
        """Why the command cannot be reused."""
        reasons = self.start(command, parent).record.reasons
        assert reasons, "it could be reused"
        return "; ".join(reasons)

    def outdated(self, run):
        """The reads that are not current, by the core's rule."""
        installed = {each.name: each.installed or {} for each in run.ancestors}
        current = self.box.validate(run).versions
        return [
            read.resource
            for read, now in zip(run.record.reads, current, strict=True)
            if now
            != (read.version if read.source is None else installed[read.source].get(read.resource))
        ]

    def is_current(self, run):
        return self.box.stale(run) is None

    def promote(self, run, box=None):
        box = box or self.box
        promotion = box.promote(run, run.record.writes)
        box.end_promotion()
        return promotion

    def commit(self, run):
        assert not run.record.reasons, run.record.reasons
        assert not (outdated := self.outdated(run)), outdated
        promotion = self.promote(run)
        assert (promotion.refused, promotion.clashes) == (None, ())
        assert tuple(promotion.installed) == run.record.writes
        return run.record.stdout, run.record.stderr, run.record.exit_code

    def chain(self, *commands):
        runs = []
        for command in commands:
            runs.append(self.early(command, runs[-1] if runs else None))
        return runs

    def matches_bash(self, *commands):
        """Run a chain early and commit it. Results and files must be plain bash's on a twin."""
        twin = self.ws.with_name("twin")
        self.given(f"rm -rf {twin}; cp -a . {twin}")
        expected = [self.real(command, twin) for command in commands]
        before = snapshot(self.ws)
        runs = self.chain(*commands)
        assert snapshot(self.ws) == before, "an early run leaked"
        assert (results := [self.commit(run) for run in runs]) == expected, (results, expected)
        assert snapshot(self.ws) == snapshot(twin), (commands, snapshot(self.ws), snapshot(twin))
        return expected

    def gate(self):
        return Gate(self)


class Gate:
    """Holds a command at a chosen point: opening a file on which we have a lease blocks."""

    def __init__(self, lab):

        path = lab.elsewhere / f"gate-{next(lab._names)}"
        path.write_text("\n")
        os.utime(path, (0, 0))
        self.command = f"read -r _ < {path}"
        self._fd = os.open(path, os.O_RDONLY)
        fcntl.fcntl(self._fd, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(self._fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)

    def reached(self, run):
        def blocked():
            return fcntl.fcntl(self._fd, fcntl.F_GETLEASE) != fcntl.F_WRLCK

        wait_until(lambda: blocked() or run.future.done())
        assert blocked(), run.record

    def open(self):
        fcntl.fcntl(self._fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        os.close(self._fd)
