"""The matrix in Markdown: compact, with a row for each runtime, or in full."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import attrs

from inorder_conformance._catalogue import FAMILIES
from inorder_conformance._freeform import FREE_FORM
from inorder_conformance._matrix import printable
from inorder_conformance._reports.common import MEANINGS, SYMBOLS, rows
from inorder_conformance._results import Audit, Report, Verdict

_COLUMNS = 7
"""Targets in one table of the full matrix, which is as many as fit a page."""

_TESTED = (Verdict.VIOLATION, Verdict.DISCLAIMED, Verdict.PASS)


def _text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$:@]", r"\\\g<0>", printable(" ".join(text.split())))


def _table(head: Sequence[str], aligns: Sequence[str], body: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, aligns, *body])


def _legend() -> str:
    return "; ".join(f"{SYMBOLS[v]} {v} ({MEANINGS[v]})" for v in SYMBOLS) + "."


def _tally(audit: Audit, anomalies: set[str]) -> str:
    found = Counter(f.verdict for f in audit.findings if f.anomaly in anomalies)
    if tested := [verdict for verdict in _TESTED if found[verdict]]:
        counts = {v: f"{SYMBOLS[v]}{found[v] if len(anomalies) > 1 else ''}" for v in tested}
        return " ".join(f"**{c}**" if v is Verdict.VIOLATION else c for v, c in counts.items())
    return SYMBOLS[max(found, key=list(Verdict).index)] if found else ""


def compact(report: Report) -> str:
    """How many anomalies of each family got each verdict."""
    columns = {
        family[0].family.rpartition(".")[2].capitalize(): {a.name for a in family}
        for family in FAMILIES.values()
    }
    columns["Free-form"] = {FREE_FORM}
    body = (
        [
            _text(audit.target),
            _text(audit.runtime.partition(" ")[2]),
            *(_tally(audit, anomalies) for anomalies in columns.values()),
            f"{audit.counts.reuses:,}",
        ]
        for audit in report.audits
    )
    table = _table(
        ["Runtime", "Version", *columns, "Reuses audited"],
        ["---", "---", *[":-:"] * len(columns), "--:"],
        body,
    )
    key = ", ".join(f"{symbol} {verdict}" for verdict, symbol in SYMBOLS.items())
    return f"{table}\n\nAnomalies of each family, by verdict: {key}. Seed {report.seed}.\n"


def full(report: Report) -> str:
    """Every anomaly against every target."""
    groups = (report.audits[at : at + _COLUMNS] for at in range(0, len(report.audits), _COLUMNS))
    tables = (_part(attrs.evolve(report, audits=group)) for group in groups)
    omitted = "A table leaves out the anomalies that apply to none of its targets."
    return "\n\n".join([f"{_legend()} {omitted} Seed {report.seed}.", *tables]) + "\n"


def _part(report: Report) -> str:
    audits = report.audits
    body = [
        [_text(named.anomaly), *(SYMBOLS[f.verdict] if f else "" for f in findings)]
        for named, findings in rows(report)
        if any(f and f.verdict is not Verdict.NOT_APPLICABLE for f in findings)
    ]
    body.append(["*Calls checked*", *(f"{audit.counts.decisions:,}" for audit in audits)])
    body.append(["*Reuses audited*", *(f"{audit.counts.reuses:,}" for audit in audits)])
    return _table(
        ["Anomaly", *(_text(audit.target) for audit in audits)],
        ["---", *[":-:"] * len(audits)],
        body,
    )
