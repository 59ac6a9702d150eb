"""The invariant: it holds at the start, every rule keeps it, and it implies the claims."""

from z3 import And, ForAll, Implies, Not, Or

from inorder_core._machine.state import Chooser, Effect
from proofs.induction import vocabulary as x
from proofs.induction.vocabulary import Clauses, System, Term, c, d, e, k, larger, r, t, the, v


def invariant(s: System) -> Clauses:
    return _calls(s) | _head(s) | _real_runs(s) | _candidates(s) | _versions(s)


def _first(s: System, call: Term) -> Term:
    return And(s.queued(call), ForAll(k, Implies(s.queued(k), call <= k)))


def _recovered(s: System, call: Term) -> Term:
    """Its recovery is under way, or was given up after an error and is about to be answered."""
    given_up = And(s.promoting == 0, s.issued(call), Not(s.hidden(call)))
    return And(s.promoted == 0, Or(s.promoting == call, given_up))


def _calls(s: System) -> Clauses:
    new = k > s.old_calls
    unwanted = Or(s.refused(k), s.cancelled(k))
    known = Or(s.queued(k), s.authorised(k), unwanted, s.answered(k), s.runs(k) != 0)
    return {
        "identifiers are not negative": And(
            s.last_call >= 0, s.old_calls >= 0, s.last_candidate >= 0, s.old_candidates >= 0
        ),
        "only an issued call has a history": ForAll(k, Implies(known, s.issued(k))),
        "an issued call has used up its identifier": ForAll(
            k, Implies(s.issued(k), And(k > 0, k <= larger(s.last_call, s.old_calls)))
        ),
        "an issued call's chooser is allowed": ForAll(
            k,
            Implies(s.issued(k), Or(s.chosen_by(k) == the(Chooser.AGENT), s.mode(s.chosen_by(k)))),
        ),
        "the buffer holds the unanswered calls since the last crash": ForAll(
            k, Implies(And(s.issued(k), new), s.queued(k) == Not(s.answered(k)))
        ),
        "the buffer holds an older call only to recover it": ForAll(
            k,
            Implies(
                s.queued(k),
                And(k <= s.last_call, Or(new, _recovered(s, k))),
            ),
        ),
        "the buffer is faithful": ForAll(
            k,
            Implies(
                And(s.queued(k), new),
                And(s.action_of(k) == s.asked_for(k), s.chooser_of(k) == s.chosen_by(k)),
            ),
        ),
        "a held call is neither authorised nor refused": ForAll(
            k, Implies(s.held(k), And(s.queued(k), new, Not(s.authorised(k)), Not(unwanted)))
        ),
        "an approved call is authorised, and not refused": ForAll(
            k, Implies(s.approved(k), And(s.queued(k), new, s.authorised(k), Not(unwanted)))
        ),
    }


def _head(s: System) -> Clauses:
    begun, promoting, promoted = s.begun, s.promoting, s.promoted
    return {
        "a call that has begun is first, and has not run": Implies(
            begun != 0,
            And(
                _first(s, begun),
                begun > s.old_calls,
                s.authorised(begun),
                s.runs(begun) == 0,
                s.real == 0,
                s.since == s.reached(begun),
                Or(promoting == 0, promoting == begun),
            ),
        ),
        "a call that is promoted or recovered is first": Implies(
            promoting != 0,
            And(
                _first(s, promoting),
                s.real == 0,
                s.in_doubt == Not(s.redoable(promoting)),
                Or(promoted != 0, promoting <= s.old_calls),
            ),
        ),
        "a promoted candidate ran the head's action": Implies(
            promoted != 0,
            And(
                promoting != 0,
                promoting == begun,
                Not(s.in_doubt),
                s.done(promoted),
                s.executes(promoted) == s.asked_for(promoting),
            ),
        ),
        "a doubt is about the head": Implies(s.in_doubt, promoting != 0),
        "writes land only in a promotion": Implies(
            s.may_land, And(promoting != 0, Not(s.in_doubt), s.landing == promoted)
        ),
        "the journal holds a promotion only for a call that may commit": ForAll(
            k,
            Implies(
                s.redoable(k),
                And(
                    s.authorised(k),
                    Not(s.refused(k)),
                    s.runs(k) == 0,
                    s.chosen_by(k) != the(Chooser.DRAFTER),
                    Implies(s.queued(k), promoting == k),
                ),
            ),
        ),
        "what counts as written has landed": ForAll(
            r, Implies(And(s.written(r), promoted != 0), s.published(promoted, r))
        ),
        "nothing counts as written outside a promotion": ForAll(
            r, Implies(s.written(r), promoting != 0)
        ),
    }


