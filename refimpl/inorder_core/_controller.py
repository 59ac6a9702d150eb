"""The state machine as a driver sees it: events go in, commands come out, and each is logged."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs

from inorder_core._log.writer import LogWriter
from inorder_core._machine import checks
from inorder_core._machine import commands as cmd
from inorder_core._machine import events as ev
from inorder_core._machine.legality import ready, refusal
from inorder_core._machine.state import NONE, Candidate, Chooser, Entry, Phase, Stage, State
from inorder_core._machine.step import step
from inorder_core._paths import StrPath


class Controller:
    """Takes every decision about committing. It is not safe to share between threads.

    With `log`, each step is appended to that file before it is acted on. `modes` are the choosers
    that may issue calls besides the agent.
    """

    def __init__(self, log: StrPath | None = None, modes: frozenset[Chooser] = frozenset()) -> None:
        self._state = State(modes)
        self._log = None if log is None else LogWriter(log, modes)

    def send(self, event: ev.Event) -> tuple[cmd.Command, ...]:
        """The commands to carry out, in order. An `IllegalEvent` changes nothing."""
        self._state, commands = step(self._state, event)
        if self._log is not None:
            self._log.step(event, commands)
        return commands

    def allows(self, event: ev.Event) -> bool:
        """Whether the event is legal now. Evidence that comes too late is not."""
        return refusal(self._state, event) is None

    def rehearse(self, events: Iterable[ev.Event]) -> None:
        """Raise the `IllegalEvent` that sending all of these would raise, and change nothing."""
        state = self._state
        for event in events:
            state, _ = step(state, event)

    def recover(
        self,
        targets: Sequence[ev.Target] | None,
        redo: Callable[[Sequence[str]], Iterable[str]] = lambda resources: (),
    ) -> cmd.Answer:
        """Decide a call that a crash left in a journal, before any other is issued.

        `targets` are the writes of its promotion that are not known to have landed, or None if it
        ran for real. `redo` is called once, with those that are safe to make. It makes them in
        order, and returns any that it could not.
        """
        call = self.next_call
        commands = self.send(ev.Recover(call, targets is not None, tuple(targets or ())))
        writes = next((each.writes for each in commands if isinstance(each, cmd.Promote)), ())
        failed = set(redo(writes))
        for resource in writes:
            # No candidate outlives a crash, so nothing is bound to the version.
            event = ev.Clash(call) if resource in failed else ev.Installed(call, ("redone",))
            commands = self.send(event)
        return next(each for each in commands if isinstance(each, cmd.Answer))

    def restart(self, modes: frozenset[Chooser]) -> None:
        """Change the modes, which starts a new run in the log. Nothing may be live."""
        if self.unanswered or self.candidates:
            raise RuntimeError("the modes can change only while no call or candidate is live")
        self._state = attrs.evolve(self._state, modes=modes)
        if self._log is not None:
            self._log.start_run(modes)

    def note(self, kind: str, /, **fields: Any) -> None:
        """Add a line of JSON to the log, if there is one. It is no part of the protocol."""
        if self._log is not None:
            self._log.note(kind, **fields)

    def close(self) -> None:
        """Close the log."""
        if self._log is not None:
            self._log.close()

    @property
    def is_logged(self) -> bool:
        """Whether it was given a log."""
        return self._log is not None

    @property
    def modes(self) -> frozenset[Chooser]:
        """The choosers that may issue calls besides the agent."""
        return self._state.modes

    # Calls

    @property
    def next_call(self) -> int:
        """The identifier for the next `Issue`."""
        return self._state.last_call + 1

    @property
    def unanswered(self) -> int:
        """How many calls are in the reorder buffer."""
        return len(self._state.buffer)

    def entries(self, limit: int | None = None) -> list[Entry]:
        """The unanswered calls in their order, or the first `limit` of them."""
        return list(itertools.islice(self._state.buffer, limit))

    def entry(self, call: int) -> Entry | None:
        """A call, or None once it is answered."""
        return self._state.entry(call)

    # Candidates

    @property
    def next_candidate(self) -> int:
        """The identifier for the next `Draft`."""
        return self._state.last_candidate + 1

    @property
    def candidates(self) -> Sequence[Candidate]:
        """The live candidates, oldest first."""
        return self._state.candidates

    def candidate(self, candidate: int) -> Candidate | None:
        """A candidate, or None once it is squashed or used up."""
        return self._state.candidate(candidate)

    def is_sound(self, candidate: int) -> bool:
        """Whether it has finished with a whole record, all of whose writes can be promoted."""
        c = self.candidate(candidate)
        if c is None or c.stage is not Stage.DONE:
            return False
        return checks.record_check(c) and not c.record.stranded

    # The head

    @property
    def head(self) -> int:
        """The first unanswered call, or NONE."""
        return self._state.buffer[0].id if self._state.buffer else NONE

    @property
    def may_begin(self) -> bool:
        """Whether the head waits only for `Begin`."""
        return ready(self._state)

    @property
    def phase(self) -> Phase:
        """How far the head has come."""
        return self._state.head.phase

    @property
    def chosen(self) -> int:
        """The candidate that the head awaits, validates or promotes, or NONE."""
        return self._state.head.candidate

    @property
    def journalled(self) -> bool:
        """Whether the head may have changed something. If not, it can be given up at once."""
        return self._state.head.journalled

    def is_running(self, call: int) -> bool:
        """Whether this call is the head, and runs for real."""
        return self.phase is Phase.RUNNING and self.head == call
