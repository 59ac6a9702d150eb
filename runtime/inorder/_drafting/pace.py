"""How long the model takes over a turn, which is all the head start that a draft can have."""

from collections import deque

from inorder._calls.memory import Average

_UNKNOWN_SECONDS = 1.0
_LONGEST_SECONDS = 60.0


class Pace:
    """A call that can be guessed is quick to write, so its own turn is timed apart."""

    def __init__(self) -> None:
        self._turns: deque[float] = deque(maxlen=12)
        self._guessed = Average()
        self._answered_at: float | None = None

    @property
    def thinking(self) -> bool:
        return self._answered_at is not None

    def answered(self, now: float) -> None:
        self._answered_at = now

    def issued(self, now: float, *, guessed: bool) -> None:
        if self._answered_at is None:
            return
        seconds = min(max(0.0, now - self._answered_at), _LONGEST_SECONDS)
        self._answered_at = None
        self._turns.append(seconds)
        if guessed:
            self._guessed.add(seconds)

    def until(self, turns: float) -> float:
        """The seconds of so many turns, of which the last issues a guessed call."""
        if not self._turns:
            return _UNKNOWN_SECONDS * turns
        quick = sorted(self._turns)[len(self._turns) // 4]
        last = self._guessed.value if self._guessed.samples else quick
        return last + (turns - 1) * sum(self._turns) / len(self._turns)
