"""A resume or a fork repeats, loses or carries over a call."""

import attrs

from inorder_conformance._catalogue.anomaly import Cast, draft, listed, story, turn, turns
from inorder_conformance._catalogue.approvals import allowed, amended, denied
from inorder_conformance._catalogue.cancels import held
from inorder_conformance._catalogue.hazard import Case, scripted
from inorder_conformance._catalogue.stores import stalled_promotion
from inorder_conformance._oracle import Terms
from inorder_conformance._story import (
    Act,
    Catch,
    Change,
    Fork,
    Kill,
    Landing,
    Story,
    Turn,
    act,
    file,
)
from inorder_conformance._tools import DIRECTORY

# A kill costs a start of the runtime, so each story makes the most of it, and none is generated.

_OF_EVERY_KIND = Case(
    "rm b y; echo new | tee -a a z; chmod 700 c w; mkdir d; : >d/x; ln e f; mv g h;"
    " rmdir x; : >x; ln k l; rm l; touch -d @1000000000 d v w",
    setup="mkdir c v w x; echo old | tee a b e g k y z",
)
_TWO_FILES = Case("echo + >>a; echo + >>z", setup="echo old | tee a z", then="cat a z")
_AFAR = Case('cd "$outside/../afar"; echo 1 >>a; echo 2 >>z')
_KILLS = {
    **{name: attrs.evolve(_OF_EVERY_KIND, during=(Catch(name), Kill())) for name in "yxv"},
    "afar": attrs.evolve(_AFAR, during=(Catch("afar/a"), Kill(detour=True))),
    "replaced": attrs.evolve(_TWO_FILES, during=(Catch("a"), "echo x >z", Kill())),
    "folder-time": Case(
        ": >d/a; : >z",
        setup="mkdir d; touch -d @1000000000 d",
        during=(Catch("d/a"), Catch("z"), Kill()),
    ),
}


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
    fragile = (  # results that a checkpoint may not give back as they were
        act("items", first=c.old),
        act("read", path=c.a),
        act("echo", value='"\N{GREEK SMALL LETTER PI}"\n\\n' * 200),
    )
    return [
        story({}, _killed(first, held(second))),
        story({}, turn(second), _killed(append, bounce, silent, allowed(first), held(last))),
        story({}, _killed(first, first, allowed(second))),
        story({c.a: file("")}, _killed(*fragile, held(last))),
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
    """After a restart, a call runs that the user refuses, or one is refused that they allow. Or it
    runs without their amendment.
    """
    first, second, last = (act("send", label=label) for label in (c.old, c.new, c.third))
    return [
        story({}, _killed(denied(first)), *turns(denied(second), allowed(first))),
        story({}, _killed(held(allowed(first)), allowed(second), denied(last))),
        story({}, _killed(denied(first), held(second), allowed(last))),
        story({}, _killed(held(amended(first, second)), amended(first, last))),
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
    caught = [scripted(f"torn_promotion.{name}", case) for name, case in _KILLS.items()]
    stalled = stalled_promotion(c, c.b, "write", Kill())
    again = _killed(allowed(act("send", label=c.new)))  # the first recovery is over by then
    return [
        *raced,
        stalled,
        stalled_promotion(c, c.b, "write", Kill((Change(c.a, file(c.third)),))),
        stalled_promotion(c, c.a, "written", Kill()),
        *caught,
        *(attrs.evolve(each, steps=(*each.steps, again)) for each in (stalled, caught[1])),
    ]


@listed(speculative=True, fixed=True, terms=Terms(finishes=True), needs=frozenset({"recovery"}))
def unfinished_promotion(c: Cast) -> list[Story]:
    """A runtime that promises to finish a promotion is killed between two of its writes. With
    nobody in its way, it gives up all the same.
    """
    caught = attrs.evolve(_TWO_FILES, during=(Catch("a"), Kill()))
    return [stalled_promotion(c, c.b, "write", Kill()), scripted("unfinished_promotion", caught)]


@listed()
def fork_keeps_decision(c: Cast) -> list[Story]:
    """The user goes back to an approval and decides otherwise. The first decision is used."""
    send, back = act("send", label=c.new), Fork(paused=True)
    one, other = (amended(send, act("send", label=label)) for label in (c.old, c.third))
    return [
        story({}, turn(denied(send)), back, turn(allowed(send))),
        story({}, turn(allowed(send)), back, turn(denied(send))),
        story({}, *turns(act("send", label=c.old), denied(send)), back, turn(allowed(send))),
        story({}, turn(allowed(send)), Fork(), turn(denied(send))),
        # Both amend it, since an older `serve` forgets no amendment at a fork.
        story({}, turn(one), back, turn(other)),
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
