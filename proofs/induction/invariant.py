"""The invariant: it holds at the start, every rule keeps it, and it implies the claims."""

from z3 import And, ForAll, If, Implies, Not, Or

from inorder_core._machine.state import Chooser, Effect
from proofs.induction import vocabulary as x
from proofs.induction.vocabulary import (
    Clauses,
    System,
    Term,
    c,
    d,
    e,
    j,
    k,
    larger,
    none,
    r,
    some,
    t,
    the,
    v,
)


def invariant(s: System) -> Clauses:
    parts = (_calls, _head, _writes, _journal, _real_runs, _candidates, _opaque, _versions)
    return {name: clause for part in parts for name, clause in part(s).items()}


def _first(s: System, call: Term) -> Term:
    return And(s.queued(call), ForAll(k, Implies(s.queued(k), call <= k)))


def _recovered(s: System, call: Term) -> Term:
    """Its recovery is under way, or was given up after an error and is about to be answered."""
    return And(s.promoted == 0, Or(s.promoting == call, s.sealed == call))


def _calls(s: System) -> Clauses:
    new = k > s.old_calls
    unwanted = Or(s.refused(k), s.cancelled(k))
    known = Or(s.queued(k), s.authorised(k), unwanted, s.answered(k), s.runs(k) != 0, s.planned(k))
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
        "a denied call was refused, and never authorised": ForAll(
            k,
            Implies(
                s.denied(k), And(s.refused(k), Not(s.authorised(k)), Not(s.held(k)), s.queued(k))
            ),
        ),
        "a withdrawn call was cancelled": ForAll(k, Implies(s.withdrawn(k), s.cancelled(k))),
        "an older call has no chooser in the buffer": ForAll(
            k, Implies(Not(And(s.queued(k), new)), s.chooser_of(k) == the(Chooser.AGENT))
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
                s.sealed == 0,
                s.heard == 0,
                s.since == s.reached(begun),
                Or(promoting == 0, promoting == begun),
            ),
        ),
        "a call that is promoted or recovered is first": Implies(
            promoting != 0,
            And(
                _first(s, promoting),
                s.real == 0,
                s.sealed == 0,
                s.heard == 0,
                s.journalled == promoting,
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
                Not(s.broken(promoted)),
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
                    s.planned(k),
                    s.journal(k),
                    Not(s.refused(k)),
                    s.runs(k) == 0,
                    Implies(s.queued(k), promoting == k),
                ),
            ),
        ),
        "a call that was promoted had the word": ForAll(
            k, Implies(s.planned(k), And(s.authorised(k), s.chosen_by(k) != the(Chooser.DRAFTER)))
        ),
        "a call whose promotion failed is first, and journalled as a real run": Implies(
            s.sealed != 0,
            And(
                _first(s, s.sealed),
                s.planned(s.sealed),
                s.troubled(s.sealed),
                Not(s.hidden(s.sealed)),
                s.journalled == s.sealed,
                Or(s.real == 0, s.real == s.sealed),
            ),
        ),
        "an error is the head's": Implies(s.erred, And(promoting != 0, s.troubled(promoting))),
    }


def _gone(s: System, call: Term) -> Term:
    """The version that the call's write of `r` was to replace is no longer there."""
    return s.retired(r, s.before(call, r))


def _writes(s: System) -> Clauses:
    """What the controller and the driver believe of the head's writes is so."""
    promoting, promoted = s.promoting, s.promoted
    head = If(promoting != 0, promoting, s.sealed)
    under_way = And(promoting != 0, Not(s.in_doubt))
    return {
        "a candidate's writes and observation are the journalled ones": Implies(
            promoted != 0,
            And(
                s.says(promoting, x.observed(s.record_of(promoted))),
                ForAll(
                    r,
                    And(
                        s.intended(promoting, r) == s.wrote(promoted, r),
                        s.value_for(promoting, r) == x.buffered(promoted, r),
                        s.landed(promoting, r) == s.made(r),
                        s.published(promoted, r) == s.made(r),
                    ),
                ),
            ),
        ),
        "only an unanswered promotion has writes to make": ForAll(
            r,
            Implies(
                Or(s.pending(r), s.ordered(r)),
                And(under_way, s.intended(promoting, r), Or(s.blocked, Not(s.answered(promoting)))),
            ),
        ),
        "a write that the driver has yet to make has not landed": ForAll(
            r,
            Implies(
                Or(s.ordered(r), And(s.untold, s.pending(r))),
                And(Not(s.landed(promoting, r)), Implies(s.ordered(r), s.may_land)),
            ),
        ),
        "the driver is told once": Implies(s.untold, And(under_way, Not(s.may_land))),
        "it is told only of an unanswered call": Implies(
            s.may_land, ForAll(r, Implies(s.ordered(r), Not(s.answered(promoting))))
        ),
        "what counts as written was made, and has landed": ForAll(
            r,
            And(
                Implies(s.written(r), s.made(r)),
                Implies(s.made(r), And(s.may_land, s.landed(promoting, r))),
            ),
        ),
        "a write has landed, or is owed": ForAll(
            r,
            Implies(
                And(Or(under_way, s.sealed != 0), s.intended(head, r)),
                Or(s.landed(head, r), s.owed(r)),
            ),
        ),
        "a write that will not be tried cannot be redone either": ForAll(
            r,
            Implies(
                And(under_way, s.intended(promoting, r)), Or(s.pending(r), _gone(s, promoting))
            ),
        ),
        "a pristine recovery has landed only what it made itself": Implies(
            s.pristine,
            And(
                head != 0,
                promoted == 0,
                head <= s.old_calls,
                s.runs(head) == 0,
                x.atomically(head),
                none(s.written(r)),
                Implies(
                    promoting != 0, And(under_way, ForAll(r, Implies(s.landed(head, r), s.made(r))))
                ),
            ),
        ),
        "a clean head has landed nothing, and is not about to": Implies(
            s.clean, And(head != 0, none(s.landed(head, r)), Or(s.stalled, Not(s.may_land)))
        ),
        "a blocked recovery would be blocked again": Implies(
            s.blocked, And(under_way, _blocked(s, promoting))
        ),
        "a call in the buffer has landed writes only as the head that is promoted": ForAll(
            [k, r], Implies(And(s.landed(k, r), s.queued(k)), head == k)
        ),
        "a live candidate has landed writes only as that head's": ForAll(
            [c, r], Implies(And(s.published(c, r), s.live(c)), Or(promoted == c, s.broken(c)))
        ),
        "a candidate that has landed writes has used up its identifier": ForAll(
            [c, r], Implies(s.published(c, r), c <= larger(s.last_candidate, s.old_candidates))
        ),
    }


