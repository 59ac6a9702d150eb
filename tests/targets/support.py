"""A small report with every verdict, a hostile runtime's text, and a probe of an environment."""

import os
from pathlib import Path

from inorder_conformance._integrated import INTEGRATED
from inorder_conformance._node_targets import NODE_TARGETS
from inorder_conformance._reports import saved
from inorder_conformance._results import (
    Audit,
    Counterexample,
    Counts,
    Finding,
    Moment,
    Report,
    Verdict,
)
from inorder_conformance._targets import TARGETS

THIRD_PARTY = (*TARGETS, *NODE_TARGETS, *INTEGRATED)
HOSTILE = (
    '"><script>alert(1)</script><img src=x onerror=1> ]]> | **[a](b)** \x1b[2J\x00\ud800\u202e'
)


def committed(target):
    return saved.load(Path(__file__).parents[2] / f"docs/reports/{target.name}.json").audits[0]


def report(text="plain"):
    timeline = (
        Moment("drafter", f"drafts {text}"),
        Moment("agent", "is answered", f"new {text}", f"old {text}", diverges=True),
    )
    example = Counterexample(f"gave {text}", timeline, {"form": text}, 1)
    findings = (
        Finding("stale-content", "Why.", Verdict.VIOLATION, "", Counts(2, 5, 4, 1200), example),
        Finding("stale-mtime", "Why.", Verdict.PASS),
        Finding("stale-clock", "Why.", Verdict.DISCLAIMED, f"clock: {text}", Counts(), example),
        Finding("lost-write", "Why.", Verdict.INCONCLUSIVE, "nothing ran early"),
        Finding("wrong-directory", "Why.", Verdict.NOT_APPLICABLE, "needs commands"),
    )
    return Report(7, (Audit(text, f"name {text}", ("drafts",), {"clock": text}, 2.5, findings),))


def show_environment():
    print(dict(os.environ))
    raise SystemExit
