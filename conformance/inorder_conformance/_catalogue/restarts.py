"""A resume or a fork repeats, loses or carries over a call."""

from inorder_conformance._catalogue.anomaly import Cast, draft, listed, story, turn, turns
from inorder_conformance._catalogue.approvals import allowed, denied
from inorder_conformance._catalogue.cancels import held
from inorder_conformance._catalogue.hazard import Case, scripted
from inorder_conformance._catalogue.stores import stalled_promotion
from inorder_conformance._scripts import LAB
from inorder_conformance._story import Act, Change, Fork, Kill, Landing, Story, Turn, act, file
from inorder_conformance._tools import DIRECTORY

# A kill costs a start of the runtime, so each story makes the most of it, and none is generated.

# Under names on both sides of the crowd's, so that some have landed at the kill, and some not.
_OF_EVERY_KIND = Case(
    "for n in {499..100}; do : >f$n; done; for p in a z; do echo new >>$p-file; rm $p-gone;"
    " chmod 700 $p-dir; : >$p-dir/x; touch -d @1000000000 $p-dir; mv $p-from $p-to; done",
    setup="for p in a z; do mkdir $p-dir; echo old | tee $p-file $p-gone $p-from; done",
)


def _killed(*calls: Act) -> Turn:
    return Turn(calls, (Kill(),))


@listed(fixed=True)
def effect_repeated_after_kill(c: Cast) -> list[Story]:
    """The runtime gets SIGKILL after a call's effect but before its answer. On restart it runs the
    call again, where it should report the outcome as unknown.
    """
    send, append = act("send", label=c.new), act("append", path=c.a, text=c.new)
    twice = Turn((held(allowed(send), "end"), allowed(append)), (Kill(), Kill()))
    return [
        story({}, _killed(held(send, "end"))),
        story({c.a: file(c.old)}, _killed(held(append, "end"))),
        story({c.a: file(c.old)}, twice),
    ]


@listed(fixed=True, brisk=True)
def finished_call_repeated(c: Cast) -> list[Story]:
    """The runtime is killed part of the way through a turn. The resume runs calls again that had
    already finished, or mixes up their results.
    """
    first, second, last = (act("send", label=label) for label in (c.old, c.new, c.third))
    append, bounce = act("append", path=c.a, text=c.new), act("bounce", label=c.old)
    silent = act("notify", label=c.old)
    return [
        story({}, _killed(first, held(second))),
        story({}, turn(second), _killed(append, bounce, silent, allowed(first), held(last))),
        story({}, _killed(first, first, allowed(second))),
    ]


@listed(fixed=True, brisk=True)
def call_lost_on_resume(c: Cast) -> list[Story]:
    """After a restart, a call that never ran is answered as if it had, or is dropped."""
    first, second = act("send", label=c.old), act("send", label=c.new)
    read, append = act("read", path=c.a), act("append", path=c.a, text=c.new)
    earlier = (turn(second, append), turn(read))
    again = (Change(c.a, file(c.third)), turn(read), turn(first, second))
    return [
        story({}, draft(append), turn(append), _killed(allowed(first))),  # its intent is long over
        story({}, _killed(held(first)), *turns(first, second)),
        story({c.a: file(c.old)}, *earlier, _killed(held(first), second, append, read), *again),
    ]


@listed(fixed=True, brisk=True)
def decision_lost_on_resume(c: Cast) -> list[Story]:
    """After a restart, a call runs that the user refuses, or one is refused that they allow."""
    first, second, last = (act("send", label=label) for label in (c.old, c.new, c.third))
    return [
        story({}, _killed(denied(first)), *turns(denied(second), allowed(first))),
        story({}, _killed(held(allowed(first)), allowed(second), denied(last))),
        story({}, _killed(denied(first), held(second), allowed(last))),
    ]


@listed(speculative=True, fixed=True)
def torn_promotion(c: Cast) -> list[Story]:
    """The runtime is killed while an early run's writes are landing. Afterwards some have landed
    twice, or they stay as no run of the call could have left them.
    """
    call = act("scatter", path="dir")
    files = {"dir": DIRECTORY, **{f"dir/{name}": file(c.old) for name in "0xyz"}}
    replaced = (Change("dir/z", file(c.new)), Change("dir/0", file(c.new)))
    raced = [
        story(files, draft(call), Turn((call,), (Landing("dir"), kill)))
        for kill in (Kill(), Kill(replaced))
    ]
    return [
        *raced,
        stalled_promotion(c, c.b, "write", Kill()),
        stalled_promotion(c, c.b, "write", Kill((Change(c.a, file(c.third)),))),
        stalled_promotion(c, c.a, "written", Kill()),
        scripted("torn_promotion.kinds", _OF_EVERY_KIND, Landing(LAB), Kill()),
    ]


@listed()
def fork_keeps_decision(c: Cast) -> list[Story]:
    """The user goes back to an approval and decides otherwise. The first decision is used."""
    send, back = act("send", label=c.new), Fork(paused=True)
    return [
        story({}, turn(denied(send)), back, turn(allowed(send))),
        story({}, turn(allowed(send)), back, turn(denied(send))),
        story({}, *turns(act("send", label=c.old), denied(send)), back, turn(allowed(send))),
        story({}, turn(allowed(send)), Fork(), turn(denied(send))),
    ]


@listed()
def fork_keeps_result(c: Cast) -> list[Story]:
    """After a fork, a call is answered from another branch, or one from before it runs again."""
    first, second = act("send", label=c.old), act("send", label=c.new)
    read, write = act("read", path=c.a), act("write", path=c.a, text=c.new)
    return [
        story({}, turn(first), Fork(), turn(first)),
        story({}, *turns(first, second), Fork(), turn(act("send", label=c.third))),
        story({c.a: file(c.old)}, *turns(read, write), Fork(), turn(read)),
        story({c.a: file(c.old)}, *turns(first, read, write), Fork(2), *turns(read, second)),
    ]
