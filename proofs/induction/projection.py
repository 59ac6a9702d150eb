"""What a state and a step of the core are, in the vocabulary of the proof.

Nothing here judges. Events and commands name the rules, and the rules' own checks do the rest.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from inorder_core._machine import commands as cmd
from inorder_core._machine import events as ev
from inorder_core._machine.state import (
    NONE,
    Action,
    Chooser,
    Effect,
    Kind,
    Phase,
    Record,
    Stage,
    Standing,
    State,
)
from proofs.induction import controller as rules
from proofs.induction.vocabulary import Rule

Firing: TypeAlias = tuple[Rule, dict[str, Any]]  # A rule, and its arguments by name.

_NO_ACTION, _NO_RECORD = Action("", frozenset()), Record("")
_ENUMS = (Effect, Chooser, cmd.Outcome, cmd.Caveat)

FIXED: dict[str, object] = {
    "no_action": _NO_ACTION,
    "declares": lambda action, effect: effect in action.effects,
    "lease": lambda action: action.lease,
    "needs_something": lambda action: bool(action.needs),
    "no_record": _NO_RECORD,
    "observed": lambda record: record.observation,
    "reads": lambda record, read: read in record.reads,
    "writes": lambda record, resource: resource in record.writes,
    "stranded": lambda record, resource: resource in record.stranded,
    "complete": lambda record: record.complete,
    "ended": lambda record: record.ended,
    "intact": lambda record: record.intact,
    "failed": lambda record: record.failed,
    "started": lambda record: record.started,
    "resource_of": lambda read: read.resource,
    "version_of": lambda read: read.version,
    "source_of": lambda read: read.source,
    "by_value": lambda read: read.kind is Kind.VALUE,
    **{f"{enum.__name__}_{member.name}": member for enum in _ENUMS for member in enum},
}


def domains(events: Iterable[ev.Event]) -> dict[str, Any]:
    """Every value that a run over these events can mention."""
    identifiers, reads, resources, versions, tokens = {NONE}, set(), set(), set(), {""}
    for event in events:
        identifiers |= {getattr(event, "call", NONE), getattr(event, "candidate", NONE)}
        versions |= set(getattr(event, "versions", ()))
        resources |= {target.resource for target in getattr(event, "targets", ())}
        tokens.add(getattr(event, "observation", ""))
        if isinstance(event, ev.Finish):
            reads |= set(event.record.reads)
            resources |= {*event.record.writes, *event.record.stranded}
    found = {"Read": reads, "Resource": resources, "Version": versions, "Observation": tokens}
    return {"Int": range(max(identifiers) + 1), **found, **{e.__name__: list(e) for e in _ENUMS}}


def _rows(items: Iterable[object]) -> frozenset[tuple[object]]:
    return frozenset((item,) for item in items)


def project(s: State, identifiers: range) -> dict[str, Any]:
    head = s.head
    first = s.buffer[0].id if s.buffer else NONE
    promoting, running = head.phase is Phase.PROMOTING, head.phase is Phase.RUNNING
    recovering = promoting and head.candidate == NONE
    entries = {e.id: e for e in s.buffer if not (recovering and e.id == first)}
    live = {c.id: c for c in s.candidates}
    reads = live[head.candidate].record.reads if head.candidate else ()
    bindings = head.installed.union(*(c.bound for c in s.candidates))
    pending = head.writes[head.at :]
    cancelled = (k for k, e in entries.items() if e.standing is Standing.CANCELLED)
    return {
        "mode": _rows(s.modes),
        "last_call": s.last_call,
        "last_candidate": s.last_candidate,
        "resting": True,
        "queued": _rows(e.id for e in s.buffer),
        "held": _rows(k for k, e in entries.items() if e.standing is Standing.HELD),
        "approved": _rows(k for k, e in entries.items() if e.standing is Standing.APPROVED),
        "denied": _rows(k for k, e in entries.items() if e.standing is Standing.DENIED),
        "withdrawn": _rows(k for k in cancelled if entries[k].chooser is not Chooser.DRAFTER),
        "action_of": tuple(entries[k].action if k in entries else _NO_ACTION for k in identifiers),
        "chooser_of": tuple(
            entries[k].chooser if k in entries else Chooser.AGENT for k in identifiers
        ),
        "live": _rows(live),
        "running": _rows(c.id for c in s.candidates if c.stage is Stage.RUNNING),
        "done": _rows(c.id for c in s.candidates if c.stage is Stage.DONE),
        "executes": tuple(live[c].action if c in live else _NO_ACTION for c in identifiers),
        "owner": tuple(live[c].call if c in live else NONE for c in identifiers),
        "has": frozenset((c.id, effect) for c in s.candidates for effect in c.effects),
        "record_of": tuple(live[c].record if c in live else _NO_RECORD for c in identifiers),
        "bound": frozenset((b.source, b.resource, b.version) for b in bindings),
        "begun": first if head.candidate else NONE,
        "since": head.since,
        "validating": head.candidate if reads else NONE,
        "checked": _rows(reads if promoting else reads[: head.at]),
        "loose": head.by_value,
        "promoting": first if promoting else NONE,
        "promoted": head.candidate if promoting else NONE,
        "written": _rows(b.resource for b in head.installed),
        "owed": _rows((*head.conflicts, *pending)),
        "pending": _rows(pending),
        "pristine": head.atomic and head.at == 0,
        "sealed": first if running and head.conflicts else NONE,
        "real": first if running else NONE,
        "asking": False,
        "stopped": running and s.buffer[0].standing is Standing.CANCELLED,
        "journalled": first if head.journalled else NONE,
        "in_doubt": False,
        **dict.fromkeys(rules.WITHIN_A_STEP, False),
        "heard": NONE,
        **dict.fromkeys(("heard_token", "broken"), frozenset()),
    }


def firings(s: State, event: ev.Event, commands: tuple[cmd.Command, ...]) -> Iterator[Firing]:
    """The rules that a step fires, up to `FORGET` and `REST`."""
    rejected = any(isinstance(c, cmd.Squash) and c.candidate == s.head.candidate for c in commands)
    if not (isinstance(event, ev.Probed) and rejected):
        yield from _for_event(s, event)
    for index, command in enumerate(commands):
        yield from _for_command(command, sealing=index == 0 and isinstance(event, ev.Failed))


def _for_event(s: State, event: ev.Event) -> Iterator[Firing]:
    match event:
        case ev.Issue(call, action, held, chooser):
            yield rules.ISSUE, {"call": call, "action": action, "on_hold": held, "chooser": chooser}
        case ev.Approve(call):
            yield rules.APPROVE, {"call": call}
        case ev.Deny(call):
            yield rules.DENY, {"call": call}
        case ev.Cancel(call):
            yield rules.CANCEL, {"call": call}
        case ev.Begin(call, now):
            yield rules.BEGIN, {"call": call, "now": now}
        case ev.Draft(candidate, action, _, call):
            yield rules.DRAFT, {"candidate": candidate, "action": action, "call": call}
        case ev.Escalate(candidate, effect):
            yield rules.ESCALATE, {"candidate": candidate, "effect": effect}
        case ev.Finish(candidate, record):
            yield rules.FINISH, {"candidate": candidate, "record": record}
        case ev.Probed(candidate, versions, by_value):
            record = next(c.record for c in s.candidates if c.id == candidate)
            for read, version in zip(record.reads[s.head.at :], versions, strict=False):
                yield rules.PASS_READ, {"read": read, "version": version, "loosely": by_value}
        case ev.Installed(_, versions):
            for resource, version in zip(s.head.writes[s.head.at :], versions, strict=False):
                yield rules.INSTALLED, {"resource": resource, "version": version}
        case ev.Intend():
            yield rules.INTEND, {}
        case ev.Ran(_, observation):
            yield rules.RAN, {"observation": observation}
        case ev.Clash():
            yield rules.CLASH, {"resource": s.head.writes[s.head.at]}
        case ev.Failed() if s.head.phase is Phase.RUNNING:
            yield rules.STRAY, {}
        case ev.Failed(_, _, in_doubt):
            yield rules.FAIL, {"doubtful": in_doubt}
        case ev.Recover(call, promotion, targets, atomic):
            looks = {
                "before_of": defaultdict(str, {t.resource: t.before for t in targets}),
                "now_of": defaultdict(str, {t.resource: t.now for t in targets}),
            }
            kind = {"promotion": promotion, "atomic": atomic}
            named = _rows(t.resource for t in targets)
            yield rules.RECOVER, {"call": call, "named": named, **kind, **looks}
        # Discard and Timeout matter only through their commands.


def _for_command(command: cmd.Command, *, sealing: bool) -> Iterator[Firing]:
    match command:
        case cmd.Launch(candidate, basis):
            yield rules.LAUNCH, {"candidate": candidate, "on_parent": bool(basis)}
        case cmd.Squash(candidate):
            yield rules.SQUASH, {"candidate": candidate}
        case cmd.Probe(candidate):
            yield rules.PROBE, {"candidate": candidate}
        case cmd.Journal(call, candidate) if sealing and candidate == NONE:
            yield rules.SEAL, {"call": call}
        case cmd.Journal(call, candidate):
            rule = rules.JOURNAL_PROMOTION if candidate else rules.JOURNAL_RUN
            yield rule, {"call": call, "candidate": candidate}
        case cmd.Promote(candidate, writes):
            yield rules.PROMOTE, {"candidate": candidate, "named": _rows(writes)}
        case cmd.Run(call):
            yield rules.RUN, {"call": call}
        case cmd.Resume(call):
            yield rules.RESUME, {"call": call}
        case cmd.Stop():
            yield rules.STOP, {}
        case cmd.Answer(call, outcome, observation, candidate, caveats, conflicts):
            told = {"outcome": outcome, "observation": observation, "caveats": _rows(caveats)}
            rule = rules.REUSE if candidate else rules.END
            yield rule, {"call": call, "candidate": candidate, "named": _rows(conflicts), **told}
        case cmd.Clear(call):
            yield rules.CLEAR, {"call": call}
        # Await changes nothing.
