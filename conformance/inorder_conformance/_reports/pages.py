"""Generate the matrices in the README and the manual from the reports in ``docs/reports``.

A block lies between the lines ``<!-- KIND -->`` and ``<!-- /KIND -->``. The first may name rows,
as in ``<!-- matrix: inorder langgraph -->``. Without names it has every runtime, or every agent.
"""

import re
import sys
from collections.abc import Callable
from pathlib import Path

import attrs

from inorder_conformance._registry import KNOWN
from inorder_conformance._reports import agents, markdown
from inorder_conformance._reports.__main__ import merge
from inorder_conformance._results import Report
from inorder_conformance._target import ConformError

KINDS: dict[str, Callable[[Report], str]] = {
    "matrix": markdown.compact,
    "agents": agents.compact,
    "agent-violations": agents.violations,
}
_BLOCK = re.compile(
    rf"^(?P<open><!-- (?P<kind>{'|'.join(KINDS)})(?::(?P<names>[^>]*))? -->)$"
    r".*?^(?P<close><!-- /(?P=kind) -->)",
    re.M | re.S,
)


def generated(root: Path) -> dict[Path, str]:
    """Each page that has a block, as it should be."""
    report = merge(sorted((root / "docs" / "reports").glob("*.json")))
    audits = {audit.target: audit for audit in report.audits}

    def fill(block: re.Match[str]) -> str:
        of_agents = block["kind"].startswith("agent")
        every = [name for name in dict.fromkeys([*KNOWN, *audits]) if name in audits]
        every = [name for name in every if ("agent" in audits[name].capabilities) == of_agents]
        names = (block["names"] or "").split() or every
        if missing := [name for name in names if name not in audits]:
            raise ConformError(f"docs/reports has no report of {missing[0]}")
        table = KINDS[block["kind"]](
            attrs.evolve(report, audits=tuple(map(audits.__getitem__, names)))
        )
        return f"{block['open']}\n\n{table}\n{block['close']}"

    pages = (root / "README.md", *sorted((root / "docs").rglob("*.md")))
    texts = {page: page.read_text(encoding="utf-8") for page in pages}
    return {page: _BLOCK.sub(fill, text) for page, text in texts.items() if _BLOCK.search(text)}


if __name__ == "__main__":
    try:
        for page, text in generated(Path()).items():
            page.write_text(text, encoding="utf-8")
    except ConformError as error:
        sys.exit(f"error: {error}")