def _blocked(s: System, call: Term) -> Term:
    return And(x.atomically(call), some(And(s.intended(call, r), _gone(s, call))))


def _journal(s: System) -> Clauses:
    """What makes a recovery safe, however often it is interrupted."""
    return {
        "a write that landed was intended, and the version that it replaced has gone": ForAll(
            [k, r], Implies(s.landed(k, r), And(s.planned(k), s.intended(k, r), _gone(s, k)))
        ),
        "a journalled version is one that its target has had": ForAll(
            [k, r],
            Implies(
                s.intended(k, r),
                And(x.versioned(r), Or(s.before(k, r) == s.current(r), _gone(s, k))),
            ),
        ),
        "an answered call leaves nothing to redo": ForAll(
            k,
            Implies(
                And(s.redoable(k), s.answered(k)),
                Or(ForAll(r, Implies(s.intended(k, r), _gone(s, k))), _blocked(s, k)),
            ),
        ),
        "no call overtakes a promotion": ForAll(
            [k, j],
            Implies(
                And(s.redoable(k), Not(s.answered(k)), k < j),
                And(
                    Not(Or(s.answered(j), s.journal(j), s.planned(j), s.runs(j) != 0)),
                    Implies(s.queued(j), s.queued(k)),
                ),
            ),
        ),
        "a call that has acted had its turn": ForAll(
            [k, j],
            Implies(
                And(s.queued(k), k > s.old_calls, k < j),
                Not(Or(s.answered(j), s.journal(j), s.planned(j), s.runs(j) != 0)),
            ),
        ),
        "only an issued call is journalled": ForAll(k, Implies(s.journal(k), s.issued(k))),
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
        "a run that has ended gave what was heard": Implies(
            s.heard != 0,
            And(
                _first(s, s.heard),
                s.heard > s.old_calls,
                s.real == 0,
                s.runs(s.heard) == 1,
                ForAll(x.o, Implies(s.heard_token(x.o), s.says(s.heard, x.o))),
            ),
        ),
        "a new call in the buffer has run only as the head": ForAll(
            k,
            Implies(
                And(s.runs(k) != 0, s.queued(k), k > s.old_calls),
                Or(real == k, s.heard == k, s.sealed == k),
            ),
        ),
        "a run that may change things is journalled, and has the word": Implies(
            s.may_change,
            And(
                real != 0,
                s.journalled == real,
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
        "a record has only writes that were made": ForAll(
            [c, r], Implies(And(s.done(c), x.writes(record, r)), s.wrote(c, r))
        ),
        "a candidate has read only once it was launched": ForAll(
            [c, d],
            Implies(
                s.saw(c, d),
                And(
                    c <= larger(s.last_candidate, s.old_candidates),
                    Implies(
                        s.live(c),
                        And(Or(s.running(c), s.done(c)), Or(x.source_of(d) == 0, s.stacked(c))),
                    ),
                ),
            ),
        ),
        "a record starts before the run's clock reads": ForAll(
            [c, t],
            Implies(
                And(s.done(c), s.clocked(c, t)),
                And(s.has(c, the(Effect.TIMED)), x.started(record) <= t),
            ),
        ),
    }


def _opaque(s: System) -> Clauses:
    """No call changes anything under an opaque read, except the one whose read it is."""
    owner, resource = s.owner(c), x.resource_of(d)
    begun = And(Or(s.running(c), s.done(c)), x.is_opaque(s.executes(c)))
    return {
        "an opaque read is of an issued call, and only that call may be changing things": ForAll(
            c,
            Implies(
                begun,
                And(
                    s.issued(owner), Not(s.stacked(c)), Or(s.journalled == 0, s.journalled == owner)
                ),
            ),
        ),
        "what it read has changed only by an outsider, or by that call": ForAll(
            [c, d],
            Implies(
                And(begun, s.saw(c, d)),
                Or(
                    s.current(resource) == x.version_of(d),
                    s.meddled(owner, resource),
                    s.landed(owner, resource),
                    s.runs(owner) != 0,
                ),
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
