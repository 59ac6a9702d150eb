"""The references of the Python API and of the command line."""

import enum
import importlib
import inspect
import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import typer

from inorder._cli import build_app

REFERENCE = Path(__file__).parents[1] / "docs" / "reference"
MODULES = (
    "inorder_core",
    "inorder_core.testing",
    "inorder",
    "inorder.integrations.langgraph",
    "inorder.integrations.pydantic_ai",
    "inorder.integrations.openai_agents",
    "inorder.integrations.mini_swe_agent",
    "inorder_conformance",
    "inorder_conformance.testing",
    "inorder_conformance.cli",
    "inorder_core.driver",
    "inorder_core.driver.log",
)
_LONGEST = 300
_NOTICE = "`make docs` writes this page from the code."


def generated() -> dict[Path, str]:
    os.environ["MSWEA_SILENT_STARTUP"] = "1"
    return {
        REFERENCE / "api.md": "\n".join(_api()),
        REFERENCE / "command-line.md": "\n".join(_command_line()),
    }


def _api() -> Iterator[str]:
    yield f"# Python API\n\nEvery public name. `help()` has the types and the details. {_NOTICE}\n"
    described: dict[int, str] = {}
    for path in MODULES:
        module = importlib.import_module(path)
        yield f"## `{path}`\n"
        public = {name: getattr(module, name) for name in _names(module)}
        again = [name for name, value in public.items() if id(value) in described]
        if again:
            yield f"Also exports, as above: {', '.join(f'`{name}`' for name in again)}.\n"
        for name, value in public.items():
            if name not in again:
                described[id(value)] = name
                yield from _entry(name, value)
        yield ""


def _names(module: ModuleType) -> list[str]:
    def is_own(value: object) -> bool:
        return getattr(value, "__module__", None) == module.__name__

    own = [name for name, value in vars(module).items() if name[0] != "_" and is_own(value)]
    return sorted(getattr(module, "__all__", own), key=str.lower)


def _entry(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, ModuleType):
        members = (f"`{each}`" for each in _names(value) if inspect.isclass(getattr(value, each)))
        yield f"- **`{name}`**: {_summary(value)} {', '.join(members)}."
    elif isinstance(value, enum.EnumMeta):
        choices: Any = value
        yield f"- **`{name}`**: {_summary(value)} {', '.join(f'`{m.name}`' for m in choices)}."
    elif inspect.isclass(value) or inspect.isfunction(value):
        call = _call(name, value)
        yield _line(f"- **`{call if len(call) < _LONGEST else f'{name}(...)'}`**", value)
        for member, each in vars(value).items() if inspect.isclass(value) else ():
            if member[0] != "_" and isinstance(each, property):
                yield _line(f"    - `{member}`", each)
            elif member[0] != "_" and inspect.isfunction(each):
                yield _line(f"    - `{_call(member, each)}`", each)
    else:
        yield f"- **`{name}`**"


def _line(start: str, value: object) -> str:
    return f"{start}: {summary}" if (summary := _summary(value)) else start


def _summary(value: object) -> str:
    paragraph = inspect.cleandoc(value.__doc__ or "").partition("\n\n")[0]
    return " ".join(paragraph.split())


def _call(name: str, value: Any) -> str:
    if inspect.isclass(value):
        unmade = issubclass(value, BaseException) or Protocol in value.__bases__
        if unmade or "__init__" not in vars(value):
            return name
    words: list[str] = []
    for each in inspect.signature(value).parameters.values():
        stars = "*" * (each.kind is each.VAR_POSITIONAL) + "**" * (each.kind is each.VAR_KEYWORD)
        if each.kind is each.KEYWORD_ONLY and not any(word[0] == "*" for word in words):
            words.append("*")
        if each.name != "self":
            words.append(f"{stars}{each.name}{_default(each.default)}")
    return f"{'await ' * inspect.iscoroutinefunction(value)}{name}({', '.join(words)})"


def _default(value: object) -> str:
    if value is inspect.Parameter.empty:
        return ""
    plain = isinstance(value, int | float | None) or type(value) is str or value == ()
    return f"={value!r}" if plain else "=..."


def _command_line() -> Iterator[str]:
    yield f"# Command line\n\n`inorder --version` prints the version. {_NOTICE}\n"
    program: Any = typer.main.get_command(build_app())
    for name, command in sorted(program.commands.items()):
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        usage = " ".join([name, *(_placeholder(each) for each in arguments)])
        yield f"## `inorder {usage}`\n\n{inspect.cleandoc(command.help)}\n"
        rows = [_row(f"`{_spelling(p)}`", _help(p)) for p in command.params if p.help]
        if rows:
            yield "\n".join(["| Option | Meaning |", "|---|---|", *rows, ""])


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace(" | ", " or ") for cell in cells) + " |"


def _placeholder(parameter: Any) -> str:
    word = parameter.metavar or parameter.name.upper() + "..." * (parameter.nargs < 0)
    return str(word if parameter.required or word[0] == "[" else f"[{word}]")


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return _placeholder(parameter).replace("[", "").replace("]", "")
    value = "" if parameter.is_flag else f" {parameter.metavar or parameter.name.upper()}"
    return f"{parameter.opts[0]}{value}"


def _help(parameter: Any) -> str:
    default = parameter.default
    shown = f" Default: {default}." * (type(default) in (int, float, str))
    return " ".join(parameter.help.split()) + shown
