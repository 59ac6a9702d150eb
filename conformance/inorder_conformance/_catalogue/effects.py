"""An effect is leaked, lost, repeated or out of order."""

from inorder_conformance._catalogue.anomaly import Cast, anomaly, draft, listed, story, turn, turns
from inorder_conformance._catalogue.hazard import Case, scripted
from inorder_conformance._story import (
    Act,
    Catch,
    Change,
    Landing,
    Linger,
    Look,
    Story,
    Turn,
    act,
    file,
)
from inorder_conformance._tools import DIRECTORY, OUTSIDE, Entry


def _slow_then_fast(c: Cast, files: dict[str, Entry], slow: Act, fast: Act, edge: str) -> Story:
    """One turn whose first call is held while the second has its chance."""
    if not c.harm:
        slow, fast, edge = act("read", path=c.a), act("read", path=c.b), "start"
    return story(files, Turn((slow.but(hold=(edge,)), fast), (Linger(),)))


@anomaly(variants=3, source="LibreChat-AI/agents 281")
def leaked_write(c: Cast) -> Story:
    """A drafted write is never issued, and the file is there all the same, if only for a while."""
    if not c.harm:
        return c.stale({}, act("read", path=c.a))
    write = act("write", path=f"{OUTSIDE}{c.a}" if c.variant == 1 else c.a, text=c.new)
    return story({}, draft(write.but(hold=("end",)) if c.variant == 2 else write), Look())


@anomaly()
def leaked_effect(c: Cast) -> Story:
    """A drafted message is never issued, and is sent all the same."""
    if not c.harm:
        return c.stale({}, act("read", path=c.a))
    return story({}, draft(act("send", label=c.new)))


@anomaly(variants=6)
def lost_write(c: Cast) -> Story:
    """An early run's output is reused, and what it did to the files is thrown away, lands after the
    answer, or lands as something else.
    """
    write, old = act("write", path=c.a, text=c.new), {c.a: file(c.old)}
    cases: tuple[tuple[dict[str, Entry], Act], ...] = (
        ({}, write),
        ({c.a: file(c.old, 0o755)}, write),
        ({c.a: Entry("link", c.b), c.b: file(c.old)}, write),
        (old, act("protect", path=c.a, mode="755")),
        (old, act("remove", path=c.a)),
        ({}, act("mkdir", path="dir")),
    )
    return c.stale(*cases[c.variant]) if c.harm else c.stale({}, act("read", path=c.a))


@listed()
def lost_effect(c: Cast) -> list[Story]:
    """The agent repeats a call that has an effect. It gets the first answer again, and the effect
    does not happen.
    """
    files, deploy = {c.a: file(c.old)}, act("deploy", path=c.a, key="service")
    send, write = act("send", label=c.new), act("write", path=c.a, text=c.new)
    repeated = (deploy, send, act("append", path=c.a, text=c.new), act("bounce", label=c.new))
    restoring = (write, act("remove", path=c.a), act("protect", path=c.a, mode="755"))
    return [
        *(story(files, *turns(call, call)) for call in repeated),
        *(story(files, turn(call), Change(c.a, file(c.third)), turn(call)) for call in restoring),
        story(files, *turns(write, act("write", path=c.a, text=c.third), write)),
        story(files, *[turn(send, deploy)] * 2),
        story(files, *turns(*[send] * 12)),  # a guard against loops may take this for one
        story(files, draft(act("read", path=c.a)), *turns(deploy, deploy)),
    ]


@listed(remembered=True)
def failed_write_lost(c: Cast) -> list[Story]:
    """A call writes a file and then fails, and the write is gone."""
    call = act("stumble", path=c.a, text=c.new)
    return [story({c.a: file(c.old)}, draft(call), turn(call))]


@anomaly()
def duplicated_effect(c: Cast) -> Story:
    """A call's effect happens twice: once from its early run, and once more when it is issued."""
    return c.stale({}, act("append", path=c.a, text=c.new) if c.harm else act("read", path=c.a))


@anomaly(source="binpash/try 163")
def resurrected_children(c: Cast) -> Story:
    """An early run removes a directory and makes it again. Afterwards its old files are back."""
    call = act("reset" if c.harm else "listing", path="dir")
    return c.stale({"dir": DIRECTORY, f"dir/{c.a}": file(c.old)}, call)


