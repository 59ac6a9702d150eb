"""The mutation harness. `make mutate` runs the campaign itself."""

import attrs
import pytest

from inorder_core._machine import state
from proofs.failure import Failure
from proofs.mutation.__main__ import EQUIVALENT, excused, faults
from proofs.mutation.hunt import Hunter
from proofs.mutation.mutants import generate
from tests.machine.transcript import all_hold


def test_a_mutant_is_killed_by_a_test_that_sees_it_and_leaves_no_trace():
    mutants = list(generate(state))
    (wrong,) = (m for m in mutants if m.name.startswith("entry:") and ".id != call" in m.name)
    assert Hunter([], all_hold).kills(wrong)
    assert not Hunter([], lambda: True).kills(wrong)
    Hunter([], all_hold).control(mutants)
    with pytest.raises(Failure, match="the unchanged entry counts as killed"):
        Hunter([], all_hold).control([attrs.evolve(wrong, original=wrong.source)])
    assert all_hold()


def test_the_list_of_equivalent_mutants_must_be_exact_and_reasoned():
    assert excused(EQUIVALENT.read_text())
    assert faults(["known", "new"], {"known", "old"}) == [
        "survived, with no reason given: new",
        "listed as equivalent, but killed or gone: old",
    ]
    with pytest.raises(Failure, match="needs a reason"):
        excused('[[equivalent]]\nbecause = " "\nmutants = ["any"]')
