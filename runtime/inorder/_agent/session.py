"""One run of the loop: the only place where calls are issued and the history grows."""

import asyncio
from collections.abc import Callable, Sequence

import attrs

from inorder._agent.messages import (
    INTERRUPTED,
    Message,
    answering,
    asking,
    call_in,
    sendable,
    text_of,
)
from inorder._agent.models import Model, Schema, ask
from inorder._agent.transcript import Transcript
from inorder._api.engine import Engine
from inorder._calls.results import Choice
from inorder._calls.schemas import parameters_by_name
from inorder._executor.driver import Listener
from inorder._executor.ticket import Ticket, results_of
from inorder._executor.work import Early
from inorder_core import Call, Outcome, Result
from inorder_core.driver import Chooser


@attrs.frozen
class Turn:
    """An assistant message whose calls are yet to be issued."""

    message: Message
    chooser: Chooser = Chooser.AGENT
    expects: str = ""
    """The token of the observation on which the next turn was chosen, if it has been."""

    @classmethod
    def of(cls, call: Call, chooser: Chooser, expects: str = "") -> "Turn":
        return cls(asking(call), chooser, expects)


@attrs.define
class Slot:
    """One call of a turn. A malformed one has its text at once, and never a ticket."""

    turn: Turn
    tool_call: Message
    ticket: Ticket | None = None
    result: Result | None = None
    text: str = INTERRUPTED

    @property
    def committed(self) -> bool:
        return self.result is not None and self.result.outcome is Outcome.COMMITTED

    @property
    def is_history(self) -> bool:
        """A step that the agent did not choose, and that came to nothing, leaves no trace."""
        outcome = None if self.result is None else self.result.outcome
        if self.turn.chooser in (Chooser.MACRO, Chooser.DRAFTER):
            return outcome in (Outcome.COMMITTED, Outcome.PARTIAL)
        return outcome is not Outcome.DROPPED


def as_messages(slots: Sequence[Slot]) -> list[Message]:
    messages: list[Message] = []
    for at, slot in enumerate(slots):
        if at == 0 or slot.turn is not slots[at - 1].turn:
            messages.append(slot.turn.message)
        messages.append(answering(slot.tool_call, slot.text))
    return messages


class Session(Listener):
    def __init__(
        self,
        engine: Engine,
        model: Model,
        tools: Sequence[Schema],
        render: Callable[[Result], str],
        messages: list[Message],
    ) -> None:
        self.engine, self.model, self.tools, self.render = engine, model, tools, render
        self.parameters = parameters_by_name(tools)
        self.messages = messages
        self.transcript = Transcript(messages)
        self._unissued: list[Slot] = []
        self._open: dict[int, Slot] = {}
        self._render_error: Exception | None = None

    def issued(self, ticket: Ticket) -> None:
        if self._unissued:
            self._open[ticket.id] = slot = self._unissued.pop(0)
            slot.ticket = ticket

    def answered(self, ticket: Ticket, result: Result, reused: Early | None) -> None:
        """Render a result now, as a serial loop would: the next call may change its value."""
        if (slot := self._open.pop(ticket.id, None)) is not None:
            slot.result = result
            try:
                slot.text = self.rendered(result)
            except Exception as error:
                slot.text = "Error: the call ended, but its result could not be shown."
                self._render_error = error

    def rendered(self, result: Result) -> str:
        text: object = self.render(result)
        if not isinstance(text, str):
            raise TypeError(f"render must return a string, not {type(text).__name__}")
        return str(sendable(text))

    def objection(self, call: Call) -> str | None:
        """Why this call cannot be issued, in words for the model."""
        if call.tool not in self.parameters:
            return f"no tool is named {call.tool!r}. The tools are: {', '.join(self.parameters)}"
        try:
            self.engine.effects(call)
        except (TypeError, ValueError, LookupError) as error:
            return str(error)
        return None

    def calls_in(self, message: Message) -> list[Call | None]:
        """A message's calls, with None for each that cannot be issued."""
        parsed = map(self._parse, message.get("tool_calls", ()))
        return [call if isinstance(call, Call) else None for call in parsed]

    def _parse(self, tool_call: Message) -> Call | str:
        try:
            call = call_in(tool_call)
        except ValueError as error:
            return str(error)
        return self.objection(call) or call

    def stream(self, call: Call) -> None:
        if call.tool in self.parameters:
            self.engine.stream(call)

    async def ask_agent(self, on_call: Callable[[Call], None] | None = None) -> Message:
        usage = self.transcript.usage["agent"]
        return await ask(
            self.model, self.messages, self.tools, usage, on_call=on_call or self.stream
        )

    def conclude(self, message: Message) -> None:
        self.messages.append(message)
        self.transcript.text = text_of(message)

    def issue(self, turns: Sequence[Turn]) -> list[Slot]:
        """Issue the calls of these turns with nothing in between."""
        slots = [Slot(turn, call) for turn in turns for call in turn.message["tool_calls"]]
        choices = []
        try:
            for slot in slots:
                if isinstance(call := self._parse(slot.tool_call), str):
                    slot.text = sendable(f"Error: {call}")
                else:
                    choices.append(Choice(call, slot.turn.chooser, slot.turn.expects))
                    self._unissued.append(slot)
            self.engine.issue(choices)
        finally:
            self._unissued.clear()
        return slots

    async def wait(self, slots: Sequence[Slot]) -> None:
        """Wait for the answers. If that is cancelled, so are the calls."""
        await results_of([slot.ticket for slot in slots if slot.ticket is not None])
        if self._render_error is not None:
            raise self._render_error

    async def finish(self, slots: Sequence[Slot], chooser: Chooser | None = None) -> None:
        """Wait, and record the calls however that ends: what has been done must not be lost."""
        try:
            await self.wait(slots)
        finally:
            self.record(slots, chooser)

    def record(self, slots: Sequence[Slot], chooser: Chooser | None = None) -> None:
        kept = [slot for slot in slots if slot.is_history]
        self.messages += as_messages(kept)
        self.transcript.calls += [
            (str(chooser or slot.turn.chooser), slot.result) for slot in kept if slot.result
        ]

    async def agent_turn(self) -> None:
        message = await self.ask_agent()
        if "tool_calls" in message:
            await self.finish(self.issue([Turn(message)]))
        else:
            self.conclude(message)


async def end(*tasks: "asyncio.Task[object] | None") -> None:
    """Cancel tasks and see them out, whatever they raise."""
    live = [task for task in tasks if task is not None]
    for task in live:
        task.cancel()
    await asyncio.gather(*live, return_exceptions=True)
