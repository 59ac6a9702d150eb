"""Serial results for one turn's calls in LangGraph."""

from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langgraph import prebuilt
from langgraph.runtime import Runtime

from inorder.integrations._langgraph.host import Awaiting, Blocking, finish
from inorder.integrations._langgraph.pregel import LANGGRAPH, Task
from inorder.integrations._langgraph.turn import Turn
from inorder.integrations._turn import Reads

__all__ = ["ToolNode"]

for _method, _takes in {
    "_func": "input config runtime",
    "_afunc": "input config runtime",
    "_run_one": "call input_type tool_runtime",
    "_arun_one": "call input_type tool_runtime",
}.items():
    LANGGRAPH.part(f"langgraph.prebuilt:ToolNode.{_method}", takes=_takes)


class ToolNode(prebuilt.ToolNode):
    """A `ToolNode` whose turn gives what the same calls would give, made one to a turn.

    Each tool is an ordered barrier, except the `reads`, which overlap: the tools, or their names,
    that change nothing. A call sees the earlier ones' updates to the state, and one that has ended
    is not run again when the graph resumes or retries. The rest is as in LangGraph.
    """

    def __init__(
        self, tools: Sequence[Any], *, reads: Iterable[object] = (), **options: Any
    ) -> None:
        super().__init__(tools, **options)
        self._reads = Reads(reads, _function_of)
        if unknown := self._reads.names - self.tools_by_name.keys():
            raise ValueError(
                f"`reads` names {min(unknown)!r}, which is not one of the node's tools"
            )

    # LangGraph reads these two signatures to decide what to pass.

    def _func(self, input: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        task = Task.of(config)
        host = Blocking(self._run_one, task and task.conversation)
        return finish(Turn(self, input, config, runtime, task, host).play())

    async def _afunc(self, input: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        task = Task.of(config)
        conversation, clock = (task.conversation, task.clock) if task else (id(self), None)
        host = Awaiting(self._arun_one, conversation, clock, runtime.heartbeat)
        return await Turn(self, input, config, runtime, task, host).play()

    def _has_tool(self, call: ToolCall) -> bool:
        return call["name"] in self.tools_by_name

    def _is_read(self, call: ToolCall) -> bool:
        name = call["name"]
        return self._has_tool(call) and self._reads.covers(name, self.tools_by_name[name])

    @staticmethod
    def _within(runnable: Any) -> "ToolNode | None":
        """The node inside `with_retry`, `with_fallbacks` and the like."""
        while runnable is not None and not isinstance(runnable, ToolNode):
            fields = getattr(runnable, "__dict__", {})
            runnable = fields.get("bound") or fields.get("runnable")
        return runnable


def _function_of(tool: object) -> object:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None)
