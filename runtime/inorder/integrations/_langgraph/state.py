"""The graph's state as each call of a turn would find it, and as the turn must leave it."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage, convert_to_messages
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel, Topic
from langgraph.types import Command, Overwrite, Send

from inorder.integrations._langgraph.pregel import LANGGRAPH, ROOT, Writes, is_state

LANGGRAPH.part("langgraph.types:Command._update_as_tuples")
_overwrite = LANGGRAPH.part("langgraph.channels.binop:_get_overwrite")
_APART = ":inorder:"
"""In the id of a message that stands for one call of a turn."""


def flat(outputs: Iterable[Any]) -> list[Any]:
    return [each for out in outputs for each in (out if isinstance(out, list) else [out])]


def _for_parent(output: Any) -> bool:
    return isinstance(output, Command) and output.graph == Command.PARENT


def leaves_graph(output: Any) -> bool:
    """A handoff by `Send` does not: `ToolNode` documents that several of them are combined."""
    return any(
        _for_parent(each)
        and not (isinstance(each.goto, list) and each.goto and _all_sends(each.goto))
        for each in flat([output])
    )


def _all_sends(targets: Iterable[object]) -> bool:
    return all(isinstance(target, Send) for target in targets)


def one_for_parent(outputs: Iterable[Any]) -> Command[Any] | None:
    """LangGraph gives the parent graph only the first command, so all become one."""
    commands = [output for output in outputs if _for_parent(output)]
    if len(commands) < 2:
        return commands[0] if commands else None
    update = [write for command in commands for write in command._update_as_tuples()]
    targets = [[c.goto] if isinstance(c.goto, str | Send) else c.goto for c in commands]
    goto = [target for each in targets for target in each]
    return Command(graph=Command.PARENT, update=update or None, goto=goto)


class State:
    """A node's input: a mapping, an object with fields, or a list of messages."""

    def __init__(self, value: Any, key: str, channels: Mapping[str, Any]) -> None:
        self._value = value
        self._key = ROOT if isinstance(value, list) else key
        self._channels = channels

    def turn(self) -> tuple[AIMessage | None, list[ToolCall]]:
        """The model's last message, and those of its calls that have no result yet."""
        messages, answered = self._get(self._value, self._key), []
        for message in reversed(messages if isinstance(messages, list) else []):
            if isinstance(message, ToolMessage):
                answered.append(message.tool_call_id)
            elif isinstance(message, AIMessage):
                calls = list(message.tool_calls)
                for each in answered:  # One result answers one call, even if ids are repeated.
                    if done := next((call for call in calls if call["id"] == each), None):
                        calls.remove(done)
                return message, calls
        return None, []

    def writes(self, outputs: Iterable[Any]) -> list[tuple[str, Any]]:
        writes: list[tuple[str, Any]] = []
        for output in flat(outputs):
            if not isinstance(output, Command):
                writes.append((self._key, [output]))
            elif output.graph is None:
                writes += output._update_as_tuples()
        return writes

    def seen_by(self, call: ToolCall, earlier: Writes) -> Any:
        """After the `earlier` writes, and with each call so far in a model message of its own."""
        changes = self._after(earlier)
        message, _ = self.turn()
        if message and len(message.tool_calls) > 1 and call["id"] in _ids(message.tool_calls):
            messages = changes.get(self._key, self._get(self._value, self._key))
            changes[self._key] = _one_to_a_turn(messages, message, call)
        if isinstance(self._value, list):
            return changes.get(ROOT, self._value)
        if not changes:
            return self._value
        if isinstance(self._value, Mapping):
            return {**self._value, **changes}
        state = copy.copy(self._value)
        for key in filter(lambda key: hasattr(state, key), changes):
            object.__setattr__(state, key, changes[key])  # The class may be frozen.
        return state

    def restored(self, output: Any) -> Any:
        """The output, with the model's message whole again if the tool wrote back what it saw."""
        if isinstance(output, list):
            return [self.restored(each) for each in output]
        message, _ = self.turn()
        if message is None or not isinstance(output, Command) or output.graph is not None:
            return output

        def whole(messages: Any) -> Any:
            if isinstance(messages, Overwrite):
                return Overwrite(whole(messages.value))
            if not isinstance(messages, list) or len(message.tool_calls) < 2:
                return messages
            ids = [getattr(each, "id", None) or "" for each in messages]
            return [
                message if name == message.id else each
                for each, name in zip(messages, ids, strict=True)
                if not name.startswith(f"{message.id}{_APART}")
            ]

        if isinstance(output.update, dict) and self._key in output.update:
            update = {**output.update, self._key: whole(output.update[self._key])}
            return dataclasses.replace(output, update=update)
        return dataclasses.replace(output, update=whole(output.update))

    def for_one_step(self, outputs: Iterable[Any]) -> list[Any]:
        """The outputs, such that writing them all at once gives what writing them in turn would.

        A step takes only one value for a plain field, and nothing after an `Overwrite`.
        """
        outputs = flat(outputs)
        writes = self.writes(outputs)
        clashing = {key for key, _ in writes if self._clashes(key, writes)}
        if not clashing:
            return outputs
        final = self._after([write for write in writes if write[0] in clashing])
        kept = []
        for output in outputs:
            if isinstance(output, Command) and output.graph is None:
                update = {k: v for k, v in output._update_as_tuples() if k not in clashing}
                kept.append(dataclasses.replace(output, update=update or None))
            elif isinstance(output, Command) or self._key not in clashing:
                kept.append(output)
        last = {k: Overwrite(v) if self._reduces(k) else v for k, v in final.items()}
        return [*kept, Command(update=last.get(ROOT, last))]

    def _clashes(self, key: str, writes: Writes) -> bool:
        values = [value for each, value in writes if each == key]
        if len(values) < 2 or key not in self._channels or isinstance(self._channels[key], Topic):
            return False
        if key == self._key and not self._reduces(key):
            return False  # A field of messages without a reducer takes the turn's results whole.
        return not self._reduces(key) or any(_overwrite(value)[0] for value in values)

    def _reduces(self, key: str) -> bool:
        return isinstance(self._channels.get(key), BinaryOperatorAggregate | DeltaChannel)

    def _after(self, writes: Writes) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, value in writes:
            if not is_state(key):
                continue
            before = values.get(key, self._get(self._value, key))
            if self._reduces(key) or isinstance(self._channels.get(key), Topic):
                channel = self._channels[key].copy()
                if before is not None or channel.is_available():
                    # A reducer may change its left side in place.
                    start = copy.copy(channel.get() if before is None else before)
                    channel = channel.from_checkpoint(start)
                channel.update([value])
                values[key] = channel.get()
            elif key == self._key and isinstance(value, list):
                values[key] = [*(before or ()), *convert_to_messages(value)]
            elif key in self._channels or not self._channels:
                values[key] = value
        return values

    @staticmethod
    def _get(state: Any, key: str) -> Any:
        if isinstance(state, list):
            return state if key == ROOT else None
        return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)


