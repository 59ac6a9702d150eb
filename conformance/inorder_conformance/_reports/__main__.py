"""Put the matrix of saved reports into Markdown pages, between their two markers."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from inorder_conformance._matrix import printable
from inorder_conformance._reports import markdown, saved
from inorder_conformance._results import Report
from inorder_conformance._target import ConformError

OPEN, CLOSE = "<!-- matrix -->", "<!-- /matrix -->"
_MARKED = re.compile(
    rf"^\ufeff?[ \t]*{OPEN}[ \t]*(?P<newline>\r?\n)(?P<old>.*?)^[ \t]*{CLOSE}", re.M | re.S
)


def merge(paths: Sequence[Path]) -> Report:
    """One report of several runs. A target audited again keeps its place, with the new result."""
    reports = [saved.load(path) for path in paths]
    if not reports:
        raise ConformError("there is no report. `inorder conform --json FILE` writes one")
    if len(seeds := {report.seed for report in reports}) > 1:
        raise ConformError(f"the reports have different seeds: {sorted(seeds)}. Audit with one")
    audits = {audit.target: audit for report in reports for audit in report.audits}
    if broken := next((audit for audit in audits.values() if audit.error is not None), None):
        raise ConformError(f"the audit of {broken.target} broke off. Run it again: {broken.error}")
    return Report(reports[0].seed, tuple(audits.values()))


def splice(page: Path, matrix: str) -> bytes:
    """The page with a new matrix. Every other byte, and its kind of line ending, is kept."""
    text = page.read_bytes().decode(errors="surrogateescape")
    marked = list(_MARKED.finditer(text))
    if len(marked) != 1 or OPEN in marked[0]["old"]:
        raise ConformError(f"{page} needs one line {OPEN} and, after it, one line {CLOSE}")
    start, end = marked[0].span("old")
    new = f"\n{matrix}\n".replace("\n", marked[0]["newline"])
    return f"{text[:start]}{new}{text[end:]}".encode(errors="surrogateescape")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m inorder_conformance._reports", description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path, metavar="REPORT", help="from --json")
    parser.add_argument("--compact", type=Path, metavar="PAGE", help="gets a row for each runtime")
    parser.add_argument("--full", type=Path, metavar="PAGE", help="gets a row for each anomaly")
    args = parser.parse_args(argv)
    wanted = ((args.compact, markdown.compact), (args.full, markdown.full))
    try:
        report = merge(args.reports)
        pages = {page: splice(page, render(report)) for page, render in wanted if page}
        for page, content in pages.items():
            page.write_bytes(content)
    except (ConformError, OSError) as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        return 2
    if not pages:
        sys.stdout.buffer.write(markdown.compact(report).encode())  # UTF-8 in any locale
    return 0


if __name__ == "__main__":
    sys.exit(main())
