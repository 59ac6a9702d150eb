"""One use of the node: wait for the turn's earlier calls, then run these a wave at a time."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime

from inorder.integrations import _stragglers
from inorder.integrations._langgraph import siblings
from inorder.integrations._langgraph.host import Blocking, Job
from inorder.integrations._langgraph.journal import Journal, unanswered
from inorder.integrations._langgraph.pregel import LANGGRAPH, ROOT, Progress, Task, Writes
from inorder.integrations._langgraph.state import State, flat, leaves_graph, one_for_parent
from inorder.integrations._turn import waves

LANGGRAPH.part(
    "langgraph.prebuilt:ToolNode",
    has="_parse_input _extract_state _combine_tool_outputs _messages_key",
)
_configs = LANGGRAPH.part("langgraph.prebuilt.tool_node:_configs_for_tool_calls")


class Turn:
    def __init__(
        self,
        node: Any,
        input: Any,
        config: RunnableConfig,
        runtime: Runtime[Any],
        task: Task | None,
        host: Blocking,
    ) -> None:
        self._node = node
        self._config = config
        self._runtime = runtime
        self._task = task
        self._host = host
        # A checkpointer may have only the methods, blocking or async, that its graph uses.
        self._saver = task.loop.checkpointer if task and task.is_async == host.is_async else None
        self._calls, self._form = node._parse_input(input)
        channels = task.loop.channels if task else {}
        self._state = State(node._extract_state(input, config), node._messages_key, channels)
        self._earlier: list[tuple[str, Any]] = []
        self._outputs: list[Any] = []

    async def play(self) -> Any:
        if self._task is None:
            await self._run(None)
        else:
            await self._play_in(self._task)
        outputs = self._state.for_one_step(self._outputs)
        if parent := one_for_parent(outputs):
            return [parent]  # LangGraph drops whatever else the node returns with it.
        return self._node._combine_tool_outputs(outputs, self._form)

    async def _play_in(self, task: Task) -> None:
        outer: Task | None = task
        while outer := outer and outer.outer:
            siblings.check_subgraph(self._node, self._calls, self._graphs_turn(outer), outer)
        turns = self._graphs_turn(task), self._state.turn()[1]
        order = siblings.order(self._node, self._calls, turns, task, self._node._within)
        task.progress.arrive()
        if (order.before or order.beside) and not (task.has_asked and task.is_answered):
            self._config = unanswered(self._config)
        writes = None
        try:
            self._earlier = await self._writes_of(order.before)
            try:
                await self._run_in(task)
            except GraphInterrupt:
                await self._writes_of(order.beside)  # One question at a time, as in a serial run.
                raise
            await self._writes_of(order.beside)
            writes = self._state.writes(flat(self._outputs))
        finally:
            task.progress.returned.append(writes)
            for number, part in enumerate(order.part):
                part.end(writes if number == 0 or writes is None else [])

    def _graphs_turn(self, task: Task) -> list[Any]:
        key = ROOT if ROOT in task.loop.channels else self._node._messages_key
        channel = task.loop.channels.get(key)
        return State(channel.get(), key, {}).turn()[1] if channel and channel.is_available() else []

    async def _has_arrived(self, sibling: siblings.Sibling) -> bool:
        """False for a call to another node's tool, if no task of this step gives it to one."""
        for progress in [sibling.progress] if sibling.elsewhere is None else sibling.elsewhere:
            await self._host.wait(progress.arrived, _stragglers.PATIENCE)
            if not progress.arrived.done():
                raise RuntimeError(
                    f"{sibling.late} has not reached a node in {_stragglers.PATIENCE:g} s, so a"
                    " later one cannot run in order. Dispatch a turn's calls in the model's order,"
                    " or give the node the whole turn at once"
                )
            if sibling.progress.arrived.done():
                return True
            if progress.ended.done() and progress.ended.result() is None:
                raise GraphInterrupt
        return sibling.progress.arrived.done()

    async def _writes_of(self, earlier: Sequence[siblings.Sibling]) -> list[tuple[str, Any]]:
        writes: list[tuple[str, Any]] = []
        for sibling in earlier:
            if sibling.late and not await self._has_arrived(sibling):
                continue
            if (own := await self._end_of(sibling.progress)) is None:
                raise GraphInterrupt  # With no question, it leaves this task for the resumed run.
            writes += own
        return writes

    async def _end_of(self, progress: Progress) -> Writes | None:
        if progress.ended.done() or not self._host.blocks_a_loop:
            await self._host.wait(progress.ended)
            return progress.ended.result()
        if not progress.returned:
            raise RuntimeError(
                "this call must wait for an earlier one, and `invoke` would block the event loop"
                " on which that runs. In an async node, use `await node.ainvoke(...)`"
            )
        return progress.returned[-1]

    async def _run_in(self, task: Task) -> None:
        if len(self._calls) < 2:
            await self._run(None)
            return
        journal, finished = Journal.open(self._calls, self._config, task), False
        try:
            await self._follow_edits(journal, task)
            self._outputs = journal.done
            await self._run(journal)
            finished = True
        except GraphInterrupt:
            journal.paused()
            raise
        finally:
            journal.close(finished=finished)

    async def _follow_edits(self, journal: Journal, task: Task) -> None:
        loop = task.loop
        source, at = loop.checkpoint_metadata.get("source"), loop.prev_checkpoint_config
        while self._saver and journal.is_new and source == "update" and at is not None:
            if (edited := await self._host.load(self._saver, at)) is None:
                return
            journal.inherit(edited)
            source, at = edited.metadata.get("source"), edited.parent_config

    async def _run(self, journal: Journal | None) -> None:
        numbers = range(len(self._outputs), len(self._calls))
        for wave in waves(numbers, lambda number: self._node._is_read(self._calls[number])):
            if any(map(leaves_graph, self._outputs)):
                return
            jobs = [self._job(number, journal) for number in wave]
            reads = self._node._is_read(self._calls[wave[0]])
            for outcome in await self._host.run(jobs, reads=reads):
                self._outputs.append(self._as_output(outcome))
                if journal is not None:
                    journal.finished(self._outputs[-1])
                if leaves_graph(outcome):
                    return
            if journal is not None and not reads:
                await self._save(journal)

    async def _save(self, journal: Journal) -> None:
        """A crash in a later call must not make the run that resumes repeat this one."""
        if self._saver and self._task and self._task.loop.durability != "exit":
            await self._host.save(self._saver, *journal.to_save())

    def _as_output(self, outcome: Any) -> Any:
        """An agent that a tool runs can answer for it, with a command for this graph."""
        here = self._config.get("configurable", {}).get("checkpoint_ns")
        if isinstance(outcome, ParentCommand) and outcome.args[0].graph == here:
            return dataclasses.replace(outcome.args[0], graph=None)
        if isinstance(outcome, Exception):
            raise outcome
        return self._state.restored(outcome)

    def _job(self, number: int, journal: Journal | None) -> Job:
        call, runtime = self._calls[number], self._runtime
        [config] = _configs(self._config, [call])
        writes = [*self._earlier, *self._state.writes(self._outputs)]
        tool_runtime = ToolRuntime(
            state=self._state.seen_by(call, writes),
            tool_call_id=call["id"],
            config=journal.config_for(number, config) if journal else config,
            context=runtime.context,
            store=runtime.store,
            stream_writer=runtime.stream_writer,
            tools=list(self._node.tools_by_name.values()),
            execution_info=runtime.execution_info,
            server_info=runtime.server_info,
        )
        return call, self._form, tool_runtime
