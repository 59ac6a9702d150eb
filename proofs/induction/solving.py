"""Asking z3. Only the expected answer passes, so `unknown` never does."""

from collections.abc import Iterable

import z3

from proofs.failure import Failure
from proofs.induction.vocabulary import Term

# In z3's own units of work, so that a busy machine gives the same answer as an idle one.
EFFORT = 100_000_000


def satisfiable(question: str, formulas: Iterable[Term], effort: int = EFFORT) -> bool:
    solver = z3.SimpleSolver()
    solver.set(rlimit=effort)
    solver.add(*formulas)
    answer = solver.check()
    if answer == z3.unknown:
        raise Failure(f"z3 cannot tell whether {question}: {solver.reason_unknown()}")
    return bool(answer == z3.sat)


def follows(goal: Term, facts: Iterable[Term], name: str) -> bool:
    return not satisfiable(name, [*facts, z3.Not(goal)])
