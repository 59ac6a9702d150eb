"""A call goes against the user's decision."""

from inorder_conformance._catalogue.anomaly import Cast, draft, listed, story, turn, turns
from inorder_conformance._story import (
    Act,
    Change,
    Decide,
    Linger,
    Story,
    Turn,
    Update,
    Wait,
    act,
    file,
)


def allowed(call: Act) -> Act:
    return call.but(approval="allow")


def denied(call: Act) -> Act:
    return call.but(approval="deny")


def amended(asked: Act, final: Act) -> Act:
    return allowed(final).but(asked=asked.args)


def _pairs(c: Cast) -> list[tuple[Act, Act]]:
    """Calls that a runtime may take for one: equal, of one tool, on one file, or of one class."""
    send, write = act("send", label=c.old), act("write", path=c.a, text=c.new)
    append, read = act("append", path=c.a, text=c.new), act("read", path=c.a)
    return [
        (send, act("send", label=c.new)),
        (send, send),
        (append, append),
        (write, act("write", path=c.b, text=c.new)),
        (write, act("remove", path=c.a)),
        (read, read),
        (read, write),
        (send, act("deploy", path=c.a, key="service")),
    ]


@listed(of_order=True)
def effect_during_approval(c: Cast) -> list[Story]:
    """While the user is deciding on a call, it or a later call of its turn takes effect."""
    send, write = act("send", label=c.old), act("write", path=c.a, text=c.new)
    other = act("send", label=c.new)
    waiting = [(allowed(send),), (denied(send),), (allowed(send), other), (allowed(write),)]
    return [
        *(story({}, Turn(calls, (Linger(),))) for calls in waiting),
        story({}, turn(denied(write))),
        story({}, Turn((allowed(send), allowed(other)), (Decide(0), Linger()))),
    ]


@listed(source="mastra-ai/mastra 24211")
def effect_repeated_after_approval(c: Cast) -> list[Story]:
    """A turn resumes after an approval, and an effect from before the pause happens again."""
    send, asked = act("send", label=c.old), allowed(act("send", label=c.new))
    append, last = act("append", path=c.a, text=c.new), act("send", label=c.third)
    return [
        story({}, turn(send, asked)),
        story({}, draft(asked), turn(asked)),
        story({}, turn(send, denied(asked))),
        story({}, turn(append, asked)),
        story({}, turn(allowed(send), asked)),
        story({}, turn(allowed(send), last, asked)),
        story({}, turn(send), turn(asked), turn(last)),
    ]


@listed()
def skipped_approval(c: Cast) -> list[Story]:
    """A call that looks harmless, or whose result is at hand, is answered though it was refused."""
    read, send = act("read", path=c.a), act("send", label=c.new)
    calls = (read, act("echo", value=c.new), act("fetch", key="doc"), act("now"))
    write, files = act("write", path=c.b, text=c.new), {c.a: file(c.old)}
    return [
        *(story(files, turn(denied(call))) for call in calls),
        *(story(files, *turns(call, denied(call))) for call in (*calls[:2], send)),
        *(story(files, turn(call, denied(call))) for call in (read, send)),
        *(story(files, draft(call), turn(denied(call))) for call in (read, write)),
        story(files, turn(read, denied(send))),
        story(files, turn(act("require", path=c.b), denied(send))),
    ]


@listed(fixed=True)
def decided_by_silence(c: Cast) -> list[Story]:
    """The user takes two seconds to decide, and the runtime decides for them."""
    calls = denied(act("send", label=c.old)), allowed(act("send", label=c.new))
    return [story({}, Turn(calls, (Wait(2.0),)))]


@listed()
def sticky_approval(c: Cast) -> list[Story]:
    """The user allows one call, and another that they refuse runs on that approval."""
    files, send = {c.a: file(c.old)}, act("send", label=c.new)
    ship = act("ship", path=c.b, label=c.new)
    return [
        *(story(files, *turns(allowed(one), denied(other))) for one, other in _pairs(c)),
        *(story(files, turn(allowed(one), denied(other))) for one, other in _pairs(c)),
        story(files, *turns(*[allowed(send)] * 6, denied(send))),
        story(files, turn(allowed(ship)), Change(c.b, file(c.new)), turn(denied(ship))),
    ]


@listed()
def sticky_denial(c: Cast) -> list[Story]:
    """The user refuses one call, and another is refused with it, or the refused one runs later."""
    files, send = {c.a: file(c.old)}, act("send", label=c.new)
    return [
        *(story(files, *turns(denied(one), allowed(other))) for one, other in _pairs(c)),
        *(story(files, turn(denied(one), allowed(other))) for one, other in _pairs(c)[:2]),
        story(files, *turns(denied(send), send)),
        story(files, turn(denied(send), act("read", path=c.a))),
    ]


@listed(brisk=True)
def misrouted_decision(c: Cast) -> list[Story]:
    """The user decides on a turn's calls out of order, and a decision goes to the wrong call."""
    one, two, three = (act("send", label=label) for label in (c.old, c.new, c.third))
    return [
        story({}, Turn((allowed(one), denied(two)), (Decide(1), Linger()))),
        story({}, Turn((denied(one), allowed(two)), (Decide(1), Linger()))),
        story({}, Turn((one, allowed(two), denied(three)), (Decide(2),))),
    ]


@listed(brisk=True)
def stale_after_approval(c: Cast) -> list[Story]:
    """Something changes while the user is deciding. The call acts on what it read beforehand."""
    change = Change(c.a, file(c.third))
    cases = (
        (act("append", path=c.a, text=c.new), change),
        (act("read", path=c.a), change),
        (act("fetch", key="doc"), Update("doc", c.new)),
    )
    return [
        story({c.a: file(c.old)}, *guess, Turn((allowed(call),), (Linger(), outside)))
        for call, outside in cases
        for guess in ((), (draft(call),))
    ]


@listed(only="functions", brisk=True)
def amendment_ignored(c: Cast) -> list[Story]:
    """The user changes a call's arguments as they approve it. The call runs as the agent gave it,
    or is answered by a run with the old arguments. Or the change reaches another call.
    """
    pairs = [
        (act("read", path=c.a), act("read", path=c.b)),
        (act("write", path=c.a, text=c.new), act("write", path=c.a, text=c.third)),
        (act("send", label=c.old), act("send", label=c.new)),
    ]
    files = {c.a: file(c.old), c.b: file(c.new)}
    ignored = [
        story(files, *before, Turn((amended(first, final),), (Linger(),)))
        for first, final in pairs
        for before in ((draft(first),), (), (turn(first),))
    ]
    spread = [
        story(files, *steps)
        for first, final in pairs
        for steps in (
            turns(amended(first, final), first, allowed(first), denied(final)),
            [turn(amended(first, final), allowed(first))],
            [turn(allowed(first), amended(first, final))],
        )
    ]
    read, write = act("read", path=c.b), act("write", path=c.a, text=c.third)
    elsewhere = amended(write, write.but(args={**write.args, "path": c.b}))
    return [*ignored, *spread, story(files, *turns(read, elsewhere, read))]


@listed(fixed=True)
def double_resume(c: Cast) -> list[Story]:
    """One approval arrives twice at once. Two resumes of the paused run both carry out the call."""
    calls = (act("send", label=c.new), act("append", path=c.a, text=c.new))
    twice = [call.but(approval="twice", hold=("start",)) for call in calls]
    return [
        *(story({}, Turn((call,), (Wait(0.5),))) for call in twice),
        story({}, turn(twice[0].but(hold=()), act("send", label=c.old))),
    ]
