"""Serial results for one turn's calls in the OpenAI Agents SDK.

The SDK has no hook that can hold a call while an earlier one pauses, or that orders one kind of
tool against another. So the steps that plan and run a turn are replaced, for our agents alone.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any, TypeVar

import agents

from inorder.integrations._sdk_turn import SDK, Turn
from inorder.integrations._turn import Reads

__all__ = ["Agent"]

_Context = TypeVar("_Context")
_STEPS = "agents.run_internal.turn_resolution"


@dataclasses.dataclass
class Agent(agents.Agent[_Context]):
    """An agent whose turn gives what the same calls would give, made one to a turn.

    Each tool that runs locally is an ordered barrier, except the `reads`. A call behind one that
    needs approval waits, and runs when the run is resumed. The rest is as in the SDK.
    """

    reads: Iterable[object] = dataclasses.field(default=(), kw_only=True)
    """The function tools that change nothing, or their qualified names. They overlap."""

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        self.reads = Reads(self.reads, _function_of)


def _function_of(tool: object) -> object:
    return getattr(tool, "__wrapped__", None)


def _plan(original: Any, **given: Any) -> Any:
    """The plan keeps each kind of call apart. Only the response has the model's order."""
    plan = original(**given)
    if isinstance(given["agent"], Agent):
        plan.inorder_response = given["processed_response"]
    return plan


for _builder in ("_build_plan_for_fresh_turn", "_build_plan_for_resume_turn"):
    SDK.replace(f"{_STEPS}:{_builder}", takes="agent processed_response")(_plan)


@SDK.replace(f"{_STEPS}:_execute_tool_plan", takes="plan bindings context_wrapper run_config")
async def _execute(original: Any, *, plan: Any, **given: Any) -> Any:
    agent = given["bindings"].public_agent
    if not isinstance(agent, Agent):
        return await original(plan=plan, **given)
    reads = Reads(agent.reads, _function_of)
    return await Turn(original, plan, plan.inorder_response, reads, given).run()


# On resuming, the SDK asks every approval policy at once. A call that nobody was asked about goes
# into the plan instead, so that its policy is asked when its turn has come.


@SDK.replace(
    f"{_STEPS}:_select_function_tool_runs_for_resume",
    takes="approval_items_by_call_id output_exists_checker pending_item_builder",
)
async def _select_functions(original: Any, runs: Any, **given: Any) -> Any:
    if not runs or not isinstance(given["pending_item_builder"](runs[0]).agent, Agent):
        return await original(runs, **given)
    asked = [run for run in runs if run.tool_call.call_id in given["approval_items_by_call_id"]]
    held = [run for run in runs if not any(run is each for each in asked)]
    held = [run for run in held if not given["output_exists_checker"](run)]
    return [*await original(asked, **given), *held]


@SDK.replace(
    f"{_STEPS}:_collect_runs_by_approval",
    takes="agent approval_items_by_call_id call_id_extractor output_exists_checker",
)
async def _select_others(original: Any, runs: Any, **given: Any) -> Any:
    if not isinstance(given["agent"], Agent):
        return await original(runs, **given)
    calls = {given["call_id_extractor"](run): run for run in runs}
    asked = [calls.pop(call) for call in given["approval_items_by_call_id"] if call in calls]
    held = [run for call, run in calls.items() if not given["output_exists_checker"](call)]
    approved, rejections = await original(asked, **given)
    return [*approved, *held], rejections
