"""Calls to the tool that runs commands."""

import asyncio
import contextlib
import hashlib
import marshal
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePath

from inorder._calls.results import SALT, Output, output_token
from inorder._commands import race, reasons
from inorder._commands.processes import Process, Setting
from inorder._commands.workspace import Workspace
from inorder._executor.invocation import post
from inorder._executor.work import Early, Ending, Promoted, RealRun, Reporter, Work
from inorder._sandbox import Run, Sandbox, evidence
from inorder._sandbox.progress import Progress, crowding
from inorder_core import Call, Caveat, Effect
from inorder_core.driver import NONE, Action, Kind, Read, Record
from inorder_core.driver import commands as cmd
from inorder_core.driver import events as ev

_ARGUMENTS = frozenset({"command", "cwd", "env", "timeout"})
_TRACED = frozenset({Effect.READ, Effect.BUFFERED})
_BARRED = frozenset({Effect.IRREVERSIBLE})
_LABEL_LENGTH = 200
_TIDY_SECONDS = 0.02

TIME_LIMIT = Read("the time limit", "kept")
"""A timeout is a dependency and no part of the action, so that a draft need not guess it."""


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
        return self.space.note_intent(f"the command {self.label!r}")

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
        assert self.space.box is not None
        return CommandEarly(self, self.space.box)


class _RealCommand:
    interruptible = True

    def __init__(self, work: CommandWork, done: Callable[[Ending], None]) -> None:
        loop = asyncio.get_running_loop()
        self._work, self._done = work, done
        self._started = time.monotonic()
        self._process: Process | None = None
        self._timer: asyncio.TimerHandle | None = None
        try:
            self._process = work.space.processes.start(work.script, work.setting, self._ended)
        except OSError as error:
            loop.call_soon(self._ended, error, 0.0)
            return
        if work.timeout < math.inf:
            self._timer = loop.call_later(work.timeout, self._time_out, self._process)

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()

    def _time_out(self, process: Process) -> None:
        process.kill(timed_out=True)

    def _ended(self, result: Output | OSError, cpu: float) -> None:
        self._process = None
        if self._timer is not None:
            self._timer.cancel()
        seconds = time.monotonic() - self._started
        if isinstance(result, OSError):
            self._done(Ending(None, result, "failed", seconds, cut_short=str(result)))
            return
        overrun = f"it timed out after {self._work.timeout:g} s" if result.timed_out else ""
        self._done(Ending(result, None, output_token(result), seconds, cpu, overrun))


