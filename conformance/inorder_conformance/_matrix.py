"""The report on a terminal."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from inorder_conformance._results import Audit, Counterexample, Finding, Report, Verdict

_CELLS = {
    Verdict.PASS: ("pass", "green"),
    Verdict.VIOLATION: ("VIOLATION", "bold red"),
    Verdict.DISCLAIMED: ("disclaimed", "yellow"),
    Verdict.INCONCLUSIVE: ("inconclusive", "dim"),
    Verdict.NOT_APPLICABLE: ("n/a", "dim"),
}
_TOTALS = {
    "stories": "stories",
    "decisions": "commit decisions",
    "early": "  ran early",
    "reuses": "  reuses audited",
    "snapshots": "  Snapshot in the log",
}
_AGENTS_TOTALS = {"stories": "stories", "decisions": "calls checked"}


def printable(text: str) -> str:
    """A runtime's text, with nothing in it that a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def describe(counterexample: Counterexample) -> str:
    lines = []
    for moment in counterexample.timeline:
        line = f"  {moment.actor:<9}{moment.action}"
        if moment.diverges:
            line += f"\n{'':<13}expected {moment.expected}\n{'':<13}actual   {moment.actual}"
        elif moment.actual is not None:
            line += f": {moment.actual}"
        lines.append(line)
    return printable("\n".join(lines))


def _cell(finding: Finding, *, alone: bool) -> Text:
    word, style = _CELLS[finding.verdict]
    if alone and finding.verdict is Verdict.NOT_APPLICABLE and finding.note:
        word += f": {printable(finding.note)}"
    return Text(word, style)


def _table(audits: tuple[Audit, ...]) -> Table:
    table = Table(
        "anomaly", *(Column(Text(printable(audit.name))) for audit in audits), box=box.SIMPLE_HEAD
    )
    verdicts = [{f.anomaly: f for f in audit.findings} for audit in audits]
    for name in dict.fromkeys(n for column in sorted(verdicts, key=len)[::-1] for n in column):
        cells = (_cell(c[name], alone=len(audits) == 1) if name in c else "" for c in verdicts)
        table.add_row(Text(printable(name)), *cells)
    table.add_row()
    agents = all("agent" in audit.capabilities for audit in audits)
    for field, label in (_AGENTS_TOTALS if agents else _TOTALS).items():
        table.add_row(label, *(f"{getattr(audit.counts, field):,}" for audit in audits))
    table.add_row("seconds", *(f"{audit.seconds:.1f}" for audit in audits))
    return table


def show(report: Report, console: Console, *, timelines: bool) -> None:
    """Every divergence, with its timeline or in one line, and then the matrix."""
    for audit in report.audits:
        for finding in audit.findings:
            if (counterexample := finding.counterexample) is None:
                continue
            note = f" ({finding.note})" if finding.note else ""
            heading = f"{audit.name}: {finding.anomaly}, {finding.verdict}{note}"
            console.print(Text(printable(heading), _CELLS[finding.verdict][1]), soft_wrap=True)
            size = f"{counterexample.calls} issued call{'s' * (counterexample.calls != 1)}"
            brief = printable(f"  shrunk to {size}: {counterexample.summary}")
            full = f"  {finding.explanation}\n{describe(counterexample)}\n"
            console.print(Text(full if timelines else brief), soft_wrap=True)
    if any(audit.findings for audit in report.audits):
        console.width = max(
            console.width, 40 + sum(5 + max(13, len(a.name)) for a in report.audits)
        )
        console.print(_table(report.audits))
