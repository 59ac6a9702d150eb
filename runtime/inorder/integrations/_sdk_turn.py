"""One turn of the OpenAI Agents SDK, given to the SDK's own executor a wave at a time.

A call that is held has no output and no approval item. The SDK stores it with the run's state,
and offers it again when the run is resumed.
"""

import asyncio
import contextlib
import contextvars
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
from agents import FunctionToolResult, ItemHelpers, ToolApprovalItem, ToolCallOutputItem

from inorder.integrations import _stragglers
from inorder.integrations._private import Framework
from inorder.integrations._turn import Reads, waves

SDK = Framework("openai-agents", {"openai-agents": "0.28.0"})

_FUNCTIONS, _HANDOFFS, _LOCAL_SHELL = "function_runs", "handoffs", "local_shell_calls"
_OTHERS = ("computer_actions", "custom_tool_calls", "shell_calls", "apply_patch_calls")
_KINDS = (_FUNCTIONS, *_OTHERS, _LOCAL_SHELL)
_ENDED = "Not run: an earlier call of this turn ended the run."

_Plan = SDK.part(
    "agents.run_internal.tool_planning:ToolExecutionPlan",
    has=" ".join([*_KINDS, "pending_interruptions"]),
)
SDK.part(
    "agents.run_internal.run_steps:ProcessedResponse",
    has=" ".join([*_OTHERS, _LOCAL_SHELL, _HANDOFFS, "functions", "new_items"]),
)
SDK.part("agents.run_internal.run_steps:ToolRunFunction", has="tool_call function_tool")
SDK.part("agents.run_internal.agent_bindings:AgentBindings", has="public_agent")
SDK.part("agents:RunContextWrapper._tool_invocation_status", takes="tool_name")
SDK.part("agents:ToolApprovalItem", takes="tool_lookup_key _allow_bare_name_alias")
_call_id = SDK.part("agents.run_internal.tool_execution:extract_tool_call_id")
_lookup_key = SDK.part("agents._tool_identity:get_function_tool_lookup_key_for_tool")
_state_scope = SDK.part("agents.agent_tool_state:get_agent_tool_state_scope")
_inner_run = SDK.part("agents.agent_tool_state:peek_agent_tool_run_result", takes="scope_id")
_tools: contextvars.ContextVar[list[Any]] = contextvars.ContextVar("tools")


@SDK.replace("agents.run_internal.tool_execution:_invoke_function_tool_with_metadata")
def _invoke(original: Any, **given: Any) -> Any:
    _tools.get([]).append(asyncio.current_task())
    return original(**given)


@attrs.frozen(eq=False)
class _Call:
    id: str
    kind: str
    run: Any
    due: bool
    """It is in the plan. Otherwise it has its output, or is still waiting for a decision."""


