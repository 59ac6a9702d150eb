"""A sandbox overlooks what compilers and test runners ask of the kernel."""

import shlex
import sys

from inorder_conformance._catalogue.hazard import Case, hazard
from inorder_conformance._world import probe

_OLD = "echo old >a"
_HOLD = "exec 3<{}; flock {} 3; sleep 600 &"
_PROBE = shlex.join([sys.executable, "-IS", probe.__file__])


@hazard
def ignored_lock() -> dict[str, Case]:
    """Another process holds a lock, and a result is reused that took the lock in a sandbox."""
    attempt = "flock -n {} echo got || echo busy"
    return {
        "taken-since": Case(attempt.format("a"), setup=_OLD, meddle=_HOLD.format("a", "-s")),
        "held-throughout": Case(attempt.format("-s a"), setup=f"{_OLD}; {_HOLD.format('a', '-x')}"),
        "directory": Case(attempt.format("d"), setup="mkdir d", meddle=_HOLD.format("d", "-x")),
        "record": Case(f"{_PROBE} lock a", setup=_OLD, meddle=f"read -r _ < <({_PROBE} hold a)"),
        "let-go": Case("flock a cp a b", setup=_OLD, then=attempt.format("a")),
    }


@hazard
def split_hard_link() -> dict[str, Case]:
    """The names of one file part, or disagree about it, perhaps with one outside the workspace. Or
    a process that holds it open is left with the old file.
    """
    far = f'{_OLD}; ln a "$outside/far"'
    show = 'stat -c %h "$outside/far" *; cat "$outside/far" *'
    return {
        "appended": Case(f"echo new >>a; {show}", setup=far),
        "moved": Case(f"mv a b; {show}", setup=far, then=f"echo new >>b; {show}"),
        "linked": Case((f"ln a b; {show}", f"rm a; {show}"), setup=far, then=f"echo x >b; {show}"),
        "made": Case("echo new >a; ln a b; [ a -ef b ]", then="echo more >>a; cat b"),
        "held-open": Case(
            "echo new >>a",
            setup="exec 3>>a; : >held;"
            " (until [ -e go ]; do sleep .02; done; echo late >&3; : >said) &",
            # Shrinking may delete the setup, and then nothing is to be waited for.
            then=": >go; until [ -e said -o ! -e held ]; do sleep .02; done; cat a",
        ),
        "both-removed": Case("rm a b", setup=f"{_OLD}; ln a b"),
        "twin-written": Case("cat a", setup=far, meddle='echo new >"$outside/far"'),
        "twin-removed": Case("stat -c %h a", setup=far, meddle='rm "$outside/far"'),
    }


@hazard
def foreign_machine() -> dict[str, Case]:
    """A command is shown a sandbox's mounts, interfaces or processes in place of the machine's, or
    what it was shown no longer holds.
    """
    return {
        "mounts": Case(f"{_PROBE} machine mounts"),
        "interfaces": Case(f"{_PROBE} machine interfaces"),
        "locks": Case(  # A sandbox may be wary of the folder's name in a command's text.
            'n=$(stat -c %i a) k=proc; grep -c "FLOCK.*:$n " "/$k/locks"; true',
            setup=_OLD,
            meddle=_HOLD.format("a", "-x"),
        ),
    }


@hazard
def untraced_call() -> dict[str, Case]:
    """A command opens a file through an io_uring, where a tracer sees no system call. Or signals
    make the calls fail that the tracer holds up.
    """
    return {
        "ring": Case(f"{_PROBE} ring a", setup=_OLD, meddle="echo new >a"),
        "signals": Case(f"{_PROBE} storm a", setup=_OLD),
    }
