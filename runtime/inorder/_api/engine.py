"""One executor's parts, put together. Its public methods are all that the layers above may use."""

import asyncio
import contextlib
import functools
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from inorder._api.options import Options
from inorder._calls.interface import COMMAND_TOOL, Draft, Drafter
from inorder._calls.results import Choice, Drafted, Output, Recovery, StrPath, output_token
from inorder._calls.rules import Rules, ServedWorld
from inorder._drafting.checks import Checks
from inorder._drafting.combined import CombinedDrafter
from inorder._drafting.listener import Drafting
from inorder._drafting.scheduler import Budget
from inorder._executor.approval import Approvals, Approve
from inorder._executor.driver import Driver, Listener
from inorder._executor.invocation import is_inside
from inorder._executor.lookahead import Lookahead
from inorder._executor.notes import Notes, Observer
from inorder._executor.speculation import Speculation
from inorder._executor.ticket import Ticket
from inorder._executor.work import Work
from inorder._functions.work import Surroundings, ToolWork
from inorder._sandbox.evidence import Limits
from inorder_core import Call, Effect, Outside, Store, Tool, UnknownTool
from inorder_core.driver import NANOSECONDS, NONE, Chooser, Controller, Guess, Observation, Toolbox

if TYPE_CHECKING:
    from inorder._commands.split import Guard, Splitter
    from inorder._commands.workspace import Workspace

logger = logging.getLogger("inorder")

_CLOSE_SECONDS = 15


