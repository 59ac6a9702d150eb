"""When and where an early run happened shows in its result."""

from inorder_conformance._catalogue.hazard import Case, hazard
from inorder_conformance._catalogue.kernel import PROBE, SPARSE

# As a build tool's log does, `stamp` records the time of `out`, in a form that no copy renews.
_RECORD = "touch -r out -d '+1 hour' stamp"
_CHECK = (
    "touch -r stamp -d '-1 hour' was; [ was -nt out -o was -ot out ] && echo again || echo current"
)
_NAP = "read -rt .02 <> <(:)"


def _until(path: str, naps: int) -> str:
    return f"for n in {{1..{naps}}}; do [ -e {path} ] && break; {_NAP}; done"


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
        "renewed": Case((edit, _RECORD), meddle="sleep .02; : >other", then=_CHECK),
        "shown": Case(
            (edit, "./look -c %y out >../was"),
            setup='cp "$(type -P stat)" look',
            meddle="sleep .02; : >other",
            then="stat -c %y out | cmp - ../was",
        ),
        "elsewhere": Case(
            f"{edit}; {_RECORD}",
            setup=": >out",
            before=elsewhere,
            then=stale.replace("built", '"$outside/built"'),
        ),
        "shared-folder": Case(
            f'{edit}; {_RECORD}; : >"$outside/a"',
            meddle='sleep .02; : >"$outside/b"',
            then='[ "$outside" -ot "$outside/b" ] && echo went back || echo fine',
        ),
        "folder": Case(
            ": >d/a; touch -r d ../was",
            setup="mkdir d",
            then="[ d -nt ../was -o d -ot ../was ] && echo again || echo current",
        ),
        **{
            name: Case(
                f"{edit}; stat -c {field} out >../was", then=f"stat -c {field} out | cmp - ../was"
            )
            for name, field in (("change-time", "%z"), ("birth", "%i.%w"))
        },
        "same-second": Case(
            (edit, "./seconds -c %Y out was | uniq | wc -l"),
            setup='cp "$(type -P stat)" seconds; echo old >out; touch -r out was',
            meddle="sleep 1.05",
        ),
    }


@hazard
def abandoned_wait() -> dict[str, Case]:
    """A command waits for a job outside it, or sets itself a time limit. Its early run, which the
    job cannot see or which is held up, gives up, and that is reused.
    """
    job = "(until [ -e asked ]; do sleep .01; done; echo up >state) >/dev/null 2>&1 &"
    wait = f": >asked; for n in {{1..100}}; do [ -s state ] && exit; {_NAP}; done; echo gave up"
    return {
        "appears": Case(wait, setup=job),
        "fills": Case(wait, setup=f": >state; {job}"),
        # A runtime may end a command's jobs with it. Then no answer ever comes, and that passes.
        "own-job": Case(
            ": >../asked; read -rt 1 <> <(:); [ -e ../state ] || : >../late",
            before=f"({_until('../asked', 500)}; : >../state) >/dev/null 2>&1 &",
            then=f"{_until('../state', 25)}; [ -e ../late -a -e ../state ] && echo gave up; true",
        ),
        "own-limit": Case(
            "f() { PAUSE; }; export -f f; timeout 1 bash -c f", meanwhile="sleep 1.1"
        ),
    }


@hazard
def lost_metadata() -> dict[str, Case]:
    """A file that passed through a sandbox lands without its holes, its setuid bit or its extended
    attributes, or with other ones than its folder hands down.
    """
    holes = "[ $(stat -c %b a) -lt 256 ] && echo sparse || echo dense"
    return {
        "chained-holes": Case(("truncate -s 1M a", "echo x >>a"), then=holes),
        "old-holes": Case("echo x >>a", setup="echo x >a; truncate -s 1M a", then=holes),
        "setuid": Case("echo 2 >>a", setup="echo 1 >a; chmod 6755 a"),
        "own-setuid": Case("exec 3>a; chmod 4755 a; echo 1 >&3"),
        "old-attribute": Case("echo 2 >>a", setup=f"echo 1 >a; {PROBE} label a"),
        "own-attribute": Case(f"mkdir d; : >a; {PROBE} label a; {PROBE} label d"),
        "remade-folder": Case("rmdir d; mkdir d", setup=f"mkdir d; {PROBE} label d"),
        "default-acl": Case(": >d/a", setup="mkdir d", meddle=f"{PROBE} bequeath d"),
        "small-hole": Case("chmod 600 a", setup=SPARSE, then=f"{PROBE} hole a"),
        "hole-seen": Case(f"{PROBE} hole a", setup=f"{SPARSE}; chmod u+s a"),
        "unreadable": Case("chmod 600 a", setup=f"{SPARSE}; chmod 0 a", then=f"{PROBE} hole a"),
        "sticky-folder": Case("chmod 3777 d", setup="mkdir d"),
    }
