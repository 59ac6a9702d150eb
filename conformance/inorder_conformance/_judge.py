"""One adapter under audit: play stories against it, and turn them into findings."""

import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator
from typing import Self

import attrs

from inorder_conformance import _mistakes, _saved, _timeline
from inorder_conformance._adapter import PROTOCOL
from inorder_conformance._adapters.controls import Serial
from inorder_conformance._bash import against_bash
from inorder_conformance._catalogue import CATALOGUE
from inorder_conformance._catalogue.anomaly import FORMS, Anomaly
from inorder_conformance._conversations import conversation
from inorder_conformance._dice import Dice, SeededDice, examples
from inorder_conformance._freeform import EXPLANATION, FREE_FORM, free_form
from inorder_conformance._history import History
from inorder_conformance._link import AdapterError, Inline, Link, Pipes
from inorder_conformance._oracle import Divergence, Terms, diverges
from inorder_conformance._play import play
from inorder_conformance._results import DIVERGENT, Counterexample, Counts, Finding, Verdict
from inorder_conformance._shrink import shrink
from inorder_conformance._snapshot import check_snapshots
from inorder_conformance._story import (
    TOPICS,
    Cancel,
    Catch,
    Draft,
    Fault,
    Kill,
    Landing,
    Macro,
    Propose,
    Story,
    Turn,
    Wait,
)
from inorder_conformance._target import ConformError, Launch
from inorder_conformance._world.stage import World

# By form, because a command costs a hundred times as much as a function.
EXAMPLES = {"functions": 10, "commands": 1}
FREE_FORM_STORIES = {"functions": 60, "commands": 6}
SCENES = {"functions": 8, "commands": 4}
CAMPAIGN_SCENES = {"functions": 40, "commands": 10}
PATIENCE = {"functions": 0.5, "commands": 1.5}
"""Seconds that a runtime gets to misbehave at a gate. A story's pace is its share of that."""
HURRY, BRISK, FULL, AMPLE = 0.02, 0.15, 1.0, 4.0
LONGEST_LEASE = 5.0
"""Seconds. A longer clock lease is not waited out, and the finding says so."""
_RACES = 6
"""How often the judge tries to act while files are landing."""
_SHRINKING_SECONDS = 15
_CONTROLS = {"approval", "cancellation", "restart", "forks", "resumes", "settings"}

_FIRST_TOOLS = (
    *("echo", "items", "edition", "nonce", "read", "require", "follow", "exists", "permissions"),
    *("modified", "listing", "write", "append", "edit", "duplicate", "protect", "mkdir", "remove"),
    *("reset", "fetch", "now", "send", "deploy"),
)
"""The function tools of an adapter that does not list its own."""
_FIRST_FAULTS = ("refuses", "doubts", "lags", "hides", "shouts", "stalls", "works")
"""The same for its store's faults."""

_NOTHING_EARLY = (
    "Have `draft` start the runtime's early work, and `settle` wait for it. If the runtime never"
    " runs such a call early, drop `drafts` from its capabilities."
)
_NO_GATE = "Run the judge's own tool or command, unchanged. Holding a command needs Linux."
_UNSETTLED = "Have `settle` wait until every early run has ended."
_TRY_AGAIN = "Run it again, on a machine that is less busy."


@attrs.frozen
class _Played:
    story: Story
    history: History
    divergence: Divergence | None
    within_lease: bool
    pace: float

    @property
    def kind(self) -> tuple[bool, bool] | None:
        """What shrinking must keep, so that it does not slide into a lesser failure."""
        return (self.divergence.answer is None, self.within_lease) if self.divergence else None


