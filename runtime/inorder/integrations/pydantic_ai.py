"""Serial results for one turn's calls in pydantic-ai.

No hook can leave a call unanswered while an earlier one is deferred. So the step that processes a
turn's calls is replaced, for the runs that have our capability alone.
"""

import contextlib
import dataclasses
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from inorder.integrations import _stragglers
from inorder.integrations._pydantic_turn import PYDANTIC_AI, Turn, conversation, source_of
from inorder.integrations._turn import Reads

__all__ = ["InOrder"]

_UnderUi = PYDANTIC_AI.part("pydantic_ai.ui._adapter:_ServerSystemPromptReinjector")


@dataclasses.dataclass
class InOrder(AbstractCapability[Any]):
    """Makes a turn give what the same calls would give, made one to a turn.

    Each tool is an ordered barrier, except the `reads`, which overlap. A call behind a deferred one
    waits, and runs when the run is resumed.
    """

    reads: Iterable[object] = ()
    """The tools that change nothing, or the names by which the model knows them."""

    ask_about_held: bool = dataclasses.field(default=False, kw_only=True)
    """List each held call among the approvals, for a front end that keeps only answered calls.

    It is on by itself under a UI adapter that manages the system prompt, as they do by default.
    """

    def __post_init__(self) -> None:
        self.reads = Reads(self.reads, _function_of)

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        """Code mode and realtime sessions dispatch calls themselves, and go by `sequential`."""
        return [
            tool if tool.name in self.reads else dataclasses.replace(tool, sequential=True)
            for tool in tool_defs
        ]

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        handler: Callable[[Any], Awaitable[Any]],
    ) -> Any:
        """Note a tool whose thread outlives its timeout."""
        attempt = _stragglers.Attempt(conversation(ctx), call.tool_name)
        is_read = _reads([self]).covers(call.tool_name, _toolset_tool(ctx, call))
        with contextlib.nullcontext() if is_read else attempt.watched():
            return await handler(args)


def _toolset_tool(ctx: RunContext[Any], call: ToolCallPart) -> object:
    return ((ctx.tool_manager and ctx.tool_manager.tools) or {}).get(call.tool_name)


def _reads(orders: Iterable[InOrder]) -> Reads:
    return Reads([tool for order in orders for tool in order.reads], _function_of)


def _function_of(tool: object) -> object:
    """Of a `Tool`, or of a toolset's tool. One of another kind is known only by its name."""
    schema = getattr(getattr(source_of(tool), "call_func", None), "__self__", tool)
    return getattr(schema, "function", None)


@PYDANTIC_AI.replace(
    "pydantic_ai._agent_graph:process_tool_calls",
    takes="tool_manager tool_calls tool_call_results final_result ctx output_parts"
    " output_final_result",
)
def _process(original: Any, tool_manager: Any, **given: Any) -> Any:
    given["tool_manager"] = tool_manager
    capabilities: list[AbstractCapability[Any]] = []
    given["ctx"].deps.root_capability.apply(capabilities.append)
    orders = [each for each in capabilities if isinstance(each, InOrder)]
    if not orders:
        return original(**given)
    under_ui = any(isinstance(each, _UnderUi) for each in capabilities)
    asks = under_ui or any(order.ask_about_held for order in orders)
    return Turn(original, _reads(orders), asks, **given).run()


@PYDANTIC_AI.replace("pydantic_ai._utils:run_sync", takes="func")
def _run_in_thread(original: Any, func: Callable[..., Any], *args: Any, **options: Any) -> Any:
    return original(_stragglers.followed(func), *args, **options)
