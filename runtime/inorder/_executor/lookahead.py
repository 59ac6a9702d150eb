"""Running the issued calls that are behind the head."""

import asyncio

from inorder._executor.driver import Driver, Listener
from inorder._executor.speculation import Speculation, cores
from inorder._executor.ticket import Ticket
from inorder._executor.work import Early
from inorder_core import Result
from inorder_core.driver import NONE, Candidate, Chooser, Entry, Phase, Stage, Standing
from inorder_core.driver import commands as cmd

WINDOW = 64
"""How far behind the head an issued call may start."""
_MAX_LAUNCHES = 3
_FIRST_REVIEW_SECONDS = 0.05
_LAST_REVIEW_SECONDS = 2.0


class Lookahead(Listener):
    """Each call first runs on the committed state, as most of a turn's calls are independent.

    If an earlier one turns out to write what it reads, it runs again, on top of that one.
    """

    def __init__(self, driver: Driver, speculation: Speculation) -> None:
        self._driver, self._speculation = driver, speculation
        self._processes = max(8, cores())  # A command may spend its time waiting.
        self._timer: asyncio.TimerHandle | None = None
        self._committed = False

    def issued(self, ticket: Ticket) -> None:
        action = (ticket._opening or ticket)._work.action
        for early in self._driver.candidates.values():
            if early.record is None and early.work.action == action:
                early.hurry()

    def quiet(self) -> None:
        driver, core = self._driver, self._driver.controller
        window = core.entries(WINDOW)
        wanting = [entry for entry in window[1:] if self._may_launch(entry)]
        if not wanting:
            return
        served = {c.call for c in core.candidates}
        drafts = [c.action for c in core.candidates if c.call == NONE and c.guess is None]
        if core.phase is not Phase.RUNNING and window[0].action in drafts:
            drafts.remove(window[0].action)
        processes = 1 + sum(
            c.stage is Stage.RUNNING and c.call != NONE and driver.candidates[c.id].work.is_process
            for c in core.candidates
        )
        for entry in wanting:
            ticket = driver.tickets[entry.id]
            if entry.id in served:
                continue
            if entry.action in drafts:
                drafts.remove(entry.action)
            elif not ticket._work.is_process or processes < self._processes:
                processes += ticket._work.is_process
                parent = ticket._parent if core.candidate(ticket._parent) else NONE
                drafted = self._speculation.draft(ticket._work, parent=parent, call=entry.id)
                ticket._launches += 1 if drafted else _MAX_LAUNCHES

    def _may_launch(self, entry: Entry) -> bool:
        return (
            entry.standing is Standing.APPROVED
            and entry.chooser is not Chooser.MACRO  # It was chosen for a draft that has run.
            and self._driver.tickets[entry.id]._launches < _MAX_LAUNCHES
        )

    def squashed(self, early: Early, cause: cmd.Cause, reason: str) -> None:
        ticket = self._driver.tickets.get(early.call)
        if (
            ticket is not None
            and not early.outdated
            and cause not in (cmd.Cause.ORDER, cmd.Cause.LINEAGE)
        ):
            ticket._launches = _MAX_LAUNCHES  # It would only meet the same barrier again.

    def finished(self, early: Early) -> None:
        if early.call != NONE and early.record is not None and early.record.writes:
            self._review_in(_FIRST_REVIEW_SECONDS)

    def answered(self, ticket: Ticket, result: Result, reused: Early | None) -> None:
        self._committed = True
        self._review_in(_FIRST_REVIEW_SECONDS)

    def failed(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _review_in(self, seconds: float) -> None:
        """Restarting a call pays only behind a head that is slow, so wait and see."""
        if self._driver.controller.unanswered < 2:
            return
        loop = asyncio.get_running_loop()
        if self._timer is None or self._timer.when() > loop.time() + seconds:
            self.failed()
            self._timer = loop.call_later(seconds, self._review, seconds)

    def _review(self, waited: float) -> None:
        driver = self._driver
        self._timer, committed, self._committed = None, self._committed, False
        wanted = {entry.action for entry in driver.controller.entries(WINDOW)[1:]}
        with driver.together():
            for c in driver.controller.candidates:
                early = driver.candidates[c.id]
                if c.action not in wanted or c.id == driver.controller.chosen:
                    continue
                if why := self._overtaken(c, early) or (committed and early.staleness()):
                    early.outdated = True
                    driver.discard(early, why)
        if any(
            c.stage is not Stage.DONE and self._writers(c) for c in driver.controller.candidates
        ):
            self._review_in(min(2 * waited, _LAST_REVIEW_SECONDS))

    def _writers(self, c: Candidate) -> list[Candidate]:
        """The finished candidates of earlier calls whose writes this one does not see."""
        others = (each for each in self._driver.controller.candidates if each.id not in c.basis)
        earlier = (each for each in others if NONE < each.call < c.call and each.record.writes)
        return sorted(earlier, key=lambda each: -each.call)

    def _overtaken(self, c: Candidate, early: Early) -> str | None:
        writers, ticket = self._writers(c), self._driver.tickets.get(c.call)
        if not writers or ticket is None or ticket._launches >= _MAX_LAUNCHES:
            return None
        read = {each.resource for each in early.reads()}
        for writer in writers:
            if resource := next((name for name in writer.record.writes if name in read), None):
                ticket._parent = writer.id
                return f"dependency check: an earlier call writes `{early.name(resource)}`"
        return None
