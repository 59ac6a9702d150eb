import pytest

from inorder_core import Ticket
from inorder_core._machine import checks
from tests.reference.programs import differences_from_serial, play

SEEDS = range(300)


def test_generated_runs_match_a_serial_run_and_reuse_results():
    reused = 0
    for seed in SEEDS:
        setting, history = play(seed)
        assert differences_from_serial(setting, history) == [], f"seed {seed}"
        reused += sum(item.result.reused for item in history if isinstance(item, Ticket))
    assert reused > len(SEEDS)


@pytest.mark.parametrize("check", ["dependency_check", "lease_check", "action_check"])
def test_the_comparison_notices_a_missing_check(monkeypatch, check):
    monkeypatch.setattr(checks, check, lambda *_: True)
    assert any(differences_from_serial(*play(seed)) for seed in SEEDS)


def test_the_same_moves_give_the_same_log(tmp_path):
    for name in "ab":
        play(7, tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
