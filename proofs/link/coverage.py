"""What the graphs must hold between them, lest agreement be cheap."""

from collections.abc import Iterable
from typing import get_args

from inorder_core._machine import commands as cmd
from inorder_core._machine import events as ev
from inorder_core._machine.state import Chooser, Effect, Kind, Phase, Stage, Standing
from proofs.failure import Failure
from proofs.link.walk import Trial

FEWEST_TRANSITIONS = 100_000

_ENUMS = (cmd.Cause, cmd.Outcome, cmd.Caveat, Chooser, Effect, Kind, Phase, Stage, Standing)


def _name(member: object) -> str:
    return f"{type(member).__name__} {member}"


def required() -> set[str]:
    """Taken from the core's own types, so that a new member must be covered too."""
    names = {f"{t.__name__} {how}" for t in get_args(ev.Event) for how in ("taken", "refused")}
    names |= {f"{t.__name__} emitted" for t in get_args(cmd.Command)}
    names |= {_name(member) for enum in _ENUMS for member in enum}
    return names - {_name(Phase.CHOOSING), _name(Standing.DROPPED)}  # Neither outlasts a step.


def covered(trials: Iterable[Trial]) -> set[str]:
    names = set()
    members: set[tuple[type, object]] = set()
    for trial in trials:
        names.add(f"{type(trial.event).__name__} {'taken' if trial.move else 'refused'}")
        if trial.move is None:
            continue
        state, commands = trial.move
        seen: list[object] = [state.head.phase]
        for entry in state.buffer:
            seen += (entry.chooser, entry.standing)
        for c in state.candidates:
            seen += (c.stage, *c.effects, *(read.kind for read in c.record.reads))
        for entry in trial.state.buffer:
            seen += entry.action.effects
        for command in commands:
            names.add(f"{type(command).__name__} emitted")
            if isinstance(command, cmd.Squash):
                seen.append(command.cause)
            elif isinstance(command, cmd.Answer):
                seen += (command.outcome, *command.caveats)
        # Members of different enums are equal if their texts are.
        members.update((type(member), member) for member in seen)
    return names | {_name(member) for _, member in members}


def require_enough(names: set[str], transitions: int) -> None:
    if missing := required() - names:
        raise Failure(f"no graph covers: {', '.join(sorted(missing))}. Extend an alphabet.")
    if transitions < FEWEST_TRANSITIONS:
        raise Failure(f"the graphs have {transitions} transitions, not {FEWEST_TRANSITIONS}")
