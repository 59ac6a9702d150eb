"""What a turn has done so far, for when LangGraph runs its node again.

LangGraph keeps the answers to a task's interrupts across a pause, a retry and a restart, and drops
them when it replays from a checkpoint. The journal needs just that life, so it is kept among them,
as if it answered an interrupt at the start of the node.
"""

import dataclasses
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Command

from inorder.integrations._langgraph.pregel import LANGGRAPH, RESUME, Task, constant

_SCRATCHPAD, _SEND = map(constant, ("CONFIG_KEY_SCRATCHPAD", "CONFIG_KEY_SEND"))
LANGGRAPH.part(
    "langgraph._internal._scratchpad:PregelScratchpad",
    takes="resume interrupt_counter get_null_resume subgraph_counter call_counter",
)
_VERSION = 1
_STRIDE = 100_000
"""Each call numbers its subgraphs and tasks from a multiple of this, whatever the others did."""


def _with_scratchpad(config: RunnableConfig, **changes: Any) -> RunnableConfig:
    settings = config["configurable"]
    scratchpad = dataclasses.replace(settings[_SCRATCHPAD], **changes)
    return {**config, "configurable": {**settings, _SCRATCHPAD: scratchpad}}


def unanswered(config: RunnableConfig) -> RunnableConfig:
    """For a call that must not be given an answer without an id, since another asked for it."""
    return _with_scratchpad(config, get_null_resume=lambda consume=False: None)


class Journal:
    def __init__(self, calls: Sequence[ToolCall], config: RunnableConfig, task: Task) -> None:
        self._task = task
        self._config = config
        self._scratchpad = config["configurable"][_SCRATCHPAD]
        self._answers: list[Any] = self._scratchpad.resume
        self._calls = _described(calls)
        self._slot = self._counted = self._scratchpad.interrupt_counter()
        self.is_new = not any(map(_is_journal, self._answers[self._slot : self._slot + 1]))
        if self.is_new:  # Answers that are there already were stored without a journal.
            self._answers.insert(self._slot, {"inorder": _VERSION, "done": [], "owners": []})
        self._entry = self._answers[self._slot]
        if self._entry["inorder"] != _VERSION:
            raise ValueError("this thread was paused by a newer inorder: upgrade to resume it")
        self._entry["done"] = self._still_done(self._entry)
        self._entry["calls"] = self._calls
        self._take_new_answers()

    @staticmethod
    def open(calls: Sequence[ToolCall], config: RunnableConfig, task: Task) -> "Journal":
        """A wrapper such as `with_retry` uses the node again within one attempt of the task."""
        journal: Journal | None = task.progress.unfinished
        task.progress.unfinished = None
        counter = config["configurable"][_SCRATCHPAD].interrupt_counter
        same_attempt = journal and journal._scratchpad.interrupt_counter is counter
        if journal and same_attempt and journal._calls == _described(calls):
            return journal
        return Journal(calls, config, task)

    def _still_done(self, entry: dict[str, Any]) -> list[Any]:
        """Up to the first call that somebody has edited since."""
        pairs = zip(entry.get("calls", ()), self._calls, entry["done"], strict=False)
        return [output for *_, output in itertools.takewhile(lambda p: p[0] == p[1], pairs)]

    def inherit(self, edited: CheckpointTuple) -> None:
        """`update_state` makes a new checkpoint, and leaves the journal with the old one."""
        for _, channel, answers in edited.pending_writes or ():
            if channel == RESUME and isinstance(answers, list):
                for entry in filter(_is_journal, answers):
                    self._entry["done"] = max(self.done, self._still_done(entry), key=len)

    @property
    def done(self) -> list[Any]:
        """The outputs of the first calls."""
        return list(self._entry["done"])

    def config_for(self, call: int, config: RunnableConfig) -> RunnableConfig:
        """In which `interrupt` gives the call its own answers, and no other's."""
        first = (self._slot * len(self._calls) + call + 1) * _STRIDE
        config = _with_scratchpad(
            config,
            interrupt_counter=self._numbers(call).__next__,
            subgraph_counter=itertools.count(first).__next__,
            call_counter=itertools.count(first).__next__,
        )
        asked = self._entry.get("asker", call) == call
        return config if asked and self._task.is_answered else unanswered(config)

    def _numbers(self, call: int) -> Iterator[int]:
        """Where the answer to each of the call's questions is, or will be."""
        self._entry.setdefault("asker", call)
        self._take_new_answers()
        owners = enumerate(self._entry["owners"], self._slot + 1)
        yield from [at for at, owner in owners if owner == call]
        while True:
            yield len(self._answers)

    def finished(self, output: Any) -> None:
        self._entry["done"].append(self._storable(output))
        self._take_new_answers()

    def paused(self) -> None:
        """The next call has asked something."""
        self._take_new_answers()
        self._entry["asker"] = len(self._entry["done"])

    def close(self, *, finished: bool) -> None:
        self._take_new_answers()
        if finished:
            self._entry["closed"] = True
        else:
            self._task.progress.unfinished = self
        # An interrupt that follows the node in its task must not get the tools' answers.
        while self._counted < self._slot + len(self._entry["owners"]):
            self._counted = self._scratchpad.interrupt_counter()
        if self._task.loop.checkpointer is not None:
            self._config["configurable"][_SEND]([(RESUME, self._answers)])

    def to_save(self) -> tuple[RunnableConfig, list[tuple[str, Any]], str]:
        """The arguments of the checkpointer's `put_writes`, which save the journal at once."""
        loop = self._task.loop
        at = {
            **loop.checkpoint_config["configurable"],
            "checkpoint_ns": loop.config["configurable"].get("checkpoint_ns", ""),
            "checkpoint_id": loop.checkpoint["id"],
        }
        return {"configurable": at}, [(RESUME, self._answers)], self._task.own.id

    def _take_new_answers(self) -> None:
        """LangGraph appends them, and only the call that asked is given the chance."""
        if "asker" in self._entry and "closed" not in self._entry:
            owners = self._entry["owners"]
            owners += [self._entry["asker"]] * (len(self._answers) - self._slot - 1 - len(owners))

    def _storable(self, output: Any) -> Any:
        if isinstance(output, list):
            return [self._storable(each) for each in output]
        if not (isinstance(output, Command) and isinstance(output.update, dict)):
            return output
        channels = self._task.loop.channels
        update = output.update.items()
        kept = {k: v for k, v in update if not isinstance(channels.get(k), UntrackedValue)}
        return dataclasses.replace(output, update=kept)


def _described(calls: Sequence[ToolCall]) -> list[str]:
    return [json.dumps(call, sort_keys=True, default=repr) for call in calls]


def _is_journal(answer: object) -> bool:
    return isinstance(answer, dict) and {"inorder", "done", "owners"} <= answer.keys()
