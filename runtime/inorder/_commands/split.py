"""One early run serves any filter: a pipeline goes through the core as two calls.

The first is the head, which only a candidate may answer. The second gives the real filters' output
on that answer. If no candidate passes, the second runs the whole text, so a miss is plain bash.
"""

import asyncio
import contextlib
import functools
import os
import re
import subprocess
from collections.abc import Callable, Mapping

import attrs

from inorder._calls.interface import COMMAND_TOOL
from inorder._calls.memory import Recent
from inorder._calls.pipeline import Pipeline, split
from inorder._calls.results import Output, output_token
from inorder._commands.early import CommandEarly
from inorder._commands.work import CommandWork
from inorder._commands.workspace import Workspace
from inorder._executor.driver import Driver, Listener
from inorder._executor.ticket import Ticket
from inorder._executor.work import Early, Ending, RealRun, Work
from inorder._sandbox import evidence
from inorder_core import Call, Effect, Outcome, Result
from inorder_core.driver import NO_CANDIDATE, Phase

_MOST_BYTES = 16 << 20
_FILTER_SECONDS = 5.0
_SYSTEM_FOLDERS = (b"/usr/bin", b"/bin")
_SHELL_SETTINGS = frozenset(
    b"BASH_ENV BASHOPTS SHELLOPTS CDPATH EXECIGNORE POSIXLY_CORRECT _POSIX2_VERSION GREP_OPTIONS"
    b" LD_PRELOAD".split()
)
_FILTERS_PATHS = (b"TMPDIR", b"LOCPATH", b"GCONV_PATH")
"""What a relative one names depends on the `cd`, and the filters run elsewhere."""
_CD_FAILED = re.compile(rb"^bash: .*\bcd: ", re.MULTILINE)
_DECLINED = Ending(cut_short="no candidate could answer it")

Guard = Callable[[Output, evidence.Record], str | None]


class Ended:
    """A real run that is over as soon as it begins."""

    interruptible = True

    def __init__(self, ending: Ending, done: Callable[[Ending], None]) -> None:
        asyncio.get_running_loop().call_soon(done, ending)

    def stop(self) -> None: ...


class ReuseOnly(CommandWork):
    """A command that a candidate answers or nothing does. Whoever issued it then runs it."""

    guard: Callable[[Output], str | None] | None = None

    def objection(self, ending: Ending) -> str | None:
        return self.guard(ending.value) if self.guard else None

    def journal(self) -> Callable[[], None]:
        return lambda: None

    def run(self, intend: Callable[[], bool], done: Callable[[Ending], None]) -> RealRun:
        self.declined = True
        return Ended(_DECLINED, done)


class Head(ReuseOnly):
    def __init__(self, call: Call, space: Workspace, pipeline: Pipeline) -> None:
        super().__init__(call, space)
        self._pipeline, self._source = pipeline, split(self.command)
        self._tried: tuple[Output, Output | str] | None = None
        self.filtered = Output()

    def objection(self, ending: Ending) -> str | None:
        return self.misfit(ending) or super().objection(Ending(self.filtered))

    def misfit(self, ending: Ending) -> str | None:
        """The filters run now, before anything lands, for only they can show what they read."""
        if not _is_splittable(self._pipeline, self.setting.env):
            return "action check: its filter is no longer the system's own"
        if self._tried is None or self._tried[0] is not ending.value:
            self._tried = ending.value, self._filter(ending.value)
        if isinstance(self._tried[1], str):
            return f"action check: {self._tried[1]}"
        self.filtered = self._tried[1]
        return None

    def _filter(self, output: Output) -> Output | str:
        pipeline, data, code = self._pipeline, output.stdout, output.exit_code
        if self._source and not self._source.filters[0].passed_all(data):
            return "the early run's own filter cut its output"
        never_began = code and output.stderr and not data
        if never_began or not 0 <= code <= 128 or _CD_FAILED.search(output.stderr):
            return "the head of the pipeline did not start, or a signal may have ended it"
        if len(data) > _MOST_BYTES:
            return f"the head of the pipeline wrote more than {_MOST_BYTES >> 20} MiB"
        absorbed = False
        for each in pipeline.filters:
            # Past a filter that has taken everything, a closed pipe shows only under pipefail.
            harmless = absorbed and each.may_stop and not pipeline.pipefail
            if not (harmless or each.reads_all(data)):
                return f"`{each.text}` would have closed the pipe before the output's end"
            if (result := _run_filter(each.text, data, self.setting.env)) is None:
                return f"`{each.text}` failed on the early run's output"
            data, status = result
            code = (status or code) if pipeline.pipefail else status
            absorbed = absorbed or each.absorbs
        return attrs.evolve(output, stdout=data, exit_code=code)


