"""How often a guess made in a given situation has come true."""

from collections.abc import Hashable

import attrs

from inorder._calls.memory import Average, Recent
from inorder_core import Call

_PRIOR_WEIGHT = 4.0
_FADE = 0.98
"""Each trial dims the earlier ones, so imported habits give way to this agent's."""
_HORIZON = 10
"""A guess still open after this many steps was wrong."""


@attrs.frozen
class Guess:
    call: Call
    key: str
    situation: Hashable
    """The kind of evidence, with nothing particular to one task: what is learned carries over."""
    prior: float
    seconds: float | None = None


@attrs.define
class _Tally:
    hits: float = 0.0
    trials: float = 0.0
    distance: Average = attrs.Factory(lambda: Average(1.0, samples=1))


class Odds:
    """Scores every guess, run or not, so that learning costs no execution."""

    def __init__(self) -> None:
        self._tallies: Recent[Hashable, _Tally] = Recent(512)
        self._open: dict[tuple[str, Hashable], int] = {}
        self._now = 0

    def offer(self, guess: Guess) -> tuple[float, float]:
        """Note a guess, and give its probability and its distance."""
        age = self._now - self._open.setdefault((guess.key, guess.situation), self._now)
        tally = self._tallies.touch(guess.situation, _Tally)
        chance = (tally.hits + guess.prior * _PRIOR_WEIGHT) / (tally.trials + _PRIOR_WEIGHT)
        return chance * 0.9**age, tally.distance.value

    def score(self, issued: str, *, changed: bool) -> None:
        """A call was issued. If it changed something, every other open guess went stale."""
        self._now += 1
        for (key, situation), since in list(self._open.items()):
            if key == issued or changed or self._now - since >= _HORIZON:
                del self._open[key, situation]
                tally = self._tallies.touch(situation, _Tally)
                tally.hits = tally.hits * _FADE + (key == issued)
                tally.trials = tally.trials * _FADE + 1
                if key == issued:
                    tally.distance.add(self._now - since)
