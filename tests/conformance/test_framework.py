"""Ordinary bugs are convicted, and honest designs are not. INORDER_DEEP=1 audits them in full."""

import os
import sys

import pytest

from inorder_conformance import _judge
from inorder_conformance._adapters import bundled
from inorder_conformance._audit import NAMES, Options, audit
from inorder_conformance._catalogue import CATALOGUE
from inorder_conformance._registry import for_command, lookup
from tests.conformance import framework

DEEP = bool(os.environ.get("INORDER_DEEP"))
KILLING = {name for name, each in CATALOGUE.items() if "restart" in each.story("functions").needs()}


def audited(monkeypatch, runtime, **options):
    """In this process, unless it may be killed."""
    if KILLING.intersection(options.get("only", KILLING)):
        target = for_command([sys.executable, framework.__file__, runtime.__name__])
    else:
        target = lookup("by-value")
        monkeypatch.setattr(bundled, "create", lambda name: runtime())
    result = audit(target, Options(timeout=120, **options))
    assert result.error is None
    return result


@pytest.mark.parametrize("name", framework.BUGS)
def test_a_bug_is_convicted_by_the_minimal_stories(monkeypatch, name):
    monkeypatch.setattr(_judge, "_SHRINKING_SECONDS", 0)
    monkeypatch.setattr(_judge, "AMPLE", 0.2)
    bug = framework.BUGS[name]
    assert audited(monkeypatch, bug, only=[bug.shows], examples=0).exit_code == 1


@pytest.mark.parametrize("name", framework.HONEST)
def test_an_honest_design_passes(monkeypatch, name):
    options = {}
    if not DEEP:  # a runtime is given as long as ever to hear a cancel
        monkeypatch.setitem(_judge.PATIENCE, "functions", 0.05)
        monkeypatch.setattr(_judge, "AMPLE", 40)
        left_out = {"retried-slow-call", "free-form", *(() if "Resume" in name else KILLING)}
        options = {"only": [n for n in NAMES if n not in left_out], "examples": 0}
    result = audited(monkeypatch, framework.HONEST[name], **options)
    assert [(f.anomaly, f.note) for f in result.having("violation", "inconclusive")] == []
