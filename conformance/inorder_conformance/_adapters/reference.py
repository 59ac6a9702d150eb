"""The reference executor, with its moves made in a random order."""

import dataclasses
import importlib.metadata
import random
import threading
from collections.abc import Sequence
from pathlib import Path

import inorder_core as core
from inorder_conformance import Adapter, Call, Declaration, Result, Tool
from inorder_conformance._adapters import embedding

_CAPABILITIES = (
    *("functions", "drafts", "chains", "batches", "guesses", "revisions"),
    *("approval", "cancellation", "restart", "faults", "opaque", "amendments", "undeclared"),
    "recovery",
)


def _native(call: Call) -> core.Call:
    return core.Call(call.tool, call.args)


class Reference(Adapter):
    declaration = Declaration("inorder_core", importlib.metadata.version("inorder"), _CAPABILITIES)

    def begin(self) -> None:
        session = self.session
        self._random = random.Random(len(session.calls))  # so that a story always plays alike
        self._cancelled = threading.Event()
        self._executor = core.Executor(
            embedding.core_tools(session),
            store=self.open_store(),
            outside=embedding.outside(session),
            log=session.state / "log",
            journal=session.state / "journal"
            if "restart" in self.declaration.capabilities
            else None,
        )
        self._memory = embedding.Memory(session)
        self._guessed: Sequence[Call] = ()

    def open_store(self) -> core.Store:
        return embedding.FileStore(self.session)

    def draft(self, calls: Sequence[Call]) -> None:
        if calls[0].guess is not None:  # only an issued call's observation can be predicted
            self._guessed, calls = calls, calls[:1]
        self._executor.draft(*map(_native, calls))

    def settle(self) -> None:
        self._executor.settle()

    def turn(self, calls: Sequence[Call]) -> list[Result]:
        recovered = [] if (found := self._executor.recovered) is None else [found.outcome]
        if settled := self._memory.settled(calls, recovered):
            return [*settled, *self.turn(calls[len(settled) :])]
        self._cancelled.clear()
        issue = self._executor.issue
        tickets = [issue(_native(call), held=call.approval) for call in calls]
        guessed, self._guessed = self._guessed, ()
        if guessed and calls and _native(guessed[0]) == tickets[0].call:
            assuming = (tickets[0], guessed[0].guess)
            self._executor.draft(*map(_native, guessed[1:]), assuming=assuming)
            self._executor.settle()
        if len(calls) > 1 and calls[0].effect == "read":
            self._executor.settle()  # the calls behind the head run first
        try:
            return [self._answer(*each) for each in zip(calls, tickets, strict=True)]
        except core.BrokenStore as error:
            return embedding.refusal(self.session, calls, error)

    def _answer(self, call: Call, ticket: core.Ticket) -> Result:
        executor = self._executor
        if call.approval:
            executor.settle()  # all that can run during the pause does
            approved = embedding.approved(self.session, call, ticket.call)
            (executor.approve if approved else executor.deny)(ticket)
        while ticket.result is None:
            if self._cancelled.is_set():
                executor.cancel(ticket)
                executor.wait(ticket)
            else:
                executor.step(self._random.choice(executor.moves()))
        result = embedding.result_of(call, ticket.result)
        self._memory.note(result)
        return result

    def cancel(self) -> None:
        self._cancelled.set()

    def revise(self, tool: Tool) -> None:
        self._executor.register(embedding.core_tool(tool, self.session))

    def end(self) -> Path:
        self._executor.close()
        return self.session.state / "log"


class Atomic(Reference):
    """Over a store with `write_all`, and with no journal."""

    declaration = dataclasses.replace(
        Reference.declaration,
        name="inorder_core with write_all",
        capabilities=[each for each in _CAPABILITIES if each not in ("restart", "recovery")],
    )

    def open_store(self) -> core.Store:
        return embedding.AtomicFileStore(self.session)
