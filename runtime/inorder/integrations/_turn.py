"""The order of one turn's calls, for a framework that runs the tools itself.

Each tool stays in the framework's own thread or task, with its context, errors and cancellation.
The core only says when it may start: a read once no earlier call may write, anything else at the
head.
"""

import asyncio
import contextlib
import threading
from collections.abc import Iterable
from concurrent.futures import Future, InvalidStateError

from inorder_core import Effect
from inorder_core.driver import Action, Controller, Record, Stage
from inorder_core.driver import commands as cmd
from inorder_core.driver import events as ev

NOT_RUN = (
    "Not run: it must follow an earlier call of this turn, which had to wait for an approval or an"
    " outside result. Nothing is wrong with this call. Make it again if you still need it."
)
"""What the model is told, in a framework that cannot hold a call while another one pauses."""

_READ = Action("read", frozenset({Effect.OPAQUE}))
_BARRIER = Action("barrier", frozenset({Effect.IRREVERSIBLE}))


def tool_names(reads: Iterable[object]) -> frozenset[str]:
    """The names of tools that are given as names, as functions or as a framework's objects."""
    if isinstance(reads, str):
        return frozenset({reads})
    names = [
        tool if isinstance(tool, str) else getattr(tool, "name", getattr(tool, "__name__", None))
        for tool in reads
    ]
    if not all(isinstance(name, str) for name in names):
        raise TypeError("`reads` takes tools or their names")
    return frozenset(map(str, names))


class Place:
    """One call's place in its turn. Whoever takes one must `leave`, whether it ran or not."""

    def __init__(self, turn: "Turn", call: int) -> None:
        self._turn = turn
        self._call = call
        self._start: Future[bool] = Future()

    def wait(self) -> bool:
        """Block until the call may start. False if an earlier call has ended the turn."""
        return self._start.result()

    async def ready(self) -> bool:
        if self._start.done():
            return self.wait()
        return await asyncio.shield(asyncio.wrap_future(self._start))  # A retry may wait again.

    def leave(self, *, ends_turn: bool = False) -> None:
        """With `ends_turn`, no later call that is still waiting will start."""
        self._turn._leave(self._call, ends_turn)

    def _release(self, start: bool) -> None:
        with contextlib.suppress(InvalidStateError):  # It was released before.
            self._start.set_result(start)


class Turn:
    """Thread-safe. A read's candidate has the same identifier as its call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._controller = Controller()
        self._places: dict[int, Place] = {}
        self._ended = False

    @property
    def empty(self) -> bool:
        return not self._places

    def place(self, *, reads: bool) -> Place:
        """The next place in the order."""
        with self._lock:
            call = self._controller.next_call
            place = Place(self, call)
            if self._ended:
                place._release(False)
                return place
            self._places[call] = place
            self._send(ev.Issue(call, _READ if reads else _BARRIER))
            if reads and self._controller.head != call:
                self._send(ev.Draft(call, _READ, call=call))
            return place

    def _leave(self, call: int, ends_turn: bool) -> None:
        with self._lock:
            if self._places.pop(call, None) is None:
                return
            if ends_turn:
                self._ended = True
                for later, place in self._places.items():
                    if later > call:
                        place._release(False)
            candidate = self._controller.candidate(call)
            if self._controller.is_running(call):
                self._send(ev.Ran(call, ""))
            elif candidate is not None and candidate.stage is Stage.RUNNING:
                self._send(ev.Finish(call, Record("")))
            else:
                self._send(ev.Cancel(call))

    def _send(self, event: ev.Event) -> None:
        while True:
            for command in self._controller.send(event):
                match command:
                    case cmd.Run(call) | cmd.Launch(call) if call in self._places:
                        self._places[call]._release(True)
            if not self._controller.may_begin:
                return
            event = ev.Begin(self._controller.head, 0)
