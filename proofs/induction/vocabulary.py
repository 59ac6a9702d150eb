"""The sorts, the fixed functions and the variables. Only the enums have a bounded size."""

# ruff: noqa: RUF009 (the defaults are z3 symbols, which never change)

from collections.abc import Callable
from enum import StrEnum
from typing import Any, TypeAlias

import z3
from attrs import field, frozen

from inorder_core._machine.commands import Caveat, Outcome
from inorder_core._machine.state import Chooser, Effect

Term: TypeAlias = Any  # A z3 expression, or a function from expressions to one.
Clauses: TypeAlias = dict[str, Term]

_MEMBERS: dict[tuple[type, str], Term] = {}


def _enum(enum: type[StrEnum]) -> Term:
    sort, members = z3.EnumSort(enum.__name__, [f"{enum.__name__}_{m.name}" for m in enum])
    _MEMBERS.update({(enum, m.name): term for m, term in zip(enum, members, strict=True)})
    return sort


def the(member: StrEnum) -> Term:
    return _MEMBERS[type(member), member.name]


BOOL = z3.BoolSort()
CALL = CANDIDATE = TIME = z3.IntSort()  # As in the core, 0 is no call and no candidate.
ACTION, RECORD, READ, RESOURCE, VERSION, VALUE, OBSERVATION = map(
    z3.DeclareSort, ["Action", "Record", "Read", "Resource", "Version", "Value", "Observation"]
)
EFFECT, CHOOSER, OUTCOME, CAVEAT = map(_enum, [Effect, Chooser, Outcome, Caveat])

# The fields of actions, records and reads.
no_action = z3.Const("no_action", ACTION)
declares = z3.Function("declares", ACTION, EFFECT, BOOL)
lease = z3.Function("lease", ACTION, TIME)
needs_something = z3.Function("needs_something", ACTION, BOOL)
no_record = z3.Const("no_record", RECORD)
observed = z3.Function("observed", RECORD, OBSERVATION)
reads = z3.Function("reads", RECORD, READ, BOOL)
writes = z3.Function("writes", RECORD, RESOURCE, BOOL)
stranded = z3.Function("stranded", RECORD, RESOURCE, BOOL)
complete = z3.Function("complete", RECORD, BOOL)
ended = z3.Function("ended", RECORD, BOOL)
intact = z3.Function("intact", RECORD, BOOL)
failed = z3.Function("failed", RECORD, BOOL)
started = z3.Function("started", RECORD, TIME)
resource_of = z3.Function("resource_of", READ, RESOURCE)
version_of = z3.Function("version_of", READ, VERSION)
source_of = z3.Function("source_of", READ, CANDIDATE)
by_value = z3.Function("by_value", READ, BOOL)

# Facts about the world, which the controller never sees.
versioned = z3.Function("versioned", RESOURCE, BOOL)  # Its versions never repeat.
content = z3.Function("content", RESOURCE, VERSION, VALUE)
buffered = z3.Function("buffered", CANDIDATE, RESOURCE, VALUE)  # A finished candidate's write.

atomically = z3.Function("atomically", CALL, BOOL)  # Its store makes all of its writes, or none.

# Quantifiers bind these: a call, a candidate, a time, a read (a dependency), and so on.
j, k, c, t = z3.Ints("j k c t")
d, r, v = z3.Const("d", READ), z3.Const("r", RESOURCE), z3.Const("v", VERSION)
o = z3.Const("o", OBSERVATION)
e, who = z3.Const("e", EFFECT), z3.Const("who", CHOOSER)

# The arguments of rules.
call, candidate, now = z3.Ints("call candidate now")
on_hold, promotion, loosely = z3.Bools("on_hold promotion loosely")
on_parent, atomic, doubtful = z3.Bools("on_parent atomic doubtful")
action = z3.Const("action", ACTION)
chooser = z3.Const("chooser", CHOOSER)
effect = z3.Const("effect", EFFECT)
record = z3.Const("record", RECORD)
read = z3.Const("read", READ)
resource = z3.Const("resource", RESOURCE)
version = z3.Const("version", VERSION)
outcome = z3.Const("outcome", OUTCOME)
observation = z3.Const("observation", OBSERVATION)
caveats = z3.Function("caveats", CAVEAT, BOOL)
named = z3.Function("named", RESOURCE, BOOL)  # The writes, targets or conflicts that it lists.
before_of = z3.Function("before_of", RESOURCE, VERSION)
now_of = z3.Function("now_of", RESOURCE, VERSION)
kept_calls = z3.Function("kept_calls", CALL, BOOL)
kept_bindings = z3.Function("kept_bindings", CANDIDATE, RESOURCE, VERSION, BOOL)

ARGUMENTS = (
    *(call, candidate, now, on_hold, promotion, loosely, action, chooser, effect, record, read),
    *(resource, version, outcome, observation, caveats, kept_calls, kept_bindings),
    *(on_parent, atomic, doubtful, named, before_of, now_of),
)

