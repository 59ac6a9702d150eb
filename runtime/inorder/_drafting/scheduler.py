"""Which drafts to run, and which candidates to give up.

This is policy alone. It does no I/O and reads no clock, and nothing that it decides can make a
result wrong. The executor reports what happens, and asks for a plan whenever something has.
"""

import math
from collections.abc import Container, Hashable, Iterable, Sequence
from typing import Any

import attrs

from inorder._calls.interface import Draft
from inorder._calls.memory import Recent
from inorder._drafting.costs import Cost, Costs
from inorder._drafting.load import UNKNOWN
from inorder._drafting.pace import Pace
from inorder._drafting.shapes import command_of, key_of
from inorder_core import Call

MAX_DRAFTS = 64
"""A plan looks at no more drafts than this."""

_IDLE_PRICE, _BUSY_PRICE = 0.02, 0.15
"""The seconds of waiting that a wasted second of CPU is taken to cost, with the allowance full."""
_LEAST_LEAD = 0.05
_LIKELY = 0.5
_RESERVE = 0.75
"""The share of the allowance that is not spent on keeping an unlikely check ready."""
_BURST_SECONDS = 60.0
"""How much unspent allowance of waste can be saved up, in seconds of wall time."""
_PATIENCE = 8
"""For how many answers a candidate outlives its last draft."""
_LEAST_VALUE = 0.001
_PREEMPTION_MARGIN = 1.5
_CROWDING = 0.25
"""By how much a real call slows down when no core is spare."""
_SPARE_CORE_YIELD = 0.5
"""The seconds that a draft should save for each that it runs, to be given the spare core."""
_BRIEF_SECONDS = 0.05
"""A real call shorter than this is over before it matters who else wants its core."""


def _at_least_zero(_: object, field: "attrs.Attribute[Any]", value: object) -> None:
    kinds, noun = ((int, float), "number") if field.type is float else ((int,), "whole number")
    if isinstance(value, bool) or not isinstance(value, kinds) or not 0 <= value < math.inf:
        raise ValueError(f"Budget.{field.name} must be a {noun}, 0 or more, not {value!r}")


@attrs.frozen(kw_only=True)
class Budget:
    """What guessing may cost. Calls that the agent has issued do not count against it."""

    slots: int = attrs.field(default=8, validator=_at_least_zero)
    """Drafted candidates alive at once. Commands also need a core each."""
    depth: int = attrs.field(default=6, validator=_at_least_zero)
    """The longest chain of candidates, each on the writes of the one before."""
    memory: int = attrs.field(default=2**30, validator=_at_least_zero)
    """Bytes held by drafted candidates, in all."""
    wasted_cpu: float = attrs.field(default=0.5, validator=_at_least_zero)
    """CPU seconds thrown away per second of wall time, averaged over about a minute."""


@attrs.frozen
class Live:
    """A candidate that is running, or finished and waiting for its call."""

    id: Hashable
    call: Call
    started: float
    running: bool
    parent: Hashable | None = None
    """The live candidate that it ran on. None once that one is promoted."""
    stale: bool = False
    """It can no longer commit: something it read has changed, or its lease has run out."""
    pinned: bool = False
    """The agent issued it or the user asked for it, so the scheduler leaves it alone."""
    memory: int = 0
    awaited: bool = False
    """The agent is waiting for it, so it has a real call's claim to a core."""


@attrs.frozen
class Launch:
    call: Call
    parent: Hashable | None
    """A finished candidate to run on, or None for the committed state."""


@attrs.frozen
class Plan:
    drop: tuple[Hashable, ...] = ()
    """Candidates to squash first. Each one's descendants are among them."""
    launch: tuple[Launch, ...] = ()


@attrs.frozen
class _Want:
    launch: Launch
    value: float
    probability: float
    seconds: float


