"""Check each agent's committed report against the real package. It needs Node.js 22.19 or later.

It installs every agent, so pytest collects it only by name: pytest tests/agents/audit_all.py
"""

import pytest

from inorder_conformance._agents import targets
from inorder_conformance._agents.profile import BUNDLED
from inorder_conformance._results import Verdict
from tests.agents.support import as_reported, audited, verdicts

BY_CHANCE = {"qwen-code": {"lost-result"}}
"""Races inside an agent, which no gate can force."""


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", [*BUNDLED, targets.LOOP])
def test_an_agent_is_as_reported(name):
    found, reported = verdicts(audited(targets.lookup(name))), verdicts(as_reported(name))
    differing = {anomaly for anomaly in found if found[anomaly] != reported[anomaly]}
    if name in BY_CHANCE:  # the race can also stop the only story of another anomaly
        differing -= {a for a in found if Verdict.INCONCLUSIVE in (found[a], reported[a])}
    assert differing <= BY_CHANCE.get(name, set())
