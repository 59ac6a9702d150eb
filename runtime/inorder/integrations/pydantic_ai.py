"""Serial results for one turn's calls in pydantic-ai."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability, CombinedCapability
from pydantic_ai.tools import ToolDefinition

from inorder.integrations._deferrals import Deferrals, Unanswered
from inorder.integrations._turn import tool_names

__all__ = ["InOrder"]


@dataclasses.dataclass
class InOrder(AbstractCapability[Any]):
    """Makes each of an agent's tools an ordered barrier, except the `reads`, which overlap.

    pydantic-ai's own sequential tools are scheduled exactly as the protocol schedules barriers
    among opaque reads, so this declares them, and keeps calls from passing a deferred one.
    """

    reads: Iterable[object] = ()
    """The tools, or their names, that change nothing."""

    def __post_init__(self) -> None:
        self.reads = tool_names(self.reads)

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        deferrals = Deferrals(frozenset(map(str, self.reads)))
        return CombinedCapability([deferrals, self, Unanswered(deferrals)])

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        return [
            tool if tool.name in self.reads else dataclasses.replace(tool, sequential=True)
            for tool in tool_defs
        ]
