"""Asks the user's callback about each issued call, one at a time and in order."""

import functools
from collections import deque
from collections.abc import Awaitable, Callable

from inorder._executor.driver import Driver, Listener
from inorder._executor.invocation import Invocation, is_async
from inorder._executor.ticket import Ticket
from inorder._executor.work import Ending
from inorder_core import Call
from inorder_core.driver import Standing
from inorder_core.driver import events as ev

Approve = Callable[[Call], bool | Awaitable[bool]]


class Approvals(Listener):
    def __init__(self, approve: Approve, driver: Driver) -> None:
        self._approve, self._driver = approve, driver
        self._queue: deque[Ticket] = deque()
        self._asking: tuple[Ticket, Invocation] | None = None

    def issued(self, ticket: Ticket) -> None:
        self._queue.append(ticket)

    def quiet(self) -> None:
        if self._asking is not None and not self._is_held(self._asking[0]):
            self._asking[1].stop()
            self._asking = None
        while self._asking is None and self._queue:
            ticket = self._queue.popleft()
            if self._is_held(ticket):
                self._asking = ticket, self._ask(ticket)

    def _is_held(self, ticket: Ticket) -> bool:
        entry = self._driver.controller.entry(ticket.id)
        return entry is not None and entry.standing is Standing.HELD

    def _ask(self, ticket: Ticket) -> Invocation:
        return Invocation(
            functools.partial(self._approve, ticket.call),
            blocking=not is_async(self._approve),
            context=ticket._work.context,
            conclude=Ending,
            done=functools.partial(self._decide, ticket),
        )

    def _decide(self, ticket: Ticket, ending: Ending) -> None:
        if not self._is_held(ticket):
            return
        if ending.error is not None:
            ticket._reason = f"the approval callback raised {type(ending.error).__name__}"
            ticket._ending = Ending(error=ending.error)
        elif ending.value is not True and ending.value:
            # "no" and a forgotten `await` are both true, and neither is an approval.
            kind = type(ending.value).__name__
            ticket._reason = f"the approval callback returned a {kind}, and only True approves"
        decision = ev.Approve if ending.value is True else ev.Deny
        with self._driver.together():
            for each in filter(None, (ticket._opening, ticket)):
                self._driver.send(decision(each.id))
