"""Macro commit on recordings: precision as each guard is added, and the model calls skipped.

It cross-validates over tasks: each file's tasks are dealt into folds by a hash of their names, and
each fold meets a library mined from the others. No task is ever on both sides.
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from pathlib import Path

import attrs

from inorder._macros.library import Thresholds
from inorder._macros.mining import NextCall, mine, replay
from inorder._macros.moves import (
    Done,
    Episode,
    Move,
    call_key,
    latest_calls,
    place_after,
    read_episodes,
)
from inorder._macros.patterns import LONGEST, Bindings, Macro, slot_in
from inorder._macros.rules import RuleDrafter
from inorder_core import Call

READS = r"(get|find|search|list)_|calculate$|think$"
"""The tau tools that change nothing. All others are taken to be irreversible."""


@attrs.frozen
class Firing:
    length: int
    right: bool


@attrs.frozen
class Subject:
    macros: Sequence[Macro]
    drafter: NextCall
    is_read: Callable[[str], object]

    def safe(self, floor: int = 1) -> list[Macro]:
        safe = (m for m in self.macros if all(self.is_read(step.tool) for step in m.steps))
        return [macro for macro in safe if len(macro.steps) > floor]


def library_alone(subject: Subject, episode: Episode, at: int) -> Firing | None:
    """The history's alignment alone picks the macro. Open slots take the latest value so named."""
    before = episode.before(at)
    history = latest_calls(before, LONGEST)
    for macro in sorted(subject.safe(), key=lambda m: (-len(m.history), -len(m.steps))):
        fits = macro.suits(place_after(before)) and macro.aligns(history, [])
        if fits and (calls := _fill(macro, history, before)):
            actual = [done.key for done in episode.calls_from(at, len(calls))]
            return Firing(len(calls), actual == [call_key(call) for call in calls])
    return None


def _fill(macro: Macro, history: Sequence[Call], moves: Sequence[Move]) -> list[Call] | None:
    bound: Bindings = {}
    for pattern, call in zip(reversed(macro.history), reversed(history), strict=False):
        pattern.matches(call, bound)
    calls = []
    for pattern in macro.steps:
        args = {}
        for name, text in pattern.arguments:
            if (slot := slot_in(text)) and slot not in bound:
                fresh = (v for v in _values_named(name, moves) if v not in bound.values())
                if (value := next(fresh, None)) is None:
                    return None
                bound[slot] = value
            args[name] = json.loads(bound[slot] if slot else text)
        calls.append(Call(pattern.tool, args))
    return calls


def _values_named(name: str, moves: Sequence[Move]) -> Iterator[str]:
    stem = name.removesuffix("_id")
    for move in reversed(moves):
        for path, values in move.fields.items() if isinstance(move, Done) else ():
            if stem in path.rpartition(".")[2]:
                yield from map(json.dumps, values)


def executed(anchored: bool, floor: int) -> Callable[[Subject, Episode, int], Firing | None]:
    def guard(subject: Subject, episode: Episode, at: int) -> Firing | None:
        drafted = replay(episode, at, subject.drafter)
        if not drafted.chain or (anchored and not (drafted.right and episode.opens_turn(at + 1))):
            return None
        length = max((len(m.steps) for m in subject.safe(floor) if drafted.completes(m)), default=0)
        return Firing(length, drafted.right >= length) if length else None

    return guard


GUARDS = {
    "library alone": library_alone,
    "drafter executed": executed(anchored=False, floor=1),
    "anchor": executed(anchored=True, floor=1),
    "depth floor of 2": executed(anchored=True, floor=2),
}


def score(subject: Subject, episode: Episode) -> dict[str, Counter[str]]:
    """A wrong commit saves nothing here, and the replay goes on along the recording."""
    tallies = {}
    turns = list(episode.turns())
    calls = sum(isinstance(move, Done) for move in episode.moves)
    for name, guard in GUARDS.items():
        tally = tallies[name] = Counter(turns=len(turns), calls=calls)
        resume = 0
        for at in turns:
            if at >= resume and (firing := guard(subject, episode, at)):
                tally["fired"] += 1
                if firing.right:
                    resume = at + firing.length
                    tally["right"] += 1
                    tally["calls skipped"] += firing.length - 1
                    # A turn of several calls is saved only if the macro covers them all.
                    within = sum(at < turn < resume for turn in turns)
                    tally["turns skipped"] += max(0, within - (not episode.opens_turn(resume)))
    return tallies


def read_folder(folder: Path) -> dict[str, list[Episode]]:
    files = sorted(folder.rglob("*.json")) if folder.is_dir() else [folder]
    return {path.stem: read_episodes([path]) for path in files}


def splits(
    episodes: Sequence[Episode], folds: int, seed: int = 0
) -> Iterator[tuple[list[Episode], list[Episode]]]:
    tasks = sorted(
        {e.task for e in episodes}, key=lambda t: sha256(f"{seed} {t}".encode()).digest()
    )
    for held in (set(tasks[fold::folds]) for fold in range(min(folds, len(tasks)))):
        yield [e for e in episodes if e.task not in held], [e for e in episodes if e.task in held]


def percent(part: int, whole: int) -> str:
    return f"{part}/{whole} {part / whole:6.1%}" if whole else "-"


def show(title: str, tallies: dict[str, Counter[str]]) -> None:
    print(f"\n{title}\n{'':18}{'precision':>18}{'model calls saved':>20}{'tool calls chosen':>20}")
    for name, t in tallies.items():
        print(
            f"{name:18}{percent(t['right'], t['fired']):>18}"
            f"{percent(t['turns skipped'], t['turns']):>20}"
            f"{percent(t['calls skipped'], t['calls']):>20}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="of recordings, a domain to a file")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0, help="another deal of the tasks")
    parser.add_argument("--tau", type=float, default=Thresholds().tau)
    parser.add_argument("--reads", default=READS, help="matches the tools that may run early")
    options = parser.parse_args()
    if not options.folders:
        print("bench.macros needs recordings: python -m bench.macros FOLDER")
        return
    total: dict[str, Counter[str]] = defaultdict(Counter)
    for name, episodes in (item for f in options.folders for item in read_folder(f).items()):
        tallies: dict[str, Counter[str]] = defaultdict(Counter)
        for mining, scoring in splits(episodes, options.folds, options.seed):
            library = mine(mining, Thresholds(tau=options.tau)).library
            drafter = RuleDrafter(library.rules)
            subject = Subject(library.macros, drafter, re.compile(options.reads).match)
            for episode in scoring:
                for guard, tally in score(subject, episode).items():
                    tallies[guard].update(tally)
                    total[guard].update(tally)
        show(name, tallies)
    show("All, with each library's rules as the drafter", total)


if __name__ == "__main__":
    main()
