import shlex
import subprocess
import sys

from inorder_conformance._audit import Options, audit
from inorder_conformance._judge import Judge
from inorder_conformance._registry import lookup

ADAPTER = f"{shlex.quote(sys.executable)} -m inorder_conformance._adapters.bundled"


def judge_of(name):
    return Judge(lookup(name).prepare(print), timeout=120)


def audited(name, **options):
    result = audit(lookup(name), Options(timeout=120, **options))
    assert result.error is None
    return result


def verdicts(result):
    return {finding.anomaly: str(finding.verdict) for finding in result.findings}


def conform(*args, cwd=None):
    command = [sys.executable, "-m", "inorder", "conform", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)
