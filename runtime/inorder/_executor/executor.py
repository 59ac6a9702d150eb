"""The executor's public face."""

import asyncio
import contextlib
import functools
import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from inorder._drafting.interface import COMMAND_TOOL, Drafter
from inorder._drafting.scheduler import Budget
from inorder._executor.approval import Approvals, Approve
from inorder._executor.drafting import Drafting
from inorder._executor.driver import Driver
from inorder._executor.functions import ClosureWork, Surroundings, ToolWork
from inorder._executor.http import Http, OutsideResources
from inorder._executor.invocation import is_inside
from inorder._executor.lookahead import Lookahead
from inorder._executor.notes import Notes, Observer
from inorder._executor.options import LEASE, PATIENCE, Options
from inorder._executor.recovery import recover_store, recover_workspace
from inorder._executor.results import (
    Choice,
    CommandResult,
    Drafted,
    Output,
    Recovery,
    command_call,
    output_token,
)
from inorder._executor.rules import Rules, ServedWorld, Service
from inorder._executor.speculation import Speculation
from inorder._executor.ticket import Ticket
from inorder._executor.work import Work
from inorder._sandbox.evidence import Limits
from inorder_core import Call, Effect, MemoryStore, Outside, Result, Store, Tool, UnknownTool
from inorder_core._controller import Controller
from inorder_core._journal import StoreJournal
from inorder_core._machine.state import NONE, Chooser, Guess
from inorder_core._observation import Observation
from inorder_core._paths import StrPath
from inorder_core._tool import Toolbox, as_tool
from inorder_core._world import NANOSECONDS

if TYPE_CHECKING:
    from inorder._executor.workspace import Workspace

logger = logging.getLogger("inorder")

_CLOSE_SECONDS = 15


def _folder(workspace: StrPath) -> str:
    path = os.path.realpath(workspace)
    if not os.path.isdir(path):
        error = NotADirectoryError if os.path.exists(path) else FileNotFoundError
        raise error(f"the workspace {os.fspath(workspace)!r} is not a folder that exists")
    return path


