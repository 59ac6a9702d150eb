"""The example of a driver that uses public names alone."""

import ast
import multiprocessing
import os
import random
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import inorder_core
import inorder_core.driver
from examples import other_process
from inorder_core.driver import Action, Chooser, Controller, Phase
from inorder_core.driver import events as ev
from inorder_core.driver.log import read_log, replay


def move(view, source, target, amount):
    view[source] = (view[source] or 0) - amount
    view[target] = (view[target] or 0) + amount
    return view[source], os.getpid()


def fail(view):
    raise KeyError("no")


def test_candidates_run_in_another_process_and_give_a_serial_runs_results(tmp_path):
    dice, serial, reused = random.Random(0), dict.fromkeys("abcdef", 0), []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as workers:
        driver = other_process.Driver(workers, log=tmp_path / "log")
        for _ in range(60):
            source, target, outsider = *dice.sample("abcdef", 2), dice.choice("abcdef")
            driver.speculate(move, source, target, 5)
            serial[outsider] += 1
            driver.put(outsider, serial[outsider])
            (balance, process), early = driver.call(move, source, target, 5)
            serial[source] -= 5
            serial[target] += 5
            assert balance == serial[source]
            assert early == (process != os.getpid()) == (outsider not in (source, target))
            reused.append(early)
        driver.speculate(fail)
        with pytest.raises(KeyError):
            driver.call(fail)
        driver.core.close()
    assert {name: value for name, (value, _) in driver.cells.items()} == serial
    verdict = replay(read_log(tmp_path / "log"))
    assert (verdict.breach, verdict.reused) == (None, sum(reused))
    assert 0 < sum(reused) < 60


def test_the_example_uses_only_exported_names():
    tree = ast.parse(Path(other_process.__file__).read_text())
    exported = {module.__name__: module.__all__ for module in (inorder_core, inorder_core.driver)}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("inorder"):
            assert {name.name for name in node.names} <= set(exported[node.module])
        if isinstance(node, ast.Attribute) and not node.attr.startswith("__"):
            assert not node.attr.startswith("_")


def test_the_controller_answers_a_drivers_questions():
    core, action = Controller(), Action("a", frozenset({inorder_core.Effect.READ}))
    core.send(ev.Issue(core.next_call, action))
    core.send(ev.Issue(core.next_call, action))
    assert (core.head, core.unanswered, core.may_begin, len(core.entries(1))) == (1, 2, True, 1)
    assert not core.allows(ev.Begin(2, 0))
    with pytest.raises(inorder_core.IllegalEvent):
        core.rehearse([ev.Begin(1, 0), ev.Begin(2, 0)])
    with pytest.raises(RuntimeError, match="no call or candidate is live"):
        core.restart(frozenset({Chooser.MACRO}))
    core.send(ev.Begin(1, 0))
    assert (core.phase, core.is_running(1), core.is_running(2)) == (Phase.RUNNING, True, False)
