"""Serial results for one turn's calls in LangGraph."""

import contextlib
import contextvars
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph import prebuilt
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.errors import GraphInterrupt
from langgraph.runtime import Runtime

from inorder.integrations._fan_out import FanOut
from inorder.integrations._graph_task import GraphTask
from inorder.integrations._turn import Place, Turn, tool_names

__all__ = ["ToolNode"]

_CHECKPOINTER = "__pregel_checkpointer"
_READ_CHANNEL = "__pregel_read"
_SENDS = "__pregel_tasks"


class _NotReached(Exception):
    """An earlier call raised, so a serial run would not have come to this one."""


class _Batch:
    """The places of the calls that one invocation of the node runs."""

    def __init__(self, calls: Sequence[ToolCall], reads: frozenset[str]) -> None:
        turn = Turn()
        self._places = [(call, turn.place(reads=call["name"] in reads)) for call in calls]
        self._lock = threading.Lock()
        self.error: BaseException | None = None

    def claim(self, call: ToolCall) -> Place:
        """By identity, because some models give calls no identifier, or all the same one."""
        with self._lock:
            index = next(i for i, (placed, _) in enumerate(self._places) if placed is call)
            return self._places.pop(index)[1]


_batch: contextvars.ContextVar[_Batch] = contextvars.ContextVar("batch")


class ToolNode(prebuilt.ToolNode):
    """A `ToolNode` whose tools are ordered barriers, except the `reads`, which overlap.

    `reads` are the tools, or their names, that change nothing. The rest is as in LangGraph.
    """

    def __init__(
        self, tools: Sequence[Any], *, reads: Iterable[object] = (), **options: Any
    ) -> None:
        super().__init__(tools, **options)
        self._reads = tool_names(reads)
        self._fan_out = FanOut()
        if unknown := self._reads - self.tools_by_name.keys():
            raise ValueError(
                f"`reads` names {min(unknown)!r}, which is not one of the node's tools"
            )

    # LangGraph reads these two signatures to decide what to pass.

    def _func(self, input: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        calls, turn = self._calls(input, config)
        token = _batch.set(_Batch(calls, self._reads))
        try:
            if not turn:
                return super()._func(input, config, runtime)
            saver, at = _checkpoint(config, runtime)
            waiting = self._unanswered(turn, config, saver.get_tuple(at) if saver else None)
            step, task = _step(at, runtime), GraphTask(config)
            with self._fan_out.join(step, waiting, calls[0]["id"], task) as sent:
                _check_reached(sent.wait())
                return super()._func(input, config, runtime)
        finally:
            _batch.reset(token)

    async def _afunc(self, input: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        calls, turn = self._calls(input, config)
        token = _batch.set(_Batch(calls, self._reads))
        try:
            if not turn:
                return await super()._afunc(input, config, runtime)
            saver, at = _checkpoint(config, runtime)
            waiting = self._unanswered(turn, config, await saver.aget_tuple(at) if saver else None)
            step, task = _step(at, runtime), GraphTask(config)
            with self._fan_out.join(step, waiting, calls[0]["id"], task) as sent:
                _check_reached(await sent.ready())
                return await super()._afunc(input, config, runtime)
        finally:
            _batch.reset(token)

    def _run_one(self, call: ToolCall, *args: Any) -> Any:
        batch = _batch.get()
        place = batch.claim(call)
        try:
            if not place.wait():
                raise batch.error or _NotReached
            return super()._run_one(call, *args)
        except BaseException as error:
            batch.error = batch.error or error
            place.leave(ends_turn=True)
            raise
        finally:
            place.leave()

    async def _arun_one(self, call: ToolCall, *args: Any) -> Any:
        batch = _batch.get()
        place = batch.claim(call)
        try:
            if not await place.ready():
                raise batch.error or _NotReached
            return await super()._arun_one(call, *args)
        except BaseException as error:
            batch.error = batch.error or error
            place.leave(ends_turn=True)
            raise
        finally:
            place.leave()

    def _calls(self, input: Any, config: RunnableConfig) -> tuple[list[ToolCall], list[ToolCall]]:
        """This invocation's calls and, if `Send` split their turn among tasks, the whole turn."""
        calls, form = self._parse_input(input)
        if form != "tool_calls" or len(calls) != 1:
            return calls, []
        state = self._extract_state(input, config)
        key = self._messages_key
        messages = state.get(key, []) if isinstance(state, dict) else getattr(state, key, state)
        answered = set()
        for message in reversed(messages if isinstance(messages, list) else []):
            if isinstance(message, ToolMessage):
                answered.add(message.tool_call_id)
            elif isinstance(message, AIMessage):
                turn = [call for call in message.tool_calls if call["id"] not in answered]
                split = len(turn) > 1 and any(call["id"] == calls[0]["id"] for call in turn)
                return calls, turn if split else []
        return calls, []

    def _unanswered(
        self, turn: list[ToolCall], config: RunnableConfig, saved: CheckpointTuple | None
    ) -> dict[str | None, bool]:
        """Whether each call that this node will be sent is a read. A resumed step skips some."""
        if len({call["id"] for call in turn}) < len(turn):
            raise ValueError(
                "two calls of one turn have the same id, so their order is lost once they are sent"
                ' apart. Give the node the whole turn, as create_react_agent(version="v1") does'
            )
        done = set()
        for _, _, written in (saved.pending_writes if saved else None) or ():
            for message in written if isinstance(written, list) else [written]:
                if isinstance(message, ToolMessage):
                    done.add(message.tool_call_id)
                elif (
                    isinstance(message, Mapping)
                    and message.get("role", message.get("type")) == "tool"
                ):
                    done.add(
                        message.get("tool_call_id", "")
                    )  # A `Command` may hold plain messages.
        sent = self._sent_here(config)
        return {
            call["id"]: call["name"] in self._reads
            for call in turn
            if call["id"] not in done and (call["name"] in self.tools_by_name or call["id"] in sent)
        }

    def _sent_here(self, config: RunnableConfig) -> set[str | None]:
        """The calls that this step sends to this node. `wrap_tool_call` may supply their tools."""
        read = config.get("configurable", {}).get(_READ_CHANNEL)
        node = config.get("metadata", {}).get("langgraph_node")
        sent: set[str | None] = set()
        for send in (read(_SENDS) if read else None) or ():
            with contextlib.suppress(ValueError, LookupError):  # The graph's own kind of input.
                if send.node == node:
                    sent.update(call["id"] for call in self._parse_input(send.arg)[0])
        return sent


def _checkpoint(
    config: RunnableConfig, runtime: Runtime[Any]
) -> tuple[BaseCheckpointSaver[Any] | None, RunnableConfig]:
    """The graph's checkpointer, and where in it the current step's results are kept."""
    settings, info = config.get("configurable", {}), runtime.execution_info
    saver = settings.get(_CHECKPOINTER)
    at = {
        "thread_id": settings.get("thread_id"),
        "checkpoint_ns": settings.get("checkpoint_ns", "").rpartition("|")[0],
        "checkpoint_id": info and info.checkpoint_id,
    }
    return saver if isinstance(saver, BaseCheckpointSaver) else None, {"configurable": at}


def _step(at: RunnableConfig, runtime: Runtime[Any]) -> str | None:
    """Names the graph's step."""
    return None if runtime.execution_info is None else repr(at)


def _check_reached(reached: bool) -> None:
    if not reached:  # With no payload, it only leaves this task to be run when the graph resumes.
        raise GraphInterrupt()
