"""Finishing or reporting the commands that a dead executor left under way."""

from collections.abc import Iterator

from inorder._calls.results import Recovery
from inorder._sandbox import Sandbox
from inorder_core.driver import Controller
from inorder_core.driver import events as ev


def recover_workspace(controller: Controller, box: Sandbox) -> Iterator[Recovery]:
    for orphan in box.orphans():
        for description in orphan.unknown:
            yield Recovery(description, controller.recover(None).outcome)
        if orphan.promoting:
            targets = tuple(ev.Target(w.resource, w.before, w.now) for w in orphan.writes)
            answer = controller.recover(targets, orphan.finish)
            yield Recovery("the promotion of a command's writes", answer.outcome, answer.conflicts)
        else:
            orphan.finish(redo=())
