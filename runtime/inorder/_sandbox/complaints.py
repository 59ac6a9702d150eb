"""Limits that a run may have met only in the sandbox, where it is slower and has other room.

The tracer sees no call's outcome and few timers, so these go by what the command said.
"""

import signal

from inorder._sandbox.evidence import Record

_NO_ROOM = (b"No space left on device", b"quota exceeded", b"File too large")
_NO_TIME = (
    *(b"timed out", b"Timed out", b"TIMED OUT", b"TimeoutE", b"Timeout::Error", b"***Timeout"),
    *(b"Failed: Timeout", b"+ Timeout +", b"xceeded timeout", b"ms exceeded", b"Alarm clock"),
    *(b"deadline exceeded", b"DeadlineExceeded", b"CPU time limit exceeded"),
)
_TIMERS = (signal.SIGALRM, signal.SIGVTALRM, signal.SIGPROF, signal.SIGXCPU)
_EXPIRED = {124, *(-number for number in _TIMERS), *(128 + number for number in _TIMERS)}


def limit_met(record: Record, wrote: bool) -> str | None:
    if wrote and _said(record, _NO_ROOM):
        return "it met a limit that may be the scratch folder's"
    if record.clock != "exact" and (record.exit_code in _EXPIRED or _said(record, _NO_TIME)):
        return "it met a time limit of its own, and the sandbox slows a run down"
    return None


def _said(record: Record, phrases: tuple[bytes, ...]) -> bool:
    return any(phrase in text for text in (record.stderr, record.stdout) for phrase in phrases)
