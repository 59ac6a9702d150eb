"""Serial results for one turn's calls in the OpenAI Agents SDK.

The SDK starts a task for each call, in order. A call takes its place at the first point where the
task reaches us, waits in a tool input guardrail, and leaves when the task ends. So a tool's own
approval policy, guardrails, hooks and timeout all start when its turn has come.

The SDK cannot hold a call while an earlier one pauses for approval, so such a call is put off.
"""

import asyncio
import contextvars
import copy
import dataclasses
import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import agents
from agents import (
    FunctionTool,
    RunContextWrapper,
    Tool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
)
from agents.tool_context import ToolContext

from inorder.integrations import _sdk_ledger
from inorder.integrations._turn import NOT_RUN, Place, Turn, tool_names

__all__ = ["Agent"]

_Context = TypeVar("_Context")
_Policy = Callable[[RunContextWrapper[Any], dict[str, Any], str], Awaitable[bool] | bool]
_GUARDRAIL = "inorder"

# A run's calls share its `usage`, but so do those of an agent that one of them runs as a tool.
_enclosing: contextvars.ContextVar[Place | None] = contextvars.ContextVar("place", default=None)
_turns: dict[tuple[int, Place | None], Turn] = {}


@dataclasses.dataclass
class Agent(agents.Agent[_Context]):
    """An agent whose function and MCP tools are ordered barriers, except the `reads`."""

    reads: Iterable[object] = dataclasses.field(default=(), kw_only=True)
    """The tools, or their names, that change nothing. They overlap."""

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        self.reads = tool_names(self.reads)
        self.tools = self._in_order(self.tools)

    async def get_mcp_tools(self, run_context: RunContextWrapper[_Context]) -> list[Tool]:
        return self._in_order(await super().get_mcp_tools(run_context))

    async def get_all_tools(self, run_context: RunContextWrapper[_Context]) -> list[Tool]:
        self.tools[:] = self._in_order(self.tools)  # Some may have been added since.
        return await super().get_all_tools(run_context)

    async def get_system_prompt(self, run_context: RunContextWrapper[_Context]) -> str | None:
        _sdk_ledger.begin_turn(run_context)  # Unlike the tools, it is not fetched on resuming.
        return await super().get_system_prompt(run_context)

    def _in_order(self, tools: list[Tool]) -> list[Tool]:
        return [
            _ordered(tool, tool.name in self.reads) if isinstance(tool, FunctionTool) else tool
            for tool in tools
        ]


class _Holder:
    """A task's hold on a place."""

    def __init__(
        self, task: asyncio.Task[Any], context: RunContextWrapper[Any], call: str, reads: bool
    ) -> None:
        self._task = task
        self._key = id(context.usage), _enclosing.get()
        self._turn = _turns.setdefault(self._key, Turn())
        self._call = call
        self.place = self._turn.place(reads=reads)
        self.at_gate: ToolContext[Any] | None = None
        task.add_done_callback(self._ended)

    @staticmethod
    async def wait(context: RunContextWrapper[Any], call: str, reads: bool) -> "_Holder":
        """This task's hold, once its call may start."""
        task = asyncio.current_task()
        assert task is not None
        holder = _holders.get(task) or _Holder(task, context, call, reads)
        _holders[task] = holder
        if not await holder.place.ready():
            raise asyncio.CancelledError  # An earlier call has failed the run.
        return holder

    def calls_in_hand(self) -> set[str]:
        return {each._call for each in list(_holders.values()) if each._turn is self._turn}

    def leave_unless_at_gate(self) -> None:
        if self.at_gate is None:
            self._leave(ends_turn=False)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        if self.at_gate is not None:
            _sdk_ledger.end_call(self.at_gate)
        self._leave(ends_turn=task.cancelled() or task.exception() is not None)

    def _leave(self, *, ends_turn: bool) -> None:
        if _holders.get(self._task) is self:
            del _holders[self._task]
            self._task.remove_done_callback(self._ended)
            self.place.leave(ends_turn=ends_turn)
            if self._turn.empty:
                del _turns[self._key]


_holders: dict[asyncio.Task[Any], _Holder] = {}


@dataclasses.dataclass(frozen=True)
class _Gate:
    reads: bool

    async def __call__(self, data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        holder = await _Holder.wait(data.context, data.context.tool_call_id, self.reads)
        holder.at_gate = data.context
        if _sdk_ledger.put_off_if_behind(data.context, holder.calls_in_hand()):
            return ToolGuardrailFunctionOutput.reject_content(NOT_RUN)
        _enclosing.set(holder.place)
        return ToolGuardrailFunctionOutput.allow()


@dataclasses.dataclass(frozen=True)
class _PlacedPolicy:
    """An approval policy may look at what earlier calls change, so it waits for them."""

    policy: _Policy
    reads: bool

    async def __call__(self, context: RunContextWrapper[Any], args: Any, call_id: str) -> bool:
        holder = await _Holder.wait(context, call_id, self.reads)
        needed = self.policy(context, args, call_id)
        needed = await needed if inspect.isawaitable(needed) else needed
        # A call that is to run goes straight on to the gate. A resuming run asks from its own task.
        asyncio.get_running_loop().call_soon(holder.leave_unless_at_gate)
        return needed


def _ordered(tool: FunctionTool, reads: bool) -> FunctionTool:
    guardrails = tool.tool_input_guardrails or []
    policy = tool.needs_approval
    placed = isinstance(policy, _PlacedPolicy) or not callable(policy)
    if placed and guardrails and guardrails[0].guardrail_function == _Gate(reads):
        return tool
    tool = copy.copy(tool)
    own = [g for g in guardrails if not isinstance(g.guardrail_function, _Gate)]
    tool.tool_input_guardrails = [ToolInputGuardrail(_Gate(reads), _GUARDRAIL), *own]
    if callable(policy):
        inner = policy.policy if isinstance(policy, _PlacedPolicy) else policy
        tool.needs_approval = _PlacedPolicy(inner, reads)
    return tool
