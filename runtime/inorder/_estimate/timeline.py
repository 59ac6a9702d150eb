"""A recording as a list of waits, and how much of each could have been hidden."""

import re
import statistics
from collections.abc import Sequence

import attrs

from inorder._drafting.event import Event, read_step
from inorder._drafting.history import HistoryDrafter
from inorder._drafting.shapes import gist_of
from inorder._recordings import Recording

TRACING = 1.15
"""How much longer a command takes when it is run early."""
VALIDATION_SECONDS = 0.01
LEASE_SECONDS = 120.0
DRAFTS_RUN = 3

_NEVER_EARLY = re.compile(
    r"\$ (sleep|date|ps|top|kill|pkill|curl|wget|ssh|scp|docker|kubectl|gh)( |$)"
    r"|(Task|Agent|AskUserQuestion|ExitPlanMode|WebFetch|WebSearch|delegate|browse\w*)$"
)


@attrs.frozen
class Wait:
    """One call. The two starts are indices of the calls whose answers would have launched it."""

    thinking: float
    """The model's seconds since the answer before."""
    seconds: float
    earliest: int | None
    """With perfect prediction. -1 is the start of the run, and None is never early."""
    drafted: int | None
    """With the default drafter."""
    key: str = ""


@attrs.frozen
class Timeline:
    waits: list[Wait]
    closing: float
    """The model's seconds after the last call."""

    @property
    def model_seconds(self) -> float:
        return sum(wait.thinking for wait in self.waits) + self.closing

    def hidden(self, speed: float, *, perfect: bool) -> float:
        """The seconds saved with a model that many times faster. Cores are taken to be free."""
        now = saved = 0.0
        answered = {-1: 0.0}
        for index, wait in enumerate(self.waits):
            now += wait.thinking / speed
            start, left = wait.earliest if perfect else wait.drafted, wait.seconds
            if start is not None and perfect:
                left = max(0.0, answered[start] + wait.seconds - now)
            elif start is not None and now - answered[start] <= LEASE_SECONDS:
                early = max(0.0, answered[start] + wait.seconds * TRACING - now)
                left = min(left, early + VALIDATION_SECONDS)
            saved += wait.seconds - left
            answered[index] = now = now + left
        return saved


def trace(recording: Recording) -> Timeline:
    """Show the run to the default drafter, one step at a time."""
    drafter = HistoryDrafter()
    waits: list[Wait] = []
    running: dict[str, int] = {}
    thinking, last_change = 0.0, -1
    for turn in recording.turns:
        if turn.role == "user":
            # No call can start before the request that it serves, and the user may have edited.
            running, last_change = {}, len(waits) - 1
            continue
        thinking += turn.seconds or 0.0
        for action in (action for action in turn.actions if action.answered):
            event = read_step(action.step())
            earliest = last_change if _could_run_early(event) else None
            drafted = None if earliest is None else running.get(event.key)
            key = event.key if event.command is not None and event.command.runs else ""
            waits.append(Wait(thinking, action.seconds or 0.0, earliest, drafted, key))
            thinking, index = 0.0, len(waits) - 1
            running.pop(event.key, None)
            if event.changes:  # A log does not say what a call read, so any edit spoils all.
                running, last_change = {}, index
            drafter.observe(event.step)
            keys = (gist_of(draft.calls[-1]) for draft in drafter.draft()[:DRAFTS_RUN])
            running = {key: running.get(key, index) for key in keys}
    if recording.format == "claude-code":
        waits = _without_first_use_checks(waits)
    return Timeline(waits, thinking)


def _could_run_early(event: Event) -> bool:
    return not event.changes and _NEVER_EARLY.match(event.shape) is None


def _without_first_use_checks(waits: Sequence[Wait]) -> list[Wait]:
    """Claude Code vets a command the first time it sees it, and logs that as the tool's time.

    Where commands repeat, the difference shows how long that takes. It is moved to the model.
    """
    times: dict[str, list[float]] = {}
    for wait in waits:
        if wait.key:
            times.setdefault(wait.key, []).append(wait.seconds)
    extra = [first - statistics.median(rest) for first, *rest in times.values() if rest]
    check = max(0.0, statistics.median_low(extra)) if extra else 0.0
    corrected = []
    for wait in waits:
        moved = min(check, wait.seconds) if times.pop(wait.key, None) else 0.0
        corrected.append(
            attrs.evolve(wait, thinking=wait.thinking + moved, seconds=wait.seconds - moved)
        )
    return corrected
