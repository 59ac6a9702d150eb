"""One turn whose calls reach a LangGraph node in separate tasks, in any order."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future

from langgraph.errors import GraphInterrupt

from inorder.integrations._graph_task import GraphTask
from inorder.integrations._turn import Place, Turn

PATIENCE = 30.0
"""Seconds to wait for an earlier call of the turn to be sent to the node."""

_MOST_TURNS = 1024  # A turn stays here only if its graph stopped before sending all of its calls.


class _Step:
    def __init__(self, reads: Mapping[str | None, bool]) -> None:
        self.turn = Turn()
        self.places = {call: self.turn.place(reads=read) for call, read in reads.items()}
        self.arrivals: dict[str | None, Future[None]] = {call: Future() for call in reads}


class Sent:
    """A call that has arrived. A missing earlier call is an error, never a reason to go first."""

    def __init__(self, place: Place, earlier: Mapping[str | None, Future[None]]) -> None:
        self.place = place
        self._earlier = earlier

    def wait(self) -> bool:
        for call, arrival in self._earlier.items():
            with _expecting(call):
                arrival.result(PATIENCE)
        return self.place.wait()

    async def ready(self) -> bool:
        for call, arrival in self._earlier.items():
            if not arrival.done():
                with _expecting(call):
                    await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(arrival)), PATIENCE)
        return await self.place.ready()


@contextlib.contextmanager
def _expecting(call: str | None) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise RuntimeError(
            f"the earlier tool call {call!r} was not sent to this node within {PATIENCE:g} s, so"
            " this one cannot run in order. Send the node every call of the turn that is for one"
            " of its tools, or give it the whole turn at once"
        ) from None


class FanOut:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._steps: dict[str, _Step] = {}
        self._failing: dict[tuple[int, str | None], Sent] = {}

    @contextlib.contextmanager
    def join(
        self, name: str | None, reads: Mapping[str | None, bool], call: str | None, task: GraphTask
    ) -> Iterator[Sent]:
        """Hold `call`'s place among `reads`, the calls of the step of this name, in order.

        After an error the place is held until the task ends, since it may try the call again.
        """
        if held := self._failing.get((task.identity, call)):
            try:
                yield held
            except GraphInterrupt:
                held.place.leave(ends_turn=True)
                raise
            return
        step = self._arrive(name, reads, call)
        calls = list(step.places)
        sent = Sent(step.places[call], {c: step.arrivals[c] for c in calls[: calls.index(call)]})

        def ended(stops_run: bool) -> None:
            del self._failing[task.identity, call]
            sent.place.leave(ends_turn=stops_run)

        try:
            yield sent
        except GraphInterrupt:
            sent.place.leave(ends_turn=True)
            raise
        except BaseException:
            self._failing[task.identity, call] = sent
            if len(calls) > 1:
                task.when_ended(ended)
            else:
                ended(True)
            raise
        sent.place.leave()

    def _arrive(
        self, name: str | None, reads: Mapping[str | None, bool], call: str | None
    ) -> _Step:
        with self._lock:
            if name is None or call not in reads:
                step = _Step({call: False})
            else:
                step = self._steps.get(name) or _Step(reads)
                if call not in step.arrivals or step.arrivals[call].done():
                    step = _Step(reads)  # The step is being run again.
                self._steps[name] = step
            step.arrivals[call].set_result(None)
            self._forget(name, step)
        return step

    def _forget(self, name: str | None, step: _Step) -> None:
        if self._steps.get(name or "") is step and all(a.done() for a in step.arrivals.values()):
            del self._steps[name or ""]
        elif len(self._steps) > _MOST_TURNS:
            del self._steps[next(iter(self._steps))]
