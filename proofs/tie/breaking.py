"""Broken cores and drivers. The tie must refuse each, and each must falsify a theorem."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any
from unittest import mock

from attrs import evolve, frozen

from inorder_core._machine import checks
from inorder_core._machine import commands as cmd
from inorder_core._machine.state import State
from inorder_core._promotion import Promotion
from proofs.failure import Failure
from proofs.induction import claims, controller, simulation, world
from proofs.induction.vocabulary import Rule
from proofs.tie.following import Follower
from proofs.tie.playing import play

_step: Any = import_module("inorder_core._machine.step")
_clash, _commit, _give_up, _squash = _step._clash, _step.commit, _step._give_up, _step.squash
_swap = Promotion._swap

MOST_RUNS = 1500


@frozen(eq=False)
class Fault:
    what: str
    holder: object
    name: str
    replacement: Callable[..., Any]
    falsifies: Mapping[str, Rule]
    """Each theorem, and a rule at which it comes out false."""


def _withdraws_late(s: State) -> Any:
    return _step._withdraw(s, cmd.Cause.DEPENDENCY) if s.head.candidate else _clash(s)


def _spares_opaque_reads(s: State, out: Any, roots: Any, cause: cmd.Cause, *rest: str) -> Any:
    return (s, out) if cause is cmd.Cause.ORDER else _squash(s, out, roots, cause, *rest)


def _hides_conflicts(s: State, out: Any) -> Any:
    return _commit(evolve(s, head=evolve(s.head, conflicts=())), out)


def _forgets_the_rest(s: State, out: Any, observation: str, *, in_doubt: bool) -> Any:
    return _give_up(evolve(s, head=evolve(s.head, writes=())), out, observation, in_doubt=False)


def _writes_twice(self: Promotion, names: Sequence[str]) -> Any:
    versions = _swap(self, names)
    return versions and self.store.swap({name: self.writes[name].value for name in names}, {})


def _writes_its_own_value(self: Promotion, names: Sequence[str]) -> Any:
    return self.store.swap(dict.fromkeys(names, "invented"), {})


FAULTS = (
    Fault(
        "withdraws a promotion after a write has landed",
        _step,
        "_clash",
        _withdraws_late,
        {
            claims.DISCARDED_NEVER_LANDS.name: controller.SQUASH,
            claims.NO_SECOND_EXECUTION.name: controller.RUN,
            claims.WRITE_ONCE.name: world.LAND,
        },
    ),
    Fault(
        "accepts a stale read",
        checks,
        "dependency_check",
        lambda *_: True,
        {simulation.NAME: controller.PASS_READ},
    ),
    Fault(
        "lets a write overtake an opaque read",
        _step,
        "squash",
        _spares_opaque_reads,
        {simulation.NAME: controller.REUSE},
    ),
    Fault(
        "says that a partial call committed",
        _step,
        "commit",
        _hides_conflicts,
        {simulation.NAME: controller.REUSE},
    ),
    Fault(
        "does not name the writes that it gave up",
        _step,
        "_give_up",
        _forgets_the_rest,
        {simulation.NAME: controller.END},
    ),
    Fault("redoes a write whose target has changed", checks, "may_redo", lambda target: True, {}),
    Fault(
        "makes each write twice",
        Promotion,
        "_swap",
        _writes_twice,
        {claims.WRITE_ONCE.name: world.LAND, simulation.NAME: world.LAND},
    ),
    Fault(
        "lands a value that nobody wrote",
        Promotion,
        "_swap",
        _writes_its_own_value,
        {claims.NOTHING_INVENTED.name: world.LAND},
    ),
)


def must_notice(fault: Fault, most_runs: int = MOST_RUNS) -> None:
    follower, refused = Follower(), False
    left = {(rule.name, theorem) for theorem, rule in fault.falsifies.items()}
    with mock.patch.object(fault.holder, fault.name, fault.replacement):
        for seed in range(most_runs):
            run = play(seed)
            if any(follower.faults(run)):  # The theorems are true of any run of the rules.
                refused = True
                left -= set(follower.faults(run, theorems=True))
            if refused and not left:
                return
    unmoved = f"'{min(left)[1]}' holds of" if refused else "the tie passes"
    raise Failure(f"{unmoved} an executor that {fault.what}")
