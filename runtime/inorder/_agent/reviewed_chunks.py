"""Reviewed chunks: a weak model drafts, and the agent's own model accepts a prefix."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Sequence
from typing import Any

import attrs

from inorder._agent import verdicts
from inorder._agent.messages import Message, call_in, text_of
from inorder._agent.models import Model, Schema, ask, checked_model
from inorder._agent.schemas import is_valid
from inorder._agent.session import Session, Slot, Turn, as_messages
from inorder._agent.verdicts import Verdict
from inorder._calls.results import Drafted
from inorder_core import Call, Effect
from inorder_core.driver import Chooser, may_write

_log = logging.getLogger("inorder")


@attrs.frozen
class ReviewedChunks:
    """A mode in which a weak model drafts the steps. It can change what an agent does."""

    drafter: Model = attrs.field()
    length: int = attrs.field(default=6, kw_only=True)
    """The most steps in a chunk."""
    hold_final: bool = attrs.field(default=True, kw_only=True)
    """Whether a final message needs the reviewer's word."""
    review_reads: bool = attrs.field(default=False, kw_only=True)
    """Whether a chunk that holds nothing is reviewed too."""
    timeout: float = attrs.field(default=120.0, kw_only=True)
    """How many seconds a verdict, or one turn of the weak model, may take."""

    def __attrs_post_init__(self) -> None:
        checked_model("drafter", self.drafter)
        if type(self.length) is not int or self.length < 1:
            raise ValueError(f"length must be a whole number above 0, not {self.length!r}")
        if not 0 < self.timeout < math.inf:
            raise ValueError(f"timeout must be finite seconds above 0, not {self.timeout!r}")


