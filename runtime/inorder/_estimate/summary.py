"""Totals over many recordings, and the verdict."""

from collections import Counter
from typing import Any, Literal

import attrs

from inorder._estimate.timeline import trace
from inorder._recordings import Recording

VERSION = 1
SPEEDS = (1, 5, 20)
WORTHWHILE = 1.05

Timings = Literal["full", "tools only", "whole steps only", "none"]
Verdict = Literal["worth it", "not worth it", "no timings", "no tool calls"]


def timings_of(recording: Recording) -> Timings:
    turns = [turn for turn in recording.turns if turn.role == "agent"]
    if any(action.seconds is not None for action in recording.actions()):
        return "full" if any(turn.seconds is not None for turn in turns) else "tools only"
    if any(turn.elapsed is not None for turn in turns):
        return "whole steps only"
    chat = not any(turn.actions for turn in turns)
    return "full" if chat and any(turn.seconds is not None for turn in turns) else "none"


@attrs.define
class Summary:
    """Seconds are added up over the fully timed runs alone; counts are over all."""

    formats: Counter[str] = attrs.Factory(Counter)
    timings: Counter[Timings] = attrs.Factory(Counter)
    calls: int = 0
    predicted: int = 0
    unanswered: int = 0
    model_seconds: float = 0.0
    tool_seconds: float = 0.0
    ceiling: dict[int, float] = attrs.Factory(lambda: dict.fromkeys(SPEEDS, 0.0))
    likely: dict[int, float] = attrs.Factory(lambda: dict.fromkeys(SPEEDS, 0.0))

    def add(self, recording: Recording) -> None:
        timeline, timings = trace(recording), timings_of(recording)
        self.formats[recording.format] += 1
        self.timings[timings] += 1
        self.calls += len(timeline.waits)
        self.unanswered += sum(not action.answered for action in recording.actions())
        self.predicted += sum(wait.drafted is not None for wait in timeline.waits)
        if timings == "full":
            self.model_seconds += timeline.model_seconds
            self.tool_seconds += sum(wait.seconds for wait in timeline.waits)
            for speed in SPEEDS:
                self.ceiling[speed] += timeline.hidden(speed, perfect=True)
                self.likely[speed] += timeline.hidden(speed, perfect=False)

    @property
    def timed(self) -> bool:
        return self.model_seconds > 0

    def total(self, speed: int = 1) -> float:
        return self.model_seconds / speed + self.tool_seconds

    def speed_up(self, saved: dict[int, float], speed: int = 1) -> float:
        return self.total(speed) / max(self.total(speed) - saved[speed], self.model_seconds / speed)

    @property
    def verdict(self) -> Verdict:
        if not self.calls:
            return "no tool calls"
        if not self.timed:
            return "no timings"
        return "worth it" if self.speed_up(self.likely) >= WORTHWHILE else "not worth it"

    def as_json(self) -> dict[str, Any]:
        def rounded(value: float) -> float | None:
            return round(value, 4) if self.timed else None

        def saving(saved: dict[int, float], speed: int) -> dict[str, float]:
            factor = self.speed_up(saved, speed)
            return {"seconds_saved": round(saved[speed], 4), "speed_up": round(factor, 4)}

        return {
            "version": VERSION,
            "verdict": self.verdict,
            "runs": self.formats.total(),
            "formats": dict(sorted(self.formats.items())),
            "timings": dict(sorted(self.timings.items())),
            "calls": self.calls,
            "calls_predicted": self.predicted,
            "calls_unanswered": self.unanswered,
            "model_seconds": rounded(self.model_seconds),
            "tool_seconds": rounded(self.tool_seconds),
            "tool_share": rounded(self.tool_seconds / (self.total() or 1)),
            "speeds": [
                {
                    "model_speed": speed,
                    "tool_share": rounded(self.tool_seconds / self.total(speed)),
                    "ceiling": saving(self.ceiling, speed),
                    "likely": saving(self.likely, speed),
                }
                for speed in (SPEEDS if self.timed else ())
            ],
        }
