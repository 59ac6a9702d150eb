"""The tie must fail when it should. `make prove` runs it on every broken executor."""

from unittest import mock

import attrs
import pytest

from proofs import jobs
from proofs.failure import Failure
from proofs.induction.admission import admit
from proofs.link.alphabets import ALPHABETS
from proofs.tie import breaking, following
from proofs.tie.playing import play


def test_the_theorems_hold_of_the_runs_as_evaluated():
    follower = following.Follower()
    assert [fault for n in range(10) for fault in follower.faults(play(n), theorems=True)] == []


def test_the_encoding_does_not_admit_a_core_that_withdraws_after_a_write():
    fault, alphabet = breaking.FAULTS[0], next(a for a in ALPHABETS if a.name == "failures")
    with (
        mock.patch.object(fault.holder, fault.name, fault.replacement),
        pytest.raises(Failure, match="withdrawn only if nothing has landed"),
    ):
        admit(list(jobs._explored(alphabet)))


def test_too_few_runs_are_not_enough():
    with pytest.raises(Failure, match="never reach"):
        following.check(runs=1)


def test_a_fault_that_changes_nothing_is_not_counted_as_noticed():
    fault = breaking.FAULTS[0]
    harmless = attrs.evolve(fault, replacement=getattr(fault.holder, fault.name))
    with pytest.raises(Failure, match="the tie passes"):
        breaking.must_notice(harmless, most_runs=5)
