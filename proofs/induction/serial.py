"""The promise as a machine: calls take turns, and each reads and then writes the store in its turn.

It has no candidates, versions or journal. A tool is anything at all: an `Execution` stands for one
way in which it can behave. `spec/Serial.tla` is the same machine for a finite set of tools.
"""

from collections.abc import Callable

from attrs import evolve, frozen
from z3 import And, ForAll, Implies, Not, Or

from inorder_core._machine.commands import Outcome
from inorder_core._machine.state import Chooser
from proofs.induction import vocabulary as x
from proofs.induction.vocabulary import Term, add, d, empty, j, none, put, put_row, r, the


@frozen(eq=False)
class Serial:
    store: Term  # The value of each resource.
    seen: Term  # The reads that the current call has made. It may forget any of them at any time.

    # By call
    issued: Term
    asked_for: Term
    chosen_by: Term
    authorised: Term
    refused: Term
    cancelled: Term
    crashed: Term  # It was issued before a crash.
    answered: Term
    meddled: Term  # The resources that outsiders have written since its issue.
    runs: Term  # How often its tool was let loose on the store and the world.
    took_effect: Term
    planned: Term  # It has settled on an execution,
    intended: Term  # which makes these writes,
    value_for: Term  # of these values,
    says: Term  # and this observation.
    landed: Term
    troubled: Term  # The store has given it an error.


@frozen(eq=False)
class Execution:
    """Given these reads, this action can make these writes and this observation."""

    action: Term
    reads: Callable[[Term], Term]
    writes: Callable[[Term], Term]
    value: Callable[[Term], Term]
    observation: Term


Step = tuple[Term, Serial]
"""When it can happen, and the state after it."""


def _is_next(a: Serial, call: Term) -> Term:
    earlier = And(a.issued(j), j < call)
    return And(a.issued(call), ForAll(j, Implies(earlier, Or(a.answered(j), a.crashed(j)))))


def _has_turn(a: Serial, call: Term) -> Term:
    """Every earlier call is over, it is not, and no later one has begun."""
    begun = Or(a.answered(j), a.planned(j), a.runs(j) != 0)
    unhurried = ForAll(j, Implies(j > call, Not(begun)))
    return And(_is_next(a, call), a.authorised(call), Not(a.answered(call)), unhurried)


def _has_done_nothing(a: Serial, call: Term) -> Term:
    return And(a.runs(call) == 0, none(a.landed(call, r)))


def _is_fresh(a: Serial, call: Term) -> Term:
    return And(_has_turn(a, call), _has_done_nothing(a, call), Not(a.crashed(call)))


def _explains(a: Serial, call: Term, run: Execution) -> Term:
    """The call has made each of the execution's reads.

    An opaque one it makes now. That is the `overlap` caveat: one that an outsider has changed since
    the call was issued may have any value.
    """
    resource = x.resource_of(d)
    now = Or(x.value_of(d) == a.store(resource), a.meddled(call, resource))
    made = Or(a.seen(d), And(x.is_opaque(run.action), now))
    return And(
        _is_fresh(a, call),
        Not(a.refused(call)),
        run.action == a.asked_for(call),
        ForAll(d, Implies(run.reads(d), made)),
    )


# The agent, outsiders and faults


def issue(a: Serial, call: Term, action: Term, chooser: Term, held: Term) -> Step:
    return ForAll(j, Implies(a.issued(j), j < call)), evolve(
        a,
        issued=add(a.issued, call),
        asked_for=put(a.asked_for, call, action),
        chosen_by=put(a.chosen_by, call, chooser),
        authorised=put(a.authorised, call, Not(held)),
    )


def approve(a: Serial, call: Term) -> Step:
    return And(a.issued(call), Not(a.refused(call))), evolve(a, authorised=add(a.authorised, call))


def deny(a: Serial, call: Term) -> Step:
    return Not(a.authorised(call)), evolve(a, refused=add(a.refused, call))


def cancel(a: Serial, call: Term, *, in_time: bool) -> Step:
    """It may come too late for a call that has settled on its writes, or met a crash."""
    after = evolve(a, cancelled=add(a.cancelled, call))
    if in_time:
        return a.issued(call), evolve(after, refused=add(a.refused, call))
    return Or(a.planned(call), a.crashed(call)), after


