"""Print ``docs/anomalies.md``."""

import textwrap

from inorder_conformance._catalogue import CATALOGUE, FAMILIES
from inorder_conformance._catalogue.anomaly import Anomaly
from inorder_conformance._timeline import schedule

_OPENING = """\
# The anomalies

<!-- Generated: python -m inorder_conformance._catalogue > docs/anomalies.md -->

[`inorder conform`](conformance.md) tests a runtime for these {count} ways of differing from a
serial run. Each is shown with its minimal schedule and the [capabilities](adapters.md#capabilities)
that it needs. `inorder conform seeded:NAME --only NAME` shows it happen, in a runtime seeded with
that fault.
"""


def _entry(anomaly: Anomaly) -> str:
    story = anomaly.story(anomaly.forms[0])
    needs = story.needs() - (set(anomaly.forms) if len(anomaly.forms) > 1 else set())
    facts = [anomaly.explanation]
    if anomaly.source:
        repository, number = anomaly.source.split()
        facts.append(f"Reported in {repository}#{number}.")
    facts.append(f"Needs {', '.join(f'`{need}`' for need in sorted(needs))}.")
    if anomaly.variants > 1:
        facts.append(f"The first of {anomaly.variants} variants:")
    steps = "\n".join(f"{moment.actor:<9}{moment.action}" for moment in schedule(story))
    prose = textwrap.fill(" ".join(facts), 100, break_on_hyphens=False)
    return f"### {anomaly.name}\n\n{prose}\n\n```text\n{steps}\n```\n"


def manual() -> str:
    parts = [_OPENING.format(count=len(CATALOGUE))]
    for title, family in FAMILIES.items():
        parts += [f"## {title}\n", *map(_entry, family)]
    return "\n".join(parts)


if __name__ == "__main__":
    print(manual(), end="")