SIGNATURES: dict[str, tuple[Term, ...]] = {}


def _variable(name: str, *sorts: Term) -> Term:
    SIGNATURES[name] = sorts
    return z3.Function(name, *sorts) if len(sorts) > 1 else z3.Const(name, *sorts)


@frozen(eq=False)
class Controller:
    """As much of the core's state as safety rests on."""

    mode: Term = _variable("mode", CHOOSER, BOOL)
    last_call: Term = _variable("last_call", CALL)
    last_candidate: Term = _variable("last_candidate", CANDIDATE)
    resting: Term = _variable("resting", BOOL)  # Every command of the last step has been given.

    queued: Term = _variable("queued", CALL, BOOL)  # It is in the reorder buffer.
    held: Term = _variable("held", CALL, BOOL)
    approved: Term = _variable("approved", CALL, BOOL)
    denied: Term = _variable("denied", CALL, BOOL)
    withdrawn: Term = _variable("withdrawn", CALL, BOOL)  # Cancelled, and no drafter's.
    action_of: Term = _variable("action_of", CALL, ACTION)
    chooser_of: Term = _variable("chooser_of", CALL, CHOOSER)

    live: Term = _variable("live", CANDIDATE, BOOL)
    running: Term = _variable("running", CANDIDATE, BOOL)
    done: Term = _variable("done", CANDIDATE, BOOL)
    executes: Term = _variable("executes", CANDIDATE, ACTION)
    owner: Term = _variable("owner", CANDIDATE, CALL)  # The only call that may take it.
    has: Term = _variable("has", CANDIDATE, EFFECT, BOOL)
    record_of: Term = _variable("record_of", CANDIDATE, RECORD)
    bound: Term = _variable("bound", CANDIDATE, RESOURCE, VERSION, BOOL)  # By the source.
    broken: Term = _variable("broken", CANDIDATE, BOOL)  # Its promotion has failed half way.

    begun: Term = _variable("begun", CALL)  # The head, while it may still take a candidate.
    since: Term = _variable("since", TIME)
    validating: Term = _variable("validating", CANDIDATE)
    checked: Term = _variable("checked", READ, BOOL)
    loose: Term = _variable("loose", BOOL)  # Some probe compared a value in place of a version.
    promoting: Term = _variable("promoting", CALL)
    promoted: Term = _variable("promoted", CANDIDATE)  # 0 during a recovery.
    written: Term = _variable("written", RESOURCE, BOOL)  # Known to have landed.
    owed: Term = _variable("owed", RESOURCE, BOOL)  # Not known to have landed.
    pending: Term = _variable("pending", RESOURCE, BOOL)  # Owed, and still to be tried.
    pristine: Term = _variable("pristine", BOOL)  # An atomic recovery that found nothing landed.
    sealed: Term = _variable("sealed", CALL)  # The head, once its promotion has failed.
    real: Term = _variable("real", CALL)  # The head, while it runs for real.
    asking: Term = _variable("asking", BOOL)  # The real run waits to change something.
    stopped: Term = _variable("stopped", BOOL)
    journalled: Term = _variable("journalled", CALL)
    in_doubt: Term = _variable("in_doubt", BOOL)  # The head is a real run that a crash cut off.

    # These last only until the end of a step.
    untold: Term = _variable("untold", BOOL)  # The driver has yet to be told to promote.
    stalled: Term = _variable("stalled", BOOL)  # A write has clashed or failed.
    erred: Term = _variable("erred", BOOL)  # It has failed.
    clean: Term = _variable("clean", BOOL)  # It is certain that no write of the head has landed.
    blocked: Term = _variable("blocked", BOOL)  # A target of an atomic recovery has changed.
    heard: Term = _variable("heard", CALL)  # The head, once its real run has ended.
    heard_token: Term = _variable("heard_token", OBSERVATION, BOOL)


