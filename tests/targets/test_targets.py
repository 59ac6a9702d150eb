import ast
import subprocess
import sys
from pathlib import Path

import pytest

import inorder_conformance
from inorder_conformance._audit import NAMES, Options, audit
from inorder_conformance._registry import lookup
from inorder_conformance._results import Verdict
from inorder_conformance._target import Target
from inorder_conformance._targets import TARGETS, launch
from inorder_conformance._targets.boot import keep_to_loopback
from inorder_conformance._targets.environment import Environment
from tests.targets.support import THIRD_PARTY, committed

ADAPTERS = "inorder_conformance._adapters.third_party"
RACES = ("read-before-write", "lost-update", "reordered-effects")


def audited(target, *only):
    result = audit(target, Options(only=only, examples=0, timeout=240))
    assert result.error is None
    return result


def assert_races(result):
    assert result.findings
    for finding in result.findings:
        assert (finding.verdict, finding.counterexample.calls) == (Verdict.DISCLAIMED, 2)


def assert_ordered(result):
    assert not result.disclaims
    assert not result.having(Verdict.VIOLATION, Verdict.DISCLAIMED)
    assert result.counts.decisions >= 2


def test_langgraphs_race_is_found_in_its_own_environment_and_shrunk_to_two_calls():
    result = audited(lookup("langgraph-node"), *RACES)
    assert result.runtime == "langgraph 1.3.6"
    assert_races(result)


def test_langgraphs_setting_orders_calls_except_under_ainvoke():
    assert_ordered(audited(lookup("langgraph-ordered"), RACES[0], "replayed-refusal"))
    assert_races(audited(lookup("langgraph-ainvoke"), RACES[0]))


@pytest.mark.parametrize("adapter", ["pydantic_ai:PydanticAi", "openai_agents:OpenAiAgents"])
@pytest.mark.parametrize(("setting", "check"), [("", assert_races), ("Ordered", assert_ordered)])
def test_the_frameworks_that_this_project_installs(adapter, setting, check):
    here = launch(sys.executable, f"{ADAPTERS}.{adapter}{setting}")
    check(audited(Target("here", "", lambda _: here), RACES[0]))


@pytest.mark.parametrize("name", ["langgraph", "pydantic-ai", "openai-agents"])
def test_an_integration_holds_a_turn_through_an_approval_a_cancel_and_a_fork(name):
    anomalies = ("effect-during-approval", "effect-after-cancel", "fork-keeps-decision")
    result = audited(lookup(f"{name}-inorder"), *anomalies)
    assert [finding.verdict for finding in result.findings] == [Verdict.PASS] * 3


def test_langgraph_resumes_from_its_checkpointer_after_a_kill():
    [finding] = audited(lookup("langgraph-inorder"), "finished-call-repeated").findings
    assert finding.verdict is Verdict.PASS


@pytest.mark.parametrize("target", THIRD_PARTY, ids=lambda target: target.name)
def test_each_target_has_a_report_in_which_no_control_or_integration_is_accused(target):
    report = committed(target)
    assert (report.target, report.error) == (target.name, None)
    assert report.having(Verdict.PASS)
    if target.name.endswith(("-ordered", "-inorder")):
        assert not report.having(Verdict.VIOLATION)


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
def test_each_target_names_real_pins_a_real_adapter_and_real_anomalies(target, monkeypatch):
    monkeypatch.setattr(Environment, "python", lambda self, _: self.pins)
    started = target.prepare(print)
    assert started.scratch_home
    assert Path(started.argv[0]).is_file()
    module, name = started.argv[-1].split(":")
    source = Path(inorder_conformance.__file__).parents[1] / f"{module.replace('.', '/')}.py"
    assert name in [getattr(node, "name", None) for node in ast.parse(source.read_text()).body]
    assert target.expected | target.tolerated <= set(NAMES)


def test_the_users_keys_and_tracing_settings_do_not_reach_a_target(tmp_path):
    users = {"HOME": str(tmp_path), "OPENAI_API_KEY": "mine", "LANGSMITH_TRACING": "true"}
    # The "adapter" is a function that prints its environment and exits.
    argv = launch(sys.executable, "tests.targets.support:show_environment").argv
    root = str(Path(__file__).parents[2])
    boot = f"import runpy, sys; sys.path.append({root!r}); sys.argv[:] = {argv[2:]!r}\n"
    boot += "runpy.run_path(sys.argv[0], run_name='__main__')"
    shown = subprocess.check_output([*argv[:2], "-c", boot], env=users, text=True)
    seen = ast.literal_eval(shown)
    assert "OPENAI_API_KEY" not in seen
    assert (seen["LANGSMITH_TRACING"], seen["HOME"]) == ("false", str(tmp_path))


# The hook is called as a plain function: no socket is opened, and no name is looked up.
@pytest.mark.parametrize(
    ("event", "args"),
    [
        ("socket.connect", (None, ("192.0.2.1", 443))),
        ("socket.sendto", (None, ("2001:db8::1", 53, 0, 0))),
        ("socket.getaddrinfo", (b"telemetry.invalid", 443, 0, 0, 0)),
        ("socket.gethostbyname", ("localhost.invalid",)),
    ],
)
def test_other_hosts_are_refused(event, args):
    with pytest.raises(PermissionError, match="only loopback"):
        keep_to_loopback(event, args)
    for host in ("127.0.0.1", "::1", "localhost"):
        keep_to_loopback(event, (None, (host, 1)) if args[0] is None else (host,))
