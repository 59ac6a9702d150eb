"""Whether TLC did with each model what the manifest expects, and whether that proves anything."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from inorder._tlc import Result, Verdict, parse_value, run
from spec.manifest import Manifest, Model

MODULE = "MCProtocol"
_BRIEF_STATES = 120_000  # Below this, compiling TLC well costs more than it saves.
_MET = re.compile(r'^<< ?"met",\s+(\{.*?\})', re.M | re.S)
_ACTION = re.compile(r"^<(\w+) line \d+, col \d+ to .* of module Protocol.*>: \d+:(\d+)$", re.M)


def explore(
    manifest: Manifest, model: Model, listen: Callable[[str], object] = lambda line: None
) -> Result:
    options = ["-coverage", "600"] if model.coverage else []
    brief = model.states < _BRIEF_STATES and not model.deep
    return run(MODULE, manifest.config(model), options=options, brief=brief, listen=listen)


def figures(result: Result) -> dict[str, int]:
    """What the manifest records of a run.

    How many states TLC sees before a violation depends on its release. The length of a shortest
    counterexample does not, but only a violation of safety is found by a shortest path.
    """
    if result.passed:
        return {"states": result.states}
    return {} if result.verdict is Verdict.TEMPORAL else {"steps": len(result.trace()) - 1}


def wrong_verdict(manifest: Manifest, model: Model, result: Result) -> str:
    violated = result.violated or str(result.verdict)
    if result.verdict is Verdict.TEMPORAL:
        # Old releases do not say which.
        violated = " or ".join(p for p in model.checks if p in manifest.temporal_properties)
    if result.passed:
        return f"it passes, but should violate {model.violates}" if model.violates else ""
    if violated != model.violates:
        expected = f"violate {model.violates}" if model.violates else "pass"
        return f"it violates {violated}, but should {expected}"
    return ""


def faults(manifest: Manifest, model: Model, result: Result) -> Iterator[str]:
    if wrong := wrong_verdict(manifest, model, result):
        yield wrong
        return
    for key, found in figures(result).items():
        if found != (recorded := getattr(model, key)):
            yield (
                f"it has {found:,} {key}, but {recorded:,} are recorded. "
                "If the specification was meant to change, run again with --record"
            )
    if model.coverage:
        taken = actions_taken(result)
        if not taken:
            yield "TLC reported no coverage"
        if idle := [action for action, times in taken.items() if not times]:
            yield f"it never takes {', '.join(idle)}"


def actions_taken(result: Result) -> dict[str, int]:
    taken: dict[str, int] = {}
    for action, times in _ACTION.findall(result.output):
        taken[action] = taken.get(action, 0) + int(times)
    return taken


def meetings(
    manifest: Manifest, runs: Sequence[tuple[Model, Result]]
) -> dict[tuple[str, str], list[str]]:
    """For each two features, the models that hold and have both in play in one state."""
    table: dict[tuple[str, str], list[str]] = {p: [] for p in combinations(manifest.features, 2)}
    for model, result in runs:
        met = [parse_value(text) for text in _MET.findall(result.output)] if result.passed else []
        for pair, names in table.items():
            if any(features.issuperset(pair) for features in met):
                names.append(model.name)
    return table


def gaps(manifest: Manifest, runs: Sequence[tuple[Model, Result]]) -> Iterator[str]:
    """What a run of all the models has failed to show."""
    passed = [(model, result) for model, result in runs if result.passed]
    states = sum(result.states for _, result in passed)
    deep = any(model.deep for model, _ in runs)
    if states < (least := manifest.least_deep_states if deep else manifest.least_states):
        yield f"the models that hold have {states:,} states, not {least:,}"
    for (one, other), names in meetings(manifest, runs).items():
        if not names:
            yield f"`{one}` and `{other}` meet in no model that holds"
    if not any(model.coverage for model, _ in passed):
        yield "no model that holds measures the coverage of actions"
    for decision in manifest.decisions:
        if not any(f'<<"reached", "{decision}">>' in result.output for _, result in passed):
            yield f"no model that holds reaches the decision `{decision}`"
    refuted = {model.violates for model, result in runs if not result.passed}
    for name in sorted({name for model, _ in passed for name in model.checks} - refuted):
        yield f"no model shows that {name} can fail"
