"""Finishing or reporting what a dead executor left in a journal, as the core directs."""

from collections.abc import Callable, Iterator, Sequence

from inorder._calls.results import Recovery
from inorder_core._controller import Controller
from inorder_core._journal import StoreJournal, install
from inorder_core._machine import commands as cmd
from inorder_core._machine import events as ev
from inorder_core._world import World

Redo = Callable[[Sequence[str]], Sequence[str]]
"""Makes the given writes, and returns those that it could not."""

_REDONE = "redone"  # No candidate outlives a crash, so nothing is bound to this version.


def recover_store(
    controller: Controller, journal: StoreJournal, world: World
) -> Iterator[Recovery]:
    intent = journal.load()
    if intent is None:
        return
    writes = intent.writes or {}

    def redo(resources: Sequence[str]) -> list[str]:
        return [name for name in resources if install(world.store, name, writes[name]) is None]

    targets = None if intent.writes is None else intent.outstanding(world.store)
    yield recover(controller, f"a call to {intent.call.tool}", targets, redo)
    journal.clear()


def recover(
    controller: Controller, description: str, targets: tuple[ev.Target, ...] | None, redo: Redo
) -> Recovery:
    call = controller.state.last_call + 1
    commands = controller.send(ev.Recover(call, targets is not None, targets or ()))
    writes = next((each.writes for each in commands if isinstance(each, cmd.Promote)), ())
    failed = set(redo(writes))
    for resource in writes:
        event = ev.Clash(call) if resource in failed else ev.Installed(call, (_REDONE,))
        commands = controller.send(event)
    answer = next(each for each in commands if isinstance(each, cmd.Answer))
    return Recovery(description, answer.outcome, answer.conflicts)
