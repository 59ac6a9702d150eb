"""The theorems. Each says what is true whenever a certain kind of step can happen.

They speak of what truly happened (what was asked for, seen, written and refused), where the checks
speak of what the controller has been told.
"""

from attrs import field, frozen
from z3 import And, ForAll, Implies, Not, Or

from inorder_core._machine.commands import Caveat, Outcome
from inorder_core._machine.state import Chooser, Effect
from proofs.induction import controller, world
from proofs.induction import vocabulary as x
from proofs.induction.vocabulary import Rule, Term, call, candidate, d, k, r, s, t, the, who


def _names(rules: tuple[Rule, ...]) -> tuple[str, ...]:
    return tuple(rule.name for rule in rules)


@frozen(eq=False)
class Claim:
    name: str
    steps: tuple[str, ...] = field(converter=_names)
    holds: Term = field()


def _has_its_turn(call: Term) -> Term:
    """It was issued, and every earlier call is answered or went with a crash."""
    earlier = And(s.issued(k), k < call)
    return And(s.issued(call), ForAll(k, Implies(earlier, Or(s.answered(k), k <= s.old_calls))))


def _at_head(call: Term) -> Term:
    return And(_has_its_turn(call), s.authorised(call))


def _every_read(holds: Term) -> Term:
    return ForAll(d, Implies(s.saw(candidate, d), holds))


def _owns_up(caveat: Caveat) -> Term:
    return x.caveats(the(caveat))


_RECORD = s.record_of(candidate)
_RESOURCE = x.resource_of(d)
_TRACED = Not(s.has(candidate, the(Effect.OPAQUE)))
_SINCE_COMMIT_POINT = And(s.snapshot_for == call, s.was(_RESOURCE, x.value_of(d)))
_AT_COMMIT_POINT = And(
    s.snapshot_for == call, x.content(_RESOURCE, s.snapshot(_RESOURCE)) == x.value_of(d)
)

NO_FALSE_ACCEPT = Claim(
    "no false accept",
    (controller.JOURNAL_PROMOTION, controller.REUSE),
    And(
        _at_head(call),
        Not(s.refused(call)),
        s.ran(candidate) == s.asked_for(call),
        x.ended(_RECORD),
        x.intact(_RECORD),
        Not(x.may_have_passed(candidate)),
        Not(s.has(candidate, the(Effect.IRREVERSIBLE))),
        Implies(_TRACED, _every_read(_SINCE_COMMIT_POINT)),
        Implies(_TRACED, _every_read(Or(x.by_value(d), s.loose, _AT_COMMIT_POINT))),
        ForAll(r, Implies(s.wrote(candidate, r), x.writes(_RECORD, r))),
        ForAll(
            t, Implies(s.clocked(candidate, t), s.reached(call) - t <= x.lease(s.asked_for(call)))
        ),
    ),
)

HONEST_ANSWER = Claim(
    "a reused answer is exact, or says how it is not",
    (controller.REUSE,),
    And(
        x.observation == x.observed(_RECORD),
        Or(_owns_up(Caveat.OVERLAP), _owns_up(Caveat.BY_VALUE), _every_read(_AT_COMMIT_POINT)),
        Or(
            _owns_up(Caveat.LEASE),
            ForAll(t, Implies(s.clocked(candidate, t), t >= s.reached(call))),
        ),
        Implies(
            x.outcome == the(Outcome.COMMITTED),
            ForAll(r, Implies(s.wrote(candidate, r), s.published(candidate, r))),
        ),
    ),
)

COMMIT_POINT = Claim("the commit point is at the head", (controller.PROBE,), _at_head(s.begun))

ANSWER_IN_ORDER = Claim(
    "answers come in the order of issue",
    (controller.END, controller.REUSE),
    _has_its_turn(call),
)

RUN_IN_ORDER = Claim(
    "a real run starts at the head",
    (controller.RUN, controller.RESUME),
    And(_at_head(call), Not(s.refused(call))),
)

USE_ONCE = Claim("use once", (controller.REUSE,), And(Not(s.spent(candidate)), s.runs(call) == 0))

NO_LEAK_BY_PROMOTION = Claim(
    "no leak by a promotion",
    (world.LAND,),
    And(
        _at_head(s.promoting),
        Not(s.refused(s.promoting)),
        s.redoable(s.promoting),  # Only a step that satisfies "no false accept" makes it so.
        s.chosen_by(s.promoting) != the(Chooser.DRAFTER),
        Implies(
            s.landing != 0,
            And(Not(s.spent(s.landing)), s.ran(s.landing) == s.asked_for(s.promoting)),
        ),
    ),
)

WRITE_ONCE = Claim(
    "each write lands at most once, and only if the call has not run",
    (world.LAND,),
    And(
        Not(s.landed(s.promoting, x.resource)),
        s.runs(s.promoting) == 0,
        Not(s.answered(s.promoting)),
    ),
)

NOTHING_INVENTED = Claim(
    "what lands is a write that the candidate made, with its value",
    (world.LAND,),
    And(
        s.intended(s.promoting, x.resource),
        Implies(
            s.landing != 0,
            And(
                s.wrote(s.landing, x.resource),
                x.content(x.resource, x.version) == x.buffered(s.landing, x.resource),
            ),
        ),
    ),
)

DISCARDED_NEVER_LANDS = Claim(
    "no write of a squashed candidate has landed, unless the store failed half way",
    (controller.SQUASH,),
    Or(s.broken(candidate), x.none(s.published(candidate, r))),
)

NO_SECOND_EXECUTION = Claim(
    "a call of which a write has landed is not executed afresh",
    (controller.RUN, controller.JOURNAL_PROMOTION),
    And(x.none(s.landed(call, r)), s.runs(call) == 0),
)

NO_LEAK_BY_CANDIDATE = Claim(
    "no leak by a candidate", (world.REACH,), x.effect != the(Effect.IRREVERSIBLE)
)

EFFECT_ONCE = Claim(
    "effect once",
    (world.TAKE_EFFECT, world.WRITE),
    And(
        _at_head(s.real),
        Not(s.answered(s.real)),
        # In the middle of a step, `Stop` may be on its way.
        Implies(s.resting, Not(Or(s.refused(s.real), s.cancelled(s.real)))),
        s.runs(s.real) == 1,
        s.journal(s.real),
    ),
)

CRASH_LEAVES_INTENT = Claim(
    "a crash leaves every unanswered effect in the journal",
    (world.CRASH,),
    ForAll(k, Implies(And(s.took_effect(k), Not(s.answered(k))), s.journal(k))),
)

UNKNOWN_IS_REPORTED = Claim(
    "an outcome that a crash hid is reported as unknown",
    (controller.END, controller.REUSE),
    Implies(s.hidden(call), x.outcome == the(Outcome.UNKNOWN)),
)

WORD_GIVEN = Claim(
    "no effect without the agent's or the reviewer's word",
    (world.TAKE_EFFECT, world.WRITE),
    Or(*(s.chosen_by(s.real) == the(chooser) for chooser in (Chooser.AGENT, Chooser.REVIEWER))),
)

MODES_OFF = Claim(
    "with the modes off, only the agent chooses",
    (controller.END, controller.REUSE, controller.RUN),
    Implies(ForAll(who, Not(s.mode(who))), s.chosen_by(call) == the(Chooser.AGENT)),
)

CLAIMS = tuple(claim for claim in list(globals().values()) if isinstance(claim, Claim))
