"""The set-ups, in a scratch home. `bench.agents` plays them under the agents themselves."""

import json
import os
import subprocess
import tomllib

import pytest
from typer.testing import CliRunner

from inorder._cli import build_app
from inorder._watch import hooks, jsonc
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
    assert "inorder" in hook(project, agent)
    assert parsed(path) == before
    hook(project, agent, "--write")
    once = path.read_text()
    hook(project, agent, "--write")
    assert (path.read_text(), "inorder" in once) == (once, True)
    hook(project, agent, "--remove")
    assert parsed(path) == before


@pytest.mark.parametrize(
    ("agent", "text"),
    [
        ("pi", '{"shellPath": "/bin/zsh"}'),
        ("opencode", '{"model": "a" "theme": "b"}'),
        ("codex", '[shell_environment_policy.set]\nBASH_ENV = "/mine"\n'),
    ],
)
def test_what_cannot_be_kept_is_left_to_the_user(project, agent, text):
    path = put(project, agent, text)
    done = project.inorder("hook", agent, "--write")
    assert (done.returncode, path.read_text(), bytes(path) in done.stderr) == (2, text, True)


def hook(project, *arguments):
    moved = ("XDG_CONFIG_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "PI_CODING_AGENT_DIR")
    env = dict.fromkeys(moved) | {"HOME": str(project.home)}
    done = CliRunner().invoke(build_app(), ["hook", *arguments], env=env)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize(
    ("agent", "text"),
    [
        ("opencode", '{ // Mine, "shell": 1\n  "url": "http://a/*b", /* } */\n  "c": [1,],\n}\n'),
        ("opencode", '\ufeff{\r\n\t"secret": 1.50,\r\n\t"mcp": {"shell": "\\u00e9"}\r\n}'),
        ("pi", '{"theme":"secret","n":1e400}'),
        ("pi", "{}"),
        ("claude-code", '{\n    "env": {"KEY": "secret"},\n    "model": "a"\n}\n'),
        ("codex", '[shell_environment_policy]\nset = {CI = "secret"} # Mine.\n\n[tui]\na = 1\n'),
        ("codex", '\ufeff[shell_environment_policy.set]\r\nCI = "secret"\r\n[tui]\r\na = 1\r\n'),
        ("codex", 'shell_environment_policy.set.CI = "secret"\n[tui]\n'),
    ],
)
def test_a_settings_file_keeps_its_comments_and_layout(project, agent, text):
    path = put(project, agent, text)
    assert "secret" not in hook(project, agent)
    hook(project, agent, "--write")
    written = path.read_bytes().decode()
    settings = tomllib.loads(written.lstrip("\ufeff")) if agent == "codex" else jsonc.loads(written)
    assert "inorder" in str(settings)
    assert written.count("\r\n") == written.count("\n") * ("\r" in text)
    hook(project, agent, "--remove")
    assert path.read_bytes().decode() == text


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1, // Mine.\n "shell": "x"}',
        '{"shell": "x" /* , */ , "a": 1}',
        '{"shell": "x", "a": 1, "shell": "y",}',
    ],
)
def test_a_member_is_removed_wherever_it_has_been_moved(text):
    assert jsonc.loads(jsonc.with_member(text, "shell", None)) == {"a": 1}


def test_removing_leaves_what_the_user_has_added_since(project):
    path = put(project, "codex")
    before = parsed(path)
    hook(project, "codex", "--write")
    path.write_text(path.read_text() + 'CI = "1"\n')
    hook(project, "codex", "--remove")
    assert parsed(path) == before | {"shell_environment_policy": {"set": {"CI": "1"}}}


def test_a_check_takes_over_no_name_of_the_shells_own(project):
    functions = hooks.functions(['eval "$(pyenv init -)" && pytest', "nvm use && npm test", "sh a"])
    script = f"nvm() {{ echo mine; }}\n{functions}eval x=1; nvm; echo $x; type -t sh"
    assert shell(project, "bash", script) == b"mine\n1\nfunction\n"


def test_a_function_takes_as_many_arguments_as_its_program(project):
    script = f"{hooks.functions(['sh a'])}sh -c 'echo $#' $(seq 30000)"
    assert shell(project, "bash", script) == b"29999\n"


def test_a_function_in_the_background_can_be_killed(project):
    os.mkfifo(project.path / "up")
    server = "sh -c 'echo > up; exec timeout 20 tail -f /dev/null' > out"
    os.mkfifo(project.path / "out")
    waiting = "exec 3< out; read < up; kill $!; read -t 15 <&3; echo $?"  # 1 at the end of input.
    assert shell(project, "bash", f"{hooks.functions(['sh a'])}{server} & {waiting}") == b"1\n"


@pytest.mark.parametrize(
    "start",
    [
        "bash -ec 'false; echo went on'",
        "bash -o pipefail -c 'false | cat; echo $?'",
        "bash -O extglob -c 'shopt extglob'",
        "bash -c 'echo $0' name",
        "cp /bin/bash other && ./other -c 'echo $BASH'",
        "bash -u -c 'declare -F; echo ${word-} ${words-}'",
    ],
)
def test_the_script_for_codex_leaves_any_other_start_of_bash_alone(project, start):
    """A login shell passes BASH_ENV on to all that it starts, such as make's recipes."""
    project.inorder("hook", "codex", "--write")
    env = parsed(project.home / SETTINGS["codex"][0])["shell_environment_policy"]["set"]
    assert shell(project, "sh", f"{start}; :", **env) == shell(project, "sh", f"{start}; :")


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