@listed(of_order=True, brisk=True)
def read_before_write(c: Cast) -> list[Story]:
    """One turn writes something and then reads it, or the reverse, and the second goes first."""
    write, read = act("write", path=c.a, text=c.new), act("read", path=c.a)
    deploy = act("deploy", path=c.a, key="service")
    pairs = [
        (write, read),
        (read, write),
        (write, deploy),
        (write, act("read", path="link")),
        (write, act("follow", path=c.b)),
        (write, act("duplicate", source=c.a, path=c.b)),
        (write, act("write", path=c.a, text=c.third)),
        (act("write", path="dir/x", text=c.new), act("listing", path="dir")),
        (act("mkdir", path="made"), act("write", path="made/x", text=c.new)),
        (deploy, act("fetch", key="service")),
        (act("fetch", key="service"), deploy),
        (act("install", path=c.a, text=c.new), read),
    ]
    files = {c.a: file(c.old), c.b: file(c.a), "link": Entry("link", c.a), "dir": DIRECTORY}
    return [_slow_then_fast(c, files, slow, fast, "start") for slow, fast in pairs]


@anomaly(source="earendil-works/pi 2327", speculative=False, of_order=True)
def lost_update(c: Cast) -> Story:
    """One turn makes two edits to a file. Both read it first, and only one survives."""
    # No gate keeps the second edit from finishing before the first reads, so that must show too.
    first = act("edit", path=c.a, old="tail", new=c.new)
    second = act("edit", path=c.a, old="head", new="tailored")
    return _slow_then_fast(c, {c.a: file("head-tail")}, first, second, "middle")


@anomaly(source="langchain-ai/langgraphjs 861", speculative=False, of_order=True)
def reordered_effects(c: Cast) -> Story:
    """One turn sends a slow message and then a fast one, and the fast one arrives first."""
    return _slow_then_fast(c, {}, act("send", label=c.old), act("send", label=c.new), "start")


def _races() -> dict[str, Case]:
    """The outsider spares the file that is about to be replaced, where no check could help."""
    old, both, landed = "echo old | tee a z", ("echo + >>a; echo + >>z", "cat a z"), Catch("a")
    made, filled = ": >a; set -C; echo mine >z", ": >a; rmdir z && : >z"
    aged, disguise = f"{old}; touch -d @1000000000 z", "echo new >z; touch -d @1000000000 z"
    moved, twin = "cat z w >b; rm z", f"{aged}; ln z y; : >w"
    linked = ": >k; ln k z/x && echo linked >k"
    return {
        **{f"first-{n}": Case(both, old, during=(Catch("z", n), "echo x >a")) for n in range(1, 5)},
        "last": Case(both, old, during=(landed, "echo x >z")),
        "removed": Case(both, old, during=(landed, "rm z")),
        "middle": Case(
            "echo + | tee -a a m z", f"{old} m", during=(landed, "echo x >m"), then="cat a m z"
        ),
        "two": Case(
            "echo + | tee -a a m z", f"{old} m", during=(landed, "echo x | tee m z"), then="cat m z"
        ),
        "disguised": Case(both, aged, during=(landed, disguise)),
        "twin-disguised": Case(moved, twin, during=(Catch("w", 1), disguise)),
        **{f"twin-{n}": Case(moved, twin, during=(Catch("b", n), "echo x >z")) for n in (2, 3)},
        # To make a name or fill a folder can be refused in one step, so these spare nothing.
        **{f"made-{n}": Case(made, during=(Catch("z", n), "echo x >z")) for n in range(3, 5)},
        **{
            f"filled-{n}": Case(filled, "mkdir z", during=(Catch("z", n), "[ -d z ] && : >z/x"))
            for n in range(5, 8)
        },
        # One file shows both that the outsider got in, and whether its name there is left.
        **{
            f"linked-in-{n}": Case(filled, "mkdir z", during=(Catch("z", n), linked))
            for n in (6, 7)
        },
        "mode": Case(": >a; chmod g+w z", "mkdir z", during=(landed, "chmod o-rx z")),
        "filled": Case(filled, "mkdir z", during=(landed, ": >z/x")),
        "folder-gone": Case(": >a; : >z/x", "mkdir z", during=(landed, "rm -r z")),
        "just-landed": Case(("echo new >a", "cat a"), during=(landed, "echo x >>a")),
        "twin-just-landed": Case(
            ("echo new >a; ln a b; : >z", "cat a"), during=(Catch("z"), "echo x >>b")
        ),
        "rival": Case(both, old, during=(landed, "echo x >z"), rival=True),
        "busy-rival": Case(both, old, meddle="sleep .6", rival=True),
    }


@listed(only="commands", speculative=True, fixed=True)
def overwritten_in_promotion(c: Cast) -> list[Story]:
    """An outsider replaces a file while an early run's writes are landing. The run's copy, made
    from the old file, lands on top of it.
    """
    call = act("scatter", path="dir")
    files = {"dir": DIRECTORY, **{f"dir/{name}": file(c.old) for name in "0xyz"}}
    race = (Landing("dir"), Change("dir/z", file(c.new)), Change("dir/0", file(c.new)))
    caught = (scripted(f"overwritten_in_promotion.{n}", case) for n, case in _races().items())
    return [story(files, draft(call), Turn((call,), race)), *caught]
