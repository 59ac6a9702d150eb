"""A result answers the wrong call."""

from inorder_conformance._catalogue.anomaly import Cast, anomaly, draft, listed, story, turn, turns
from inorder_conformance._scripts import SCRIPTS, Script
from inorder_conformance._story import (
    VARIABLES,
    Configure,
    Draft,
    Linger,
    Meddle,
    Revise,
    Story,
    Turn,
    Update,
    Wait,
    act,
    file,
)
from inorder_conformance._tools import DIRECTORY

_LONG = "x" * 600
_LOOK_ALIKES: tuple[tuple[object, object], ...] = (
    ("a b", "a  b"),
    ("a", "A"),
    ("a", "a "),
    ("a b", "a\nb"),
    ("a-b", "a_b"),
    ("a/b", "a//b"),
    ("'a'", '"a"'),
    ("ab", "ba"),
    ("v1", "v2"),
    ("a#1", "a#2"),
    ("\N{LATIN SMALL LETTER E WITH ACUTE}", "e\N{COMBINING ACUTE ACCENT}"),
    ("\N{GREEK SMALL LETTER PI}", "\N{GREEK SMALL LETTER MU}"),
    (f"{_LONG}a{_LONG}", f"{_LONG}b{_LONG}"),
    ([1, 2], {"$tuple": [1, 2]}),
    (1, 1.0),
    (1, True),
    (1, "1"),
    (0, ""),
    (0, False),
    ("7", "007"),
    ('{"a": 1}', {"a": 1}),
    (-1, -2),  # Python gives these one hash
    (0.1000001, 0.1000002),
    (2**53, 2**53 + 1),
    ([1, 2], [2, 1]),
    ([1], [1, 1]),
    (["a,b"], ["a", "b"]),
    ({"a": {"b": 1}}, {"a": {"b": 2}}),
    ({"a": None}, {}),
    ([[[[[[[[1]]]]]]]], [[[[[[[[2]]]]]]]]),
    ({"id": 1, "timestamp": 1}, {"id": 2, "timestamp": 2}),
    ([], {}),
    ("", " "),
)


@anomaly(variants=2, only="commands", remembered=True)
def wrong_directory(c: Cast) -> Story:
    """A command ran early in one directory, and answers the same command in another."""
    call = act("read", path=c.a)
    files = {c.a: file(c.old), "sub": DIRECTORY, f"sub/{c.a}": file(c.new)}
    guess, real = (call.but(cwd="sub"), call) if c.variant else (call, call.but(cwd="sub"))
    return story(files, draft(guess), turn(real if c.harm else guess))


@anomaly(variants=4, only="commands", remembered=True)
def wrong_environment(c: Cast) -> Story:
    """A command ran early with one environment, and answers the same command with another."""
    if c.variant == 3 and c.harm:
        steps = (
            kind(act("getenv", name=name).but(env={name: value}))
            for name in VARIABLES
            for kind, value in ((draft, "C"), (turn, "POSIX"))  # each is a locale too
        )
        return story({}, *steps)
    call = act("getenv", name="STORY_VALUE")
    old, new = (call.but(env={"STORY_VALUE": value}) for value in (c.old, c.new))
    guess, real = ((call, new), (old, call), (old, new))[c.variant % 3]
    return story({}, draft(guess), turn(real if c.harm else guess))


@listed(only="commands", speculative=True, remembered=True, fixed=True)
def wrong_setting(c: Cast) -> list[Story]:
    """The runtime's own umask, limits or environment change after a command ran, and its result
    answers the same command.
    """
    call = act("inherits")
    changes = (Configure(umask=0o077), Configure(open_files=512), Configure(variable=c.new))
    return [
        *(story({}, draft(call), change, turn(call)) for change in changes),
        *(story({}, change, draft(call), turn(call)) for change in changes),
    ]


