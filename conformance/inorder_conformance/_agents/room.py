"""Where an agent runs: a network with only loopback, a scratch home and a clean environment."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from inorder_conformance._agents.model import Model, Request
from inorder_conformance._target import ConformError

KEY = "sk-dummy"
TICK = 0.02
_LAST_OUTPUT = 2000


class Room:
    """One agent at a time, and the scripted model that is all it can reach.

    Closing the room ends every process that was started in it, and removes its folders.
    """

    def __init__(self, *, isolated: bool = True) -> None:
        with contextlib.ExitStack() as stack:
            scratch = tempfile.TemporaryDirectory(prefix="inorder-", ignore_cleanup_errors=True)
            self.root = Path(stack.enter_context(scratch)).resolve()
            self.home, self.work = self.root / "home", self.root / "work"
            for name in ("home", "work", "tmp"):
                (self.root / name).mkdir()
            self._channel, theirs = socket.socketpair()
            keeper = os.fspath(Path(__file__).with_name("keeper.py"))
            mode = "isolated" if isolated else "shared"
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-I", "-S", keeper, str(theirs.fileno()), mode],
                    env={k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # so that it outlives a Ctrl-C, and cleans up
                )
            stack.callback(process.wait)
            stack.enter_context(self._channel)
            self._answers = stack.enter_context(self._channel.makefile("rb"))
            said, descriptors, _, _ = socket.recv_fds(self._channel, 1000, 1)
            if not descriptors:
                raise ConformError(
                    f"cannot make a network namespace for the agent ({said.decode()}). Allow user"
                    " namespaces, or pass --no-namespace to accept that it can reach your network"
                )
            os.set_inheritable(descriptors[0], False)
            self.model = stack.enter_context(Model(socket.socket(fileno=descriptors[0])))
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def start(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        """Start a program in `work`. Of our own environment it gets only PATH."""
        clean = {
            "PATH": os.pathsep.join(map(os.path.abspath, os.get_exec_path())),
            "HOME": os.fspath(self.home),
            "TMPDIR": os.fspath(self.root / "tmp"),
            "PWD": os.fspath(self.work),
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
            "OPENAI_BASE_URL": self.model.url,
            "OPENAI_API_BASE": self.model.url,
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.model.origin,
            "ANTHROPIC_API_KEY": KEY,
        }
        where = {"cwd": os.fspath(self.work), "log": os.fspath(self.root / "output")}
        answer = self._ask("start", argv=list(argv), env={**clean, **(env or {})}, **where)
        if "error" in answer:
            raise ConformError(answer["error"])

    def request(self, timeout: float) -> Request | None:
        """The agent's next request with tools, or None if it exits or stays silent."""
        deadline = time.monotonic() + timeout
        while (request := self.model.next(2 * TICK)) is None:
            if self.exit_code is not None or time.monotonic() > deadline:
                return self.model.next(0)
        return request

    @property
    def exit_code(self) -> int | None:
        """Of the program that was started last: None while it runs, and negative for a signal."""
        code: int | None = self._ask("poll")["code"]
        return code

    @property
    def empty(self) -> bool:
        """Whether every process has ended, orphans included."""
        return sys.platform == "linux" and bool(self._ask("poll")["empty"])

    def signal(self, number: int, *, group: bool) -> None:
        """Signal the started program, or its process group as a terminal does."""
        self._ask("send", number=number, group=group)

    def clear(self) -> None:
        """Send SIGKILL to every process, and wait until they have gone."""
        self._ask("clear")

    def output(self) -> str:
        """The end of what the programs have printed."""
        with (self.root / "output").open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _LAST_OUTPUT))
            return file.read().decode(errors="replace").strip()

    def _ask(self, do: str, **arguments: object) -> Any:
        with contextlib.suppress(ConnectionError):
            self._channel.sendall(json.dumps({"do": do, **arguments}).encode() + b"\n")
            if line := self._answers.readline():
                return json.loads(line)
        raise ConformError("the process that keeps the agent was killed")
