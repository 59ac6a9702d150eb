"""The estimate, for a person."""

import textwrap
from collections.abc import Iterator

from inorder._estimate.summary import SPEEDS, WORTHWHILE, Summary, Timings

_LACKS: dict[Timings, str] = {
    "none": "no timestamps",
    "whole steps only": "only the time of whole steps, model and tool together",
    "tools only": "the tools' times but not the model's",
}


def render(summary: Summary) -> str:
    return "\n".join(_lines(summary))


def _lines(summary: Summary) -> Iterator[str]:
    formats = ", ".join(sorted(summary.formats))
    yield f"{_count(summary.formats.total(), 'run')} ({formats}), {_count(summary.calls, 'call')}"
    if summary.calls:
        share = summary.predicted / summary.calls
        yield f"The default drafter foresaw {summary.predicted:,} of them ({share:.0%})."
    if summary.unanswered:
        yield f"Left out: {_count(summary.unanswered, 'call')} with no result in the log."
    for timings, lack in _LACKS.items():
        if runs := summary.timings[timings]:
            yield f"{_count(runs, 'run')} cannot be timed: the log has {lack}."
    if summary.timed and summary.calls:
        model, tools = summary.model_seconds, summary.tool_seconds
        yield f"Model {model:,.1f} s, tools {tools:,.1f} s; time waiting for the user is left out."
        yield ""
        yield from _table(summary)
    yield ""
    yield textwrap.fill(_verdict(summary), 88)


def _table(summary: Summary) -> Iterator[str]:
    row = "{:<13}{:>13}{:>30}{:>29}".format
    yield row("Model", "Tools' share", "Ceiling (perfect prediction)", "Likely (default drafter)")
    for speed in SPEEDS:
        savings = (
            f"{summary.speed_up(saved, speed):.2f}x, {saved[speed]:,.1f} s saved"
            for saved in (summary.ceiling, summary.likely)
        )
        name = "as recorded" if speed == 1 else f"{speed}x faster"
        yield row(name, f"{summary.tool_seconds / summary.total(speed):.1%}", *savings)


def _verdict(summary: Summary) -> str:
    if summary.verdict == "no tool calls":
        return "Not worth it: the log has no tool calls, so there is nothing to run early."
    if summary.verdict == "no timings":
        return (
            "No timings: the saving cannot be estimated without the model's and the tools' times "
            'apart. Log a "timestamp" with every message and every tool result.'
        )
    likely, ceiling = summary.speed_up(summary.likely), summary.speed_up(summary.ceiling)
    if summary.verdict == "worth it":
        return f"Worth it: expect about {likely:.2f}x, and {ceiling:.2f}x with perfect prediction."
    if ceiling < WORTHWHILE:
        return f"Not worth it: even perfect prediction would give only {ceiling:.2f}x."
    return (
        f"Not worth it with the default drafter: expect about {likely:.2f}x. A drafter that knows "
        f"this agent better could approach {ceiling:.2f}x, the figure for perfect prediction."
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
