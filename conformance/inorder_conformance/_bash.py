"""Judge a story's scripts, which the model cannot predict, against plain bash.

An outsider who acts while the runtime is stopped comes before the call or after it. If the call is
`partial`, each file must be as one of those orders or the outsider alone leaves it. If all are as
one order leaves them, the story must go on as that does. A rival excuses no `partial`.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

import attrs

from inorder_conformance._history import Answered, History, Surveyed
from inorder_conformance._oracle import Divergence, show
from inorder_conformance._story import Catch, Configure, Kill, Meddle, Step, Story, Turn

Play = Callable[[Story], History]


def against_bash(story: Story, history: History, plain: Play) -> Divergence | None:
    orders = [_rewritten(story, _outsiders_last)]
    if any(map(_raced, story.steps)):
        orders.append(_rewritten(story, _outsiders_first))
    runs: list[History] = []
    found: list[Divergence] = []
    for order in orders:
        runs.append(plain(order))
        if (divergence := _differs(history, runs[-1])) is None:
            return None
        found.append(divergence)
    if len(orders) > 1 and "sharing" not in story.needs():
        *before, turn = story.steps[: 1 + list(map(bool, map(_raced, story.steps))).index(True)]
        if (at := _partial(history, sum(isinstance(step, Turn) for step in before))) is not None:
            alone = plain(attrs.evolve(story, steps=(*before, *_raced(turn))))
            return _after_partial(history, at + 1, runs, alone)
    if any(_differs(plain(order), run) for order, run in zip(orders, runs, strict=True)):
        history.untrusted = "plain bash does not play the story alike twice"
    return max(found, key=lambda divergence: divergence.event)


def _raced(step: Step) -> list[Meddle]:
    during = step.during if isinstance(step, Turn) else ()
    return [each for each in during if isinstance(each, Meddle) and Catch in map(type, during)]


def _outsiders_last(turn: Turn) -> Iterator[Step]:
    """Nothing is caught in plain bash, so what was to happen meanwhile follows the call."""
    if Catch in map(type, turn.during):
        yield Turn(turn.calls, tuple(each for each in turn.during if not isinstance(each, Kill)))
    else:
        yield Turn(turn.calls) if Kill in map(type, turn.during) else turn


def _outsiders_first(turn: Turn) -> Iterator[Step]:
    yield from (outsiders := _raced(turn))
    yield from [Turn(turn.calls)] if outsiders else _outsiders_last(turn)


def _rewritten(story: Story, rewrite: Callable[[Turn], Iterator[Step]]) -> Story:
    # Plain bash runs from the judge's own process, whose limits are not a story's to change.
    kept = (step for step in story.steps if not isinstance(step, Configure))
    steps = (rewrite(step) if isinstance(step, Turn) else [step] for step in kept)
    return attrs.evolve(story, steps=tuple(step for each in steps for step in each))


def _partial(history: History, turn: int) -> int | None:
    """Where that turn's answer is among the events of scripts, if it is partial."""
    events = (event for _, event in _of_scripts(history))
    answered = [(at, event) for at, event in enumerate(events) if isinstance(event, Answered)]
    at, event = answered[turn]
    return at if any(answer.status == "partial" for answer in event.answers) else None


def _after_partial(
    history: History, at: int, runs: Sequence[History], alone: History
) -> Divergence | None:
    index, survey = _of_scripts(history)[at]
    surveys = [_of_scripts(run)[at][1] for run in runs]
    alike = (
        run for run, each in zip(runs, surveys, strict=True) if not _strays(index, survey, [each])
    )
    if later := [_differs(history, run, at) for run in alike]:
        return later[0] if all(later) else None
    surveys.append(_of_scripts(alone)[-1][1])
    # Until the next call they must stay so, though the runtime clears away its own files.
    resting = takewhile(lambda each: isinstance(each[1], Surveyed), _of_scripts(history)[at:])
    return next(filter(None, (_strays(*each, surveys) for each in resting)), None)


def _differs(history: History, plain: History, start: int = 0) -> Divergence | None:
    pairs = zip(_of_scripts(history)[start:], _of_scripts(plain)[start:], strict=False)
    for (index, event), (_, wanted) in pairs:
        if isinstance(event, Answered) and isinstance(wanted, Answered):
            for at, (got, right) in enumerate(zip(event.answers, wanted.answers, strict=False)):
                seen, due = (
                    (a.status, a.value if a.status == "ok" else None) for a in (got, right)
                )
                if event.killed and got.status == "unknown":
                    return None  # it may have done any part of its work
                recovered = event.killed and got.status == "recovered"
                if got.call.tool == "script" and seen != due and not recovered:
                    return Divergence(index, at, "the answer", show(*due), show(*seen))
        elif divergence := _strays(index, event, [wanted]):
            return divergence
    return None


def _strays(
    index: int, found: Answered | Surveyed, others: Sequence[Answered | Surveyed]
) -> Divergence | None:
    """The first file that is as none of the other surveys has it."""
    surveys = [each.files for each in others if isinstance(each, Surveyed)]
    if not isinstance(found, Surveyed) or not surveys:
        return None
    for path in sorted(set(found.files).union(*surveys)):
        actual, *allowed = (each.get(path, "nothing") for each in (found.files, *surveys))
        if actual not in allowed:
            expected = ", or ".join(dict.fromkeys(allowed))
            return Divergence(index, None, f"{path} holds", expected, actual)
    return None


def _of_scripts(history: History) -> list[tuple[int, Answered | Surveyed]]:
    return [(n, e) for n, e in enumerate(history.events) if isinstance(e, Answered | Surveyed)]
