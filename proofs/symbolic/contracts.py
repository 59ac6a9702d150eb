"""Each contract builds a state of a fixed shape from symbolic values, calls the shipped core, and
says whether the result is right. Its docstring gives the shape.

Integers are unbounded unless a `pre:` line says otherwise.
"""

from typing import cast

from attrs import evolve

from inorder_core._machine import checks, step
from inorder_core._machine import commands as cmd
from inorder_core._machine import events as ev
from inorder_core._machine.commands import Cause, Caveat, Outcome
from inorder_core._machine.state import (
    NONE,
    Action,
    Binding,
    Candidate,
    Chooser,
    Effect,
    Entry,
    Guess,
    Head,
    Phase,
    Read,
    Record,
    Stage,
    Standing,
    State,
)

Three = tuple[int, int, int]
Pair = tuple[bool, bool]
Flags = tuple[bool, bool, bool]
EffectFlags = tuple[bool, bool, bool, bool, bool, bool, bool]

_ACTION = Action("edit", frozenset({Effect.BUFFERED}))
_CALL = Entry(1, _ACTION, Standing.APPROVED)
_RESOURCES = ("x", "y", "z")


def _text(token: int) -> str:
    """The core only compares its texts, and CrossHair can exhaust integers but not strings."""
    return cast(str, token)


def _effects(flags: EffectFlags) -> frozenset[Effect]:
    return frozenset(effect for effect, flag in zip(Effect, flags, strict=True) if flag)


def _done(record: Record, number: int = 1, action: Action = _ACTION) -> Candidate:
    return Candidate(number, action, NONE, frozenset(), None, action.effects, Stage.DONE, record)


def _state(*candidates: Candidate, call: Entry = _CALL, head: Head | None = None) -> State:
    return State(frozenset(Chooser), (call,), candidates, head or Head(), 1, len(candidates))


def _action(key: int, lease: int, flags: Flags) -> Action:
    timed, needs, makes = flags
    return Action(
        _text(key),
        frozenset({Effect.TIMED if timed else Effect.READ}),
        lease,
        frozenset({"server"} if needs else ()),
        frozenset({"server"} if makes else ()),
    )


def action_check(call: Three, drafted: Three, declared: Flags) -> bool:
    """Any two keys, leases and identifiers, with the same or other declarations.

    post: _
    """
    (number, key, lease), (claimed_by, its_key, its_lease) = call, drafted
    entry = Entry(number, _action(key, lease, (False, False, False)), Standing.APPROVED)
    c = evolve(_done(Record(""), action=_action(its_key, its_lease, declared)), call=claimed_by)
    same = key == its_key and lease == its_lease and not any(declared)
    return checks.action_check(entry, c) == (same and (claimed_by == 0 or claimed_by == number))


def record_check(complete: bool, ended: bool, intact: bool, observation: int) -> bool:
    """Any record's three flags, with any observation.

    post: _
    """
    c = _done(Record(_text(observation), complete=complete, ended=ended, intact=intact))
    sound = complete and ended and intact
    return checks.objection(_state(c), c) == (None if sound else (Cause.RECORD, ""))


def record_check_of_an_error(failed: bool, seen: Effect, needs: bool) -> bool:
    """A run that did or did not end in an error, with any effect, and 0 or 1 operands.

    post: _
    """
    c = _done(Record("", failed=failed), action=_action(0, 0, (False, needs, False)))
    own_io = needs or seen in (Effect.EXTERNAL, Effect.OPAQUE)
    return checks.record_check(evolve(c, effects=c.effects | {seen})) == (not (failed and own_io))


def effect_check(chooser: Chooser, seen: Effect, writes: bool, stranded: bool) -> bool:
    """Any chooser, any effect beyond the declared one, and 0 or 1 captured and stranded writes.

    post: _
    """
    record = Record("", writes=("x",) if writes else (), stranded=("y",) if stranded else ())
    c = evolve(_done(record), effects=_ACTION.effects | {seen})
    allowed = seen not in (Effect.IRREVERSIBLE, Effect.OPAQUE)
    may_write = chooser is not Chooser.DRAFTER
    expected = allowed and not stranded and (may_write or not writes)
    return checks.effect_check(evolve(_CALL, chooser=chooser), c) == expected


