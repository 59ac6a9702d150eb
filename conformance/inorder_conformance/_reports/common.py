"""What every rendering shares."""

from collections.abc import Iterator

from inorder_conformance._results import Finding, Report, Verdict

SYMBOLS = {
    Verdict.PASS: "✓",
    Verdict.VIOLATION: "✗",
    Verdict.DISCLAIMED: "△",
    Verdict.INCONCLUSIVE: "?",
    Verdict.NOT_APPLICABLE: "·",
}
MEANINGS = {
    Verdict.PASS: "a serial run explains every history",
    Verdict.VIOLATION: "no serial run explains what happened",
    Verdict.DISCLAIMED: "it diverges, and the runtime says that it may",
    Verdict.INCONCLUSIVE: "its stories did not get as far as a test",
    Verdict.NOT_APPLICABLE: "the runtime lacks what the story needs",
}


def rows(report: Report) -> Iterator[tuple[Finding, list[Finding | None]]]:
    """For each anomaly, a finding that names it and each audit's. One that broke off has none."""
    columns = [{finding.anomaly: finding for finding in a.findings} for a in report.audits]
    named = {}
    for column in sorted(columns, key=len, reverse=True):
        named.update(column)
    for anomaly, finding in named.items():
        yield finding, [column.get(anomaly) for column in columns]
