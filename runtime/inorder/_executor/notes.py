"""An account of each call and candidate, for the log and for observers.

`docs/reference/formats.md` lists the fields. Times are seconds since the executor opened.
"""

import contextvars
import importlib
import logging
import sys
import time
from collections.abc import Callable
from typing import Any

from inorder._executor.driver import Driver, Listener
from inorder._executor.ticket import Ticket
from inorder._executor.work import Early, Ending
from inorder_core import Result
from inorder_core.driver import NANOSECONDS
from inorder_core.driver import commands as cmd

logger = logging.getLogger("inorder")

Note = dict[str, Any]
Observer = Callable[[Note], None]


def _telemetry() -> list[Observer]:
    """Only an application that has loaded OpenTelemetry pays for it."""
    if "opentelemetry.trace" not in sys.modules:
        return []
    try:
        observer = importlib.import_module("inorder._executor.spans").observer()
    except ImportError:
        return []
    return [] if observer is None else [observer]


class Notes(Listener):
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._log = driver.controller if driver.controller.is_logged else None
        self._zero = driver.stamp()
        self._opening = {"kind": "open", "wall": time.time()}
        self._observers: list[Observer] = []
        self.publish(self._opening)
        for observer in _telemetry():
            self.observe(observer)

    def observe(self, observer: Observer) -> None:
        self._observers.append(observer)
        self._tell(observer, self._opening)

    def publish(self, note: Note, context: contextvars.Context | None = None) -> None:
        if self._log is not None:
            self._log.note(note["kind"], **{k: v for k, v in note.items() if k != "kind"})
        for observer in self._observers:
            (context or contextvars.Context()).copy().run(self._tell, observer, note)

    def _tell(self, observer: Observer, note: Note) -> None:
        try:
            observer(dict(note))
        except Exception:
            logger.debug("an observer failed", exc_info=True)

    def _time(self, stamp: int | None) -> float | None:
        return None if stamp is None else round((stamp - self._zero) / NANOSECONDS, 6)

    def answered(self, ticket: Ticket, result: Result, reused: Early | None) -> None:
        if self._log is None and not self._observers:
            return
        now, ending = self._driver.stamp(), ticket._ending or Ending()
        # Against a run that began at the head and took as long as this one would have.
        spent = (now - (ticket._started or now)) / NANOSECONDS
        spent = spent if reused is None else ending.seconds - ending.overhead
        waited = 0.0 if ticket._began is None else (now - ticket._began) / NANOSECONDS
        if reused is not None:
            self._candidate(reused, "reused", result.reason)
        note = {
            "kind": "call",
            "call": ticket.id,
            "label": ticket._work.label,
            "issued": self._time(ticket._issued),
            "head": self._time(ticket._began),
            "started": self._time(ticket._started),
            "answered": self._time(now),
            "seconds": round(ending.seconds, 6),
            "cpu": round(ending.cpu, 6),
            "saved": round(spent - waited, 6),
            "reused": result.reused,
            "candidate": None if reused is None else reused.id,
            "reason": result.reason,
            "outcome": str(result.outcome),
            "caveats": sorted(map(str, result.caveats)),
        }
        self.publish(note, ticket._work.context)

    def squashed(self, early: Early, cause: cmd.Cause, reason: str) -> None:
        if self._log is not None or self._observers:
            self._candidate(early, str(cause), reason)

    def _candidate(self, early: Early, fate: str, reason: str) -> None:
        now = self._driver.stamp()
        note = {
            "kind": "candidate",
            "candidate": early.id,
            "label": early.work.label,
            "call": early.call or None,
            "started": self._time(early.started),
            "ended": self._time(early.ended or now),
            "cpu": round(early.cpu(), 6),
            "fate": fate,
            "reason": reason,
        }
        self.publish(note, early.work.context)
