"""Keeps a turn's calls from passing one that pydantic-ai has deferred.

Holding them would mean asking to approve calls that need no approval, so they are put off: each
fails with `NOT_RUN`, which uses up no retry, and the model can make it again.
"""

import dataclasses
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from typing import Any

from pydantic_ai import ApprovalRequired, CallDeferred, DeferredToolRequests, RunContext, ToolFailed
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import (
    AgentStreamEvent,
    ModelResponse,
    PartEndEvent,
    PartStartEvent,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.tools import ToolDefinition

from inorder.integrations._turn import NOT_RUN

_Handler = Callable[[Any], Awaitable[Any]]
_PART_EVENTS = (PartStartEvent, PartEndEvent)
_DEFERRED_KINDS = {"unapproved", "external"}


@dataclasses.dataclass
class _Step:
    number: int
    asked: set[str] = dataclasses.field(default_factory=set)
    """Calls that were deferred, and are answered together with any later ones that are."""
    stuck: set[str] = dataclasses.field(default_factory=set)
    """Calls that will not run in this step: put off, left unanswered, or deferred again."""
    streamed: dict[int, ToolCallPart] = dataclasses.field(default_factory=dict)
    """`run_stream` runs the calls of its last response before that is in the history."""


@dataclasses.dataclass
class Deferrals(AbstractCapability[Any]):
    """For one run. It is outermost, to see a call deferred by any other capability."""

    reads: frozenset[str]
    _step: _Step = dataclasses.field(default_factory=lambda: _Step(-1), init=False)

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def step(self, ctx: RunContext[Any]) -> _Step:
        if self._step.number != ctx.run_step:
            self._step = _Step(ctx.run_step)
        return self._step

    @property
    def has_wrap_run_event_stream(self) -> bool:
        return False  # Or every run would be streamed.

    async def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterable[AgentStreamEvent]:
        async for event in stream:
            if isinstance(event, _PART_EVENTS) and isinstance(event.part, ToolCallPart):
                self.step(ctx).streamed[event.index] = event.part
            yield event

    async def wrap_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        handler: _Handler,
    ) -> Any:
        """Calls may wait together only if their answers will take effect in the model's order."""
        try:
            validated = await handler(args)
        except Exception as error:
            deferral = getattr(error, "deferral", error)
            if isinstance(deferral, ApprovalRequired | CallDeferred):
                # A handler within the run would put it before the tools that always defer.
                self._check(ctx, call, _DEFERRED_KINDS, asked=isinstance(deferral, CallDeferred))
                self._defer(ctx, call)
            raise
        if tool_def.kind == "external":  # The application runs it before the run resumes.
            self._check(ctx, call, {"unapproved"}, asked=True)
        elif tool_def.kind == "unapproved" and not ctx.tool_call_approved:
            self._check(ctx, call, set(), asked=False)
        return validated

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        handler: _Handler,
    ) -> Any:
        self._check(ctx, call, _DEFERRED_KINDS, asked=True)
        try:
            return await handler(args)
        except (ApprovalRequired, CallDeferred):
            self._defer(ctx, call)
            raise

    def _defer(self, ctx: RunContext[Any], call: ToolCallPart) -> None:
        step = self.step(ctx)
        (step.stuck if ctx.tool_call_approved else step.asked).add(call.tool_call_id)

    def _check(
        self, ctx: RunContext[Any], call: ToolCallPart, kinds: set[str], *, asked: bool
    ) -> None:
        """Put the call off if it follows one that is stuck, of one of `kinds`, or `asked`."""
        step = self.step(ctx)
        for earlier, put_off in _earlier(ctx, step, call):
            if {earlier.tool_name, call.tool_name} <= self.reads:
                continue
            tool = ctx.tools.get(earlier.tool_name)
            waits = (tool and tool.kind in kinds) or (asked and earlier.tool_call_id in step.asked)
            answered = ctx.tool_call_approved  # The earlier answers came with this call's.
            if put_off or earlier.tool_call_id in step.stuck or (waits and not answered):
                step.stuck.add(call.tool_call_id)
                raise ToolFailed(NOT_RUN)


@dataclasses.dataclass
class Unanswered(AbstractCapability[Any]):
    """Innermost, so it is offered just the calls that the run's own handlers have left."""

    deferrals: Deferrals

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def _handles_deferred_tool_calls(self, ctx: RunContext[Any]) -> bool:
        return False  # Or `run_stream` would wait for an answer from here.

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> None:
        left = (*requests.approvals, *requests.calls)
        self.deferrals.step(ctx).stuck.update(call.tool_call_id for call in left)


def _earlier(
    ctx: RunContext[Any], step: _Step, call: ToolCallPart
) -> Iterator[tuple[ToolCallPart, bool]]:
    """The calls before this one in its turn, and whether each was put off before a resumption."""
    put_off: set[str] = set()
    messages = list(ctx.messages)
    if step.streamed and not (messages and isinstance(messages[-1], ModelResponse)):
        messages.append(ModelResponse([step.streamed[index] for index in sorted(step.streamed)]))
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            ids = [each.tool_call_id for each in message.tool_calls]
            place = ids.index(call.tool_call_id) if call.tool_call_id in ids else 0
            yield from ((each, each.tool_call_id in put_off) for each in message.tool_calls[:place])
            return
        put_off.update(
            part.tool_call_id
            for part in message.parts
            if isinstance(part, ToolReturnPart)
            and part.outcome == "failed"
            and part.content == NOT_RUN
        )