class Scheduler:
    """Ranks drafts by the waiting that each should hide, less what it should cost.

    Times are seconds on any one monotonic clock. `cores` bounds the commands running at once.
    """

    def __init__(self, budget: Budget, cores: int) -> None:
        self._budget = budget
        self._cores = max(1, cores)
        # One core is spare, for the executor and the agent.
        self._lanes = max(1, cores - 1)
        self._costs = Costs()
        self._pace = Pace()
        self._on_offer: set[str] = set()
        self._answers = 0
        self._last_drafted: dict[Hashable, int] = {}
        self._promises: Recent[str, float] = Recent(4 * MAX_DRAFTS)
        self._promised = self._delivered = 0.0
        self._allowance = budget.wasted_cpu * _BURST_SECONDS
        self._allowance_at: float | None = None
        self._load = UNKNOWN

    def issued(self, call: Call, now: float) -> None:
        """The agent has issued a call."""
        self._pace.issued(now, guessed=bool(self._on_offer) and key_of(call) in self._on_offer)

    def is_behind(self, call: Call, elapsed: float) -> bool:
        """Whether a real run, started now, should end before a candidate that is this far along."""
        surcharge = self._costs.surcharge(call, elapsed)
        return surcharge is not None and surcharge > elapsed + _LEAST_LEAD

    def ran(self, call: Call, seconds: float, now: float) -> None:
        """A call was answered by running it for real."""
        self._costs.ran(call, seconds)
        self._answer(now)

    def reused(self, call: Call, validation: float, now: float) -> None:
        """A call was answered by a candidate, which took this long to validate and promote."""
        self._costs.reused(call, validation)
        self._settle(call, delivered=True)
        self._answer(now)

    def changed(self) -> None:
        """Somebody else has changed the workspace."""
        self._costs.time_passed()

    def proved(self, call: Call) -> None:
        """A declared check ran well, so whatever went wrong before has passed."""
        self._costs.forgive(call)

    def finished(self, call: Call, seconds: float, overhead: float, *, wrote: bool) -> None:
        """A candidate ended well. A real run would have been shorter by `overhead`."""
        self._costs.ran_early(call, seconds, overhead, wrote=wrote)

    def failed(self, call: Call) -> None:
        """A candidate could not start, or met a barrier or a limit."""
        self._costs.failed(call, tolerated=1)  # Once may be an edit that landed in mid-run.

    def overtaken(self, call: Call) -> None:
        """Something changed under a candidate as it ran, which says nothing of calls like it."""
        self._costs.failed(call, tolerated=2, alone=True)

    def discarded(self, call: Call, cpu_seconds: float, *, rejected: bool = False) -> None:
        """A candidate was thrown away; `rejected` if its call had come and a check failed."""
        self._allowance -= cpu_seconds
        self._settle(call, delivered=False)
        if rejected:
            self.failed(call)

    def plan(
        self,
        drafts: Sequence[Draft],
        live: Sequence[Live],
        now: float,
        real: Sequence[Call] = (),
        due: Container[str] = (),
        load: float = UNKNOWN,
    ) -> Plan:
        """Decide, given the latest drafts, all candidates, and the calls now running for real.

        `due` has the keys of the calls to run even if that seems not to pay, where there is room.
        `load` is the share of the machine that other programs want.
        """
        self._load = load
        self._accrue(now)
        pool = _Pool(live)
        pool.drop(each.id for each in live if each.stale and not each.pinned)
        wants = self._appraise(drafts, pool, now, real, due)
        self._last_drafted = {
            id: self._answers if id in pool.values else self._last_drafted.get(id, self._answers)
            for id in pool.kept
        }
        pool.drop(
            each.id
            for each in pool.drafted()
            if self._answers - self._last_drafted[each.id] > _PATIENCE
        )
        seconds = (self._costs.of(call).real for call in real if command_of(call) is not None)
        slow = [each for each in seconds if each > _BRIEF_SECONDS]
        for each in live:
            if each.awaited and command_of(each.call) is not None:
                # What is left of it. One that is overdue is taken to need as much again.
                slow.append(abs(self._costs.of(each.call).early - (now - each.started)))
        self._make_way(pool, slow)
        self._shed(pool)
        launches = self._admit(wants, pool, len(slow))
        return Plan(tuple(pool.dropped), launches)

    def _answer(self, now: float) -> None:
        self._answers += 1
        self._pace.answered(now)
        self._on_offer = set()
        # Old disappointments fade, so that a drafter that was ignored gets another chance.
        self._promised *= 0.97
        self._delivered *= 0.97

    def _settle(self, call: Call, *, delivered: bool) -> None:
        promised = self._promises.pop(key_of(call), None)
        if promised is not None:
            self._promised += promised
            self._delivered += delivered

    def _accrue(self, now: float) -> None:
        elapsed = 0.0 if self._allowance_at is None else max(0.0, now - self._allowance_at)
        rate = self._budget.wasted_cpu
        self._allowance = min(rate * _BURST_SECONDS, self._allowance + rate * elapsed)
        self._allowance_at = now

    def _left(self) -> float:
        """The share of the allowance of waste."""
        return max(0.0, self._allowance) / (self._budget.wasted_cpu * _BURST_SECONDS or 1)

    def _appraise(
        self,
        drafts: Sequence[Draft],
        pool: "_Pool",
        now: float,
        real: Sequence[Call],
        due: Container[str],
    ) -> list[_Want]:
        """Credit each draft's value to the candidates that serve it, and want the next link."""
        wants: dict[tuple[Hashable, str], _Want] = {}
        for offered in drafts[:MAX_DRAFTS]:
            if not (0 < len(offered.calls) <= self._budget.depth and offered.probability > 0):
                continue
            self._on_offer.update(map(key_of, offered.calls))
            draft = self._shortened(offered, pool)
            if any(call in real for call in draft.calls):
                continue
            chain = pool.serving(draft.calls)
            missing = draft.calls[len(chain) :]
            if any(map(self._costs.resting, missing)):
                continue
            ahead = sum(
                now - link.started if link.running else self._costs.of(link.call).early
                for link in chain
            )
            costs = [self._costs.of(call) for call in draft.calls[:-1]]
            costs.append(self._costs.of(draft.calls[-1], draft.seconds))
            value = self._value(draft, costs, len(chain), ahead)
            affordable = draft.probability >= _LIKELY or self._left() > _RESERVE
            if affordable and key_of(draft.calls[-1]) in due:
                value = max(value, _LEAST_VALUE * draft.probability)
            for link in chain:
                pool.values[link.id] = max(value, pool.values.get(link.id, 0.0))
                if link.running and draft.probability >= _LIKELY:
                    pool.likely.add(link.id)
            if missing and value > 0 and not (chain and chain[-1].running):
                launch = Launch(missing[0], chain[-1].id if chain else None)
                key = (launch.parent, key_of(launch.call))
                if key not in wants or wants[key].value < value:
                    seconds = sum(cost.early for cost in costs)
                    wants[key] = _Want(launch, value, min(1.0, draft.probability), seconds)
        return sorted(wants.values(), key=lambda want: -want.value)

    def _shortened(self, draft: Draft, pool: "_Pool") -> Draft:
        """A call need not wait for those before it that write nothing."""
        *before, target = draft.calls
        needed = (*(call for call in before if not self._costs.only_reads(call)), target)
        served = sum(link.call in needed for link in pool.serving(draft.calls))
        begun = served > len(pool.serving(needed))
        turns = max(draft.distance, len(draft.calls))
        return attrs.evolve(draft, calls=draft.calls if begun else needed, distance=turns)

    def _value(self, draft: Draft, costs: Sequence[Cost], started: int, ahead: float) -> float:
        """The seconds that a draft should save, with `ahead` seconds of its work already done."""
        early = sum(cost.early for cost in costs)
        lead = ahead + self._pace.until(draft.distance)
        # A traced run is slower. Started too late, it ends after a real one would have.
        hidden = sum(cost.real - cost.validation for cost in costs) - max(0.0, early - lead)
        trust = min(1.0, (self._delivered + 1) / (self._promised + 1))
        chance = min(1.0, draft.probability) * trust
        unstarted = costs[started:]
        # As the allowance runs down its price rises, which keeps the rest for the best drafts.
        plentiful = _IDLE_PRICE * (_BUSY_PRICE / _IDLE_PRICE) ** self._load
        rate = plentiful ** self._left()
        price = sum(0.2 * cost.launch + (1 - chance) * cost.early * rate for cost in unstarted)
        return chance * hidden - price

    def _make_way(self, pool: "_Pool", real: Sequence[float]) -> None:
        """Real calls get their cores, and the spare one too unless a draft is worth the delay."""
        while pool.busy() + len(real) > self._lanes and (victim := pool.cheapest(on_core=True)):
            fits = pool.busy() + len(real) <= self._cores
            if fits and (not real or pool.value(victim) > _CROWDING * sum(real)):
                break
            pool.drop([victim.id])

    def _shed(self, pool: "_Pool") -> None:
        """Give up the least valuable candidates until the budgets hold."""
        while len(pool.drafted()) > self._budget.slots and (victim := pool.cheapest()):
            pool.drop([victim.id])
        while holders := [each for each in pool.drafted() if each.memory]:
            if sum(each.memory for each in holders) <= self._budget.memory:
                break
            hog = min(holders, key=lambda each: (pool.value(each) / each.memory, -each.memory))
            self._costs.failed(hog.call, tolerated=0)
            pool.drop([hog.id])

    def _admit(self, wants: list[_Want], pool: "_Pool", real: int) -> tuple[Launch, ...]:
        launches: list[Launch] = []
        has_likely = bool(pool.likely)
        for want in wants:
            call, parent = want.launch.call, want.launch.parent
            if (self._allowance <= 0 and want.probability < 1) or parent in pool.dropped:
                continue
            commands = sum(command_of(launch.call) is not None for launch in launches)
            is_likely = want.probability >= _LIKELY
            sure = want.value > _SPARE_CORE_YIELD * want.seconds
            harmless = self._load == 0 and (is_likely or not has_likely)
            spare = self._pace.thinking and not real and (sure or harmless)
            cores = self._cores if spare else self._lanes - real
            no_core = command_of(call) is not None and pool.busy() + commands >= cores
            if no_core or len(pool.drafted()) + len(launches) >= self._budget.slots:
                needed = {parent, *(launch.parent for launch in launches)}
                needed |= set() if is_likely else pool.likely
                victim = pool.cheapest(on_core=no_core, sparing=needed)
                if victim is None or pool.value(victim) * _PREEMPTION_MARGIN >= want.value:
                    continue
                if no_core and pool.busy() + commands > cores:
                    continue  # It would get only the spare core.
                pool.drop([victim.id])
            launches.append(want.launch)
            has_likely |= is_likely
            self._promises.put(key_of(call), want.probability)
        return tuple(launches)


