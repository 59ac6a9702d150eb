"""The link and the admission check must notice every kind of difference."""

import attrs
import pytest

from inorder_core._machine import commands as cmd
from inorder_core._machine import events as ev
from inorder_core._machine.step import IllegalEvent, step
from proofs.failure import Failure
from proofs.induction.admission import admit
from proofs.link import coverage
from proofs.link.alphabets import EDIT, READS_X, Alphabet
from proofs.link.graph import explore, read_dump
from proofs.link.walk import walk
from proofs.sabotage import always_passing, must_notice

SMALL = Alphabet(
    "small",
    (
        *(ev.Issue(1, EDIT), ev.Draft(1, EDIT), ev.Finish(1, READS_X), ev.Begin(1, 0)),
        *(ev.Probed(1, ("v1",)), ev.Probed(1, ("v2",)), ev.Ran(1, "a")),
    ),
)


@pytest.fixture(scope="module")
def graph():
    return explore(SMALL)


def test_every_event_is_tried_in_every_state(graph):
    trials = walk(graph)
    assert len(trials) == len(graph.states) * len(SMALL.events)
    assert admit(trials) == sum(map(len, graph.edges.values())) > 10


def test_a_dropped_check_is_reported_with_a_shortest_way_to_it(graph):
    with always_passing("dependency_check"), pytest.raises(Failure) as caught:
        walk(graph)
    summary, *events = str(caught.value).splitlines()
    assert "Squash" in summary
    assert [event.strip().partition("(")[0] for event in events] == [
        *("Issue", "Draft", "Finish", "Begin", "Probed")
    ]


def lenient(state, event):
    try:
        return step(state, event)
    except IllegalEvent:
        return state, ()


def strict(state, event):
    if isinstance(event, ev.Ran):
        raise IllegalEvent
    return step(state, event)


def forgetful(state, event):
    state, commands = step(state, event)
    return attrs.evolve(state, last_call=0), commands


def backwards(state, event):
    state, commands = step(state, event)
    return state, commands[::-1]


@pytest.mark.parametrize(
    ("core", "message"),
    [
        (lenient, "Python accepts the last event"),
        (strict, "Python refuses the last event"),
        (forgetful, "state.last_call is 1 in Core.tla and 0 in Python"),
        (backwards, r"commands\[0\]"),
    ],
)
def test_a_changed_core_is_caught(graph, core, message):
    with pytest.raises(Failure, match=message):
        walk(graph, core)


def test_a_dump_that_lacks_states_is_refused():
    with pytest.raises(Failure, match="0 nodes"):
        read_dump(SMALL, ["strict digraph DiskGraph {", "}"], expected_nodes=5)


def test_a_small_graph_is_not_enough(graph):
    with pytest.raises(Failure, match=r"no graph covers: .*Chooser macro"):
        coverage.require_enough(coverage.covered(walk(graph)), 10**6)
    with pytest.raises(Failure, match="99 transitions"):
        coverage.require_enough(coverage.required(), 99)


def unjournalled(state, commands):
    return state, tuple(command for command in commands if not isinstance(command, cmd.Journal))


def ageless(state, commands):
    return attrs.evolve(state, last_candidate=0), commands


@pytest.mark.parametrize(
    ("change", "message"),
    [(unjournalled, "a declared change is journalled"), (ageless, "the rules make last_candidate")],
)
def test_the_encoding_does_not_admit_everything(graph, change, message):
    trials = [attrs.evolve(t, move=t.move and change(*t.move)) for t in walk(graph)]
    with pytest.raises(Failure, match=message):
        admit(trials)


def test_a_checker_that_notices_nothing_fails():
    with pytest.raises(Failure, match="passes a core whose record_check accepts everything"):
        must_notice("a blind checker", "record_check", lambda: None)
