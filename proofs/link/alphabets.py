"""The finite alphabets. Each is small enough for a complete graph, and aims at a few rules."""

from collections.abc import Iterable, Iterator
from itertools import product

from attrs import evolve, frozen

from inorder_core._machine import events as ev
from inorder_core._machine.state import NONE, Action, Chooser, Effect, Guess, Kind, Read, Record


@frozen
class Alphabet:
    name: str
    events: tuple[ev.Event, ...]
    modes: frozenset[Chooser] = frozenset()


def _action(key: str, *effects: Effect) -> Action:
    return Action(key, frozenset(effects))


LOOK = _action("look", Effect.READ)
EDIT = _action("edit", Effect.BUFFERED)
SEND = _action("send", Effect.IRREVERSIBLE)
PEEK = _action("peek", Effect.OPAQUE)
RESTART = evolve(_action("restart", Effect.EXTERNAL), makes=frozenset({"server"}))
FETCH = evolve(_action("fetch", Effect.EXTERNAL), needs=frozenset({"server"}))

X, Y = Read("x", "v1"), Read("y", "v2")
PLAIN = Record("a")
READS_X = Record("a", (X,))
WRITES_X = Record("a", writes=("x",))


def _reads_from(*sources: int) -> Record:
    return Record("b", tuple(Read("x", "", source) for source in sources))


def _real_runs(*calls: int) -> Iterator[ev.Event]:
    for call in calls:
        yield from (ev.Begin(call, 1), ev.Ran(call, "a"))


def _calls() -> Iterator[ev.Event]:
    """Three calls that are held, approved, denied, cancelled or run for real."""
    for call, action in {1: SEND, 2: LOOK, 3: EDIT}.items():
        yield from (ev.Issue(call, action), ev.Issue(call, action, held=True))
        yield from (ev.Approve(call), ev.Deny(call), ev.Cancel(call), ev.Intend(call))
    yield from _real_runs(1, 2, 3)
    yield from (ev.Draft(1, LOOK, call=2), ev.Draft(1, EDIT, call=2), ev.Finish(1, READS_X))
    yield from (ev.Probed(1, ("v1",)), ev.Timeout(2))
    yield from (ev.Draft(2, EDIT, call=3), ev.Finish(2, WRITES_X), ev.Installed(3, ("v2",)))
    yield ev.Issue(1, SEND, chooser=Chooser.REVIEWER)


def _checks() -> Iterator[ev.Event]:
    """One call and one candidate, with every way to pass or fail a check."""
    action = evolve(_action("edit", Effect.PURE), lease=1)
    others = [
        evolve(action, key="other"),
        evolve(action, lease=2),
        evolve(action, effects=LOOK.effects),
    ]
    yield ev.Issue(1, action)
    yield from (ev.Draft(1, drafted) for drafted in (action, SEND, PEEK, *others))
    yield from (ev.Escalate(1, effect, "z") for effect in Effect if effect is not Effect.READ)
    three = (X, Read("y", "v2", kind=Kind.VALUE), Read("z", "v1", kind=Kind.ABSENCE))
    kinds = tuple(evolve(X, kind=kind) for kind in (Kind.LISTING, Kind.OUTSIDE, Kind.LOADED))
    for record in (
        PLAIN,
        Record("b", three, started=2),
        Record("a", kinds, started=1),
        Record("a", (X, Y), ("x", "y", "z"), started=1),
        Record("a", stranded=("y", "x")),
        Record("a", complete=False, stranded=("y",)),
        Record("a", ended=False),
        Record("a", intact=False),
    ):
        yield ev.Finish(1, record)
    yield from (ev.Begin(1, now) for now in (1, 2, 3))
    for length in range(4):
        yield from (ev.Probed(1, versions) for versions in product(("v1", "v2"), repeat=length))
        yield ev.Installed(1, ("v3", "v4", "v5")[:length])
    yield from (ev.Clash(1), ev.Timeout(1), ev.Cancel(1), ev.Discard(1), ev.Ran(1, "b"))