def dependency_check_of_the_clock(timed: bool, lease: int, started: int, since: int) -> bool:
    """Any times and any lease.

    post: _
    """
    c = _done(Record("", started=started), action=_action(0, lease, (timed, False, False)))
    passes = checks.lease_check(c, since)
    owns_up = Caveat.LEASE in checks.caveats(c, Head(since=since))
    return passes == (not timed or started + lease >= since) and owns_up == (
        timed and started < since
    )


def dependency_check_of_reads(recorded: Three, found: Three, at: int) -> bool:
    """Three reads with any versions, of which the first 0 to 2 are already validated.

    pre: 0 <= at <= 2
    post: _
    """
    reads = tuple(Read(name, _text(v)) for name, v in zip(_RESOURCES, recorded, strict=True))
    s = _state(_done(Record("a", reads)), head=Head(Phase.VALIDATING, 0, 1, 1, at))
    _, out = step.step(s, ev.Probed(1, tuple(_text(found[i]) for i in range(3) if i >= at)))
    stale = [_RESOURCES[i] for i in range(3) if i >= at and recorded[i] != found[i]]
    if not stale:
        return out == (cmd.Answer(1, Outcome.COMMITTED, "a", 1),)
    return out == (cmd.Squash(1, Cause.DEPENDENCY, stale[0]), cmd.Journal(1, NONE), cmd.Run(1))


def dependency_check_of_lineage(read: Flags, bound: Flags, landed: bool) -> bool:
    """A read of a parent's write, and 0 or 1 bindings: two sources, resources and versions.

    post: _
    """

    def binding(flags: Flags) -> Binding:
        return Binding(2 if flags[0] else 1, "y" if flags[1] else "x", "v" if flags[2] else "")

    wanted = binding(read)
    c = evolve(_done(Record(""), 3), bound=frozenset({binding(bound)} if landed else ()))
    passes = checks.dependency_check(c, Read(wanted.resource, "", wanted.source), wanted.version)
    return passes == (landed and read == bound)


def all_four_checks(keys: Three, versions: Three, times: Three, flags: Flags) -> bool:
    """From `Begin` to the decision, for a timed candidate with one read and one write.

    post: _
    """
    lease, started, now = times
    complete, ended, stranded = flags
    asked, drafted = (_action(key, lease, (True, False, False)) for key in keys[:2])
    reads = (Read("x", _text(versions[0])),)
    record = Record("a", reads, ("x",), ("y",) if stranded else (), complete, ended, True, started)
    s = _state(_done(record, action=drafted), call=evolve(_CALL, action=asked))
    s, out = step.step(s, ev.Begin(1, now))
    if out == (cmd.Probe(1),):
        s, out = step.step(s, ev.Probed(1, (_text(versions[1]),)))
    valid = keys[0] == keys[1] and versions[0] == versions[1] and now <= started + lease
    if valid and complete and ended and not stranded:
        return out == (cmd.Journal(1, 1), cmd.Promote(1, ("x",)))
    return out[-1] == cmd.Run(1) and not any(isinstance(c, cmd.Promote) for c in out)


def choice_ignores_observations(observations: Three, sound: Flags) -> bool:
    """Three finished candidates for one call, with any observations.

    post: _
    """
    records = [
        Record(_text(observation), (Read("x", "v"),), intact=intact)
        for observation, intact in zip(observations, sound, strict=True)
    ]
    s = _state(*(_done(record, number) for number, record in enumerate(records, 1)))
    _, out = step.step(s, ev.Begin(1, 0))
    oldest = [number for number, intact in enumerate(sound, 1) if intact][:1]
    return out[-1] == (cmd.Probe(oldest[0]) if oldest else cmd.Run(1))


