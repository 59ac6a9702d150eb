"""``inorder conform`` with an agent."""

import json
import shutil
import sys

import pytest

from inorder_conformance import _saved
from inorder_conformance._agents import control, profile
from inorder_conformance._agents.audit import audit
from inorder_conformance._audit import Options
from inorder_conformance._target import ConformError
from tests.conformance.support import conform

PYTHON = f"{sys.executable} -I -S"
ASK = """
import json, os, urllib.request
def ask(**more):
    body = json.dumps({"messages": messages, **more}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    return json.load(urllib.request.urlopen(url, body))["choices"][0]["message"]
def tool(name, field):
    schema = {"properties": {field: {"type": "string"}}}
    return [{"type": "function", "function": {"name": name, "parameters": schema}}]
messages = [{"role": "user", "content": "go"}]
print("last words", flush=True)
"""
ONE_TURN = """
(call,) = ask(tools=tool("bash", "command"))["tool_calls"]
os.system(json.loads(call["function"]["arguments"])["command"] + " >/dev/null")
"""
DENIES = """
while calls := (reply := ask(tools=tool("bash", "command"))).get("tool_calls"):
    messages += [reply, {"role": "tool", "tool_call_id": calls[0]["id"], "content": "Not allowed"}]
"""


def test_a_violation_is_reported_saved_and_replayed(tmp_path):
    shutil.copy(control.__file__, tmp_path / "mine.py")
    honest = f"{PYTHON} mine.py --api messages"
    faulty = f"{honest} --fault leaked-effect"
    reports = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html", "--save", "found"]
    run = conform("--agent", faulty, "--only", "leaked-effect", *reports, cwd=tmp_path)
    assert run.returncode == 1, run.stderr
    assert "leaked-effect, violation (3 of 3 plays)" in run.stdout
    for report in ("r.json", "r.xml", "r.html"):
        assert "the connection drops after its last whole call" in (tmp_path / report).read_text()

    replay = ["--replay", "found/agent-leaked-effect.json"]
    assert conform("--agent", faulty, *replay, cwd=tmp_path).returncode == 1
    assert conform("--agent", honest, *replay, cwd=tmp_path).returncode == 0
    assert "give its --agent" in conform(*replay, cwd=tmp_path).stderr
    assert "a story for an agent" in conform("reference", *replay, cwd=tmp_path).stderr


def test_a_story_is_kept_unasked_and_known_results_hold(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    words = ["agent-seeded:merged-calls", "--only", "merged-calls"]
    run = conform(*words, "--write-expect", "known.json", cwd=tmp_path)
    kept = tmp_path / "inorder/found/agent-seeded-merged-calls-merged-calls.json"
    assert f"--replay {kept}" in run.stdout
    assert conform("--replay", kept, "--expect", "known.json", cwd=tmp_path).returncode == 0


def test_a_users_profile_configures_maps_and_disclaims(tmp_path):
    shutil.copy(control.__file__, tmp_path / "mine.py")
    (tmp_path / "mine.toml").write_text(f"""
version = 1
name = "mine"
run = ["sh", "-c", 'OPENAI_BASE_URL=$(cat ~/.mine/url) exec {PYTHON} ${{here}}/mine.py $FAULT']
env = {{ OPENAI_BASE_URL = "", FAULT = "--fault merged-calls" }}
files = {{ ".mine/url" = "${{url}}" }}
tools.shell = {{ name = "bash", arguments = {{ command = "${{command}}" }} }}
disclaims = [{{ anomalies = ["merged-calls"], reason = "it merges", source = "its manual" }}]
""")
    run = conform("mine.toml", "--only", "merged-calls", cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert "merged-calls, disclaimed (3 of 3 plays; it merges: its manual)" in run.stdout


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("exit(3)", "exited with status 3 before it asked"),
        ("ask()", "its requests offered no tools"),
        ("ask(functions=[{'name': 'bash'}])", "the deprecated `functions`"),
        ("ask(tools=tool('weather', 'city'))", "none of its tools (weather) is recognised"),
        (ONE_TURN, "it ran a command, and then the agent exited"),
        (DENIES, "gave 'Not allowed'. Let it run commands"),
    ],
)
def test_an_agent_that_cannot_be_audited_is_an_error(script, complaint):
    result = audit(profile.for_command([sys.executable, "-c", ASK + script]), Options())
    assert result.exit_code == 2
    assert complaint in result.error
    assert result.error.endswith("last words")


def test_a_silent_or_missing_agent_is_an_error():
    silent = audit(profile.for_command("sleep 300"), Options(timeout=0.2))
    assert "no request came from it in 0.2 s" in silent.error
    assert (
        "cannot start no-such-agent" in audit(profile.for_command("no-such-agent"), Options()).error
    )


def turn(*calls, **more):
    return {"calls": [{"do": "add", "path": "notes", "word": "fern"} | c for c in calls], **more}


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ([turn({"word": "a; rm x"})], "'a; rm x' is not one of"),
        ([turn({"path": "../x"})], "'../x' is not one of"),
        ([turn({}, signal="SIGSTOP")], "'SIGSTOP' is not one of"),
        ([turn({}, breaks="length")], "needs a cut"),
        ([turn({}, {"do": "set"})], "only equal appends"),
        ([turn({"do": "set"}, breaks="drop")], "can only append"),
        ([{"path": "notes"}], "needs a turn"),
        ([7], "steps"),
    ],
)
def test_a_story_that_was_tampered_with_is_refused(tmp_path, steps, complaint):
    story = {"form": "agent", "scenes": [{"files": {}, "steps": steps}]}
    (tmp_path / "saved.json").write_text(_saved.dumps("pi", "lost-effect", story))
    with pytest.raises(ConformError, match=complaint):
        _saved.load(tmp_path / "saved.json")


def test_a_file_cannot_choose_a_profile(tmp_path):
    (tmp_path / "mine.toml").write_text(
        f'version = 1\nname = "m"\nrun = ["touch", "{tmp_path}/ran"]'
    )
    story = {"form": "agent", "scenes": [{"files": {}, "steps": [turn({})]}]}
    saved = json.loads(_saved.dumps("mine.toml", "lost-effect", story))
    (tmp_path / "saved.json").write_text(json.dumps(saved))
    assert conform("--replay", "saved.json", cwd=tmp_path).returncode == 2
    assert not (tmp_path / "ran").exists()