def _rivals() -> Iterator[ev.Event]:
    """Three candidates for the same action, and two calls that could take them."""
    yield from (ev.Issue(1, LOOK), ev.Issue(2, LOOK), *_real_runs(1, 2))
    for c in (1, 2, 3):
        yield from (ev.Draft(c, LOOK), ev.Finish(c, READS_X))
        yield from (ev.Probed(c, ("v1",)), ev.Probed(c, ("v2",)))
    yield from (ev.Draft(2, LOOK, call=2), ev.Finish(1, Record("b", ended=False)))
    yield from (ev.Timeout(1), ev.Discard(1), ev.Escalate(2, Effect.IRREVERSIBLE, "z"))


def _forest() -> Iterator[ev.Event]:
    """Children and a grandchild of a candidate that is promoted, clashes or is squashed."""
    yield from (ev.Issue(1, EDIT), ev.Issue(2, LOOK), *_real_runs(1, 2))
    yield from (ev.Draft(1, EDIT), ev.Finish(1, Record("a", writes=("x", "y"))))
    yield from (ev.Draft(2, FETCH, parent=1), ev.Finish(2, _reads_from(1)), ev.Finish(2, PLAIN))
    yield from (ev.Draft(3, LOOK, parent=parent) for parent in (NONE, 1, 2))
    yield from (ev.Finish(3, _reads_from(source)) for source in (1, 2))
    yield from (ev.Installed(1, ("v1",)), ev.Installed(1, ("v2", "v1")), ev.Clash(1))
    yield from (ev.Probed(3, ("v1",)), ev.Probed(3, ("v2",)), ev.Discard(1), ev.Discard(2))


def _chain() -> Iterator[ev.Event]:
    """Three calls in a row, of which the last reads a write of each of the others."""
    for n in (1, 2, 3):
        yield from (ev.Issue(n, EDIT), ev.Draft(n, EDIT, parent=n - 1, call=n), *_real_runs(n))
    yield from (ev.Finish(1, WRITES_X), ev.Installed(1, ("v1",)), ev.Cancel(1), ev.Cancel(2))
    yield ev.Finish(2, Record("b", (Read("x", "", 1),), ("y",)))
    yield from (ev.Probed(2, ("v1",)), ev.Probed(2, ("",)), ev.Installed(2, ("v2",)), ev.Clash(2))
    yield ev.Finish(3, Record("a", (Read("x", "", 1), Read("y", "", 2))))
    yield from (ev.Probed(3, (version,)) for version in ("v1", "v2"))


def _operands() -> Iterator[ev.Event]:
    """Candidates that need what an earlier or a later call makes."""
    for call in (1, 2, 3):
        yield from (ev.Issue(call, RESTART), ev.Issue(call, FETCH), *_real_runs(call))
    yield from (ev.Draft(1, FETCH), ev.Draft(1, FETCH, call=2), ev.Finish(1, PLAIN))
    yield from (ev.Draft(2, RESTART, call=1), ev.Finish(2, PLAIN), ev.Cancel(1))


def _opaque() -> Iterator[ev.Event]:
    """Opaque reads, ordered against calls that write, with or without saying so."""
    yield from (ev.Issue(1, action) for action in (LOOK, EDIT, PEEK))
    yield from (ev.Issue(1, LOOK, held=True), ev.Approve(1), ev.Intend(1))
    yield from (ev.Issue(2, PEEK), ev.Issue(2, PEEK, held=True), ev.Approve(2), ev.Intend(2))
    yield from (ev.Issue(3, SEND, held=True), *_real_runs(1, 2))
    yield from (ev.Draft(1, LOOK, call=1), ev.Draft(1, PEEK, call=1), ev.Finish(1, WRITES_X))
    yield from (ev.Escalate(1, Effect.OPAQUE), ev.Installed(1, ("v1",)), ev.Clash(1))
    yield from (ev.Draft(2, PEEK, call=2), ev.Draft(2, PEEK, parent=1, call=2))
    yield from (ev.Finish(2, PLAIN), ev.Escalate(2, Effect.IRREVERSIBLE))