class CommandEarly(Early):
    """A command in the sandbox."""

    work: CommandWork

    def __init__(self, work: CommandWork, box: Sandbox) -> None:
        super().__init__(work)
        self._box = box
        self._run: Run | None = None
        self._loaded: tuple[Read, ...] = ()
        self._timed = False
        self._hurried = Progress()
        self._spent = 0.0
        self._lock = contextlib.ExitStack()

    def launch(self, below: Sequence[Early], reporter: Reporter) -> None:
        work, loop = self.work, asyncio.get_running_loop()
        if Setting.capture(work.setting.cwd, {}).inherited != work.setting.inherited:
            raise RuntimeError("this process's limits or identity changed")
        self._loaded = tuple(
            Read(name, work.space.world.loaded_version(name), kind=Kind.LOADED)
            for name in sorted(work.action.needs)
        )
        parents = [early._run for early in below if isinstance(early, CommandEarly)]
        self._run = self._box.launch(
            work.script,
            cwd=work.setting.cwd,
            env={os.fsdecode(name): os.fsdecode(value) for name, value in work.setting.env.items()},
            umask=work.setting.umask,
            name=self.id,
            parent=parents[-1] if parents else None,
            background=self.call == NONE,
        )
        self._run.future.add_done_callback(
            lambda future: post(loop, self._ended, future.result(), reporter)
        )

    def _ended(self, found: evidence.Record, reporter: Reporter) -> None:
        if self._run is None:
            return
        output = Output(found.stdout, found.stderr, found.exit_code)
        token = output_token(output)
        self.ending = Ending(
            output, None, token, found.duration, found.cpu, overhead=found.overhead
        )
        self.memory = len(found.stdout) + len(found.stderr)
        self.flaw = reasons.flaw(found, self.work.space.path)
        self._timed = found.clock != "exact"
        if self._timed:
            reporter.escalated(self, Effect.TIMED, "the clock")
        if found.barriers:
            reporter.escalated(self, Effect.IRREVERSIBLE, found.barriers[0])
        self.record = Record(
            self.ending.token,
            (TIME_LIMIT, *self._loaded, *map(_read, found.reads)),
            found.writes,
            found.unpromotable,
            complete=found.incomplete is None,
            ended=found.cut_short is None,
            started=self.started or 0,
        )
        reporter.finished(self)

    def release(self) -> None:
        self._lock.close()
        self._spent = self.cpu()
        run, self._run = self._run, None
        if run is not None and run.future.done() and run.installed is None:
            # Removing its files would compete with the real run that often follows.
            asyncio.get_running_loop().call_later(_TIDY_SECONDS, run.discard)
        elif run is not None:
            run.discard()

    def probe(self, head: Work, reporter: Reporter) -> None:
        assert self._run is not None
        assert self.record is not None
        # The lock is held until the promotion ends or the candidate is squashed.
        if self.record.writes and not self._lock.enter_context(self.work.space.exclusive()):
            reporter.discard(self, "dependency check: another executor is changing the workspace")
            return
        self.ending = race.against_real_run(self.ending, self._run.meter.progress, crowding())
        validation = self._box.validate(self._run)
        if validation.by_value:
            self.caveats = frozenset({Caveat.BY_VALUE})
        limit = TIME_LIMIT.version if self.ending.seconds <= head.timeout else "exceeded"
        loaded = (self.work.space.world.loaded_version(read.resource) for read in self._loaded)
        reporter.probed(self, (limit, *loaded, *validation.versions))

    def promote(self, call: int, writes: Sequence[str]) -> Iterator[Promoted]:
        assert self._run is not None
        assert self.record is not None
        promotion = self._box.promote(self._run)
        if promotion.refused is not None:
            self.flaw = f"effect check: {reasons.local(promotion.refused, self.work.space.path)}"
            yield ev.Clash(call)
            return
        installed = promotion.installed
        if installed and writes[0] not in installed:
            # The core would take a first clash to mean that nothing landed, and run the call again.
            raise RuntimeError(f"a promotion went on after its first write, {writes[0]!r}, failed")
        landed: list[str] = []
        for resource in writes:
            if resource in installed:
                landed.append(installed[resource])
                continue
            if landed:
                yield ev.Installed(call, tuple(landed))
                landed.clear()
            yield ev.Clash(call)
        if landed:
            yield ev.Installed(call, tuple(landed))

    def hurry(self) -> None:
        if self._run is not None:
            self._run.hurry()
            self._hurried = self._run.meter.progress

    def is_losing(self, cpu: float | None) -> bool:
        meter = self._run.meter if self._run else None
        return meter is not None and race.is_losing(
            self._hurried, meter.progress, cpu, crowding(), outranked=meter.outranked
        )

    def cpu(self) -> float:
        progress = self._run.meter.progress if self._run else Progress()
        return self.ending.cpu or self._spent or progress.work + progress.tracing

    def reads(self) -> Sequence[Read]:
        if self.record is not None:
            return self.record.reads
        return [*map(_read, self._run.reads_so_far())] if self._run else ()

    def name(self, resource: str) -> str:
        return reasons.local(resource, self.work.space.path)

    def is_timed(self) -> bool:
        return self._timed or (self._run is not None and self._run.timed)

    def staleness(self) -> str | None:
        resource = None if self._run is None else self._box.stale(self._run)
        return resource and reasons.changed(resource, None, self.work.space.path)

    def explain(self, squash: cmd.Squash) -> str:
        if self.flaw or squash.cause is not cmd.Cause.DEPENDENCY or self.record is None:
            return super().explain(squash)
        if squash.resource == TIME_LIMIT.resource:
            return "dependency check: the early run took longer than this call's timeout"
        read = next((r for r in self.record.reads if r.resource == squash.resource), None)
        if read is None or read.kind is Kind.LOADED:
            return super().explain(squash)
        return reasons.changed(squash.resource, read, self.work.space.path)


def _read(found: evidence.Read) -> Read:
    assert isinstance(found.source, int | None)
    return Read(found.resource, found.version, found.source or NONE)
