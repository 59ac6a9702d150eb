"""What outsiders, running tools and the driver may do, at any moment. All of it is premise."""

from z3 import And, Implies, IntVal, Not, Or

from inorder_core._machine.state import Chooser
from proofs.induction import vocabulary as x
from proofs.induction.controller import WITHIN_A_STEP
from proofs.induction.vocabulary import (
    NO,
    NOBODY,
    YES,
    Clauses,
    Rule,
    add,
    candidate,
    drop,
    empty,
    larger,
    put,
    read,
    resource,
    s,
    the,
    version,
)

FRESH_CONTROLLER: Clauses = {
    **dict.fromkeys(("last_call", "last_candidate", "begun", "since", "validating"), NOBODY),
    **dict.fromkeys(("promoting", "promoted", "real", "journalled", "sealed", "heard"), NOBODY),
    **dict.fromkeys(("asking", "stopped", "loose", "in_doubt", "may_land", "may_change"), NO),
    **dict.fromkeys(("queued", "held", "approved", "live", "running", "done", "has"), empty),
    **dict.fromkeys(("denied", "withdrawn", "broken", "bound", "checked", "heard_token"), empty),
    **dict.fromkeys(("written", "owed", "pending", "ordered", "made"), empty),
    **WITHIN_A_STEP,
    "pristine": NO,
    "owner": lambda _: NOBODY,
    "resting": YES,
    "action_of": lambda _: x.no_action,
    "chooser_of": lambda _: the(Chooser.AGENT),
    "executes": lambda _: x.no_action,
    "record_of": lambda _: x.no_record,
}

# The modes and the resources' first versions are arbitrary.
START: Clauses = {
    **FRESH_CONTROLLER,
    **dict.fromkeys(("retired", "journal", "redoable", "issued", "authorised", "refused"), empty),
    **dict.fromkeys(("took_effect", "hidden", "answered", "saw", "wrote", "clocked"), empty),
    **dict.fromkeys(("cancelled", "installed", "published", "spent"), empty),
    **dict.fromkeys(("planned", "intended", "landed", "troubled", "says", "meddled"), empty),
    **dict.fromkeys(("old_calls", "old_candidates"), NOBODY),
    "runs": lambda _: IntVal(0),
}

_NEVER_REPEATS: Clauses = {
    "a version never repeats": Implies(
        x.versioned(resource),
        And(version != s.current(resource), Not(s.retired(resource, version))),
    )
}

_CHANGE: Clauses = {
    "current": put(s.current, resource, version),
    "retired": add(s.retired, resource, s.current(resource)),
    "was": add(s.was, resource, x.content(resource, version)),
}

_RUNNING: Clauses = {"only a running candidate acts": s.running(candidate)}

OUTSIDER = Rule(
    "An outsider writes",
    premises=_NEVER_REPEATS,
    updates={
        **_CHANGE,
        "meddled": lambda k, r: Or(s.meddled(k, r), And(s.issued(k), r == resource)),
    },
)

LOOK = Rule(
    "A candidate reads",
    premises={
        **_RUNNING,
        "the version comes with the value": Implies(
            x.source_of(read) == 0, x.version_of(read) == s.current(x.resource_of(read))
        ),
        "only a child reads from a parent": Or(x.source_of(read) == 0, s.stacked(candidate)),
        "a read with no true version is marked": Or(
            x.versioned(x.resource_of(read)), x.by_value(read)
        ),
    },
    updates={"saw": add(s.saw, candidate, read)},
)

BUFFER = Rule(
    "A candidate writes in its sandbox",
    premises=_RUNNING,
    updates={"wrote": add(s.wrote, candidate, resource)},
)

CLOCK = Rule(
    "A candidate reads the clock",
    premises=_RUNNING,
    updates={"clocked": add(s.clocked, candidate, x.now)},
)

REACH = Rule(
    "A candidate has an effect",
    premises={
        **_RUNNING,
        "an effect is declared, or escalated and let pass": Or(
            x.declares(s.executes(candidate), x.effect), And(s.has(candidate, x.effect), s.resting)
        ),
    },
)

LAND = Rule(
    "A buffered write lands",
    premises={
        **_NEVER_REPEATS,
        "the driver promotes only when told to": And(s.may_land, s.ordered(resource)),
        "after a clash or an error it waits for the controller": Not(s.stalled),
        "the journalled value is what lands": x.content(resource, version)
        == s.value_for(s.promoting, resource),
    },
    updates={
        **_CHANGE,
        "ordered": drop(s.ordered, resource),
        "made": add(s.made, resource),
        "landed": add(s.landed, s.promoting, resource),
        "installed": add(s.installed, s.landing, resource, version),
        "published": add(s.published, s.landing, resource),
    },
)

TAKE_EFFECT = Rule(
    "A real run has an effect",
    premises={"a change is declared, or intended and let pass": s.may_change},
    updates={"took_effect": add(s.took_effect, s.real)},
)

WRITE = Rule(
    "A real run writes",
    premises={**_NEVER_REPEATS, **TAKE_EFFECT.premises},
    updates={**_CHANGE, **TAKE_EFFECT.updates},
)

CRASH = Rule(
    "The process crashes",
    updates={
        **FRESH_CONTROLLER,
        "old_calls": larger(s.old_calls, s.last_call),
        "old_candidates": larger(s.old_candidates, s.last_candidate),
        "hidden": lambda k: Or(s.hidden(k), And(s.runs(k) > 0, Not(s.answered(k)))),
    },
)

RULES = (OUTSIDER, LOOK, BUFFER, CLOCK, REACH, LAND, TAKE_EFFECT, WRITE, CRASH)