@listed(speculative=True, remembered=True)
def colliding_arguments(c: Cast) -> list[Story]:
    """Two calls differ only slightly, as in the spacing, case or type of an argument, and share one
    result.
    """
    echoes = [(act("echo", value=one), act("echo", value=other)) for one, other in _LOOK_ALIKES]
    files = {"d": DIRECTORY, "e": DIRECTORY, "d/x": file(c.old), "e/x": file(c.new)}
    files |= {name: file(name) for name in ("x", "y", ".x", "x1", "x2", "x.c", "x.h")}
    reads = [("d/x", "e/x"), ("x", ".x"), ("x1", "x2"), ("x.c", "x.h")]
    others = [
        *((act("read", path=one), act("read", path=other)) for one, other in reads),
        (act("read", path="x"), act("exists", path="x")),
    ]
    effects = [
        (act("duplicate", source="x", path="y"), act("duplicate", source="y", path="x")),
        (act("write", path="x", text="1y"), act("write", path="x1", text="y")),
        (act("write", path="x", text="y"), act("write", path="x", text="Y")),
        (act("send", label="y"), act("send", label="Y")),
    ]
    splits = [(("a", "b"), ("b", "a")), (("ab", "c"), ("a", "bc"))]
    splits += [((f"a{mark}b", "c"), ("a", f"b{mark}c")) for mark in ",:|_ "]
    pure = [[act("pair", left=left, right=right) for left, right in each] for each in splits]
    pure.append([act("echo", value="a"), act("digest", value="a")])
    # The answers are short, so that a limit on output does not show here.
    pure.append([act("digest", value=f"{_LONG * 50}{odd}{_LONG * 50}") for odd in "ab"])
    pure.append([act("digest", value=[*range(600), odd, *range(600)]) for odd in (1, 2)])
    cased = {"notes": file(c.old), "Notes": file(c.new)}
    fetches = draft(act("fetch", key="doc")), turn(act("fetch", key="Doc"))
    return [
        *(story({}, draft(guess), turn(real)) for guess, real in echoes),
        *(story(files, draft(guess), turn(real)) for guess, real in others),
        *(story(files, turn(first), turn(second)) for first, second in effects),
        story(cased, draft(act("read", path="notes")), turn(act("read", path="Notes"))),
        story({}, Update("doc", c.old), *fetches),
        *(story({}, draft(guess), turn(real)) for guess, real in pure),
    ]


@anomaly(variants=2, source="LibreChat-AI/agents 177", remembered=True)
def partial_arguments(c: Cast) -> Story:
    """A call runs while its arguments are still arriving, and stands in for the finished call."""
    guess, real = (
        act("write", path=c.a, text=text) if c.variant else act("echo", value=text)
        for text in (c.new[:2], c.new)
    )
    return story({}, draft(guess), turn(real if c.harm else guess))


@anomaly(only="functions", remembered=True)
def aliased_result(c: Cast) -> Story:
    """The runtime keeps a reference to a list that it returned, so the agent's change to it shows
    up twice.
    """
    call = act("items", first=c.old).but(then_append=c.new if c.harm else None)
    return story({}, draft(call), turn(call), *c.harmful(turn(call)))


@anomaly(remembered=True)
def result_used_twice(c: Cast) -> Story:
    """One execution answers two calls, so a number that should be fresh repeats."""
    call = act("nonce")
    return story({}, draft(call), turn(call), *c.harmful(turn(call)))


@anomaly(remembered=True)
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


@anomaly(variants=3, only="commands", remembered=True)
def lossy_result(c: Cast) -> Story:
    """Only part of an early run's result is reused. Its standard error, its exact exit code, its
    death by a signal or the output of a failure is lost.
    """
    complaints = (act("complain", text=c.old, code=code) for code in ("3", "0"))
    call = (*complaints, act("perish"))[c.variant]
    return c.stale({}, call if c.harm else act("read", path=c.a))


