"""Finishing or reporting what a dead executor left in a journal, as the core directs."""

from collections.abc import Callable, Iterator, Sequence

from inorder._calls.results import Recovery
from inorder_core._journal import StoreJournal, install
from inorder_core.driver import Controller, World
from inorder_core.driver import events as ev

Redo = Callable[[Sequence[str]], Sequence[str]]
"""Makes the given writes, and returns those that it could not."""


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
    answer = controller.recover(targets, redo)
    return Recovery(description, answer.outcome, answer.conflicts)