def _guesses() -> Iterator[ev.Event]:
    """Candidates built on a right or a wrong prediction, and a child of one."""
    yield from (ev.Issue(1, EDIT), ev.Issue(2, LOOK), *_real_runs(1, 2))
    yield from (ev.Ran(1, "b"), ev.Cancel(1), ev.Draft(1, EDIT), ev.Clash(1))
    yield from (ev.Finish(1, Record("a", writes=("x", "y"))), ev.Installed(1, ("v1",)))
    yield from (ev.Draft(2, LOOK, guess=Guess(call, "a")) for call in (1, 2))
    yield from (ev.Draft(3, LOOK, parent=2), ev.Finish(2, PLAIN), ev.Finish(3, PLAIN))
    yield from (ev.Discard(2), ev.Issue(1, LOOK), ev.Draft(3, LOOK, parent=2, call=2))


def _choosers() -> Iterator[ev.Event]:
    """Every chooser's reads, writes and irreversible calls, with and without a candidate."""
    yield from (ev.Issue(1, LOOK), ev.Issue(1, LOOK, expects="a"), ev.Ran(1, "b"), ev.Cancel(1))
    for chooser, action in product(Chooser, (LOOK, EDIT, SEND)):
        yield ev.Issue(2, action, chooser=chooser)
    yield from (*_real_runs(1, 2), ev.Intend(2), ev.Installed(2, ("v1",)), ev.Timeout(2))
    yield from (ev.Draft(1, LOOK), ev.Draft(1, EDIT), ev.Finish(1, PLAIN), ev.Finish(1, WRITES_X))


def _suffixes() -> Iterator[ev.Event]:
    """Steps that the agent did not choose, which fall with the step before them."""
    for call, chooser in product((1, 2, 3), Chooser):
        yield ev.Issue(call, LOOK, chooser=chooser, expects="a")
    yield from (ev.Issue(2, SEND, held=True, chooser=Chooser.REVIEWER), ev.Approve(2), ev.Deny(2))
    yield from (*_real_runs(1, 2, 3), ev.Ran(1, "b"), ev.Draft(1, LOOK), ev.Finish(1, PLAIN))


def _failures() -> Iterator[ev.Event]:
    """A promotion whose writes give errors, for each chooser and caveat, with a child on top."""
    yield from (ev.Issue(1, LOOK), ev.Issue(2, EDIT), ev.Issue(2, EDIT, chooser=Chooser.MACRO))
    yield from (*_real_runs(1, 2), ev.Cancel(2), ev.Intend(2), ev.Draft(1, EDIT))
    yield from (ev.Finish(1, Record("a", (X, Y), ("x", "y", "z"))), ev.Escalate(1, Effect.TIMED))
    for version, by_value in product(("v1", "v2"), (False, True)):
        yield ev.Probed(1, (version,), by_value)
    yield from (ev.Installed(2, ("v3",)), ev.Clash(2), ev.Failed(1, "e"))
    yield from (ev.Failed(2, "e", *flags) for flags in product((False, True), repeat=2))
    yield from (ev.Draft(2, EDIT, parent=1), ev.Finish(2, _reads_from(1)), ev.Finish(2, PLAIN))


def _errors() -> Iterator[ev.Event]:
    """Runs that end in an error, with and without I/O of their own."""
    for action in (LOOK, PEEK, evolve(LOOK, needs=FETCH.needs)):
        yield from (ev.Issue(1, action), ev.Draft(1, action, call=1))
    yield from (ev.Escalate(1, Effect.EXTERNAL), ev.Finish(1, PLAIN), *_real_runs(1))
    yield ev.Finish(1, evolve(PLAIN, failed=True))


