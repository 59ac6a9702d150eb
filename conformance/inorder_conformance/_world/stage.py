"""The world, and the fresh part of it in which one story is played."""

import contextlib
import functools
import itertools
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from inorder_conformance import _commands
from inorder_conformance._direct import Files, write_file
from inorder_conformance._scripts import AFAR, LAB, in_the_lab
from inorder_conformance._story import EDGES, Act, Change, Story, file
from inorder_conformance._tools import OUTSIDE, Entry
from inorder_conformance._world.server import Network, Server
from inorder_conformance._world.witness import CommandWitness, FunctionWitness, Inotify, Witness

ROOT = "<world>"
"""What stands for a story's own folder in an observation."""

_COARSE_TICK = 0.012
_FOLDERS = ("work", "outside", "state")
_MEMORY = "/dev/shm"


class World:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="inorder-conform-")).resolve()
        self.server = Server()
        self.inotify = Inotify()
        self.names = (f"s{number}" for number in itertools.count(1))
        self.stage: Stage | None = None

    def mark(self, token: str, edge: str) -> None:
        """How a function tool in the judge's own process reports, with no request."""
        if self.stage is not None:
            self.stage.functions.mark(token, edge)

    @functools.cached_property
    def coarse(self) -> bool:
        """Whether two quick changes to a file can leave it with the same change time."""
        probe = self.folder / "probe"
        stamps = set()
        for _ in range(20):
            write_file(str(probe), Entry("file", "x"))
            stamps.add(probe.stat().st_ctime_ns)
        return len(stamps) < 20

    @functools.cached_property
    def folds_case(self) -> bool:
        (self.folder / "case").touch()
        return (self.folder / "CASE").exists()

    def close(self) -> None:
        self.server.close()
        self.inotify.close()
        shutil.rmtree(self.folder, ignore_errors=True)


class Stage:
    """One story's files, counter, remote resource and witness."""

    def __init__(self, world: World, story: Story) -> None:
        self._world = world
        self._form = story.form
        self._name = next(world.names)
        self.root = f"{world.folder}/{self._name}"
        for folder in ("", *_FOLDERS):
            os.mkdir(f"{self.root}/{folder}")
        self._files = Files(f"{self.root}/work", f"{self.root}/outside")
        self._watched = sorted({path.partition("/")[0] for path in story.paths()})
        for path, entry in sorted(story.files.items()):
            self._files.put(path, entry)
        if story.scripted:
            os.mkdir(f"{self.root}/work/{LAB}")
        self._afar = self._far_folder(story)
        self._outsiders: list[subprocess.Popen[bytes]] = []
        self.functions = FunctionWitness()
        self.witness: Witness = self.functions
        self.revision = 0
        if story.form == "commands":
            marks = {(c.token, edge) for c in story.acts() for edge in EDGES}
            self.witness = CommandWitness(world.inotify, Path(self.root, "marks"), marks)
        if any(call.tool == "edition" for call in story.acts()):
            self.revise()
        self.revision = 1
        self.network = world.server.stories[self._name] = Network(self.functions.mark)
        world.stage = self

    def _far_folder(self, story: Story) -> str | None:
        if not any(AFAR in script.text for script in story.called_scripts()):
            return None
        memory = _MEMORY if os.access(_MEMORY, os.W_OK) else self.root
        folder = tempfile.mkdtemp(prefix="inorder-conform-", dir=memory)
        os.symlink(folder, f"{self.root}/{AFAR}")
        return folder

    def describe(self, *, elsewhere: bool = False) -> dict[str, Any]:
        """The world's part of a `begin` message, for this story's folders or for new ones."""
        root = tempfile.mkdtemp(dir=self.root) if elsewhere else self.root
        for folder in _FOLDERS if elsewhere else ():
            os.mkdir(f"{root}/{folder}")
        return {
            "form": self._form,
            "workspace": f"{root}/work",
            "outside": f"{root}/outside",
            "state": f"{root}/state",
            "url": f"http://127.0.0.1:{self._world.server.port}/{self._name}",
        }

    def command(self, call: Act) -> str:
        return _commands.render(
            call,
            f"{self.root}/marks/{call.token}",
            lambda path: self._files.locate(path) if path.startswith(OUTSIDE) else path,
            port=str(self._world.server.port),
            prefix=f"/{self._name}",
            outside=f"{self.root}/outside",
            python=os.path.realpath(sys.executable),
        )

    def revise(self) -> None:
        self.revision += 1
        if self._form == "commands":
            script = file(f"#!/bin/sh\necho edition {self.revision}\n", 0o755)
            self.change(Change(_commands.EDITION, script), atomic=False)

    def outsiders_command(self, script: str) -> str:
        return "umask 022; " + in_the_lab(script, shlex.quote(f"{self.root}/outside"))

    def meddle(self, script: str) -> None:
        """Run an outsider's script. Its shell stays, so that its process group can be ended."""
        if self._world.coarse:
            time.sleep(_COARSE_TICK)
        text = self.outsiders_command(script)
        shell = subprocess.Popen(
            ["bash", "-c", f"{text} >/dev/null </dev/null; echo; read -r _"],
            cwd=f"{self.root}/work",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._outsiders.append(shell)
        assert shell.stdout
        shell.stdout.readline()

    def locate(self, path: str) -> str:
        """Of a script's file, in the lab or afar."""
        if self._afar and path.startswith(f"{AFAR}/"):
            return self._afar + path.removeprefix(AFAR)
        return f"{self.root}/work/{LAB}/{path}"

    def names(self, folder: str) -> list[str]:
        return self._files.names(folder)

    def change(self, change: Change, *, atomic: bool, at_once: bool = False) -> bool:
        """Make an outsider's change, unless its directory is missing.

        While a call may be running it is one rename, as the oracle assumes. Otherwise it is the
        smallest change that does the job, which is the hardest to notice.
        """
        path, entry = change.path, change.entry
        parent = path.rpartition("/")[0]
        if parent and (self._files.entry(parent) or Entry("")).kind != "dir":
            return False
        # Keep the change visible to a runtime that trusts change times.
        if not at_once and self._world.coarse:
            time.sleep(_COARSE_TICK)
        real, old = self._files.locate(path), self._files.entry(path)
        if old and entry and old.kind != entry.kind:
            self._files.put(path, None)
        if entry is None or entry.kind != "file":
            self._files.put(path, entry)
        elif atomic:
            write_file(f"{self.root}/staged", entry)
            os.rename(f"{self.root}/staged", real)
        elif old is not None and entry == old._replace(mode=entry.mode):
            os.chmod(real, entry.mode)
        else:
            self._files.put(path, entry)
        return True

    def look(self) -> dict[str, Entry]:
        """Everything at or under the names that the story uses."""
        seen = {}
        pending = list(self._watched)
        while pending:
            path = pending.pop()
            if (entry := self._files.entry(path)) is not None:
                seen[path] = entry
                if entry.kind == "dir":
                    pending += (f"{path}/{name}" for name in self._files.names(path))
        return seen

    def close(self) -> None:
        self.witness.close()
        for shell in self._outsiders:
            with shell, contextlib.suppress(OSError):
                os.killpg(shell.pid, signal.SIGKILL)
        self._world.stage = None
        del self._world.server.stories[self._name]
        for folder in filter(None, (self.root, self._afar)):
            shutil.rmtree(folder, ignore_errors=True)
