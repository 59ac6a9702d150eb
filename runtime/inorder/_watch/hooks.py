"""Putting `inorder run` under an agent's own shell tool.

None of these rewrites a call. The agent checks the model's own text against its permissions, and
starts our client where it would have started bash, inside its sandbox.
"""

import difflib
import json
import os
import re
import shlex
import sys
import sysconfig
import tempfile
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from inorder._drafting.checks import bare

Files = dict[Path, str | None]
"""What each file should hold. None removes it."""

_CLIENT = "inorder-bash"
_CODEX_SCRIPT = """\
# Written by `inorder hook codex`. Bash reads it before each of Codex's commands.
# Codex first starts a shell that restores the user's environment, and that one is left alone.
if [[ ${{BASH_EXECUTION_STRING-}} && $BASH_EXECUTION_STRING != *__CODEX_SNAPSHOT* && $# = 0 &&
    -x {client} ]] && ! shopt -q login_shell; then
    unset BASH_ENV CODEX_TOOL_CALL_ID # The id is new for each call, so no early run has it.
    exec {client} -c "$BASH_EXECUTION_STRING"
fi
"""
_CODEX_TABLE = "\n[shell_environment_policy.set]\nBASH_ENV = {}\n"
_CLAUDE_ARGUMENTS = 'hook claude-code --functions >> "$CLAUDE_ENV_FILE"'
_PROGRAM = re.compile(r"(?:\w+=\S* +)*([A-Za-z][\w+-]*(?:\.\d+)?)(?: |$)")


class HookError(ValueError):
    """An agent's settings cannot be changed without losing something."""


def files_for(agent: str, *, remove: bool) -> Files:
    if agent not in AGENTS:
        raise HookError(f"there is no set-up for {agent!r}: choose from {', '.join(AGENTS)}")
    return AGENTS[agent](remove)


def write(files: Files) -> None:
    """Replace each file whole, through any symlink and with the mode that it had."""
    for path, text in files.items():
        if text is None:
            path.unlink(missing_ok=True)
            continue
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(text.encode())
        if path.exists():
            os.chmod(file.name, path.stat().st_mode)
        os.replace(file.name, path)


def difference(path: Path, text: str) -> Iterator[str]:
    """Only the lines that change, whatever the file's layout: the others may hold keys."""
    old = _json(_read_json(path, "")) if path.suffix == ".json" and path.exists() else _read(path)
    lines = old.splitlines(), text.splitlines()
    return difflib.unified_diff(*lines, str(path), str(path), n=0, lineterm="")


def functions(checks: Iterable[str]) -> str:
    """For bash or zsh: each check's program, as a function that asks the watcher first."""
    found = (_PROGRAM.match(bare(check)[1]) for check in checks)
    client = shlex.quote(_script(_CLIENT))
    return "".join(
        f'function {name} {{ {client} --words {name} "$@"; }}\n'
        for name in dict.fromkeys(each[1] for each in found if each)
    )


def _pi(remove: bool) -> Files:
    folder = _folder("PI_CODING_AGENT_DIR", ".pi/agent")
    return _choose_shell(folder / "settings.json", "shellPath", remove)


def _opencode(remove: bool) -> Files:
    folder = _folder("XDG_CONFIG_HOME", ".config") / "opencode"
    return _choose_shell(folder / "opencode.json", "shell", remove)


def _choose_shell(path: Path, key: str, remove: bool) -> Files:
    client = _script(_CLIENT)
    by_hand = f"set {json.dumps(key)} to {json.dumps(client)}"
    settings = _read_json(path, by_hand)
    chosen = os.path.basename(str(settings.get(key, "")))
    if remove:
        return {path: _json(settings, without=key)} if chosen == _CLIENT else {}
    if chosen not in ("", _CLIENT):
        raise HookError(f"{path} names a shell of your own. To replace it, {by_hand}")
    return {path: _json(settings | {key: client})}


def _codex(remove: bool) -> Files:
    folder = _folder("CODEX_HOME", ".codex")
    script, path = folder / "inorder.sh", folder / "config.toml"
    value = json.dumps(str(script), ensure_ascii=False)
    text, table = _read(path), _CODEX_TABLE.format(value)
    if remove:
        return {script: None} | ({path: text.replace(table, "")} if table in text else {})
    files: Files = {script: _CODEX_SCRIPT.format(client=shlex.quote(_script(_CLIENT)))}
    try:
        variables = tomllib.loads(text).get("shell_environment_policy", {}).get("set", {})
        if variables.get("BASH_ENV") != str(script):
            tomllib.loads(text + table)
            files[path] = text + table
    except (ValueError, AttributeError, RecursionError) as error:
        raise HookError(
            f"{path} cannot be added to ({error}). Under [shell_environment_policy.set], put"
            f" BASH_ENV = {value}, and run this again"
        ) from None
    return files


def _claude_code(remove: bool) -> Files:
    path = _folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"
    command = f"{shlex.quote(_script('inorder'))} {_CLAUDE_ARGUMENTS}"
    by_hand = f"add a SessionStart hook that runs: {command}"
    settings = _read_json(path, by_hand)
    try:
        before = settings.setdefault("hooks", {}).setdefault("SessionStart", [])
        others = [group for group in before if not _is_ours(group)]
    except (AttributeError, TypeError):
        raise HookError(f"the hooks in {path} are not as expected: {by_hand}") from None
    ours = [] if remove else [{"hooks": [{"type": "command", "command": command}]}]
    settings["hooks"]["SessionStart"] = others + ours
    return {} if others + ours == before else {path: _json(settings)}


def _is_ours(group: Any) -> bool:
    hooks = group.get("hooks", [])
    return len(hooks) == 1 and hooks[0].get("command", "").endswith(_CLAUDE_ARGUMENTS)


AGENTS: dict[str, Callable[[bool], Files]] = {
    "pi": _pi,
    "opencode": _opencode,
    "codex": _codex,
    "claude-code": _claude_code,
}


def _folder(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / usual).expanduser().absolute()


def _script(name: str) -> str:
    folders = (os.path.dirname(os.path.realpath(sys.argv[0])), sysconfig.get_path("scripts"))
    for path in (os.path.join(folder, name) for folder in folders):
        if os.path.isfile(path):
            return path
    raise HookError(f"`{name}` is not beside this program: install inorder again")


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeError:
        raise HookError(f"{path} is not in UTF-8") from None


def _read_json(path: Path, by_hand: str) -> dict[str, Any]:
    text = _read(path)
    try:
        settings = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        why = f"it is not plain JSON ({error}), and rewriting it would lose any comments"
        raise HookError(f"{path} is unchanged: {why}. By hand, {by_hand}") from None
    if not isinstance(settings, dict):
        raise HookError(f"{path} does not hold a JSON object")
    return settings


def _json(settings: dict[str, Any], without: str | None = None) -> str:
    kept = {key: value for key, value in settings.items() if key != without}
    return json.dumps(kept, indent=2, ensure_ascii=False) + "\n"
