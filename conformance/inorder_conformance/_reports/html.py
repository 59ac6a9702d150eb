"""A report as one HTML page that loads nothing and runs no script."""

import json
from pathlib import Path

import jinja2

from inorder_conformance._matrix import printable
from inorder_conformance._reports import common
from inorder_conformance._results import Report, Verdict


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=lambda value: printable(value) if isinstance(value, str) else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    rows = list(common.rows(report))
    return environment.get_template("page.html.jinja").render(
        report=report,
        rows=rows,
        # Anchors are numbers, so that no runtime's text gets into a link.
        row_of={finding.anomaly: number for number, (finding, _) in enumerate(rows, 1)},
        symbols=common.SYMBOLS,
        meanings=common.MEANINGS,
        Verdict=Verdict,
        as_json=json.dumps,
    )
