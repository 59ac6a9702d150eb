"""What a controller may do, as one rule for each event that matters and for each command.

A step of the core is its event, then its commands one by one, then `FORGET` and `REST`. The world
may move, or the process crash, between any two. The rules allow more than the core does: they say
nothing of which candidate is tried, or of when one is squashed.
"""

from z3 import And, ForAll, If, Implies, Not, Or

from inorder_core._machine.commands import Caveat, Outcome
from inorder_core._machine.state import Chooser, Effect
from proofs.induction import vocabulary as x
from proofs.induction.vocabulary import (
    NO,
    NOBODY,
    YES,
    Clauses,
    Rule,
    Term,
    add,
    c,
    call,
    candidate,
    d,
    drop,
    empty,
    is_opaque,
    k,
    none,
    put,
    put_row,
    r,
    resource,
    s,
    some,
    t,
    the,
)


def _rule(name: str, checks: Clauses, premises: Clauses | None = None, **updates: Term) -> Rule:
    return Rule(name, checks, premises or {}, {"resting": NO, **updates})


def may_write(action: Term) -> Term:
    return Or(*(x.declares(action, the(e)) for e in (Effect.BUFFERED, Effect.IRREVERSIBLE)))


def _has(effect: Effect) -> Term:
    return s.has(candidate, the(effect))


_FIRST = And(s.queued(call), ForAll(k, Implies(s.queued(k), call <= k)))
_RECORD = s.record_of(candidate)


def _ends(*outcomes: Outcome) -> Term:
    return Or(*(x.outcome == the(outcome) for outcome in outcomes))


def _stale(resource: Term) -> Term:
    """The version that the head's write was to replace has gone."""
    return s.retired(resource, s.before(s.promoting, resource))


_NO_OTHER_OPAQUE: Clauses = {
    "no other call's opaque read has begun": ForAll(
        c,
        Implies(And(Or(s.running(c), s.done(c)), is_opaque(s.executes(c))), s.owner(c) == call),
    )
}

# Calls

ISSUE = _rule(
    "Issue",
    {
        "the identifier is new": call > s.last_call,
        "the chooser's mode is on": Or(x.chooser == the(Chooser.AGENT), s.mode(x.chooser)),
    },
    {
        "a call is not issued again after a crash": call > s.old_calls,
        "recovery comes first": ForAll(k, Implies(s.redoable(k), Or(s.answered(k), s.queued(k)))),
    },
    last_call=call,
    queued=add(s.queued, call),
    held=put(s.held, call, x.on_hold),
    approved=put(s.approved, call, Not(x.on_hold)),
    action_of=put(s.action_of, call, x.action),
    chooser_of=put(s.chooser_of, call, x.chooser),
    issued=add(s.issued, call),
    asked_for=put(s.asked_for, call, x.action),
    chosen_by=put(s.chosen_by, call, x.chooser),
    authorised=put(s.authorised, call, Not(x.on_hold)),
)

APPROVE = _rule(
    "Approve",
    {"it is held": s.held(call)},
    held=put(s.held, call, NO),
    approved=add(s.approved, call),
    authorised=add(s.authorised, call),
)

DENY = _rule(
    "Deny",
    {"it is held": s.held(call)},
    held=put(s.held, call, NO),
    denied=add(s.denied, call),
    refused=add(s.refused, call),
)

_RECOVERING = And(s.promoting != 0, s.promoted == 0)

CANCEL = _rule(
    "Cancel",
    {"it is in the buffer": s.queued(call)},
    held=put(s.held, call, NO),
    approved=put(s.approved, call, NO),
    denied=drop(s.denied, call),
    withdrawn=put(
        s.withdrawn,
        call,
        And(s.chooser_of(call) != the(Chooser.DRAFTER), Not(And(_RECOVERING, s.promoting == call))),
    ),
    refused=put(s.refused, call, Or(s.promoting != call, s.refused(call))),
    cancelled=add(s.cancelled, call),
)

