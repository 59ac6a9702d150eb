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
    empty,
    k,
    put,
    r,
    s,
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

# Calls

ISSUE = _rule(
    "Issue",
    {
        "the identifier is new": call > s.last_call,
        "the chooser's mode is on": Or(x.chooser == the(Chooser.AGENT), s.mode(x.chooser)),
    },
    {"a call is not issued again after a crash": call > s.old_calls},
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
    "Deny", {"it is held": s.held(call)}, held=put(s.held, call, NO), refused=add(s.refused, call)
)

CANCEL = _rule(
    "Cancel",
    {"it is in the buffer": s.queued(call)},
    held=put(s.held, call, NO),
    approved=put(s.approved, call, NO),
    refused=put(s.refused, call, Or(s.promoting != call, s.refused(call))),
    cancelled=add(s.cancelled, call),
)

BEGIN = _rule(
    "Begin",
    {
        "it is first": _FIRST,
        "it is approved": s.approved(call),
        "the head is idle": And(s.begun == 0, s.real == 0),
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
    has=lambda c, e: If(c == candidate, x.declares(x.action, e), s.has(c, e)),
)

LAUNCH = _rule(
    "Launch",
    {
        "it is waiting": And(s.live(candidate), Not(s.done(candidate))),
        "it is no barrier": Not(_has(Effect.IRREVERSIBLE)),
    },
    running=add(s.running, candidate),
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
        "nothing else is being promoted": s.promoting == 0,
        "an unreviewed drafter did not choose it": s.chooser_of(call) != the(Chooser.DRAFTER),
    },
    promoting=call,
    promoted=candidate,
    journalled=call,
    journal=add(s.journal, call),
    redoable=add(s.redoable, call),
)

PROMOTE = _rule(
    "Promote",
    {
        "a promotion is journalled": And(s.promoting != 0, Not(s.in_doubt)),
        "it is of this candidate": s.promoted == candidate,
    },
    may_land=YES,
    landing=candidate,
)

INSTALLED = _rule(  # One version in an `Installed`.
    "Installed",
    {"a promotion is under way": s.promoting != 0},
    {"the write itself installed the version": s.installed(s.promoted, x.resource, x.version)},
    bound=add(s.bound, s.promoted, x.resource, x.version),
    written=add(s.written, x.resource),
)

_LEAVE: Clauses = {
    "queued": put(s.queued, call, NO),
    "held": put(s.held, call, NO),
    "approved": put(s.approved, call, NO),
    "action_of": put(s.action_of, call, x.no_action),
    "chooser_of": put(s.chooser_of, call, the(Chooser.AGENT)),
    **dict.fromkeys(("begun", "since", "validating", "promoting", "promoted"), NOBODY),
    **dict.fromkeys(("checked", "written"), empty),
    **dict.fromkeys(("in_doubt", "may_land", "loose"), NO),
    "answered": add(s.answered, call),
}

REUSE = _rule(
    "Answer from a candidate",
    {
        **_ACCEPTABLE,
        "the observation is the record's": x.observation == x.observed(_RECORD),
        "a commit has landed every write": Implies(
            x.outcome == the(Outcome.COMMITTED),
            ForAll(r, Implies(x.writes(_RECORD, r), And(s.promoted == candidate, s.written(r)))),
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
    {"it is in the buffer": s.queued(call)},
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
    {"it is being promoted or recovered": And(s.promoting == call, Not(s.in_doubt))},
    **dict.fromkeys(("promoting", "promoted", "validating"), NOBODY),
    **dict.fromkeys(("checked", "written"), empty),
    **dict.fromkeys(("may_land", "loose"), NO),
    redoable=put(s.redoable, call, NO),
)

_AS_FOR_ANY_RUN = (
    "the call is at the head",
    "nothing is being promoted",
    "a macro did not choose it",
)

RESUME = _rule(
    "Resume",
    {
        **{name: RUN.checks[name] for name in _AS_FOR_ANY_RUN},
        "it is journalled": s.journalled == call,
        "an unreviewed drafter did not choose it": s.chooser_of(call) != the(Chooser.DRAFTER),
    },
    {},
    **{**RUN.updates, "may_change": YES},
)

INTEND = _rule("Intend", {}, asking=YES)

STOP = _rule("Stop", {}, asking=NO, stopped=YES, may_change=NO)

RAN = _rule("Ran", {}, real=NOBODY, stopped=NO, approved=put(s.approved, s.real, NO), may_change=NO)

END = _rule(
    "Answer with no candidate",
    {
        "it is first": _FIRST,
        "no real run goes on": s.real == 0,
        "a doubt is reported": Implies(s.in_doubt, x.outcome == the(Outcome.UNKNOWN)),
    },
    **_LEAVE,
)

# The journal, and the end of a step

_WITHDRAWN = s.promoting == call  # The first write clashed.

CLEAR = _rule(
    "Clear",
    {
        "the call is answered, or its promotion withdrawn": And(
            s.journalled == call,
            Or(Not(s.queued(call)), And(_WITHDRAWN, s.promoted != 0)),
            call > 0,
        ),
        "no promotion goes on": Implies(s.promoting != 0, _WITHDRAWN),
    },
    journalled=NOBODY,
    promoting=NOBODY,
    promoted=NOBODY,
    written=empty,
    validating=NOBODY,
    checked=empty,
    loose=NO,
    journal=put(s.journal, call, NO),
    redoable=put(s.redoable, call, NO),
    may_land=NO,
)

RECOVER = _rule(
    "Recover",
    {"the buffer is empty": ForAll(k, Not(s.queued(k))), "it is not known": call > s.last_call},
    {
        "the journal holds the intent": And(s.journal(call), s.issued(call)),
        "the journal tells a promotion from a real run": x.promotion == s.redoable(call),
    },
    last_call=call,
    queued=add(s.queued, call),
    promoting=call,
    journalled=call,
    in_doubt=Not(x.promotion),
)

FORGET = _rule(  # The core drops steps that hung on a wrong answer, and bindings of no more use.
    "Forget",
    {},
    held=lambda k: And(s.held(k), x.kept_calls(k)),
    approved=lambda k: And(s.approved(k), x.kept_calls(k)),
    bound=lambda c, r, v: And(s.bound(c, r, v), x.kept_bindings(c, r, v)),
)

REST = _rule(
    "Rest",
    {
        "no barrier is left running": ForAll(
            c, Implies(s.running(c), Not(s.has(c, the(Effect.IRREVERSIBLE))))
        ),
        "a cancelled run was stopped": Or(s.real == 0, s.approved(s.real), s.stopped),
        "a change goes ahead only in a run that was not stopped": Implies(
            s.asking, And(s.real != 0, Not(s.stopped))
        ),
        "a change goes ahead only once journalled": Implies(s.asking, s.journalled == s.real),
        "an unreviewed drafter's call changes nothing": Implies(
            s.asking, s.chooser_of(s.real) != the(Chooser.DRAFTER)
        ),
    },
    resting=YES,
    asking=NO,
    may_change=Or(s.may_change, s.asking),
)

RULES = tuple(rule for rule in list(globals().values()) if isinstance(rule, Rule))