class Judge:
    def __init__(self, launch: Launch, timeout: float) -> None:
        self._launch = launch
        self._timeout = timeout
        self._counts = Counts()
        self._pipes: Link | None = None
        self._second: Link | None = None
        self._terms = Terms()
        self._cleared: set[str] = set()  # the forms in which the adapter makes no plain mistake
        with contextlib.ExitStack() as self._open:
            self._world = self._open.enter_context(contextlib.closing(World()))
            self._link = self._connect()
            hello = self._link.request("hello", protocol=PROTOCOL)
            declared = self._link.ask(hello)
            self.runtime = f"{declared['name']} {declared.get('version', '')}".strip()[:200]
            self.can = frozenset(declared["capabilities"])
            self._tools = frozenset(declared.get("tools", _FIRST_TOOLS))
            self._faults = frozenset(declared.get("faults", _FIRST_FAULTS))
            self.disclaims: dict[str, str] = declared.get("disclaims", {})
            self.lease: float = declared.get("clock_lease", 0)
            if unknown := sorted(self.disclaims.keys() - {*TOPICS, *CATALOGUE}):
                problem = f"disclaimed {unknown[0][:60]!r}, which is neither an anomaly nor one of"
                raise AdapterError(hello, f"{problem} the topics {', '.join(TOPICS)}")
            self.forms = [form for form in FORMS if form in self.can]
            opened = self._open.pop_all()
        self._open = opened

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._open.close()

    def _connect(self) -> Link:
        if self._launch.inline is None:
            return self._own_process()
        from inorder_conformance._adapters.bundled import create

        inline = Inline(create(self._launch.inline), self._world.mark, self._timeout)
        return self._open.enter_context(contextlib.closing(inline))

    def _own_process(self) -> Link:
        if self._pipes is None:
            pipes = contextlib.closing(Pipes(self._launch, self._timeout))
            self._pipes = self._open.enter_context(pipes)
            if self._launch.inline is not None:
                self._pipes.ask(self._pipes.request("hello", protocol=PROTOCOL))
        return self._pipes

    def _second_process(self) -> Link:
        if self._second is None:
            pipes = contextlib.closing(Pipes(self._launch, self._timeout))
            self._second = self._open.enter_context(pipes)
            self._second.ask(self._second.request("hello", protocol=PROTOCOL))
        return self._second

    def _play(self, story: Story, pace: float = FULL, *, exact_clock: bool = True) -> _Played:
        needs = story.needs()
        apart = needs & {"restart", "settings"} or story.has(Catch)
        second = self._second_process() if "sharing" in needs else None
        link = self._own_process() if apart else self._link
        for _ in range(_RACES):
            history = play(self._world, link, story, PATIENCE[story.form] * pace, second)
            history.lost_race &= history.reuses > 0  # a real run has no promotion to race
            if not history.lost_race:
                break
        divergence = diverges(history, attrs.evolve(self._terms, lease=self.lease))
        within_lease = False
        if divergence is None and self.lease and exact_clock:
            divergence = diverges(history, self._terms)
            within_lease = divergence is not None
        if divergence is None and story.scripted:
            divergence = against_bash(story, history, self._in_bash)
        if history.untrusted:
            return _Played(story, history, None, False, pace)
        snapshots = check_snapshots(history.log or b"")
        if divergence is None and snapshots.broken:
            expected = "reads that were current together"
            last = len(history.events) - 1
            divergence = Divergence(last, None, "the runtime's log:", expected, snapshots.broken)
        held = min(snapshots.held, history.decisions)  # the log may hold earlier stories too
        self._counts += Counts(1, history.decisions, history.early, history.reuses, held)
        return _Played(story, history, divergence, within_lease, pace)

    def _in_bash(self, story: Story) -> History:
        with contextlib.closing(Inline(Serial(), self._world.mark, self._timeout)) as bash:
            return play(self._world, bash, story, 0)

    def _clear_the_adapter(self, form: str) -> None:
        if form not in self._cleared:
            story = _mistakes.plainest(form, self.can)
            if found := _mistakes.mistake(story, play(self._world, self._link, story, 0)):
                raise ConformError(f"the adapter {found}")
            self._cleared.add(form)

    def _again(self, played: _Played, story: Story, pace: float) -> _Played | None:
        again = self._play(story, pace, exact_clock=played.within_lease)
        return again if again.kind == played.kind else None

    def _confirmed(self, played: _Played) -> _Played | None:
        """A cancel may be slow to be heard, and a kill may tear a write. Neither does so twice."""
        if not played.story.has(Cancel, Kill, Landing, Catch):
            return played
        pace = AMPLE if self._terms.stops or self._terms.keeps else played.pace
        tries = (self._again(played, played.story, pace) for _ in range(1 + (pace != AMPLE)))
        return next(filter(None, tries), None)

    def _shrunk(self, played: _Played) -> _Played:
        deadline = time.monotonic() + _SHRINKING_SECONDS

        def fails(story: Story) -> bool:
            nonlocal played
            again = self._again(played, story, played.pace)
            played = again or played
            return again is not None

        if not played.story.has(Landing, Catch):  # there is nothing to spare, and plays are dear
            shrink(played.story, fails, lambda: time.monotonic() < deadline)
        return played

    def _accuse(self, finding: Finding, found: _Played, *, minimise: bool = True) -> Finding:
        """Shrink a divergence, and see whether the runtime had disclaimed what is left."""
        counts = self._counts
        self._clear_the_adapter(found.story.form)
        small = self._shrunk(found) if minimise else found
        played = self._confirmed(small)
        if played is None and small.story != found.story:
            played = self._confirmed(found)
        self._counts = counts  # replays of one failure are not more evidence
        if played is None:
            return finding
        story, history, divergence = played.story, played.history, played.divergence
        assert divergence is not None
        keys = [
            finding.anomaly,
            *sorted(story.topics() - ({"order"} if self._terms.any_order else set())),
        ]
        reasons = [f"{key}: {self.disclaims[key]}" for key in keys if key in self.disclaims]
        if played.within_lease:
            untested = ", which is too long to wait out" * (self.lease > LONGEST_LEASE)
            reasons.append(f"within its clock lease of {self.lease:g} s{untested}")
        counterexample = Counterexample(
            _timeline.summary(divergence, history),
            _timeline.timeline(history, divergence),
            _saved.encode(story),
            len(story.acts(Turn)),
        )
        verdict = Verdict.DISCLAIMED if reasons else Verdict.VIOLATION
        note = "".join(reasons[:1])[:500]
        return attrs.evolve(
            finding, verdict=verdict, note=note, counterexample=counterexample, advice=""
        )

    def _search(self, finding: Finding, plays: Iterable[_Played]) -> Finding:
        """Stop at a violation. A disclaimed divergence is kept, in case none comes."""
        for played in plays:
            if played.divergence is None:
                continue
            if finding.verdict is not Verdict.DISCLAIMED or not played.within_lease:
                accused = self._accuse(finding, played)
                if accused.verdict is Verdict.VIOLATION or finding.verdict not in DIVERGENT:
                    finding = accused
            if finding.verdict is Verdict.VIOLATION or finding.anomaly in self.disclaims:
                break
        return finding

    def _counted(self, finding: Finding) -> Finding:
        counts, self._counts = self._counts, Counts()
        return attrs.evolve(finding, counts=counts)

    def _hold_to(self, anomaly: Anomaly | None) -> None:
        """A runtime that disclaims `order` is still held to all that no order would explain."""
        self._terms = Terms() if anomaly is None else anomaly.terms
        if anomaly is not None and "order" in self.disclaims and not anomaly.of_order:
            self._terms = attrs.evolve(self._terms, any_order=True)

    def _lacks(self, story: Story, anomaly: Anomaly | None = None) -> list[str]:
        """The capabilities, tools, faults or programs without which it cannot be played."""
        tools = {call.tool for call in story.acts()} if story.form == "functions" else set()
        faults = {step.how for step in story.steps if isinstance(step, Fault)}
        needs = story.needs() | (anomaly.needs if anomaly else set())
        return (
            sorted(needs - self.can)
            or [f"the tool {tool}" for tool in sorted(tools - self._tools)]
            or [f"a store that {how}" for how in sorted(faults - self._faults)]
            or [f"the program {program}" for program in sorted(story.missing_programs())]
        )

    def _playable(self, anomaly: Anomaly, form: str) -> dict[int, Story]:
        stories = {
            variant: story
            for variant, story in anomaly.stories(form).items()
            if story.fits(self.can) and not self._lacks(story, anomaly)
            if not (self._terms.any_order and story.races())
        }
        if self._terms.any_order and "effect-repeated-after-kill" in self.disclaims:
            # It may run that later call twice, which is no fault of the kind being looked for.
            stories = {n: story for n, story in stories.items() if not story.kills_ahead()}
        if form == "functions":
            return stories
        # Commands are dear. Drafts show most of what a cache does, and functions what a loop does.
        kept = [n for n in stories if n <= anomaly.variants or "drafts" not in self.can]
        if "functions" in self.can and "functions" in anomaly.forms and not anomaly.speculative:
            kept = [
                n
                for n in kept
                if n % (2 if stories[n].has(Kill) else 4) == 0  # each form has its own recovery
                or not _as_functions(stories[n]).fits(self.can)
            ]
        return {n: stories[n] for n in kept} or stories

    def anomaly(self, anomaly: Anomaly, form: str, seed: int, count: int | None) -> Finding:
        finding = Finding(anomaly.name, anomaly.explanation, Verdict.NOT_APPLICABLE)
        self._hold_to(anomaly)
        stories = self._playable(anomaly, form) if form in anomaly.forms else {}
        if not stories:
            own = anomaly.stories(form if form in anomaly.forms else anomaly.forms[0]).values()
            lacks = min((self._lacks(story, anomaly) for story in own), key=len)
            return attrs.evolve(finding, note=f"needs {', '.join(lacks)}" if lacks else "")
        played: list[_Played] = []

        def minimal() -> Iterator[_Played]:
            for story in stories.values():
                played.append(self._play(story, BRISK if anomaly.brisk and played else FULL))
                yield played[-1]
            yield from (self._play(self._outwait(p.story)) for p in played if self._can_outwait(p))

        finding = self._search(finding, minimal())
        if finding.verdict in DIVERGENT:
            return self._counted(finding)
        variants, twins = list(stories), []
        if anomaly.speculative and stories[variants[0]].has(Draft, Macro, Propose):
            twins.append(self._play(anomaly.twin(form, variants[0])))
        note, advice = _untested(twins, played)
        verdict = Verdict.INCONCLUSIVE if note else Verdict.PASS
        finding = attrs.evolve(finding, verdict=verdict, note=note, advice=advice)
        finding = self._search(finding, twins)
        if finding.verdict is Verdict.PASS and not anomaly.fixed:
            count = EXAMPLES[form] if count is None else count
            generated = examples(
                lambda dice: anomaly.generate(dice, form, variants, self.can),
                min(count, 1) if anomaly.slow else count,
                f"{seed} {anomaly.name} {form}",
            )
            pace = FULL if anomaly.slow and not anomaly.brisk else HURRY
            finding = self._search(finding, (self._play(story, pace) for story in generated))
        return self._counted(finding)

    def _can_outwait(self, played: _Played) -> bool:
        return played.within_lease and self.lease <= LONGEST_LEASE

    def _outwait(self, story: Story) -> Story:
        """The same story, with waits so long that the declared lease runs out."""
        steps = (Wait(s.seconds + self.lease) if isinstance(s, Wait) else s for s in story.steps)
        return attrs.evolve(story, steps=tuple(steps))

    def free_form(self, form: str, seed: int, count: int | None) -> Finding:
        count = FREE_FORM_STORIES[form] if count is None else count * 6
        told = examples(lambda dice: self._tell(dice, form, SCENES[form]), count, f"{seed}")
        dice = SeededDice(f"{seed} {form}")
        # A few have a kill, and one is long enough for a history or a cache to fill.
        lengths = (SCENES[form] * (16 if n == 30 else 2) for n in range(count))
        talks = (self._converse(dice, form, turns, n % 15 == 5) for n, turns in enumerate(lengths))
        return self._mix(form, itertools.chain(told, talks))

    def campaign(self, form: str, seed: str, decisions: int) -> Finding:
        """Free-form stories until this many commit decisions have been audited."""

        def stories() -> Iterator[Story]:
            dice, scenes = SeededDice(seed), CAMPAIGN_SCENES[form]
            while self._counts.decisions < decisions:
                if dice.chance(20):
                    yield self._converse(dice, form, scenes, dice.chance(10))
                else:
                    yield self._tell(dice, form, scenes)

        return self._mix(form, stories())

    def _mixable(self) -> tuple[frozenset[str], list[str]]:
        """The capabilities that keep clear of disclaimed anomalies, and those that none avoids."""
        can, unavoidable = self.can, []
        for name in sorted(self.disclaims.keys() & CATALOGUE.keys()):
            stories = CATALOGUE[name].stories(CATALOGUE[name].forms[0]).values()
            needed = _CONTROLS.intersection(*(story.needs() for story in stories))
            can -= needed - {"approval"} or needed
            unavoidable += [] if needed else [name]
        return can, unavoidable

    def _tell(self, dice: Dice, form: str, scenes: int) -> Story:
        return free_form(dice, form, self._mixable()[0], self.disclaims.keys(), scenes)

    def _converse(self, dice: Dice, form: str, turns: int, kill: bool) -> Story:
        return conversation(
            dice, form, self._mixable()[0], self.disclaims.keys(), turns, kills=kill
        )

    def _mix(self, form: str, stories: Iterable[Story]) -> Finding:
        finding = Finding(FREE_FORM, EXPLANATION, Verdict.PASS)
        self._hold_to(None)
        if named := self._mixable()[1]:
            note = f"it would mix in {named[0]}, which is disclaimed"
            return attrs.evolve(finding, verdict=Verdict.NOT_APPLICABLE, note=note)
        known = (story for story in stories if not self._lacks(story))
        plays = (self._play(story, HURRY, exact_clock=False) for story in known)
        finding = self._counted(self._search(finding, plays))
        if finding.verdict is not Verdict.PASS:
            return finding
        if not finding.counts.stories:
            note, advice = "no story was played", "Give --examples a number above 0."
            return attrs.evolve(finding, verdict=Verdict.INCONCLUSIVE, note=note, advice=advice)
        idle = "drafts" in self.can and not finding.counts.early
        return attrs.evolve(finding, note=f"with {form}, nothing ran early" if idle else "")

    def replay(self, name: str, story: Story) -> Finding:
        explanation = CATALOGUE[name].explanation if name in CATALOGUE else EXPLANATION
        finding = Finding(name, explanation, Verdict.NOT_APPLICABLE)
        if (lacks := self._lacks(story, CATALOGUE.get(name))) or not story.fits(self.can):
            return attrs.evolve(finding, note=f"needs {', '.join(lacks)}")
        self._hold_to(None if story.races() else CATALOGUE.get(name))
        played = self._play(story)
        note, advice = played.history.untrusted or "", _TRY_AGAIN
        verdict = Verdict.INCONCLUSIVE if note else Verdict.PASS
        if not note and story.has(Draft, Macro, Propose) and not played.history.ran_early:
            note = "nothing ran early"  # which may be the cure, or may hide it
        finding = attrs.evolve(finding, verdict=verdict, note=note)
        if verdict is Verdict.INCONCLUSIVE:
            finding = attrs.evolve(finding, advice=advice)
        if played.divergence is not None:
            finding = self._accuse(finding, played, minimise=False)
        return self._counted(finding)


def _untested(twins: list[_Played], played: list[_Played]) -> tuple[str, str]:
    """Why these plays, in which nothing diverged, show nothing, and what to do about it."""
    histories = [each.history for each in played]
    if all(history.untrusted for history in histories):
        return histories[0].untrusted or "", _TRY_AGAIN
    if twins and not any(each.history.ran_early for each in [*twins, *played]):
        return f"with {twins[0].story.form}, no drafted call was seen to run early", _NOTHING_EARLY
    if all(history.missed_gate for history in histories):
        return "no tool reached the gate", _NO_GATE
    if all(history.lost_race for history in histories):
        return "the writes had all landed before the judge could act", _TRY_AGAIN
    if any(history.unsettled for history in histories):
        note = "an early run went on after the reply to 'settle', so it may have seen the change"
        return note, _UNSETTLED
    return "", ""


def _as_functions(story: Story) -> Story:
    return attrs.evolve(story, form="functions")