class Chunk:
    """One round of drafting and review. Nothing of it is in the history until the round ends."""

    def __init__(self, mode: ReviewedChunks, session: Session) -> None:
        self._mode, self._session, self._engine = mode, session, session.engine
        self._counts = session.transcript.counts
        self._reads: list[Slot] = []
        self._held: Call | None = None
        self._final: Message | None = None
        self._broken = False
        self._candidates: list[int] = []
        self._rereads: dict[int, tuple[int, ...]] = {}

    async def play(self) -> None:
        try:
            await self._draft()
            needs_turn = await self._settle()
        finally:
            for candidate in self._candidates:
                self._engine.discard(candidate)
        if needs_turn:
            await self._session.agent_turn()

    # Drafting

    async def _draft(self) -> None:
        while len(self._reads) < self._mode.length:
            reply = await self._ask_weak()
            if reply is not None and "tool_calls" not in reply and text_of(reply).strip():
                self._final = {"role": "assistant", "content": text_of(reply)}
                return
            calls = self._session.calls_in(reply or {}) or [None]
            for call in calls[: self._mode.length - len(self._reads)]:
                if call is None or not is_valid(call, self._session.parameters):
                    self._broken = True
                    self._counts["drafter_failures"] += 1
                    return
                if not await self._read(call):
                    self._held = call
                    return

    async def _ask_weak(self) -> Message | None:
        session = self._session
        messages = session.messages + as_messages(self._reads)
        return await self._ask(self._mode.drafter, "drafter", messages, session.tools)

    async def _ask(
        self,
        model: Model,
        role: str,
        messages: list[Message],
        tools: Sequence[Schema],
        schema: Schema | None = None,
    ) -> Message | None:
        usage, loop = self._session.transcript.usage[role], asyncio.get_running_loop()
        deadline = loop.time() + self._mode.timeout
        try:
            async with asyncio.timeout_at(deadline):
                reply = await ask(model, messages, tools, usage, schema=schema)
            if loop.time() > deadline:  # It held up the event loop, or would not be cancelled.
                raise TimeoutError
            return reply
        except Exception as error:
            _log.warning("inorder: the %s gave no reply: %r", role, error)
            return None

    async def _read(self, call: Call) -> bool:
        """Carry out a call if it only reads. The core stops it if it turns out to do more."""
        effects = self._engine.effects(call)
        if Effect.IRREVERSIBLE in effects or (
            may_write(effects) and not await self._only_reads(call)
        ):
            return False
        slots = self._session.issue([Turn.of(call, Chooser.DRAFTER)])
        await self._session.wait(slots)
        if slots[0].committed:
            self._reads += slots
        return slots[0].committed

    async def _only_reads(self, call: Call) -> bool:
        """What a command does is known only once it has run, so it runs as a candidate first."""
        drafted = await self._finished(self._speculate(call))
        return drafted is not None and not drafted.wrote

    async def _finished(self, candidates: Sequence[int]) -> Drafted | None:
        for candidate in candidates:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._engine.patience):
                    return await self._engine.drafted(candidate)
        return None

    def _speculate(self, call: Call) -> tuple[int, ...]:
        candidates = self._engine.speculate([call])
        self._candidates += candidates
        return candidates

    # Review

    async def _settle(self) -> bool:
        """Commit what may be committed, and say whether the strong model must take a turn."""
        steps = self._steps()
        holds = len(steps) > len(self._reads)
        if not steps or not (holds or self._broken or self._mode.review_reads):
            self._counts["unreviewed"] += len(self._reads) + (self._final is not None)
            return self._keep(self._reads, Chooser.DRAFTER)
        if self._held is not None:
            for at, slot in enumerate(self._reads):  # So that checking them need not wait.
                self._rereads[at] = self._speculate(call_in(slot.tool_call))
        verdict = await self._review(steps)
        reads = self._reads[: verdict.accept]
        self._counts.update(reviews=1, reviewed=len(steps), accepted=verdict.accept)
        if verdict.accept == len(steps):
            if self._held is None:
                return self._keep(reads, Chooser.REVIEWER)
            return await self._run_after(reads, self._held)
        self._counts["rejections"] += 1
        if (call := verdict.replacement) is not None and self._can_replace(call):
            self._counts["replacements"] += 1
            return await self._run_after(reads, call)
        self._counts["repairs"] += 1
        self._session.record(reads, Chooser.REVIEWER)
        return True

    def _steps(self) -> list[dict[str, Any]]:
        """The chunk as the reviewer sees it, with none of the weak model's reasoning."""

        def shown(call: Call) -> dict[str, Any]:
            return {"tool": call.tool, "arguments": call.args}

        steps = [shown(call_in(slot.tool_call)) | {"result": slot.text} for slot in self._reads]
        if self._held is not None:
            steps.append(shown(self._held) | {"held": True})
        if self._final is not None and self._mode.hold_final:
            steps.append({"message": self._final["content"], "held": True})
        return [{"step": number} | step for number, step in enumerate(steps, 1)]

    async def _review(self, steps: list[dict[str, Any]]) -> Verdict:
        session = self._session
        prompt = verdicts.prompt(session.tools, session.messages, steps)
        form = verdicts.form(len(steps), session.parameters)
        reply = await self._ask(session.model, "reviewer", prompt, [], schema=form)
        verdict = None if reply is None else verdicts.read_verdict(text_of(reply), len(steps))
        self._counts["void_verdicts"] += verdict is None
        return verdict or Verdict()

    def _can_replace(self, call: Call) -> bool:
        return is_valid(call, self._session.parameters) and not self._session.objection(call)

    def _keep(self, reads: Sequence[Slot], chooser: Chooser) -> bool:
        self._session.record(reads, chooser)
        if self._final is not None:
            self._session.conclude(self._final)
        return self._broken

    async def _run_after(self, reads: Sequence[Slot], call: Call) -> bool:
        """Issue the reads again in front of the call, each expecting what the reviewer saw.

        The core drops whatever stands behind a read that now gives something else. That read
        enters the history with its new result. The reviewer accepted them as reads, so they are
        issued as the drafter's, and the core stops one that would now change something.
        """
        for at, slot in enumerate(reads):
            read = call_in(slot.tool_call)
            # The drafter may not run such a call for real, so it needs a current candidate.
            needs_candidate = may_write(self._engine.effects(read))
            if needs_candidate and not await self._finished(self._rereads.get(at, ())):
                await self._finished(self._speculate(read))
        checks = [
            Turn(slot.turn.message, Chooser.DRAFTER, slot.ticket.observation)
            for slot in reads
            if slot.ticket is not None
        ]
        slots = self._session.issue([*checks, Turn.of(call, Chooser.REVIEWER)])
        await self._session.finish(slots, Chooser.REVIEWER)
        stale = not slots[-1].is_history
        self._counts["stale"] += stale
        return stale