def effect_order(flags: EffectFlags) -> bool:
    """All 128 sets of classes: the strictest member decides, whatever else is in the set.

    post: _
    """
    effects = _effects(flags)
    ordered = Candidate(1, Action("", effects), 1, frozenset(), None, effects)
    drafted, undeclared = evolve(ordered, call=NONE), evolve(ordered, action=_ACTION)
    stacked = evolve(ordered, basis=frozenset({2}))
    irreversible, opaque = Effect.IRREVERSIBLE in effects, Effect.OPAQUE in effects
    others = (drafted, undeclared, stacked)
    return (
        checks.is_barrier(ordered) == irreversible
        and all(checks.is_barrier(c) == (irreversible or opaque) for c in others)
        and checks.may_write(effects) == (irreversible or Effect.BUFFERED in effects)
    )


def escalation_only_adds(first: Effect, second: Effect) -> bool:
    """A running candidate that escalates twice, to any classes.

    post: _
    """
    s, _ = step.step(State(), ev.Draft(1, _ACTION))
    seen = set(_ACTION.effects)
    for effect in (first, second):
        s, out = step.step(s, ev.Escalate(1, effect, "x"))
        seen.add(effect)
        if effect in (Effect.IRREVERSIBLE, Effect.OPAQUE):
            return out == (cmd.Squash(1, Cause.EFFECT, "x"),) and not s.candidates
        if out or s.candidates[0].effects != seen:
            return False
    return True


def promotion(lands: Flags, child_done: bool, related: bool) -> bool:
    """Three writes that each land or clash, beside a child that read one, or a stranger.

    post: _
    """
    child = evolve(
        _done(Record("b", (Read("y", "", 1),)), 2, evolve(_ACTION, key="test")),
        basis=frozenset({1} if related else ()),
        stage=Stage.DONE if child_done else Stage.RUNNING,
    )
    s, out = step.step(_state(_done(Record("a", writes=_RESOURCES)), child), ev.Begin(1, 0))
    if out != (cmd.Journal(1, 1), cmd.Promote(1, _RESOURCES)):
        return False
    if not lands[0]:
        s, out = step.step(s, ev.Clash(1))
        rejected = out[:2] == (cmd.Clear(1), cmd.Squash(1, Cause.DEPENDENCY, "x"))
        return rejected and out[-1] == cmd.Run(1) and len(s.candidates) == (0 if related else 1)
    fates = dict(zip(_RESOURCES, lands, strict=True))
    for name, landed in fates.items():
        s, out = step.step(s, ev.Installed(1, (name.upper(),)) if landed else ev.Clash(1))
    conflicts = tuple(name for name in fates if not fates[name])
    outcome = Outcome.PARTIAL if conflicts else Outcome.COMMITTED
    bound = frozenset(Binding(1, name, name.upper()) for name in fates if fates[name] and related)
    return out == (cmd.Answer(1, outcome, "a", 1, conflicts=conflicts), cmd.Clear(1)) and (
        s.candidates == (evolve(child, basis=frozenset(), bound=bound),)
    )


def failed_write(landed: int, in_doubt: bool, resumable: bool, by_value: bool) -> bool:
    """Three writes, of which 0 to 2 land before the next gives an error.

    pre: 0 <= landed <= 2
    post: _
    """
    s = _state(_done(Record("a", (Read("x", "v"),), _RESOURCES)))
    for event in (ev.Begin(1, 0), ev.Probed(1, ("v",), by_value)):
        s, _ = step.step(s, event)
    left: tuple[str, ...] = _RESOURCES
    for _ in range(landed):
        s, left = step.step(s, ev.Installed(1, ("w",)))[0], left[1:]
    _, out = step.step(s, ev.Failed(1, "error", in_doubt, resumable))
    squash, journal = cmd.Squash(1, Cause.REFUSED, left[0]), cmd.Journal(1, NONE)
    if not landed and not in_doubt:
        return out == (cmd.Clear(1), squash, journal, cmd.Run(1))
    if resumable and not by_value:
        return out == (journal, cmd.Resume(1, 1), squash)
    outcome = Outcome.UNKNOWN if in_doubt else Outcome.PARTIAL
    return out == (journal, cmd.Answer(1, outcome, "error", conflicts=left), cmd.Clear(1), squash)


