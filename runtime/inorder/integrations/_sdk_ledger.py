"""Which calls of a turn are still to run, in the OpenAI Agents SDK.

A call that pauses for approval may never reach a hook of ours, and its run may resume in another
process. The SDK's own ledger of calls, in the model's order, is stored with the run's state.
"""

from collections.abc import Container
from typing import Any

from agents import RunContextWrapper, ToolApprovalItem
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool_context import ToolContext

from inorder.integrations._turn import NOT_RUN

_OVER = "inorder_over"  # The SDK may mark a call completed only at the end of its turn.


def begin_turn(context: RunContextWrapper[Any]) -> None:
    """Nothing of an earlier turn will run now, even if its approval was never answered."""
    for record in context._tool_invocations.values():
        setattr(record, _OVER, True)
    for decisions in context._approvals.values():
        for call, message in list(decisions.rejection_messages.items()):
            if message == NOT_RUN:
                del decisions.rejection_messages[call]


def end_call(context: ToolContext[Any]) -> None:
    """A call's task has ended. It may have paused instead of running, or within an inner agent."""
    record = context._tool_invocations.get(context.tool_call_id)
    scope = get_agent_tool_state_scope(context)
    inner = context.tool_call and peek_agent_tool_run_result(context.tool_call, scope_id=scope)
    if record is not None and record.executed and not (inner and inner.interruptions):
        setattr(record, _OVER, True)


def put_off_if_behind(context: ToolContext[Any], in_hand: Container[str]) -> bool:
    """Reject the call if an earlier one is still to run. Those `in_hand` are ordered already."""
    own = context._tool_invocations.get(context.tool_call_id)
    if own is None or not own.executed:  # Guardrails may also run before an approval is asked.
        return False
    for call, record in context._tool_invocations.items():
        if record is own:
            break
        if call not in in_hand and _is_still_to_run(context, call, record):
            assert context.agent is not None
            item = ToolApprovalItem(context.agent, context.tool_call)  # type: ignore[arg-type]
            context.reject_tool(item, rejection_message=NOT_RUN)
            return True
    return False


def _is_still_to_run(context: RunContextWrapper[Any], call: str, record: Any) -> bool:
    decisions = context._approvals.values()
    if any(each.rejection_messages.get(call) == NOT_RUN for each in decisions):
        return True
    if record.invocation_type != "function_call" or record.completed or hasattr(record, _OVER):
        return False
    return record.executed or not any(
        call in each.approved
        or call in each.rejected
        or (each.default_decision is False and each.sticky_scope == record.approval_scope)
        for each in decisions
    )
