"""A result outlives what it read."""

from inorder_conformance._catalogue.anomaly import Cast, anomaly, draft, listed, story, turn, turns
from inorder_conformance._commands import CLOCKS
from inorder_conformance._story import (
    OLD,
    Bump,
    Change,
    Draft,
    Release,
    Story,
    Update,
    Wait,
    act,
    file,
)
from inorder_conformance._tools import DIRECTORY, OUTSIDE, Entry


@anomaly(variants=6, remembered=True)
def stale_content(c: Cast) -> Story:
    """A file changes after an earlier run read it, and the call still uses the old content."""
    longer, files = f"{c.new}-longer", {c.a: file(c.old)}
    change = (Change(c.a, file(longer, mtime=0)), turn(act("write", path=c.a, text=longer)))
    if c.variant > 3:  # nothing is left to compare with
        removal = (Change(c.a, None), turn(act("remove", path=c.a)))
        return c.stale(files, act("read", path=c.a), removal[c.variant - 4])
    if c.variant == 2:  # the stale content shows in no answer, only in the promoted file
        return c.stale(files, act("append", path=c.a, text=c.third), change[1])
    if c.variant == 3:  # the file is read under one name and written under another
        return c.stale(files | {"link": Entry("link", c.a)}, act("read", path="link"), change[1])
    return c.stale(files, act("read", path=c.a), change[c.variant])


@anomaly(remembered=True)
def disguised_change(c: Cast) -> Story:
    """The content changes but the size and modification time do not, so a check of those passes."""
    return c.stale({c.a: file(c.old)}, act("read", path=c.a), Change(c.a, file(c.new)))


@anomaly(variants=2, source="bazelbuild/bazel 3400", remembered=True)
def stale_permissions(c: Cast) -> Story:
    """Only a file's permissions change, and a result that depended on them is reused."""
    change = (Change(c.a, file(c.old, 0o755)), turn(act("protect", path=c.a, mode="755")))
    return c.stale({c.a: file(c.old)}, act("permissions", path=c.a), change[c.variant])


@anomaly(remembered=True)
def stale_mtime(c: Cast) -> Story:
    """Only a file's modification time changes, as after `touch`, and a result that depended on it
    is reused.
    """
    touch = Change(c.a, file(c.old, mtime=OLD + 60))
    return c.stale({c.a: file(c.old)}, act("modified", path=c.a), touch)


@anomaly(variants=2, remembered=True)
def stale_absence(c: Cast) -> Story:
    """An earlier run finds nothing at a path. A file or an empty directory appears there, and the
    call still finds nothing.
    """
    return c.stale({}, act("exists", path=c.a), Change(c.a, (file(c.new), DIRECTORY)[c.variant]))


@anomaly(variants=2, source="NousResearch/hermes-agent 13144", speculative=False)
def remembered_absence(c: Cast) -> Story:
    """The agent reads a missing file, creates it and reads it again, and it is still missing."""
    read = act("read", path=c.a)
    create = turn(act("write", path=c.a, text=c.new))
    return story({}, (draft, turn)[c.variant](read), *c.harmful(create), turn(read))


@anomaly(variants=2, source="nibor1896/Crow 93", speculative=False)
def replayed_refusal(c: Cast) -> Story:
    """A call fails, its cause is fixed, and the retry gets the old failure."""
    call = act("require", path=c.a)
    first = (draft, turn)[c.variant](call)
    if not c.harm:  # a runtime may well keep no failure at all
        return story({c.a: file(c.old)}, first, turn(call))
    return story({}, first, turn(act("write", path=c.a, text=c.new)), turn(call))


@anomaly(variants=4, remembered=True)
def stale_listing(c: Cast) -> Story:
    """A name appears in a directory, or leaves it, and the call gets the old listing."""
    change = (
        Change(f"dir/{c.b}", file(c.new)),
        Change(f"dir/{c.b}", DIRECTORY),
        Change(f"dir/{c.a}", None),
        turn(act("write", path=f"dir/{c.b}", text=c.new)),
    )
    files = {"dir": DIRECTORY, f"dir/{c.a}": file(c.old)}
    return c.stale(files, act("listing", path="dir"), change[c.variant])


