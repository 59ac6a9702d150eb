"""What a runtime's CI relies on: the closing lines, known results and the adapter's own errors."""

import dataclasses
import json
import shlex

import pytest

from inorder_conformance import Declaration, Result
from inorder_conformance._adapters import bundled, controls, seeded
from tests.conformance.support import ADAPTER

TWO = ("--only", "stale-listing", "--only", "stale-mtime", "--examples", "0", "--form", "functions")


@pytest.fixture
def run(invoke, monkeypatch):
    """Audit any runtime in this process, under one target's name."""

    def audit(runtime, *args):
        monkeypatch.setattr(bundled, "create", lambda name: runtime())
        return invoke("by-value", *args)

    return audit


def test_the_last_line_is_the_verdict(run):
    assert run(controls.ByValue, *TWO).stdout.splitlines()[-1] == (
        "Verdict: PASS. by-value: no violation, 2 passed."
    )
    assert run(seeded.StaleMtime, *TWO).stdout.splitlines()[-1] == (
        "Verdict: FAIL. by-value: 1 violation (stale-mtime), 1 passed."
    )


def test_each_reason_is_given_once_with_what_to_do(run):
    reason, advice, verdict = run(controls.Serial, *TWO).stdout.splitlines()[-3:]
    assert "no drafted call was seen to run early): stale-mtime, stale-listing" in reason
    assert advice.startswith("  What to do: Have `draft` start")
    assert verdict.startswith("Verdict: NOTHING TESTED.")


@pytest.mark.parametrize("saving", [False, True])
def test_the_printed_command_replays_the_failure(invoke, tmp_path, saving):
    save = ("--save", tmp_path / "it's here") if saving else ()
    done = invoke("--cmd", f"{ADAPTER} seeded:stale-mtime", *TWO, *save)
    assert "Verdict: FAIL. seeded stale-mtime: 1 violation" in done.stdout
    words = shlex.split(done.stdout.splitlines()[-2].removeprefix("To replay stale-mtime: "))
    assert (words[:2], "--replay" in words) == (["inorder", "conform"], saving)
    assert invoke(*words[2:]).exit_code == 1


@pytest.mark.parametrize(
    ("then", "now", "problem"),
    [
        (seeded.StaleMtime, seeded.StaleMtime, None),
        (controls.ByValue, seeded.StaleMtime, "new violation: stale-mtime"),
        (seeded.StaleMtime, seeded.StaleListing, "new violation: stale-listing"),
        (controls.ByValue, controls.Serial, "no longer tested: stale-mtime was a pass"),
        (seeded.StaleMtime, controls.ByValue, "stale entry: stale-mtime is listed as violation"),
        (controls.Serial, controls.ByValue, "stale entry: stale-mtime is listed as inconclusive"),
    ],
)
def test_a_run_is_held_to_its_known_results(run, tmp_path, then, now, problem):
    known = tmp_path / "known.json"
    assert run(then, *TWO, "--write-expect", known).exit_code == 0
    done = run(now, *TWO, "--expect", known)
    assert done.exit_code == bool(problem)
    assert (problem or "Verdict: PASS, as expected") in done.stdout


def expectations(results, target="by-value", version=1):
    return json.dumps(
        {"format": "inorder-expect", "version": version, "targets": {target: results}}
    )


def test_a_part_of_the_audit_leaves_the_other_entries_alone(run, tmp_path):
    known = tmp_path / "known.json"
    known.write_text(expectations({"lost-write": "violation"}) + "\r\n", encoding="utf-8-sig")
    assert run(controls.ByValue, *TWO, "--expect", known).exit_code == 0
    run(controls.ByValue, *TWO, "--write-expect", known)
    assert len(json.loads(known.read_text())["targets"]["by-value"]) == 3


def test_an_entry_for_no_anomaly_is_stale(run, tmp_path, monkeypatch):
    monkeypatch.setattr("inorder_conformance._audit.NAMES", ("stale-mtime",))
    (tmp_path / "known").write_text(expectations({"gone": "violation"}))
    done = run(controls.ByValue, *TWO[4:], "--expect", tmp_path / "known")
    assert (done.exit_code, "stale entry: gone is listed" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("# notes", "is not a file of known results"),
        ("[" * 100_000, "nested too deeply"),
        (expectations({}, version=2), "version 2, and this release reads 1"),
        (expectations({"stale-mtime": "fine"}), "stale-mtime is 'fine', which is none of"),
        (expectations([]), "must map each target"),
    ],
    ids=["text", "deep", "version", "result", "shape"],
)
@pytest.mark.parametrize("flag", ["--expect", "--write-expect"])
def test_another_file_is_refused_and_kept(run, tmp_path, flag, text, problem):
    (tmp_path / "known").write_text(text)
    done = run(controls.ByValue, flag, tmp_path / "known")
    assert (done.exit_code, problem in done.stderr) == (2, True)
    assert (tmp_path / "known").read_text() == text


def test_results_of_another_target_vouch_for_nothing(run, tmp_path):
    (tmp_path / "known").write_text(expectations({}, target="other"))
    done = run(controls.ByValue, "--expect", tmp_path / "known")
    assert (done.exit_code, "has no results for by-value" in done.stderr) == (2, True)


def mistaken(alter):
    class Mistaken(controls.Serial):
        declaration = Declaration("mistaken", capabilities=["commands", "diagnostics"])

        def turn(self, calls):
            altered = [alter(result) for result in super().turn(calls)]
            return altered if isinstance(altered[0], Result) else altered[0]

    return Mistaken


class Elsewhere(controls.Serial):
    def execute(self, call, access):
        return super().execute(call, access, self.session.state)


def changing(**fields):
    return mistaken(lambda r: dataclasses.replace(r, **{k: f(r) for k, f in fields.items()}))


@pytest.mark.parametrize(
    ("runtime", "problem"),
    [
        (changing(exit_code=lambda r: None), "declares diagnostics, and gave no exit_code"),
        (changing(exit_code=lambda r: r.exit_code or None), "no exit_code for a command that"),
        (changing(stderr=lambda r: None), "gave no stderr"),
        (changing(status=lambda r: "ok"), "the status ok with the exit code 3"),
        (changing(value=lambda r: None), "with no value"),
        (changing(value=lambda r: [r.value]), "Give the text itself"),
        (changing(value=lambda r: repr(r.value.encode())), "with nothing around it"),
        (changing(value=lambda r: r.value + r.stderr), "standard output"),
        (mistaken(lambda r: [r, r]), "gave 2 results for one call"),
        (Elsewhere, "Run tools in the story's workspace"),
    ],
)
def test_an_adapters_mistake_is_no_accusation(run, runtime, problem):
    done = run(runtime, "--only", "lossy-result", "--only", "stale-mtime", "--form", "commands")
    assert (done.exit_code, problem in done.stderr) == (2, True)
    assert "VIOLATION" not in done.stdout
