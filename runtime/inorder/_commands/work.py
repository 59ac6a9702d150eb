"""Calls to the tool that runs commands."""

import asyncio
import contextlib
import hashlib
import marshal
import math
import os
import time
from collections.abc import Callable, Mapping
from pathlib import PurePath

from inorder._calls.results import SALT, output_token
from inorder._commands.early import CommandEarly
from inorder._commands.processes import Exit, Process, Setting
from inorder._commands.workspace import RUNNER_PATIENCE, Workspace
from inorder._executor.work import Early, Ending, RealRun, Work
from inorder._sandbox import Sandbox
from inorder_core import Call, Effect
from inorder_core.driver import Action

_ARGUMENTS = frozenset({"command", "cwd", "env", "timeout"})
_TRACED = frozenset({Effect.READ, Effect.BUFFERED})
_BARRED = frozenset({Effect.IRREVERSIBLE})
_LABEL_LENGTH = 200
_LOCK_POLL_SECONDS = 0.002


def _text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a string, not {type(value).__name__}")
    if "\0" in value:
        raise ValueError(f"{what} holds a NUL character, which no process can be given")
    try:
        os.fsencode(value)
    except UnicodeError as error:
        raise ValueError(f"{what} cannot be given to a process: {error}") from None
    return str.__str__(value)


def _variables(env: object) -> dict[str, str]:
    if not isinstance(env, Mapping):
        raise TypeError(f"env must map names to values, and not be a {type(env).__name__}")
    for name in env:
        if "=" in _text("a name in env", name) or not name:
            raise ValueError(f"{name!r} cannot name an environment variable")
    return {name: _text(f"env[{name!r}]", value) for name, value in env.items()}


def _seconds(timeout: object) -> float:
    if isinstance(timeout, bool) or not isinstance(timeout, int | float):
        raise TypeError(f"timeout must be a number of seconds, not {type(timeout).__name__}")
    if not timeout > 0:
        raise ValueError(f"timeout must be above 0 seconds, or None for no limit, not {timeout}")
    return timeout


class CommandWork(Work):
    is_process = True

    def __init__(self, call: Call, space: Workspace) -> None:
        if unknown := call.args.keys() - _ARGUMENTS:
            known = ", ".join(sorted(_ARGUMENTS))
            raise TypeError(f"a command takes {known}, and not {min(map(str, unknown))!r}")
        cwd, env, timeout = (call.args.get(name) for name in ("cwd", "env", "timeout"))
        self.space = space
        self.command = _text("the command", call.args.get("command"))
        self.script = space.wrap(self.command)
        self.timeout = math.inf if timeout is None else _seconds(timeout)
        self._extra = {} if env is None else _variables(env)
        folder = space.path
        if cwd is not None:
            cwd = os.fspath(cwd) if isinstance(cwd, os.PathLike) else cwd
            folder = str(PurePath(folder, _text("cwd", cwd)))
        self.setting = Setting.capture(folder, self._extra)
        needs, makes = space.rules.operands(self.command)
        effects = _BARRED if makes or space.rules.forbids(self.command) else _TRACED
        action = Action(self._key(), effects, space.lease, needs, makes)
        super().__init__(call, action, self.command[:_LABEL_LENGTH])

    def _key(self) -> str:
        s = self.setting
        # Version 2 of the format does not show which objects are shared.
        parts = marshal.dumps((self.script, s.cwd, s.env, s.umask, s.inherited), 2)
        return hashlib.blake2b(parts, digest_size=16, key=SALT).hexdigest()

    def refresh(self) -> str | None:
        issued, self.setting = self.setting, Setting.capture(self.setting.cwd, self._extra)
        if part := issued.difference(self.setting):
            return f"action check: its {part} changed after it was issued"
        return None

    def difference(self, other: Work) -> str | None:
        if not isinstance(other, CommandWork) or other.command != self.command:
            return None
        part = self.setting.difference(other.setting)
        return part and f"action check: it ran early with a different {part}"

    def journal(self) -> Callable[[], None]:
        return self.space.journal(f"the command {self.label!r}")

    def run(self, intend: Callable[[], bool], done: Callable[[Ending], None]) -> RealRun:
        return _RealCommand(self, done)

    def barrier(self) -> str | None:
        if self.action.makes:
            return f"effect check: it restarts {', '.join(sorted(self.action.makes))}"
        if pattern := self.space.rules.forbids(self.command):
            return f"effect check: it matches `{pattern}`, which is never run early"
        if why := self.space.unavailable():
            return f"record check: there is no sandbox here ({why})"
        why = Sandbox.never_reusable(self.command)
        return why and f"effect check: {why}"

    def early(self) -> Early:
        return CommandEarly(self, self.space, self.script, self.setting)


class _RealCommand:
    interruptible = True

    def __init__(self, work: CommandWork, done: Callable[[Ending], None]) -> None:
        self._work, self._done = work, done
        self._started = time.monotonic()
        self._process: Process | None = None
        self._stopped = False
        self._holding = contextlib.ExitStack()
        self._start()

    def _start(self) -> None:
        work, loop = self._work, asyncio.get_running_loop()
        if self._stopped:
            self._done(Ending())
        elif work.space.share(self._holding) or time.monotonic() > self._started + RUNNER_PATIENCE:
            try:
                self._process = work.space.processes.start(
                    work.script, work.setting, work.timeout, self._ended
                )
            except OSError as error:
                loop.call_soon(self._ended, Exit(error))
        else:
            loop.call_later(_LOCK_POLL_SECONDS, self._start)

    def stop(self) -> None:
        self._stopped = True
        if self._process is not None:
            self._process.kill()

    def _ended(self, end: Exit) -> None:
        self._process = None
        self._holding.close()
        self._work.space.note_command(self._work.command)
        result, seconds = end.result, time.monotonic() - self._started
        if isinstance(result, OSError):
            self._done(Ending(None, result, "failed", seconds, cut_short=str(result)))
        else:
            self._done(Ending(result, None, output_token(result), seconds, end.cpu, end.overrun))
