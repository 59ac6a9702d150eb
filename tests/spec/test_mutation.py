"""Guards are found, a mutant is refuted only if it breaks something, and the list is kept true."""

import shutil
import tomllib

import pytest
from attrs import evolve

from inorder._tlc import TlcError
from spec.manifest import ManifestError, load
from spec.mutation.__main__ import HARMLESS, excused, faults
from spec.mutation.hunt import hunter, instrument
from spec.mutation.mutants import Schema

MANIFEST = load()
MODELS = {model.name: model for model in MANIFEST.models}

MODULE = r"""---- MODULE M ----
EXTENDS Integers
Guard(a) == /\ a \/ ~a
            /\ IF a THEN 1 < 2 ELSE a
Step == Guard(x) /\ x' = x
Outer == Step \/ Step
Spared == x /\ x
====
"""


def test_each_guard_gets_its_mutants_and_no_action_does():
    schema = Schema()
    schema.add(MODULE, spared=["Spared"])
    assert schema.names == [
        r"Guard: a \/ ~a  ->  TRUE",
        "Guard: a  ->  FALSE",
        "Guard: ~a  ->  FALSE",
        "Guard: IF a THEN 1 < 2 ELSE a  ->  TRUE",
        "Guard: a  ->  TRUE",
        "Guard: a  ->  FALSE (2)",
        "Guard: 1 < 2  ->  negated",
        "Step: Guard(x)  ->  TRUE",
    ]


def test_the_list_names_only_mutants_and_models_that_exist():
    text = HARMLESS.read_text()
    refuted_by = tomllib.loads(text)["refuted_by"]
    assert excused(text) | refuted_by.keys() <= set(instrument()[0])
    assert set(refuted_by.values()) <= MODELS.keys()


def test_a_survivor_needs_a_reason_and_a_reason_a_survivor():
    assert faults(["a", "b"], {"b", "c"}) == [
        "survived, with no reason given: a",
        "listed as harmless, but refuted or gone: c",
    ]
    with pytest.raises(ManifestError, match="needs a reason"):
        excused('[[harmless]]\nbecause = " "\nmutants = ["a"]')


@pytest.mark.skipif(not shutil.which("javac"), reason="the search needs a JDK")
def test_only_a_mutant_that_breaks_something_is_refuted():
    caught = {
        "Caveats: head.by_value  ->  FALSE": "Snapshot",
        'Authorised: chooser = "macro"  ->  TRUE': "deadlock",
        "Ready: s.buffer # <<>>  ->  TRUE": "an error in evaluation",
    }
    model = MODELS["recheck-one"]
    with hunter(MANIFEST) as hunt:
        assert hunt.refute(model, [*caught, "Choose: takeable = <<>>  ->  TRUE"]) == caught
        with pytest.raises(TlcError, match=f"has {model.states} states, not 1"):
            hunt.refute(evolve(model, states=1), [])
