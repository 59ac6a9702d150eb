"""The real agent, with its scripted model, in its own environment and in ours."""

import os
import shutil
import sys
import tempfile
import time

import pytest

os.environ["MSWEA_SILENT_STARTUP"] = "1"
os.environ["MSWEA_GLOBAL_CONFIG_DIR"] = (_config := tempfile.TemporaryDirectory()).name

from minisweagent.agents.default import DefaultAgent
from minisweagent.environments import get_environment
from minisweagent.models.test_models import DeterministicModel, make_output

OURS = "inorder.integrations.mini_swe_agent.Environment"
RUN = f"{sys.executable} check.py"
COMMANDS = [
    "echo out; echo err >&2; echo out again; exit 3",
    "nosuchprogram; echo -e 'a\\tb' {1,2} $0; [[ x ]]",
    "printf 'a\\r\\nb\\rc\\377'; echo \"$GREETING\" $PWD",
    "cat <<'EOF' > check.py\nsum(range(20_000_000))\nprint('it\\'s', 1)\nexit('bad')\nEOF",
    RUN,
    "sed -i 's/, 1)/, 22)/' check.py",
    RUN,
    "kill -TERM $$",
    "echo 'unclosed",
    "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; cat check.py",
]


def environment(kind, folder, **settings):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    config = {"environment_class": kind, "cwd": str(folder), "env": {"GREETING": "hi"}}
    return get_environment(config | settings)


def replay(env, think=lambda: None):
    model = DeterministicModel(outputs=[make_output("", [{"command": c}]) for c in COMMANDS])
    query = model.query
    model.query = lambda *args, **options: (think(), query(*args, **options))[1]
    agent = DefaultAgent(model, env, system_template="", instance_template="{{task}}", cost_limit=0)
    agent.run("task")
    for message in agent.messages:
        message.get("extra", {}).pop("timestamp", None)
    return agent.messages


def test_a_replay_gives_the_local_environments_messages(tmp_path):
    expected = replay(environment("local", tmp_path / "work"))
    ours, reused = environment(OURS, tmp_path / "work"), []
    ours._shell._executor._engine.observe(lambda note: reused.append(note.get("reused")))
    assert replay(ours, lambda: (time.sleep(0.4), ours._shell.settle())) == expected
    ours.cleanup()
    assert expected[-1]["extra"]["exit_status"] == "Submitted"
    assert any(reused)


@pytest.mark.parametrize(
    ("command", "options"),
    [("echo begun; sleep 600", {"timeout": 2}), ("true", {"cwd": "/no/such/folder"})],
)
def test_a_failure_is_reported_as_the_local_environment_reports_it(tmp_path, command, options):
    local, ours = (environment(kind, tmp_path / "work") for kind in ("local", OURS))
    expected = local.execute({"command": command}, **options)
    assert ours.execute({"command": command}, **options) == expected
    assert expected["returncode"] == -1
    ours.cleanup()


@pytest.mark.parametrize("inherited", [False, True])
def test_only_a_bash_within_the_command_sources_bash_env(tmp_path, monkeypatch, inherited):
    (startup := tmp_path / "it's rc").write_text("echo sourced\n")
    settings = {} if inherited else {"env": {"BASH_ENV": str(startup)}}
    if inherited:
        monkeypatch.setenv("BASH_ENV", str(startup))
    local, ours = (environment(kind, tmp_path / "work", **settings) for kind in ("local", OURS))
    action = {"command": "echo one; bash -c 'echo two'"}
    assert local.execute(action)["output"] == "one\nsourced\ntwo\n"
    assert ours.execute(action) == local.execute(action)
    ours.cleanup()