BEGIN = _rule(
    "Begin",
    {
        "it is first": _FIRST,
        "it is approved": s.approved(call),
        "the head is idle": And(s.begun == 0, s.real == 0, s.sealed == 0),
    },
    begun=call,
    since=x.now,
    reached=put(s.reached, call, x.now),
)

# Candidates

DRAFT = _rule(
    "Draft",
    {"the identifier is new": candidate > s.last_candidate},
    {"a candidate is not drafted again after a crash": candidate > s.old_candidates},
    last_candidate=candidate,
    live=add(s.live, candidate),
    executes=put(s.executes, candidate, x.action),
    owner=put(s.owner, candidate, call),
    has=lambda c, e: If(c == candidate, x.declares(x.action, e), s.has(c, e)),
)

_OPAQUE = is_opaque(s.executes(candidate))

LAUNCH = _rule(
    "Launch",
    {
        "it is waiting": And(s.live(candidate), Not(s.done(candidate))),
        "it is no barrier": Not(_has(Effect.IRREVERSIBLE)),
        "an opaque read is of an issued call": Implies(_OPAQUE, s.queued(s.owner(candidate))),
        "an opaque read has no parent": Implies(_OPAQUE, Not(x.on_parent)),
        "an opaque read waits while the head changes things": Implies(_OPAQUE, s.journalled == 0),
    },
    running=add(s.running, candidate),
    stacked=put(
        s.stacked, candidate, Or(x.on_parent, And(s.running(candidate), s.stacked(candidate)))
    ),
    ran=put(s.ran, candidate, s.executes(candidate)),
)

ESCALATE = _rule("Escalate", {}, has=add(s.has, candidate, x.effect))

FINISH = _rule(
    "Finish",
    {"it is running": s.running(candidate)},
    {
        "a complete record has every read": Implies(
            And(x.complete(x.record), Not(_has(Effect.OPAQUE))),
            ForAll(d, Implies(s.saw(candidate, d), x.reads(x.record, d))),
        ),
        "a complete record has every write": Implies(
            x.complete(x.record),
            ForAll(
                r,
                Implies(s.wrote(candidate, r), Or(x.writes(x.record, r), x.stranded(x.record, r))),
            ),
        ),
        "a record has no write that was not made": ForAll(
            r, Implies(x.writes(x.record, r), s.wrote(candidate, r))
        ),
        "a run that read the clock is timed, and had started by then": ForAll(
            t, Implies(s.clocked(candidate, t), And(_has(Effect.TIMED), x.started(x.record) <= t))
        ),
    },
    running=put(s.running, candidate, NO),
    done=add(s.done, candidate),
    record_of=put(s.record_of, candidate, x.record),
)

_USE_UP: Clauses = {
    "live": put(s.live, candidate, NO),
    "running": put(s.running, candidate, NO),
    "done": put(s.done, candidate, NO),
    "executes": put(s.executes, candidate, x.no_action),
    "owner": put(s.owner, candidate, NOBODY),
    "broken": drop(s.broken, candidate),
    "has": lambda c, e: And(c != candidate, s.has(c, e)),
    "record_of": put(s.record_of, candidate, x.no_record),
    "spent": add(s.spent, candidate),
}

SQUASH = _rule(
    "Squash",
    {"it is live": s.live(candidate), "it is not being promoted": s.promoted != candidate},
    **_USE_UP,
    validating=If(s.validating == candidate, NOBODY, s.validating),
    checked=lambda d: And(s.validating != candidate, s.checked(d)),
    loose=And(s.validating != candidate, s.loose),
)

# Reuse

PROBE = _rule(  # The commit point.
    "Probe",
    {"it has finished": s.done(candidate), "a call is at the head": s.begun != 0},
    validating=candidate,
    checked=empty,
    loose=NO,
    snapshot=s.current,
    snapshot_for=s.begun,
    was=lambda r, value: value == x.content(r, s.current(r)),
)

_PROBED = x.resource_of(x.read)

