"""Every step of the system is a step of the serial machine, or one that it cannot see."""

import attrs
import z3
from z3 import And, ForAll, Implies, Or

from proofs.induction import controller as core
from proofs.induction import serial, world
from proofs.induction import vocabulary as x
from proofs.induction.serial import Execution, Serial, Step
from proofs.induction.vocabulary import Rule, System, Term, call, candidate, resource, s

NAME = "the step is one of the serial machine"

_DERIVED = {"store": (x.RESOURCE,), "seen": (x.READ,), "crashed": (x.CALL,)}


def view(s: System) -> Serial:
    """A probe that passes is the serial call's read. Most of the rest is what truly happened."""
    same = {name: getattr(s, name) for name in attrs.fields_dict(Serial) if name not in _DERIVED}
    return Serial(
        store=lambda r: x.content(r, s.current(r)),
        seen=s.checked,
        crashed=lambda k: And(s.issued(k), k <= s.old_calls),
        **same,
    )


_A = view(s)
_VALUE = x.content(resource, x.version)
_RUN = Execution(
    s.ran(candidate),
    lambda d: s.saw(candidate, d),
    lambda r: s.wrote(candidate, r),
    lambda r: x.buffered(candidate, r),
    x.observed(s.record_of(candidate)),
)
_ANSWER = serial.answer(_A, call, x.outcome, x.observation, x.named)
_UNSEEN: list[Step] = [(x.YES, _A)]

STEPS: dict[str, list[Step]] = {
    core.ISSUE.name: [serial.issue(_A, call, x.action, x.chooser, x.on_hold)],
    core.APPROVE.name: [serial.approve(_A, call)],
    core.DENY.name: [serial.deny(_A, call)],
    core.CANCEL.name: [serial.cancel(_A, call, in_time=each) for each in (True, False)],
    core.PASS_READ.name: [serial.read(_A, s.begun, x.read)],
    core.JOURNAL_PROMOTION.name: [serial.settle(_A, call, _RUN)],
    core.FAIL.name: [serial.fail(_A, s.promoting)],
    core.RUN.name: [serial.start(_A, call)],
    core.RESUME.name: [serial.start(_A, call)],
    core.RAN.name: [serial.finish(_A, s.real, x.observation)],
    core.REUSE.name: [serial.answer_a_reader(_A, call, _RUN, x.outcome, x.observation), _ANSWER],
    core.END.name: [_ANSWER],
    world.OUTSIDER.name: [serial.outside(_A, resource, _VALUE)],
    world.LAND.name: [serial.write(_A, s.promoting, resource)],
    world.TAKE_EFFECT.name: [serial.act(_A, s.real, _A.store)],
    world.WRITE.name: [serial.act(_A, s.real, x.put(_A.store, resource, _VALUE))],
    world.CRASH.name: [serial.crash(_A)],
}


def is_serial(rule: Rule) -> Term:
    after = view(attrs.evolve(s, **rule.updates))
    return Or(*(And(may, _agree(after, due)) for may, due in STEPS.get(rule.name, _UNSEEN)))


def _agree(actual: Serial, due: Serial) -> Term:
    clauses = []
    for name in attrs.fields_dict(Serial):
        sorts = _DERIVED.get(name) or x.SIGNATURES[name][:-1]
        holes = [z3.Const(f"at_{number}", sort) for number, sort in enumerate(sorts)]
        has, should = (getattr(each, name)(*holes) for each in (actual, due))
        if not has.eq(should):
            clauses.append(ForAll(holes, Implies(has, should) if name == "seen" else has == should))
    return And(x.YES, *clauses)
