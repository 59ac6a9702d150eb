"""The summary and the page."""

import heapq
from collections.abc import Iterator

import jinja2
from rich.console import Console
from rich.table import Table
from rich.text import Text

from inorder._report.account import Account, Span

REASONS_SHOWN = 10
CANDIDATE_LANES = 12


def print_summary(account: Account, console: Console) -> None:
    totals = Table.grid(padding=(0, 2))
    for name, value in account.totals():
        totals.add_row(Text(name, "bold"), Text(value))
    console.print(totals)
    if misses := account.misses():
        table = Table(box=None, pad_edge=False)
        table.add_column("Calls", justify="right")
        table.add_column("Seconds" if account.timed else "Events", justify="right")
        table.add_column("Why they were not reused", overflow="fold")
        for reason, count, time in misses[:REASONS_SHOWN]:
            table.add_row(f"{count:,}", f"{time:.{2 * account.timed}f}", Text(reason))
        console.print("", table)
        if len(misses) > REASONS_SHOWN:
            console.print(f"The page has {len(misses) - REASONS_SHOWN:,} more reasons.")
    if account.cut:
        console.print("The log is cut off, and is shown up to there.")


def page(account: Account, title: str) -> str:
    """One file that loads nothing else. Its script draws only what is in view."""
    candidates = sorted(account.candidates, key=lambda span: span.start)
    data = {
        "timed": account.timed,
        "end": account.end,
        "model": list(account.model()),
        "calls": [_row(span, 0) for span in account.calls],
        "candidates": [*map(_row, candidates, _lanes(candidates))],
    }
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    template = templates.get_template("timeline.html")
    return template.render(title=title, account=account, data=data, shown=REASONS_SHOWN)


def _row(span: Span, lane: int) -> list[object]:
    times = (round(number, 6) for number in (span.start, span.end, span.cpu, span.saved))
    return [*times, span.reused, span.label, span.reason, span.remark, lane]


def _lanes(spans: list[Span]) -> Iterator[int]:
    """The topmost lane that is free when each span starts, or else the last."""
    free = list(range(CANDIDATE_LANES - 1))
    busy: list[tuple[float, int]] = []
    for span in spans:
        while busy and busy[0][0] <= span.start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        if free:
            heapq.heappush(busy, (span.end, free[0]))
        yield heapq.heappop(free) if free else CANDIDATE_LANES - 1