PASS_READ = _rule(  # One version in a `Probed` that the core does not answer with a squash.
    "Probed",
    {
        "validation is under way": And(s.validating != 0, s.promoting == 0),
        "dependency check": If(
            x.source_of(x.read) == 0,
            x.version == x.version_of(x.read),
            s.bound(x.source_of(x.read), x.resource_of(x.read), x.version),
        ),
    },
    {
        "a probe gives the current version, or says that only the value is": Or(
            x.version == s.current(_PROBED),
            And(x.loosely, x.content(_PROBED, x.version) == x.content(_PROBED, s.current(_PROBED))),
        )
    },
    checked=add(s.checked, x.read),
    loose=Or(s.loose, x.loosely),
)

_ACCEPTABLE: Clauses = {
    "the call is at the head": And(
        call != 0, s.begun == call, Or(s.approved(call), s.promoting == call)
    ),
    "it has finished": s.done(candidate),
    "action check": s.executes(candidate) == s.action_of(call),
    "an opaque read was declared, and is this call's": Implies(
        _has(Effect.OPAQUE), And(_OPAQUE, s.owner(candidate) == call)
    ),
    "dependency check of every read": ForAll(
        d, Implies(x.reads(_RECORD, d), And(s.validating == candidate, s.checked(d)))
    ),
    "dependency check of the clock": Implies(
        _has(Effect.TIMED), s.since - x.started(_RECORD) <= x.lease(s.executes(candidate))
    ),
    "record check of the trace": x.complete(_RECORD),
    "record check of the end": x.ended(_RECORD),
    "record check of the observation": x.intact(_RECORD),
    "record check of an error": Not(x.may_have_passed(candidate)),
    "effect check of the class": Not(_has(Effect.IRREVERSIBLE)),
    "effect check of the writes": ForAll(r, Not(x.stranded(_RECORD, r))),
}

JOURNAL_PROMOTION = _rule(
    "Journal of a promotion",
    {
        **_ACCEPTABLE,
        **_NO_OTHER_OPAQUE,
        "it has not been promoted before": Not(s.broken(candidate)),
        "nothing else is being promoted": s.promoting == 0,
        "an unreviewed drafter did not choose it": s.chooser_of(call) != the(Chooser.DRAFTER),
    },
    {
        "each target has true versions, and the journal holds one that it has had": ForAll(
            r,
            Implies(
                x.writes(_RECORD, r),
                And(
                    x.versioned(r),
                    Or(x.before_of(r) == s.current(r), s.retired(r, x.before_of(r))),
                ),
            ),
        )
    },
    promoting=call,
    promoted=candidate,
    journalled=call,
    untold=YES,
    owed=lambda r: x.writes(_RECORD, r),
    pending=lambda r: x.writes(_RECORD, r),
    journal=add(s.journal, call),
    redoable=add(s.redoable, call),
    planned=add(s.planned, call),
    intended=put_row(s.intended, call, lambda r: s.wrote(candidate, r)),
    value_for=put_row(s.value_for, call, lambda r: x.buffered(candidate, r)),
    before=put_row(s.before, call, x.before_of),
    says=put_row(s.says, call, lambda o: o == x.observed(_RECORD)),
)

PROMOTE = _rule(
    "Promote",
    {
        "a promotion is journalled, and has not begun": And(s.untold, Not(s.blocked)),
        "it is of this candidate": s.promoted == candidate,
        "each write is still to be made": ForAll(r, Implies(x.named(r), s.pending(r))),
    },
    untold=NO,
    clean=NO,
    may_land=YES,
    ordered=x.named,
    landing=candidate,
)

INSTALLED = _rule(  # One version in an `Installed`.
    "Installed",
    {},
    {
        "the write was made": s.made(resource),
        "the write itself installed the version": s.installed(s.promoted, resource, x.version),
    },
    bound=add(s.bound, s.promoted, resource, x.version),
    written=add(s.written, resource),
    owed=drop(s.owed, resource),
    pending=drop(s.pending, resource),
    pristine=NO,
)

_ALL_REPORTED = ForAll(r, Implies(s.made(r), s.written(r)))
_FIRST_WRITE = And(none(s.written(r)), Or(s.promoted != 0, s.pristine))

