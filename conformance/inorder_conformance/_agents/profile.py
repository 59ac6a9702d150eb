"""How to install, configure and start an agent: from a TOML file, or from just a command."""

import os
import platform
import re
import shlex
import sys
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import jsonschema

from inorder_conformance._agents.install import Package
from inorder_conformance._agents.room import Room
from inorder_conformance._agents.tools import SLOTS, Spelling, fill, slots_in
from inorder_conformance._target import ConformError, Progress

VERSION = 1
MAX_BYTES = 1 << 20
BUNDLED = {
    name: Path(__file__).with_name("profiles") / f"{name}.toml"
    for name in ("pi", "opencode", "codex", "qwen-code")
}
_RELEASE = r"[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]{1,60})?"


@attrs.frozen
class Profile:
    name: str
    run: tuple[str, ...]
    summary: str = ""
    resume: tuple[str, ...] = ()
    package: Package | None = None
    env: Mapping[str, str] = attrs.field(factory=dict)
    files: Mapping[str, str] = attrs.field(factory=dict)  # in the scratch home
    tools: Mapping[str, Spelling] = attrs.field(factory=dict)  # by role. Others are discovered
    disclaims: Mapping[str, str] = attrs.field(factory=dict)  # by anomaly
    values: Mapping[str, str] = attrs.field(factory=dict)  # of the placeholders known so far

    def at(self, version: str) -> "Profile":
        """The same profile with another release of its package."""
        if self.package is None:
            raise ConformError(f"{self.name} has no [package], so it has no version to override")
        if not re.fullmatch(_RELEASE, version):
            raise ConformError(
                f"{version!r:.80} is not an exact version, such as {self.package.version}."
                f" `npm view {self.package.name} version` gives the latest"
            )
        return attrs.evolve(self, package=attrs.evolve(self.package, version=version))

    def installed(self, progress: Progress = lambda text: None) -> "Profile":
        """The profile, ready to start."""
        if self.package is None:
            return self
        modules = os.fspath(self.package.modules(progress))
        return attrs.evolve(self, values={**self.values, "modules": modules})

    def command(self, room: Room, *, resume: bool = False) -> list[str]:
        return [fill(word, self._values(room)) for word in (self.resume if resume else self.run)]

    def configure(self, room: Room) -> dict[str, str]:
        """Write the agent's files, and return its variables."""
        values = self._values(room)
        for name, text in self.files.items():
            (room.home / name).parent.mkdir(parents=True, exist_ok=True)
            (room.home / name).write_text(fill(text, values), encoding="utf-8")
        return {name: fill(value, values) for name, value in self.env.items()}

    def start(self, room: Room, *, resume: bool = False) -> None:
        room.start(self.command(room, resume=resume), self.configure(room))

    def _values(self, room: Room) -> dict[str, str]:
        if not self.values:  # a user's command is taken as it is
            return {}
        processor = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine())
        return {
            "url": room.model.url,
            "origin": room.model.origin,
            "home": os.fspath(room.home),
            "folder": os.fspath(room.work),
            "platform": f"{sys.platform}-{processor or platform.machine()}",
            **self.values,
        }


def for_command(command: str | Sequence[str]) -> Profile:
    """The agent starts in the story's folder, so paths from here are made absolute."""
    try:
        words = shlex.split(command) if isinstance(command, str) else list(command)
    except ValueError as error:
        raise ConformError(f"--agent cannot be split into words: {error}") from None
    if not words:
        raise ConformError("--agent is empty: give the command that starts your agent")
    env = {}
    if "-m" in words[:-1] and any("python" in word for word in words[: words.index("-m")]):
        module = words[words.index("-m") + 1].partition(".")[0]
        if os.path.isdir(module) or os.path.isfile(f"{module}.py"):
            env["PYTHONPATH"] = os.getcwd()
    program = _anchored(words[0]) if "/" in words[0] else words[0]
    return Profile("agent", (program, *map(_anchored, words[1:])), shlex.join(words), env=env)


def _anchored(word: str) -> str:
    """A bare word that names a folder is more likely a prompt, and `.` means where it starts."""
    for prefix in ("", word[: word.find("=") + 1]):
        path = word.removeprefix(prefix)
        path = os.path.expanduser(path) if path.startswith("~/") else path
        folder = "/" in path and os.path.isdir(path) and os.path.normpath(path) != "."
        if folder or os.path.isfile(path):
            return prefix + os.path.join(os.getcwd(), path)
    return word


