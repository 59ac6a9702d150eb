"""The matrix of coding agents in Markdown."""

from inorder_conformance._agents.catalogue import FAMILIES
from inorder_conformance._reports.markdown import escaped, runtime, table, tally
from inorder_conformance._results import Report, Verdict

_HEADINGS = {
    "Order": "Order in a turn",
    "Repeats": "Repeated calls",
    "Wire": "Broken replies",
    "Signals": "Cancel and resume",
}


def compact(report: Report) -> str:
    """A row for each agent, and a column for each sort of fault."""
    body = (
        [
            runtime(audit),
            *(
                tally([f for f in audit.findings if f.anomaly in each])
                for each in FAMILIES.values()
            ),
        ]
        for audit in report.audits
    )
    head = ["Agent", *(_HEADINGS.get(family, family) for family in FAMILIES)]
    return table(head, ["---"] * len(head), body) + "\n"


def violations(report: Report) -> str:
    """A row for each violation, with its rate and a link to the file that replays it."""
    body = (
        [
            runtime(audit),
            escaped(finding.anomaly),
            escaped(finding.note),
            f"[`{name}`](../reports/replays/{name})",
        ]
        for audit in report.audits
        for finding in audit.having(Verdict.VIOLATION)
        for name in [f"{audit.target}-{finding.anomaly}.json"]
    )
    return table(["Agent", "Violation", "Rate", "File"], ["---"] * 4, body) + "\n"
