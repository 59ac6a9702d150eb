"""Validating logs against `Core.tla` itself. The Python state machine takes no part in it."""

import re
from collections.abc import Iterable, Sequence

from attrs import Factory, define

from inorder._tlc.mapping import abstract, literal
from inorder._tlc.runner import run
from inorder._tlc.times import narrow
from inorder._tlc.tools import TlcError
from inorder_core.driver import CLOCK
from inorder_core.driver.log import Breach, Header, Item, LoggedStep

# TLC reads a log as one constant, and needs memory in proportion.
MAX_EVENTS = 20_000
MAX_CHARACTERS = 8_000_000

_CONFIG = "INIT Init NEXT Next CONSTANT Runs <- TheRuns"
_VERDICT = re.compile(r'^<<"verdict", (\d+), (\d+), "(\w+)">>$', re.M)
_WHY = {
    "illegal": "Core.tla does not allow the event here",
    "commands": "Core.tla requires other commands than the log has",
}


@define
class _Run:
    log: int
    header: Header
    steps: list[LoggedStep] = Factory(list)


def gather(items: Iterable[Item]) -> list[Item]:
    """A whole log in memory, refused as soon as it proves too long for TLC."""
    kept: list[Item] = []
    events = 0
    for item in items:
        events += isinstance(item, LoggedStep)
        if events > MAX_EVENTS:
            raise _too_long(f"{MAX_EVENTS:,} events")
        kept.append(item)
    return kept


def _too_long(limit: str) -> TlcError:
    return TlcError(
        f"the log is too long for TLC, at over {limit}. "
        "Check it without --tlc, or give only its first lines."
    )


def validate(logs: Sequence[Sequence[Item]]) -> list[Breach | None]:
    """The first event of each log that the specification rejects, from one run of TLC."""
    runs: list[_Run] = []
    for number, log in enumerate(logs):
        for item in log:
            if isinstance(item, Header):
                runs.append(_Run(number, item))
            elif isinstance(item, LoggedStep):
                runs[-1].steps.append(item)
    breaches: list[Breach | None] = [None] * len(logs)
    for one, (accepted, verdict) in zip(runs, _verdicts(runs), strict=True):
        if verdict != "accepted" and breaches[one.log] is None:
            step = one.steps[accepted]
            breaches[one.log] = Breach(step.line, type(step.event).__name__, _WHY[verdict])
    return breaches


def _verdicts(runs: list[_Run]) -> list[tuple[int, str]]:
    # TLC evaluates what stands in for a constant at every use, but a definition behind it once.
    definition = "Logged == <<\n" + ",\n".join(map(_literal, runs)) + ">>\nTheRuns == Logged"
    # TLC's time to read a line grows with the square of its length, and a record can be huge.
    definition = definition.replace(", [", ",\n[").replace(', "', ',\n"')
    if len(definition) > MAX_CHARACTERS:
        raise _too_long(f"{MAX_CHARACTERS:,} characters of TLA+")
    module = f"---- MODULE TraceLog ----\nEXTENDS TraceCore\n{definition}\n===="
    result = run(
        "TraceLog", _CONFIG, modules={"TraceLog": module}, options=["-deadlock"], brief=True
    )
    found = sorted((int(n), int(at), word) for n, at, word in _VERDICT.findall(result.output))
    if not result.passed or [n for n, _, _ in found] != list(range(1, len(runs) + 1)):
        raise TlcError(f"TLC gave {len(found)} verdicts on {len(runs)} runs, so none counts.")
    return [(at, word) for _, at, word in found]


def _literal(one: _Run) -> str:
    # Texts are only compared for equality, so each gets a plain name. None can then be misread as
    # TLA+. The specification itself mentions the two that keep their own.
    names = {"": "", CLOCK: CLOCK}

    def rename(text: str) -> str:
        return names.setdefault(text, f"t{len(names)}")

    steps = []
    for step, event in zip(one.steps, narrow([step.event for step in one.steps]), strict=True):
        try:
            logged = literal(abstract(event, rename)), literal(abstract(step.commands, rename))
        except OverflowError as error:
            raise TlcError(f"line {step.line}: {error}. Check the log without --tlc.") from None
        steps.append("[event |-> {}, commands |-> {}]".format(*logged))
    modes = literal(abstract(one.header.modes))
    return f"[modes |-> {modes}, steps |-> <<\n" + ",\n".join(steps) + ">>]"
