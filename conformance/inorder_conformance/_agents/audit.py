"""Audit one agent: play the scenes, then shrink and repeat what diverged."""

import time
from collections.abc import Sequence

import attrs

from inorder_conformance._agents import catalogue
from inorder_conformance._agents.catalogue import ANOMALIES
from inorder_conformance._agents.conversation import Pace
from inorder_conformance._agents.director import LACKS, Director
from inorder_conformance._agents.oracle import DECLINED, FORGOT, Judgement, judge
from inorder_conformance._agents.profile import Profile
from inorder_conformance._agents.record import Record
from inorder_conformance._agents.story import FORM, Scene, Story
from inorder_conformance._agents.targets import known_anomaly
from inorder_conformance._agents.timeline import counterexample
from inorder_conformance._audit import Options
from inorder_conformance._results import Audit, Counts, Finding, Verdict
from inorder_conformance._target import ConformError, Progress

PLAYS = 3
"""How often a story that diverged is played in all, for its rate."""
_SHRINK_PLAYS = 8  # for one finding
_BUDGET = 180  # seconds into the audit, after which nothing is shrunk or tried in its context


def audit(
    profile: Profile,
    options: Options,
    progress: Progress = lambda text: None,
    installing: Progress = lambda text: None,
) -> Audit:
    """The agent's failure is not raised: it is the audit's `error`."""
    try:
        names = _chosen(options)
        profile = profile.installed(installing)
    except ConformError as error:
        return Audit(profile.name, capabilities=(FORM,), error=str(error))
    package, started = profile.package, time.monotonic()
    runtime = f"{package.name} {package.version}" if package else profile.name
    result = Audit(profile.name, runtime, (FORM,), profile.disclaims)
    with Director(profile, Pace(options.timeout), isolated=options.isolated) as director:
        auditor = _Auditor(profile, director, progress)
        try:
            if options.replay is None:
                auditor.survey(names, catalogue.scenes(options.seed, options.examples or 1))
            elif isinstance(story := options.replay[1], tuple):
                auditor.replay(known_anomaly(options.replay[0]), story)
        except ConformError as error:
            result = attrs.evolve(result, error=str(error))
        except OSError as error:  # the agent removed its folder, say, or the disk is full
            result = attrs.evolve(result, error=f"the judge could not use its world: {error}")
    return attrs.evolve(
        result,
        capabilities=(FORM, *sorted(director.can)),
        findings=tuple(auditor.findings),
        seconds=round(time.monotonic() - started, 2),
    )


def _chosen(options: Options) -> list[str]:
    if options.decisions or options.form:
        raise ConformError("--decisions and --form are for runtimes. For more stories: --examples")
    only = [known_anomaly(name) for name in options.only] or ANOMALIES
    part, parts = options.shard
    return [name for name in ANOMALIES if name in only][part - 1 :: parts]


