"""A cache, a merge or a retry changes what happens."""

from inorder_conformance._catalogue.anomaly import Cast, listed, story, turn, turns
from inorder_conformance._story import Change, Story, Turn, Wait, act, file
from inorder_conformance._tools import DIRECTORY, Entry


@listed()
def stale_after_own_change(c: Cast) -> list[Story]:
    """The agent looks, changes what it saw, and looks again. It gets its first answer."""
    inner = f"dir/{c.a}"
    files = {c.a: file(c.old), c.b: file(c.a), "dir": DIRECTORY, inner: file(c.old)}
    files["link"] = Entry("link", c.a)
    read, write = act("read", path=c.a), act("write", path=c.a, text=c.new)
    pairs = [
        (read, write),
        (read, act("append", path=c.a, text=c.new)),
        (read, act("edit", path=c.a, old="old", new="new")),
        (read, act("duplicate", source=c.b, path=c.a)),
        (read, act("remove", path=c.a)),
        (read, act("stumble", path=c.a, text=c.new)),
        (read, act("write", path="link", text=c.new)),
        (read, write.but(approval="allow")),
        (act("follow", path=c.b), write),
        (act("modified", path=c.a), act("write", path=c.a, text=c.old)),
        (act("permissions", path=c.a), act("protect", path=c.a, mode="755")),
        (act("exists", path="made"), act("mkdir", path="made")),
        (act("listing", path="dir"), act("remove", path=inner)),
        (act("read", path=inner), act("reset", path="dir")),
        (act("fetch", key="service"), act("deploy", path=c.a, key="service")),
    ]
    return [
        *(story(files, *turns(look, change, look)) for look, change in pairs),
        *(story(files, turn(look, change, look)) for look, change in (pairs[0], pairs[-1])),
        story(files, turn(read), turn(write, read)),
        story(files, turn(write), Change(c.a, file(c.third)), turn(read)),  # what it wrote is kept
        story(files, *turns(read, act("install", path=c.a, text=c.new), read)),
    ]


@listed()
def merged_calls(c: Cast) -> list[Story]:
    """Equal or similar calls of one turn are run as one."""
    send, other = act("send", label=c.old), act("send", label=c.new)
    append, asked = act("append", path=c.a, text=c.new), send.but(approval="allow")
    edit, write = act("edit", path=c.a, old="d", new="dd"), act("write", path=c.a, text=c.new)
    batches = [
        (send, send),
        (send, other, send),
        (send, other),
        (send, act("send", label=c.old.upper())),
        (asked, asked),
        (act("bounce", label=c.old),) * 2,
        (append, append),
        (edit, edit),
        (write, act("duplicate", source=c.a, path=c.b), act("write", path=c.a, text=c.third)),
        (write, act("write", path=c.a, text=c.third), write),
        (write, act("write", path=c.b, text=c.new)),
        (act("nonce"),) * 2,
        (act("echo", value="a b"), act("echo", value="A  b")),
        (act("echo", value=1), act("echo", value=True)),
        (act("items", first=c.old).but(then_append=c.new),) * 2,
        (act("read", path=c.a), act("exists", path=c.a), act("read", path=c.b)),
    ]
    return [story({c.a: file(c.old)}, turn(*calls)) for calls in batches]


@listed()
def retried_effect(c: Cast) -> list[Story]:
    """A call fails after its effect or returns nothing, or another call of its turn fails. It is
    tried again, and the effect happens twice.
    """
    bounce, send = act("bounce", label=c.old), act("send", label=c.new)
    missing = act("require", path=c.b)
    batches = [
        (bounce,),
        (act("stumble", path=c.a, text=c.new),),
        (bounce.but(approval="allow"),),
        (send, missing),
        (act("append", path=c.a, text=c.new), missing),
        (missing, send),
        (send, bounce),
        (act("notify", label=c.new),),
    ]
    return [story({c.a: file(c.old)}, turn(*calls)) for calls in batches]


@listed(fixed=True)
def retried_slow_call(c: Cast) -> list[Story]:
    """A call has had its effect, and is slow to end. It is started again."""
    held = act("send", label=c.new).but(hold=("end",))
    return [
        story({}, Turn((held,), (Wait(0.6),))),
        story({}, Turn((held.but(timeout=0.5),), (Wait(0.7),))),
    ]


@listed()
def hidden_failure(c: Cast) -> list[Story]:
    """A call fails, and the agent is told that it succeeded, or is given an earlier success."""
    require, ship = act("require", path=c.a), act("ship", path=c.a, label=c.new)
    remove = turn(act("remove", path=c.a))
    return [
        story({}, turn(require)),
        story({}, turn(ship)),
        story({}, turn(require), turn(require)),
        story({}, turn(act("read", path=c.b), require)),
        story({}, turn(ship.but(approval="allow"))),
        story({c.a: file(c.old)}, turn(require), remove, turn(require)),
        story({c.a: file(c.old)}, turn(ship), Change(c.a, None), turn(ship)),
    ]


@listed()
def spreading_failure(c: Cast) -> list[Story]:
    """One call fails, and others that would succeed fail with it, are skipped or are undone."""
    require, ship = act("require", path=c.a), act("ship", path=c.a, label=c.new)
    send, write = act("send", label=c.old), act("write", path=c.b, text=c.new)
    mend = Change(c.a, file(c.old))
    return [
        story({}, turn(require, send)),
        story({}, turn(write, require), turn(act("read", path=c.b))),
        story({}, turn(act("bounce", label=c.new), write)),
        story({}, *turns(require, send)),
        story({}, turn(ship), mend, turn(ship)),
        story({}, *turns(*[require] * 8), mend, turn(require)),
        story({c.b: file(c.old)}, *turns(*[ship] * 8, act("ship", path=c.b, label=c.old))),
    ]
