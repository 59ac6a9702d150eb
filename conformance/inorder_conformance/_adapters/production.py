"""The production executor, with commands and with function tools.

For macros and reviews this plays the agent loop's part: it matches the anchor and cuts the chunk.
The executor decides which of the chosen steps commit.
"""

import asyncio
import importlib.metadata
from collections.abc import Sequence
from pathlib import Path

import inorder
import inorder_core as core
from inorder._api.bridge import Bridge
from inorder._calls.results import Choice, Output, command_call
from inorder_conformance import Adapter, Call, Declaration, Result, Tool
from inorder_conformance._adapters import embedding
from inorder_core.driver import Chooser

_CAPABILITIES = (
    *("functions", "commands", "drafts", "chains", "batches", "guesses", "timeouts", "revisions"),
    *("approval", "cancellation", "restart", "macros", "review", "diagnostics"),
)


def _native(call: Call) -> core.Call:
    if call.command:
        return command_call(call.command, call.cwd, dict(call.env), call.timeout)
    return core.Call(call.tool, call.args)


def _result(call: Call, result: core.Result) -> Result:
    output = result.value
    if not isinstance(output, Output) or result.outcome not in embedding.OBSERVED:
        return embedding.result_of(call, result)
    if output.timed_out:
        return call.ended("timeout")
    return call.exited(output.exit_code, output.stdout, output.stderr)


class Production(Adapter):
    def __init__(self, clock_lease: float) -> None:
        version = importlib.metadata.version("inorder")
        self.declaration = Declaration("inorder", version, _CAPABILITIES, clock_lease=clock_lease)
        self._bridge = Bridge()
        self._issued: list[tuple[Call, inorder.Ticket]] = []

    def begin(self) -> None:
        session = self.session
        approve = self._approve if any(call.approval for call in session.calls) else None
        log = session.state / "log"
        if session.form == "commands":
            lease = self.declaration.clock_lease
            executor = inorder.Executor(
                session.workspace, clock_lease=lease, approve=approve, log=log
            )
        else:
            executor = inorder.Executor(
                tools=embedding.core_tools(session),
                store=embedding.FileStore(session),
                outside=embedding.outside(session),
                approve=approve,
                log=log,
                journal=session.state / "journal",
            )
        self._executor = executor
        self._bridge.call(executor._engine.enable, Chooser.MACRO, Chooser.REVIEWER)
        self._interrupted = bool(executor.recovered)
        self._guessed: Sequence[Call] = ()
        self._macro: Sequence[Call] = ()
        self._chunk: Sequence[Call] = ()

    async def _approve(self, native: core.Call) -> bool:
        call = next(call for call, ticket in self._issued if ticket.call is native)
        return not call.approval or await asyncio.to_thread(self.session.approved, call)

    def draft(self, calls: Sequence[Call]) -> None:
        if calls[0].guess is not None:  # only an issued call's observation can be predicted
            self._guessed, calls = calls, calls[:1]
        self._bridge.call(self._executor.speculate, *map(_native, calls))

    def settle(self) -> None:
        self._bridge.call(self._executor.settle)

    def turn(self, calls: Sequence[Call]) -> list[Result]:
        if self._interrupted:
            self._interrupted = False
            return [calls[0].ended("unknown"), *(self.turn(calls[1:]) if calls[1:] else ())]
        chosen = [(call, Chooser.AGENT) for call in calls]
        macro, self._macro = self._macro, ()
        if macro and list(map(_native, calls)) == [_native(macro[0])]:
            chosen += ((step, Chooser.MACRO) for step in macro[1:])
        return self._bridge.call(self._issue, chosen)

    async def _issue(self, chosen: Sequence[tuple[Call, Chooser]]) -> list[Result]:
        tickets = self._executor._engine.issue([Choice(_native(call), by) for call, by in chosen])
        self._issued = [(call, ticket) for (call, _), ticket in zip(chosen, tickets, strict=True)]
        guessed, self._guessed = self._guessed, ()
        if guessed and tickets and tickets[0].call == _native(guessed[0]):
            text = guessed[0].guess or ""
            token = self._executor._engine.token(
                Output(text.encode()) if guessed[0].command else text
            )
            self._executor._engine.speculate(map(_native, guessed[1:]), guess=(tickets[0], token))
        results = [(call, await ticket) for call, ticket in self._issued]
        return [_result(call, r) for call, r in results if r.outcome is not core.Outcome.DROPPED]

    def cancel(self) -> None:
        self._bridge.call(self._cancel)

    async def _cancel(self) -> None:
        for _, ticket in reversed(self._issued):
            ticket.cancel()

    def revise(self, tool: Tool) -> None:
        self._bridge.call(self._executor.register, embedding.core_tool(tool, self.session))

    def macro(self, calls: Sequence[Call]) -> None:
        self._macro = calls
        self.draft(calls)

    def propose(self, calls: Sequence[Call]) -> None:
        self._chunk = calls
        self.draft(calls)

    def review(self, accept: int) -> list[Result]:
        chunk, self._chunk = self._chunk, ()
        return self._bridge.call(self._issue, [(call, Chooser.REVIEWER) for call in chunk[:accept]])

    def end(self) -> Path:
        self._bridge.call(self._executor.aclose)
        return self.session.state / "log"
