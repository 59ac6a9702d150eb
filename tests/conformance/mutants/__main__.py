"""Measure the judge: mutate both executors, audit each mutant, and list those that survive.

The default audit is played once with no mutant on, to learn in which stories each would make a
difference. A mutant then meets only those stories, the likeliest first, until it fails one that
the sound executor passes again.

A mutant that makes the executor crash or hang ends the audit with an error, and accuses nobody. It
is counted apart from the convicted. A survivor is missed, unless survivors.toml says why no agent
could observe it and it gave every call the status that the sound executor gave.
"""

import argparse
import collections
import compileall
import contextlib
import hashlib
import json
import math
import queue
import re
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import inorder
import inorder_core
from inorder_conformance._audit import own_the_process
from inorder_conformance._freeform import FREE_FORM
from inorder_conformance._target import ConformError
from tests.conformance.mutants import score, sites
from tests.conformance.mutants.bench import TIMEOUT, Bench

HINTS = {
    "journal|recover|inten|mark|may_write|clear|redo": "-kill|-resume|-promotion",
    "shared|twins|links|clashes|_rename": "-promotion",
    "holders|startswith..10": "hard-link",
    "acl": "metadata",
    "objection": "filter",
    "_key": "wrong-",
    "clock|TIMED|timed": "clock|refused-write",
    "caveats|may_resume": "refused-write",
    "release|lock|holding|unless_kept": "lock",
    "rests_on|basis": "lineage|guess",
    "opaque|OPAQUE": "unseen",
    "times|ORDER": "moved-time",
}
"""Which anomalies to try first, by the words in a mutant's name. They change only the order."""


class Measure:
    """It can be stopped and resumed, as all that it learns is in `folder`."""

    def __init__(self, folder, benches):
        self._folder, self._idle = folder, queue.SimpleQueue()
        self._jobs = len(benches)
        for bench in benches:
            self._idle.put(bench)
        self.names = json.loads((folder / "names.json").read_text())
        self.plays = benches[0].plays()
        self._sizes = collections.Counter(play.group for play in self.plays)
        self._known = self._stored("baseline")
        """For each play: its seconds, the mutants that would differ in it, and its statuses."""
        self.fates = self._stored("fates")
        """For each mutant: its end, where that came, and the plays that it met, in order."""
        unknown = {play.key: play for play in self.plays if play.key not in self._known}
        self._store(
            "baseline", self._known, unknown, lambda bench, key: _sound(bench, unknown[key])
        )
        self._differing = collections.defaultdict(list)
        for play in self.plays:
            for number in self._known[play.key][1]:
                self._differing[self.names[number]].append(play)

    def _stored(self, name):
        path = self._folder / f"{name}.jsonl"
        return dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}

    def _store(self, name, table, keys, find):
        def one(key):
            bench = self._idle.get()
            try:
                table[key] = find(bench, key)
            finally:
                self._idle.put(bench)
            file.write(json.dumps([key, table[key]]) + "\n")

        with (self._folder / f"{name}.jsonl").open("a", buffering=1) as file:
            pool = ThreadPoolExecutor(self._jobs)
            try:
                list(pool.map(one, keys))
            finally:
                pool.shutdown(cancel_futures=True)

    def run(self, names, seconds, explained_seconds):
        def fate(bench, name):
            explained = score.explanation(name) is not score.UNEXPLAINED
            found = self._fate(bench, name, explained_seconds if explained else seconds)
            print(f"{found[0]:<10}{name}: {found[1]}", flush=True)
            return found

        living = [name for name in names if self.fates.get(name, [""])[0] not in score.FAILING]
        self._store("fates", self.fates, living, fate)

    def _fate(self, bench, name, seconds):
        end, _, met = self.fates.get(name, ("survived", "", []))
        met, plays = list(met), self._ordered(name)
        for play in plays:
            seconds -= self._known[play.key][0]
            if play.key in met:
                continue
            if seconds < 0 and met:
                break
            met.append(play.key)
            found = _blamed(bench, play, self.names.index(name), self._known[play.key][2])
            if found in score.FAILING:
                return found, f"{play.anomaly} on {play.executor}", met
            end = "differed" if found == "differed" else end
        return end, f"{len(set(met) & {play.key for play in plays})} of {len(plays)} stories", met

    def _ordered(self, name):
        """Stories that failed its neighbours first, then one of each anomaly before any second.

        An anomaly is likely to be about a mutant if that differs in most of its stories.
        """
        fatal = collections.Counter()
        for other, (end, _, met) in list(self.fates.items()):
            if end in score.FAILING:
                near = other.split()[0] == name.split()[0], other.split()[:2] == name.split()[:2]
                fatal[met[-1]] += 0.3 + 2 * near[0] + 5 * near[1]
        plays = self._differing[name]
        reached = collections.Counter(play.group for play in plays)
        seen, ranks = collections.Counter(), {}
        for play in plays:
            seen[play.group] += 1
            share = (
                1 if play.anomaly == FREE_FORM else reached[play.group] / self._sizes[play.group]
            )
            hinted = any(
                re.search(w, name) and re.search(a, play.anomaly) for w, a in HINTS.items()
            )
            # Scripts have little in common with each other, and generated variants much.
            nth = seen[play.group] ** (0.3 if play.story.scripted else 1)
            promise = (1 + 4 * min(fatal[play.key], 8)) * (8 if hinted else 1) * share / nth
            ranks[play.key] = self._known[play.key][0] ** 0.5 / promise
        return sorted(plays, key=lambda play: ranks[play.key])