class Engine:
    def __init__(
        self,
        workspace: str | None,
        options: Options,
        *,
        tools: Iterable[Tool | Callable[..., Any]],
        store: Store,
        outside: Mapping[str, Outside | Callable[[str], Outside]],
        approve: Approve | None,
        drafter: Drafter | None,
        log: StrPath | None,
        journal: StrPath | None,
    ) -> None:
        limits, fsync = options.limits or Limits(), bool(options.fsync)
        self.patience = options.patience
        self.has_commands = workspace is not None
        self._clock: Callable[[], float] = time.time
        self._drafter, self._budget = drafter, options.budget or Budget()
        self._checks = Checks(options.checks, workspace) if workspace and options.checks else None
        self._rules = Rules(options.never_early, options.services)
        world = ServedWorld(
            store,
            outside,
            lambda: self._clock(),
            options.http,
            self._rules.services,
            workspace or os.curdir,
        )
        self._space: Workspace | None = None
        with contextlib.ExitStack() as files:
            self._toolbox = Toolbox(world, journal, fsync=fsync)
            files.callback(self._toolbox.close)
            for tool in tools:
                self.register(tool)
            controller = files.enter_context(contextlib.closing(Controller(log)))
            recovered: list[Recovery] = []
            if (lost := self._toolbox.recover(controller)) is not None:
                description = f"a call to {lost.call.tool}"
                recovered.append(Recovery(description, lost.outcome, lost.conflicts))
            if workspace is not None:
                from inorder._commands import recovery, work  # Python tools need none of these.
                from inorder._commands import workspace as spaces

                lease = int(options.clock_lease * NANOSECONDS)
                own = {os.path.realpath(each) for each in (log, journal) if each is not None}
                self._space = spaces.Workspace(
                    workspace, world, self._rules, lease, limits, fsync, own
                )
                files.callback(self._space.close)
                self._command = functools.partial(work.CommandWork, space=self._space)
                if self._space.box is not None:
                    recovered += recovery.recover_workspace(controller, self._space.box)
            self._files = files.pop_all()
        note_intent = self._space.note_intent if self._space else lambda _: lambda: None
        self._around = Surroundings(self._toolbox, note_intent, limits.seconds)
        self._driver = driver = Driver(controller, world, self.patience)
        self._speculation = Speculation(driver, self._budget.memory)
        self._notes = Notes(driver)
        self._held = approve is not None
        driver.listeners += [Lookahead(driver, self._speculation), self._speculation, self._notes]
        if approve is not None:
            driver.listeners.append(Approvals(approve, driver))
        self._splitter: Splitter | None = None
        if self._space is not None:
            from inorder._commands import split

            self._splitter = split.Splitter(self._space, driver)
            driver.listeners.append(self._splitter)
        self._drafting: Drafting | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closing: asyncio.Task[None] | None = None
        self._streamed = NONE
        self.recovered = tuple(recovered)
        for each in recovered:
            logger.warning("inorder: %s.", each)

    # Its life

    def enter(self) -> None:
        """Bind it to the running event loop, or raise why it cannot be used there."""
        if self._closing is not None:
            raise RuntimeError("this executor is closed: open a new one")
        if self._driver.failure is not None:
            raise self._driver.failure
        loop = asyncio.get_running_loop()
        if self._loop is None:
            self._loop = loop
            drafts = self._drafter is not None or self._checks is not None
            if self._space is not None:
                self._space.warm(drafting=drafts)
            if drafts:
                self._drafting = Drafting(
                    self._drafter or CombinedDrafter(),
                    self._budget,
                    self._driver,
                    self._speculation,
                    self._prepare,
                    self.general,
                    self._checks,
                    self._space.path if self._space else None,
                )
                self._driver.listeners.append(self._drafting)
        elif loop is not self._loop:
            raise RuntimeError(
                "this executor belongs to another event loop: open one for each, or use a Shell"
            )

    async def aclose(self) -> None:
        if self._closing is None:
            self._closing = asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        driver = self._driver
        try:
            if self._drafting is not None:
                self._drafting.close()
            with driver.together():
                for ticket in reversed(list(driver.tickets.values())):
                    ticket.cancel()
                self._speculation.close()
            if answers := [ticket._answer for ticket in driver.tickets.values()]:
                await asyncio.wait(answers, timeout=max(self.patience, _CLOSE_SECONDS))
        finally:
            # A tool that will not end keeps its intent in the journal, to be reported as unknown.
            driver.fail(RuntimeError("the executor was closed before this call ended"))
            self._files.close()

    # Tools

    def register(self, tool: Tool | Callable[..., Any]) -> None:
        tool = tool if isinstance(tool, Tool) else Tool(tool)
        if tool.name == COMMAND_TOOL and self.has_commands:
            raise ValueError(f"{COMMAND_TOOL!r} names the tool that runs commands: rename yours")
        self._toolbox.register(self._rules.applied_to(tool))

    def tools(self) -> list[Tool]:
        """The Python tools. `has_commands` says whether there is the command tool as well."""
        return list(self._toolbox.tools.values())

    def wrap_commands(self, wrap: Callable[[str], str]) -> None:
        """Change the text that bash is given. Rules, labels and drafters still see the agent's."""
        assert self._space is not None
        self._space.wrap = wrap

    def as_terminal(self, keep: int) -> None:
        """End each real command with its shell, and keep `keep` bytes from each stream's two ends.

        `Output._omitted` counts the rest. A reused output is whole.
        """
        assert self._space is not None
        self._space.processes.keep = keep

    def effects(self, call: Call | str) -> frozenset[Effect]:
        """What a call declares. Raises as issuing it would, if it is malformed."""
        return self._prepare(call).action.effects

    def _prepare(self, call: Call | str) -> Work:
        if isinstance(call, str):
            call = Call(COMMAND_TOOL, {"command": call})
        if not isinstance(call, Call):
            raise TypeError(f"expected a command or an inorder.Call, not {type(call).__name__}")
        if call.tool == COMMAND_TOOL and self._space is not None:
            return self._command(call)
        if call.tool == COMMAND_TOOL and call.tool not in self._toolbox.tools:
            raise UnknownTool("commands need a workspace: give one to the Executor")
        return ToolWork(call, self._around)

    # Calls

    def enable(self, *choosers: Chooser) -> None:
        """Let somebody other than the agent choose calls. Nothing may be under way."""
        self._driver.enable(frozenset(choosers) - {Chooser.AGENT})

    def issue(self, choices: Iterable[Choice]) -> list[Ticket]:
        """Issue calls with nothing in between: all of them or, if one is malformed, none."""
        self.enter()
        prepared = [(self._prepare(each.call), each.chooser, each.expects) for each in choices]
        self._driver.check_choosers([chooser for _, chooser, _ in prepared])
        with self._driver.together():
            return [self._admit(*each) for each in prepared]

    def _admit(self, work: Work, chooser: Chooser, expects: str) -> Ticket:
        if is_inside(self._around):
            raise RuntimeError(
                "a tool issued a call to the executor that is running it, and each would wait for "
                "the other: give the inner calls an executor of their own"
            )
        self._streamed = NONE
        if self._splitter is not None and chooser is Chooser.AGENT and not expects:
            work = self._splitter.split(work)
        return self._driver.issue(work, self._held, chooser, expects)

    def pause(self) -> Callable[[], None]:
        """Let no further call begin, until what this returns is called."""
        return self._driver.pause()

    @staticmethod
    def token(value: Any) -> str:
        """What stands for an observation in a guess, or in `Choice.expects`."""
        return output_token(value) if isinstance(value, Output) else Observation(value).token

    # Candidates

    def general(self, call: Call | str) -> Call:
        """The call to run early in this one's place. For a pipeline, that is its head."""
        call = Call(COMMAND_TOOL, {"command": call}) if isinstance(call, str) else call
        return self._splitter.general(call) if self._splitter and isinstance(call, Call) else call

    def speculate(
        self,
        calls: Iterable[Call | str],
        guess: tuple[Ticket, str] | None = None,
        after: int | None = None,
    ) -> tuple[int, ...]:
        """Start a chain, and give its candidates. `guess` is a call and its predicted token."""
        self.enter()
        works = [self._prepare(call) for call in calls]
        assumed = None
        if guess is not None and not guess[0].done():
            assumed = Guess(guess[0].id, guess[1])
        elif guess is not None and guess[0].observation != guess[1]:
            return ()
        return self._speculation.chain(works, after or NONE, assumed)

    def stream(self, call: Call | str) -> None:
        """Start a call of the turn that is being streamed, on the writes of those before it."""
        self.enter()
        try:
            work = self._prepare(call)
        except (TypeError, ValueError, LookupError):
            return  # Issuing it will say what is wrong.
        parent = self._streamed if self._driver.controller.candidate(self._streamed) else NONE
        self._streamed = self._speculation.draft(work, parent=parent) or parent

    async def drafted(self, candidate: int) -> Drafted | None:
        """Wait for a candidate to end. None if it was squashed or is no longer current."""
        return await self._speculation.drafted(candidate)

    def discard(self, candidate: int) -> None:
        if early := self._driver.candidates.get(candidate):
            self._driver.discard(early, "its candidate was withdrawn")

    def drafts(self) -> Sequence[Draft]:
        """What the executor's own drafter offered last."""
        return () if self._drafting is None else self._drafting.drafts

    async def settle(self, timeout: float | None = None) -> bool:
        self.enter()
        try:
            async with asyncio.timeout(timeout):
                if self._drafting is not None:
                    await self._drafting.settle()
                await self._speculation.idle()
        except TimeoutError:
            return False
        self._toolbox.world.check()
        return True

    # For an owner that runs commands itself

    def no_sandbox(self) -> str | None:
        assert self._space is not None
        return self._space.unavailable()

    def running_elsewhere(self, command: str) -> None:
        """A real run begins or ends. What it writes must be older than any time that lands."""
        assert self._space is not None
        self._space.note_command(command)

    def stand_by(self) -> Drafting:
        """Enter, and draft from changes to the files, since no call will tell of an edit."""
        assert self._space is not None
        self._checks = self._checks or Checks((), self._space.path)
        self.enter()
        assert self._drafting is not None
        self._drafting.tells_of_edits = True
        return self._drafting

    def reuse(self, call: Call, guard: "Guard") -> Ticket | str:
        """Issue a command that only a candidate may answer, or say why there is none.

        `guard` is asked last before anything lands, and may give a reason not to.
        """
        self.enter()
        assert self._splitter is not None
        work = self._splitter.reuse_only(call, guard)
        if isinstance(work, str):
            return work
        return self._driver.issue(work, False, Chooser.AGENT, "")

    # Hearing what happens

    @contextlib.contextmanager
    def telling(self, listener: Listener) -> Iterator[None]:
        self._driver.listeners.append(listener)
        try:
            yield
        finally:
            self._driver.listeners.remove(listener)

    def observe(self, observer: Observer) -> None:
        self._notes.observe(observer)
