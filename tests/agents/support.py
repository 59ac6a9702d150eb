import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from inorder_conformance._agents import profile
from inorder_conformance._agents.audit import audit
from inorder_conformance._audit import Options
from inorder_conformance._matrix import describe
from inorder_conformance._reports import saved
from inorder_conformance._results import DIVERGENT

UNUSUAL = Path(__file__).with_name("unusual.py")
REPORTS = Path(__file__).parents[2] / "docs" / "reports"


def unusual(words):
    return profile.for_command([sys.executable, "-I", "-S", str(UNUSUAL), *words.split()])


def audited(agent, **options):
    result = audit(agent, Options(timeout=120, **options))
    assert result.error is None
    return result


def accusations(result):
    return {f.anomaly: describe(f.counterexample) for f in result.having(*DIVERGENT)}


def as_reported(name):
    (result,) = saved.load(REPORTS / f"{name}.json").audits
    return result


def verdicts(result):
    return {finding.anomaly: finding.verdict for finding in result.findings}


def side_by_side(work, cases):
    """An audit mostly waits."""
    with ThreadPoolExecutor(6) as pool:
        return dict(zip(cases, pool.map(work, cases), strict=True))