CLASH = _rule(
    "Clash",
    {"a promotion is under way": s.promoting != 0},
    {
        "every write that was made has been reported": _ALL_REPORTED,
        "the target has changed": Or(_FIRST_WRITE, _stale(resource)),
        "or one of an atomic recovery's has": Implies(
            s.pristine, some(And(s.intended(s.promoting, r), _stale(r)))
        ),
    },
    stalled=YES,
    clean=_FIRST_WRITE,
    blocked=Or(s.blocked, s.pristine),
    pending=lambda r: And(s.pending(r), Or(_FIRST_WRITE, r != resource)),
    ordered=lambda r: And(s.ordered(r), r != resource),
)

FAIL = _rule(
    "Failed",
    {"a promotion is under way": s.promoting != 0},
    {"a write that may have been made is in doubt": Or(x.doubtful, _ALL_REPORTED)},
    stalled=YES,
    erred=YES,
    clean=And(_FIRST_WRITE, Not(x.doubtful)),
    troubled=add(s.troubled, s.promoting),
)

WITHIN_A_STEP: Clauses = dict.fromkeys(("untold", "stalled", "erred", "clean", "blocked"), NO)

_NO_PROMOTION: Clauses = {
    **WITHIN_A_STEP,
    **dict.fromkeys(("validating", "promoting", "promoted"), NOBODY),
    **dict.fromkeys(("checked", "written", "owed", "pending", "ordered", "made"), empty),
    **dict.fromkeys(("may_land", "loose", "pristine"), NO),
}

_LEAVE: Clauses = {
    **_NO_PROMOTION,
    **{name: drop(getattr(s, name), call) for name in ("queued", "held", "approved")},
    **{name: drop(getattr(s, name), call) for name in ("denied", "withdrawn")},
    "action_of": put(s.action_of, call, x.no_action),
    "chooser_of": put(s.chooser_of, call, the(Chooser.AGENT)),
    **dict.fromkeys(("begun", "since", "sealed", "heard"), NOBODY),
    "heard_token": empty,
    "in_doubt": NO,
    "answered": add(s.answered, call),
}

_NAMES_THE_REST = ForAll(r, Implies(s.owed(r), x.named(r)))

REUSE = _rule(
    "Answer from a candidate",
    {
        **_ACCEPTABLE,
        "the observation is the record's": x.observation == x.observed(_RECORD),
        "its writes were promoted, and no other's": If(
            s.promoting == 0, none(x.writes(_RECORD, r)), s.promoted == candidate
        ),
        "each of them was tried": none(s.pending(r)),
        "a commit has landed every write, and a partial one names the rest": Or(
            And(_ends(Outcome.COMMITTED), none(s.owed(r))),
            And(_ends(Outcome.PARTIAL), s.promoting != 0, _NAMES_THE_REST),
        ),
        "a lease is owned up to": Implies(
            And(_has(Effect.TIMED), x.started(_RECORD) < s.since), x.caveats(the(Caveat.LEASE))
        ),
        "a comparison by value is owned up to": ForAll(
            d, Implies(And(x.reads(_RECORD, d), x.by_value(d)), x.caveats(the(Caveat.BY_VALUE)))
        ),
        "so is a probe that made one": Implies(s.loose, x.caveats(the(Caveat.BY_VALUE))),
        "an opaque read is owned up to": Implies(
            _has(Effect.OPAQUE), x.caveats(the(Caveat.OVERLAP))
        ),
    },
    **_USE_UP,
    **_LEAVE,
)

# Real runs

JOURNAL_RUN = _rule(
    "Journal of a real run",
    {"it is first": _FIRST, **_NO_OTHER_OPAQUE},
    journalled=call,
    journal=add(s.journal, call),
)

