"""Audit one target: divide the work, spread it over processes, and merge the findings."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any

import attrs

from inorder_conformance._agents.catalogue import ANOMALIES as OF_AGENTS
from inorder_conformance._agents.story import Story as AgentStory
from inorder_conformance._catalogue import CATALOGUE
from inorder_conformance._catalogue.anomaly import FORMS
from inorder_conformance._freeform import FREE_FORM
from inorder_conformance._judge import Judge
from inorder_conformance._results import Audit, Finding, Verdict
from inorder_conformance._story import Story
from inorder_conformance._target import ConformError, Launch, Progress, Target

NAMES = (*CATALOGUE, FREE_FORM)
_BLOCK = {"functions": 1000, "commands": 250}
"""Decisions in one block of a campaign. Blocks are seeded by number, whoever plays them."""


def _positive(options: object, field: "attrs.Attribute[Any]", value: float) -> None:
    if not 0 < value < float("inf"):
        raise ConformError(f"--{field.name} must be more than 0, not {value}")


def _bounded(seconds: float) -> float:
    """No system call waits much longer than this, which is more than eleven days."""
    return 1e6 if 1e6 < seconds < float("inf") else seconds


@attrs.frozen(kw_only=True)
class Options:
    seed: int = 0
    only: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    examples: int | None = None  # generated stories for each anomaly
    form: str | None = None
    decisions: int = 0  # if set, a campaign of free-form stories in place of the catalogue
    jobs: int = attrs.field(default=1, validator=_positive)
    spread: bool = False  # a whole audit takes the target's own number of jobs
    shard: tuple[int, int] = (1, 1)
    timeout: float = attrs.field(default=60.0, converter=_bounded, validator=_positive)
    replay: tuple[str, Story | AgentStory] | None = None
    isolated: bool = True  # an agent runs in a network namespace

    def __attrs_post_init__(self) -> None:
        if unknown := [name for name in self.only if name not in (*NAMES, *OF_AGENTS)]:
            names = ", ".join(dict.fromkeys((*NAMES, *OF_AGENTS)))
            raise ConformError(f"no anomaly is named {unknown[0]!r}. They are: {names}")
        if self.decisions and self.only:
            raise ConformError(
                "a campaign mixes every anomaly: give --decisions or --only, not both"
            )
        if not 1 <= self.shard[0] <= self.shard[1]:
            raise ConformError("--shard must be I/N, with I from 1 to N")
        if self.form not in (None, *FORMS):
            raise ConformError(f"--form must be functions or commands, not {self.form!r}")
        if self.decisions < 0 or (self.examples or 0) < 0:
            raise ConformError("--decisions and --examples cannot be negative")


def own_the_process() -> None:
    """Leave nothing behind: unwind on SIGTERM, and keep Hypothesis's caches out of the folder."""
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", os.devnull)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def audit(target: Target, options: Options, progress: Progress = lambda text: None) -> Audit:
    """An adapter's failure is not raised: it is the audit's `error`."""
    try:
        if foreign := [name for name in options.only if name not in NAMES]:
            raise ConformError(f"{foreign[0]} is an anomaly of agents, and this is a runtime")
        launch = target.prepare(progress)
    except ConformError as error:
        return Audit(target.name, error=str(error))
    if options.spread and not options.only:
        options = attrs.evolve(options, jobs=target.jobs)
    started = time.monotonic()
    if options.jobs == 1 or options.replay:
        parts = [_work(launch, attrs.evolve(options, jobs=1), 0, progress)]
    else:
        progress(f"in {options.jobs} processes")
        context = multiprocessing.get_context("spawn")
        others = set(multiprocessing.active_children())
        with ProcessPoolExecutor(options.jobs, context, own_the_process) as pool:
            futures = [pool.submit(_work, launch, options, job) for job in range(options.jobs)]
            try:
                parts = [future.result() for future in futures]
            except BrokenProcessPool:
                return Audit(target.name, error="a worker process died: try fewer --jobs")
            except BaseException:
                for worker in set(multiprocessing.active_children()) - others:
                    worker.terminate()
                raise
    return attrs.evolve(
        max(parts, key=lambda part: bool(part.runtime)),
        target=target.name,
        findings=_merge([finding for part in parts for finding in part.findings]),
        error=next((part.error for part in parts if part.error), None),
        seconds=round(time.monotonic() - started, 2),
    )


def _work(launch: Launch, options: Options, job: int, progress: Progress | None = None) -> Audit:
    result, findings, doing = Audit(""), [], ""
    try:
        with Judge(launch, options.timeout) as judge:
            result = Audit(
                "", judge.runtime, tuple(sorted(judge.can)), judge.disclaims, judge.lease
            )
            if options.replay and isinstance(story := options.replay[1], Story):
                findings.append(judge.replay(options.replay[0], story))
            for name, form, block in [] if options.replay else _share(judge, options, job):
                doing = f"in {name} ({form}), "
                if progress:
                    progress(f"{name} ({form})" + (f", block {block + 1}" if block else ""))
                findings.append(_one(judge, options, name, form, block))
                if options.decisions and findings[-1].verdict is Verdict.VIOLATION:
                    break
    except ConformError as error:
        result = attrs.evolve(result, error=f"{doing}{error}")
    except OSError as error:  # the runtime removed the workspace, say, or the disk is full
        result = attrs.evolve(result, error=f"{doing}the judge could not use its world: {error}")
    return attrs.evolve(result, findings=tuple(findings))


def _share(judge: Judge, options: Options, job: int) -> list[tuple[str, str, int]]:
    """This job's part of this shard's part of the work."""
    forms = [form for form in judge.forms if options.form in (None, form)]
    if not forms:
        raise ConformError(f"the runtime does not declare {options.form}, which --form asks for")
    index, shards = options.shard
    if options.decisions:
        blocks = {form: -(-options.decisions // _BLOCK[form]) for form in forms}
        units = [(FREE_FORM, form, block) for form in forms for block in range(blocks[form])]
        return units[index - 1 :: shards][job :: options.jobs]
    names = [name for name in NAMES if not options.only or name in options.only]
    mine = names[index - 1 :: shards][job :: options.jobs]
    return [(name, form, 0) for name in mine for form in forms]


def _one(judge: Judge, options: Options, name: str, form: str, block: int) -> Finding:
    if options.decisions:
        size = min(_BLOCK[form], options.decisions - block * _BLOCK[form])
        return judge.campaign(form, f"{options.seed} {block}", size)
    if name == FREE_FORM:
        return judge.free_form(form, options.seed, options.examples)
    return judge.anomaly(CATALOGUE[name], form, options.seed, options.examples)


def _merge(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """One finding for each anomaly: the most telling, with the counts of all."""
    merged: dict[str, Finding] = {}
    rank = list(Verdict)
    for finding in findings:
        if (other := merged.get(finding.anomaly)) is not None:
            telling = max(other, finding, key=lambda f: (rank.index(f.verdict), bool(f.note)))
            # A pass with one form of tool must not hide that the other was never tested.
            untested = (f for f in (other, finding) if f.verdict is Verdict.INCONCLUSIVE)
            noted = telling if telling.note or telling.counterexample else next(untested, telling)
            counts = other.counts + finding.counts
            finding = attrs.evolve(telling, note=noted.note, advice=noted.advice, counts=counts)
        merged[finding.anomaly] = finding
    order = {name: place for place, name in enumerate(NAMES)}
    return tuple(sorted(merged.values(), key=lambda finding: order.get(finding.anomaly, 0)))
