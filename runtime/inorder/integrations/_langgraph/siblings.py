"""A turn whose calls reach the node apart: by `Send`, as tasks, or in several uses of the node."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import attrs
from langchain_core.messages import AIMessage, ToolCall

from inorder.integrations._langgraph.pregel import Progress, Task
from inorder.integrations._turn import waves


class Node(Protocol):
    def _is_read(self, call: ToolCall) -> bool: ...

    def _has_tool(self, call: ToolCall) -> bool: ...


@attrs.frozen(eq=False)
class Sibling:
    progress: Progress
    places: Sequence[int]
    """Where its calls are in the turn. Empty if that cannot be told."""
    is_read: bool = False
    late: str | None = None
    """Names it if it was not dispatched before the node's own calls, and so may never start."""
    elsewhere: Sequence[Progress] | None = None
    """For a call to another node's tool, the tasks that may yet turn out to hold it."""


@attrs.frozen
class Order:
    before: Sequence[Sibling] = ()
    """They must end before the node's calls start."""
    beside: Sequence[Sibling] = ()
    """Earlier reads. They overlap with the node's, whose results count only if theirs do."""
    part: Sequence[Progress] = ()
    """What the node must end itself, since its task holds other calls of the turn too."""


def order(
    node: Node,
    calls: Sequence[ToolCall],
    turns: tuple[Sequence[ToolCall], Sequence[ToolCall]],
    task: Task,
    find_node: Callable[[Any], Node | None],
) -> Order:
    """Where `calls` stand, given the unanswered calls in the graph's state and in the node's input.

    Only the graph's own turn is shared with tasks whose input is not just calls. Other such tasks
    may each hold a conversation of their own.
    """
    if not calls:
        return Order()
    shared, private = (len(_match(calls, list(enumerate(t)))) == len(calls) for t in turns)
    turn = turns[0] if shared else turns[1] if private else []
    given = carried(task.own.input, whole=False)
    if not shared and not given:
        return _within_task(node, calls, turn, task, [task.own]) if turn else Order()
    step, free = task.step(), list(enumerate(turn))
    siblings: list[Sibling] = []
    own: Sibling | None = None
    for each in step:
        runs = node if each.name == task.own.name else find_node(task.runnable(each))
        held = carried(each.input, whole=shared and runs is not None)
        places = _match(held, free)
        unplaced = (shared and not held) or (held and not turn)
        if each is task.own or places or (runs and unplaced):
            is_read = bool(held and runs and all(map(runs._is_read, held)))
            late = f"the earlier tool call {held[0].get('id')!r}" if own and held else None
            siblings.append(Sibling(task.progress_of(each), places, is_read, late))
            own = siblings[-1] if each is task.own else own
    assert own is not None
    if len(siblings) == 1 and turn and list(map(_key, calls)) != list(map(_key, given)):
        return _within_task(node, calls, turn, task, step if shared else [task.own])
    if all(sibling.places for sibling in siblings):
        siblings.sort(key=lambda sibling: sibling.places[0])
        _check_apart([place for sibling in siblings for place in sibling.places])
        _check_sent([call for place, call in free if place < own.places[-1]], node)
    if len(siblings) > 1:
        task.progress.place = siblings.index(own)
    return _around(own, siblings)


def _around(own: Sibling, siblings: Sequence[Sibling], part: Sequence[Progress] = ()) -> Order:
    wave = next(wave for wave in waves(siblings, lambda each: each.is_read) if own in wave)
    return Order(siblings[: siblings.index(wave[0])], wave[: wave.index(own)], part)