RUN = _rule(
    "Run",
    {
        "the call is at the head": And(s.begun == call, s.approved(call)),
        "nothing is being promoted": s.promoting == 0,
        "a declared change is journalled": Implies(
            may_write(s.action_of(call)), s.journalled == call
        ),
        "a macro did not choose it": s.chooser_of(call) != the(Chooser.MACRO),
        "an unreviewed drafter's call only reads": Implies(
            s.chooser_of(call) == the(Chooser.DRAFTER), Not(may_write(s.action_of(call)))
        ),
    },
    real=call,
    begun=NOBODY,
    since=NOBODY,
    validating=NOBODY,
    checked=empty,
    loose=NO,
    stopped=NO,
    runs=put(s.runs, call, s.runs(call) + 1),
    may_change=may_write(s.action_of(call)),
)

SEAL = _rule(  # The intent of a real run takes the place of the promotion's.
    "Journal after a failed write",
    {"a write of this call has failed": And(s.promoting == call, s.erred, Not(s.in_doubt))},
    {},
    **{
        name: new
        for name, new in _NO_PROMOTION.items()
        if name not in ("owed", "clean", "pristine")
    },
    sealed=call,
    begun=NOBODY,
    since=NOBODY,
    broken=lambda c: Or(s.broken(c), And(c != 0, c == s.promoted)),
    redoable=put(s.redoable, call, NO),
)

RESUME = _rule(
    "Resume",
    {
        "its promotion has failed, and it is still approved": And(
            s.sealed == call, s.approved(call), s.real == 0
        ),
        "a macro did not choose it": RUN.checks["a macro did not choose it"],
    },
    {},
    **{**RUN.updates, "may_change": YES, "clean": NO},
)

INTEND = _rule("Intend", {}, asking=YES)

STOP = _rule("Stop", {}, asking=NO, stopped=YES, may_change=NO)

_OVER: Clauses = {
    "real": NOBODY,
    "stopped": NO,
    "approved": drop(s.approved, s.real),
    "may_change": NO,
}

RAN = _rule(
    "Ran",
    {"a real run goes on": s.real != 0},
    {},
    **_OVER,
    heard=s.real,
    heard_token=lambda o: o == x.observation,
    says=put_row(s.says, s.real, lambda o: o == x.observation),
)

STRAY = _rule("Failed in a resumed run", {"it was resumed": s.sealed == s.real}, {}, **_OVER)

_UNBEGUN = And(s.promoting == 0, s.sealed == 0, s.heard == 0)

END = _rule(
    "Answer with no candidate",
    {
        "it is first": _FIRST,
        "no real run goes on": s.real == 0,
        "no candidate is being promoted": s.promoted == 0,
        "a recovery has tried each write that it may": Or(s.blocked, none(s.pending(r))),
        "a doubt is reported": Implies(s.in_doubt, _ends(Outcome.UNKNOWN)),
        "a commit is of a real run, with its observation": Implies(
            _ends(Outcome.COMMITTED), And(s.heard == call, s.heard_token(x.observation))
        ),
        "a denial was given": Implies(_ends(Outcome.DENIED), s.denied(call)),
        "a cancellation was asked for, or stops a drafter": Implies(
            _ends(Outcome.CANCELLED),
            Or(s.withdrawn(call), s.chooser_of(call) == the(Chooser.DRAFTER)),
        ),
        "a cancellation does not end a promotion": Implies(
            _ends(Outcome.CANCELLED), Or(s.heard == call, _UNBEGUN)
        ),
        "what is dropped has done nothing, and was not the agent's or met a crash": Implies(
            _ends(Outcome.DROPPED),
            Or(And(_UNBEGUN, s.chooser_of(call) != the(Chooser.AGENT)), And(s.pristine, s.clean)),
        ),
        "a recovered call has landed every write": Implies(
            _ends(Outcome.RECOVERED), And(s.promoting == call, none(s.owed(r)))
        ),
        "a partial one names the rest": Implies(_ends(Outcome.PARTIAL), _NAMES_THE_REST),
        "only a crash or an error leaves a call short": Implies(
            _ends(Outcome.PARTIAL, Outcome.UNKNOWN), Or(s.promoting == call, s.sealed == call)
        ),
    },
    **_LEAVE,
)

# The journal, and the end of a step