def outside(a: Serial, resource: Term, value: Term) -> Step:
    return x.YES, evolve(
        a,
        store=put(a.store, resource, value),
        meddled=lambda k, r: Or(a.meddled(k, r), And(a.issued(k), r == resource)),
    )


def fail(a: Serial, call: Term) -> Step:
    return _is_next(a, call), evolve(a, troubled=add(a.troubled, call))


def crash(a: Serial) -> Step:
    return x.YES, evolve(a, crashed=a.issued, seen=empty)


# A call that does all of its reading first


def read(a: Serial, call: Term, read: Term) -> Step:
    true = x.value_of(read) == a.store(x.resource_of(read))
    return And(_is_fresh(a, call), true), evolve(a, seen=add(a.seen, read))


def settle(a: Serial, call: Term, run: Execution) -> Step:
    return _explains(a, call, run), evolve(
        a,
        planned=add(a.planned, call),
        intended=put_row(a.intended, call, run.writes),
        value_for=put_row(a.value_for, call, run.value),
        says=put_row(a.says, call, lambda o: o == run.observation),
    )


def write(a: Serial, call: Term, resource: Term) -> Step:
    due = And(a.intended(call, resource), Not(a.landed(call, resource)), a.runs(call) == 0)
    return And(_has_turn(a, call), Not(a.refused(call)), due), evolve(
        a,
        store=put(a.store, resource, a.value_for(call, resource)),
        landed=add(a.landed, call, resource),
    )


# A call that reads and writes as it goes


def start(a: Serial, call: Term) -> Step:
    """From its beginning, or from the write for which the store gave it an error."""
    resumes = And(_has_turn(a, call), a.troubled(call), a.runs(call) == 0, Not(a.crashed(call)))
    may = And(Or(_is_fresh(a, call), resumes), Not(a.refused(call)))
    return may, evolve(a, runs=put(a.runs, call, a.runs(call) + 1))


def _is_running(a: Serial, call: Term) -> Term:
    return And(_has_turn(a, call), a.runs(call) == 1, Not(a.crashed(call)))


def act(a: Serial, call: Term, store: Term) -> Step:
    return _is_running(a, call), evolve(a, store=store, took_effect=add(a.took_effect, call))


def finish(a: Serial, call: Term, observation: Term) -> Step:
    return _is_running(a, call), evolve(a, says=put_row(a.says, call, lambda o: o == observation))


# Answers


def _answered(a: Serial, call: Term) -> Serial:
    return evolve(a, answered=add(a.answered, call), seen=empty)


def answer_a_reader(a: Serial, call: Term, run: Execution, outcome: Term, told: Term) -> Step:
    whole = And(outcome == the(Outcome.COMMITTED), told == run.observation)
    return And(_explains(a, call, run), none(run.writes(r)), whole), _answered(a, call)


def answer(a: Serial, call: Term, outcome: Term, told: Term, conflicts: Term) -> Step:
    """A crash can have a call reported a second time. What is said of it is true then, too."""
    missing = And(a.intended(call, r), Not(a.landed(call, r)))
    whole, ran = And(a.planned(call), none(missing)), a.runs(call) == 1
    crashed, unwanted = a.crashed(call), a.chosen_by(call) != the(Chooser.AGENT)
    upset = Or(crashed, a.troubled(call))
    true = {
        Outcome.COMMITTED: And(Not(crashed), a.says(call, told), Or(ran, whole)),
        Outcome.PARTIAL: And(
            a.planned(call),
            ForAll(r, Implies(missing, conflicts(r))),
            Or(upset, a.says(call, told)),
        ),
        Outcome.DENIED: And(a.refused(call), _has_done_nothing(a, call)),
        Outcome.CANCELLED: And(
            Or(a.cancelled(call), unwanted), Or(ran, _has_done_nothing(a, call))
        ),
        Outcome.DROPPED: And(Or(unwanted, crashed), _has_done_nothing(a, call)),
        Outcome.RECOVERED: And(crashed, whole),
        Outcome.UNKNOWN: upset,
    }
    truthful = Or(*(And(outcome == the(each), true[each]) for each in Outcome))
    in_order = And(_is_next(a, call), Or(crashed, Not(a.answered(call))))
    return And(in_order, truthful), _answered(a, call)