def _recovery() -> Iterator[ev.Event]:
    """Journalled intents of each kind, with targets that have and have not changed since."""
    x, y, z = ev.Target("x", "v1", "v1"), ev.Target("y", "v2", "v2"), ev.Target("z", "v1", "v2")
    for call in (1, 2):
        for targets, atomic in product(((), (z,), (x, y), (x, z, y)), (False, True)):
            yield ev.Recover(call, True, targets, atomic)
        yield from (ev.Failed(call, "e", in_doubt, True) for in_doubt in (False, True))
        yield from (ev.Recover(call, False), ev.Recover(call, False, (x,)), ev.Cancel(call))
        yield from (ev.Installed(call, ("v3",)), ev.Installed(call, ("v3", "v4")), ev.Clash(call))
    yield ev.Recover(2, True, (x, y, evolve(z, now="v1")), True)
    yield from (ev.Issue(2, PEEK), ev.Issue(2, LOOK, chooser=Chooser.REVIEWER), *_real_runs(1, 2))
    yield from (ev.Draft(1, PEEK, call=2), ev.Draft(1, LOOK, guess=Guess(1, "")))
    yield from (ev.Finish(1, PLAIN), ev.Discard(1), ev.Discard(NONE), ev.Probed(NONE, ("v1",)))


def _mixed() -> Iterator[ev.Event]:
    """A little of everything, for the rules that only meet when several features are in use."""
    yield from (ev.Issue(1, EDIT), ev.Issue(1, LOOK, held=True, expects="b"), ev.Issue(2, PEEK))
    yield from (ev.Issue(2, LOOK), ev.Issue(2, LOOK, chooser=Chooser.MACRO))
    yield from (ev.Approve(1), ev.Deny(1), ev.Cancel(1), ev.Cancel(2), *_real_runs(1, 2))
    yield from (ev.Intend(1), ev.Timeout(1), ev.Timeout(2), ev.Clash(1), ev.Installed(1, ("v1",)))
    yield from (ev.Draft(1, EDIT), ev.Finish(1, Record("a", (X,), ("x", "y"))), ev.Discard(1))
    yield from (ev.Draft(2, PEEK, call=2), ev.Draft(2, LOOK, parent=1, guess=Guess(1, "a")))
    yield from (ev.Finish(2, PLAIN), ev.Finish(2, _reads_from(1)), ev.Escalate(2, Effect.TIMED))
    yield from (ev.Draft(3, LOOK, parent=parent) for parent in (NONE, 2))
    yield from (ev.Finish(3, READS_X), ev.Finish(3, _reads_from(1, 2)))
    yield from (ev.Probed(c, (version,)) for c in (1, 2, 3) for version in ("v1", "v2"))
    yield ev.Escalate(1, Effect.IRREVERSIBLE, "z")


def _alphabet(name: str, events: Iterable[ev.Event], *modes: Chooser) -> Alphabet:
    return Alphabet(name, tuple(dict.fromkeys(events)), frozenset(modes))


_ALL_MODES = (Chooser.MACRO, Chooser.DRAFTER, Chooser.REVIEWER)

ALPHABETS = (
    _alphabet("mixed", _mixed(), Chooser.MACRO),  # The largest starts first.
    _alphabet("calls", _calls()),
    _alphabet("checks", _checks()),
    _alphabet("rivals", _rivals()),
    _alphabet("forest", _forest()),
    _alphabet("chain", _chain()),
    _alphabet("operands", _operands()),
    _alphabet("opaque", _opaque()),
    _alphabet("guesses", _guesses()),
    _alphabet("choosers", _choosers(), *_ALL_MODES),
    _alphabet("suffixes", _suffixes(), *_ALL_MODES),
    _alphabet("macros", _choosers(), Chooser.MACRO),
    _alphabet("failures", _failures(), Chooser.MACRO),
    _alphabet("errors", _errors()),
    _alphabet("recovery", _recovery(), Chooser.REVIEWER),
)
