"""Macro commit: the agent's call confirms the start of a mined pattern, and the rest follows."""

import asyncio
import contextlib
import logging
import math
import os
from collections.abc import Sequence

import attrs

from inorder._agent.messages import Message, call_in, exchange, moves_of
from inorder._agent.models import Endpoint, Model, ask, checked_model
from inorder._agent.session import Session, Slot, Turn, end
from inorder._calls.results import Drafted
from inorder._macros import library as libraries
from inorder._macros.moves import call_key, latest_calls, place_after
from inorder._macros.patterns import LONGEST, Macro, covered, reach
from inorder._macros.rules import RuleDrafter
from inorder_core import Call, Outcome, Result
from inorder_core.driver import Chooser

_log = logging.getLogger("inorder")


class MacroCommit:
    """A mode in which mined patterns choose some calls. It can change what an agent does.

    `library` is a file that `inorder mine` wrote. `drafter` is the model that it was labelled
    against, if it was not the library's own rules. A macro must skip at least `floor` decisions.
    Once its anchor has come, the rest of its chain may take `wait` seconds to finish.
    """

    def __init__(
        self,
        library: str | os.PathLike[str],
        *,
        drafter: Model | None = None,
        floor: int = 1,
        wait: float = 1.0,
    ) -> None:
        if type(floor) is not int or not 1 <= floor < LONGEST:
            raise ValueError(f"floor must be a whole number from 1 to {LONGEST - 1}, not {floor!r}")
        if not 0 <= wait < math.inf:
            raise ValueError(f"wait must be 0 or more finite seconds, not {wait!r}")
        loaded = libraries.load(library)
        labelled = f"{library} was labelled against the drafter {loaded.drafter!r}"
        if drafter is None and loaded.drafter != libraries.RULES:
            raise ValueError(f"{labelled}: give that model as `drafter`")
        if isinstance(drafter, Endpoint) and drafter._model != loaded.drafter:
            _log.warning("inorder: %s, so its counts say nothing of %r.", labelled, drafter._model)
        elif callable(drafter) and loaded.drafter == libraries.RULES:
            _log.warning("inorder: %s, so its counts say nothing of a model.", labelled)
        self._drafter = None if drafter is None else checked_model("drafter", drafter)
        self._rules = RuleDrafter(loaded.rules)
        self._macros = [macro for macro in loaded.macros if len(macro.steps) > floor]
        self._wait = wait


@attrs.define
class _Link:
    call: Call
    key: str
    candidate: int
    drafted: Drafted | None = None
    """None while it is running."""
    text: str = ""


class Chain:
    """The drafter's guess at the next calls, each drafted on the real result of the one before."""

    def __init__(self, mode: MacroCommit, session: Session) -> None:
        self._mode, self._session, self._engine = mode, session, session.engine
        self._links: list[_Link] = []
        self._task: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()

    def start(self) -> None:
        """Draft while the agent's model thinks."""
        if self._mode._macros:
            self._task = asyncio.create_task(self._grow())
            self._task.add_done_callback(lambda _: self._changed.set())

    async def close(self) -> None:
        await end(self._task)
        self._cut(0)

    def stream(self, call: Call) -> None:
        """A second candidate for the anchor could be taken in place of the one built upon."""
        if not (self._links and self._links[0].key == call_key(call)):
            self._session.stream(call)

    async def _grow(self) -> None:
        for at in range(LONGEST):
            if at == len(self._links) and not await self._add_link():
                return
            link = self._links[at]
            self._changed.set()
            drafted = await self._engine.drafted(link.candidate)
            if drafted is None:
                self._cut(at)
                return
            if drafted.error is not None:
                return
            link.text = self._session.rendered(Result(link.call, Outcome.COMMITTED, drafted.value))
            link.drafted = drafted
            self._changed.set()

    async def _add_link(self) -> bool:
        call = await self._draft()
        if call is None or self._session.objection(call):
            return False
        after = self._links[-1].candidate if self._links else None
        key = call_key(call)
        candidates = self._engine.speculate([call], after=after)
        self._links += [_Link(call, key, candidate) for candidate in candidates]
        return bool(candidates)

    async def _draft(self) -> Call | None:
        session, model = self._session, self._mode._drafter
        drafted = [message for link in self._links for message in exchange(link.call, link.text)]
        messages = session.messages + drafted
        if model is None:
            rules = self._mode._rules
            return (rules.if_sure if self._links else rules)(moves_of(messages))
        try:
            reply = await ask(model, messages, session.tools, session.transcript.usage["drafter"])
        except Exception:
            _log.debug("the macro drafter failed", exc_info=True)
            return None
        return next(iter(session.calls_in(reply)), None)

    def _cut(self, at: int) -> None:
        for link in reversed(self._links[at:]):
            self._engine.discard(link.candidate)
        del self._links[at:]

    async def turns(self, message: Message) -> list[Turn]:
        """The agent's turn, with the steps of a macro behind it if every guard allows them."""
        steps: list[Drafted] = []
        match self._session.calls_in(message):
            case [Call() as anchor]:
                steps = await self._steps(anchor)
        await end(self._task)
        if not steps:
            return [Turn(message)]
        # Each step was drafted on the observation before it, and the core holds it to that.
        rest = [Turn.of(step.call, Chooser.MACRO, step.observation) for step in steps[1:]]
        return [Turn(message, expects=steps[0].observation), *rest]

    async def _steps(self, anchor: Call) -> list[Drafted]:
        moves = moves_of(self._session.messages)
        history = latest_calls(moves, LONGEST)
        macros = [macro for macro in self._mode._macros if macro.suits(place_after(moves))]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._mode._wait):
                while self._is_worth_waiting(macros, history, anchor):
                    self._changed.clear()
                    await self._changed.wait()
        if not self._links or self._links[0].key != call_key(anchor):
            return []
        executed = [link.drafted for link in self._links if link.drafted is not None]
        steps = executed[: covered(macros, history, [s.call for s in executed])]
        for step in steps:
            if await self._engine.drafted(step.candidate) is None:
                self._session.transcript.counts["macros_stale"] += 1
                return []
        return steps

    def _is_worth_waiting(
        self, macros: Sequence[Macro], history: Sequence[Call], anchor: Call
    ) -> bool:
        """Only for steps that a macro would commit, whose tools' time is then not lost."""
        links = self._links
        if self._task is None or self._task.done() or (links and links[0].key != call_key(anchor)):
            return False
        calls = [link.call for link in links] or [anchor]
        executed = sum(link.drafted is not None for link in links)
        return executed < reach(macros, history, calls)

    async def advance(self, slots: Sequence[Slot]) -> None:
        """Keep what is left of the chain if the history followed it, and otherwise start afresh."""
        skipped = sum(slot.turn.chooser is Chooser.MACRO and slot.committed for slot in slots)
        self._session.transcript.counts.update(macros=int(skipped > 0), skipped=skipped)
        for slot in slots:
            if not (self._links and _follows(slot, self._links[0])):
                self._cut(0)
                return
            self._engine.discard(self._links.pop(0).candidate)
        for at, link in enumerate(self._links):
            if link.drafted is not None and await self._engine.drafted(link.candidate) is None:
                self._cut(at)
                return


def _follows(slot: Slot, link: _Link) -> bool:
    if not slot.committed or slot.ticket is None or call_key(call_in(slot.tool_call)) != link.key:
        return False
    # Nothing was drafted behind a link that had not finished.
    return link.drafted is None or slot.ticket.observation == link.drafted.observation
