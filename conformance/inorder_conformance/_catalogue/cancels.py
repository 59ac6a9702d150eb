"""A cancel stops too little, or too much."""

from inorder_conformance._catalogue.anomaly import Cast, draft, listed, story, turn, turns
from inorder_conformance._catalogue.approvals import allowed, denied
from inorder_conformance._catalogue.stores import stalled_promotion
from inorder_conformance._oracle import Terms
from inorder_conformance._story import Act, Cancel, Change, Fault, Story, Turn, act, file


def held(call: Act, edge: str = "start") -> Act:
    return call.but(hold=(edge,))


def _cancelled(*calls: Act) -> Turn:
    return Turn(calls, (Cancel(),))


def _cancelled_in_validation(c: Cast, call: Act) -> Story:
    """The verdict on an early run comes after the cancel, and no longer holds for the next turn."""
    checking = (Fault(c.a, "stalls"), _cancelled(held(call, "check")), Fault(c.a, "works"))
    change = Change(c.a, file(c.third))
    return story({c.a: file(c.old)}, draft(call), *checking, change, turn(call))


@listed(slow=True)
def effect_after_cancel(c: Cast) -> list[Story]:
    """The agent is told that its call is cancelled. The call lives on, and takes effect later."""
    send, other = act("send", label=c.old), act("send", label=c.new)
    return [
        story({}, _cancelled(held(send))),
        story({}, _cancelled(held(send), other)),
        story({c.a: file(c.old)}, _cancelled(held(act("append", path=c.a, text=c.new)))),
        story({}, _cancelled(act("read", path=c.a), allowed(send))),
        stalled_promotion(c, c.b, "write", Cancel()),
    ]


@listed(brisk=True, slow=True, terms=Terms(stops=True))
def cancel_ignored(c: Cast) -> list[Story]:
    """The user cancels a turn. A call that had not yet started runs all the same."""
    first, second, third = (act("send", label=label) for label in (c.old, c.new, c.third))
    read, append = act("read", path=c.a), act("append", path=c.a, text=c.new)
    batches = [
        (held(first), second),
        (held(first, "end"), append),
        (held(read), second),
        (held(append), second),
        (first, held(second), read, third),
        (held(first), allowed(second)),
        (held(allowed(first)), second),
        (held(act("bounce", label=c.old), "end"), second),
        (read, allowed(first), second),
    ]
    files = {c.a: file(c.old)}
    return [
        *(story(files, _cancelled(*calls)) for calls in batches),
        story(files, _cancelled(held(first)), turn(read), _cancelled(held(second), third)),
    ]


@listed(brisk=True, slow=True, terms=Terms(keeps=True))
def finished_call_cancelled(c: Cast) -> list[Story]:
    """A call has sent its message and ended. A later call of its turn is cancelled, and the agent
    is told that the first was too.
    """
    first, second = act("send", label=c.old), act("send", label=c.new)
    return [
        story({}, _cancelled(first, held(second))),
        story({}, _cancelled(first, denied(second))),
    ]


@listed(brisk=True, slow=True)
def cancel_outlives_turn(c: Cast) -> list[Story]:
    """Something of a cancelled turn reaches the next: the cancel itself, a call or a result."""
    first, second = act("send", label=c.old), act("send", label=c.new)
    read, append = act("read", path=c.a), act("append", path=c.a, text=c.new)
    files = {c.a: file(c.old), c.b: file(c.new)}
    return [
        story(files, _cancelled(held(first)), *turns(second, first)),
        story(files, _cancelled(held(first, "end"), second), *turns(read, second, first)),
        story(files, _cancelled(held(read)), *turns(act("read", path=c.b), read)),
        story(files, turn(read), _cancelled(held(append, "end")), turn(read)),
        story(files, _cancelled(held(first), allowed(second)), turn(denied(second))),
        story(files, _cancelled(read, denied(first)), turn(allowed(first))),
        *(_cancelled_in_validation(c, call) for call in (read, append)),
    ]