def _real_runs(s: System) -> Clauses:
    real = s.real
    return {
        "a real run is first, and the only one of its call": Implies(
            real != 0,
            And(
                _first(s, real),
                real > s.old_calls,
                s.authorised(real),
                s.runs(real) == 1,
                s.chosen_by(real) != the(Chooser.MACRO),
            ),
        ),
        "a call that has run cannot begin again": ForAll(
            k, Implies(s.runs(k) != 0, And(s.authorised(k), Implies(s.approved(k), real == k)))
        ),
        "a run that may change things is journalled, and has the word": Implies(
            s.may_change,
            And(
                real != 0,
                s.journal(real),
                Not(s.stopped),
                s.chosen_by(real) != the(Chooser.DRAFTER),
                Implies(s.resting, s.approved(real)),
            ),
        ),
        "what counts as journalled is in the journal": Implies(
            s.journalled != 0, s.journal(s.journalled)
        ),
        "an effect is in the journal until it is answered": ForAll(
            k, Implies(s.took_effect(k), And(s.runs(k) != 0, Or(s.answered(k), s.journal(k))))
        ),
        "a journalled call is in the buffer until it is answered": Implies(
            s.journalled != 0,
            Or(s.queued(s.journalled), s.answered(s.journalled)),
        ),
        "a hidden outcome is of a real run before a crash": ForAll(
            k, Implies(s.hidden(k), And(s.runs(k) != 0, k <= s.old_calls))
        ),
    }


def _candidates(s: System) -> Clauses:
    record, irreversible = s.record_of(c), s.has(c, the(Effect.IRREVERSIBLE))
    whole = And(s.done(c), x.complete(record))
    return {
        "a candidate has used up its identifier": ForAll(
            c,
            Implies(
                Or(s.live(c), s.spent(c)),
                And(c > 0, c <= larger(s.last_candidate, s.old_candidates)),
            ),
        ),
        "a spent candidate is not live": ForAll(c, Not(And(s.spent(c), s.live(c)))),
        "a launched candidate ran its own action": ForAll(
            c,
            Implies(
                Or(s.running(c), s.done(c)),
                And(s.live(c), s.running(c) != s.done(c), s.ran(c) == s.executes(c)),
            ),
        ),
        "effects only grow": ForAll(
            [c, e], Implies(And(s.live(c), x.declares(s.executes(c), e)), s.has(c, e))
        ),
        "no barrier runs": ForAll(
            c,
            Implies(
                s.running(c),
                And(
                    Not(x.declares(s.executes(c), the(Effect.IRREVERSIBLE))),
                    Implies(s.resting, Not(irreversible)),
                ),
            ),
        ),
        "a complete record has every read": ForAll(
            [c, d],
            Implies(And(whole, Not(s.has(c, the(Effect.OPAQUE))), s.saw(c, d)), x.reads(record, d)),
        ),
        "a complete record has every write": ForAll(
            [c, r],
            Implies(And(whole, s.wrote(c, r)), Or(x.writes(record, r), x.stranded(record, r))),
        ),
        "a record starts before the run's clock reads": ForAll(
            [c, t],
            Implies(
                And(s.done(c), s.clocked(c, t)),
                And(s.has(c, the(Effect.TIMED)), x.started(record) <= t),
            ),
        ),
    }


def _versions(s: System) -> Clauses:
    """The heart of it: a version that is past or present at the commit point, and is current
    at some later time, was current at the commit point."""
    resource, own = x.resource_of(d), x.source_of(d) == 0
    validating = s.validating != 0
    return {
        "a retired version is not current": ForAll(
            r, Implies(x.versioned(r), Not(s.retired(r, s.current(r))))
        ),
        "a read has a true version, or is marked": ForAll(
            [c, d], Implies(s.saw(c, d), Or(x.versioned(resource), x.by_value(d)))
        ),
        "a version that was read is current or retired": ForAll(
            [c, d],
            Implies(
                And(s.saw(c, d), own),
                Or(s.current(resource) == x.version_of(d), s.retired(resource, x.version_of(d))),
            ),
        ),
        "an installed version holds the buffered write, and is current or retired": ForAll(
            [c, r, v],
            Implies(
                s.installed(c, r, v),
                And(
                    s.published(c, r),
                    Implies(c != 0, x.content(r, v) == x.buffered(c, r)),
                    Or(s.current(r) == v, s.retired(r, v)),
                ),
            ),
        ),
        "a binding is to an installed version": ForAll(
            [c, r, v], Implies(s.bound(c, r, v), s.installed(c, r, v))
        ),
        "validation is of a finished candidate, for the head": Implies(
            validating, And(s.done(s.validating), s.begun != 0, s.snapshot_for == s.begun)
        ),
        "the present is after the commit point": Implies(
            validating, ForAll(r, s.was(r, x.content(r, s.current(r))))
        ),
        "a version that was read is the snapshot's, or retired": ForAll(
            d,
            Implies(
                And(validating, s.saw(s.validating, d), own),
                Or(s.snapshot(resource) == x.version_of(d), s.retired(resource, x.version_of(d))),
            ),
        ),
        "a bound version is the snapshot's, or retired": ForAll(
            [c, r, v],
            Implies(
                And(validating, s.promoting == 0, s.installed(c, r, v)),
                Or(s.snapshot(r) == v, s.retired(r, v)),
            ),
        ),
        "a checked read returned what the commit point would have": ForAll(
            d,
            Implies(
                And(validating, s.checked(d), s.saw(s.validating, d)),
                And(
                    s.was(resource, x.value_of(d)),
                    Implies(
                        And(x.versioned(resource), Not(s.loose)),
                        x.content(resource, s.snapshot(resource)) == x.value_of(d),
                    ),
                ),
            ),
        ),
    }
