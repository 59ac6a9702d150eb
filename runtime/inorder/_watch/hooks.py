"""Putting `inorder run` under an agent's own shell tool.

None of these rewrites a call. The agent checks the model's own text against its permissions, and
starts our client where it would have started bash, inside its sandbox.
"""

import itertools
import json
import os
import re
import shlex
import sys
import sysconfig
import tempfile
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from inorder._drafting.shapes import bare
from inorder._watch import jsonc

Files = dict[Path, str | None]
"""What each file should hold. None removes it."""

_CLIENT = "inorder-bash"
_CODEX_SCRIPT = """\
# Written by `inorder hook codex`. Bash reads it before each of Codex's commands.
# Codex first starts a shell that restores the user's environment, and that one is left alone.
# So is any that the client would not start alike: another bash, or one with options or arguments.
_inorder_is_plain() {{
    local word words=()
    while IFS= read -rd '' word; do
        [[ $word = --norc || $word = --noprofile ]] || words+=("$word")
    done <"/proc/$$/cmdline"
    [[ ${{#words[@]}} = 3 && ${{words[1]}} = -c && ${{words[2]}} = "$BASH_EXECUTION_STRING" ]] &&
        ! shopt -q login_shell && [[ /proc/$$/exe -ef $(type -P bash) ]]
}}
if [[ ${{BASH_EXECUTION_STRING-}} && $BASH_EXECUTION_STRING != *__CODEX_SNAPSHOT* && $# = 0 &&
    -x {client} && -r /proc/$$/cmdline ]] && _inorder_is_plain; then
    unset -f _inorder_is_plain
    unset BASH_ENV CODEX_TOOL_CALL_ID # The id is new for each call, so no early run has it.
    exec {client} -c "$BASH_EXECUTION_STRING"
fi
unset -f _inorder_is_plain
"""
_POLICY = "shell_environment_policy"
_OPENCODE_FILES = ("opencode.jsonc", "opencode.json")
"""It merges them, and the first wins."""
_CLAUDE_ARGUMENTS = 'hook claude-code --functions >> "$CLAUDE_ENV_FILE"'
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|\[[\w.]*|\w+|.', re.DOTALL)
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


def addition(path: Path, text: str) -> str:
    """What the file gains, without what stays, since that may hold keys."""
    old, new = _TOKEN.findall(_read(path)), _TOKEN.findall(text)
    start = _shared(old, new)
    end = len(new) - _shared(old[start:][::-1], new[start:][::-1])
    return "".join(new[start:end]).strip()


def _shared(one: list[str], other: list[str]) -> int:
    return len(list(itertools.takewhile(bool, map(str.__eq__, one, other))))


def functions(checks: Iterable[str]) -> str:
    """For bash or zsh: each check's program, as a function that asks the watcher first.

    A name that the shell already has, such as `eval` or `nvm`, would not work from outside it.
    """
    found = (_PROGRAM.match(bare(check)[1]) for check in checks)
    client = shlex.quote(_script(_CLIENT))
    return "".join(
        f"case $(command -v {name}) in /* | '')"
        f' function {name} {{ {client} --caller $$ "${{BASHPID-}}" --words {name} "$@"; }};;'
        " esac\n"
        for name in dict.fromkeys(each[1] for each in found if each)
    )


def _pi(remove: bool) -> Files:
    folder = _folder("PI_CODING_AGENT_DIR", ".pi/agent")
    return _choose_shell(folder / "settings.json", "shellPath", remove)


def _opencode(remove: bool) -> Files:
    folder = _folder("XDG_CONFIG_HOME", ".config") / "opencode"
    present = [path for name in _OPENCODE_FILES if (path := folder / name).exists()]
    paths = present if remove else present[:1] or [folder / "opencode.json"]
    return {at: text for path in paths for at, text in _choose_shell(path, "shell", remove).items()}


def _choose_shell(path: Path, key: str, remove: bool) -> Files:
    client = _script(_CLIENT)
    by_hand = f"set {json.dumps(key)} to {json.dumps(client)}"
    text, settings = _read_json(path, by_hand)
    chosen = os.path.basename(str(settings.get(key) or ""))
    if remove:
        return {path: jsonc.with_member(text, key, None)} if chosen == _CLIENT else {}
    if chosen not in ("", _CLIENT):
        raise HookError(f"{path} names a shell of your own. To replace it, {by_hand}")
    return {path: jsonc.with_member(text, key, client)}


def _codex(remove: bool) -> Files:
    folder = _folder("CODEX_HOME", ".codex")
    script, path = folder / "inorder.sh", folder / "config.toml"
    text = _read(path)
    try:
        changed = _with_bash_env(text, str(script), remove)
    except (ValueError, TypeError, AttributeError, RecursionError, TOMLKitError) as error:
        value = json.dumps(str(script), ensure_ascii=False)
        raise HookError(
            f"{path} is unchanged: {error}. By hand, under [{_POLICY}.set],"
            f" {'remove' if remove else 'put'} BASH_ENV = {value}, and run this again"
        ) from None
    content = None if remove else _CODEX_SCRIPT.format(client=shlex.quote(_script(_CLIENT)))
    return {script: content} | ({path: changed} if changed != text else {})


def _with_bash_env(text: str, script: str, remove: bool) -> str:
    body = text.removeprefix("\ufeff")
    document: Any = tomlkit.parse(body.replace("\r\n", "\n"))
    present = document.get(_POLICY, {}).get("set", {}).get("BASH_ENV")
    if (present == script) != remove:
        return text
    if remove:
        del document[_POLICY]["set"]["BASH_ENV"]
        if not document[_POLICY]["set"]:
            del document[_POLICY]["set"]
        if not document.get(_POLICY, True):
            del document[_POLICY]
    elif present is not None:
        raise ValueError("it sets a BASH_ENV of your own")
    else:
        document.setdefault(_POLICY, tomlkit.table(is_super_table=True))
        document[_POLICY].setdefault("set", {})
        document[_POLICY]["set"]["BASH_ENV"] = script
    changed = tomlkit.dumps(document)
    if tomllib.loads(changed) != document.unwrap():
        raise ValueError("its layout cannot be kept")
    return text[: len(text) - len(body)] + changed.replace("\n", "\r\n" if "\r\n" in text else "\n")


def _claude_code(remove: bool) -> Files:
    path = _folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"
    command = f"{shlex.quote(_script('inorder'))} {_CLAUDE_ARGUMENTS}"
    by_hand = f"add a SessionStart hook that runs: {command}"
    text, settings = _read_json(path, by_hand)
    ours = [] if remove else [{"hooks": [{"type": "command", "command": command}]}]
    try:
        hooks = settings.get("hooks") or {}
        before = hooks.get("SessionStart") or []
        after = hooks["SessionStart"] = [group for group in before if not _is_ours(group)] + ours
    except (AttributeError, TypeError):
        raise HookError(f"the hooks in {path} are not as expected: {by_hand}") from None
    if not after:
        del hooks["SessionStart"]
    return {} if after == before else {path: jsonc.with_member(text, "hooks", hooks or None)}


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
        return path.read_bytes().decode()
    except FileNotFoundError:
        return ""
    except UnicodeError:
        raise HookError(f"{path} is not in UTF-8") from None


def _read_json(path: Path, by_hand: str) -> tuple[str, dict[str, Any]]:
    try:
        settings = jsonc.loads(text := _read(path))
    except (json.JSONDecodeError, RecursionError) as error:
        why = f"it is not valid JSON ({error})"
        raise HookError(f"{path} is unchanged: {why}. By hand, {by_hand}") from None
    if not isinstance(settings, dict):
        raise HookError(f"{path} does not hold a JSON object")
    return text, settings
