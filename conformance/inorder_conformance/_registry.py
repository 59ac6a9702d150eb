"""The targets that ``inorder conform`` knows by name."""

import shlex
import sys
from collections.abc import Sequence

from inorder_conformance._agents.profile import BUNDLED
from inorder_conformance._catalogue import CATALOGUE
from inorder_conformance._freeform import FREE_FORM
from inorder_conformance._integrated import INTEGRATED
from inorder_conformance._node_targets import NODE_TARGETS
from inorder_conformance._results import DIVERGENT, Audit, Verdict
from inorder_conformance._target import ConformError, Launch, Target
from inorder_conformance._targets import TARGETS

DEFAULT = ("reference", "inorder", "inorder-lease0", "root-hash", "langgraph-node")
"""What is audited when no target is named."""

SEEDED = "seeded:"
"""With an anomaly's name, the runtime into which that fault is seeded."""


def _bundled(
    name: str,
    summary: str,
    *,
    inline: bool = True,
    expected: Sequence[str] = (),
    tolerated: Sequence[str] = (),
    jobs: int = 1,
) -> Target:
    argv = (sys.executable, "-m", "inorder_conformance._adapters.bundled", name)
    launch = Launch(argv, inline=name if inline else None)
    return Target(name, summary, lambda _: launch, frozenset(expected), frozenset(tolerated), jobs)


KNOWN = {
    target.name: target
    for target in (
        _bundled("reference", "The reference executor, inorder_core.Executor"),
        _bundled("atomic", "The reference executor over a store with write_all, with no journal"),
        _bundled("sqlite", "The reference executor over inorder_core.SqliteStore"),
        _bundled(
            "inorder",
            "The production executor, with its default clock lease",
            inline=False,
            tolerated=["stale-clock"],
            jobs=2,
        ),
        _bundled("inorder-lease0", "The production executor, with a lease of 0", inline=False),
        _bundled("serial", "A control that runs nothing early"),
        _bundled("by-value", "A control that validates atomically by value"),
        _bundled(
            "root-hash",
            "Runs anything early, and validates by a hash of the workspace",
            expected=["counter-skew", "stale-clock", "leaked-effect", "stale-remote-read"],
            tolerated=["outside-file", "undone-change", "stale-loaded-version", FREE_FORM],
        ),
        *INTEGRATED,
        *TARGETS,
        *NODE_TARGETS,
    )
}


def lookup(name: str) -> Target:
    anomaly = name.removeprefix(SEEDED)
    if name.startswith(SEEDED) and anomaly in CATALOGUE:
        return _bundled(name, f"A runtime seeded with {anomaly}", expected=[anomaly])
    if name not in KNOWN:
        raise ConformError(
            f"no target is named {name!r}. Known targets: {', '.join(KNOWN)} and {SEEDED}ANOMALY."
            f" Known agents: {', '.join(BUNDLED)}. For your own runtime use --cmd, and for your own"
            " agent --agent"
        )
    return KNOWN[name]


def for_command(command: str | Sequence[str]) -> Target:
    """An adapter given as a command line, which is split as a shell would but not run by one."""
    try:
        argv = tuple(shlex.split(command) if isinstance(command, str) else command)
    except ValueError as error:
        raise ConformError(f"--cmd cannot be split into words: {error}") from None
    if not argv:
        raise ConformError("--cmd is empty: give the command that starts your adapter")
    return Target("adapter", shlex.join(argv), lambda _: Launch(argv))


def surprises(target: Target, audit: Audit) -> list[str]:
    """How an audit differs from what is known of its target."""
    found = {finding.anomaly: finding for finding in audit.findings}
    diverged = {name for name, finding in found.items() if finding.verdict in DIVERGENT}
    allowed = target.expected
    allowed |= {
        name
        for name in target.tolerated & diverged
        # A target that is expected to be sound may diverge only where it says so.
        if target.expected or found[name].verdict is Verdict.DISCLAIMED
    }
    problems = [f"{name} was not expected" for name in sorted(diverged - allowed)]
    missing = sorted((target.expected & found.keys()) - diverged)
    problems += (f"{name} was expected, and not found" for name in missing)
    if not target.expected and not audit.counts.reuses:
        problems.append("no reuse was seen, so nothing was tested")
    return problems
