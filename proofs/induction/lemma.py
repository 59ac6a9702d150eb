"""Validating reads one by one is as good as validating them at one instant.

There are any number of dependencies, and time is the real line. A dependency's version may be
another resource's, as an absence borrows its directory's.
"""

import z3
from attrs import frozen
from z3 import And, ForAll, Implies

from proofs.failure import Failure
from proofs.induction.solving import follows, satisfiable
from proofs.induction.vocabulary import READ, VALUE, VERSION, Clauses, Term, d

_TIME = z3.RealSort()
_version = z3.Function("version_at", READ, _TIME, VERSION)
_value = z3.Function("value_at", READ, _TIME, VALUE)
_a, _b, _c, _instant = z3.Reals("a b c instant")

# When each thing was done for a dependency: during the run, and then during validation.
_stamped, _read, _probed, _first_look, _compared, _second_look = (
    z3.Function(name, READ, _TIME)(d)
    for name in ("stamped", "was_read", "probed", "first_look", "compared", "second_look")
)

_VERSIONS: Clauses = {
    "a version never repeats": ForAll(
        [d, _a, _b, _c],
        Implies(
            And(_a <= _b, _b <= _c, _version(d, _a) == _version(d, _c)),
            _version(d, _b) == _version(d, _a),
        ),
    ),
    "a value changes only with its version": ForAll(
        [d, _a, _b], Implies(_version(d, _a) == _version(d, _b), _value(d, _a) == _value(d, _b))
    ),
}

_SNAPSHOT = ForAll(d, _value(d, _instant) == _value(d, _read))


@frozen(eq=False)
class Lemma:
    name: str
    premises: Clauses
    conclusion: Term = _SNAPSHOT


LEMMAS = (
    Lemma(
        "probing versions one by one gives a snapshot",
        {
            **_VERSIONS,
            "a version is taken before its value, or with it": ForAll(d, _stamped <= _read),
            "the run's reads precede the commit point": ForAll(d, _read <= _instant),
            "the probes follow it": ForAll(d, _instant <= _probed),
            "every probe finds the recorded version": ForAll(
                d, _version(d, _probed) == _version(d, _stamped)
            ),
        },
    ),
    # The looks must bracket one instant that all dependencies share. It is not enough for each
    # pair to bracket its own comparison.
    Lemma(
        "comparing values between two looks at a version gives a snapshot",
        {
            **_VERSIONS,
            "every first look precedes one instant": ForAll(d, _first_look <= _instant),
            "every second look follows it": ForAll(d, _instant <= _second_look),
            "each comparison is between its looks": ForAll(
                d, And(_first_look <= _compared, _compared <= _second_look)
            ),
            "the two looks agree": ForAll(d, _version(d, _first_look) == _version(d, _second_look)),
            "every value is the recorded one": ForAll(d, _value(d, _compared) == _value(d, _read)),
        },
    ),
)

# The premises must not hold merely because nothing ever changes.
_SOMETHING_CHANGES = _value(d, _a) != _value(d, _b)


def check(lemma: Lemma) -> int:
    """Prove it, and say how many premises were each shown to be needed."""
    premises = lemma.premises
    if not satisfiable(f"'{lemma.name}' can apply", [*premises.values(), _SOMETHING_CHANGES]):
        raise Failure(f"the premises of '{lemma.name}' contradict each other")
    if not follows(lemma.conclusion, premises.values(), lemma.name):
        raise Failure(f"it is not so that {lemma.name}")
    for dropped in premises:
        rest = [premise for name, premise in premises.items() if name != dropped]
        if follows(lemma.conclusion, rest, f"'{lemma.name}' needs '{dropped}'"):
            raise Failure(f"'{lemma.name}' does not need '{dropped}'")
    return len(premises)
