"""The library of macros, and its file."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

import attrs

from inorder._macros import strict_json
from inorder._macros.bound import lower_bound
from inorder._macros.moves import canonical
from inorder._macros.patterns import LONGEST, Macro, Pattern
from inorder._macros.rules import STAGES, Constant, Field, Recipe, Rule, Source, Word

FORMAT = "inorder-macros"
VERSION = 3
_READABLE = (1, 2, VERSION)
"""Version 2 lacks `abstains`, and counts turns, not tasks. Version 1 lacks `follows` too."""
RULES = "rules"
"""The name of the drafter that a library carries with it."""
LARGEST = 16 * 2**20


class LibraryError(ValueError):
    """A library cannot be read. The message names the file and the place."""


@attrs.frozen
class Thresholds:
    """A macro is kept if it had enough chances and is, at confidence 1 - delta, as good as tau.

    One that skips several decisions may fall short of 1 by only its share of 1 - tau.
    """

    min_chances: int = 3
    delta: float = 0.05
    tau: float = 0.5

    def __attrs_post_init__(self) -> None:
        if not (self.min_chances >= 1 and 0 < self.delta < 1 and 0 <= self.tau < 1):
            raise ValueError("the thresholds need min_chances >= 1, 0 < delta < 1 and 0 <= tau < 1")


@attrs.frozen
class Library:
    drafter: str
    """What the macros were labelled against. Their counts say nothing of another drafter."""
    thresholds: Thresholds
    macros: tuple[Macro, ...]
    rules: tuple[Rule, ...]


def _record(optional: tuple[str, ...] = (), **members: Any) -> dict[str, Any]:
    required = [name for name in members if name not in optional]
    closed = {"type": "object", "additionalProperties": False}
    return closed | {"properties": members, "required": required}


def _list(item: Any, least: int = 0, most: int = LARGEST) -> dict[str, Any]:
    return {"type": "array", "items": item, "minItems": least, "maxItems": most}


def _call(argument: Any) -> dict[str, Any]:
    return _record(tool=_TEXT, arguments={"type": "object", "additionalProperties": argument})


_TEXT, _NUMBER = {"type": "string"}, {"type": "number"}
_COUNT = {"type": "integer", "minimum": 0, "maximum": 10**9}
_PATTERN = _call({"type": ["string", "number", "boolean", "null"]})
_SOURCE = {"oneOf": [_record(value={}), _record(tool=_TEXT, field=_TEXT), _record(word=_TEXT)]}
_SCHEMA = _record(
    format=_TEXT,
    version=_COUNT,
    drafter=_TEXT,
    thresholds=_record(min_chances=_COUNT, delta=_NUMBER, tau=_NUMBER),
    macros=_list(
        _record(
            ("follows", "lower_bound"),
            history=_list(_PATTERN, 0, LONGEST - 2),
            follows={"enum": ["message", "call"]},
            anchor=_PATTERN,
            then=_list(_PATTERN, 1, LONGEST - 1),
            right=_COUNT,
            chances=_COUNT,
            lower_bound=_NUMBER,
        )
    ),
    rules=_list(
        _record(
            ("abstains",),
            after=_list(_TEXT, 1, 2),
            call=_call(_SOURCE),
            abstains=_list({"enum": list(STAGES)}),
            right=_COUNT,
            chances=_COUNT,
        )
    ),
)


def dumps(library: Library) -> str:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "drafter": library.drafter,
        "thresholds": attrs.asdict(library.thresholds),
        "macros": [_dump_macro(macro, library.thresholds.delta) for macro in library.macros],
        "rules": [_dump_rule(rule) for rule in library.rules],
    }
    return _lay_out(document, "") + "\n"


def check_replaceable(path: Path) -> None:
    """A slip such as `-o *.json` must not cost a recording."""
    if path.is_file() and path.stat().st_size:
        with contextlib.suppress(ValueError, RecursionError, AttributeError):
            if _read_json(path).get("format") == FORMAT:
                return
        raise LibraryError(f"{path} exists and is not a library: remove it, or choose another name")


def save(library: Library, path: Path) -> None:
    """Write the whole library, or leave the file as it was."""
    text = dumps(library)
    if path.exists() and not path.is_file():
        path.write_text(text, encoding="ascii")
        return
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        partial.write_text(text, encoding="ascii")
        partial.replace(target)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise LibraryError(f"{path} cannot be written: {error.strerror}") from None


def _lay_out(value: Any, indent: str) -> str:
    """JSON with one call to a line, so that it can be read, edited and compared."""
    inner = indent + "  "
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return "[\n" + ",\n".join(inner + _lay_out(v, inner) for v in value) + f"\n{indent}]"
    if isinstance(value, dict) and "tool" not in value:
        lines = (f'{inner}"{name}": {_lay_out(member, inner)}' for name, member in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    return json.dumps(value)


def _dump_macro(macro: Macro, delta: float) -> dict[str, Any]:
    def step(pattern: Pattern) -> dict[str, Any]:
        return {"tool": pattern.tool, "arguments": {n: json.loads(t) for n, t in pattern.arguments}}

    return {
        "history": [step(pattern) for pattern in macro.history],
        **({"follows": macro.follows} if macro.follows else {}),
        "anchor": step(macro.steps[0]),
        "then": [step(pattern) for pattern in macro.steps[1:]],
        "right": macro.right,
        "chances": macro.chances,
        "lower_bound": round(lower_bound(macro.right, macro.chances, delta), 3),
    }


def _dump_rule(rule: Rule) -> dict[str, Any]:
    def source(of: Source) -> dict[str, Any]:
        if isinstance(of, Constant):
            return {"value": json.loads(of.text)}
        return {"word": of.kind} if isinstance(of, Word) else {"tool": of.tool, "field": of.path}

    arguments = {name: source(of) for name, of in rule.recipe.arguments}
    call = {"tool": rule.recipe.tool, "arguments": arguments}
    abstains = {"abstains": list(rule.abstains)} if rule.abstains else {}
    counts = {"right": rule.right, "chances": rule.chances}
    return {"after": list(rule.after), "call": call} | abstains | counts


def load(path: str | os.PathLike[str]) -> Library:
    """Read a library, or raise `LibraryError`."""
    try:
        document = _read_json(Path(path))
        _check(document)
        return Library(
            document["drafter"],
            Thresholds(**document["thresholds"]),
            tuple(map(_load_macro, document["macros"])),
            tuple(map(_load_rule, document["rules"])),
        )
    except json.JSONDecodeError as error:
        raise LibraryError(f"{path}:{error.lineno}: this is not JSON: {error.msg}") from None
    except RecursionError:
        raise LibraryError(f"{path}: the JSON is nested too deeply") from None
    except OSError as error:
        raise LibraryError(f"{path}: {error.strerror}. `inorder mine` writes a library") from None
    except ValueError as error:
        raise LibraryError(f"{path}: {error}") from None


def _read_json(path: Path) -> Any:
    with path.open("rb") as file:
        data = file.read(LARGEST + 1)
    if len(data) > LARGEST:
        raise ValueError(f"a library may hold at most {LARGEST >> 20} MiB")
    return strict_json.loads(data)


def _check(document: Any) -> None:
    import jsonschema

    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError("this is not a library of macros. `inorder mine` writes one")
    if (version := document.get("version")) not in _READABLE:
        raise ValueError(
            f"the library has version {version!r}, and this inorder reads up to {VERSION}:"
            " upgrade inorder, or mine the library again"
        )
    for problem in jsonschema.Draft202012Validator(_SCHEMA).iter_errors(document):
        raise ValueError(f"at {problem.json_path}: {problem.message[:200]}")


def _load_macro(entry: Any) -> Macro:
    def patterns(steps: list[Any]) -> tuple[Pattern, ...]:
        return tuple(
            Pattern(s["tool"], tuple(sorted((n, canonical(v)) for n, v in s["arguments"].items())))
            for s in steps
        )

    steps = patterns([entry["anchor"], *entry["then"]])
    right, chances = int(entry["right"]), int(entry["chances"])
    return Macro(patterns(entry["history"]), steps, right, chances, entry.get("follows"))


def _load_rule(entry: Any) -> Rule:
    def source(of: Any) -> Source:
        if "value" in of:
            return Constant(canonical(of["value"]))
        return Word(of["word"]) if "word" in of else Field(of["tool"], of["field"])

    call = entry["call"]
    recipe = Recipe(
        call["tool"], tuple((n, source(of)) for n, of in sorted(call["arguments"].items()))
    )
    right, chances = int(entry["right"]), int(entry["chances"])
    return Rule(tuple(entry["after"]), recipe, right, chances, tuple(entry.get("abstains", ())))
