"""The reference executor's public face."""

import contextlib
import inspect
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from inorder_core._call import Call
from inorder_core._controller import Controller
from inorder_core._journal import StoreJournal
from inorder_core._machine import events as ev
from inorder_core._machine.legality import ready
from inorder_core._machine.state import NONE, Effect, Guess, Phase, Stage
from inorder_core._machine.step import IllegalEvent
from inorder_core._observation import Observation, unique_token
from inorder_core._paths import StrPath
from inorder_core._plain import NotPlain, private_copy
from inorder_core._reference.driver import Driver, Early, Issued
from inorder_core._reference.handles import Move, Ticket
from inorder_core._result import Result
from inorder_core._store import MemoryStore, Store
from inorder_core._tool import Tool, Toolbox, as_tool
from inorder_core._world import Outside, World

_CLOSED = "the executor is closed"
_HEAD_MOVES = {Phase.VALIDATING: "validate", Phase.PROMOTING: "promote", Phase.RUNNING: "run"}


class Executor:
    """Runs Python tools under the commit protocol, in the caller's thread.

    Nothing happens between calls to its methods, and the same calls give the same run.
    """

    recovered: Result | None
    """The call that the journal showed to be under way when an earlier process died, if any."""

    def __init__(
        self,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        *,
        store: Store | None = None,
        outside: Mapping[str, Outside] | None = None,
        clock: Callable[[], float] = time.time,
        max_candidates: int = 64,
        log: StrPath | None = None,
        journal: StrPath | None = None,
        fsync: bool = False,
    ) -> None:
        if max_candidates < 0:
            raise ValueError("max_candidates must be 0 or more")
        self._max_candidates = max_candidates
        self._unavailable = ""
        self._tools = Toolbox()
        for tool in tools:
            self.register(tool)
        store = MemoryStore() if store is None else store
        world = World(store, {} if outside is None else outside, clock)
        with contextlib.ExitStack() as files:
            intents = None if journal is None else StoreJournal(journal, fsync=fsync)
            if intents is not None:
                files.callback(intents.close)
            self._controller = files.enter_context(contextlib.closing(Controller(log)))
            self._driver = Driver(self._controller, world, intents)
            self.recovered = self._driver.recover()
            self._files = files.pop_all()

    def register(self, tool: Tool | Callable[..., Any]) -> None:
        """Add a tool, or replace the one of that name. Its old candidates are then never reused."""
        tool = as_tool(tool)
        if inspect.iscoroutinefunction(tool.function):
            raise TypeError(f"tool {tool.name!r} is async: use inorder.Executor, which runs those")
        self._tools.register(tool)

    def draft(self, *chain: Call, assuming: tuple[Ticket, Any] | None = None) -> None:
        """Offer guesses, each to run on the writes of the one before. They run when stepped.

        `assuming` is an unanswered call and its predicted value. If that is wrong, the chain is
        squashed. A chain ends at the first call that may not run early.
        """
        with self._turn():
            for call in chain:
                self._tools[call.tool]
            guess = None
            if assuming is not None:
                guess = Guess(self._pending(assuming[0]), Observation(assuming[1]).token)
            parent = NONE
            for call in chain:
                parent = self._add_candidate(call, parent=parent, guess=guess)
                if parent == NONE:
                    break

    def issue(self, call: Call, *, held: bool = False) -> Ticket:
        """Put a call in the reorder buffer. If `held`, it and all later ones wait for approval."""
        with self._turn():
            revision = self._tools[call.tool]
            action = revision.action(revision.key(call.args) or unique_token())
            behind_head = bool(self._controller.state.buffer)
            ticket = Ticket(call, self._controller.state.last_call + 1)
            self._driver.calls[ticket._id] = Issued(ticket, revision, action)
            self._driver.send(ev.Issue(ticket._id, action, held))
            if behind_head and Effect.IRREVERSIBLE not in action.effects:
                self._add_candidate(call, issued=ticket._id)
            return ticket

    def approve(self, ticket: Ticket) -> None:
        with self._turn():
            self._driver.send(ev.Approve(self._pending(ticket)))

    def deny(self, ticket: Ticket) -> None:
        with self._turn():
            self._driver.send(ev.Deny(self._pending(ticket)))

    def cancel(self, ticket: Ticket) -> None:
        """Withdraw an unanswered call. One whose promotion has begun still commits."""
        with self._turn():
            self._driver.cancel(self._pending(ticket))

    def moves(self) -> list[Move]:
        """What could happen next: the head's move if it has one, then each runnable candidate."""
        state, driver = self._controller.state, self._driver
        moves = []
        if kind := "begin" if ready(state) else _HEAD_MOVES.get(state.head.phase):
            first = state.buffer[0].id
            moves.append(Move(kind, driver.calls[first].ticket.call, first))
        running = (c.id for c in state.candidates if c.stage is Stage.RUNNING)
        return moves + [Move("early", driver.candidates[c].call, c) for c in running]

    def step(self, move: Move) -> None:
        """Make one of the current `moves()`."""
        with self._turn():
            if move not in self.moves():
                raise IllegalEvent(f"{move.kind} {move.call.tool} is not one of the current moves")
            driver = self._driver
            if move.kind == "validate":
                driver.validate(self._controller.state.head.candidate)
            else:
                act = {"early": driver.run_early, "begin": driver.begin, "run": driver.run}
                act.get(move.kind, driver.promote)(move._id)

    def settle(self) -> None:
        """Run every candidate that can run. Nothing is committed, unless the head awaits one."""
        while early := next((m for m in self.moves() if m.kind == "early"), None):
            self.step(early)

    def wait(self, ticket: Ticket) -> Result:
        """Make only the moves that are needed to answer this call."""
        while ticket.result is None:
            self._pending(ticket)
            state = self._controller.state
            if state.head.phase is Phase.AWAITING:
                awaited = state.head.candidate
                self.step(Move("early", self._driver.candidates[awaited].call, awaited))
            elif ready(state) or state.head.phase in _HEAD_MOVES:
                self.step(self.moves()[0])
            else:
                tool = self._driver.calls[state.buffer[0].id].ticket.call.tool
                raise IllegalEvent(f"the call to {tool} is held: approve, deny or cancel it first")
        return ticket.result

    def run(self, call: Call) -> Result:
        return self.wait(self.issue(call))

    def run_batch(self, calls: Iterable[Call]) -> list[Result]:
        """Issue one turn's calls, and answer them in order."""
        calls = list(calls)
        for call in calls:
            self._tools[call.tool]
        return [self.wait(ticket) for ticket in [self.issue(call) for call in calls]]

    def close(self) -> None:
        """Finish a promotion that has begun, cancel the other calls, and close the files."""
        if self._unavailable == _CLOSED:
            return
        with self._turn():
            for call in reversed(list(self._driver.calls)):
                self._driver.cancel(call)
            while buffer := self._controller.state.buffer:
                promoting = self._controller.state.head.phase is Phase.PROMOTING
                (self._driver.promote if promoting else self._driver.cancel)(buffer[0].id)
            self._files.close()
        self._unavailable = _CLOSED

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        if self._unavailable:
            raise IllegalEvent(self._unavailable)
        self._unavailable = "the executor is in a move: a tool or a store may not call it"
        try:
            yield
        finally:
            self._unavailable = ""

    def _pending(self, ticket: Ticket) -> int:
        issued = self._driver.calls.get(ticket._id)
        if issued is None or issued.ticket is not ticket:
            why = "is already answered" if ticket.result else "belongs to another executor"
            raise IllegalEvent(f"the call to {ticket.call.tool} {why}")
        return ticket._id

    def _add_candidate(
        self, call: Call, *, parent: int = NONE, issued: int = NONE, guess: Guess | None = None
    ) -> int:
        """The new candidate's identifier, or NONE if it is not live."""
        revision, driver = self._tools[call.tool], self._driver
        try:
            call = Call(call.tool, private_copy(call.args))
        except NotPlain:
            return NONE
        key = revision.key(call.args)
        if key is None or not self._make_room(parent):
            return NONE
        candidate = self._controller.state.last_candidate + 1
        driver.candidates[candidate] = early = Early(call, revision, revision.action(key))
        driver.send(ev.Draft(candidate, early.action, parent, issued, guess))
        return candidate if candidate in driver.candidates else NONE

    def _make_room(self, parent: int) -> bool:
        """Discard the oldest draft if need be, so that wrong ones cannot pile up."""
        state = self._controller.state
        if len(state.candidates) < self._max_candidates:
            return True
        above = state.candidate(parent)
        needed = {state.head.candidate, parent} | (above.basis if above else set())
        spare = (c.id for c in state.candidates if c.call == NONE and c.id not in needed)
        if oldest := next(spare, NONE):
            self._driver.discard(oldest, "its candidate made room for a newer one")
        return oldest != NONE
