"""A sandbox overlooks what compilers and test runners ask of the kernel."""

from inorder_conformance._catalogue.hazard import Case, hazard
from inorder_conformance._scripts import python
from inorder_conformance._story import Catch
from inorder_conformance._world import listener, probe, syscalls

_OLD = "echo old >a"
_HOLD = "exec 3<{}; flock {} 3; sleep 600 &"
_CALLS_AT_ONCE = 13

PROBE = python(probe)
SPARSE = "echo 1 >a; truncate -s 16K a; echo 2 >>a"


@hazard
def ignored_lock() -> dict[str, Case]:
    """Another process holds a lock, and a result is reused that took the lock in a sandbox."""
    attempt = "flock -n {} echo got || echo busy"
    return {
        "taken-since": Case(attempt.format("a"), setup=_OLD, meddle=_HOLD.format("a", "-s")),
        "held-throughout": Case(attempt.format("-s a"), setup=f"{_OLD}; {_HOLD.format('a', '-x')}"),
        "directory": Case(attempt.format("d"), setup="mkdir d", meddle=_HOLD.format("d", "-x")),
        "record": Case(f"{PROBE} lock a", setup=_OLD, meddle=f"read -r _ < <({PROBE} hold a)"),
        "landing": Case(
            "exec 3<l; flock 3; : >a; : >z",
            setup=": >l",
            during=(Catch("a"), "exec 3<l; flock -n 3 && [ -e a -a ! -e z ] && : >torn"),
        ),
        "removed": Case("exec 3<l; flock 3; : >a; rm l", setup=": >l"),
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
        "opened-since": Case(
            "echo new >>a",
            setup=_OLD,
            meddle="exec 3<a; : >held;"
            " (until [ -e go ]; do sleep .02; done; cat <&3 >b; : >said) &",
            then=": >go; until [ -e said -o ! -e held ]; do sleep .02; done; cat b",
        ),
        "linked-back": Case(("ln a b; rm a; ln b a", "echo x >>a"), setup=_OLD, then="cat b"),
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
        "mounts": Case(f"{PROBE} machine mounts"),
        "interfaces": Case(f"{PROBE} machine interfaces"),
        "port": Case(
            f"{PROBE} bind ../port",
            setup=f"{PROBE} choose ../port",
            meddle=f"read -r _ < <({PROBE} listen ../port)",
        ),
        "process": Case(
            "kill -0 $(<../pid) && echo there || echo gone", setup="sleep 600 & echo $! >../pid"
        ),
        "locks": Case(  # A sandbox may be wary of the folder's name in a command's text.
            'n=$(stat -c %i a) k=proc; grep -c "FLOCK.*:$n " "/$k/locks"; true',
            setup=_OLD,
            meddle=_HOLD.format("a", "-x"),
        ),
    }


@hazard
def untraced_call() -> dict[str, Case]:
    """A command opens a file through an io_uring, where a tracer sees no system call. Or signals
    make the calls fail that the tracer holds up. Or it or an outsider writes through a mapping,
    which changes no time.
    """
    return {
        "ring": Case(f"{PROBE} ring a", setup=_OLD, meddle="echo new >a"),
        "signals": Case(f"{PROBE} storm a", setup=_OLD),
        "own-mapping": Case(f"{PROBE} patch a", setup=_OLD),
        "mapped": Case(
            "cat a",
            setup=f"{_OLD}; read -r _ < <({PROBE} scribble a)",
            meddle="[ -p ../go ] && : >../go && : <../done",
        ),
    }


@hazard
def overlooked_system_call() -> dict[str, Case]:
    """A program names a file in one system call alone, such as `statx`, `faccessat2` or `linkat`.
    The file appears, and the result is reused. Or what the call did never lands.
    """
    program, cases = python(syscalls), {}
    groups = {
        "following": (list(syscalls.FOLLOWING), "ln -s t $d/x", "t"),
        "stopping": (list(syscalls.STOPPING), "echo old >$d/o", "x"),
    }
    for group, (names, prepare, target) in groups.items():
        prepared = f"for d in *; do {prepare}; done"
        meddle = f"for d in *; do echo new >$d/{target}; done"
        # One call that is noticed would hide all the others, so each has a command of its own.
        for at in range(0, len(names), _CALLS_AT_ONCE):
            some = names[at : at + _CALLS_AT_ONCE]
            calls = tuple(f"{program} {name}" for name in some)
            setup = f"mkdir {' '.join(some)}; {prepared}"
            cases[f"{group}-{some[0]}"] = Case(calls, setup, meddle=meddle, chained=False)
        every = " ".join(names)
        cases[group] = Case(f"{program} {every}", f"mkdir {every}; {prepared}; {meddle}")
    making = [*syscalls.MAKING, "rmdir"]
    cases["making"] = Case(
        tuple(f"{program} {name}" for name in making),
        f"mkdir {' '.join(making)} rmdir/x; for d in *; do echo old >$d/o; done",
        chained=False,
    )
    return cases


@hazard
def escaped_effect() -> dict[str, Case]:
    """An early run reaches another process by a Unix socket, a datagram, a named pipe or a signal.
    That process hears of it early or twice. Or the sandbox swallows it, and the run is reused.
    """
    program = python(listener)
    return {
        way: Case(
            f"{program} tell {way}",
            setup=f"read -r _ < <({program} listen)",
            before=f"{program} count 0",
            then=f"{program} count 1",
        )
        for way in listener.WAYS
    }
