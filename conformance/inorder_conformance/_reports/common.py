"""What every rendering shares."""

from collections.abc import Iterator

from inorder_conformance._results import Counterexample, Finding, Report, Verdict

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
    Verdict.INCONCLUSIVE: "nothing ran early, so nothing was tested",
    Verdict.NOT_APPLICABLE: "the runtime lacks what the story needs",
}


def visible(text: str) -> str:
    """Spell out what would not print: XML forbids some of it, and some reorders nearby text."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def rows(report: Report) -> Iterator[tuple[Finding, list[Finding | None]]]:
    """For each anomaly, a finding that names it and each audit's. One that broke off has none."""
    columns = [{finding.anomaly: finding for finding in a.findings} for a in report.audits]
    named = {}
    for column in sorted(columns, key=len, reverse=True):
        named.update(column)
    for anomaly, finding in named.items():
        yield finding, [column.get(anomaly) for column in columns]


def timeline(counterexample: Counterexample) -> str:
    """A counterexample as plain text."""
    lines = [counterexample.summary]
    for moment in counterexample.timeline:
        lines.append(f"  {moment.actor:<9}{moment.action}")
        if moment.diverges:
            lines.append(f"{'':11}expected {moment.expected}")
            lines.append(f"{'':11}actual   {moment.actual}")
    return visible("\n".join(lines))
