"""TLC's complete state graph of `MCCore.tla` over one alphabet."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from attrs import frozen

from inorder import _tlc
from inorder._tlc import Value
from inorder._tlc.mapping import abstract, literal
from proofs.failure import Failure
from proofs.link.alphabets import Alphabet

_CONFIG = "INIT Init NEXT Next CONSTANTS Modes <- TheModes Alphabet <- TheAlphabet"
_NODE = re.compile(r'(-?\d+) \[label="(.*)"(,style = filled)?\]')
_EDGE = re.compile(r"(-?\d+) -> (-?\d+) ")
_VARIABLE = re.compile(r"/\\\\ (\w+) = ")


@frozen
class Edge:
    target: int
    commands: Value


@frozen
class Graph:
    """The states of the controller. From each, one edge for every event that is legal there."""

    alphabet: Alphabet
    initial: int
    states: dict[int, Value]
    edges: dict[int, dict[int, Edge]]  # By state, then by the event's index in the alphabet.


def explore(alphabet: Alphabet) -> Graph:
    module = "\n".join(
        [
            "---- MODULE MCAlphabet ----",
            "EXTENDS MCCore",
            f"TheModes == {literal(abstract(alphabet.modes))}",
            f"Events == {literal(abstract(alphabet.events))}",
            "TheAlphabet == Events",  # In two steps, TLC builds the sequence only once.
            "====",
        ]
    )
    with TemporaryDirectory(prefix="inorder-link-") as scratch:
        dump = Path(scratch, "graph.dot")
        options = ["-deadlock", "-dump", "dot", str(dump)]
        result = _tlc.run(
            "MCAlphabet", _CONFIG, modules={"MCAlphabet": module}, options=options, brief=True
        )
        if not result.passed:
            raise Failure(f"TLC did not finish the graph {alphabet.name}: {result.verdict}")
        with dump.open(encoding="utf-8") as lines:
            return read_dump(alphabet, lines, result.states)


def read_dump(alphabet: Alphabet, lines: Iterable[str], expected_nodes: int) -> Graph:
    """Join each `Take` step with the `Rest` step after it."""
    parse = cache(_parse)
    states: dict[int, Value] = {}
    lasts: dict[int, Value] = {}
    successors: dict[int, set[int]] = defaultdict(set)
    initial = []
    for line in lines:
        if edge := _EDGE.match(line):
            successors[int(edge[1])].add(int(edge[2]))
        elif node := _NODE.match(line):
            parts = _VARIABLE.split(node[2])
            text = dict(zip(parts[1::2], parts[2::2], strict=True))
            number = int(node[1])
            lasts[number] = parse(text["last"])
            if lasts[number]["event"] == 0:
                states[number] = _parse(text["state"])
            if node[3]:
                initial.append(number)
    if len(lasts) != expected_nodes or len(initial) != 1:
        raise Failure(
            f"the dump of {alphabet.name} has {len(lasts)} nodes, {len(initial)} of them initial, "
            f"where TLC counted {expected_nodes}"
        )
    edges: dict[int, dict[int, Edge]] = {state: {} for state in states}
    for state in states:
        for taken in successors[state]:
            (target,) = successors[taken]
            edges[state][lasts[taken]["event"] - 1] = Edge(target, lasts[taken]["out"])
        if len(edges[state]) != len(successors[state]):
            raise Failure(f"in {alphabet.name}, one event has two successors in the same state")
    return Graph(alphabet, initial[0], states, edges)


def _parse(label: str) -> Value:
    return _tlc.parse_value(label.replace("\\n", " ").replace('\\"', '"'))
