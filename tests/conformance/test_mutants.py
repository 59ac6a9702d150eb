"""The mutants of `make audit-mutants` are there to be made, and differ only when switched on."""

from pathlib import Path

import inorder
import inorder_core
from tests.conformance.mutants import score, sites, switch

SOURCE = """'A module.'
def check(fresh, whole, log) -> bool:
    log.append("checked")
    return fresh and whole
"""


def test_every_function_to_mutate_exists_and_every_label_has_a_mutant():
    roots = {
        package.__name__: Path(package.__path__[0]).parent for package in (inorder, inorder_core)
    }
    names = []
    for module, functions in sites.SCOPE.items():
        before, source = len(names), (roots[module.partition("/")[0]] / module).read_text()
        compile(sites.rewrite(source, sites.label(module), functions, names), module, "exec")
        assert len(set(names)) == len(names) > before
    patterns = [pattern for group in score.GROUPS for pattern in group["mutants"]]
    assert [p for p in patterns if not any(score.matches(name, p) for name in names)] == []


def test_a_label_excuses_only_a_survivor_that_changed_no_status(monkeypatch):
    group = {"observable": False, "why": "Equivalent.", "mutants": ["labelled *"]}
    monkeypatch.setattr(score, "GROUPS", [group])
    ends = {"labelled 1": "survived", "labelled 2": "differed", "labelled 3": "hung"}
    ends |= {"other 1": "survived", "other 2": "convicted"}
    *_, last = score.summary({name: (end, "") for name, end in ends.items()})
    assert "1 convicted, 0 crashed, 1 hung, 2 missed, 1 unobservable" in last
    assert "50% fail the audit, and 25% by a conviction" in last


def test_each_mutant_forgets_one_thing(monkeypatch):
    names, module, seen = [], {}, {}
    exec(sites.rewrite(SOURCE, "m", "check", names), module)
    for number, name in [(None, "none"), *enumerate(names)]:
        monkeypatch.setattr(switch, "active", number)
        log = []
        seen[name] = module["check"](False, True, log), module["check"](True, False, []), log
    assert seen == {
        "none": (False, False, ["checked"]),
        "m check: without `log.append('checked')`": (False, False, []),
        "m check: always `fresh`": (True, False, ["checked"]),
        "m check: always `whole`": (False, True, ["checked"]),
    }
