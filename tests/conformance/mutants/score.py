"""From the mutants' fates to the score, and the survivors with their reasons."""

import collections
import fnmatch
import tomllib
from pathlib import Path

GROUPS = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text())["group"]
UNEXPLAINED = {"observable": True, "why": "Not explained"}
DIFFERED = {"observable": True, "why": "It gives a call another status, which the oracle allows."}
FAILING = ("convicted", "crashed", "hung")


def matches(name, pattern):
    return fnmatch.fnmatchcase(name, "*" + pattern.replace("[", "[[]"))


def explanation(name):
    """Whether an agent could observe a survivor, and why it survives."""
    for group in GROUPS:
        if any(matches(name, each) for each in group["mutants"]):
            return group
    return UNEXPLAINED


def summary(fates):
    counts, survivors = collections.Counter(), collections.defaultdict(list)
    for name, (end, *_) in fates.items():
        if end not in FAILING:
            group = explanation(name)
            # Where a store fails or an outsider writes, a real run's status is not a reuse's.
            if end == "differed" and not (group["observable"] or group.get("runs_for_real")):
                group = DIFFERED
            survivors[group["observable"], group["why"]].append(name)
            end = "missed" if group["observable"] else "unobservable"
        counts[end] += 1
    for (observable, why), names in sorted(survivors.items()):
        yield f"\n{'Missed' if observable else 'Unobservable'} ({len(names)}): {why}"
        yield from (f"  {name} ({fates[name][1]})" for name in sorted(names))
    failed = sum(counts[end] for end in FAILING)
    showing = max(1, failed + counts["missed"])
    ends = (*FAILING, "missed", "unobservable")
    yield (
        f"\n{len(fates)} mutants: {', '.join(f'{counts[end]} {end}' for end in ends)}. Of those"
        f" that show, {failed / showing:.0%} fail the audit, and"
        f" {counts['convicted'] / showing:.0%} by a conviction."
    )