def _ids(calls: Iterable[ToolCall]) -> list[str | None]:
    return [call["id"] for call in calls]


def _one_to_a_turn(messages: Sequence[Any], turn: AIMessage, call: ToolCall) -> list[Any]:
    """Tools expect the last message to be the one that calls them, and hand the rest on."""
    places = [n for n, m in enumerate(messages) if m is turn or (turn.id and _id(m) == turn.id)]
    if not places:
        return list(messages)
    seen, left = list(messages[: places[-1]]), list(turn.tool_calls)
    for message in messages[places[-1] + 1 :]:
        answers = getattr(message, "tool_call_id", _APART)
        if answers in _ids(left):
            seen.append(_apart(turn, left.pop(_ids(left).index(answers)), len(left) + 1))
        seen.append(message)
    return [*seen, _apart(turn, call, len(left))]


def _id(message: object) -> object:
    return getattr(message, "id", None)


def _apart(turn: AIMessage, call: ToolCall, left: int) -> AIMessage:
    """The first keeps the message's id and its text."""
    number = len(turn.tool_calls) - left
    if number:
        return AIMessage("", tool_calls=[call], id=f"{turn.id}{_APART}{number}", name=turn.name)
    others = set(_ids(turn.tool_calls)) - {call["id"]}
    content = turn.content
    if isinstance(content, list):
        content = [
            block
            for block in content
            if not (isinstance(block, dict) and {block.get("id"), block.get("call_id")} & others)
        ]
    return turn.model_copy(update={"tool_calls": [call], "content": content})
