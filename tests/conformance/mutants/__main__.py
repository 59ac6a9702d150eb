"""Measure the judge: mutate both executors, audit each mutant, and list those that survive.

The default audit is played once with no mutant on, to learn in which stories each would make a
difference. A mutant then meets only those stories, until one convicts it.

A mutant that makes the executor crash or hang ends the audit with an error, and accuses nobody. It
is counted apart from the convicted. A survivor is missed, unless survivors.toml says why no agent
could observe it and it gave every call the status that the sound executor gave.
"""

import argparse
import collections
import contextlib
import fnmatch
import functools
import hashlib
import itertools
import json
import os
import re
import shutil
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import attrs

import inorder
import inorder_core
from inorder_conformance._audit import own_the_process
from inorder_conformance._catalogue import CATALOGUE, stores
from inorder_conformance._freeform import FREE_FORM
from inorder_conformance._history import History
from inorder_conformance._judge import Judge, _Played
from inorder_conformance._story import Cancel, Landing, Story
from inorder_conformance._target import ConformError, Launch
from tests.conformance.mutants import sites

_OF_WRITES = {"torn-promotion", "lost-write", "resurrected-children", "broken-lineage"}
_OF_WRITES |= {name for name, each in CATALOGUE.items() if each.family == stores.__name__}
EXECUTORS = {
    "reference": None,
    "inorder-lease0": None,
    "inorder": {"moved-time", "abandoned-wait", "replayed-timeout", "stale-directory-facts"},
    "atomic": _OF_WRITES,
    "sqlite": _OF_WRITES,
}
"""The anomalies that each gets, if not all: those in which it differs from the first two."""
HINTS = {
    "journal|recover|inten|mark|may_write": "-kill|-resume|torn-",
    "_key": "wrong-",
    "clock|TIMED": "clock|refused-write",
    "caveats|may_resume": "refused-write",
    "release": "lock",
    "rests_on|basis": "lineage|guess",
}
"""Which anomalies to try first, by the words in a mutant's name. They change only the order."""
ROOT = Path(__file__).parents[3]
SURVIVORS = Path(__file__).with_name("survivors.toml")
UNEXPLAINED = True, "Not explained"
DIFFERED = True, "It gives a call another status, and one that the oracle allows."
TIMEOUT = 30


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


class Bench:
    """The rewritten executors, and a judge for each."""

    def __init__(self, folder, timeout):
        self._folder, self._timeout, self._judges = folder, timeout, {}
        self.statuses = ""  # of the last play, unless a race decides them
        if not (names := folder / "names.json").exists():
            for package in (inorder, inorder_core):
                shutil.copytree(package.__path__[0], folder / package.__name__)
            names.write_text(json.dumps(sites.instrument(folder)))
        self.names = json.loads(names.read_text())

    def _launch(self, executor):
        argv = (sys.executable, "-m", "tests.conformance.mutants.switch", self._folder, executor)
        path = os.pathsep.join(map(str, [self._folder, ROOT, *sys.path]))
        return Launch(tuple(map(str, argv)), {"PYTHONPATH": path})

    def plays(self):
        for executor in EXECUTORS:
            with _Lister(self._launch(executor), 120) as lister:
                yield from lister.plays(executor)

    def convicts(self, play, mutant=""):
        (self._folder / "active").write_text(str(mutant))
        (self._folder / "notes").write_text("")
        if play.executor not in self._judges:
            self._judges[play.executor] = Judge(self._launch(play.executor), self._timeout)
        judge = self._judges[play.executor]
        judge._hold_to(CATALOGUE.get(play.anomaly))
        try:
            played = judge._play(play.story, play.pace)
            racy = play.story.has(Cancel, Landing) or any(c.timeout for c in play.story.acts())
            results = itertools.chain(*played.history.replies)
            self.statuses = "" if racy else " ".join(result["status"] for result in results)
            diverged = played.divergence is not None and not played.within_lease
            return diverged and judge._confirmed(played) is not None
        except (ConformError, OSError):
            self._judges.pop(play.executor).__exit__()
            raise

    def differing(self):
        return sorted(set(map(int, (self._folder / "notes").read_text().split())))

    def close(self):
        for judge in self._judges.values():
            judge.__exit__()


def baseline(bench, plays, path):
    """For each play, its seconds, the mutants that would differ in it, and its calls' statuses."""
    lines = path.read_text().splitlines() if path.exists() else []
    known = dict(map(json.loads, lines))
    with path.open("a", buffering=1) as file:
        for play in (play for play in plays if play.key not in known):
            started = time.monotonic()
            if bench.convicts(play):
                sys.exit(f"{play.executor} shows {play.anomaly} with no mutant: {play.story}")
            known[play.key] = time.monotonic() - started, bench.differing(), bench.statuses
            print(json.dumps([play.key, known[play.key]]), file=file)
    return known


