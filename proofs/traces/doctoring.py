"""Ways to turn a true log into that of an executor which broke the protocol.

Each finds a place in a run and changes one step there. It gives None if the run has no such place.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from attrs import evolve

from inorder_core._log.reader import LoggedStep
from inorder_core._machine import commands as cmd
from inorder_core._machine import events as ev
from inorder_core._machine.state import NONE, Chooser, Effect

Steps: TypeAlias = list[LoggedStep]
Change: TypeAlias = Callable[[LoggedStep, set[int]], Steps | None]


def _stale_read(step: LoggedStep, reused: set[int]) -> Steps | None:
    if isinstance(step.event, ev.Probed) and step.event.candidate in reused:
        versions = ("a later version", *step.event.versions[1:])
        return [evolve(step, event=evolve(step.event, versions=versions))]
    return None


def _other_action(step: LoggedStep, reused: set[int]) -> Steps | None:
    event = step.event
    if isinstance(event, ev.Draft) and event.candidate in reused:
        return [evolve(step, event=evolve(event, action=evolve(event.action, key="another")))]
    return None


def _cut_short(step: LoggedStep, reused: set[int]) -> Steps | None:
    event = step.event
    if isinstance(event, ev.Finish) and event.candidate in reused:
        return [evolve(step, event=evolve(event, record=evolve(event.record, ended=False)))]
    return None


def _stranded_write(step: LoggedStep, reused: set[int]) -> Steps | None:
    event = step.event
    if isinstance(event, ev.Finish) and event.candidate in reused:
        return [evolve(step, event=evolve(event, record=evolve(event.record, stranded=("x",))))]
    return None


def _expired_lease(step: LoggedStep, reused: set[int]) -> Steps | None:
    event = step.event
    if isinstance(event, ev.Finish) and event.candidate in reused:
        timed = evolve(step, event=ev.Escalate(event.candidate, Effect.TIMED), commands=())
        long_ago = evolve(event.record, started=event.record.started - 10**15)
        return [timed, evolve(step, event=evolve(event, record=long_ago))]
    return None


def _early_effect(step: LoggedStep, _: set[int]) -> Steps | None:
    if isinstance(step.event, ev.Finish):
        let_through = ev.Escalate(step.event.candidate, Effect.IRREVERSIBLE)
        return [evolve(step, event=let_through, commands=()), step]
    return None


def _no_journal(step: LoggedStep, _: set[int]) -> Steps | None:
    kept = tuple(command for command in step.commands if not isinstance(command, cmd.Journal))
    return None if kept == step.commands else [evolve(step, commands=kept)]


def _run_twice(step: LoggedStep, _: set[int]) -> Steps | None:
    return [step, step] if any(isinstance(c, cmd.Run) for c in step.commands) else None


def _out_of_order(step: LoggedStep, _: set[int]) -> Steps | None:
    if isinstance(step.event, ev.Begin):
        return [evolve(step, event=evolve(step.event, call=step.event.call + 1))]
    return None


def _never_approved(step: LoggedStep, _: set[int]) -> Steps | None:
    return [] if isinstance(step.event, ev.Approve) else None


def _other_observation(step: LoggedStep, _: set[int]) -> Steps | None:
    commands = tuple(
        evolve(c, observation="predicted") if isinstance(c, cmd.Answer) and c.candidate else c
        for c in step.commands
    )
    return None if commands == step.commands else [evolve(step, commands=commands)]


def _mode_off(step: LoggedStep, _: set[int]) -> Steps | None:
    if isinstance(step.event, ev.Issue):
        return [evolve(step, event=evolve(step.event, chooser=Chooser.REVIEWER))]
    return None


CHANGES: dict[str, Change] = {
    "a stale read is reused": _stale_read,
    "another action's candidate is reused": _other_action,
    "a run that was cut short is reused": _cut_short,
    "a run with a stranded write is reused": _stranded_write,
    "a timed run is reused after its lease": _expired_lease,
    "a candidate has an irreversible effect": _early_effect,
    "an intent is not journalled": _no_journal,
    "a call is run twice": _run_twice,
    "a call begins out of order": _out_of_order,
    "a held call goes ahead unapproved": _never_approved,
    "a made-up observation is published": _other_observation,
    "a reviewer chooses with its mode off": _mode_off,
}


def doctor(steps: Steps, change: Change) -> Steps | None:
    """Make the change at the first place where it fits."""
    reused = set(_reused(steps))
    for index, step in enumerate(steps):
        if (replacement := change(step, reused)) is not None:
            return [*steps[:index], *replacement, *steps[index + 1 :]]
    return None


def _reused(steps: Steps) -> Iterator[int]:
    for step in steps:
        for command in step.commands:
            if isinstance(command, cmd.Answer) and command.candidate != NONE:
                yield command.candidate
