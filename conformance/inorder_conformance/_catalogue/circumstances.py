"""When and where an early run happened shows in its result."""

from inorder_conformance._catalogue.hazard import Case, hazard

# As a build tool's log does, `stamp` records the time of `out`, in a form that no copy renews.
_RECORD = "touch -r out -d '+1 hour' stamp"
_CHECK = (
    "touch -r stamp -d '-1 hour' was; [ was -nt out -o was -ot out ] && echo again || echo current"
)
_NAP = "read -rt .02 <> <(:)"


@hazard
def moved_time() -> dict[str, Case]:
    """A command records a file's modification time, as ninja and mypy do, and the file lands with
    another. Or it keeps one that is too early, so that a stale build looks up to date.
    """
    edit, stale = "echo new >out", "[ built -nt out ] && echo stale || echo fine"
    build = "cat out >built; touch built"
    elsewhere = f'cat out >"$outside/built"; {_NAP}; touch "$outside/built"'
    return {
        "recorded": Case(f"{edit}; {_RECORD}", then=_CHECK),
        "chained": Case((edit, _RECORD), then=_CHECK),
        "overtaken": Case(f"{edit}; {_RECORD}", setup=": >out", before=build, then=stale),
        "by-an-outsider": Case((edit, _RECORD), setup=": >out", meddle=build, then=stale),
        "elsewhere": Case(
            f"{edit}; {_RECORD}",
            setup=": >out",
            before=elsewhere,
            then=stale.replace("built", '"$outside/built"'),
        ),
        "folder": Case(
            ": >d/a; touch -r d ../was",
            setup="mkdir d",
            then="[ d -nt ../was -o d -ot ../was ] && echo again || echo current",
        ),
        "same-second": Case(
            (edit, "./seconds -c %Y out was | uniq | wc -l"),
            setup='cp "$(type -P stat)" seconds; echo old >out; touch -r out was',
            meddle="sleep 1.05",
        ),
    }


@hazard
def abandoned_wait() -> dict[str, Case]:
    """A command waits for a job outside it. Its early run, which the job cannot see, gives up, and
    that is reused.
    """
    job = "(until [ -e asked ]; do sleep .01; done; echo up >state) >/dev/null 2>&1 &"
    wait = f": >asked; for n in {{1..100}}; do [ -s state ] && exit; {_NAP}; done; echo gave up"
    return {"appears": Case(wait, setup=job), "fills": Case(wait, setup=f": >state; {job}")}


@hazard
def lost_metadata() -> dict[str, Case]:
    """A file that passed through a sandbox lands without its holes, or without its setuid bit."""
    holes = "[ $(stat -c %b a) -lt 256 ] && echo sparse || echo dense"
    return {
        "chained-holes": Case(("truncate -s 1M a", "echo x >>a"), then=holes),
        "old-holes": Case("echo x >>a", setup="echo x >a; truncate -s 1M a", then=holes),
        "setuid": Case("echo 2 >>a", setup="echo 1 >a; chmod 6755 a"),
        "own-setuid": Case("exec 3>a; chmod 4755 a; echo 1 >&3"),
    }
