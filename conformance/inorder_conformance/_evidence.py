"""Work out from the witness's marks which calls ran early, and which were answered by that run.

This feeds the counts and the inconclusive verdict. No violation rests on it.
"""

from collections import Counter
from collections.abc import Sequence, Set

from inorder_conformance._history import History
from inorder_conformance._world.witness import Mark


class Evidence:
    def __init__(self, history: History) -> None:
        self._history = history
        self.read = 0
        self._unclaimed: Counter[str] = Counter()  # early runs that no call has met yet
        self._ever: set[str] = set()
        self._unfinished: set[str] = set()  # drafts that had not ended when they were settled

    def idle(self, marks: list[Mark]) -> None:
        """Account for what ran while no call was issued."""
        self._note(self._take(marks))

    def settled(self, marks: list[Mark], token: str) -> None:
        """The adapter says that no early work is running, so this draft has ended or never will."""
        if (token, "end") in marks:
            self._unfinished.discard(token)
        else:
            self._unfinished.add(token)

    def _note(self, marks: list[Mark]) -> None:
        for token, edge in marks:
            if edge == "start":
                self._unclaimed[token] += 1
                self._ever.add(token)
                self._history.ran_early = True

    def answered(self, marks: list[Mark], issued: Set[str], tokens: Sequence[str]) -> None:
        """Account for a turn: its calls' tokens, and in order those that got an observation."""
        fresh = self._take(marks)
        starts: dict[str, list[int]] = {}
        for at, (token, edge) in enumerate(fresh):
            if edge == "start":
                starts.setdefault(token, []).append(at)
        busy_until = -1
        for index, token in enumerate(tokens):
            runs, wanted = starts.get(token, []), tokens[index:].count(token)
            early = self._unclaimed.pop(token, 0) > 0 or len(runs) > wanted
            if len(runs) < wanted:  # it did not run in this turn
                reused = token in self._ever
                self._history.unsettled |= reused and token in self._unfinished
            else:  # of several runs, the last ones are taken to have answered
                reused = runs[-wanted] < busy_until
                busy_until = max(busy_until, _end(fresh, token, runs[-wanted]))
                starts[token] = runs[len(runs) - wanted + 1 :]
                self._ever.add(token)
            self._unfinished.discard(token)
            self._history.early += early or reused
            self._history.reuses += reused
            self._history.ran_early |= early or reused
        self._note([mark for mark in fresh if mark[0] not in issued])

    def _take(self, marks: list[Mark]) -> list[Mark]:
        fresh = marks[self.read :]
        self.read += len(fresh)
        return fresh


def _end(marks: list[Mark], token: str, start: int) -> int:
    try:
        return marks.index((token, "end"), start)
    except ValueError:
        return start
