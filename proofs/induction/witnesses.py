"""Runs from the start that fire every rule, so the premises can all hold and no claim is empty."""

from typing import TypeAlias

import z3

from inorder_core._machine.commands import Caveat, Outcome
from inorder_core._machine.state import Chooser, Effect
from proofs.failure import Failure
from proofs.induction import controller as core
from proofs.induction import vocabulary as x
from proofs.induction import world
from proofs.induction.proof import RULES
from proofs.induction.solving import satisfiable
from proofs.induction.vocabulary import Clauses, Rule, Term, call, candidate, s, the

# A rule, or a rule and what else must be so when it fires.
Run: TypeAlias = list[Rule | tuple[Rule, Term]]

_EXACT = z3.And(x.outcome == the(Outcome.COMMITTED), *(z3.Not(x.caveats(the(c))) for c in Caveat))
_ONE, _TWO = candidate == 1, candidate == 2

_PROMOTING: Run = [
    *(core.DRAFT, core.LAUNCH, world.BUFFER, core.FINISH, core.ISSUE, core.BEGIN),
    *(core.JOURNAL_PROMOTION, core.PROMOTE),
]


def _ends(outcome: Outcome) -> Term:
    return x.outcome == the(outcome)


_COMMITTED = _ends(Outcome.COMMITTED)

RUNS: dict[str, Run] = {
    "a candidate reads, writes and is reused with no caveat": [
        *((core.DRAFT, _ONE), core.LAUNCH, world.OUTSIDER, core.ESCALATE, core.REST, world.REACH),
        *((world.LOOK, x.source_of(x.read) == 0), world.BUFFER, world.CLOCK, core.FINISH),
        *(core.ISSUE, core.BEGIN, core.PROBE, core.PASS_READ, core.JOURNAL_PROMOTION, core.PROMOTE),
        *(world.LAND, core.INSTALLED, (core.REUSE, _EXACT), core.CLEAR),
    ],
    "a child reads its parent's write and is reused with no caveat": [
        *((core.DRAFT, _ONE), core.LAUNCH, world.BUFFER, core.FINISH, (core.DRAFT, _TWO)),
        *((core.LAUNCH, _TWO), (world.LOOK, x.source_of(x.read) == 1), core.FINISH, core.ISSUE),
        *(core.BEGIN, (core.JOURNAL_PROMOTION, _ONE), core.PROMOTE, world.LAND, core.INSTALLED),
        *((core.REUSE, _ONE), core.ISSUE, core.BEGIN, core.PROBE, core.PASS_READ),
        (core.REUSE, _EXACT),
    ],
    "a reviewer's call takes effect, and a crash hides its outcome": [
        *((core.ISSUE, x.chooser == the(Chooser.REVIEWER)), core.APPROVE, core.BEGIN, core.RUN),
        *(core.INTEND, core.JOURNAL_RUN, core.REST, world.TAKE_EFFECT, world.CRASH, core.RECOVER),
        (core.END, s.hidden(call)),
    ],
    "a promotion is redone after a crash": [
        *(core.DRAFT, core.LAUNCH, world.BUFFER, core.FINISH, core.ISSUE, core.BEGIN),
        *(core.JOURNAL_PROMOTION, world.CRASH, core.RECOVER, core.PROMOTE, world.LAND),
        *(core.INSTALLED, (core.END, _ends(Outcome.RECOVERED))),
    ],
    "a promotion meets an error, and goes on as a real run": [
        *(core.DRAFT, core.LAUNCH, world.BUFFER, core.FINISH, core.ISSUE, core.BEGIN),
        *(
            core.JOURNAL_PROMOTION,
            core.PROMOTE,
            world.LAND,
            core.FAIL,
            core.SEAL,
            core.RESUME,
            core.SQUASH,
        ),
        *(core.REST, world.WRITE, core.RAN, (core.END, _COMMITTED), core.CLEAR),
    ],
    "a resumed run strays": [
        *_PROMOTING,
        *(core.FAIL, core.SEAL, core.RESUME, core.STRAY, (core.END, _ends(Outcome.PARTIAL))),
    ],
    "a first write clashes, and the call runs for real": [
        *(*_PROMOTING, world.OUTSIDER, core.CLASH, core.CLEAR, core.SQUASH, core.RUN, core.RAN),
        (core.END, _COMMITTED),
    ],
    "an atomic promotion is dropped after a crash": [
        *(*_PROMOTING, world.CRASH, world.OUTSIDER, core.RECOVER, core.PROMOTE, world.OUTSIDER),
        *(core.CLASH, (core.END, _ends(Outcome.DROPPED))),
    ],
    "an opaque read begins behind a call, and is reused after it": [
        *(core.ISSUE, core.ISSUE, (core.DRAFT, x.is_opaque(x.action)), core.LAUNCH, world.LOOK),
        *(core.FINISH, core.BEGIN, core.RUN, core.RAN, core.END, core.BEGIN, core.REUSE),
    ],
    "a barrier is squashed, a call denied and another cancelled": [
        *(core.DRAFT, core.LAUNCH, (core.ESCALATE, x.effect == the(Effect.IRREVERSIBLE))),
        *(core.SQUASH, core.ISSUE, core.DENY, core.END, core.ISSUE, core.BEGIN, core.RUN),
        *(core.CANCEL, core.STOP, core.FORGET, core.REST, core.RAN, core.END),
    ],
}


def possible(name: str, run: Run) -> bool:
    """Work backwards to the condition on the start under which the whole run can happen."""
    condition = z3.BoolVal(True)
    for number, step in reversed(list(enumerate(run))):
        rule, also = step if isinstance(step, tuple) else (step, True)
        guard = z3.And(also, *rule.checks.values(), *rule.premises.values())
        condition = _own_arguments(z3.And(guard, _before(rule.updates, condition)), number)
    return satisfiable(name, [_before(world.START, condition)])


def _before(updates: Clauses, after: Term) -> Term:
    pairs = [(getattr(s, name), value) for name, value in updates.items()]
    return z3.simplify(_replace(after, pairs))


def _own_arguments(formula: Term, number: int) -> Term:
    pairs = []
    for argument in x.ARGUMENTS:
        old = x.declaration(argument)
        new = z3.Function(f"{old.name()}_{number}", *_domain(old), old.range())
        pairs.append((argument, new))
    return _replace(formula, pairs)


def _replace(formula: Term, pairs: list[tuple[Term, Term]]) -> Term:
    bodies = []
    for symbol, value in pairs:
        old = x.declaration(symbol)
        holes = [z3.Var(index, sort) for index, sort in enumerate(_domain(old))]
        bodies.append((old, value if z3.is_expr(value) else value(*holes)))
    return z3.substitute_funs(formula, *bodies) if bodies else formula


def _domain(function: Term) -> list[Term]:
    return [function.domain(index) for index in range(function.arity())]


def check() -> int:
    fired = {step[0] if isinstance(step, tuple) else step for run in RUNS.values() for step in run}
    for rule in set(RULES) - fired:
        raise Failure(f"no witness fires the rule '{rule.name}'")
    for name, run in RUNS.items():
        if not possible(name, run):
            raise Failure(f"the premises and checks rule out a run in which {name}")
    return len(RUNS)
