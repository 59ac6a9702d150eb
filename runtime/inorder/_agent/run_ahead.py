"""While a slow tool runs, the model goes on from a few predictions of its observation."""

import asyncio
import inspect
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Any

import attrs

from inorder._agent.messages import Message, call_in
from inorder._agent.models import Usage, ask
from inorder._agent.predictions import Prediction, Predictor, rank
from inorder._agent.session import Session, Slot, as_messages, end
from inorder._calls.results import Output
from inorder._drafting.shapes import command_of, key_of
from inorder_core import Call, Outcome, Result

_log = logging.getLogger("inorder")

Predictions = Iterable[tuple[Any, float]]
Predict = Callable[[Call], Predictions | Awaitable[Predictions]]

SLOW_SECONDS = 0.1
"""A call that is answered sooner is not worth a request."""
_LONGEST_REMEMBERED = 65_536
_DRAFTERS_PROBABILITY = 0.2


class Branch:
    """The model's next turn, on one predicted observation."""

    def __init__(self, session: Session, slots: Sequence[Slot], token: str, text: str) -> None:
        self._session, self._slot, self._token, self._text = session, slots[-1], token, text
        self._assumed = [*slots[:-1], attrs.evolve(slots[-1], text=text)]
        self._usage = Usage()
        self._candidates: list[int] = []
        self._offered = 0
        self._task = asyncio.create_task(self._ask(session.messages + as_messages(self._assumed)))

    async def _ask(self, messages: list[Message]) -> Message:
        session = self._session
        reply = await ask(session.model, messages, session.tools, self._usage, on_call=self._offer)
        if not self._offered:
            for call in filter(None, session.calls_in(reply)):
                self._offer(call)
        return reply

    def _offer(self, call: Call) -> None:
        """The core squashes these candidates unless the guess comes true."""
        ticket = self._slot.ticket
        unbroken = self._offered == len(self._candidates)
        self._offered += 1
        if ticket is not None and unbroken and not self._session.objection(call):
            after = self._candidates[-1] if self._candidates else None
            guess = ticket, self._token
            self._candidates += self._session.engine.speculate([call], guess, after)

    @property
    def holds(self) -> bool:
        """Whether the core answered with the very token predicted, and the model saw its text."""
        slot = self._slot
        matched = slot.ticket is not None and slot.ticket.observation == self._token
        return slot.committed and matched and slot.text == self._text

    async def reply(self) -> Message | None:
        """The turn, or None if the request failed, and so has to be made again."""
        transcript, role = self._session.transcript, "run_ahead"
        try:
            reply = await self._task
        except Exception:
            _log.debug("a run-ahead request failed", exc_info=True)
            return None
        else:
            role = "agent"
            transcript.counts["branches_kept"] += 1
            return reply
        finally:
            transcript.usage[role]._add(self._usage)

    async def squash(self) -> None:
        for candidate in self._candidates:
            self._session.engine.discard(candidate)
        await end(self._task)
        self._session.transcript.usage["run_ahead"]._add(self._usage)


class RunAhead:
    def __init__(self, width: int, predict: Predict | None) -> None:
        self._width, self._predict = width, predict
        self._predictor = Predictor()

    async def finish(self, session: Session, slots: Sequence[Slot]) -> Branch | None:
        """Finish the agent's turn, and give the branch that survived it, if one did."""
        branches: list[Branch] = []
        starter = asyncio.create_task(self._start(session, slots, branches))
        try:
            await session.finish(slots)
            await end(starter)
            for slot in slots:
                self._learn(slot)
            survivor = next((branch for branch in branches if branch.holds), None)
            await asyncio.gather(*(b.squash() for b in branches if b is not survivor))
        except BaseException:
            starter.cancel()
            await asyncio.gather(end(starter), *(branch.squash() for branch in branches))
            raise
        return survivor

    def _learn(self, slot: Slot) -> None:
        ticket, result = slot.ticket, slot.result
        if ticket is None or result is None or ticket._ending is None:
            return
        if slot.committed and result.error is None and len(slot.text) <= _LONGEST_REMEMBERED:
            call = call_in(slot.tool_call)
            self._predictor.observe(call, result.value, ticket.observation, ticket._ending.seconds)

    async def _start(self, session: Session, slots: Sequence[Slot], branches: list[Branch]) -> None:
        """Branch on the turn's last call, once every other has been answered."""
        ticket = slots[-1].ticket
        if ticket is None:
            return
        if earlier := [slot.ticket._answer for slot in slots[:-1] if slot.ticket is not None]:
            await asyncio.wait(earlier)
        began = time.monotonic()
        await asyncio.wait([ticket._answer], timeout=SLOW_SECONDS)
        if ticket.done():
            return
        call = call_in(slots[-1].tool_call)
        predictions = await self._predictions(session, call)
        used = session.transcript.usage["agent"]
        model_seconds = max(SLOW_SECONDS, used.seconds / max(1, used.requests))
        for prediction in rank(predictions, time.monotonic() - began, model_seconds)[: self._width]:
            if not ticket.done():
                text = session.rendered(Result(call, Outcome.COMMITTED, prediction.value))
                branches.append(Branch(session, slots, prediction.token, text))
                session.transcript.counts["branches"] += 1

    async def _predictions(self, session: Session, call: Call) -> list[Prediction]:
        token = session.engine.token
        predictions = list(self._predictor.predict(call, token(Output())))
        for value in _drafted_observations(session, call):
            predictions.append(Prediction(value, token(value), _DRAFTERS_PROBABILITY))
        if self._predict is not None:
            try:
                given = self._predict(call)
                given = await given if inspect.isawaitable(given) else given
                predictions += [Prediction(v, token(v), p) for v, p in given if 0 < p <= 1]
            except Exception:
                _log.warning("inorder: predict failed, and was ignored", exc_info=True)
        return predictions


def _drafted_observations(session: Session, call: Call) -> Iterator[Any]:
    """What the executor's drafter expected of this call, if it predicts observations."""
    for draft in session.engine.drafts():
        for drafted, text in zip(draft.calls, draft.guesses, strict=False):
            if isinstance(text, str) and key_of(drafted) == key_of(call):
                yield text if command_of(call) is None else Output(text.encode(errors="replace"))
