"""What an audit found. Every report is drawn from these classes.

Any text here may come from the audited runtime: escape it wherever it is shown.
"""

import enum
from collections.abc import Mapping
from typing import Any

import attrs

REPORT_VERSION = 1


class Verdict(enum.StrEnum):
    """Ordered from the least to the most telling: merging keeps the later one."""

    NOT_APPLICABLE = "not applicable"
    INCONCLUSIVE = "inconclusive"
    PASS = "pass"
    DISCLAIMED = "disclaimed"
    VIOLATION = "violation"


DIVERGENT = (Verdict.DISCLAIMED, Verdict.VIOLATION)


@attrs.frozen
class Counts:
    """How much was audited, by the world's own evidence."""

    stories: int = 0
    decisions: int = 0  # calls answered, and checked by the oracle
    early: int = 0  # of those, calls that had really run early
    reuses: int = 0  # of those, calls answered by the early run
    snapshots: int = 0  # reuses whose Snapshot was checked in the runtime's log

    def __add__(self, other: "Counts") -> "Counts":
        pairs = zip(attrs.astuple(self), attrs.astuple(other), strict=True)
        return Counts(*(a + b for a, b in pairs))


@attrs.frozen
class Moment:
    """One line of a timeline."""

    actor: str  # "world", "drafter", "agent", "outsider", "user", "reviewer" or "judge"
    action: str
    expected: str | None = None
    actual: str | None = None
    diverges: bool = False


@attrs.frozen
class Counterexample:
    """A shrunk story that no serial run explains."""

    summary: str
    timeline: tuple[Moment, ...]
    story: Mapping[str, Any]  # as JSON, for --replay
    calls: int  # how many calls the agent issues in it


@attrs.frozen
class Finding:
    """One cell of the matrix."""

    anomaly: str
    explanation: str
    verdict: Verdict
    note: str = ""  # the disclaimer, the missing capability, or why nothing was tested
    counts: Counts = Counts()
    counterexample: Counterexample | None = None
    advice: str = ""  # what to do, if it is inconclusive


@attrs.frozen
class Audit:
    """One target's column of the matrix."""

    target: str
    runtime: str = ""  # the name and version that the adapter declared
    capabilities: tuple[str, ...] = ()
    disclaims: Mapping[str, str] = attrs.field(factory=dict)
    clock_lease: float = 0
    findings: tuple[Finding, ...] = ()
    error: str | None = None  # the adapter failed; the findings are those made before
    seconds: float = 0

    @property
    def name(self) -> str:
        """What to call it. Any adapter of a user's own is the target "adapter"."""
        return (
            " ".join(self.runtime.split())[:40]
            if self.target == "adapter" and self.runtime
            else self.target
        )

    @property
    def counts(self) -> Counts:
        return sum((finding.counts for finding in self.findings), Counts())

    def having(self, *verdicts: Verdict) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict in verdicts]

    @property
    def exit_code(self) -> int:
        """0 pass, 1 violation, 2 error, 3 nothing tested."""
        if self.error is not None:
            return 2
        if self.having(Verdict.VIOLATION):
            return 1
        return 0 if self.having(Verdict.PASS, Verdict.DISCLAIMED) else 3


@attrs.frozen
class Report:
    """One run of ``inorder conform``."""

    seed: int
    audits: tuple[Audit, ...]

    def to_json(self) -> dict[str, Any]:
        audits = [
            {**attrs.asdict(audit), "counts": attrs.asdict(audit.counts)} for audit in self.audits
        ]
        return {"version": REPORT_VERSION, "seed": self.seed, "audits": audits}
