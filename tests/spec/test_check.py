"""The checker fails whenever a model is not as the manifest says, or shows too little."""

import re

import pytest
from attrs import evolve
from typer.testing import CliRunner

from inorder._tlc import Result, Verdict, find_spec, run
from inorder_core._machine.commands import Cause, Caveat, Outcome
from inorder_core._machine.state import Chooser
from spec import judge, story
from spec.check import app
from spec.manifest import DEADLOCK, PATH, Kind, ManifestError, load

MANIFEST = load()
MODELS = {model.name: model for model in MANIFEST.models}

# A manifest of version 1, kept as it was first written.
SMALL = """version = 1
least_states = 10
promises = ["NoFalseAccept"]
action_properties = []
temporal_properties = []
decisions = ["answer committed"]

[defaults]
Tools = ["think"]
Modes = []
Shared = []
ByValue = []
Swappable = []
Features = []
MaxCalls = 1
MaxCandidates = 0
MaxOutside = 0
MaxCrashes = 0

[models.small]
kind = "holds"
about = "One call runs for real."
states = 6
"""


def check(tmp_path, *arguments, text=SMALL):
    path = tmp_path / "models.toml"
    if not path.exists():
        path.write_text(text)
    return CliRunner().invoke(app, ["--manifest", str(path), *arguments])


def faults(model, result):
    return "; ".join(judge.faults(MANIFEST, model, result))


def test_a_wrong_state_count_fails_until_it_is_recorded(tmp_path):
    wrong = check(tmp_path, "small", text=SMALL.replace("states = 6", "states = 7"))
    assert wrong.exit_code == 1
    assert "FAILED: small: it has 6 states, but 7 are recorded" in wrong.output
    assert check(tmp_path, "small", "--record").exit_code == 0
    assert (tmp_path / "models.toml").read_text() == SMALL


def test_a_model_that_shows_too_little_fails(tmp_path):
    text = SMALL.replace('committed"]', 'committed", "squash record"]') + "coverage = true\n"
    done = check(tmp_path, text=text)
    assert done.exit_code == 1
    idle = re.search(r"FAILED: small: it never takes (.*)\.", done.output)[1].split(", ")
    assert {"Propose", "Land", "Crash", "ObeySquash"} <= set(idle)
    assert not {"Issue", "Begin", "ObeyRun", "RealEnd", "ObeyAnswer"} & set(idle)
    assert "have 6 states, not 10" in done.output
    assert "the decision `squash record`" in done.output
    assert "the decision `answer committed`" not in done.output
    assert "no model shows that NoFalseAccept can fail" in done.output


def test_a_variant_that_passes_fails_and_is_not_recorded(tmp_path):
    text = SMALL.replace('"holds"', '"broken"').replace("states = 6", "steps = 3")
    text += 'violates = "NoFalseAccept"\noverrides = { RecordCheck = "AnyRecord" }\n'
    done = check(tmp_path, "small", "--record", text=text)
    assert done.exit_code == 1
    assert "it passes, but should violate NoFalseAccept" in done.output
    assert (tmp_path / "models.toml").read_text() == text


def test_a_variant_is_refuted_in_readable_steps_and_on_its_own_property_alone():
    model = MODELS["root-hash"]
    result = judge.explore(MANIFEST, model)
    assert story.tell(result) == [
        "Candidate 1 is drafted: tally.",
        "Candidate 1 reads counter = 0.",
        "Candidate 1 finishes.",
        "An outsider sets counter = 1.",
        "The agent issues call 1: tally.",
        "Call 1 reaches the head.",
        "Validation of candidate 1 starts.",
        "Validation looks at counter, which is 1.",
        "Call 1 is answered: committed, having seen <<0>>, reusing candidate 1.",
    ]
    assert faults(model, result) == ""
    assert faults(evolve(model, violates="Snapshot"), result) == (
        "it violates NoFalseAccept, but should violate Snapshot"
    )
    assert faults(MODELS["barriers"], result) == "it violates NoFalseAccept, but should pass"
    assert "but 2 are recorded" in faults(evolve(model, steps=2), result)


def test_coverage_that_was_not_reported_is_no_pass():
    model = MODELS["coverage"]
    silent = Result(Verdict.PASSED, "", model.states, "")
    assert faults(model, silent) == "TLC reported no coverage"
    gaps = judge.gaps(MANIFEST, [(MODELS["chains"], silent)])
    assert "no model that holds measures the coverage of actions" in gaps


def test_features_must_be_in_play_together_and_not_just_switched_on(tmp_path):
    """With one candidate, a chain is switched on and never made."""
    text = SMALL.replace("[defaults]", 'features = ["draft", "hold", "chain"]\n[defaults]')
    text += 'Features = ["draft", "hold", "chain"]\nMaxCandidates = 1\n'
    done = check(tmp_path, "--record", text=text)
    assert done.exit_code == 1
    assert re.findall(r"FAILED: `(\w+)` and `(\w+)` meet in no model", done.output) == [
        ("draft", "chain"),
        ("hold", "chain"),
    ]
    assert "1 of 3 pairs meet" in done.output
    assert "[1/1] small" in done.output


