"""The matrix in Markdown: compact, with a row for each runtime, or in full."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import attrs

from inorder_conformance._catalogue import CATALOGUE
from inorder_conformance._freeform import FREE_FORM
from inorder_conformance._matrix import printable
from inorder_conformance._reports.common import MEANINGS, SYMBOLS, rows
from inorder_conformance._results import Audit, Finding, Report, Verdict

_COLUMNS = 7
"""Targets in one table of the full matrix, which is as many as fit a page."""

_HEADINGS = {
    "effects": "Effects and order",
    "repeats": "Caches and retries",
    "stores": "Effects and order",
    "choosers": "Effects and order",
    "approvals": "Approval",
    "cancels": "Cancel",
    "restarts": "Resume",
}
"""Each family's column. The other families are about results."""
_RESULTS = "Stale or wrong results"


def escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$:@]", r"\\\g<0>", printable(" ".join(text.split())))


def table(head: Sequence[str], aligns: Sequence[str], body: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, aligns, *body])


def _legend() -> str:
    return "; ".join(f"{SYMBOLS[v]} {v} ({MEANINGS[v]})" for v in SYMBOLS) + "."


def tally(findings: Sequence[Finding]) -> str:
    found = Counter(finding.verdict for finding in findings)
    violations, disclaimed = found[Verdict.VIOLATION], found[Verdict.DISCLAIMED]
    words = [f"**{violations} violation{'s' * (violations > 1)}**"] if violations else []
    words += [f"{disclaimed} disclaimed"] if disclaimed else []
    passed = "partly tested" if found[Verdict.INCONCLUSIVE] else "pass"
    return ", ".join(words) or (passed if found[Verdict.PASS] else "not tested")


def runtime(audit: Audit) -> str:
    return escaped(f"{audit.target} {audit.runtime.partition(' ')[2]}")


def compact(report: Report) -> str:
    """A row for each runtime, and a column for each sort of fault."""
    heading = {
        anomaly.name: _HEADINGS.get(anomaly.family.rpartition(".")[2], _RESULTS)
        for anomaly in CATALOGUE.values()
    } | {FREE_FORM: "Random mixes"}
    columns = list(dict.fromkeys(heading.values()))
    body = (
        [
            runtime(audit),
            *(tally([f for f in audit.findings if heading.get(f.anomaly) == c]) for c in columns),
        ]
        for audit in report.audits
    )
    matrix = table(["Runtime", *columns], ["---"] * (1 + len(columns)), body)
    return f"{matrix}\n\nA violation differs from a serial run. Disclaimed: its docs allow that.\n"


def full(report: Report) -> str:
    """Every anomaly against every target."""
    groups = (report.audits[at : at + _COLUMNS] for at in range(0, len(report.audits), _COLUMNS))
    tables = (_part(attrs.evolve(report, audits=group)) for group in groups)
    omitted = "A table leaves out the anomalies that apply to none of its targets."
    return "\n\n".join([f"{_legend()} {omitted} Seed {report.seed}.", *tables]) + "\n"


def _part(report: Report) -> str:
    audits = report.audits
    body = [
        [escaped(named.anomaly), *(SYMBOLS[f.verdict] if f else "" for f in findings)]
        for named, findings in rows(report)
        if any(f and f.verdict is not Verdict.NOT_APPLICABLE for f in findings)
    ]
    body.append(["*Calls checked*", *(f"{audit.counts.decisions:,}" for audit in audits)])
    body.append(["*Reuses audited*", *(f"{audit.counts.reuses:,}" for audit in audits)])
    return table(
        ["Anomaly", *(escaped(audit.target) for audit in audits)],
        ["---", *[":-:"] * len(audits)],
        body,
    )
