"""The proof's machinery must fail when it should. `make prove` runs the proof itself."""

import random

import attrs
import pytest
import z3

from inorder_core import Outcome
from proofs.failure import Failure
from proofs.induction import controller, lemma, proof, simulation, witnesses, world
from proofs.induction import vocabulary as x
from proofs.induction.evaluation import Structure
from proofs.induction.solving import satisfiable
from proofs.induction.vocabulary import s


@pytest.mark.parametrize(
    ("rule", "dropped", "claim"),
    [
        (controller.REUSE, "action check", "no false accept"),
        (controller.REUSE, "dependency check of every read", "no false accept"),
        (controller.REUSE, "record check of the trace", "no false accept"),
        (controller.REUSE, "effect check of the writes", "no false accept"),
        (world.LAND, "the driver promotes only when told to", "no leak by a promotion"),
        (controller.END, "it is first", "answers come in the order"),
        (controller.RUN, "the call is at the head", "a real run starts at the head"),
        (controller.END, "a doubt is reported", "an outcome that a crash hid"),
        (controller.END, "a denial was given", simulation.NAME),
        (controller.PASS_READ, "dependency check", simulation.NAME),
        (controller.REUSE, "an opaque read was declared, and is this call's", simulation.NAME),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_dropped_check_breaks_its_claim(rule, dropped, claim):
    with pytest.raises(Failure, match=f"can break '{claim}"):
        proof.prove((proof.without(rule, dropped),))


def test_a_needless_check_is_pointed_out():
    padded = attrs.evolve(controller.STOP, checks={"a spare one": s.real != 0})
    with pytest.raises(Failure, match="does not need 'a spare one'"):
        proof.drop_each((padded,))


def test_unknown_is_a_failure():
    with pytest.raises(Failure, match="z3 cannot tell"):
        satisfiable("it holds", proof.INVARIANT.values(), effort=1)


def test_an_impossible_run_is_no_witness():
    run = [controller.ISSUE, controller.BEGIN, controller.RUN]
    assert witnesses.possible("once", run)
    assert not witnesses.possible("twice", [*run, controller.RAN, controller.BEGIN])
    assert not witnesses.possible("unissued", run[1:])


PROMOTING = [
    *(controller.DRAFT, controller.LAUNCH, world.BUFFER, controller.FINISH, controller.ISSUE),
    *(controller.BEGIN, controller.JOURNAL_PROMOTION, controller.PROMOTE),
]
LANDED = [*PROMOTING, world.LAND, controller.INSTALLED]
REDOING = [world.CRASH, controller.RECOVER, controller.PROMOTE]


def ends(outcome):
    return controller.END, x.outcome == x.the(outcome)


@pytest.mark.parametrize(
    ("possible", "then"),
    [
        (LANDED, [controller.CLEAR]),
        ([*LANDED, world.OUTSIDER, controller.CLASH], [controller.CLEAR]),
        ([*LANDED, controller.FAIL, controller.SEAL], [controller.RUN]),
        (LANDED, [ends(Outcome.DENIED)]),
        ([*LANDED, controller.CANCEL, controller.FAIL, controller.SEAL], [ends(Outcome.CANCELLED)]),
        ([controller.ISSUE], [ends(Outcome.COMMITTED)]),
        (PROMOTING, [(world.LAND, z3.Not(s.wrote(s.landing, x.resource)))]),
        ([*PROMOTING, world.LAND, *REDOING], [(world.LAND, s.landed(s.promoting, x.resource))]),
        (
            [*LANDED, controller.REUSE, world.CRASH, controller.RECOVER],
            [controller.PROMOTE, world.LAND],
        ),
    ],
)
def test_the_rules_allow_no_double_denied_or_invented_write(possible, then):
    assert witnesses.possible("it begins", possible)
    assert not witnesses.possible("it goes on", possible + then)


def test_a_rule_that_changes_the_store_unseen_is_no_serial_step():
    thief = attrs.evolve(world.OUTSIDER, name="A thief writes")
    with pytest.raises(Failure, match=simulation.NAME):
        proof.prove((thief,))


def test_contradictory_premises_prove_no_lemma():
    with pytest.raises(Failure, match="contradict"):
        lemma.check(lemma.Lemma("anything", {"nonsense": z3.BoolVal(False)}))


def test_versions_that_repeat_give_no_snapshot():
    premises = dict(lemma.LEMMAS[0].premises)
    del premises["a version never repeats"]
    with pytest.raises(Failure, match="it is not so"):
        lemma.check(lemma.Lemma("values will do", premises))


IDENTIFIERS = range(3)
STRUCTURE = Structure({"Int": IDENTIFIERS}, {}, frozenset({"edge", "n"}))
EDGE, N = z3.Function("edge", x.CALL, x.CALL, x.BOOL), z3.Int("n")


def formula(rng, terms, depth):
    a, b = rng.choice(terms), rng.choice(terms)
    if depth == 0:
        return rng.choice(
            [EDGE(a, b), EDGE(b, a), a == b, a != b, a < b, a - b <= 0, a > b, a >= b]
        )
    p, q, r = (formula(rng, terms, depth - 1) for _ in range(3))
    i, j = z3.Ints(f"i{depth} j{depth}")
    guarded = z3.ForAll([i, j], z3.Implies(EDGE(i, j), formula(rng, [*terms, i, j], depth - 1)))
    return rng.choice(
        [
            z3.And(p, q, r),
            z3.Or(p, q),
            z3.Not(p),
            z3.Implies(p, q),
            z3.If(p, q, r),
            guarded,
            guarded,
        ]
    )


def test_the_evaluator_agrees_with_z3():
    rng, answers = random.Random(0), set()
    for _ in range(60):
        edges = {(a, b) for a in IDENTIFIERS for b in IDENTIFIERS if rng.random() < 0.3}
        term, n = formula(rng, [N, z3.IntVal(1)], 2), rng.choice(IDENTIFIERS)
        table = z3.Or(*(z3.And(x.k == a, x.c == b) for a, b in edges))
        facts = [n == N, z3.ForAll([x.k, x.c], EDGE(x.k, x.c) == table)]
        answer = STRUCTURE.term(term)({"edge": edges, "n": n})
        assert answer == satisfiable("it is true", [*facts, term]), (term, edges, n)
        answers.add(answer)
    assert answers == {True, False}


def test_an_update_keeps_the_order_of_its_arguments():
    update = STRUCTURE.table(x.add(EDGE, N, z3.IntVal(2)), (x.CALL, x.CALL, x.BOOL))
    assert update({"edge": {(1, 0)}, "n": 0}) == {(1, 0), (0, 2)}


def test_a_check_cannot_peek_at_the_world():
    with pytest.raises(Failure, match="cannot depend on 'journal'"):
        STRUCTURE.term(s.journal(N))