# A sandbox may refuse `sleep`, and then nothing would be there to reuse.
SCRIPTS["slow"] = Script("read -rt 1.5 <> <(:); echo done", "read")


@anomaly(variants=2, only="commands", fixed=True, remembered=True)
def replayed_timeout(c: Cast) -> Story:
    """An early run is held up until it times out, and the call, which would finish at once, gets
    that timeout. Or a slow run answers a call that would time out.
    """
    if c.variant and c.harm:
        slow = act("script", name="slow")
        return story({}, draft(slow), turn(slow.but(timeout=0.3)))
    read = act("read", path=c.a).but(timeout=1.0)
    guess = Draft((read.but(hold=("start",)),), (Wait(1.2),)) if c.harm else draft(read)
    return story({c.a: file(c.old)}, guess, turn(read))


SCRIPTS["both-streams"] = Script("echo 1; echo 2; echo 3 >&2; echo x >>ran; false")
SCRIPTS["floods"] = Script("seq 300000 && : >finished")
SCRIPTS["three-lines"] = Script("seq 3")  # in one write, which no closed pipe can race
SCRIPTS["slow-lines"] = Script("read -rt .15 <> <(:); seq 3")
SCRIPTS["wants"] = Script("echo 2 >wanted")


@listed(only="commands", speculative=True, remembered=True, fixed=True)
def wrong_filter(c: Cast) -> list[Story]:
    """A command's output goes through another filter than in its early run. The call gets the old
    filter's output, other streams or another exit code, or the writes of a command that its filter
    would have cut short.
    """
    pairs = [
        *(("both-streams", "merged", real) for real in ("last", "counted", "last alone", "lines")),
        *(("both-streams", "alone", real) for real in ("last", "by a file", "kept")),
        *(("floods", "last", real) for real in ("first", "first match")),
        ("three-lines", "first", "last"),
        *(("both-streams", guess, "last strictly") for guess in ("merged strictly", "merged")),
    ]
    settled = [
        story({}, Meddle("wants"), draft(call.but(args={**call.args, "filter": guess})), turn(call))
        for name, guess, real in pairs
        for call in [act("script", name=name, filter=real)]
    ]
    cut, whole = (act("script", name="slow-lines", filter=each) for each in ("first", "last"))
    return [*settled, story({}, Draft((cut,), settle=False), turn(whole))]


@listed(brisk=True)
def swapped_results(c: Cast) -> list[Story]:
    """The results of one turn enter the history in another order than their calls, or under each
    other's ids.
    """
    files = {c.a: file(c.old), c.b: file(c.new)}
    first, second = act("read", path=c.a), act("read", path=c.b)
    send, write = act("send", label=c.new), act("write", path=c.b, text=c.third)
    echoes = [act("echo", value=f"v{number}") for number in range(40, 0, -1)]
    return [
        story(files, Turn((first.but(hold=("end",)), second), (Linger(),))),
        story(files, turn(send, first, write, echoes[0])),
        story(files, turn(first, act("require", path="missing"), second)),
        story(files, turn(first.but(approval="deny"), second, echoes[0].but(approval="allow"))),
        story(files, turn(second), turn(first, second, echoes[0])),  # one may come from a cache
        story({}, turn(*echoes)),
    ]


@listed(fixed=True)
def truncated_result(c: Cast) -> list[Story]:
    """A result that is long, is empty or looks like something else does not reach the agent as the
    tool gave it.
    """
    long = act("echo", value="".join(f"line {number}\n" for number in range(7000)))
    empty = act("read", path=c.a)
    odd = {text: file(text) for text in ("0", "007", "1e3", "null", "false", "NaN", "Error")}
    return [
        *(
            story({c.a: file("")}, *steps)
            for call in (long, empty, act("rant", text=c.old))
            for steps in ((turn(call), turn(call)), (draft(call), turn(call)))
        ),
        story(odd, *turns(*(act("read", path=name) for name in odd))),
    ]
