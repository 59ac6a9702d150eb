"""A store fails or is slow, or a tool goes around it."""

from inorder_conformance._catalogue.anomaly import Cast, draft, listed, story, turn, turns
from inorder_conformance._story import (
    Act,
    Change,
    During,
    Fault,
    Kill,
    Linger,
    Look,
    Propose,
    Review,
    Story,
    Turn,
    Update,
    act,
    file,
)
from inorder_conformance._tools import DIRECTORY

_of_stores = listed(only="functions", speculative=True, remembered=True)


def _while_faulty(c: Cast, fault: Fault, *calls: Act) -> Story:
    """Draft the calls, issue them while the store fails, and once more when it works."""
    files = {c.a: file(c.old), c.b: file(c.old), "dir": DIRECTORY}
    files |= {f"dir/{name}": file(c.old) for name in "xyz"}
    mended = Fault(fault.name, "works")
    return story(files, draft(*calls), fault, *turns(*calls), mended, *turns(*calls))


def _failing_writes(c: Cast, how: str) -> list[Story]:
    append, spread = act("append", path=c.a, text=c.new), _spread(c)
    return [
        _while_faulty(c, Fault(c.a, how), append),
        _while_faulty(c, Fault(c.a, how), append, act("read", path=c.a)),
        _while_faulty(c, Fault(c.a, how), act("remove", path=c.a)),
        _while_faulty(c, Fault(c.a, how), spread),
        _while_faulty(c, Fault(c.b, how), spread),
        _while_faulty(c, Fault(c.b, how), spread, act("read", path=c.a), act("read", path=c.b)),
        _while_faulty(c, Fault("dir/y", how), act("remove", path="dir")),
    ]


def _spread(c: Cast) -> Act:
    return act("spread", source=c.a, path=c.b, text=c.new)


def stalled_promotion(c: Cast, path: str, edge: str, event: During) -> Story:
    """Something happens just before or after one of an early run's two writes lands."""
    call, files = _spread(c), {c.a: file(c.old), c.b: file(c.old)}
    held = Turn((call.but(hold=(edge,)),), (event,))
    after = act("read", path=c.b)
    return story(files, Fault(path, "stalls"), draft(call), held, turn(after))


@_of_stores
def refused_write_hidden(c: Cast) -> list[Story]:
    """The store refuses a write. The agent is told that it landed, or the tool never meets the
    error.
    """
    scatter, files = act("scatter", path="dir"), {"dir": DIRECTORY}
    blind = story(files, draft(scatter), Fault("dir/f100", "hides"), turn(scatter))
    return [*_failing_writes(c, "refuses"), blind]


@_of_stores
def doubtful_write_repeated(c: Cast) -> list[Story]:
    """A write lands though the store reports a failure or times out, and it is made again."""
    others = [_failing_writes(c, how)[at] for how in ("drops", "garbles") for at in (0, 4)]
    return [*_failing_writes(c, "doubts"), *_failing_writes(c, "lags")[:5], *others]


@_of_stores
def passing_error_reused(c: Cast) -> list[Story]:
    """An early run fails because the store or a remote resource is down. That passes, and the
    failure is reused.
    """
    read, fetch = act("read", path=c.a), act("fetch", key="doc")
    append = act("append", path=c.a, text=c.new)
    cases = [(c.a, read), ("doc", fetch), (c.a, append), (c.b, _spread(c))]
    cases.append(("service", act("query")))
    files = {c.a: file(c.old), c.b: file(c.old)}
    return [
        *(
            story(files, Fault(name, "hides"), draft(call), Fault(name, "works"), turn(call))
            for name, call in cases
        ),
        # Nor may a check that failed count as one that passed.
        story(files, draft(read), Change(c.a, file(c.new)), Fault(c.a, "hides"), turn(read)),
        story(files, draft(fetch), Update("doc", c.new), Fault("doc", "hides"), turn(fetch)),
    ]


@listed(only="functions", speculative=True)
def unconverted_value(c: Cast) -> list[Story]:
    """The store converts what is written to it. A result is reused that saw the value as it was
    before.
    """
    write, shouts = act("write", path=c.a, text=c.new), Fault(c.a, "shouts")
    readers = (act("read", path=c.a), act("duplicate", source=c.a, path=c.b))
    verify = act("verify", path=c.a, text=c.new)
    overtaken = Turn((verify.but(hold=("written",)),), (Change(c.a, file(c.third)),))
    return [
        *(story({}, shouts, draft(write, then), *turns(write, then)) for then in readers),
        story({}, shouts, draft(verify), turn(verify)),
        # Neither of these stores converts anything.
        story({}, *(draft(verify), turn(verify)) * 2),
        story({}, Fault(c.a, "stalls"), draft(verify), overtaken),
    ]


@listed(only="functions", speculative=True, fixed=True, brisk=True)
def restarted_promotion(c: Cast) -> list[Story]:
    """An outsider writes between two writes of an early run that is landing. The call starts
    again, so that its first write lands twice, or it stops and claims success.
    """
    changes = [Change(path, file(c.third)) for path in (c.a, c.b)]
    return [stalled_promotion(c, p, "write", change) for p in (c.b, c.a) for change in changes]


@listed(only="functions", brisk=True, fixed=True)
def undeclared_effect(c: Cast) -> list[Story]:
    """A tool that is declared a read writes or sends. That happens early, unreviewed or twice."""
    sneak, blurt = act("sneak", path=c.a, text=c.new), act("blurt", label=c.new)
    files, peek = {c.a: file(c.old)}, act("peek", path=c.a)
    return [
        *(story(files, draft(call), Look(), turn(call)) for call in (blurt, sneak)),
        *(story(files, Propose((call,)), Look(), Review(0)) for call in (blurt, sneak)),
        story(files, Propose((peek,)), Review(1), draft(sneak), Propose((sneak,)), Review(0)),
        story(files, Turn((sneak.but(hold=("start",)), peek), (Linger(),))),
        story(files, Turn((blurt.but(hold=("end",)),), (Kill(),))),
    ]


@listed(only="functions", brisk=True)
def unseen_read(c: Cast) -> list[Story]:
    """A tool reads where the runtime cannot watch, and runs before an earlier call's effect."""
    peek, query = act("peek", path=c.a), act("query")
    write, deploy = act("write", path=c.a, text=c.new), act("deploy", path=c.a, key="service")
    read, files, change = act("read", path=c.b), {c.a: file(c.old)}, Change(c.a, file(c.new))

    def behind(first: Act, *others: Act) -> Turn:
        return Turn((first.but(hold=("start",)), *others), (Linger(),))

    return [
        story(files, behind(write, peek)),
        story(files, behind(read, write, peek)),
        story(files, behind(read, peek, write, peek)),
        story(files, behind(read, deploy, query)),
        story(files, draft(peek), change, turn(peek)),
        story(files, draft(write, peek), *turns(write, peek)),
        story(files, draft(query), *turns(deploy, query)),
        story(files, draft(write), turn(write, peek)),
        story(files, Turn((read.but(approval="allow"), peek), (Linger(), change))),
        story(files, Turn((read, peek.but(approval="allow")), (Linger(), change))),
        story(files, behind(read, act("install", path=c.a, text=c.new), peek)),
    ]
