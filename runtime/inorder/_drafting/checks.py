"""The commands that a project declares, to be kept ready in the form that the agent gives them.

`pytest`, `pytest 2>&1 | tail` and `cd DIR && pytest` differ in their streams and environment, so no
run of one may answer another.
"""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence

import attrs

from inorder._calls.interface import COMMAND_TOOL, Draft
from inorder._calls.memory import Recent
from inorder._calls.pipeline import split
from inorder._drafting.shapes import bare, command_of, gist_of
from inorder._executor.work import Early
from inorder_core import Call

_LONGEST = 2000
_DUE, _FRESH = 0.9, 0.3
"""Its probability after a change, and when it has been run since the last one."""
_TRIALS = 3
"""After so many calls to checks, the forms that the agent has not used are given up."""


@attrs.define
class Check:
    command: str
    forms: Recent[str, Call] = attrs.Factory(lambda: Recent(2))
    """How the agent has lately asked for it."""
    fresh: bool = False
    lost: str = ""
    """Why its latest candidate came to nothing."""


class Checks:
    def __init__(self, commands: Iterable[str], workspace: str) -> None:
        self.workspace = workspace
        self._checks = {self._essence(command, ""): Check(command) for command in commands}
        self._calls = 0
        self._habit = ("", "")
        """What the agent last put before a check, and after it."""

    def __iter__(self) -> Iterator[Check]:
        return iter(self._checks.values())

    def named_by(self, call: Call) -> Check | None:
        command, cwd = command_of(call), call.args.get("cwd") or ""
        if not self._checks or command is None or len(command) > _LONGEST:
            return None
        return self._checks.get(self._essence(command, str(cwd)))

    def heard(self, call: Call) -> None:
        if (check := self.named_by(call)) is None:
            return
        self._calls += 1
        check.forms.put(gist_of(call), call)
        check.fresh, check.lost = True, ""
        before, found, after = (command_of(call) or "").partition(check.command)
        if found and not call.args.get("cwd"):
            self._habit = before, after

    def changed(self) -> None:
        for check in self:
            check.fresh = False

    def added_to(self, drafts: Sequence[Draft]) -> list[Draft]:
        """The drafts and the checks. A drafter may know what a check has to follow."""
        merged = list(drafts)
        for call in (call for draft in drafts for call in draft.calls):
            if (known := self.named_by(call)) is not None and not known.forms:
                known.forms.put(gist_of(call), call)  # From an earlier run of the agent.
        for check in self:
            for call, share in self._forms(check):
                chance, gist = share * (_FRESH if check.fresh else _DUE), gist_of(call)
                ends = (
                    at for at, d in enumerate(merged) if d.calls and gist_of(d.calls[-1]) == gist
                )
                if (at := next(ends, None)) is None:
                    merged.append(Draft((call,), chance))
                elif merged[at].probability < chance:
                    merged[at] = attrs.evolve(merged[at], probability=chance)
        return merged

    def states(self, candidates: Iterable[Early]) -> list[tuple[str, str, str]]:
        """Each check and each other candidate: `ready`, `running` or `stale`, and why."""
        rows = {check.command: ("stale", check.lost) for check in self}
        for early in candidates:
            check = self.named_by(early.work.call)
            name = check.command if check else early.work.label
            if name not in rows or rows[name][0] != "ready":
                rows[name] = "running" if early.record is None else "ready", ""
        return [(state, name, why) for name, (state, why) in rows.items()]

    def _forms(self, check: Check) -> Iterator[tuple[Call, float]]:
        yield from zip(reversed(check.forms.values()), (1.0, 0.2), strict=False)
        text = check.command
        if not check.forms:
            yield _call(text.join(self._habit)), 1.0
        if self._calls < _TRIALS and split(text) is None and split(f"{text} | cat") is not None:
            yield _call(f"{text} 2>&1 | cat"), 0.3
            yield _call(f"cd {shlex.quote(self.workspace)} && {text} 2>&1 | cat"), 0.2
            yield _call(f"{text} | cat"), 0.1
            yield _call(text), 0.1

    def _essence(self, command: str, cwd: str) -> tuple[str, str]:
        folders, text = bare(command)
        folder = os.path.join(self.workspace, cwd, *(each.strip("'\"") for each in folders))
        return os.path.normpath(folder), " ".join(text.split())


def _call(command: str) -> Call:
    return Call(COMMAND_TOOL, {"command": command})
