"""The stories of the default audit, and a judge that plays one against one mutant."""

import contextlib
import functools
import hashlib
import itertools
import os
import sys
import tempfile
from pathlib import Path

import attrs

from inorder_conformance._catalogue import CATALOGUE, stores
from inorder_conformance._freeform import FREE_FORM
from inorder_conformance._history import History
from inorder_conformance._judge import Judge, _Played
from inorder_conformance._story import Cancel, Landing, Story
from inorder_conformance._target import ConformError, Launch

_OF_WRITES = {
    "torn-promotion",
    "unfinished-promotion",
    "lost-write",
    "resurrected-children",
    "broken-lineage",
}
_OF_WRITES |= {name for name, each in CATALOGUE.items() if each.family == stores.__name__}
EXECUTORS = {
    "reference": None,
    "inorder-lease0": None,
    "inorder": None,
    "atomic": _OF_WRITES,
    "sqlite": _OF_WRITES,
}
"""The anomalies that each gets, if not all. In the production executor, scripts meet the default
lease, under which more of them are reused, and other stories a lease of 0, which is stricter."""
ROOT = Path(__file__).parents[3]
TIMEOUT = 12


@attrs.frozen
class Play:
    """One story of the default audit."""

    executor: str
    anomaly: str
    story: Story
    pace: float

    @property
    def group(self):
        return self.executor, self.anomaly, self.story.form

    @functools.cached_property
    def key(self):
        return hashlib.sha1(repr(self).encode()).hexdigest()


class _Lister(Judge):
    """Goes through the audit, and plays nothing."""

    def plays(self, executor):
        self._found, self._executor = [], executor
        for name, form in itertools.product([*CATALOGUE, FREE_FORM], self.forms):
            self._name = name
            if name not in (EXECUTORS[executor] or [name]):
                continue
            if name == FREE_FORM:
                self.free_form(form, 0, None)
            else:
                self.anomaly(CATALOGUE[name], form, 0, None)
        return self._found

    def _play(self, story, pace=1.0, **_):
        self._found.append(Play(self._executor, self._name, story, pace))
        return _Played(story, History({}, ran_early=True), None, False, pace)


class _Remembering(Judge):
    """Plain bash plays a story alike for every mutant."""

    in_bash = {}  # noqa: RUF012

    def _in_bash(self, story):
        if repr(story) not in self.in_bash:
            self.in_bash[repr(story)] = super()._in_bash(story)
        return self.in_bash[repr(story)]


class Bench:
    """A judge for each of the rewritten executors in `code`."""

    def __init__(self, code):
        # A mutant may sweep away the sessions of others, so each bench has its own place for them.
        self._own = tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True)
        self._code, self._folder, self._judges = code, Path(self._own.name), {}
        self.statuses = ""  # of the last play, unless a race decides them

    def _launch(self, executor):
        argv = (sys.executable, "-m", "tests.conformance.mutants.switch", self._own.name, executor)
        path = os.pathsep.join(map(str, [self._code, ROOT, *sys.path]))
        return Launch(argv, {"PYTHONPATH": path, "INORDER_SCRATCH": self._own.name})

    def plays(self):
        found = []
        for executor in EXECUTORS:
            with _Lister(self._launch(executor), 120) as lister:
                found += lister.plays(executor)
        own = (play for play in found if play.story.scripted == (play.executor == "inorder"))
        return list({play.key: play for play in own}.values())

    def convicts(self, play, mutant=""):
        (self._folder / "active").write_text(str(mutant))
        (self._folder / "notes").write_text("")
        if play.executor not in self._judges:
            self._judges[play.executor] = _Remembering(self._launch(play.executor), 120)
        judge = self._judges[play.executor]
        judge._link._limit = 120 if mutant == "" else TIMEOUT
        judge._hold_to(CATALOGUE.get(play.anomaly))
        try:
            played = judge._play(play.story, play.pace)
            racy = play.story.has(Cancel, Landing) or any(c.timeout for c in play.story.acts())
            results = itertools.chain(*played.history.replies)
            self.statuses = "" if racy else " ".join(result["status"] for result in results)
            diverged = played.divergence is not None and not played.within_lease
            return diverged and judge._confirmed(played) is not None
        except (ConformError, OSError):
            self.restart(play)
            raise

    def restart(self, play):
        if (judge := self._judges.pop(play.executor, None)) is not None:
            judge.__exit__()

    def differing(self):
        return sorted(set(map(int, (self._folder / "notes").read_text().split())))

    def close(self):
        with self._own, contextlib.ExitStack() as judges:
            while self._judges:
                judges.push(self._judges.popitem()[1])
