"""Declared checks under an executor, and the history that outlasts one."""

import json

import pytest

import inorder
from inorder import Call, HistoryDrafter, Step
from inorder._drafting.checks import Checks
from inorder._drafting.lasting import history_path
from tests.executor.support import eventually, notes


def bash(command, **more):
    return Call("bash", {"command": command, **more})


def offered(drafts):
    return [[call.args["command"] for call in draft.calls] for draft in drafts]


def test_a_check_runs_again_after_a_change_by_anybody(tmp_path):
    (work := tmp_path / "work").mkdir()
    (work / "a").write_text("1")
    with inorder.Shell(work, checks=["cat a"], log=tmp_path / "log") as sh:
        sh.settle()
        (work / "a").write_text("2")
        eventually(
            lambda: any("changed" in n["reason"] for n in notes(tmp_path / "log", "candidate"))
        )
        sh.settle()
        assert (result := sh.run("cat a")).reused
        assert result.stdout == b"2"
        sh.run("echo 3 > a")
        sh.settle()
        assert (result := sh.run("cat a")).reused
        assert result.stdout == b"3\n"


@pytest.mark.parametrize(
    "options", [{"budget": inorder.Budget(wasted_cpu=0)}, {"never_early": ["cat *"]}]
)
def test_checks_keep_to_the_budget_and_the_rules(tmp_path, options):
    with inorder.Shell(tmp_path, checks=["cat a"], **options) as sh:
        sh.settle()
        assert not sh.run("cat a").reused


def test_checks_take_the_form_that_the_agent_gives_them():
    checks = Checks(["pytest -q", "mypy"], "/repo")
    assert ["pytest -q 2>&1 | cat"] in offered(checks.added_to([]))
    for _ in range(3):
        checks.heard(bash("cd /repo && pytest -q 2>&1 | tail -5"))
        checks.heard(bash("cd /elsewhere && mypy"))
        checks.heard(bash("pytest -q -x"))
    assert offered(checks.added_to([])) == [
        ["cd /repo && pytest -q 2>&1 | tail -5"],
        ["cd /repo && mypy 2>&1 | tail -5"],
    ]


def test_a_test_run_is_drafted_on_another_only_once_that_is_a_habit():
    drafter = HistoryDrafter()
    for expected in (["pytest"], ["pytest tests/a.py", "pytest"]):
        for command in ("pytest tests/a.py", "pytest", "sed -i s/a/b/ src/m.py"):
            drafter.observe(Step(bash(command), seconds=1))
        assert expected in offered(drafter.draft())


def remember(workspace):
    drafter = HistoryDrafter(workspace=workspace)
    drafter.observe(Step(bash("make test", cwd="sub"), "secret output", True, 2.0))
    drafter.observe(Step(bash("make deploy", env={"TOKEN": "secret"})))
    drafter.observe(Step(Call("write", {"path": "a.py", "content": "secret"})))
    return history_path(str(workspace))


def test_the_history_lasts_for_its_workspace_and_holds_no_secrets(tmp_path):
    path = remember(tmp_path)
    assert "secret" not in path.read_text()
    assert path.stat().st_mode & 0o077 == 0
    calls = [draft.calls for draft in HistoryDrafter(workspace=tmp_path).draft()]
    assert (bash("make test", cwd="sub"),) in calls
    assert HistoryDrafter(workspace=tmp_path / "other").draft() == []


def test_version_1_opens_whatever_lines_are_damaged(tmp_path):
    remember(tmp_path).write_bytes(
        b'\xef\xbb\xbf{"format": "inorder-history", "version": 1, "workspace": "/w"}\r\n[[\xff\r\n'
        b'{"command": "make", "failed": true, "seconds": 2.0}\r\n{"edited": "a.c"}\r\n{"comm'
    )
    assert offered(HistoryDrafter(workspace=tmp_path).draft()) == [["make"]]


def test_an_empty_history_is_begun_again(tmp_path):
    remember(tmp_path).write_text("")
    remember(tmp_path)
    assert ["make test"] in offered(HistoryDrafter(workspace=tmp_path).draft())


def test_a_later_version_is_left_alone(tmp_path, caplog):
    path, text = remember(tmp_path), json.dumps({"format": "inorder-history", "version": 2})
    path.write_text(text)
    remember(tmp_path)
    assert (path.read_text(), "it has version 2" in caplog.text) == (text, True)
