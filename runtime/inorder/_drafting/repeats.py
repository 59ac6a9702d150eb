"""Calls that the agent has made before, and is likely to make again after an edit."""

import re
from collections.abc import Iterator

import attrs

from inorder._calls.memory import Recent
from inorder._calls.pipeline import split
from inorder._drafting.event import Event
from inorder._drafting.files import Files, stem_of, subject_of
from inorder._drafting.odds import Guess
from inorder._drafting.shapes import bare, command_of, gist_of, shape_of, with_command
from inorder_core import Call

_OFFERED = 10
_LARGEST_CALL = 8192
_SLOW_LOOK_SECONDS = 0.25
_TEST_RUNNER = re.compile(r"test|spec\b|\b(jest|mocha|tap|tape|tox|nox)\b")
_BY_RECENCY = (0.35, 0.2, 0.1)
_INTERPRETED = re.compile(r"\$ (python|node|ruby|perl|php)[\d.]*( (?!-m).*)?$")


@attrs.define
class _Past:
    call: Call
    stems: frozenset[str]
    """The files that the call names."""
    runs: int = 0
    failed: bool = False
    seconds: float | None = None
    changes: int = 0
    """How many changes had been made when it last ran."""
    prose_changed: bool = False
    round: int = -2
    streak: int = 0
    """In how many rounds in a row it has run."""
    prompted_by: Recent[str, None] = attrs.Factory(lambda: Recent(8))
    """Files after whose edits it ran."""
    follows: str | None = None
    """The call on whose writes it should be drafted."""
    came_after: str | None = None
    """The call that last ran before it, with no edit between."""
    first: bool = False
    """It was the task's first run of a file, which as a rule shows the fault to be mended."""
    spent: bool = False
    """It changed source files, as a patching script does, and is unlikely to be run twice."""