def _within_task(
    node: Node, calls: Sequence[ToolCall], turn: Sequence[ToolCall], task: Task, step: Sequence[Any]
) -> Order:
    """The graph's own code uses the node for a part of the turn, perhaps for several at once."""
    if len(calls) == len(turn):
        return Order()
    parts = task.progress_of(step[0]).parts
    keys = [(place, *_key(call)) for place, call in enumerate(turn)]
    progress = [parts.setdefault(key, Progress()) for key in keys]
    places = _match(calls, [each for each in enumerate(turn) if _is_new(progress[each[0]])])
    if len(places) < len(calls):  # They are being tried again.
        places = _match(calls, list(enumerate(turn)))
        for place in places:
            progress[place] = parts[keys[place]] = Progress()
    others = [task.progress_of(each) for each in step if each is not task.own]
    if others:
        task.progress.place = min(places)
        _check_apart([*places, *(n for n in range(min(places), max(places)) if n not in places)])
    for place in places:
        progress[place].arrive()
    own = Sibling(progress[places[0]], places, all(map(node._is_read, calls)))
    earlier = [
        Sibling(
            progress[place],
            [place],
            node._is_read(call),
            f"the earlier tool call {call['id']!r}",
            None if node._has_tool(call) else others,
        )
        for place, call in enumerate(turn[: min(places)])
    ]
    return _around(own, [*earlier, own], [progress[place] for place in places])


def _is_new(progress: Progress) -> bool:
    return not progress.arrived.done()


def _check_apart(places: Sequence[int]) -> None:
    if list(places) != sorted(places):
        raise ValueError(
            "the calls of one turn were dealt out to tasks that would have to take turns, so they"
            " cannot run in order. Give each task one call, or calls that follow each other"
        )


def _check_sent(unsent: Sequence[ToolCall], node: Node) -> None:
    for call in filter(node._has_tool, unsent):
        raise RuntimeError(
            f"the earlier tool call {call['id']!r} was not sent to this node, so a later one"
            " cannot run in order. Send the node every unanswered call of the turn that is for"
            " one of its tools, or give it the whole turn at once"
        )


def check_subgraph(
    node: Node, calls: Sequence[ToolCall], turn: Sequence[ToolCall], outer: Task
) -> None:
    """Refuse calls of the `outer` task's turn, if an earlier one went to a task beside it."""
    own = carried(outer.own.input, whole=True)
    sent = (call for each in outer.step() for call in carried(each.input, whole=True))
    beside = [call for call in sent if call not in own]
    for call in filter(turn.__contains__, calls):
        for earlier in filter(beside.__contains__, turn[: turn.index(call)]):
            if not (node._is_read(call) and node._is_read(earlier)):
                raise ValueError(
                    f"the tool call {call['id']!r} was sent to a subgraph, where it cannot wait for"
                    f" {earlier['id']!r}. Send the calls to the node itself, or give one subgraph"
                    " the whole turn"
                )


def _match(calls: Sequence[ToolCall], free: list[tuple[int, ToolCall]]) -> list[int]:
    """Take the calls' places from `free`. Ids may be repeated, and a router may edit arguments."""
    places = []
    for call in calls:
        alike = [each for each in free if (each[1]["id"], each[1]["name"]) == _key(call)]
        if alike:
            found = next((each for each in alike if each[1]["args"] == call["args"]), alike[0])
            free.remove(found)
            places.append(found[0])
    return places


def _key(call: ToolCall) -> tuple[str | None, str]:
    return call.get("id"), call["name"]


def carried(value: Any, *, whole: bool) -> list[ToolCall]:
    """The calls in a task's input. With `whole`, those of a state's last model message count."""
    return list(_carried(value, whole, depth=4))


def _carried(value: Any, whole: bool, depth: int) -> Iterator[Any]:
    if isinstance(value, dict) and {"name", "args"} <= value.keys():
        yield value
    elif isinstance(value, dict) and "tool_call" in value:
        yield from _carried(value["tool_call"], whole, depth - 1)
    elif isinstance(value, list) and any(isinstance(each, AIMessage) for each in value):
        last = next(each for each in reversed(value) if isinstance(each, AIMessage))
        yield from last.tool_calls if whole else ()
    elif isinstance(value, tuple | list) and depth > 0:
        for each in value:
            yield from _carried(each, whole, depth - 1)
    elif isinstance(value, dict) and depth > 0 and whole:
        yield from _carried(value.get("messages"), whole, depth - 1)