@frozen(eq=False)
class System(Controller):
    """The controller, the world, and what has truly happened. The additions outlast a crash."""

    current: Term = _variable("current", RESOURCE, VERSION)
    retired: Term = _variable("retired", RESOURCE, VERSION, BOOL)
    journal: Term = _variable("journal", CALL, BOOL)
    redoable: Term = _variable("redoable", CALL, BOOL)  # The journal holds its promotion.
    intended: Term = _variable("intended", CALL, RESOURCE, BOOL)  # That promotion's writes,
    value_for: Term = _variable("value_for", CALL, RESOURCE, VALUE)  # their values,
    before: Term = _variable("before", CALL, RESOURCE, VERSION)  # and the versions they replace.
    old_calls: Term = _variable("old_calls", CALL)  # The last identifiers before the last crash.
    old_candidates: Term = _variable("old_candidates", CANDIDATE)

    issued: Term = _variable("issued", CALL, BOOL)
    asked_for: Term = _variable("asked_for", CALL, ACTION)
    chosen_by: Term = _variable("chosen_by", CALL, CHOOSER)
    authorised: Term = _variable("authorised", CALL, BOOL)
    refused: Term = _variable("refused", CALL, BOOL)  # Denied, or cancelled before promotion.
    cancelled: Term = _variable("cancelled", CALL, BOOL)  # At any time.
    reached: Term = _variable("reached", CALL, TIME)
    runs: Term = _variable("runs", CALL, z3.IntSort())  # How often it was run for real.
    took_effect: Term = _variable("took_effect", CALL, BOOL)
    hidden: Term = _variable("hidden", CALL, BOOL)  # A crash came between its run and its answer.
    answered: Term = _variable("answered", CALL, BOOL)
    planned: Term = _variable("planned", CALL, BOOL)  # A promotion was begun for it.
    landed: Term = _variable("landed", CALL, RESOURCE, BOOL)  # By a promotion or a recovery.
    troubled: Term = _variable("troubled", CALL, BOOL)  # The store gave one of those an error.
    says: Term = _variable("says", CALL, OBSERVATION, BOOL)  # What its latest execution observed.
    meddled: Term = _variable("meddled", CALL, RESOURCE, BOOL)  # By an outsider, since its issue.

    ran: Term = _variable("ran", CANDIDATE, ACTION)
    stacked: Term = _variable("stacked", CANDIDATE, BOOL)  # It ran on the writes of others.
    saw: Term = _variable("saw", CANDIDATE, READ, BOOL)
    wrote: Term = _variable("wrote", CANDIDATE, RESOURCE, BOOL)  # In its sandbox.
    clocked: Term = _variable("clocked", CANDIDATE, TIME, BOOL)
    installed: Term = _variable("installed", CANDIDATE, RESOURCE, VERSION, BOOL)
    published: Term = _variable("published", CANDIDATE, RESOURCE, BOOL)
    spent: Term = _variable("spent", CANDIDATE, BOOL)  # Squashed, or reused once.

    snapshot: Term = _variable("snapshot", RESOURCE, VERSION)  # The world at the commit point.
    snapshot_for: Term = _variable("snapshot_for", CALL)
    was: Term = _variable("was", RESOURCE, VALUE, BOOL)  # At some time since the commit point.

    may_land: Term = _variable("may_land", BOOL)  # The driver was told to promote.
    ordered: Term = _variable("ordered", RESOURCE, BOOL)  # The writes that it has yet to make,
    made: Term = _variable("made", RESOURCE, BOOL)  # and those that it has made.
    landing: Term = _variable("landing", CANDIDATE)  # Whose writes it was told to make.
    may_change: Term = _variable("may_change", BOOL)  # The real run was let change things.


s = System()


@frozen(eq=False)
class Rule:
    """One kind of step. Variables that `updates` does not name keep their values."""

    name: str
    checks: Clauses = field(factory=dict)  # What the core makes sure of. `admission` tests these.
    premises: Clauses = field(factory=dict)  # What the driver and the world are trusted with.
    updates: Clauses = field(factory=dict)


def declaration(symbol: Term) -> Term:
    return symbol.decl() if z3.is_expr(symbol) else symbol


def put(function: Term, key: Term, value: Term) -> Callable[[Term], Term]:
    """The function that differs from the given one only at `key`."""
    return lambda x: z3.If(x == key, value, function(x))


def add(relation: Term, *row: Term) -> Callable[..., Term]:
    return lambda *xs: z3.Or(relation(*xs), z3.And(*(x == y for x, y in zip(xs, row, strict=True))))


def drop(relation: Term, key: Term) -> Callable[[Term], Term]:
    return lambda x: z3.And(x != key, relation(x))


def put_row(relation: Term, key: Term, row: Callable[[Term], Term]) -> Callable[..., Term]:
    return lambda x, y: z3.If(x == key, row(y), relation(x, y))


def some(holds: Term) -> Term:
    """It holds of some resource `r`."""
    return z3.Not(none(holds))


def none(holds: Term) -> Term:
    return z3.ForAll(r, z3.Not(holds))


def is_opaque(action: Term) -> Term:
    return declares(action, the(Effect.OPAQUE))


def empty(*_: Term) -> Term:
    return z3.BoolVal(False)


def larger(a: Term, b: Term) -> Term:
    return z3.If(a > b, a, b)


def may_have_passed(candidate: Term) -> Term:
    """Its run ended in an error, and had I/O of its own, which no version covers."""
    classes = (s.has(candidate, the(effect)) for effect in (Effect.EXTERNAL, Effect.OPAQUE))
    own_io = z3.Or(*classes, needs_something(s.executes(candidate)))
    return z3.And(failed(s.record_of(candidate)), own_io)


def value_of(read: Term) -> Term:
    """What a read truly returned."""
    own = content(resource_of(read), version_of(read))
    return z3.If(source_of(read) == 0, own, buffered(source_of(read), resource_of(read)))


NOBODY, YES, NO = z3.IntVal(0), z3.BoolVal(True), z3.BoolVal(False)