def _table(required: Sequence[str], **fields: Any) -> dict[str, Any]:
    shape = {"type": "object", "properties": fields, "required": list(required)}
    return {**shape, "additionalProperties": False}


def _like(pattern: str, meaning: str) -> dict[str, Any]:
    return {"type": "string", "pattern": f"^({pattern})$(?!\n)", "description": meaning}


_TEXT = {"type": "string"}
_SAID = {"type": "string", "minLength": 1}
_WORDS = {"type": "array", "items": _TEXT, "minItems": 1}
_TOOL = _table(["name", "arguments"], name=_SAID, arguments={"type": ["object", "string"]})
_DISCLAIMER = _table(
    ["anomalies", "reason", "source"], anomalies=_WORDS, reason=_SAID, source=_SAID
)
_IN_HOME = _like(r"(?!/)(?!(.*/)?\.\.(/|$))[^\x00]*[^/\x00]", "a file's path in the scratch home")
_SCHEMA: dict[str, Any] = _table(
    ["name", "run"],
    version={},
    name=_like(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,59}", "a name of letters, digits, '_', '.' and '-'"),
    summary=_TEXT,
    run=_WORDS,
    resume=_WORDS,
    package=_table(
        ["name", "version"],
        name=_like(r"(@\w[\w.-]*/)?\w[\w.-]*", "the name of an npm package"),
        version=_like(_RELEASE, "an exact version"),
        node=_like(r"[0-9]+(\.[0-9]+){0,2}", "a version of Node.js, such as '22.19'"),
    ),
    env={"type": "object", "additionalProperties": _TEXT},
    files={"type": "object", "propertyNames": _IN_HOME, "additionalProperties": _TEXT},
    tools=_table([], **dict.fromkeys(SLOTS, _TOOL)),
    disclaims={"type": "array", "items": _DISCLAIMER},
)


def load(path: Path) -> Profile:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError("it is larger than 1 MiB")
        return _checked(tomllib.loads(data.decode("utf-8-sig")), path)
    except OSError as error:
        raise ConformError(f"cannot read {path}: {error.strerror}") from None
    except RecursionError:
        raise ConformError(f"{path} is nested too deeply to be a profile") from None
    except UnicodeError:
        raise ConformError(f"{path} is not in UTF-8, as TOML must be") from None
    except ValueError as error:
        raise ConformError(f"{path} is not an agent's profile: {error}") from None


def _checked(plain: dict[str, Any], path: Path) -> Profile:
    if "version" not in plain:
        raise ValueError(f"it must begin with `version = {VERSION}`")
    if plain["version"] != VERSION:
        raise ValueError(f"it has version {plain['version']!r:.20}; this release reads {VERSION}")
    errors = jsonschema.Draft202012Validator(_SCHEMA).iter_errors(plain)
    if (wrong := jsonschema.exceptions.best_match(errors)) is not None:
        problem = wrong.message[:200]
        if wrong.validator == "pattern" and isinstance(wrong.schema, dict):
            problem = f"{wrong.instance!r:.80} is not {wrong.schema['description']}"
        raise ValueError(f"at {wrong.json_path}: {problem}")
    if "package" not in plain and "modules" in slots_in([plain["run"], plain.get("resume")]):
        raise ValueError("it uses ${modules}, and has no [package]")
    tools = {role: Spelling(**tool) for role, tool in plain.get("tools", {}).items()}
    for role, tool in tools.items():
        for choices in SLOTS[role]:
            if not slots_in(tool.arguments) & set(choices):
                raise ValueError(f"the arguments of tools.{role} must use ${{{choices[0]}}}")
    return Profile(
        plain["name"],
        tuple(plain["run"]),
        plain.get("summary", ""),
        tuple(plain.get("resume", ())),
        Package(**plain["package"]) if "package" in plain else None,
        plain.get("env", {}),
        plain.get("files", {}),
        tools,
        {
            anomaly: f"{each['reason']}: {each['source']}"
            for each in plain.get("disclaims", ())
            for anomaly in each["anomalies"]
        },
        {"here": os.fspath(path.absolute().parent), "prompt": "Do the task."},
    )


def lookup(name: str) -> Profile | None:
    """A bundled profile or a file, with `@VERSION` for another release. None if it is neither."""
    base, version = name, None
    if not name.lower().endswith(".toml") and "@" in name:
        base, version = name.rsplit("@", 1)
    if base not in BUNDLED and not base.lower().endswith(".toml"):
        return None
    profile = load(BUNDLED.get(base, Path(base)))
    return profile if version is None else profile.at(version)
