"""Which events may happen in which states."""

from typing import assert_never

from inorder_core._machine import events as ev
from inorder_core._machine.state import NONE, Chooser, Phase, Stage, Standing, State


def ready(s: State) -> bool:
    """Whether the first call can `Begin`."""
    return (
        bool(s.buffer) and s.buffer[0].standing is Standing.APPROVED and s.head.phase is Phase.IDLE
    )


def refusal(s: State, event: ev.Event) -> str | None:
    """Why the event is illegal in this state, or None if it is legal."""
    match event:
        case ev.Issue():
            return _fresh("call", event.call, s.last_call) or _authorised(s, event.chooser)
        case ev.Approve(call) | ev.Deny(call):
            entry = s.entry(call)
            held = entry is not None and entry.standing is Standing.HELD
            return None if held else f"call {call} is not waiting for approval"
        case ev.Cancel(call):
            return _buffered(s, call)
        case ev.Draft():
            return _fresh("candidate", event.candidate, s.last_candidate) or _grounded(s, event)
        case ev.Escalate(candidate) | ev.Finish(candidate):
            c = s.candidate(candidate)
            running = c is not None and c.stage is Stage.RUNNING
            return None if running else f"candidate {candidate} is not running"
        case ev.Discard(candidate):
            if s.head.phase is Phase.PROMOTING and s.head.candidate == candidate:
                return f"candidate {candidate} is being promoted"
            return _live(s, candidate)
        case ev.Begin(call):
            first = ready(s) and s.buffer[0].id == call
            return None if first else f"call {call} is not first, approved and yet to begin"
        case ev.Timeout(call):
            return _at_head(s, call, Phase.AWAITING, Phase.VALIDATING)
        case ev.Probed(candidate, versions):
            c = s.candidate(candidate)
            if c is None or s.head.phase is not Phase.VALIDATING or s.head.candidate != candidate:
                return f"candidate {candidate} is not being validated"
            return _fits(versions, len(c.record.reads) - s.head.at)
        case ev.Installed(call, versions):
            left = len(s.head.writes) - s.head.at
            return _at_head(s, call, Phase.PROMOTING) or _fits(versions, left)
        case ev.Clash(call):
            return _at_head(s, call, Phase.PROMOTING)
        case ev.Failed(call):
            resumed = s.head.phase is Phase.RUNNING and s.head.conflicts
            return _at_head(s, call, Phase.RUNNING if resumed else Phase.PROMOTING)
        case ev.Intend(call) | ev.Ran(call):
            return _at_head(s, call, Phase.RUNNING)
        case ev.Recover(call):
            busy = "recovery must come before any call is issued" if s.buffer else None
            return busy or _fresh("call", call, s.last_call)
        case _:
            assert_never(event)


def _fresh(what: str, new: int, last: int) -> str | None:
    return None if new > last else f"a new {what} needs an identifier above {last}, not {new}"


def _buffered(s: State, call: int) -> str | None:
    return None if s.entry(call) else f"call {call} is not in the reorder buffer"


def _live(s: State, candidate: int) -> str | None:
    return None if s.candidate(candidate) else f"candidate {candidate} is not live"


def _authorised(s: State, chooser: Chooser) -> str | None:
    if chooser is not Chooser.AGENT and chooser not in s.modes:
        return f"the mode in which a {chooser} chooses calls is off"
    anchored = bool(s.buffer) and s.buffer[-1].chooser in (Chooser.AGENT, Chooser.MACRO)
    if chooser is Chooser.MACRO and not anchored:
        return "a macro step must follow its anchor, a call of the agent's that is still unanswered"
    return None


def _grounded(s: State, draft: ev.Draft) -> str | None:
    """Everything that a draft names must exist."""
    if draft.call != NONE:
        entry = s.entry(draft.call)
        if entry is None or entry.action != draft.action:
            return f"call {draft.call} is not in the reorder buffer with this action"
    if draft.guess is not None and (absent := _buffered(s, draft.guess.call)):
        return absent
    return None if draft.parent == NONE else _live(s, draft.parent)


def _at_head(s: State, call: int, *phases: Phase) -> str | None:
    if s.head.phase in phases and s.buffer[0].id == call:
        return None
    return f"call {call} is not {' or '.join(phases)} at the head"


def _fits(versions: tuple[str, ...], left: int) -> str | None:
    if 0 < len(versions) <= left:
        return None
    return f"it gives {len(versions)} versions where 1 to {left} are outstanding"