def _sound(bench, play):
    started = time.monotonic()
    if bench.convicts(play):
        sys.exit(f"{play.executor} shows {play.anomaly} with no mutant: {play.story}")
    return time.monotonic() - started, bench.differing(), bench.statuses


def _played(bench, play, number, statuses):
    try:
        if bench.convicts(play, number):
            return "convicted"
    except (ConformError, OSError) as error:
        return "hung" if f"within {TIMEOUT} s" in str(error) else "crashed"
    return "survived" if bench.statuses == statuses else "differed"


def _blamed(bench, play, number, statuses):
    """A failure counts only if the sound executor then passes."""
    found = _played(bench, play, number, statuses)
    if found not in score.FAILING or _played(bench, play, "", statuses) not in score.FAILING:
        return found
    bench.restart(play)  # some mutant has spoilt the process, as by leaking descriptors
    found = _played(bench, play, number, statuses)
    bench.restart(play)
    return "survived" if found in score.FAILING and bench.convicts(play) else found


def _sweep():
    for litter in Path("/dev/shm").glob(f"{sites.LITTER}*"):
        shutil.rmtree(litter, ignore_errors=True)


def main():
    parser = argparse.ArgumentParser("python -m tests.conformance.mutants", description=__doc__)
    add = parser.add_argument
    add("--sample", type=int, help="this many mutants, chosen by a hash of the name")
    add("--match", default="", help="only mutants whose name has this pattern")
    add("--seconds", type=float, default=math.inf, help="of stories, at most, for each mutant")
    add("--explained", type=float, metavar="SECONDS", help="the same for those in survivors.toml")
    add("--jobs", type=int, default=3, help="mutants at once")
    add(
        "--keep", type=Path, help="a folder in which to resume a run, or to go on with more seconds"
    )
    args = parser.parse_args()
    own_the_process()
    with contextlib.ExitStack() as stack:
        folder = (args.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).resolve()
        if not (folder / "names.json").exists():
            for package in (inorder, inorder_core):
                shutil.copytree(package.__path__[0], folder / package.__name__)
            (folder / "names.json").write_text(json.dumps(sites.instrument(folder)))
            compileall.compile_dir(folder, quiet=1, force=True)
        stack.callback(_sweep)
        benches = [stack.enter_context(contextlib.closing(Bench(folder))) for _ in range(args.jobs)]
        measure = Measure(folder, benches)
        names = sorted(measure.names, key=lambda name: hashlib.sha1(name.encode()).digest())
        chosen = [name for name in names[: args.sample] if re.search(args.match, name)]
        print(
            f"{len(chosen)} of {len(names)} mutants, and {len(measure.plays)} stories", flush=True
        )
        measure.run(
            chosen, args.seconds, args.seconds if args.explained is None else args.explained
        )
        print(*score.summary({name: measure.fates[name] for name in chosen}), sep="\n")


if __name__ == "__main__":
    main()