class Filtered(CommandWork):
    """The second call, which stands for the whole pipeline."""

    opening: Head

    def __init__(self, call: Call, space: Workspace, opening: Head) -> None:
        super().__init__(call, space)
        self.opening = opening
        # No candidate may answer it: the head's effects would happen twice.
        key, effects = f"{self.action.key} filter", frozenset({Effect.IRREVERSIBLE})
        self.action = attrs.evolve(self.action, key=key, effects=effects)

    def barrier(self) -> str | None:
        return "effect check: a filter needs the output of its head"

    def journal(self) -> Callable[[], None]:
        runs = self.opening.declined and self.opening.guard is None
        return super().journal() if runs else lambda: None

    def run(self, intend: Callable[[], bool], done: Callable[[Ending], None]) -> RealRun:
        if self.opening.declined and self.opening.guard is not None:
            self.declined = True
            return Ended(_DECLINED, done)
        if self.opening.declined:
            return super().run(intend, done)
        output = self.opening.filtered
        return Ended(Ending(output, token=output_token(output)), done)


class Splitter(Listener):
    def __init__(self, space: Workspace, driver: Driver) -> None:
        self._space, self._driver = space, driver
        self._has_drafted = False
        self._servable: Recent[Pipeline, bool] = Recent(256)
        """Whether the head's output would have served each pipeline, the last time."""
        self._lines: Recent[str, int] = Recent(256)
        """How long each head's output last was."""

    def general(self, call: Call) -> Call:
        """The command to run early in place of this one, so as to serve the most filters."""
        self._has_drafted, pipeline = True, _pipeline_in(call)
        # What `head` does not cut is still the whole output, and what it cuts serves itself.
        if pipeline is None or not self._is_promising(pipeline):
            return call
        try:
            fits = self._pipeline_of(CommandWork(call, self._space)) is not None
        except (TypeError, ValueError):
            return call
        return Call(call.tool, {**call.args, "command": pipeline.unfiltered}) if fits else call

    def split(self, work: Work) -> Work:
        """The call in two parts, if a candidate ran its head and none ran all of it."""
        candidates = self._driver.candidates.values()
        if not (candidates and isinstance(work, CommandWork)):
            return work
        pipeline = self._pipeline_of(work)
        if pipeline is None or any(each.work.action == work.action for each in candidates):
            return work
        for early in sorted(candidates, key=lambda each: each.record is None):
            if (head := self._head_from(early.work, work, pipeline)) is None:
                continue
            if early.record is not None:
                why = head.misfit(early.ending)
            elif pipeline.filters[0].may_stop and not self._is_promising(pipeline):
                why = "action check: its filter may end a real run long before the early one"
            else:
                why = None
            if why is None:
                return Filtered(work.call, self._space, head)
            self._driver.reasons.put(work.action.key, why)
            if early.record is not None and head.command == pipeline.unfiltered:
                self._servable.put(pipeline, False)
        return work

    def reuse_only(self, call: Call, guard: Guard) -> Work | str:
        """Work that never runs for real, or why no candidate can answer it."""
        whole = ReuseOnly(call, self._space)
        work = self.split(whole)
        first = work.opening if isinstance(work, Filtered) else whole
        first.guard = lambda output: guard(output, self._under_validation().findings)
        if any(each.work.action == first.action for each in self._driver.candidates.values()):
            return work
        general = CommandWork(self.general(call), self._space)
        known = (self._driver.reasons.pop(each.action.key, None) for each in (whole, general))
        return next(filter(None, known), None) or whole.barrier() or NO_CANDIDATE

    def answered(self, ticket: Ticket, result: Result, reused: Early | None) -> None:
        if not (self._has_drafted and isinstance(result.value, Output)):
            return
        if (pipeline := _pipeline_in(ticket.call)) is None:
            return
        if reused is not None and isinstance(ticket._work, Filtered):
            self._servable.put(pipeline, True)
            self._lines.put(pipeline.unfiltered, reused.ending.value.stdout.count(b"\n"))
        elif pipeline.may_stop:
            self._servable.put(pipeline, pipeline.filters[-1].passed_all(result.value.stdout))
        elif ticket._ending is not None and result.outcome is Outcome.COMMITTED:
            head = Call(COMMAND_TOOL, {**ticket.call.args, "command": pipeline.unfiltered})
            with contextlib.suppress(TypeError, ValueError):  # Its owner may have changed it.
                self._driver.expect(CommandWork(head, self._space), ticket._ending)

    def _under_validation(self) -> CommandEarly:
        candidates = self._driver.candidates.values()
        early = next(each for each in candidates if self._driver.is_at_head(each, Phase.VALIDATING))
        assert isinstance(early, CommandEarly)
        return early

    def _is_promising(self, pipeline: Pipeline) -> bool:
        lines, first = self._lines.get(pipeline.unfiltered), pipeline.filters[0]
        short = lines is not None and lines < (first.lines or 0)
        return self._servable.get(pipeline, short or not pipeline.may_stop)

    def _head_from(self, ran: Work, work: CommandWork, pipeline: Pipeline) -> Head | None:
        if not (
            isinstance(ran, CommandWork) and _has_head_of(ran.command, pipeline, work.setting.env)
        ):
            return None
        call = Call(work.call.tool, {**work.call.args, "command": ran.command})
        head = Head(call, self._space, pipeline)
        return head if head.action == ran.action else None

    def _pipeline_of(self, work: CommandWork) -> Pipeline | None:
        pipeline = split(work.command)
        if pipeline is None or work.script != work.command:
            return None
        rules, whole = self._space.rules, (work.action.needs, work.action.makes)
        declared = rules.forbids(work.command) or rules.forbids(pipeline.unfiltered)
        if declared or work.action.makes or rules.operands(pipeline.unfiltered) != whole:
            return None
        return pipeline if _is_splittable(pipeline, work.setting.env) else None


