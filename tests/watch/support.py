"""A project with a check, a home of its own, and the real programs to run in it."""

import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from inorder._cli import build_app
from inorder._watch.address import ask
from tests.executor.support import eventually

INORDER = str(Path(sys.executable).with_name("inorder"))
CHECK = "./check"
SCRIPT = "#!/bin/sh\ncat lib.py\necho ran >> runs\n"


class Project:
    def __init__(self, root):
        self.path, self.home, self._shown = root / "work", root / "home", root / "shown"
        self.path.mkdir()
        self.home.mkdir()
        self.env = {"PATH": f"{Path(INORDER).parent}:/usr/bin:/bin", "HOME": str(self.home)}
        self.watcher = None
        self.write("lib.py", "one\n")
        self.write("check", SCRIPT).chmod(0o755)

    def write(self, name, text):
        (path := self.path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def declare(self, *checks):
        self.write("inorder.toml", f"checks = {list(checks)!r}\n")
        env = {"XDG_CONFIG_HOME": str(self.home / ".config")}
        done = CliRunner().invoke(build_app(), ["trust", str(self.path), "--yes"], env=env)
        assert done.exit_code == 0

    def inorder(self, *arguments, prefix=(), **options):
        usual = {"cwd": self.path, "env": self.env, "stdout": -1, "stderr": -1}
        stdin = {} if "input" in options else {"stdin": subprocess.DEVNULL}
        return subprocess.run([*prefix, INORDER, *arguments], **usual | stdin | options)

    def watch(self, program=(INORDER, "watch")):
        with self._shown.open("w") as shown:
            self.watcher = subprocess.Popen(
                program, cwd=self.path, env=self.env, stdin=subprocess.DEVNULL, stdout=shown
            )
        eventually(lambda: self.shown("watching"))

    def shown(self, word):
        lines = self._shown.read_text().splitlines()
        return [line[9:] for line in lines if line.startswith(word)]

    def settle(self):
        return ask(str(self.path), "settle", patient=True)

    def is_hit(self, command, expected, **options):
        """Run a command, whose output must be as expected, and say whether it was reused."""
        events = ("reused", "ran", "plain")
        before = [len(self.shown(word)) for word in events]
        assert self.inorder("run", command, **options).stdout == expected
        eventually(lambda: [len(self.shown(word)) for word in events] != before)
        return len(self.shown("reused")) > before[0]

    def close(self):
        if self.watcher is not None:
            self.watcher.terminate()
            self.watcher.wait()
