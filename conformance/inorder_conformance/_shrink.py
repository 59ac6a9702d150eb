"""Shrink a failing story until no single deletion leaves it failing.

Hypothesis shrinks by replaying a generator's choices hundreds of times. A play can cost a second
of somebody's runtime, so the story itself is cut instead.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import attrs

from inorder_conformance._story import (
    Calling,
    Change,
    Decide,
    Draft,
    During,
    Linger,
    Step,
    Story,
    Turn,
    Wait,
)

T = TypeVar("T")
MAX_PLAYS = 400


def shrink(
    story: Story, fails: Callable[[Story], bool], go_on: Callable[[], bool] = lambda: True
) -> Story:
    tried: set[str] = set()

    def still_fails(candidate: Story) -> bool:
        if len(tried) >= MAX_PLAYS or not go_on() or (key := repr(candidate)) in tried:
            return False
        if _waits(story) and not _waits(candidate) and "clock" in candidate.topics():
            return False  # a busy machine can stand in for the wait once, but not in a replay
        tried.add(key)
        return fails(candidate)

    size = len(story.steps) // 2
    while size > 1:  # long stretches first: most of a free-form story is irrelevant
        for at in reversed(range(0, len(story.steps), size)):
            shorter = attrs.evolve(story, steps=_without(story.steps, at, size))
            if still_fails(shorter):
                story = shorter
        size //= 2
    while smaller := next(filter(still_fails, _smaller(story)), None):
        story = smaller
    return story


def _waits(story: Story) -> bool:
    return any(isinstance(step, Wait) for step in story.steps)


def _without(items: Sequence[T], at: int, count: int = 1) -> tuple[T, ...]:
    return (*items[:at], *items[at + count :])


def _smaller(story: Story) -> Iterator[Story]:
    steps = story.steps
    for at in range(len(steps)) if len(steps) > 1 else ():
        yield attrs.evolve(story, steps=_without(steps, at))
    for at, step in enumerate(steps):
        for simpler in _simpler(step):
            yield attrs.evolve(story, steps=(*steps[:at], *simpler, *steps[at + 1 :]))
    if spare := _unreachable(story):
        yield attrs.evolve(story, files={p: e for p, e in story.files.items() if p not in spare})


def _unreachable(story: Story) -> set[str]:
    """Only these files may go, or a story of stale content would shrink into one of absence."""
    named = attrs.evolve(story, files={}).paths() | {call.cwd for call in story.acts()}
    tops = {path.partition("/")[0] for path in named}
    changes = [(step.path, step.entry) for step in story.everything() if isinstance(step, Change)]
    entries = [*story.files.items(), *changes]
    tops |= {entry.text for path, entry in entries if entry and path in tops}  # links and pointers
    return {path for path in story.files if path.partition("/")[0] not in tops}


def _simpler(step: Step) -> Iterator[tuple[Step, ...]]:
    """Gates stay: without one a race might still fail once, but would not replay."""
    if isinstance(step, Calling) and len(step.calls) > 1:
        for at, call in enumerate(step.calls):
            fewer = attrs.evolve(step, calls=_without(step.calls, at))
            if isinstance(fewer, Draft | Turn):
                fewer = attrs.evolve(fewer, during=() if call.hold else _renumbered(fewer, at))
            yield (fewer,)
    if isinstance(step, Turn) and len(step.calls) > 1:  # a batch may be beside the point
        yield tuple(Turn((call.but(hold=()),)) for call in step.calls)
    if isinstance(step, Turn):
        for at, call in enumerate(step.calls):
            if call.approval:
                calls = (*step.calls[:at], call.but(approval=None), *step.calls[at + 1 :])
                yield (attrs.evolve(step, calls=calls),)
    if isinstance(step, Draft | Turn):
        for at, event in enumerate(step.during):
            if not isinstance(event, Linger):
                yield (attrs.evolve(step, during=_without(step.during, at)),)


def _renumbered(step: Draft | Turn, gone: int) -> tuple[During, ...]:
    return tuple(
        Decide(event.call - 1) if isinstance(event, Decide) and event.call > gone else event
        for event in step.during
        if event != Decide(gone)
    )
