"""The executor's public face."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from inorder._api.engine import Engine
from inorder._api.options import LEASE, PATIENCE, Options
from inorder._calls.interface import COMMAND_TOOL, Drafter
from inorder._calls.results import Choice, CommandResult, Recovery, StrPath, command_call
from inorder._calls.rules import Service
from inorder._drafting.scheduler import Budget
from inorder._executor.approval import Approve
from inorder._executor.ticket import Ticket, results_of
from inorder._sandbox.evidence import Limits
from inorder_core import Call, Http, MemoryStore, Outside, Result, Store, Tool


def _folder(workspace: StrPath) -> str:
    path = os.path.realpath(workspace)
    if not os.path.isdir(path):
        error = NotADirectoryError if os.path.exists(path) else FileNotFoundError
        raise error(f"the workspace {os.fspath(workspace)!r} is not a folder that exists")
    return path


class Executor:
    """Runs an agent's calls early and side by side, and answers them as a serial run would.

    It belongs to the event loop on which it is first used.
    `docs/how-to/executor.md` has the options.
    """

    recovered: tuple[Recovery, ...]
    """The calls that were under way when an earlier executor died. Each is logged as a warning."""

    def __init__(
        self,
        workspace: StrPath | None = None,
        *,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        store: Store | None = None,
        outside: Mapping[str, Outside | Callable[[str], Outside]] | None = None,
        http: Iterable[Http | str] = (),
        services: Iterable[Service] = (),
        checks: Iterable[str] = (),
        never_early: Iterable[str] = (),
        approve: Approve | None = None,
        drafter: Drafter | None = None,
        budget: Budget | None = None,
        limits: Limits | None = None,
        clock_lease: float = LEASE,
        patience: float = PATIENCE,
        log: StrPath | None = None,
        journal: StrPath | None = None,
        fsync: bool | None = None,
        config: bool = True,
    ) -> None:
        options = Options(
            never_early, services, http, budget, limits, clock_lease, patience, fsync, checks
        )
        if drafter is not None and not (hasattr(drafter, "observe") and hasattr(drafter, "draft")):
            raise TypeError(f"{drafter!r} is no drafter: it needs observe(step) and draft()")
        if approve is not None and not callable(approve):
            raise TypeError(f"approve must be a function of the call, not {approve!r}")
        path = None if workspace is None else _folder(workspace)
        if path is None and options.checks:
            raise ValueError("checks are commands, and commands need a workspace")
        if path is not None and config:
            options = options.configured(path)
        self._engine = Engine(
            path,
            options,
            tools=tools,
            store=MemoryStore() if store is None else store,
            outside={} if outside is None else outside,
            approve=approve,
            drafter=drafter,
            log=log,
            journal=journal,
        )
        self.recovered = self._engine.recovered

    def register(self, tool: Tool | Callable[..., Any]) -> None:
        """Add a tool, or replace the one of that name. Its old candidates are then never reused."""
        self._engine.register(tool)

    def issue(self, call: Call | str) -> Ticket:
        """Fix a call's place in the order, and return at once. A string is a command."""
        return self._engine.issue([Choice(call)])[0]

    async def call_batch(self, calls: Iterable[Call | str]) -> list[Result]:
        """Issue one turn's calls. They run side by side, and give the results of a serial run."""
        return await results_of(self._engine.issue(map(Choice, _several(calls))))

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
        self._engine.speculate(map(self._engine.general, calls))

    async def settle(self, timeout: float | None = None) -> bool:
        """Wait until no candidate is running. False if `timeout` seconds pass first."""
        return await self._engine.settle(timeout)

    async def aclose(self) -> None:
        """Cancel every unanswered call, end every run, and remove the scratch folders."""
        await self._engine.aclose()

    async def __aenter__(self) -> Self:
        self._engine.enter()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    def _stream(self, call: Call | str) -> None:
        self._engine.stream(call)


def engine_of(executor: Executor) -> Engine:
    """The interface for the agent loop, the front ends and the judge's adapter."""
    return executor._engine


def _several(calls: Iterable[Call | str]) -> list[Call | str]:
    if isinstance(calls, str):
        raise TypeError("a batch is a list of commands, and this is one string: put it in a list")
    return list(calls)
