"""A report as JUnit XML: a suite for each target, and a case for each anomaly."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

import attrs

from inorder_conformance._matrix import describe, printable
from inorder_conformance._results import Audit, Finding, Report, Verdict

_TOTALS = {
    "tests": ".//testcase",
    "failures": ".//failure",
    "errors": ".//error",
    "skipped": ".//skipped",
}
_NOTHING_TESTED = 3


def render(report: Report) -> str:
    root = Element("testsuites", name="inorder conform")
    root.extend([_suite(audit, report.seed) for audit in report.audits])
    for element in (root, *root):
        element.attrib.update({k: str(len(element.findall(path))) for k, path in _TOTALS.items()})
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(audit: Audit, seed: int) -> Element:
    target = printable(audit.target)
    suite = Element("testsuite", name=target, time=f"{audit.seconds:.3f}")
    properties = SubElement(suite, "properties")
    for name, value in {
        "runtime": audit.runtime,
        "seed": seed,
        **attrs.asdict(audit.counts),
    }.items():
        SubElement(properties, "property", name=name, value=printable(str(value)))
    for finding in audit.findings:
        case = SubElement(suite, "testcase", classname=target, name=printable(finding.anomaly))
        _add_outcome(finding, case)
    # CI shows a suite of skips as green, and the command's exit code would not agree.
    problem = "nothing was tested" if audit.exit_code == _NOTHING_TESTED else audit.error
    if problem is not None:
        case = SubElement(suite, "testcase", classname=target, name="audit")
        text = printable(problem)
        SubElement(case, "error", message=text.partition("\n")[0]).text = text
    return suite


def _add_outcome(finding: Finding, case: Element) -> None:
    """Only a pass passes and only a violation fails. The other verdicts are skips."""
    if finding.verdict is Verdict.PASS:
        return
    example = finding.counterexample
    if finding.verdict is Verdict.VIOLATION:
        summary = example.summary if example else finding.note
        outcome = SubElement(case, "failure", type="violation", message=printable(summary))
    else:
        reason = f"{finding.verdict}: {finding.note}" if finding.note else finding.verdict
        reason += f". {finding.advice}" if finding.advice else ""
        outcome = SubElement(case, "skipped", message=printable(reason))
    if example is not None:
        outcome.text = f"{printable(finding.explanation)}\n\n{describe(example)}"