class _Pool:
    """The live candidates while a plan is being made."""

    def __init__(self, live: Sequence[Live]) -> None:
        self.kept = {each.id: each for each in live}
        self.dropped: list[Hashable] = []
        self.values: dict[Hashable, float] = {}
        self.likely: set[Hashable] = set()
        """The running candidates of likely drafts, which a long shot must not stop or slow."""
        self._keys = {each.id: key_of(each.call) for each in live}

    def drafted(self) -> list[Live]:
        """The candidates that the scheduler may drop: not pinned, nor beneath one that is."""
        held = self._with_ancestors(each.id for each in self.kept.values() if each.pinned)
        return [each for each in self.kept.values() if each.id not in held]

    def busy(self) -> int:
        return sum(map(_uses_core, self.kept.values()))

    def value(self, candidate: Live) -> float:
        return self.values.get(candidate.id, 0.0)

    def cheapest(self, on_core: bool = False, sparing: Iterable[Hashable] = ()) -> Live | None:
        spared = self._with_ancestors(sparing)
        choice = (
            c for c in self.drafted() if c.id not in spared and (_uses_core(c) or not on_core)
        )
        return min(choice, key=lambda each: (self.value(each), each.started), default=None)

    def serving(self, calls: Sequence[Call]) -> list[Live]:
        """The longest chain of candidates that runs a prefix of these calls."""
        chain: list[Live] = []
        for key in map(key_of, calls):
            parent = chain[-1].id if chain else None
            links = (c for c in self.kept.values() if c.parent == parent and not c.stale)
            link = next((c for c in links if self._keys[c.id] == key), None)
            if link is None:
                break
            chain.append(link)
        return chain

    def drop(self, ids: Iterable[Hashable]) -> None:
        for id in list(ids):
            if self.kept.pop(id, None) is not None:
                self.dropped.append(id)
                self.drop(c.id for c in self.kept.values() if c.parent == id and not c.pinned)

    def _with_ancestors(self, ids: Iterable[Hashable]) -> set[Hashable]:
        found: set[Hashable] = set()
        for id in ids:
            while id in self.kept and id not in found:
                found.add(id)
                id = self.kept[id].parent
        return found


def _uses_core(candidate: Live) -> bool:
    return candidate.running and not candidate.awaited and command_of(candidate.call) is not None
