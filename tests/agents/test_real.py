"""One real agent, and the committed reports of them all.

Codex starts the fastest, and runs on the Node.js that Debian has.
"""

import pytest

from inorder_conformance import _saved
from inorder_conformance._agents import story, targets
from inorder_conformance._agents.catalogue import ANOMALIES
from inorder_conformance._agents.profile import BUNDLED
from inorder_conformance._results import Verdict
from tests.agents.support import REPORTS, as_reported, audited, verdicts


@pytest.mark.timeout(1800)
def test_codex_is_as_reported():
    """One anomaly of each family. `make audit-targets` plays them all."""
    only = ["lost-update", "merged-calls", "hidden-failure", "leaked-effect", "effect-after-cancel"]
    reported = verdicts(as_reported("codex"))
    assert verdicts(audited(targets.lookup("codex"), only=only)) == {a: reported[a] for a in only}


@pytest.mark.parametrize("name", BUNDLED)
def test_a_report_is_of_the_pinned_version_and_has_its_replay_files(name):
    report, package = as_reported(name), targets.lookup(name).package
    assert report.runtime == f"{package.name} {package.version}"
    assert list(verdicts(report)) == list(ANOMALIES)
    for finding in report.having(Verdict.VIOLATION):
        saved = _saved.load(REPORTS / "replays" / f"{name}-{finding.anomaly}.json")
        assert (saved.target, saved.story) == (name, story.decode(finding.counterexample.story))
