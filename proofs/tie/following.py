"""Holding a watched run against the very terms that z3 reasons about."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import z3

from inorder_core import Caveat, Effect, Outcome
from inorder_core.driver import Chooser
from proofs.failure import Failure
from proofs.induction import controller, proof, world
from proofs.induction.evaluation import Compiled, Structure
from proofs.induction.projection import FIXED
from proofs.induction.vocabulary import ARGUMENTS, SIGNATURES, Clauses, Rule, declaration
from proofs.tie.playing import play
from proofs.tie.watching import RESOURCES, Watch

_NOT_PLAYED = {controller.FORGET.name}  # It only makes the controller know less.


class Follower:
    """The rules, compiled once, and pointed at one run after another."""

    def __init__(self) -> None:
        self._domains: dict[str, Any] = {e.__name__: list(e) for e in (Effect, Chooser, Caveat)}
        self._watch: Watch
        facts = {
            "versioned": lambda resource: True,
            "content": lambda resource, version: self._watch.content.get((resource, version)),
            "buffered": lambda candidate, resource: self._watch.buffered.get((candidate, resource)),
            "atomically": lambda call: self._watch.atomic,
        }
        names = {*SIGNATURES, *(declaration(argument).name() for argument in ARGUMENTS)}
        self._structure = Structure(self._domains, FIXED | facts, frozenset(names))
        self._compiled: dict[tuple[str, str], dict[str, Compiled]] = {}
        self.fired: Counter[str] = Counter()
        self.outcomes: set[Outcome] = set()

    def faults(self, watch: Watch, *, theorems: bool = False) -> Iterator[tuple[str, str]]:
        """Each rule and clause that the run breaks: a check or a premise, or else a theorem."""
        values = self._start(watch)
        for rule, arguments in watch.steps:
            given = values | arguments
            self.fired[rule.name] += 1
            self.outcomes.update([arguments["outcome"]] if "outcome" in arguments else [])
            for name, holds in self._terms(rule, theorems).items():
                if not holds(given):
                    yield rule.name, name
            values |= {
                name: new(given) for name, new in self._updates(rule.name, rule.updates).items()
            }

    def _terms(self, rule: Rule, theorems: bool) -> dict[str, Compiled]:
        key = rule.name, "theorems" if theorems else "guards"
        if key not in self._compiled:
            clauses = proof.theorems(rule) if theorems else rule.checks | rule.premises
            self._compiled[key] = {name: self._structure.term(t) for name, t in clauses.items()}
        return self._compiled[key]

    def _updates(self, name: str, updates: Clauses) -> dict[str, Compiled]:
        if (name, "updates") not in self._compiled:
            self._compiled[name, "updates"] = {
                each: self._structure.table(new, SIGNATURES[each]) for each, new in updates.items()
            }
        return self._compiled[name, "updates"]

    def _start(self, watch: Watch) -> dict[str, Any]:
        self._watch = watch
        given = [arguments for _, arguments in watch.steps]
        records = [each["record"] for each in given if "record" in each]
        self._domains |= {
            "Int": range(max(watch.last_call, watch.last_candidate, watch.ticks) + 1),
            "Resource": RESOURCES,
            "Version": {version for _, version in watch.content},
            "Value": set(watch.content.values()),
            "Read": {each["read"] for each in given if "read" in each}.union(
                *(record.reads for record in records)
            ),
            "Observation": {each["observation"] for each in given if "observation" in each}.union(
                record.observation for record in records
            ),
        }
        values = {name: self._anything(sorts) for name, sorts in SIGNATURES.items()}
        values["current"] = dict.fromkeys(RESOURCES, "0")
        return values | {name: new({}) for name, new in self._updates("", world.START).items()}

    def _anything(self, sorts: tuple[Any, ...]) -> Any:
        """A value for a variable that the start leaves open."""
        *domain, result = sorts
        if not domain:
            return 0
        if result == z3.BoolSort():
            return frozenset()
        return dict.fromkeys(self._domains[domain[0].name()], self._anything(sorts[1:]))


def follow(seeds: Iterable[int]) -> Follower:
    follower = Follower()
    for seed in seeds:
        for rule, clause in follower.faults(play(seed)):
            raise Failure(f"in run {seed}, the reference executor breaks '{clause}' of '{rule}'")
    return follower


def check(runs: int) -> str:
    follower = follow(range(runs))
    unfired = {rule.name for rule in proof.RULES} - _NOT_PLAYED - follower.fired.keys()
    if missing := unfired | (set(Outcome) - follower.outcomes):
        raise Failure(f"the generated runs never reach: {', '.join(sorted(missing))}")
    return (
        f"{runs} runs of the reference executor ({follower.fired.total():,} steps,"
        f" {follower.fired[world.CRASH.name]} crashes, {follower.fired[controller.FAIL.name]}"
        " failed writes) are runs of the rules"
    )
