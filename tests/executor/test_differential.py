import pytest

from inorder._sandbox import Promotion, Sandbox, Validation
from tests.executor.differential import Turn, Twins, campaign, edit


def test_generated_sequences_agree_with_plain_bash(tmp_path, log):
    counts = campaign(tmp_path, 100, 0, log=log)
    assert counts["reused"] > counts["calls"] / 5
    assert counts["dependency check"] > 0
    assert counts["reused with another filter"] > 0


def trusting(box, run):
    return Validation(tuple(read.version for read in run.record.reads))


def forgetful(box, run):
    return Promotion(dict.fromkeys(run.record.writes, "lost"))


@pytest.mark.parametrize(
    ("method", "fault", "command"),
    [("validate", trusting, "cat a"), ("promote", forgetful, "echo 3 > b")],
)
def test_the_comparison_catches_a_broken_executor(tmp_path, monkeypatch, method, fault, command):
    sequence = [Turn([command], "chain", "", True, (edit, "a"), False)]
    twins = Twins(tmp_path)
    with twins.shell:
        twins.check(sequence)
        monkeypatch.setattr(Sandbox, method, fault)
        with pytest.raises(AssertionError):
            twins.check(sequence)
