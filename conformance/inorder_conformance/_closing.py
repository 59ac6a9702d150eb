"""How the output ends: what was not tested and why, how to replay each failure, and the verdict."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from inorder_conformance._audit import Options
from inorder_conformance._results import Audit, Finding, Verdict

_WORDS = {0: "PASS", 1: "FAIL", 2: "ERROR", 3: "NOTHING TESTED"}
_NAMED = 6


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def untested(audit: Audit) -> Iterator[str]:
    """Each reason once, with the anomalies that it kept from being tested."""
    for verdict in (Verdict.INCONCLUSIVE, Verdict.PASS):
        by_reason: dict[tuple[str, str], list[str]] = defaultdict(list)
        for finding in audit.having(verdict):
            if finding.note:
                by_reason[finding.note, finding.advice].append(finding.anomaly)
        for (note, advice), names in by_reason.items():
            if verdict is Verdict.PASS:
                yield f"{audit.name}: {_some(names)} passes, but {note}"
            else:
                yield f"{audit.name}: inconclusive ({note}): {_some(names)}"
            if advice:
                yield f"  What to do: {advice}"


def replay(words: Sequence[str], finding: Finding, options: Options, saved: Path | None) -> str:
    """The command that shows a violation again. `words` name its target, as the user did."""
    how = ["--replay", str(saved)]
    if saved is None:  # the same seed gives the same stories
        how = ["--decisions", str(options.decisions)] if options.decisions else []
        how = [*(how or ["--only", finding.anomaly]), "--seed", str(options.seed)]
        how += ["--form", options.form] if options.form else []
        how += ["--examples", str(options.examples)] if options.examples is not None else []
    how += ["--timeout", f"{options.timeout:g}"] if options.timeout != Options().timeout else []
    how += [] if options.isolated else ["--no-namespace"]
    return f"To replay {finding.anomaly}: {shlex.join(['inorder', 'conform', *words, *how])}"


def _tally(audit: Audit) -> str:
    names = [finding.anomaly for finding in audit.having(Verdict.VIOLATION)]
    parts = ["broke off"] if audit.error is not None else []
    if names:
        parts.append(f"{len(names)} violation{'s' * (len(names) > 1)} ({_some(names)})")
    elif audit.findings:
        parts.append("no violation")
    for verdict in (Verdict.DISCLAIMED, Verdict.PASS, Verdict.INCONCLUSIVE, Verdict.NOT_APPLICABLE):
        if count := len(audit.having(verdict)):
            parts.append(f"{count} {'passed' if verdict is Verdict.PASS else verdict}")
    return f"{audit.name}: {', '.join(parts) or 'nothing to test'}"


def verdict(audits: Sequence[Audit], code: int, remark: str = "") -> str:
    """One line, which says what the exit code does."""
    said = f"Verdict: {_WORDS[code]}{remark and f', {remark}'}. {'; '.join(map(_tally, audits))}."
    return " ".join(said.split())
