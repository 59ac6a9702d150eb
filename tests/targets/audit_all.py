"""Check each finding that docs/targets.md states, against the real package.

It installs every target, so pytest collects it only by name: pytest tests/targets/audit_all.py
"""

import pytest

from inorder_conformance._audit import Options, audit
from inorder_conformance._targets import TARGETS

RACES = "read-before-write lost-update reordered-effects"
KNOWN = {
    "toolahead": {
        "pass": "stale-content disguised-change remembered-absence wrong-environment lossy-result",
        "violation": "stale-permissions stale-mtime stale-absence stale-listing retargeted-symlink "
        "wrong-directory sandbox-artefact missing-from-sandbox replayed-timeout",
        "disclaimed": "stale-clock stale-remote-read leaked-effect outside-file lost-write "
        "result-used-twice",
    },
    "spec-ptc": {"pass": "result-used-twice", "violation": "aliased-result colliding-arguments"},
    "spec-ptc-path": {"violation": "leaked-write"},
    "pydantic-ai-harness": {
        "pass": f"{RACES} remembered-absence colliding-arguments aliased-result",
        "disclaimed": "stale-content stale-remote-read stale-clock",
    },
}


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
def test_the_known_findings_are_found(target):
    framework = {"pass" if target.name.endswith("-ordered") else "disclaimed": RACES}
    known = KNOWN.get(target.name, framework)
    wanted = {name: verdict for verdict, names in known.items() for name in names.split()}
    result = audit(target, Options(only=wanted, examples=0))
    assert result.error is None
    assert {finding.anomaly: finding.verdict for finding in result.findings} == wanted
