"""The pieces of work. Each runs in a worker process, and says what it established."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module

from attrs import frozen

from inorder_core._machine.state import State
from inorder_core._machine.step import step
from proofs.induction import lemma, proof, witnesses
from proofs.induction.admission import admit
from proofs.induction.claims import CLAIMS
from proofs.link import coverage
from proofs.link.alphabets import Alphabet
from proofs.link.graph import explore
from proofs.link.walk import Trial, attempt, walk
from proofs.sabotage import FOUR_CHECKS, must_notice
from proofs.tie import breaking, following
from proofs.traces import check as traces
from proofs.traces import production


@frozen
class Linked:
    states: int
    transitions: int
    refusals: int
    covered: set[str]


def link(alphabet: Alphabet) -> Linked:
    graph = explore(alphabet)
    trials = walk(graph)
    transitions = admit(trials)
    if alphabet.name == "checks":
        for check in FOUR_CHECKS:
            must_notice("the link", check, partial(walk, graph))
            must_notice("the encoding", check, lambda: admit(list(_explored(alphabet))))
    refusals = len(trials) - transitions
    return Linked(len(graph.states), transitions, refusals, coverage.covered(trials))


def _explored(alphabet: Alphabet) -> Iterator[Trial]:
    """The Python core's own graph, whatever the specification says."""
    queue = [State(alphabet.modes)]
    seen = set(queue)
    for state in queue:
        for event in alphabet.events:
            move = attempt(step, state, event)
            yield Trial(state, event, move)
            if move and move[0] not in seen:
                seen.add(move[0])
                queue.append(move[0])


def reference_traces() -> str:
    # The generator belongs to the executor's tests, which carry no types.
    play = import_module("tests.reference.programs").play
    return f"reference executor: {traces.check(play, runs=30)}"


def production_traces() -> str:
    return f"production executor: {traces.check(production.play, runs=24)}"


def induction() -> str:
    obligations, runs, dropped = proof.prove(), witnesses.check(), proof.drop_each()
    dropped += sum(map(lemma.check, lemma.LEMMAS))
    return (
        f"the simulation, {len(CLAIMS)} claims ({obligations} obligations over"
        f" {len(proof.RULES)} rules) and"
        f" {len(lemma.LEMMAS)} lemmas proved; {runs} witness runs fire every rule; each of"
        f" {dropped} checks and premises is needed"
    )


def tie() -> str:
    followed = following.check(runs=300)
    for fault in breaking.FAULTS:
        breaking.must_notice(fault)
    return f"{followed}; {len(breaking.FAULTS)} broken executors are not"


def contracts() -> str:
    # CrossHair is slow to import, and no other part needs it.
    from proofs.symbolic import contracts
    from proofs.symbolic.analysis import Refuted, confirm

    for contract in contracts.CONTRACTS:
        confirm(contract)
    for check in FOUR_CHECKS:
        must_notice("CrossHair", check, partial(confirm, contracts.all_four_checks), Refuted)
    return (
        f"{len(contracts.CONTRACTS)} contracts confirmed over all paths;"
        f" {len(FOUR_CHECKS)} broken cores refuted"
    )