class _Auditor:
    def __init__(self, profile: Profile, director: Director, progress: Progress) -> None:
        self._profile, self._director, self._progress = profile, director, progress
        self._deadline = time.monotonic() + _BUDGET
        self.findings: list[Finding] = []

    def _learn(self, scenes: Sequence[Scene]) -> None:
        self._progress("starting it, and trying its tools")
        self._director.learn({need for scene in scenes for need in scene.needs()})

    def _lack(self, scenes: Sequence[Scene]) -> str:
        lacking = {need for scene in scenes for need in scene.needs()} - self._director.can
        return "; ".join(LACKS[need] for need in sorted(lacking))

    def _judge(self, records: Sequence[Record]) -> list[Judgement]:
        return [judge(record, self._director.manner) for record in records]

    def _hidden(self, name: str, records: Sequence[Record]) -> bool:
        """Whether every story of this anomaly has stopped at another."""
        judged = self._judge([record for record in records if name in record.scene.tests])
        return all(each.divergence and each.divergence.anomaly != name for each in judged)

    def survey(self, names: Sequence[str], generated: Sequence[Scene]) -> None:
        wanted = [scene for scene in generated if set(scene.tests) & set(names)]
        self._learn(wanted)
        scenes = [scene for scene in wanted if scene.needs() <= self._director.can]
        records = []
        for number, scene in enumerate(scenes, 1):
            self._progress(f"story {number} of {len(scenes)} ({scene.tests[0]})")
            records.append(self._director.play(scene))
            last_chance = set(names) & set(scene.tests)
            last_chance -= {name for later in scenes[number:] for name in later.tests}
            for _ in range(PLAYS - 1):  # the fault that is in the way may be a matter of chance
                if any(self._hidden(name, records) for name in last_chance):
                    records.append(self._director.play(scene))
        self._director.rest()
        judged = self._judge(records)
        for name in names:
            own = [each for each in judged if name in each.record.scene.tests]
            # Each story is counted once, so that the audit's counts add up.
            counted = [
                j for j in own if name == next(n for n in j.record.scene.tests if n in names)
            ]
            counts = Counts(len(counted), sum(each.calls for each in counted))
            if diverged := _showing(name, judged):
                finding = self._confirm(name, diverged)
            elif own:
                finding = self._clean(name, own)
            else:
                lack = self._lack([scene for scene in wanted if name in scene.tests])
                finding = Finding(name, ANOMALIES[name], Verdict.NOT_APPLICABLE, lack)
            self.findings.append(attrs.evolve(finding, counts=counts))
        self._director.rest()

    def replay(self, name: str, story: Story) -> None:
        self._learn(story)
        if lack := self._lack(story):
            self.findings.append(Finding(name, ANOMALIES[name], Verdict.NOT_APPLICABLE, lack))
            return
        records = []
        for number in range(1, PLAYS + 1):
            self._progress(f"play {number} of {PLAYS}")
            records.append([self._director.play(scene) for scene in story])
            if len(story) > 1:  # it depends on what the conversation has held
                self._director.rest()
        self._director.rest()
        plays = [self._judge(play) for play in records]
        judged = [each for play in plays for each in play]
        counts = Counts(len(judged), sum(each.calls for each in judged))
        for other in ANOMALIES:
            if diverged := _showing(other, judged):
                rate = sum(bool(_showing(other, play)) for play in plays)
                self.findings.append(self._accuse(other, story, diverged[0], rate))
        self.findings = self.findings or [self._clean(name, [play[-1] for play in plays])]
        self.findings[0] = attrs.evolve(self.findings[0], counts=counts)

    def _again(self, name: str, story: Story, *, to_the_end: bool = False) -> list[Judgement]:
        records = [self._director.play(scene) for scene in story]
        if to_the_end:
            self._director.rest()
        return _showing(name, self._judge(records))

    def _confirm(self, name: str, diverged: Sequence[Judgement]) -> Finding:
        first = min(diverged, key=lambda each: _preference(name, each))
        self._progress(f"shrinking {name}")
        best = self._shrink(name, first)
        story: Story = (best.record.scene,)
        self._progress(f"repeating {name}")
        rate = 1
        for _ in range(PLAYS - 1):
            rate += bool(self._again(name, story, to_the_end=_is_late(best)))
        context = first.record.context
        if rate == 1 and len(context) > 1 and time.monotonic() < self._deadline:
            # It may need what came before it, or be rare and need many calls.
            self._progress(f"repeating {name} with the stories before it")
            self._director.rest()
            plays = (self._again(name, context, to_the_end=True) for _ in range(PLAYS - 1))
            if repeats := sum(map(bool, plays)):
                return self._accuse(name, context, first, 1 + repeats)
        return self._accuse(name, story, best, rate)

    def _shrink(self, name: str, best: Judgement) -> Judgement:
        """Each play of a scene with a signal costs a start, and such scenes are small already."""
        tried: list[Scene] = []
        while len(tried) < _SHRINK_PLAYS and time.monotonic() < self._deadline:
            scene = best.record.scene
            smaller = next((each for each in scene.smaller() if each not in tried), None)
            if smaller is None or scene.signal or len(scene.acts) <= 2:
                break
            tried.append(smaller)
            best = next(iter(self._again(name, (smaller,))), best)
        return best

    def _clean(self, name: str, judged: Sequence[Judgement]) -> Finding:
        if any(not each.divergence and not each.untested for each in judged):
            return Finding(name, ANOMALIES[name], Verdict.PASS)
        several = all("batches" in each.record.scene.needs() for each in judged)
        declined = all(not each.divergence and each.untested == DECLINED for each in judged)
        if several and declined and self._director.manner.width == 1:
            why = "it runs only the first call of a turn"
            return Finding(name, ANOMALIES[name], Verdict.NOT_APPLICABLE, why)
        why = judged[0].untested
        advice = "See that it takes five turns, runs each call unasked, and survives an odd reply"
        if divergence := judged[0].divergence:
            why, advice = f"its stories stop at {divergence.anomaly}", "Mend that first"
        elif why == FORGOT:
            advice = "See that `resume` continues the last session, and that each turn is saved"
        return Finding(name, ANOMALIES[name], Verdict.INCONCLUSIVE, why, advice=advice)

    def _accuse(self, name: str, story: Story, judgement: Judgement, rate: int) -> Finding:
        assert judgement.divergence is not None
        example = counterexample(story, judgement.record, judgement.divergence)
        reason = self._profile.disclaims.get(name)
        verdict = Verdict.VIOLATION if reason is None else Verdict.DISCLAIMED
        note = "; ".join(filter(None, (f"{rate} of {PLAYS} plays", reason)))
        return Finding(name, ANOMALIES[name], verdict, note, counterexample=example)


def _showing(name: str, judged: Sequence[Judgement]) -> list[Judgement]:
    return [each for each in judged if each.divergence and each.divergence.anomaly == name]


def _preference(name: str, judgement: Judgement) -> tuple[object, ...]:
    """The example that is likeliest to repeat, and then the smallest."""
    scene = judgement.record.scene
    gated, by_terminal = any(act.held for act in scene.acts), scene.turns[-1].group
    return _is_late(judgement), name not in scene.tests, not gated, not by_terminal, len(scene.acts)


def _is_late(judgement: Judgement) -> bool:
    return judgement.divergence is not None and judgement.divergence.round is None
