import json

import pytest
from typer.testing import CliRunner

from inorder._cli import build_app
from tests.recordings import support
from tests.recordings.support import EDIT, TEST, as_document, as_lines, save


def estimate(*arguments):
    return CliRunner().invoke(build_app(), ["estimate", *map(str, arguments)])


def figures(tmp_path, run, write=lambda run: support.openai(run, stamps=True)):
    result = estimate(save(tmp_path, as_lines(write(run))), "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def saved(report, kind):
    return [speed[kind]["seconds_saved"] for speed in report["speeds"]]


def test_the_figures_of_a_run_small_enough_to_work_out(tmp_path):
    report = figures(tmp_path, support.RUN)
    assert (report["version"], report["verdict"]) == (1, "worth it")
    assert (report["model_seconds"], report["tool_seconds"]) == (13, 21)
    assert report["tool_share"] == pytest.approx(21 / 34, abs=1e-4)
    # Both test runs hide behind the thought before them: 2 s and 8 s.
    assert saved(report, "ceiling") == [10, 2, 0.5]
    # Only the repeat is foreseen, and tracing adds 1.5 s and validation 0.01 s to it.
    assert saved(report, "likely") == [6.49, 0.09, 0]
    assert report["speeds"][0]["ceiling"]["speed_up"] == pytest.approx(34 / 24, abs=1e-4)


def test_the_text_gives_share_ceiling_saving_and_verdict(tmp_path):
    text = estimate(save(tmp_path, as_lines(support.claude_code()))).stdout
    row = next(line for line in text.splitlines() if line.startswith("as recorded"))
    assert " ".join(row.split()[2:]) == "61.8% 1.42x, 10.0 s saved 1.24x, 6.5 s saved"
    assert "Worth it: expect about 1.24x" in text


def test_quick_tools_are_not_worth_it(tmp_path):
    run = [(command, 9, 0.1, 0, "") for command in (TEST, EDIT, TEST)]
    assert figures(tmp_path, run)["verdict"] == "not worth it"
    assert "Not worth it: even perfect prediction" in estimate(tmp_path / "log").stdout


def test_the_drafter_sees_only_the_past(tmp_path):
    report = figures(tmp_path, [(f"tool{n}", 5, 5, 0, "") for n in range(9)])
    assert (saved(report, "likely")[0], saved(report, "ceiling")[0]) == (0, 45)
    assert "Not worth it with the default drafter" in estimate(tmp_path / "log").stdout


@pytest.mark.parametrize("command", ["sleep 5", "curl localhost", "pip install x", EDIT])
def test_what_cannot_run_early_is_not_in_the_ceiling(tmp_path, command):
    assert saved(figures(tmp_path, [(command, 5, 5, 0, "")] * 3), "ceiling") == [0, 0, 0]


def test_a_draft_older_than_its_lease_saves_nothing(tmp_path):
    report = figures(tmp_path, [*support.RUN[:2], (TEST, 200, 10, 0, "")])
    assert saved(report, "likely")[:2] == [0, 9.99]


def test_claude_codes_check_of_a_new_command_is_not_tool_time(tmp_path):
    run = [
        (TEST, 2, 9, 2, ""),
        (EDIT, 3, 0, 0, ""),
        (TEST, 2, 1, 0, ""),
        ("make docs", 2, 10, 0, ""),
    ]
    report = figures(tmp_path, run, support.claude_code)
    assert (report["tool_seconds"], report["model_seconds"]) == (1 + 1 + 2, 9 + 8 + 8)


@pytest.mark.parametrize(
    ("log", "lack"),
    [
        (support.tau(), "no timestamps"),
        (support.mini_swe_agent_1(), "whole steps"),
        (support.swe_agent(), "not the model's"),
    ],
)
def test_a_log_without_timings_says_so(tmp_path, log, lack):
    path = save(tmp_path, as_document(log))
    text, report = estimate(path).stdout, json.loads(estimate(path, "--json").stdout)
    assert "No timings" in text
    assert lack in text
    assert (report["tool_share"], report["speeds"], report["calls_predicted"]) == (None, [], 1)


def test_a_log_without_calls_says_so(tmp_path):
    assert "no tool calls" in estimate(save(tmp_path, as_lines(support.openai(run=[])))).stdout


def test_nothing_is_executed(tmp_path):
    witness = tmp_path / "ran"
    assert figures(tmp_path, [(f"touch {witness}", 1, 1, 0, "")] * 3)["calls"] == 3
    assert not witness.exists()


def test_a_bad_file_is_named_and_the_others_still_count(tmp_path):
    good, bad = (
        save(tmp_path, as_lines(support.claude_code())),
        save(tmp_path, "\n{oops}", "b\x1b[2J"),
    )
    result = estimate(bad, good, good, "--json")
    assert result.exit_code == 2
    assert "b\\x1b[2J:2: not valid JSON" in result.stderr
    assert json.loads(result.stdout)["runs"] == 1


def test_a_folder_is_searched_and_its_other_json_passed_over(tmp_path):
    save(tmp_path, '{"name": "a package"}', "package.json")
    assert "found no log" in estimate(tmp_path).stderr
    (tmp_path / "deep").mkdir()
    save(tmp_path / "deep", as_lines(support.claude_code()), "session.jsonl")
    result = estimate(tmp_path, "--json")
    assert (result.exit_code, json.loads(result.stdout)["runs"]) == (0, 1)


def test_a_call_with_no_result_is_left_out_and_said_to_be(tmp_path):
    text = estimate(save(tmp_path, as_lines(support.claude_code()[:-1]))).stdout
    assert "2 calls" in text
    assert "Left out: 1 call with no result" in text
