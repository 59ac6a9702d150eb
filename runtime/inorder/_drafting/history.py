"""The default drafter, which needs no model."""

import os
from collections.abc import Iterable

import attrs

from inorder._calls.interface import Draft, Step
from inorder._drafting.event import read_step
from inorder._drafting.files import Files
from inorder._drafting.flows import Flows
from inorder._drafting.lasting import Lasting
from inorder._drafting.layout import Layout
from inorder._drafting.odds import Guess, Odds
from inorder._drafting.repeats import Repeats
from inorder._drafting.runners import Runners
from inorder._recordings import read_recordings
from inorder_core import Call

_LEAST_PROBABILITY = 0.04
_MAX_DRAFTS = 12
_MAX_CHAIN = 4


@attrs.frozen
class _Offer:
    guess: Guess
    probability: float
    distance: float


class HistoryDrafter:
    """Guesses from what the agent has done: in this task, and in `recordings` if given.

    It offers repeats of slow calls after an edit, the script just written, the tests of the file
    just changed, and calls whose arguments come from earlier calls and results. How far to trust
    each kind of guess is learned as it goes. Of the project it reads only names, and its memory is
    bounded. Given a `workspace`, it keeps its history for that folder from one run to the next,
    under `$XDG_STATE_HOME/inorder/history`.
    """

    def __init__(
        self,
        recordings: Iterable[str | os.PathLike[str]] = (),
        *,
        workspace: str | os.PathLike[str] | None = None,
    ) -> None:
        if isinstance(recordings, str | os.PathLike):
            raise TypeError(f"recordings is a list of files; write recordings=[{recordings!r}]")
        self._odds = Odds()
        self._files = Files()
        self._repeats = Repeats()
        self._runners = Runners()
        self._flows = Flows()
        self._offers: dict[str, _Offer] = {}
        self._lasting: Lasting | None = None
        for path in recordings:
            for recording in read_recordings(path):
                for step in recording.steps():
                    self.observe(step)
                self.end_task()
        if workspace is not None:
            lasting = Lasting(workspace)
            for step in lasting.read():
                self.observe(step)
            self._repeats.resume()
            self._guess()
            self._lasting = lasting

    def observe(self, step: Step) -> None:
        """Learn from an answered call."""
        event = self._files.observe(read_step(step))
        if self._lasting is not None:
            self._lasting.add(event)
        self._odds.score(event.key, changed=event.changes_code)
        self._repeats.observe(event, self._files)
        self._runners.observe(event, self._files)
        self._flows.observe(event)
        self._guess()

    def _look_around(self, workspace: str) -> None:
        self._runners.look_around(Layout(workspace))

    def end_task(self) -> None:
        """Forget this task's files and calls, and keep what was learned of the agent's habits."""
        self._odds.score("", changed=True)
        self._files = Files()
        for source in (self._repeats, self._runners, self._flows):
            source.end_task()
        self._guess()

    def draft(self) -> list[Draft]:
        """Offer the likeliest calls, each behind those that it has been seen to follow."""
        best = sorted(self._offers.values(), key=lambda offer: -offer.probability)
        return [self._chain(offer) for offer in best[:_MAX_DRAFTS]]

    def _guess(self) -> None:
        self._offers = {}
        derived = (*self._runners.guesses(), *self._flows.guesses())
        unmade = (guess for guess in derived if not self._repeats.is_fresh(guess.key))
        for guess in (*self._repeats.guesses(), *unmade):
            offer = _Offer(guess, *self._odds.offer(guess))
            rival = self._offers.get(guess.key)
            least = rival.probability if rival else _LEAST_PROBABILITY
            if offer.probability > least and self._is_allowed(guess.call):
                self._offers[guess.key] = offer

    def _is_allowed(self, call: Call) -> bool:
        return True

    def _chain(self, target: _Offer) -> Draft:
        """A test that has followed a build must run on that build's writes."""
        chain = [target.guess]
        while len(chain) < _MAX_CHAIN:
            before = self._offers.get(self._repeats.follows(chain[0].key) or "")
            if before is None or before.guess in chain:
                break
            chain.insert(0, before.guess)
        calls = tuple(guess.call for guess in chain)
        return Draft(calls, target.probability, target.guess.seconds, distance=target.distance)
