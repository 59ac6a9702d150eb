"""``inorder conform``, as a user runs it."""

import json
import os
import signal
import subprocess
import sys
import time

import attrs
import pytest

from inorder_conformance import _matrix, _program, _registry
from inorder_conformance._audit import NAMES, Options, audit
from inorder_conformance._results import Counterexample, Moment
from tests.conformance.support import ADAPTER, audited, conform, verdicts


def test_a_pass_prints_the_matrix_and_leaves_only_the_report(tmp_path):
    done = conform("reference", "--only", "stale-content", "--json", "out.json", cwd=tmp_path)
    assert done.returncode == 0
    assert ["stale-content", "pass"] in [line.split() for line in done.stdout.splitlines()]
    assert os.listdir(tmp_path) == ["out.json"]
    report = json.loads((tmp_path / "out.json").read_text())
    assert report["version"] == 1
    assert report["audits"][0]["counts"]["reuses"] > 0


def test_a_violation_is_shown_saved_and_replayed(invoke, tmp_path):
    done = invoke("--cmd", f"{ADAPTER} root-hash", "--only", "counter-skew", "--save", tmp_path)
    assert done.exit_code == 1
    assert "expected '2'" in done.stdout
    saved = tmp_path / "adapter-counter-skew.json"
    assert invoke("--replay", saved, "root-hash").exit_code == 1
    cured = invoke("--replay", saved, "reference")
    assert (cured.exit_code, "passes, but nothing ran early" in cured.stdout) == (0, True)
    assert "give its --cmd again" in invoke("--replay", saved).stderr


def test_a_pass_with_no_reuse_says_so(invoke):
    done = invoke("by-value", "--only", "effect-repeated-after-approval", "--examples", "0")
    assert done.exit_code == 0
    assert "by-value: no result was seen to be reused" in done.stderr


def test_a_fault_in_the_judge_does_not_accuse_the_runtime(invoke, monkeypatch):
    monkeypatch.setattr(_program, "audit", lambda *args: 1 / 0)
    done = invoke("serial")
    assert done.exit_code == 2
    assert "ZeroDivisionError" in done.stderr


def test_nothing_tested_is_not_a_pass(invoke):
    done = invoke("serial", "reference", "--only", "stale-content")
    assert done.exit_code == 3
    assert "serial: nothing was tested" in done.stderr


@pytest.mark.parametrize(
    ("args", "problem"),
    [
        (["refrence"], "no target is named 'refrence'. Known targets: reference"),
        (["seeded:nothing"], "no target is named"),
        (["reference", "--only", "nothing"], "no anomaly is named 'nothing'"),
        (["reference", "--shard", "3"], "--shard must be I/N"),
        (["reference", "--shard", "0/2"], "from 1 to N"),
        (["reference", "--jobs", "0"], "--jobs must be more than 0"),
        (["reference", "--timeout", "nan"], "--timeout must be more than 0"),
        (["reference", "--decisions", "-1"], "cannot be negative"),
        (["reference", "--decisions", "9", "--only", "lost-write"], "not both"),
        (["reference", "--form", "commands"], "does not declare commands"),
        (["reference", "--json", "missing/out.json"], "cannot write missing/out.json"),
        (["--cmd", ""], "--cmd is empty"),
        (["--cmd", "'"], "cannot be split"),
        (["--cmd", "true"], "(hello) the adapter exited with status 0"),
        (["--cmd", "true", "--timeout", "1e12"], "(hello) the adapter exited with status 0"),
        (["--replay", "missing.json"], "cannot read missing.json"),
    ],
)
def test_a_mistake_gets_its_cause(invoke, args, problem):
    done = invoke(*args)
    assert done.exit_code == 2
    assert problem in done.stderr


def test_with_no_target_only_a_surprise_fails(invoke, monkeypatch):
    monkeypatch.setattr(_registry, "DEFAULT", ("reference", "root-hash"))
    only = ("--only", "stale-content", "--only", "counter-skew")
    assert invoke(*only).exit_code == 0
    cured = attrs.evolve(
        _registry.lookup("root-hash"), prepare=_registry.lookup("by-value").prepare
    )
    monkeypatch.setitem(_registry.KNOWN, "root-hash", cured)
    done = invoke(*only)
    assert done.exit_code == 1
    assert "root-hash: counter-skew was expected, and not found" in done.stderr


def test_shards_divide_the_catalogue():
    only = NAMES[:5]
    shards = [verdicts(audited("reference", only=only, examples=0, shard=(i, 2))) for i in (1, 2)]
    assert sorted([*shards[0], *shards[1]]) == sorted(only)
    assert all(shards)


def test_jobs_and_shards_play_the_same_campaign():
    options = {"form": "functions", "decisions": 1100}
    whole = audited("serial", jobs=2, **options).counts
    first, second = (audited("serial", shard=(i, 2), **options).counts for i in (1, 2))
    assert whole == first + second
    assert second.decisions >= 100


@pytest.mark.parametrize("spread", [False, True])
def test_a_target_chooses_the_jobs_only_where_the_user_did_not(spread):
    target, said = attrs.evolve(_registry.lookup("serial"), jobs=2), []
    options = Options(spread=spread, form="functions", examples=0, shard=(1, 50))
    found = verdicts(audit(target, options, said.append))
    assert list(found) == list(NAMES[::50])
    assert (said == ["in 2 processes"]) == spread


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_sigterm_leaves_no_folder_behind(tmp_path, jobs):
    command = [sys.executable, "-m", "inorder", "conform", "serial", "--decisions", "100000000"]
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([*command, "--jobs", jobs], env=env) as process:
        while len({path.parent for path in tmp_path.glob("*/probe")}) < int(jobs):
            assert process.poll() is None
            time.sleep(0.05)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert list(tmp_path.iterdir()) == []


def test_a_runtimes_text_cannot_drive_the_terminal():
    moment = Moment("agent", "is answered", "fine", "\x1b[2J\x07[bold]\ud800", True)
    shown = _matrix.describe(Counterexample("", (moment,), {}, 1))
    assert r"\x1b[2J\x07[bold]\ud800" in shown