def atomic_recovery(before: Three, now: Three) -> bool:
    """A journalled atomic promotion of three writes, with any versions before it and now.

    post: _
    """
    targets = tuple(ev.Target(_RESOURCES[i], _text(before[i]), _text(now[i])) for i in range(3))
    _, out = step.step(State(), ev.Recover(1, True, targets, atomic=True))
    untouched = [before[i] == now[i] for i in range(3)]
    if all(untouched):
        return out == (cmd.Promote(NONE, _RESOURCES),)
    outcome = Outcome.DROPPED if any(untouched) else Outcome.UNKNOWN
    return isinstance(out[0], cmd.Answer) and out[0].outcome is outcome


def recovery(before: Three, now: Three) -> bool:
    """A journalled promotion of three writes, with any versions before it and now.

    post: _
    """
    targets = tuple(ev.Target(_RESOURCES[i], _text(before[i]), _text(now[i])) for i in range(3))
    _, out = step.step(State(), ev.Recover(1, True, targets))
    untouched = tuple(_RESOURCES[i] for i in range(3) if before[i] == now[i])
    if untouched:
        return out == (cmd.Promote(NONE, untouched),)
    return out == (cmd.Answer(1, Outcome.PARTIAL, conflicts=_RESOURCES), cmd.Clear(1))


def squashing(stacked: Flags, done: Pair, uses: Flags, guesses: Pair) -> bool:
    """Every forest of three that loses its oldest: finished or not, guessed or not, any reads.

    pre: not (stacked[1] and stacked[2])
    post: _
    """
    # 2 may lie on 1, and 3 on 1 or on 2. In the order of `uses`: 2 reads 1, 3 reads 1, 3 reads 2.
    bases: dict[int, frozenset[int]] = {1: frozenset(), 2: frozenset({1} if stacked[0] else ())}
    bases[3] = bases[2] | {2} if stacked[2] else frozenset({1} if stacked[1] else ())
    pairs = zip([(2, 1), (3, 1), (3, 2)], uses, strict=True)
    reading = [(n, below) for (n, below), used in pairs if below in bases[n] and used]
    finished = {1: True, 2: bool(done[0]), 3: bool(done[1])}
    guessed = {n for n in (1, 2) if guesses[n - 1]}
    candidates = [
        evolve(
            _done(Record("", tuple(Read("x", "", below) for m, below in reading if m == n)), n),
            basis=basis,
            guess=Guess(1, "a") if n in guessed else None,
            stage=Stage.DONE if finished[n] else Stage.RUNNING,
        )
        for n, basis in bases.items()
    ]
    cause = Cause.DEPENDENCY
    s, out = step.squash(_state(*candidates), (), frozenset({1}), cause, "x")
    lost = set(bases) - {c.id for c in s.candidates}

    def tainted(n: int) -> bool:
        read_it = any((n, below) in reading for below in lost)
        return read_it or bool(bases[n] & (lost & guessed if finished[n] else lost))

    followers = tuple(cmd.Squash(n, Cause.LINEAGE) for n in (2, 3) if tainted(n))
    return (
        lost == {1} | {n for n in bases if tainted(n)}
        and out == (cmd.Squash(1, cause, "x"), *followers)
        and all(c == evolve(candidates[c.id - 1], basis=bases[c.id] - lost) for c in s.candidates)
    )


CONTRACTS = (
    action_check,
    record_check,
    record_check_of_an_error,
    effect_check,
    dependency_check_of_the_clock,
    dependency_check_of_reads,
    dependency_check_of_lineage,
    all_four_checks,
    choice_ignores_observations,
    effect_order,
    escalation_only_adds,
    promotion,
    failed_write,
    recovery,
    atomic_recovery,
    squashing,
)
