"""The encoding admits every transition of a graph, so the proof is about the real controller.

From the projection of a state, the rules that the step fires must pass all of their checks, and
end in the projection of the next state.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from inorder_core._machine.events import Event
from inorder_core._machine.state import State
from proofs.failure import Failure
from proofs.induction import controller, world
from proofs.induction.evaluation import Compiled, Structure
from proofs.induction.projection import FIXED, Firing, domains, firings, project
from proofs.induction.vocabulary import ARGUMENTS, SIGNATURES, Clauses, Controller, declaration
from proofs.link.walk import Trial

_VARIABLES = frozenset(attrs.fields_dict(Controller))


class _Encoding:
    """The controller's rules, ready to run on the values of one alphabet."""

    def __init__(self, events: Iterable[Event]) -> None:
        self._domains = domains(events)
        arguments = {declaration(argument).name() for argument in ARGUMENTS}
        self._structure = Structure(self._domains, FIXED, _VARIABLES | arguments)
        self._checks = {
            rule: {name: self._structure.term(check) for name, check in rule.checks.items()}
            for rule in controller.RULES
        }
        self._updates = {rule: self._compile(rule.updates) for rule in controller.RULES}
        self._projections: dict[State, dict[str, Any]] = {}

    def _compile(self, updates: Clauses) -> dict[str, Compiled]:
        return {
            name: self._structure.table(value, SIGNATURES[name])
            for name, value in updates.items()
            if name in _VARIABLES
        }

    def project(self, state: State) -> dict[str, Any]:
        if (found := self._projections.get(state)) is None:
            found = self._projections[state] = project(state, self._domains["Int"])
        return found

    def start_fault(self, state: State) -> str:
        start = {name: value({}) for name, value in self._compile(world.START).items()}
        return _difference(start, self.project(state))

    def fault(self, before: State, steps: Iterable[Firing], after: State) -> str:
        values, goal = dict(self.project(before)), self.project(after)
        standing = goal["held"] | goal["approved"] | goal["denied"] | goal["withdrawn"]
        kept = {"kept_calls": standing, "kept_bindings": goal["bound"]}
        for rule, arguments in (*steps, (controller.FORGET, kept), (controller.REST, {})):
            given = values | arguments
            for name, check in self._checks[rule].items():
                if not check(given):
                    return f"the rule '{rule.name}' fails its check '{name}'"
            for name, update in self._updates[rule].items():
                values[name] = update(given)
        return _difference(values, goal)


def _difference(values: dict[str, Any], goal: dict[str, Any]) -> str:
    wrong = (name for name in values if values[name] != goal[name])
    return "; ".join(f"the rules make {n} {values[n]}, and the core {goal[n]}" for n in wrong)


def admit(trials: Sequence[Trial]) -> int:
    """Check the trials of one walk, and say how many were transitions."""
    encoding = _Encoding({trial.event for trial in trials})
    if fault := encoding.start_fault(trials[0].state):
        raise Failure(f"the encoding does not admit the initial state: {fault}")
    count = 0
    for trial in trials:
        if trial.move:
            after, commands = trial.move
            steps = firings(trial.state, trial.event, commands)
            if fault := encoding.fault(trial.state, steps, after):
                raise Failure(
                    f"the encoding does not admit a transition: {fault}\n"
                    f"  state: {trial.state}\n  event: {trial.event}\n  commands: {commands}"
                )
            count += 1
    return count