def ordered(plays, known, sizes, name):
    """One story of each anomaly before a second of any, the cheap and the likely first.

    An anomaly is likely to be about a mutant if that differs in most of its stories.
    """
    reached = collections.Counter(play.group for play in plays)
    seen, ranks = collections.Counter(), {}
    for play in plays:
        seen[play.group] += 1
        share = 1 if play.anomaly == FREE_FORM else reached[play.group] / sizes[play.group]
        hinted = any(re.search(w, name) and re.search(a, play.anomaly) for w, a in HINTS.items())
        ranks[play.key] = not hinted, known[play.key][0] ** 0.5 * seen[play.group] / share
    return sorted(plays, key=lambda play: ranks[play.key])


def fate(bench, number, plays, known, most):
    end = "survived"
    for play in plays[:most]:
        where = f"{play.anomaly} on {play.executor}"
        started = time.monotonic()
        try:
            if bench.convicts(play, number):
                return "convicted", where
        except (ConformError, OSError):
            if time.monotonic() - started < TIMEOUT:
                return "crashed", where
            if known[play.key][0] < TIMEOUT / 5:  # or else the machine may just be slow
                return "hung", where
        else:
            end = end if bench.statuses == known[play.key][2] else "differed"
    return end, f"{len(plays[:most])} of its {len(plays)} stories"


def explanation(name):
    """Whether an agent could observe a survivor, and why it survives."""
    for group in tomllib.loads(SURVIVORS.read_text())["group"]:
        if any(fnmatch.fnmatchcase(name, each.replace("[", "[[]")) for each in group["mutants"]):
            return group["observable"], group["why"]
    return UNEXPLAINED


def summary(fates):
    counts, survivors = collections.Counter(), collections.defaultdict(list)
    for name, (end, _) in fates.items():
        if end in ("survived", "differed"):
            observable, why = explanation(name) if end == "survived" else DIFFERED
            survivors[observable, why].append(name)
            end = "missed" if observable else "unobservable"
        counts[end] += 1
    for (observable, why), names in sorted(survivors.items()):
        yield f"\n{'Missed' if observable else 'Unobservable'}: {why}"
        yield from (f"  {name} ({fates[name][1]})" for name in sorted(names))
    failed = counts["convicted"] + counts["crashed"] + counts["hung"]
    showing = max(1, failed + counts["missed"])
    ends = ("convicted", "crashed", "hung", "missed", "unobservable")
    yield (
        f"\n{len(fates)} mutants: {', '.join(f'{counts[end]} {end}' for end in ends)}. Of those"
        f" that show, {failed / showing:.0%} fail the audit, and"
        f" {counts['convicted'] / showing:.0%} by a conviction."
    )


def main():
    parser = argparse.ArgumentParser("python -m tests.conformance.mutants", description=__doc__)
    parser.add_argument(
        "--sample", type=int, help="this many mutants, chosen by a hash of the name"
    )
    parser.add_argument("--skip", type=int, default=0, help="start after this many, in that order")
    parser.add_argument("--match", default="", help="only mutants whose name has this text")
    parser.add_argument("--stories", type=int, help="at most this many for each mutant")
    parser.add_argument("--keep", type=Path, help="a folder in which to resume a run")
    parser.add_argument("--again", action="store_true", help="retry the missed")
    args = parser.parse_args()
    own_the_process()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        with contextlib.closing(Bench(folder, TIMEOUT)) as bench:
            print(*summary(measure(bench, folder, args)), sep="\n")


def measure(bench, folder, args):
    plays = list({play.key: play for play in bench.plays()}.values())
    known = baseline(bench, plays, folder / "baseline.jsonl")
    differing = collections.defaultdict(list)
    for play in plays:
        for number in known[play.key][1]:
            differing[number].append(play)
    sizes = collections.Counter(play.group for play in plays)
    names = sorted(bench.names, key=lambda name: hashlib.sha1(name.encode()).digest())
    chosen = [name for name in names[args.skip :][: args.sample] if args.match in name]
    print(f"{len(chosen)} of {len(names)} mutants, and {len(plays)} stories", flush=True)
    with (folder / "fates.jsonl").open("a+", buffering=1) as file:
        file.seek(0)
        fates = dict(map(json.loads, file))
        for name in chosen:
            survived = name in fates and fates[name][0] in ("survived", "differed")
            if name not in fates or (args.again and survived and explanation(name)[0]):
                number = bench.names.index(name)
                own = ordered(differing[number], known, sizes, name)
                fates[name] = fate(bench, number, own, known, args.stories)
                print(json.dumps([name, fates[name]]), file=file)
                print(f"{fates[name][0]:<10}{name}: {fates[name][1]}", flush=True)
    return {name: fates[name] for name in chosen}


if __name__ == "__main__":
    main()
