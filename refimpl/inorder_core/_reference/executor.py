"""The reference executor's public face."""

import contextlib
import inspect
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

from inorder_core._call import Call
from inorder_core._http import Http
from inorder_core._machine.state import Effect
from inorder_core._machine.step import IllegalEvent
from inorder_core._outside import Resources
from inorder_core._paths import StrPath
from inorder_core._reference.driver import Driver, Early, Issued
from inorder_core._reference.handles import Move, Ticket
from inorder_core._result import Result
from inorder_core._store import MemoryStore, Store
from inorder_core._tool import Tool, as_tool
from inorder_core.driver import (
    NONE,
    Controller,
    Guess,
    NotPlain,
    Observation,
    Phase,
    Stage,
    Toolbox,
    ToolCall,
    World,
)
from inorder_core.driver import events as ev

_T = TypeVar("_T")

_HEAD_MOVES = {Phase.VALIDATING: "validate", Phase.PROMOTING: "promote", Phase.RUNNING: "run"}


class Executor:
    """Runs Python tools under the commit protocol, in the caller's thread.

    Nothing happens between calls to its methods, and the same calls give the same run. Threads
    that share it take turns, a move at a time. A `BrokenStore` ends its use.
    """

    recovered: Result | None
    """The call that the journal showed to be under way when an earlier process died, if any."""

    def __init__(
        self,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        *,
        store: Store | None = None,
        outside: Resources | None = None,
        http: Iterable[Http | str] | None = None,
        clock: Callable[[], float] = time.time,
        max_candidates: int = 64,
        log: StrPath | None = None,
        journal: StrPath | None = None,
        fsync: bool = False,
    ) -> None:
        if max_candidates < 0:
            raise ValueError("max_candidates must be 0 or more")
        self._max_candidates = max_candidates
        self._lock = threading.RLock()
        self._in_move = self._closed = False
        world = World(MemoryStore() if store is None else store, outside, clock, http)
        with contextlib.ExitStack() as files:
            self._toolbox = Toolbox(world, journal, fsync=fsync)
            files.callback(self._toolbox.close)
            for tool in tools:
                self.register(tool)
            self._controller = files.enter_context(contextlib.closing(Controller(log)))
            self._driver = Driver(self._controller, self._toolbox)
            self.recovered = self._toolbox.recover(self._controller)
            self._files = files.pop_all()

    def register(self, tool: Tool | Callable[..., Any]) -> None:
        """Add a tool, or replace the one of that name. Its old candidates are then never reused."""
        tool = as_tool(tool)
        if inspect.iscoroutinefunction(tool.function):
            raise TypeError(f"tool {tool.name!r} is async: use inorder.Executor, which runs those")
        self._toolbox.register(tool)

    def speculate(self, *chain: Call, assuming: tuple[Ticket, Any] | None = None) -> None:
        """Offer guesses, each to run on the writes of the one before. They run in `settle`.

        `assuming` is an unanswered call and its predicted value. If that is wrong, the chain is
        squashed. A chain ends at the first call that may not run early.
        """
        with self._turn():
            prepared = iter([self._toolbox.prepare(call) for call in chain])
            guess = None
            if assuming is not None:
                guess = Guess(self._pending(assuming[0]), Observation(assuming[1]).token)
            parent = NONE
            for bound in prepared:
                parent = self._add_candidate(bound, parent=parent, guess=guess)
                if parent == NONE:
                    break
            for bound in prepared:
                why = "dependency check: it was drafted after a call that cannot run early"
                self._driver.remember(bound.action.key, why)

    def settle(
        self, timeout: float | None = None, *, until: Callable[[], object] | None = None
    ) -> bool:
        """Run the candidates that can run, and say whether none is left.

        It starts no more once the deadline, `timeout` seconds from now, has passed, or `until()` is
        true. One that has started runs to its end. Nothing is committed, unless the head awaits it.
        """
        if timeout is not None and math.isnan(timeout):
            raise ValueError("the timeout must be a number of seconds")
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            stop = (until is not None and until()) or time.monotonic() >= deadline
            with self._lock:
                early = next((move for move in self.moves() if move.kind == "early"), None)
                if early is None or stop:
                    return early is None
                self.step(early)

    def call(self, call: Call[_T]) -> Result[_T]:
        """Answer a call: from its candidate if that passes every check, or by a real run."""
        return self.wait(self.issue(call))

    def call_batch(self, calls: Iterable[Call]) -> list[Result]:
        """Issue one turn's calls, and answer them in order."""
        calls = list(calls)
        with self._turn():
            tickets = [self._issue(bound) for bound in [*map(self._toolbox.prepare, calls)]]
        return [self.wait(ticket) for ticket in tickets]

    def draft(self, *chain: Call, assuming: tuple[Ticket, Any] | None = None) -> None:
        """Another name for `speculate`."""
        self.speculate(*chain, assuming=assuming)

    def run(self, call: Call[_T]) -> Result[_T]:
        """Another name for `call`."""
        return self.call(call)

    def run_batch(self, calls: Iterable[Call]) -> list[Result]:
        """Another name for `call_batch`."""
        return self.call_batch(calls)

    def issue(self, call: Call, *, held: bool = False) -> Ticket:
        """Put a call in the reorder buffer. If `held`, it and all later ones wait for approval."""
        with self._turn():
            return self._issue(self._toolbox.prepare(call), held)

    def approve(self, ticket: Ticket) -> None:
        """Let a held call go on."""
        with self._turn():
            self._driver.send(ev.Approve(self._pending(ticket)))

    def deny(self, ticket: Ticket) -> None:
        """End a held call without running it."""
        with self._turn():
            self._driver.send(ev.Deny(self._pending(ticket)))

    def cancel(self, ticket: Ticket) -> None:
        """Withdraw an unanswered call. One whose promotion has begun still commits."""
        with self._turn():
            self._driver.cancel(self._pending(ticket))

    def moves(self) -> list[Move]:
        """What could happen next: the head's move if it has one, then each runnable candidate."""
        with self._lock:
            running = (c.id for c in self._controller.candidates if c.stage is Stage.RUNNING)
            return [*filter(None, [self._head_move()]), *map(self._early_move, running)]

    def step(self, move: Move) -> None:
        """Make one of the current `moves()`."""
        with self._turn():
            if move != self._head_move() and move not in self.moves():
                raise IllegalEvent(f"{move.kind} {move.call.tool} is not one of the current moves")
            self._make(move)
            self._toolbox.world.check()

    def wait(self, ticket: Ticket) -> Result:
        """Make only the moves that are needed to answer this call."""
        with self._lock:
            while ticket.result is None:
                self._pending(ticket)
                if self._controller.phase is Phase.AWAITING:
                    self.step(self._early_move(self._controller.chosen))
                elif move := self._head_move():
                    self.step(move)
                else:
                    tool = self._driver.calls[self._controller.head].ticket.call.tool
                    raise IllegalEvent(
                        f"the call to {tool} is held: approve, deny or cancel it first"
                    )
            return ticket.result

    def close(self) -> None:
        """Finish a promotion that has begun, cancel the other calls, and close the files."""
        with self._lock:
            if self._closed:
                return
            with self._turn(closing=True), self._files:
                self._closed = True
                for call in reversed(list(self._driver.calls)):
                    self._driver.cancel(call)
                while call := self._controller.head:
                    self._driver.cancel(call)
                    if self._controller.head == call and (move := self._head_move()):
                        self._make(move)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _turn(self, *, closing: bool = False) -> Iterator[None]:
        with self._lock:
            if self._in_move:
                raise IllegalEvent("the executor is in a move: a tool or a store may not call it")
            if self._closed:
                raise IllegalEvent("the executor is closed")
            if not closing:
                self._toolbox.world.check()
            self._in_move = True
            try:
                yield
            finally:
                self._in_move = False

    def _head_move(self) -> Move | None:
        core = self._controller
        kind = "begin" if core.may_begin else _HEAD_MOVES.get(core.phase)
        return Move(kind, self._driver.calls[core.head].ticket.call, core.head) if kind else None

    def _early_move(self, candidate: int) -> Move:
        return Move("early", self._driver.candidates[candidate].run.call, candidate)

    def _make(self, move: Move) -> None:
        getattr(self._driver, "run_early" if move.kind == "early" else move.kind)(move._id)

    def _pending(self, ticket: Ticket) -> int:
        issued = self._driver.calls.get(ticket._id)
        if issued is None or issued.ticket is not ticket:
            why = "is already answered" if ticket.result else "belongs to another executor"
            raise IllegalEvent(f"the call to {ticket.call.tool} {why}")
        return ticket._id

    def _issue(self, bound: ToolCall, held: bool = False) -> Ticket:
        behind_head = self._controller.unanswered > 0
        ticket = Ticket(bound.call, self._controller.next_call)
        self._driver.calls[ticket._id] = Issued(ticket, bound)
        self._driver.send(ev.Issue(ticket._id, bound.action, held))
        if behind_head and Effect.IRREVERSIBLE not in bound.action.effects:
            self._add_candidate(bound, issued=ticket._id)
        return ticket

    def _add_candidate(
        self, bound: ToolCall, *, parent: int = NONE, issued: int = NONE, guess: Guess | None = None
    ) -> int:
        """The new candidate's identifier, or NONE if it is not live."""
        driver = self._driver
        if not bound.is_plain or not self._make_room(parent):
            return NONE
        try:
            early = Early(bound.action, bound.early())
        except NotPlain:
            return NONE
        candidate = self._controller.next_candidate
        driver.candidates[candidate] = early
        driver.send(ev.Draft(candidate, bound.action, parent, issued, guess))
        return candidate if candidate in driver.candidates else NONE

    def _make_room(self, parent: int) -> bool:
        """Discard the oldest draft if need be, so that wrong ones cannot pile up."""
        core = self._controller
        if len(core.candidates) < self._max_candidates:
            return True
        above = core.candidate(parent)
        needed = {core.chosen, parent} | (above.basis if above else set())
        spare = (c.id for c in core.candidates if c.call == NONE and c.id not in needed)
        if oldest := next(spare, NONE):
            self._driver.discard(oldest, "its candidate made room for a newer one")
        return oldest != NONE
