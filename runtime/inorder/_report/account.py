"""A log's calls and candidates on one time axis, and their totals."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import attrs

from inorder._calls.results import StrPath
from inorder_core.driver import NO_CANDIDATE, NONE, REUSED, Record, explain
from inorder_core.driver import commands as cmd
from inorder_core.driver import events as ev
from inorder_core.driver.log import Cut, Header, LoggedStep, Note, UnreadableLog, read_log


@attrs.frozen
class Span:
    label: str
    start: float
    end: float
    reused: bool
    reason: str
    cpu: float = 0.0
    saved: float = 0.0
    issued: float = 0.0
    remark: str = ""  # An outcome other than committed, and any caveats.


@attrs.define
class Account:
    calls: list[Span] = attrs.Factory(list)
    candidates: list[Span] = attrs.Factory(list)
    timed: bool = True
    """If not, the log has no notes, and the axis counts events."""
    cut: bool = False

    @property
    def end(self) -> float:
        return max((span.end for span in self.calls + self.candidates), default=0.0)

    def model(self) -> Iterator[tuple[float, float]]:
        """The agent's own time: the gaps in which it was waiting for no call."""
        free = 0.0
        for call in self.calls:
            if call.issued > free:
                yield free, call.issued
            free = max(free, call.end)

    def misses(self) -> list[tuple[str, int, float]]:
        """Each reason for a real run, with its count and its time, the costliest first."""
        counts: Counter[str] = Counter()
        time: dict[str, float] = {}
        for call in self.calls:
            if not call.reused:
                counts[call.reason] += 1
                time[call.reason] = time.get(call.reason, 0) + call.end - call.start
        return sorted(((r, n, time[r]) for r, n in counts.items()), key=lambda row: -row[2])

    def totals(self) -> list[tuple[str, str]]:
        reused = sum(call.reused for call in self.calls)
        wasted = [span for span in self.candidates if not span.reused]
        rows = [
            ("Calls", f"{len(self.calls):,}, of which {reused:,} reused"),
            ("Candidates", f"{len(self.candidates):,}, of which {len(wasted):,} thrown away"),
        ]
        if not self.timed:
            return [*rows, ("Time", "this log has no timings")]
        last = max((call.end for call in self.calls), default=0.0)
        model = sum(end - start for start, end in self.model())
        saved = sum(call.saved for call in self.calls)
        useful, lost = (sum(span.cpu for span in spans) for spans in (self.calls, wasted))
        return [
            *rows,
            ("Time", f"{last:.2f} s: {model:.2f} s in the model, {last - model:.2f} s waiting"),
            ("Time saved", f"{saved:.2f} s, net of inorder's own delays"),
            ("CPU spent", f"{useful + lost:.2f} s, of which {lost:.2f} s thrown away"),
        ]


def read_account(path: StrPath) -> Account:
    """Runs that were appended to one log follow each other on the axis."""
    noted, steps = Account(), _Steps()
    offset = latest = 0.0
    for item in read_log(path):
        match item:
            case Header():
                offset = latest
            case Cut():
                noted.cut = steps.account.cut = True
            case LoggedStep() if not noted.calls:
                steps.add(item)
            case Note(line, "call" | "candidate" as kind, fields):
                try:
                    span = _call(fields, offset) if kind == "call" else _candidate(fields, offset)
                except (KeyError, TypeError, OverflowError) as error:
                    why = f"the {kind} note has a missing or malformed field ({error})"
                    raise UnreadableLog(f"{path}, line {line}: {why}") from None
                if span is not None:
                    (noted.calls if kind == "call" else noted.candidates).append(span)
                    latest = max(latest, span.end)
    return noted if noted.calls or noted.candidates else steps.account


def _number(fields: dict[str, Any], name: str) -> float:
    if type(fields[name]) not in (int, float) or not math.isfinite(fields[name]):
        raise TypeError(repr(name))
    return float(fields[name])


def _text(value: object) -> str:
    """One printable line: a command or a file's name can hold terminal escapes, or any byte."""
    text = " ".join(str(value)[:1000].split())
    return text if text.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in text)


def _call(fields: dict[str, Any], offset: float) -> Span:
    remarks = [fields["outcome"]] * (fields["outcome"] != "committed") + list(fields["caveats"])
    return Span(
        _text(fields["label"]),
        offset + _number(fields, "answered" if fields["head"] is None else "head"),
        offset + _number(fields, "answered"),
        fields["reused"] is True,
        _text(fields["reason"]),
        _number(fields, "cpu"),
        _number(fields, "saved"),
        offset + _number(fields, "issued"),
        _text(", ".join(remarks)),
    )


def _candidate(fields: dict[str, Any], offset: float) -> Span | None:
    if fields["started"] is None:
        return None
    return Span(
        _text(fields["label"]),
        offset + _number(fields, "started"),
        offset + _number(fields, "ended"),
        fields["fate"] == "reused",
        _text(fields["reason"]),
        _number(fields, "cpu"),
    )


class _Steps:
    """The account that the steps alone give."""

    def __init__(self) -> None:
        self.account = Account(timed=False)
        self._now = 0
        self._calls: dict[int, tuple[int, str]] = {}  # When each was issued, and its action.
        self._keys: dict[int, str] = {}
        self._launched: dict[int, int] = {}
        self._finished: dict[int, tuple[int, Record]] = {}
        self._reasons: dict[str, str] = {}

    def add(self, step: LoggedStep) -> None:
        self._now += 1
        match step.event:
            case ev.Issue(call, action):
                self._calls[call] = self._now, action.key
            case ev.Draft(candidate, action):
                self._keys[candidate] = action.key
            case ev.Finish(candidate, record):
                self._finished[candidate] = self._now, record
        for command in step.commands:
            match command:
                case cmd.Launch(candidate):
                    self._launched[candidate] = self._now
                case cmd.Squash(candidate):
                    reason = _text(explain(command, self._finished.get(candidate, (0, None))[1]))
                    self._reasons[self._keys.get(candidate, "")] = reason
                    self._end_candidate(candidate, reason)
                case cmd.Answer():
                    self._answer(command)

    def _end_candidate(self, candidate: int, reason: str) -> None:
        self._keys.pop(candidate, None)
        end = self._finished.pop(candidate, (self._now,))[0]
        if start := self._launched.pop(candidate, 0):
            span = Span(f"candidate {candidate}", start, end, reason == REUSED, reason)
            self.account.candidates.append(span)

    def _answer(self, answer: cmd.Answer) -> None:
        issued, key = self._calls.pop(answer.call, (self._now, ""))
        reason, reused = self._reasons.pop(key, NO_CANDIDATE), answer.candidate != NONE
        if reused:
            self._end_candidate(answer.candidate, reason := REUSED)
        calls = self.account.calls
        start = max(issued, calls[-1].end if calls else 0)
        remarks = {answer.outcome, *answer.caveats} - {cmd.Outcome.COMMITTED}
        label, remark = f"call {answer.call}", ", ".join(sorted(remarks))
        calls.append(Span(label, start, self._now, reused, reason, issued=issued, remark=remark))
