"""The set-ups, in a scratch home. `bench.agents` plays them under the agents themselves."""

import json
import subprocess
import tomllib

import pytest

from tests.executor.support import eventually

SETTINGS = {
    "pi": (".pi/agent/settings.json", '{"theme": "dark"}'),
    "opencode": (".config/opencode/opencode.json", '\ufeff{"permission": {"bash": "ask"}}\r\n'),
    "codex": (".codex/config.toml", '# Mine.\nsandbox_mode = "read-only"\n[features]\na = true'),
    "claude-code": (
        ".claude/settings.json",
        '{"permissions": {"deny": ["Bash(rm *)"]}, "hooks": {"SessionStart": [{"hooks": []}]}}',
    ),
}


def put(project, agent, text=None):
    name, usual = SETTINGS[agent]
    (path := project.home / name).parent.mkdir(parents=True)
    path.write_text(text or usual)
    return path


def parsed(path):
    return (tomllib if path.suffix == ".toml" else json).loads(path.read_text("utf-8-sig"))


def shell(project, program, command, **env):
    options = {"cwd": project.path, "env": project.env | env, "stdin": subprocess.DEVNULL}
    return subprocess.run([program, "-c", command], capture_output=True, **options).stdout


@pytest.mark.parametrize("agent", SETTINGS)
def test_a_set_up_is_printed_written_once_and_removed(project, agent):
    path = put(project, agent)
    before = parsed(path)
    assert b"inorder" in project.inorder("hook", agent).stdout
    assert parsed(path) == before
    assert project.inorder("hook", agent, "--write").returncode == 0
    once = path.read_text()
    project.inorder("hook", agent, "--write")
    assert (path.read_text(), "inorder" in once) == (once, True)
    project.inorder("hook", agent, "--remove")
    assert parsed(path) == before


@pytest.mark.parametrize(
    ("agent", "text"),
    [
        ("pi", '{"shellPath": "/bin/zsh"}'),
        ("opencode", "{ // mine\n}"),
        ("codex", '[shell_environment_policy.set]\nBASH_ENV = "/mine"\n'),
    ],
)
def test_what_cannot_be_kept_is_left_to_the_user(project, agent, text):
    path = put(project, agent, text)
    done = project.inorder("hook", agent, "--write")
    assert (done.returncode, path.read_text(), bytes(path) in done.stderr) == (2, text, True)


def test_each_set_up_gives_a_hit_when_its_shell_is_started_as_documented(project):
    for agent in ("pi", "codex", "claude-code"):
        project.inorder("hook", agent, "--write")
    pi, codex, claude = (
        parsed(project.home / SETTINGS[a][0]) for a in ("pi", "codex", "claude-code")
    )
    project.declare("sh check")
    script = project.home / "session.sh"
    start = claude["hooks"]["SessionStart"][0]["hooks"][0]["command"]
    shell(project, "sh", start, CLAUDE_ENV_FILE=str(script))
    project.watch()
    command = "sh check 2>&1 | tail -1"
    for program, text, env in [
        (pi["shellPath"], command, {}),
        ("bash", command, codex["shell_environment_policy"]["set"]),
        ("bash", f". {script}; {command}", {}),
    ]:
        assert shell(project, program, text, **env) == b"one\n"
        project.settle()
        hits = len(project.shown("reused"))
        assert shell(project, program, text, **env) == b"one\n"
        eventually(lambda hits=hits: len(project.shown("reused")) > hits)