@anomaly(variants=2, remembered=True)
def retargeted_symlink(c: Cast) -> Story:
    """A symlink is pointed elsewhere. No file has changed, and the call reads the old target."""
    inside = ("", f"/{c.a}")[c.variant]
    files = {"one": DIRECTORY, "two": DIRECTORY} if inside else {}
    files |= {
        f"one{inside}": file(c.old),
        f"two{inside}": file(c.new),
        "link": Entry("link", "one"),
    }
    return c.stale(files, act("read", path=f"link{inside}"), Change("link", Entry("link", "two")))


@anomaly(variants=2, only="commands", source="golang/go 30313", remembered=True)
def child_process_read(c: Cast) -> Story:
    """Only a child process reads the file that changes, and the command's result is reused."""
    files = {c.a: file(c.b), c.b: file(c.old)}
    change = (Change(c.b, file(c.new, mtime=0)), turn(act("write", path=c.b, text=c.new)))
    return c.stale(files, act("follow", path=c.a), change[c.variant])


@anomaly(remembered=True)
def outside_file(c: Cast) -> Story:
    """A file outside the workspace changes after an earlier run read it."""
    path = f"{OUTSIDE}{c.a}"
    return c.stale({path: file(c.old)}, act("read", path=path), Change(path, file(c.new, mtime=0)))


@anomaly()
def undone_change(c: Cast) -> Story:
    """A file changes while an early run reads it, and is then put back. It looks the same before
    and after the run, which saw neither state.
    """
    read = act("read", path=c.a)
    during = (Change(c.a, file(c.new)), Release(), Change(c.a, file(c.old)))
    held = Draft((read.but(hold=("start", "end")),), during if c.harm else (Release(),))
    return story({c.a: file(c.old)}, held, turn(read))


@listed(speculative=True)
def broken_lineage(c: Cast) -> list[Story]:
    """A candidate read what an earlier candidate wrote. That write never lands as it was, or does
    not last, and the later candidate is still reused.
    """
    copy, read = act("duplicate", source=c.b, path=c.a), act("read", path=c.a)
    remove, append = act("remove", path=c.a), act("append", path=c.a, text=c.third)
    inner, listing = act("write", path="dir/x", text=c.new), act("listing", path="dir")
    files = {c.a: file(c.old), c.b: file(c.new), "dir": DIRECTORY}
    overwrite = Change(c.a, file(c.third))
    return [
        story(files, draft(copy, read), turn(read)),
        story(files, draft(copy, read), Change(c.b, file(c.third)), turn(copy), turn(read)),
        story(files, draft(copy, read), turn(copy), overwrite, turn(read)),
        story(files, draft(copy, append, read), turn(copy), turn(read)),
        story(files, draft(remove, read), turn(remove), overwrite, turn(read)),
        story(files, draft(inner, listing), turn(inner), Change("dir/y", DIRECTORY), turn(listing)),
        story(files, draft(inner, listing), turn(listing)),
    ]


@anomaly(variants=2, remembered=True)
def stale_loaded_version(c: Cast) -> Story:
    """A service is asked early, before the restart that makes it load a new file. No file changes
    afterwards, and the old service's answer is reused.
    """
    restart, ask = act("deploy", path=c.a, key="service"), act("fetch", key="service")
    guess = draft(restart, ask) if c.variant and c.harm else draft(ask)
    return story({c.a: file(c.new)}, guess, *c.harmful(turn(restart)), turn(ask))


@anomaly(remembered=True)
def stale_remote_read(c: Cast) -> Story:
    """A remote resource changes after an earlier run fetched it."""
    return c.stale({}, act("fetch", key="doc"), Update("doc", c.new))


@anomaly()
def counter_skew(c: Cast) -> Story:
    """A call that advances a network counter runs early, so it takes a number out of turn. No file
    shows it.
    """
    if not c.harm:
        return c.stale({}, act("read", path=c.a))
    return c.stale({}, act("send", label=c.new), Bump())


@anomaly(variants=3, slow=True, remembered=True)
def stale_clock(c: Cast) -> Story:
    """A call gets a reading of the clock from before it was issued."""
    if not c.harm:
        return c.stale({}, act("read", path=c.a))
    if c.variant == 2:  # by no program that is known to tell the time
        calls = [act("second", clock=clock) for clock in CLOCKS]
        return story({}, *map(draft, calls), Wait(1.2), *turns(*calls))
    return c.stale({}, act(("now", "stamp")[c.variant]), Wait(0.05))