def test_every_optional_feature_and_mode_must_meet_every_other():
    text = (find_spec() / "Protocol.tla").read_text()
    optional = re.findall(r'"(\w+)"', re.search(r"^AllFeatures ==.*?}", text, re.M | re.S)[0])
    assert {*optional, *Chooser} - set(MANIFEST.features) == {Chooser.AGENT}


def test_the_committed_configuration_checks_every_promise_and_its_hint_gives_a_counterexample():
    config = (find_spec() / "MCProtocol.cfg").read_text()
    assert {"TypeOK", *MODELS["chains"].checks} <= set(config.split())
    result = run("MCProtocol", config.replace("\\* DependencyCheck", "DependencyCheck"), brief=True)
    assert result.violated == "NoLostWrite"


def test_an_unknown_model_is_an_error(tmp_path):
    done = check(tmp_path, "smal")
    assert done.exit_code == 2
    assert "There is no model smal. Try one of: small." in done.output


def test_an_unusable_jar_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("TLA2TOOLS_JAR", str(tmp_path / "absent.jar"))
    done = check(tmp_path, "--record")
    assert done.exit_code == 2
    assert "absent.jar, which cannot be used" in done.output
    assert (tmp_path / "models.toml").read_text() == SMALL


def test_export_writes_a_new_folder_only(tmp_path):
    folder = tmp_path / "out"
    assert check(tmp_path, "--export", str(folder)).exit_code == 0
    assert (folder / "MCProtocol.tla").exists()
    assert 'Tools = {"think"}' in (folder / "small.cfg").read_text()
    (folder / "small.cfg").write_text("mine")
    assert check(tmp_path, "--export", str(folder)).exit_code == 2
    assert (folder / "small.cfg").read_text() == "mine"


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("version = 1", "version = 2", "its version is 2"),
        ("states = 6", "states = 6\nMaxCals = 2", "unknown key MaxCals"),
        ("states = 6", 'states = 6\nTools = "look"', "Tools of the model small is not of type"),
        ("states = 6", 'states = 6\nlike = "big"', "'big' is missing"),
        ("states = 6", 'states = 6\nlike = "small"', "itself like another"),
        ('"holds"', '"broken"', "needs `violates`"),
        ('"holds"', '"fine"', "'fine' is not a valid Kind"),
        ("[defaults]", "[defaults", "line 8"),
    ],
)
def test_a_bad_manifest_is_refused(tmp_path, old, new, fault):
    path = tmp_path / "models.toml"
    path.write_text(SMALL.replace(old, new))
    with pytest.raises(ManifestError, match=fault):
        load(path)


def test_a_manifest_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "models.toml"
    path.write_text(PATH.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load(path) == MANIFEST


@pytest.mark.parametrize("name", [m.name for m in MANIFEST.models if m.kind is Kind.BROKEN])
def test_only_the_fault_can_refute_a_variant(name):
    """Without its fault, a variant explores part of a model that holds."""
    model = MODELS[name]
    base = MODELS[model.like]
    assert base.kind is Kind.HOLDS
    assert not base.deep
    assert model.violates in (*base.checks, DEADLOCK)
    for key, value in model.constants.items():
        bound = base.constants[key]
        assert value <= bound if isinstance(value, int) else set(value) <= set(bound), key


def test_every_decision_of_the_core_must_be_reached():
    kinds = {"squash": Cause, "answer": Outcome, "caveat": Caveat}
    assert set(MANIFEST.decisions) == {f"{kind} {d}" for kind in kinds for d in kinds[kind]}


def test_every_property_holds_in_some_model():
    text = (find_spec() / "Properties.tla").read_text()
    defined = re.findall(r"^(\w+) ==", text, re.M)
    # A property is a definition that no other uses.
    code = re.sub(r"\(\*.*\*\)|\\\*.*", "", text)
    properties = {name for name in defined if len(re.findall(rf"\b{name}\b", code)) == 1}
    held = {p for m in MANIFEST.models if m.kind is Kind.HOLDS and not m.deep for p in m.checks}
    assert properties - {"FairSpec", "HangingSpec"} | {"TypeOK"} == held


def test_the_manual_gives_the_recorded_totals_and_every_property():
    docs = PATH.parent.parent / "docs"
    manual = (docs / "reference/model-checking.md").read_text()
    figures = (docs / "explanation/figures.md").read_text()
    quick = [model for model in MANIFEST.models if not model.deep]
    holding = [model for model in quick if model.kind is Kind.HOLDS]
    states = sum(model.states for model in holding)
    assert f"{len(holding)} models hold, in {states:,} distinct states" in figures
    assert f"{len(quick) - len(holding)} give their counterexample" in figures
    assert [name for model in holding for name in model.checks if f"`{name}`" not in manual] == []