def _pipeline_in(call: Call) -> Pipeline | None:
    command = call.args.get("command") if call.tool == COMMAND_TOOL else None
    return split(command) if isinstance(command, str) else None


def _has_head_of(command: str, pipeline: Pipeline, env: Mapping[bytes, bytes]) -> bool:
    if command == pipeline.head:
        return pipeline.redirected and _forks_to_redirect(env[b"PATH"])
    other = split(command)
    if other is None or other.unfiltered != pipeline.unfiltered or len(other.filters) > 1:
        return False
    [only] = other.filters
    return (only.may_stop or only.text == "cat") and _is_splittable(other, env)


@functools.lru_cache(maxsize=8)
def _forks_to_redirect(path: bytes) -> bool:
    """From 5.2 on, bash starts a redirected command as it starts one in a pipeline."""
    alone, piped = (_bash(f"env 2>&1{rest}", b"", {b"PATH": path}) for rest in ("", " | cat"))
    return alone is not None and piped is not None and alone.stdout == piped.stdout != b""


def _is_splittable(pipeline: Pipeline, env: Mapping[bytes, bytes]) -> bool:
    """Whether bash would give each word of the form its usual meaning."""
    programs = {"cat", *(each.program for each in pipeline.filters)}
    # A function runs inside the shell, where it can see the whole text.
    names = (*programs, *pipeline.names, "cd", "set", "export", "command_not_found_handle")
    functions = (f"BASH_FUNC_{name}%%".encode() for name in names)
    if not _SHELL_SETTINGS.isdisjoint(env) or any(name in env for name in functions):
        return False
    folders = (each for name in _FILTERS_PATHS for each in env.get(name, b"").split(b":"))
    if any(folder and not folder.startswith(b"/") for folder in folders):
        return False
    if not {b"SSH_CLIENT", b"SSH2_CLIENT"}.isdisjoint(env) and env.get(b"SHLVL", b"0") == b"0":
        return False  # Bash takes itself to be started by sshd, and reads ~/.bashrc.
    return all(_is_the_systems(program.encode(), env.get(b"PATH", b"")) for program in programs)


def _is_the_systems(program: bytes, path: bytes) -> bool:
    for folder in path.split(b":"):
        if not folder.startswith(b"/"):  # What it names depends on the `cd`.
            return False
        if os.path.lexists(found := os.path.join(folder, program)):
            return folder.rstrip(b"/") in _SYSTEM_FOLDERS and os.access(found, os.X_OK)
    return False


def _run_filter(text: str, data: bytes, env: Mapping[bytes, bytes]) -> tuple[bytes, int] | None:
    """Its output and status, unless it complained. The host may reap children, so bash reports."""
    plain = {name: value for name, value in env.items() if not name.startswith(b"BASH_FUNC_")}
    done = _bash(f"printf '\\0' >&2; {text}; echo $? >&2", data, plain)
    # What bash says as it starts, as of a missing locale, is in the head's output already.
    status = done.stderr.partition(b"\0")[2] if done else b""
    return (done.stdout, int(status)) if done and status in (b"0\n", b"1\n") else None


def _bash(
    script: str, data: bytes, env: Mapping[bytes, bytes]
) -> subprocess.CompletedProcess[bytes] | None:
    try:
        return subprocess.run(
            ["bash", "-c", script],
            input=data,
            env=env,
            cwd="/",
            capture_output=True,
            timeout=_FILTER_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
