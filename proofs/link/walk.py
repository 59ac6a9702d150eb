"""Trying every event in every state of a graph on the Python core."""

from collections.abc import Callable, Iterator

from attrs import frozen

from inorder._tlc import Record, Value
from inorder._tlc.mapping import abstract, literal
from inorder_core._machine.events import Event
from inorder_core._machine.state import State
from inorder_core._machine.step import IllegalEvent, Move, step
from proofs.failure import Failure
from proofs.link.graph import Edge, Graph

Core = Callable[[State, Event], Move]


@frozen
class Trial:
    """An event in a state, and the move on which both machines agree. None is a refusal."""

    state: State
    event: Event
    move: Move | None


def attempt(core: Core, state: State, event: Event) -> Move | None:
    try:
        return core(state, event)
    except IllegalEvent:
        return None


def walk(graph: Graph, core: Core = step) -> list[Trial]:
    """Go breadth first, so that a difference is reported with a shortest way to it."""
    known = {graph.initial: State(graph.alphabet.modes)}
    paths: dict[int, tuple[Event, ...]] = {graph.initial: ()}
    if fault := _contrast("state", graph.states[graph.initial], abstract(known[graph.initial])):
        raise _failure(graph, (), fault)
    trials = []
    queue = [graph.initial]
    for node in queue:
        for index, event in enumerate(graph.alphabet.events):
            edge = graph.edges[node].get(index)
            move = attempt(core, known[node], event)
            if fault := _compare(graph, known, edge, move):
                raise _failure(graph, (*paths[node], event), fault)
            if edge and move:
                if edge.target not in known:
                    known[edge.target], paths[edge.target] = move[0], (*paths[node], event)
                    queue.append(edge.target)
                move = known[edge.target], move[1]  # Equal, and kept only once.
            trials.append(Trial(known[node], event, move))
    if len(known) != len(graph.states):
        raise Failure(f"the dump of {graph.alphabet.name} has states that no edge leads to")
    return trials


def _compare(graph: Graph, known: dict[int, State], edge: Edge | None, move: Move | None) -> str:
    if edge is None:
        return "" if move is None else "Python accepts the last event, and Core.tla forbids it"
    if move is None:
        return "Python refuses the last event, and Core.tla allows it"
    state, commands = move
    if fault := _contrast("commands", edge.commands, abstract(commands)):
        return fault
    if known.get(edge.target) == state:  # It was compared when it was first reached.
        return ""
    return _contrast("state", graph.states[edge.target], abstract(state))


def _contrast(where: str, spec: Value, python: Value) -> str:
    return "" if spec == python else "; ".join(_differences(where, spec, python))


def _differences(where: str, spec: Value, python: Value) -> Iterator[str]:
    if isinstance(spec, Record) and isinstance(python, Record) and set(spec) == set(python):
        for name in spec:
            yield from _differences(f"{where}.{name}", spec[name], python[name])
    elif isinstance(spec, tuple) and isinstance(python, tuple) and len(spec) == len(python):
        for index, pair in enumerate(zip(spec, python, strict=True)):
            yield from _differences(f"{where}[{index}]", *pair)
    elif spec != python:
        yield f"{where} is {literal(spec)} in Core.tla and {literal(python)} in Python"


def _failure(graph: Graph, path: tuple[Event, ...], fault: str) -> Failure:
    events = "".join(f"\n  {event}" for event in path)
    return Failure(f"the machines differ on the alphabet {graph.alphabet.name}: {fault}{events}")
