"""The mutants of `make audit-mutants` are there to be made, and differ only when switched on."""

from pathlib import Path

import inorder
import inorder_core
from tests.conformance.mutants import sites, switch

SOURCE = """'A module.'
def check(fresh, whole, log) -> bool:
    log.append("checked")
    return fresh and whole
"""


def test_every_function_to_mutate_exists():
    roots = {
        package.__name__: Path(package.__path__[0]).parent for package in (inorder, inorder_core)
    }
    for module, functions in sites.SCOPE.items():
        names, source = [], (roots[module.partition("/")[0]] / module).read_text()
        compile(sites.rewrite(source, module, functions, names), module, "exec")
        assert len(set(names)) == len(names) > 0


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
