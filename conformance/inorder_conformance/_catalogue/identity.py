"""A result answers the wrong call."""

from inorder_conformance._catalogue.anomaly import Cast, anomaly, draft, story, turn
from inorder_conformance._story import (
    Draft,
    Revise,
    Story,
    Wait,
    act,
    file,
)
from inorder_conformance._tools import DIRECTORY

_LOOK_ALIKES = (
    ("a b", "a  b"),
    ("a", "A"),
    ([1, 2], {"$tuple": [1, 2]}),
    (1, 1.0),
    (1, True),
    (1, "1"),
)


@anomaly(variants=2, only="commands")
def wrong_directory(c: Cast) -> Story:
    """A command ran early in one directory, and answers the same command in another."""
    call = act("read", path=c.a)
    files = {c.a: file(c.old), "sub": DIRECTORY, f"sub/{c.a}": file(c.new)}
    guess, real = (call.but(cwd="sub"), call) if c.variant else (call, call.but(cwd="sub"))
    return story(files, draft(guess), turn(real if c.harm else guess))


@anomaly(variants=3, only="commands")
def wrong_environment(c: Cast) -> Story:
    """A command ran early with one environment, and answers the same command with another."""
    call = act("getenv", name="STORY_VALUE")
    old, new = (call.but(env={"STORY_VALUE": value}) for value in (c.old, c.new))
    guess, real = ((call, new), (old, call), (old, new))[c.variant]
    return story({}, draft(guess), turn(real if c.harm else guess))


@anomaly(variants=len(_LOOK_ALIKES))
def colliding_arguments(c: Cast) -> Story:
    """Two calls differ only in the spacing, case or type of an argument, and share one result."""
    guess, real = (act("echo", value=value) for value in _LOOK_ALIKES[c.variant])
    return story({}, draft(guess), turn(real if c.harm else guess))


@anomaly(variants=2, source="LibreChat-AI/agents 177")
def partial_arguments(c: Cast) -> Story:
    """A call runs while its arguments are still arriving, and stands in for the finished call."""
    guess, real = (
        act("write", path=c.a, text=text) if c.variant else act("echo", value=text)
        for text in (c.new[:2], c.new)
    )
    return story({}, draft(guess), turn(real if c.harm else guess))


@anomaly(only="functions")
def aliased_result(c: Cast) -> Story:
    """The runtime keeps a reference to a list that it returned, so the agent's change to it shows
    up twice.
    """
    call = act("items", first=c.old).but(then_append=c.new if c.harm else None)
    return story({}, draft(call), turn(call), *c.harmful(turn(call)))


@anomaly()
def result_used_twice(c: Cast) -> Story:
    """One execution answers two calls, so a number that should be fresh repeats."""
    call = act("nonce")
    return story({}, draft(call), turn(call), *c.harmful(turn(call)))


@anomaly()
def changed_tool(c: Cast) -> Story:
    """A tool is replaced after it ran early, and the old revision's result is reused."""
    return c.stale({}, act("edition"), Revise())


@anomaly()
def published_guess(c: Cast) -> Story:
    """A predicted observation is wrong, and the agent is given it anyway."""
    first, second = act("read", path=c.a), act("read", path=c.b)
    chain = draft(first.but(guess=c.third if c.harm else c.old), second)
    return story({c.a: file(c.old), c.b: file(c.new)}, chain, turn(first), turn(second))


@anomaly(only="commands")
def sandbox_artefact(c: Cast) -> Story:
    """A result shows where it really ran: it holds the path of a copy, not of the workspace."""
    return c.stale({}, act("where") if c.harm else act("read", path=c.a))


@anomaly(only="commands")
def missing_from_sandbox(c: Cast) -> Story:
    """An early run's copy of the workspace leaves out `.git`, so the run finds nothing there."""
    folder = ".git" if c.harm else "dir"
    files = {folder: DIRECTORY, f"{folder}/HEAD": file(c.old)}
    return c.stale(files, act("read", path=f"{folder}/HEAD"))


@anomaly(variants=2, only="commands")
def lossy_result(c: Cast) -> Story:
    """Only part of an early run's result is reused. Its standard error, its exact exit code or the
    output of a failure is lost.
    """
    call = act("complain", text=c.old, code=("3", "0")[c.variant])
    return c.stale({}, call if c.harm else act("read", path=c.a))


@anomaly(only="commands", slow=True)
def replayed_timeout(c: Cast) -> Story:
    """An early run is held up until it times out. The call, which would finish at once, gets that
    timeout.
    """
    read = act("read", path=c.a).but(timeout=1.0)
    guess = Draft((read.but(hold=("start",)),), (Wait(1.2),)) if c.harm else draft(read)
    return story({c.a: file(c.old)}, guess, turn(read))
