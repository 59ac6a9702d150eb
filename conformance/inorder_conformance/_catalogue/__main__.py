"""Print ``docs/reference/anomalies.md``."""

from inorder_conformance._catalogue import CATALOGUE, FAMILIES
from inorder_conformance._catalogue.anomaly import Anomaly

_OPENING = """\
# The anomalies

<!-- Generated: python -m inorder_conformance._catalogue > docs/reference/anomalies.md -->

[`inorder conform`](../how-to/audit.md) tests a runtime for these {count} ways of differing from a
serial run. Each is listed with the [capabilities](adapters.md#capabilities) that all of its stories
need. `inorder conform seeded:NAME --only NAME` shows it happen, step by step, in a runtime seeded
with that fault.
"""


def _needs(anomaly: Anomaly) -> str:
    by_form = {
        form: set.intersection(*(story.needs() for story in anomaly.stories(form).values()))
        for form in anomaly.forms
    }
    always = set.intersection(*by_form.values())
    words = [f"`{need}`" for need in sorted(always)]
    for form, needs in by_form.items():
        words += (f"`{need}` for {form}" for need in sorted(needs - always - {form}))
    return ", ".join(words)


def _row(anomaly: Anomaly) -> str:
    source = f" Reported in {anomaly.source.replace(' ', '#')}." if anomaly.source else ""
    return f"| `{anomaly.name}` | {anomaly.explanation}{source} | {_needs(anomaly)} |\n"


def manual() -> str:
    parts = [_OPENING.format(count=len(CATALOGUE))]
    for title, family in FAMILIES.items():
        head = "| Anomaly | What happens | Needs |\n|---|---|---|\n"
        parts += [f"## {title}\n", head + "".join(map(_row, family))]
    return "\n".join(parts)


if __name__ == "__main__":
    print(manual(), end="")
