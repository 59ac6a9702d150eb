"""The proof, and the evidence that each of its checks and premises is needed."""

from collections.abc import Iterator

import z3
from attrs import evolve

from proofs.failure import Failure
from proofs.induction import controller, simulation, world
from proofs.induction.claims import CLAIMS
from proofs.induction.invariant import invariant
from proofs.induction.solving import follows
from proofs.induction.vocabulary import Clauses, Rule, s

RULES = controller.RULES + world.RULES
INVARIANT = invariant(s)


def theorems(rule: Rule) -> Clauses:
    """What is claimed of every step of this kind."""
    claims = {claim.name: claim.holds for claim in CLAIMS if rule.name in claim.steps}
    return claims | {simulation.NAME: simulation.is_serial(rule)}


def obligations(rule: Rule) -> Clauses:
    """What must follow from the invariant whenever the rule can fire."""
    after = invariant(evolve(s, **rule.updates))
    return theorems(rule) | {
        name: goal for name, goal in after.items() if not goal.eq(INVARIANT[name])
    }


def refuted(rule: Rule, goals: Clauses) -> Iterator[str]:
    facts = [*INVARIANT.values(), *rule.checks.values(), *rule.premises.values()]
    for name, goal in goals.items():
        if not follows(goal, facts, f"'{name}' survives '{rule.name}'"):
            yield name


def prove(rules: tuple[Rule, ...] = RULES) -> int:
    """Discharge every obligation, and say how many there were."""
    if not follows(z3.And(*invariant(evolve(s, **world.START)).values()), [], "the start is safe"):
        raise Failure("the invariant does not hold at the start")
    count = 1
    for rule in rules:
        goals = obligations(rule)
        for name in refuted(rule, goals):
            raise Failure(f"the rule '{rule.name}' can break '{name}'")
        count += len(goals)
    return count


def without(rule: Rule, dropped: str) -> Rule:
    def rest(clauses: Clauses) -> Clauses:
        return {name: clause for name, clause in clauses.items() if name != dropped}

    return evolve(rule, checks=rest(rule.checks), premises=rest(rule.premises))


def drop_each(rules: tuple[Rule, ...] = RULES) -> int:
    """Drop each check and each premise in turn. z3 must find a counterexample every time."""
    count = 0
    for rule in rules:
        goals = obligations(rule)
        for name in rule.checks | rule.premises:
            if not any(refuted(without(rule, name), goals)):
                raise Failure(f"the proof does not need '{name}' in the rule '{rule.name}'")
            count += 1
    return count
