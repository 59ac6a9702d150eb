"""A file of known results, which a run in CI is held to."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from inorder_conformance._audit import Options
from inorder_conformance._results import Audit, Finding, Report, Verdict
from inorder_conformance._target import ConformError

FORMAT = "inorder-expect"
VERSION = 1
MAX_BYTES = 1 << 20

PARTLY = "partial pass"
"""A pass with one form of tool, where the other was inconclusive."""
_RESULTS = (*map(str, Verdict), PARTLY)

Known = dict[str, dict[str, str]]  # by target, then by anomaly


def load(path: Path) -> Known:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError("it is larger than 1 MiB")
        return _checked(json.loads(data))
    except OSError as error:
        raise ConformError(f"cannot read {path}: {error.strerror}. {_WRITE}") from None
    except RecursionError:
        raise ConformError(f"{path} is nested too deeply to hold known results") from None
    except ValueError as error:
        raise ConformError(f"{path} is not a file of known results: {error}") from None


_WRITE = "--write-expect FILE writes one"


def _checked(plain: Any) -> Known:
    if not isinstance(plain, dict) or plain.get("format") != FORMAT:
        raise ValueError(f"its format is not {FORMAT}. {_WRITE}")
    if (version := plain.get("version")) != VERSION:
        raise ValueError(f"it has version {version!r:.20}, and this release reads {VERSION}")
    known = plain.get("targets")
    if not isinstance(known, dict) or not all(isinstance(each, dict) for each in known.values()):
        raise ValueError('"targets" must map each target to its anomalies and their results')
    for results in known.values():
        for name, result in results.items():
            if result not in _RESULTS:
                allowed = ", ".join(_RESULTS)
                raise ValueError(f"{name:.60} is {result!r:.60}, which is none of: {allowed}")
    return known


def _result(finding: Finding) -> str:
    return PARTLY if finding.verdict is Verdict.PASS and finding.advice else str(finding.verdict)


def _in_scope(name: str, options: Options) -> bool:
    """Whether an anomaly that a run does not report can only be one that no longer exists."""
    partial = options.replay or options.decisions or options.shard != (1, 1)
    return not partial and (not options.only or name in options.only)


def dumps(known: Known, report: Report, options: Options) -> str:
    """The file with this run's results. What the run did not cover is kept."""
    known = dict(known)
    for audit in report.audits:
        kept = {n: r for n, r in known.get(audit.target, {}).items() if not _in_scope(n, options)}
        found = {finding.anomaly: _result(finding) for finding in audit.findings}
        known[audit.target] = dict(sorted((kept | found).items()))
    return json.dumps({"format": FORMAT, "version": VERSION, "targets": known}, indent=1) + "\n"


def differences(known: Known, audit: Audit, options: Options) -> Iterator[str]:
    listed = known[audit.target]
    found = {finding.anomaly: _result(finding) for finding in audit.findings}
    for name, now in found.items():
        if (was := listed.get(name)) == now:
            continue
        if now == Verdict.VIOLATION:
            yield f"new violation: {name}"
        elif was in (Verdict.PASS, PARTLY) and now not in (Verdict.PASS, Verdict.DISCLAIMED):
            yield f"no longer tested: {name} was a {was}, and is now {now}"
        elif was is not None:
            yield f"stale entry: {name} is listed as {was}, and is now {now}"
    for name in listed:
        if name not in found and _in_scope(name, options):
            yield f"stale entry: {name:.60} is listed, and is not among the results"
