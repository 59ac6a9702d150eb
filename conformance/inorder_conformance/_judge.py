"""One adapter under audit: play stories against it, and turn them into findings."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Self

import attrs

from inorder_conformance import _saved, _timeline
from inorder_conformance._adapter import PROTOCOL
from inorder_conformance._catalogue import CATALOGUE
from inorder_conformance._catalogue.anomaly import FORMS, Anomaly
from inorder_conformance._dice import Dice, SeededDice, examples
from inorder_conformance._freeform import EXPLANATION, FREE_FORM, free_form
from inorder_conformance._history import History
from inorder_conformance._link import AdapterError, Inline, Link, Pipes
from inorder_conformance._oracle import Divergence, diverges
from inorder_conformance._play import play
from inorder_conformance._results import DIVERGENT, Counterexample, Counts, Finding, Verdict
from inorder_conformance._shrink import shrink
from inorder_conformance._snapshot import check_snapshots
from inorder_conformance._story import TOPICS, Story, Turn, Wait
from inorder_conformance._target import Launch
from inorder_conformance._world.stage import World

# By form, because a command costs a hundred times as much as a function.
EXAMPLES = {"functions": 10, "commands": 1}
FREE_FORM_STORIES = {"functions": 60, "commands": 6}
SCENES = {"functions": 8, "commands": 4}
CAMPAIGN_SCENES = {"functions": 40, "commands": 10}
PATIENCE = {"functions": 0.5, "commands": 1.5}
"""Seconds that a runtime gets to misbehave at a gate. Generated stories give it less."""
HURRY = 0.02
LONGEST_LEASE = 5.0
"""Seconds. A longer clock lease is not waited out, and the finding says so."""


@attrs.frozen
class _Played:
    story: Story
    history: History
    divergence: Divergence | None
    within_lease: bool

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
        with contextlib.ExitStack() as self._open:
            self._world = self._open.enter_context(contextlib.closing(World()))
            self._link = self._connect()
            hello = self._link.request("hello", protocol=PROTOCOL)
            declared = self._link.ask(hello)
            self.runtime = f"{declared['name']} {declared.get('version', '')}".strip()[:200]
            self.can = frozenset(declared["capabilities"])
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

    def _play(self, story: Story, *, hurry: bool = False, exact_clock: bool = True) -> _Played:
        killable = not hurry and "restart" in story.needs()
        link = self._own_process() if killable else self._link
        history = play(self._world, link, story, PATIENCE[story.form] * (HURRY if hurry else 1))
        divergence, within_lease = diverges(history, self.lease), False
        if divergence is None and self.lease and exact_clock:
            divergence = diverges(history)
            within_lease = divergence is not None
        if history.untrusted:
            return _Played(story, history, None, False)
        snapshots = check_snapshots(history.log or b"")
        if divergence is None and snapshots.broken:
            expected = "reads that were current together"
            last = len(history.events) - 1
            divergence = Divergence(last, None, "the runtime's log:", expected, snapshots.broken)
        held = min(snapshots.held, history.decisions)  # the log may hold earlier stories too
        self._counts += Counts(1, history.decisions, history.early, history.reuses, held)
        return _Played(story, history, divergence, within_lease)

    def _accuse(self, finding: Finding, played: _Played, *, minimise: bool = True) -> Finding:
        """Shrink a divergence, and see whether the runtime had disclaimed what is left."""
        counts = self._counts

        def fails(story: Story) -> bool:
            nonlocal played
            again = self._play(story, exact_clock=played.within_lease)
            if again.kind != played.kind:
                return False
            played = again
            return True

        if minimise:
            shrink(played.story, fails)
        self._counts = counts  # replays of one failure are not more evidence
        story, history, divergence = played.story, played.history, played.divergence
        assert divergence is not None
        keys = [finding.anomaly, *sorted(story.topics())]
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
        return attrs.evolve(finding, verdict=verdict, note=note, counterexample=counterexample)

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

    def anomaly(self, anomaly: Anomaly, form: str, seed: int, count: int | None) -> Finding:
        finding = Finding(anomaly.name, anomaly.explanation, Verdict.NOT_APPLICABLE)
        stories = {variant: anomaly.story(form, variant) for variant in range(anomaly.variants)}
        variants = [variant for variant, story in stories.items() if story.fits(self.can)]
        if form not in anomaly.forms or not variants:
            missing = anomaly.story(anomaly.forms[0] if form not in anomaly.forms else form).needs()
            lacks = ", ".join(sorted(missing - self.can))
            return attrs.evolve(finding, note=f"needs {lacks}" if lacks else "")
        minimal = [self._play(stories[variant]) for variant in variants]
        late = (self._play(self._outwait(p.story)) for p in minimal if self._can_outwait(p))
        finding = self._search(finding, itertools.chain(minimal, late))
        if finding.verdict in DIVERGENT:
            return self._counted(finding)
        twin = self._play(anomaly.twin(form, variants[0]))
        untested = self._untested(anomaly, twin, minimal)
        verdict = Verdict.INCONCLUSIVE if untested else Verdict.PASS
        finding = self._search(attrs.evolve(finding, verdict=verdict, note=untested), [twin])
        if finding.verdict is Verdict.PASS:
            count = EXAMPLES[form] if count is None else count
            generated = examples(
                lambda dice: anomaly.generate(dice, form, variants, self.can),
                min(count, 1) if anomaly.slow else count,
                f"{seed} {anomaly.name} {form}",
            )
            plays = (self._play(story, hurry=not anomaly.slow) for story in generated)
            finding = self._search(finding, plays)
        return self._counted(finding)

    def _can_outwait(self, played: _Played) -> bool:
        return played.within_lease and self.lease <= LONGEST_LEASE

    def _outwait(self, story: Story) -> Story:
        """The same story, with waits so long that the declared lease runs out."""
        steps = (Wait(s.seconds + self.lease) if isinstance(s, Wait) else s for s in story.steps)
        return attrs.evolve(story, steps=tuple(steps))

    def _untested(self, anomaly: Anomaly, twin: _Played, minimal: list[_Played]) -> str:
        histories = [played.history for played in minimal]
        if all(history.untrusted for history in histories):
            return histories[0].untrusted or ""
        if anomaly.speculative and not any(h.ran_early for h in [twin.history, *histories]):
            return f"with {twin.story.form}, not even its harmless twin ran early"
        if all(history.missed_gate for history in histories):
            return "no tool reached the gate"
        if any(history.unsettled for history in histories):
            return (
                "an early run went on after the reply to 'settle', so it may have seen the change"
            )
        return ""

    def free_form(self, form: str, seed: int, count: int | None) -> Finding:
        count = FREE_FORM_STORIES[form] if count is None else count * 6
        stories = examples(lambda dice: self._tell(dice, form, SCENES[form]), count, f"{seed}")
        return self._mix(form, stories)

    def campaign(self, form: str, seed: str, decisions: int) -> Finding:
        """Free-form stories until this many commit decisions have been audited."""

        def stories() -> Iterator[Story]:
            dice = SeededDice(seed)
            while self._counts.decisions < decisions:
                yield self._tell(dice, form, CAMPAIGN_SCENES[form])

        return self._mix(form, stories())

    def _tell(self, dice: Dice, form: str, scenes: int) -> Story:
        return free_form(dice, form, self.can, self.disclaims.keys(), scenes)

    def _mix(self, form: str, stories: Iterable[Story]) -> Finding:
        finding = Finding(
            FREE_FORM, EXPLANATION, Verdict.INCONCLUSIVE, f"with {form}, nothing ran early"
        )
        if named := sorted(self.disclaims.keys() & CATALOGUE.keys()):
            note = f"it would mix in {named[0]}, which is disclaimed"
            return attrs.evolve(finding, verdict=Verdict.NOT_APPLICABLE, note=note)
        plays = (self._play(story, hurry=True, exact_clock=False) for story in stories)
        finding = self._counted(self._search(finding, plays))
        if finding.verdict is Verdict.INCONCLUSIVE and finding.counts.early:
            return attrs.evolve(finding, verdict=Verdict.PASS, note="")
        return finding

    def replay(self, name: str, story: Story) -> Finding:
        explanation = CATALOGUE[name].explanation if name in CATALOGUE else EXPLANATION
        finding = Finding(name, explanation, Verdict.NOT_APPLICABLE)
        if not story.fits(self.can):
            return attrs.evolve(
                finding, note=f"needs {', '.join(sorted(story.needs() - self.can))}"
            )
        played = self._play(story)
        if played.divergence is not None:
            return self._counted(self._accuse(finding, played, minimise=False))
        note = played.history.untrusted or ""
        verdict = Verdict.INCONCLUSIVE if note else Verdict.PASS
        if not note and not played.history.ran_early:  # which may be the cure, or may hide it
            note = "nothing ran early"
        return self._counted(attrs.evolve(finding, verdict=verdict, note=note))
