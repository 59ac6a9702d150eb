"""One turn of pydantic-ai, given to the framework's own processor a wave at a time.

A call that is held has no result in the history, and is not among the deferred requests. So it is
found again when a run resumes from that history.
"""

import collections
import contextlib
import dataclasses
import itertools
from collections.abc import AsyncIterator, Callable, Hashable, Iterator, Sequence
from typing import Any

from pydantic_ai import DeferredToolRequests, RunContext, ToolApproved, UserError
from pydantic_ai.messages import (
    DeferredToolRequestsEvent,
    FunctionToolCallEvent,
    FunctionToolResultEvent,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.result import FinalResult
from pydantic_ai.toolsets import FunctionToolset

from inorder.integrations import _stragglers
from inorder.integrations._private import Framework
from inorder.integrations._turn import Reads, waves

PYDANTIC_AI = Framework("pydantic-ai", {"pydantic-ai-slim": "2.82.0"})

PYDANTIC_AI.part(
    "pydantic_ai._agent_graph:GraphAgentDeps", has="root_capability end_strategy tool_manager"
)
PYDANTIC_AI.part("pydantic_ai.tool_manager:ToolManager", has="resolved_capability_ids")
PYDANTIC_AI.part("pydantic_ai.capabilities:AbstractCapability._handles_deferred_tool_calls")
_merge = PYDANTIC_AI.part("pydantic_ai._tool_execution:_with_deferred_tool_requests")
_SKIPPED = PYDANTIC_AI.part("pydantic_ai._tool_status:TOOL_SKIPPED_FINAL_ALREADY_PROCESSED")
_RETRY_WINS = PYDANTIC_AI.part("pydantic_ai._tool_status:RETRY_WINS")


def conversation(ctx: RunContext[Any]) -> Hashable:
    return ctx.conversation_id or ctx.run_id


def source_of(tool: Any) -> Any:
    """The tool as its own toolset gave it, before toolsets were combined."""
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    return tool


class Turn:
    def __init__(
        self,
        process: Callable[..., Any],
        reads: Reads,
        asks_about_held: bool,
        *,
        tool_manager: Any,
        tool_calls: list[ToolCallPart],
        tool_call_results: dict[str, Any] | None,
        final_result: FinalResult[Any] | None,
        output_final_result: collections.deque[FinalResult[Any]] | None = None,
        **given: Any,
    ) -> None:
        self._process = process
        self._reads = reads
        self._asks_about_held = asks_about_held
        self._manager = tool_manager
        self._calls = tool_calls
        self._answers = tool_call_results
        self._outcome = output_final_result
        self._given = given
        self._deps = given["ctx"].deps
        self._parts: list[Any] = given["output_parts"]
        # `run_stream` makes up its output first, and asks there about every deferred tool.
        output = final_result and final_result.output
        self._streamed = output if isinstance(output, DeferredToolRequests) else None
        self._final = final_result if self._streamed is None else None
        self._requests: DeferredToolRequests | None = None

    async def run(self) -> AsyncIterator[Any]:
        try:
            async with contextlib.aclosing(self._run()) as events:
                async for event in events:
                    yield event
        finally:
            # Providers want a turn's results before anything else that its tools have added.
            self._parts.sort(key=lambda part: isinstance(part, UserPromptPart))
        if self._streamed is not None:
            vars(self._streamed).update(vars(self._requests or DeferredToolRequests()))
        final = self._final if self._requests is None else FinalResult(self._requests)
        if final is not None and self._outcome is not None:
            self._outcome.append(final)

    async def _run(self) -> Any:
        _make_ids_distinct(self._calls)
        left = self._unsettled()
        batches = collections.deque(self._batches(left))
        while batches:
            batch = batches.popleft()
            left = left[len(batch) :]
            await _stragglers.outwait(conversation(self._manager.ctx))
            async with contextlib.aclosing(self._settle(batch)) as events:
                async for event in events:
                    yield event
            if self._requests is not None:
                break
            if self._ends_run(batch):
                for event in self._skip(left):
                    yield event
                return
            if batches and not self._is_read(batch[0]):
                await self._prepare_tools_again()
        if self._requests is not None:
            for batch in self._runs_nothing(list(left)):
                left = [call for call in left if call is not batch[0]]
                async with contextlib.aclosing(self._settle(batch)) as events:
                    async for event in events:
                        yield event
            if self._asks_about_held:
                self._requests.approvals.extend(left)
            if not self._has_handler():
                yield DeferredToolRequestsEvent(self._requests)

    def _unsettled(self) -> list[ToolCallPart]:
        """The calls that have no result yet. Whatever was handed out must have been answered."""
        if self._answers is None:
            return self._calls
        left = [call for call in self._calls if self._answer(call) != "skip"]
        asked = left[:1]
        if left and self._kind(left[0]) == "external" and not self._has_handler():
            asked = list(itertools.takewhile(lambda call: self._only_asks(call, "external"), left))
        missing = {call.tool_call_id for call in asked} - self._answers.keys()
        unknown = self._answers.keys() - {call.tool_call_id for call in self._calls}
        if missing or unknown:
            raise UserError(
                "Tool call results need to be provided for all deferred tool calls, and no others."
                f" Missing: {sorted(missing)}, unknown: {sorted(unknown)}"
            )
        return left

    def _batches(self, calls: Sequence[ToolCallPart]) -> Iterator[list[ToolCallPart]]:
        """The processor takes calls that all have an answer, or that all have none."""
        for wave in waves(calls, self._is_read):
            for _, batch in itertools.groupby(wave, lambda call: self._answer(call) is None):
                yield list(batch)

    async def _settle(self, batch: list[ToolCallPart]) -> Any:
        answers = {call.tool_call_id: self._answer(call) for call in batch}
        outcome: collections.deque[FinalResult[Any]] = collections.deque(maxlen=1)
        processing = self._process(
            tool_manager=self._manager,
            tool_calls=batch,
            tool_call_results=None if self._answer(batch[0]) is None else answers,
            final_result=self._final or self._streamed_requests(batch),
            output_final_result=outcome,
            **self._given,
        )
        async with contextlib.aclosing(processing) as events:
            async for event in events:
                # Without a handler the run ends, and one event then has all of the requests.
                if not isinstance(event, DeferredToolRequestsEvent) or self._has_handler():
                    yield event
        if outcome and isinstance(outcome[0].output, DeferredToolRequests):
            self._requests = _merge(self._requests, outcome[0].output)
        elif outcome and self._final is None:
            self._accept(outcome[0])

    def _streamed_requests(self, batch: list[ToolCallPart]) -> FinalResult[Any] | None:
        kind = self._kind(batch[0])
        if self._streamed is None or kind not in ("external", "unapproved"):
            return None
        field: Any = {"calls" if kind == "external" else "approvals": list(batch)}
        return FinalResult(DeferredToolRequests(**field))

    def _accept(self, final: FinalResult[Any]) -> None:
        """As in pydantic-ai, an output does not count if the model has a retry yet to see."""
        returns = [part for part in self._parts if isinstance(part, ToolReturnPart)]
        if not any(p.outcome == "retried" and self._kind(p) == "function" for p in returns):
            self._final = final
            return
        part = next(part for part in returns if part.tool_call_id == final.tool_call_id)
        self._parts[self._parts.index(part)] = dataclasses.replace(part, content=_RETRY_WINS)

    def _ends_run(self, batch: Sequence[ToolCallPart]) -> bool:
        ids = [call.tool_call_id for call in batch]
        ends = self._final is not None and self._final.tool_call_id in ids
        return ends and self._deps.end_strategy != "exhaustive"

    def _skip(self, calls: Sequence[ToolCallPart]) -> Iterator[Any]:
        for call in calls:
            part = ToolReturnPart(
                call.tool_name,
                _SKIPPED,
                call.tool_call_id,
                ui_visibility=call.ui_visibility,
                outcome="skipped",
            )
            self._parts.append(part)
            yield FunctionToolCallEvent(call)
            yield FunctionToolResultEvent(part)

    def _runs_nothing(self, held: Sequence[ToolCallPart]) -> Iterator[list[ToolCallPart]]:
        """What can be done for held calls now: keep a denial or a result, and ask about the next.

        An approval cannot be kept across another pause, so only calls that follow directly are
        asked about. A handler gets each call when its turn has come.
        """
        assert self._requests is not None
        kind = "external" if self._requests.calls else "unapproved"
        asking = not self._has_handler()
        for call in held:
            if not isinstance(self._answer(call), ToolApproved | None):
                yield [call]
                continue
            asking = asking and self._answer(call) is None and self._only_asks(call, kind)
            if asking:
                yield [call]

    def _only_asks(self, call: ToolCallPart, kind: str) -> bool:
        """Whether it is of this kind, with no code of its own that could look at the world."""
        if self._kind(call) != kind:
            return False
        tool = source_of(self._manager.tools[call.tool_name])
        toolset = tool.toolset
        declared = (
            toolset.tools.get(tool.tool_def.name) if isinstance(toolset, FunctionToolset) else None
        )
        return tool.args_validator_func is None and getattr(declared, "prepare", None) is None

    async def _prepare_tools_again(self) -> None:
        """`prepare` functions and filters may look at what the last call has changed."""
        stale = dataclasses.replace(self._manager, resolved_capability_ids=None)
        self._manager = self._deps.tool_manager = await stale.for_run_step(self._manager.ctx)

    def _has_handler(self) -> bool:
        return bool(self._deps.root_capability._handles_deferred_tool_calls(self._manager.ctx))

    def _answer(self, call: ToolCallPart) -> Any:
        answer = (self._answers or {}).get(call.tool_call_id)
        only_held = self._asks_about_held and self._kind(call) in ("external", "output", None)
        return None if only_held and isinstance(answer, ToolApproved) else answer

    def _kind(self, call: ToolCallPart | ToolReturnPart) -> str | None:
        definition = self._manager.get_tool_def(call.tool_name)
        return None if definition is None else str(definition.kind)

    def _is_read(self, call: ToolCallPart) -> bool:
        tool = self._manager.tools.get(call.tool_name)
        return (
            self._kind(call) == "function"
            and not tool.tool_def.sequential
            and self._reads.covers(call.tool_name, tool)
        )


def _make_ids_distinct(calls: Sequence[ToolCallPart]) -> None:
    """In the history itself, since a resumed run tells calls apart by their ids alone."""
    taken, seen = {call.tool_call_id for call in calls}, set()
    for call in calls:
        if call.tool_call_id in seen:
            others = (f"{call.tool_call_id}_{n}" for n in itertools.count(2))
            call.tool_call_id = next(other for other in others if other not in taken)
            taken.add(call.tool_call_id)
        seen.add(call.tool_call_id)
