"""The order of one turn's calls, for a framework that runs the tools itself.

Each tool stays in the framework's own thread or task, with its context, errors and cancellation.
The core only says when it may start: a read once no earlier call may write, anything else at the
head.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from inorder_core import Effect
from inorder_core.driver import Action, Controller, Record
from inorder_core.driver import commands as cmd
from inorder_core.driver import events as ev

_Call = TypeVar("_Call")
_READ = Action("read", frozenset({Effect.OPAQUE}))
_BARRIER = Action("barrier", frozenset({Effect.IRREVERSIBLE}))


class Reads:
    """The tools that change nothing, given as names, as functions or as a framework's objects.

    `function_of` gives the function behind one of the framework's tools, or None.
    """

    def __init__(self, given: Iterable[object], function_of: Callable[[object], object]) -> None:
        self._given = (given,) if isinstance(given, str) else tuple(given)
        self._function_of = function_of
        names = [_name(tool) for tool in self._given]
        if not all(isinstance(name, str) for name in names):
            raise TypeError("`reads` takes tools or their names")
        self.names = frozenset(map(str, names))

    def __iter__(self) -> Iterator[object]:
        return iter(self._given)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def covers(self, name: str, tool: object) -> bool:
        """Whether the tool that the framework knows by this full name is one of them."""
        function = self._function_of(tool)
        return any(self._means(given, name, function) for given in self._given)

    def _means(self, given: object, name: str, function: object) -> bool:
        is_function = inspect.isroutine(given)
        meant = given if is_function else self._function_of(given)
        if not (callable(meant) and callable(function)):
            return _name(given) == name
        # A name alone could be that of another tool, which has taken it over.
        same = bool(inspect.unwrap(meant) == inspect.unwrap(function))
        return same and (is_function or _name(given) == name)


def _name(tool: object) -> object:
    if isinstance(tool, str):
        return tool
    names = (getattr(tool, kind, None) for kind in ("qualified_name", "name", "__name__"))
    return next(filter(None, names), None)


def waves(calls: Sequence[_Call], is_read: Callable[[_Call], bool]) -> list[list[_Call]]:
    """The calls in groups. Those of a group start together, once the one before has ended."""
    return [[calls[n - 1] for n in wave] for wave in _schedule(tuple(map(is_read, calls)))]


@functools.lru_cache(maxsize=256)
def _schedule(reads: tuple[bool, ...]) -> Sequence[Sequence[int]]:
    """Calls are numbered from 1, and a read's candidate has the same number as its call."""
    controller = Controller()
    started: list[int] = []

    def send(event: ev.Event) -> None:
        while True:
            for command in controller.send(event):
                match command:
                    case cmd.Run(call) | cmd.Launch(call):
                        started.append(call)
            if not controller.may_begin:
                return
            event = ev.Begin(controller.head, 0)

    for call, read in enumerate(reads, 1):
        send(ev.Issue(call, _READ if read else _BARRIER))
        if read and controller.head != call:
            send(ev.Draft(call, _READ, call=call))
    schedule = []
    while wave := sorted(started):
        schedule.append(wave)
        started.clear()
        for call in wave:
            send(ev.Ran(call, "") if controller.is_running(call) else ev.Finish(call, Record("")))
    return schedule
