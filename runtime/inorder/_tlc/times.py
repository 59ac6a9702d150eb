"""Fitting a log's nanoseconds into TLC's 32-bit integers, without changing any comparison.

The controller only ever compares a call's `now` with the `started` of a candidate for the same
action: by their order, and by their distance against that action's lease. So the times under each
lease can be renumbered on their own.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from attrs import evolve

from inorder_core.driver import events as ev


def renumber(times: Collection[int], lease: int, new_lease: int) -> dict[int, int]:
    """Small times with the same order, and the same distances as far as the lease can tell.

    A time is so many whole leases and a remainder. Only the order of the remainders matters, and
    whether two counts of leases differ by 0, 1 or more. `new_lease` must be at least `len(times)`.
    """
    if lease == 0:
        return _ranks(times)
    remainders = _ranks({time % lease for time in times})
    periods: dict[int, int] = {}
    count = 0
    for period in sorted({time // lease for time in times}):
        count += 1 if period - 1 in periods else 2
        periods[period] = count
    return {time: periods[time // lease] * new_lease + remainders[time % lease] for time in times}


def narrow(events: Sequence[ev.Event]) -> list[ev.Event]:
    """The events of one run, with small times and leases."""
    leases = _lease_of_each(events)
    times: dict[int, set[int]] = defaultdict(set)
    for event, lease in zip(events, leases, strict=True):
        if isinstance(event, ev.Begin):
            times[abs(lease)].add(event.now)
        elif isinstance(event, ev.Finish):
            times[abs(lease)].add(event.record.started)
    most = max(map(len, times.values()), default=1)
    # Leases that differ must still differ, since they are part of the action.
    new_leases = {0: 0}
    for lease, rank in _ranks({abs(lease) for lease in leases} - {0}).items():
        new_leases |= {lease: most + rank, -lease: -most - rank}
    new_times = {lease: renumber(group, lease, new_leases[lease]) for lease, group in times.items()}
    return [
        _retimed(event, new_leases[lease], new_times.get(abs(lease), {}))
        for event, lease in zip(events, leases, strict=True)
    ]


def _lease_of_each(events: Sequence[ev.Event]) -> list[int]:
    calls: dict[int, int] = {}
    candidates: dict[int, int] = {}
    leases = []
    for event in events:
        match event:
            case ev.Issue(call, action):
                lease = calls[call] = action.lease
            case ev.Draft(candidate, action):
                lease = candidates[candidate] = action.lease
            case ev.Begin(call):
                lease = calls.get(call, 0)
            case ev.Finish(candidate):
                lease = candidates.get(candidate, 0)
            case _:
                lease = 0
        leases.append(lease)
    return leases


def _retimed(event: ev.Event, lease: int, times: dict[int, int]) -> ev.Event:
    match event:
        case ev.Issue():
            return evolve(event, action=evolve(event.action, lease=lease))
        case ev.Draft():
            return evolve(event, action=evolve(event.action, lease=lease))
        case ev.Begin():
            return evolve(event, now=times[event.now])
        case ev.Finish():
            return evolve(event, record=evolve(event.record, started=times[event.record.started]))
    return event


def _ranks(numbers: Collection[int]) -> dict[int, int]:
    return {number: rank for rank, number in enumerate(sorted(numbers))}
