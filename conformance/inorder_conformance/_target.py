"""What the judge needs to know in order to start an adapter."""

from collections.abc import Callable, Mapping

import attrs

Progress = Callable[[str], None]


class ConformError(Exception):
    """The audit could not be done. The message says why, and what to do next."""


@attrs.frozen
class Launch:
    """How to start an adapter. Plain data, because worker processes receive it."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = attrs.field(factory=dict)  # added to the judge's own
    scratch_home: bool = False  # give it an empty HOME
    inline: str | None = None  # a bundled adapter's name: it may run in the judge's process


@attrs.frozen
class Target:
    """A runtime that ``inorder conform NAME`` knows."""

    name: str
    summary: str
    prepare: Callable[[Progress], Launch]  # installs what is missing, or raises ConformError
    # What `make conform` holds the target to. Scenarios and verdicts never see these.
    expected: frozenset[str] = frozenset()  # anomalies that must diverge
    tolerated: frozenset[str] = frozenset()  # anomalies that may
    jobs: int = 1  # more only where adapters are known to run side by side