class Repeats:
    def __init__(self) -> None:
        self._habits: Recent[str, tuple[Call, int]] = Recent(256)
        self._favourites: list[tuple[str, Call, int]] = []
        self._past: Recent[str, _Past] = Recent(48)
        self._changes = 0
        self._project_changed_at = 0
        """The latest change that was more than scratch work."""
        self._round = 0
        """A round is some edits and the runs that follow them."""
        self._edited: list[str] = []
        self._previous: str | None = None

    def end_task(self) -> None:
        """Keep only which calls followed edits, in case the next task is in the same project."""
        for key, past in self._past.items():
            if past.prompted_by:
                tasks = self._habits.get(key, (past.call, 0))[1] + 1
                self._habits.put(key, (past.call, tasks))
        habits = [(key, call, tasks) for key, (call, tasks) in reversed(self._habits.items())]
        self._favourites = sorted(habits, key=lambda habit: -habit[2])[:3]
        self._past.clear()
        self._changes = self._project_changed_at = 0
        self._edited, self._previous = [], None

    def resume(self) -> None:
        """Another run begins in the same project, in which anything may have changed."""
        self._changes += 1
        self._project_changed_at, self._previous = self._changes, None

    def observe(self, event: Event, files: Files) -> None:
        if event.changes and not event.changes_code:
            for past in self._past.values():
                past.prose_changed = True
        elif event.changes:
            fresh = self._previous is not None
            self._round += fresh
            self._edited = [*event.written, *([] if fresh else self._edited)][:8]
            self._changes += 1
            self._previous = None
            if not self._is_scratch_work(event, files):
                self._project_changed_at = self._changes
        if event.command and event.command.removed:
            gone = set(map(stem_of, event.command.removed))
            for key in [key for key, past in self._past.items() if past.stems & gone]:
                del self._past[key]
        if (call := _repeatable(event)) is not None:
            self._remember(call, event, files.named)

    def guesses(self) -> Iterator[Guess]:
        subjects = set(map(subject_of, self._edited[:1]))
        ranked = [(key, past) for key, past in reversed(self._past.items()) if not past.spent]
        rank = 0
        for index, (key, past) in enumerate(ranked):
            about = any(subject_of(stem) in subjects for stem in past.stems)
            again = past.runs > 1 and any(path in past.prompted_by for path in self._edited[:1])
            if shape_of(past.call).endswith(" -c") and past.runs == 1:
                continue  # A line of code is typed to answer one question.
            if index < _OFFERED or about or again or past.first:
                yield self._guess(key, past, 0 if past.first else min(rank, 2), about or again)
                rank += past.changes < self._changes
        for key, call, tasks in self._favourites if self._changes else ():
            if key not in self._past:
                yield Guess(call, key, ("habit", min(tasks, 3)), prior=0.08 * min(tasks, 3))

    def follows(self, key: str) -> str | None:
        """The call that this one came after last time, if that is still to be made again."""
        before = self._past[key].follows if key in self._past else None
        return None if before is None or self.is_fresh(before) else before

    def is_fresh(self, key: str) -> bool:
        """Whether the call has been made since the last change."""
        return key in self._past and self._past[key].changes == self._changes

    def _is_scratch_work(self, event: Event, files: Files) -> bool:
        """Whether the agent only made a file, or changed or removed a script of its own."""
        removed = event.command.removed if event.command else ()
        changed = [path for path in event.written if path not in files.new]
        return (
            bool(event.written or removed)
            and all(map(files.is_agents_own, (*changed, *removed)))
            and all(any(stem_of(p) in past.stems for past in self._past.values()) for p in changed)
        )

    def _remember(self, call: Call, event: Event, named: list[str]) -> None:
        key = event.key if call is event.step.call else gist_of(call)
        past = self._past.touch(key, lambda: _Past(call, frozenset(map(stem_of, named))))
        past.call = call
        past.first |= bool(named) and not any(each.first for each in self._past.values())
        past.runs += 1
        past.failed, past.seconds = event.step.failed, event.step.seconds
        past.changes, past.prose_changed = self._changes, False
        if past.round != self._round:
            past.streak = past.streak + 1 if past.round == self._round - 1 else 1
            past.round = self._round
        before = self._past.get(self._previous or "") if self._previous != key else None
        # Two runs share caches, so a draft of one on the other is lost unless both come.
        habitual = self._previous == past.came_after
        past.follows = None
        if before and (habitual or _may_build(before.call)) and not _is_respelt(before.call, call):
            past.follows = self._previous
        past.came_after = self._previous
        past.spent = bool(event.written) and not event.edits and past.runs == 1
        for path in self._edited:
            past.prompted_by.put(path, None)
        self._previous = key

    def _guess(self, key: str, past: _Past, rank: int, related: bool) -> Guess:
        if past.changes == self._changes:
            situation: tuple[object, ...] = (
                "unchanged",
                past.failed,
                past.runs > 1,
                past.prose_changed,
                filtered := split(command_of(past.call) or "") is not None,
            )
            # A filter may have hidden what the agent wanted to see.
            return Guess(past.call, key, situation, 0.15 if filtered else 0.025, past.seconds)
        prior = _BY_RECENCY[rank]
        concerned = related or past.changes < self._project_changed_at
        if concerned and past.streak > 1 and past.round == self._round - 1:
            situation = ("routine", min(past.streak, 3), rank > 0)
            prior = (0.55 if past.streak == 2 else 0.7) * (0.5 if rank else 1)
            return Guess(past.call, key, situation, prior, past.seconds)
        odds = prior / (1 - prior) * (2 if past.failed else 1) * 1.5 ** min(past.runs - 1, 4)
        odds *= 2.5 if related else 1 if concerned else 0.2
        situation = ("repeat", rank, past.failed, past.runs > 1, related, concerned)
        return Guess(past.call, key, situation, odds / (1 + odds), past.seconds)


def _is_respelt(before: Call, call: Call) -> bool:
    """`make 2>&1 | tail` after `make` is a second look, and next time only one of them comes."""
    first, second = command_of(before), command_of(call)
    if first is None or second is None or before.args.get("cwd") != call.args.get("cwd"):
        return False
    return bare(first) == bare(second)


def _may_build(call: Call) -> bool:
    shape = shape_of(call)
    return not (_TEST_RUNNER.search(shape) or _INTERPRETED.match(shape))


def _repeatable(event: Event) -> Call | None:
    """The call, or its part after an edit, if it could be worth running early."""
    call, command = event.step.call, event.command
    if command is not None and command.rerun is not None:
        call = with_command(call, command.rerun)
    elif event.edits:
        return None
    slow = (event.step.seconds or 0.0) >= _SLOW_LOOK_SECONDS
    worthwhile = slow or (command is not None and command.runs)
    return call if worthwhile and len(repr(call.args)) <= _LARGEST_CALL else None
