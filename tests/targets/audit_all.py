"""Check the committed report of each third-party target against the real package.

It installs every target, so pytest collects it only by name: pytest tests/targets/audit_all.py
"""

import pytest

from inorder_conformance._audit import Options, audit
from inorder_conformance._results import DIVERGENT
from tests.targets.support import THIRD_PARTY, committed


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("target", THIRD_PARTY, ids=lambda target: target.name)
def test_the_reported_findings_are_found_again(target):
    wanted = {
        finding.anomaly: finding.verdict
        for finding in committed(target).findings
        if finding.verdict in DIVERGENT or finding.anomaly == "read-before-write"
    }
    result = audit(target, Options(only=wanted))
    assert result.error is None
    assert {finding.anomaly: finding.verdict for finding in result.findings} == wanted