_WITHDRAWN = s.promoting == call  # The first write clashed or was refused.

CLEAR = _rule(
    "Clear",
    {
        "the call is answered, or its promotion withdrawn": And(
            s.journalled == call,
            Or(Not(s.queued(call)), And(_WITHDRAWN, s.promoted != 0)),
            call > 0,
        ),
        "a promotion is withdrawn only if nothing has landed": Implies(_WITHDRAWN, s.clean),
    },
    {},
    **_NO_PROMOTION,
    journalled=NOBODY,
    journal=put(s.journal, call, NO),
    redoable=put(s.redoable, call, NO),
)


def _target(r: Term, *, changed: bool) -> Term:
    differs = x.now_of(r) != x.before_of(r)
    return And(x.promotion, x.named(r), differs if changed else Not(differs))


_PRISTINE = And(x.atomic, some(_target(r, changed=False)))

RECOVER = _rule(
    "Recover",
    {
        "the buffer is empty": ForAll(k, Not(s.queued(k))),
        "it is not known": call > s.last_call,
        **_NO_OTHER_OPAQUE,
    },
    {
        "the journal holds the intent": And(s.journal(call), s.issued(call)),
        "the journal tells a promotion from a real run": x.promotion == s.redoable(call),
        "each target is a journalled write, with its versions then and now": ForAll(
            r,
            Implies(
                And(x.promotion, x.named(r)),
                And(
                    s.intended(call, r),
                    x.before_of(r) == s.before(call, r),
                    x.now_of(r) == s.current(r),
                ),
            ),
        ),
        "a journalled write that is no target has landed": ForAll(
            r, Implies(And(x.promotion, s.intended(call, r)), Or(x.named(r), s.landed(call, r)))
        ),
        "the journal says whether the store is atomic": Implies(
            x.promotion, x.atomic == x.atomically(call)
        ),
        "an atomic store made all of the writes, or none": Implies(
            And(x.promotion, x.atomic),
            Or(none(s.landed(call, r)), ForAll(r, Implies(s.intended(call, r), s.landed(call, r)))),
        ),
    },
    last_call=call,
    queued=add(s.queued, call),
    promoting=call,
    journalled=call,
    in_doubt=Not(x.promotion),
    untold=x.promotion,
    owed=lambda r: And(x.promotion, x.named(r)),
    pending=lambda r: _target(r, changed=False),
    pristine=_PRISTINE,
    clean=_PRISTINE,
    blocked=And(x.atomic, some(_target(r, changed=True))),
)

FORGET = _rule(  # The core drops steps that hung on a wrong answer, and bindings of no more use.
    "Forget",
    {},
    held=lambda k: And(s.held(k), x.kept_calls(k)),
    approved=lambda k: And(s.approved(k), x.kept_calls(k)),
    denied=lambda k: And(s.denied(k), x.kept_calls(k)),
    withdrawn=lambda k: And(s.withdrawn(k), x.kept_calls(k)),
    bound=lambda c, r, v: And(s.bound(c, r, v), x.kept_bindings(c, r, v)),
)

REST = _rule(
    "Rest",
    {
        "no barrier is left running": ForAll(
            c, Implies(s.running(c), Not(s.has(c, the(Effect.IRREVERSIBLE))))
        ),
        "a blocked recovery has ended": Not(s.blocked),
        "a cancelled run was stopped": Or(s.real == 0, s.approved(s.real), s.stopped),
        "a change goes ahead only in a run that was not stopped": Implies(
            s.asking, And(s.real != 0, Not(s.stopped))
        ),
        "a change goes ahead only once journalled": Implies(s.asking, s.journalled == s.real),
        "an unreviewed drafter's call changes nothing": Implies(
            s.asking, s.chooser_of(s.real) != the(Chooser.DRAFTER)
        ),
    },
    {},
    **WITHIN_A_STEP,
    resting=YES,
    asking=NO,
    may_change=Or(s.may_change, s.asking),
)

RULES = tuple(rule for rule in list(globals().values()) if isinstance(rule, Rule))