class Turn:
    def __init__(
        self,
        execute: Callable[..., Any],
        plan: Any,
        response: Any,
        reads: Reads,
        given: Mapping[str, Any],
    ) -> None:
        self._execute = execute
        self._plan = plan
        self._response = response
        self._reads = reads
        self._given = given
        self._agent = given["bindings"].public_agent
        self._context = given["context_wrapper"]
        self._functions: dict[str, FunctionToolResult] = {}
        self._others: list[Any] = []

    async def run(self) -> tuple[Any, ...]:
        """Returns what the SDK's executor does."""
        calls = self._calls()
        last = self._last(calls)
        left = [call for call in calls[:last] if call.due or self._is_waiting(call)]
        for wave in waves(left, self._is_read):
            left = left[len(wave) :]
            if not wave[0].due or await self._run(wave):
                await self._ask_ahead(left)
                break
        else:
            self._skip(calls[last:])
        guardrails = (self._given[f"tool_{side}_guardrail_results"] for side in ("input", "output"))
        functions = [
            self._functions.get(run.tool_call.call_id)
            or FunctionToolResult(run.function_tool, output=None, run_item=None)
            for run in self._plan.function_runs
        ]
        # The SDK treats the lists of the other kinds alike, so one list keeps their order.
        return functions, *guardrails, [], [], self._others, [], []

    def _calls(self) -> list[_Call]:
        plan, response = self._plan, self._response
        known = {kind: getattr(response, kind) for kind in (*_OTHERS, _LOCAL_SHELL, _HANDOFFS)}
        calls = {
            _call_id(run.tool_call): _Call(_call_id(run.tool_call), kind, run, due)
            for due, kinds in (
                (False, {_FUNCTIONS: response.functions, **known}),
                (True, {kind: getattr(plan, kind) for kind in _KINDS}),
                (True, {_LOCAL_SHELL: filter(self._is_unrun, response.local_shell_calls)}),
            )
            for kind, runs in kinds.items()
            for run in runs
        }
        order = [_call_id(item.raw_item) for item in response.new_items]
        return [calls.pop(call) for call in [*order, *list(calls)] if call in calls]

    def _is_unrun(self, run: Any) -> bool:
        """A local shell call never pauses, so the SDK does not expect one to be left."""
        name = run.local_shell_tool.name
        status = self._context._tool_invocation_status(run.tool_call, tool_name=name)
        return status is None or not any(status[1:])

    def _is_waiting(self, call: _Call) -> bool:
        if any(item.call_id == call.id for item in self._plan.pending_interruptions):
            return True
        scope = _state_scope(self._context)
        inner = call.kind == _FUNCTIONS and _inner_run(call.run.tool_call, scope_id=scope)
        return bool(getattr(inner, "interruptions", None))

    def _is_read(self, call: _Call) -> bool:
        """A tool that may pause is none: what came after it would be stale by the decision."""
        if not call.due or call.kind != _FUNCTIONS:
            return False
        tool = call.run.function_tool
        return (
            tool.needs_approval is False
            and not self._stops(call)
            and self._reads.covers(tool.qualified_name, tool)
        )

    def _last(self, calls: Sequence[_Call]) -> int:
        """How many calls are made before the run ends. After a handoff it does not end here."""
        for place, call in enumerate(calls, 1):
            if call.kind == _HANDOFFS:
                break
            if self._stops(call):
                return place
        return len(calls)

    def _stops(self, call: _Call) -> bool:
        behavior = self._agent.tool_use_behavior
        if call.kind != _FUNCTIONS:
            return False
        if not isinstance(behavior, dict):
            return bool(behavior == "stop_on_first_tool")
        tool = call.run.function_tool
        return not {tool.name, tool.qualified_name}.isdisjoint(
            behavior.get("stop_at_tool_names", ())
        )

    async def _run(self, wave: Sequence[_Call]) -> bool:
        """True if a call has paused."""
        run = id(self._context.usage)  # The agents that this one runs as tools share it.
        await _stragglers.outwait(run)
        kind, first = wave[0].kind, wave[0].run
        attempt = _stragglers.Attempt(run, getattr(first.tool_call, "name", kind))
        with contextlib.nullcontext() if self._is_read(wave[0]) else attempt.watched():
            plan = _Plan(**{kind: [call.run for call in wave]})
            functions, _, _, *others = await self._to_its_end(plan)
        items = [item for items in others for item in items]
        if kind == _FUNCTIONS:
            self._functions.update(zip((call.id for call in wave), functions, strict=True))
        self._others += items
        return any(result.interruptions for result in functions) or any(
            isinstance(item, ToolApprovalItem)
            for item in [*items, *(result.run_item for result in functions)]
        )

    async def _to_its_end(self, plan: Any) -> Any:
        """The SDK reports a cancel while its tools are still unwinding, and so may yet act."""
        tools: list[Any] = []
        token = _tools.set(tools)
        try:
            return await self._execute(plan=plan, **self._given)
        except asyncio.CancelledError:
            if tools:
                await asyncio.wait(tools, timeout=_stragglers.PATIENCE)
            raise
        finally:
            _tools.reset(token)

    async def _ask_ahead(self, held: Sequence[_Call]) -> None:
        """Ask now about the calls that will need approval whatever the earlier ones do."""
        for call in held:
            if call.due and call.kind == _FUNCTIONS and self._would_only_ask(call.run):
                await self._run([call])

    def _would_only_ask(self, run: Any) -> bool:
        tool, settings = run.function_tool, self._given["run_config"].tool_execution
        guards_first = settings is not None and settings.pre_approval_tool_input_guardrails
        if tool.needs_approval is not True or (guards_first and tool.tool_input_guardrails):
            return False
        key, namespace = _lookup_key(tool), getattr(run.tool_call, "namespace", None)
        item = ToolApprovalItem(
            self._agent,
            run.tool_call,
            tool_name=tool.name,
            tool_namespace=namespace,
            tool_lookup_key=key,
            _allow_bare_name_alias=True,
        )
        decision = self._context.get_approval_status(
            tool.name,
            run.tool_call.call_id,
            tool_namespace=namespace,
            tool_lookup_key=key,
            current_invocation=item,
        )
        return decision is None and tool.is_enabled is True

    def _skip(self, calls: Sequence[_Call]) -> None:
        """Each gets an output all the same, or the history could not be sent to a model again."""
        for call in calls:
            if call.kind == _HANDOFFS:
                self._response.handoffs = []
            if (call.due or call.kind == _HANDOFFS) and (raw := _skipped(call)):
                ItemHelpers.copy_tool_call_caller(call.run.tool_call, raw)
                self._others.append(ToolCallOutputItem(self._agent, raw, _ENDED))


def _skipped(call: _Call) -> Any:
    """A computer call has no output but a screenshot, so the SDK drops it from the history."""
    failure = {"stdout": "", "stderr": _ENDED, "outcome": {"type": "exit", "exit_code": 1}}
    outputs: dict[str, dict[str, Any]] = {
        _FUNCTIONS: {"type": "function_call_output"},
        _HANDOFFS: {"type": "function_call_output"},
        _LOCAL_SHELL: {"type": "local_shell_call_output"},
        "custom_tool_calls": {"type": "custom_tool_call_output"},
        "shell_calls": {"type": "shell_call_output", "output": [failure]},
        "apply_patch_calls": {"type": "apply_patch_call_output", "status": "failed"},
    }
    return call.kind in outputs and {"call_id": call.id, "output": _ENDED, **outputs[call.kind]}