class Executor:
    """Runs an agent's calls early and side by side, and answers them as a serial run would.

    It belongs to the event loop on which it is first used. `docs/executor.md` has the options.
    """

    recovered: tuple[Recovery, ...]
    """The calls that were under way when an earlier executor died. Each is logged as a warning."""

    def __init__(
        self,
        workspace: StrPath | None = None,
        *,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        store: Store | None = None,
        outside: Mapping[str, Outside] | None = None,
        http: Iterable[Http | str] = (),
        services: Iterable[Service] = (),
        never_early: Iterable[str] = (),
        approve: Approve | None = None,
        drafter: Drafter | None = None,
        budget: Budget | None = None,
        limits: Limits | None = None,
        clock_lease: float = LEASE,
        patience: float = PATIENCE,
        log: StrPath | None = None,
        journal: StrPath | None = None,
        fsync: bool = False,
        config: bool = True,
    ) -> None:
        options = Options(never_early, services, http, budget, limits, clock_lease, patience, fsync)
        if drafter is not None and not (hasattr(drafter, "observe") and hasattr(drafter, "draft")):
            raise TypeError(f"{drafter!r} is no drafter: it needs observe(step) and draft()")
        if approve is not None and not callable(approve):
            raise TypeError(f"approve must be a function of the call, not {approve!r}")
        path = None if workspace is None else _folder(workspace)
        if path is not None and config:
            options = options.configured(path)
        limits, fsync, patience = options.limits or Limits(), options.fsync, options.patience
        self._clock: Callable[[], float] = time.time
        self._drafter, self._budget, self._patience = drafter, options.budget or Budget(), patience
        self._rules = Rules(options.never_early, options.services)
        self._toolbox = Toolbox()
        self._has_commands = path is not None
        for tool in tools:
            self.register(tool)
        world = ServedWorld(
            MemoryStore() if store is None else store,
            OutsideResources({} if outside is None else outside, options.http),
            lambda: self._clock(),
            self._rules.services,
            path or os.curdir,
        )
        self._space: Workspace | None = None
        with contextlib.ExitStack() as files:
            controller = files.enter_context(contextlib.closing(Controller(log)))
            recovered: list[Recovery] = []
            intents = None
            if journal is not None:
                intents = StoreJournal(journal, fsync=fsync)
                files.callback(intents.close)
                recovered += recover_store(controller, intents, world)
            if path is not None:
                from inorder._executor import commands  # Python tools need neither.
                from inorder._executor import workspace as spaces

                lease = int(options.clock_lease * NANOSECONDS)
                self._space = spaces.Workspace(path, world, self._rules, lease, limits, fsync)
                files.callback(self._space.close)
                self._command = functools.partial(commands.CommandWork, space=self._space)
                if self._space.box is not None:
                    recovered += recover_workspace(controller, self._space.box)
            self._files = files.pop_all()
        note_intent = self._space.note_intent if self._space else lambda _: lambda: None
        self._around = Surroundings(world, intents, note_intent, limits.seconds)
        self._driver = driver = Driver(controller, world, patience)
        self._speculation = Speculation(driver, self._budget.memory)
        self._notes = Notes(driver)
        self._held = approve is not None
        driver.listeners += [Lookahead(driver, self._speculation), self._speculation, self._notes]
        if approve is not None:
            driver.listeners.append(Approvals(approve, driver))
        self._drafting: Drafting | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closing: asyncio.Task[None] | None = None
        self._streamed = NONE
        self.recovered = tuple(recovered)
        for recovery in recovered:
            logger.warning("inorder: %s.", recovery)

    def register(self, tool: Tool | Callable[..., Any]) -> None:
        """Add a tool, or replace the one of that name. Its old candidates are then never reused."""
        tool = as_tool(tool)
        if tool.name == COMMAND_TOOL and self._has_commands:
            raise ValueError(f"{COMMAND_TOOL!r} names the tool that runs commands: rename yours")
        self._toolbox.register(self._rules.applied_to(tool))

    def issue(self, call: Call | str) -> Ticket:
        """Fix a call's place in the order, and return at once. A string is a command."""
        return self._issue_group([Choice(call)])[0]

    async def call_batch(self, calls: Iterable[Call | str]) -> list[Result]:
        """Issue one turn's calls. They run side by side, and give the results of a serial run."""
        tickets = self._issue_group([Choice(call) for call in _several(calls)])
        try:
            return [await asyncio.shield(ticket._answer) for ticket in tickets]
        except asyncio.CancelledError:
            for ticket in reversed(tickets):
                ticket.cancel()
            for ticket in tickets:
                await ticket._stopped()
            raise

    async def run(
        self,
        command: str,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        """Run `bash -c command`. `cwd` is relative to the workspace, and `env` adds to our own."""
        return CommandResult._of(await self.issue(command_call(command, cwd, env, timeout)))

    async def run_batch(self, commands: Iterable[Call | str]) -> list[CommandResult]:
        """Like `call_batch`, for commands alone."""
        commands = _several(commands)
        for call in commands:
            if isinstance(call, Call) and call.tool != COMMAND_TOOL:
                raise TypeError(f"{call.tool!r} is no command: give such calls to call_batch")
        return [CommandResult._of(result) for result in await self.call_batch(commands)]

    def speculate(self, *calls: Call | str) -> None:
        """Start a chain of guesses, each on the writes of the one before, and return at once."""
        self._speculate(calls)

    async def settle(self) -> None:
        """Wait until no candidate is running."""
        self._enter()
        if self._drafting is not None:
            await self._drafting.settle()
        await self._speculation.idle()

    async def aclose(self) -> None:
        """Cancel every unanswered call, end every run, and remove the scratch folders."""
        if self._closing is None:
            self._closing = asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def __aenter__(self) -> Self:
        self._enter()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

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
                await asyncio.wait(answers, timeout=max(self._patience, _CLOSE_SECONDS))
        finally:
            # A tool that will not end keeps its intent in the journal, to be reported as unknown.
            driver.fail(RuntimeError("the executor was closed before this call ended"))
            self._files.close()

    def _enter(self) -> None:
        if self._closing is not None:
            raise RuntimeError("this executor is closed: open a new one")
        if self._driver.failure is not None:
            raise self._driver.failure
        loop = asyncio.get_running_loop()
        if self._loop is None:
            self._loop = loop
            if self._space is not None:
                self._space.warm(drafting=self._drafter is not None)
            if self._drafter is not None:
                self._drafting = Drafting(
                    self._drafter, self._budget, self._driver, self._speculation, self._prepare
                )
                self._driver.listeners.append(self._drafting)
        elif loop is not self._loop:
            raise RuntimeError(
                "this executor belongs to another event loop: open one for each, or use a Shell"
            )

    def _prepare(self, call: Call | str) -> Work:
        if isinstance(call, str):
            call = Call(COMMAND_TOOL, {"command": call})
        if not isinstance(call, Call):
            raise TypeError(f"expected a command or an inorder.Call, not {type(call).__name__}")
        if call.tool == COMMAND_TOOL and self._space is not None:
            return self._command(call)
        if call.tool == COMMAND_TOOL and call.tool not in self._toolbox:
            raise UnknownTool("commands need a workspace: give one to the Executor")
        return ToolWork(call, self._toolbox[call.tool], self._around)

    def _admit(self, work: Work, chooser: Chooser = Chooser.AGENT, expects: str = "") -> Ticket:
        if is_inside(self._around):
            raise RuntimeError(
                "a tool issued a call to the executor that is running it, and each would wait for "
                "the other: give the inner calls an executor of their own"
            )
        self._streamed = NONE
        return self._driver.issue(work, self._held, chooser, expects)

    # What follows is for the integrations and the agent loop.

    def _submit(
        self,
        function: Callable[[], Any],
        *,
        name: str,
        effect: Effect = Effect.IRREVERSIBLE,
        blocking: bool = False,
    ) -> Ticket:
        """Issue a call that `function` makes: in a task, or if `blocking` in a thread."""
        self._enter()
        return self._admit(ClosureWork(function, name, effect, blocking, self._around))

    def _wrap_commands(self, wrap: Callable[[str], str]) -> None:
        """Change the text that bash is given. Rules, labels and drafters still see the agent's."""
        assert self._space is not None
        self._space.wrap = wrap

    def _enable(self, *choosers: Chooser) -> None:
        """Let somebody other than the agent choose calls. Nothing may be under way."""
        self._driver.enable(frozenset(choosers) - {Chooser.AGENT})

    def _issue_group(self, choices: Iterable[Choice]) -> list[Ticket]:
        """Issue calls with nothing in between: all of them or, if one is malformed, none."""
        self._enter()
        prepared = [(self._prepare(each.call), each.chooser, each.expects) for each in choices]
        self._driver.check_choosers([chooser for _, chooser, _ in prepared])
        with self._driver.together():
            return [self._admit(*each) for each in prepared]

    def _speculate(
        self,
        calls: Iterable[Call | str],
        guess: tuple[Ticket, str] | None = None,
        after: int | None = None,
    ) -> tuple[int, ...]:
        """Start a chain, and give its candidates. `guess` is a call and its predicted token."""
        self._enter()
        works = [self._prepare(call) for call in calls]
        assumed = None
        if guess is not None and not guess[0].done():
            assumed = Guess(guess[0].id, guess[1])
        elif guess is not None and guess[0].observation != guess[1]:
            return ()
        return self._speculation.chain(works, after or NONE, assumed)

    def _stream(self, call: Call | str) -> None:
        """Start a call of the turn that is being streamed, on the writes of those before it."""
        self._enter()
        try:
            work = self._prepare(call)
        except (TypeError, ValueError, LookupError):
            return  # Issuing it will say what is wrong.
        parent = self._streamed if self._driver.state.candidate(self._streamed) else NONE
        self._streamed = self._speculation.draft(work, parent=parent) or parent

    def _chains(self) -> list[tuple[Drafted, ...]]:
        return self._speculation.chains()

    async def _drafted(self, candidate: int) -> Drafted | None:
        """Wait for a candidate to end. None if it was squashed or is no longer current."""
        return await self._speculation.drafted(candidate)

    def _tools(self) -> list[Tool]:
        """The Python tools. `_has_commands` says whether there is the command tool as well."""
        return [revision.tool for revision in self._toolbox._revisions.values()]

    def _discard(self, candidate: int) -> None:
        if early := self._driver.candidates.get(candidate):
            self._driver.discard(early, "its candidate was withdrawn")

    def _effects(self, call: Call | str) -> frozenset[Effect]:
        return self._prepare(call).action.effects

    def _token(self, value: Any) -> str:
        return output_token(value) if isinstance(value, Output) else Observation(value).token

    def _observe(self, observer: Observer) -> None:
        self._notes.observe(observer)


def _several(calls: Iterable[Call | str]) -> list[Call | str]:
    if isinstance(calls, str):
        raise TypeError("a batch is a list of commands, and this is one string: put it in a list")
    return list(calls)
