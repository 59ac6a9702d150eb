"""Find an agent's shell, read, edit and write tools in the schemas that it offers.

What is found here is a guess. A guess is used only after a trial call has shown that it works.
"""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from inorder_conformance._agents.model import Offer, ToolCall

SLOTS: dict[str, list[tuple[str, ...]]] = {
    "shell": [("command", "words", "rest")],
    "read": [("path", "absolute")],
    "edit": [("path", "absolute"), ("old",), ("new",)],
    "write": [("path", "absolute"), ("text",)],
}
"""For each role, the placeholders that its arguments need: one of each group."""

_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_VERBS = {
    "shell": "bash|shell|sh|zsh|terminal|console|exec|execute|run|command|commands|cmd|system",
    "read": "read|view|cat|open|show|get|load|readfile",
    "edit": "edit|replace|patch|modify|substitute|update",
    "write": "write|create|save|put|writefile",
}
_YES = "confirm|confirmed|approve|approved|allow|allowed|safe"
_LANGUAGE = "language|lang|interpreter|shell"
_COMMAND = "(shell |bash )?(commands?|cmds?|script|argv|program|executable)( ?line| string)?"
_PATH = "(absolute |abs |relative |target )?(file|path|file ?path|file ?name)"
_NAMES = {
    "shell": {"command": _COMMAND},
    "read": {"path": _PATH},
    "edit": {
        "path": _PATH,
        "old": "(old|search|find|before|original|from)( .*)?",
        "new": "(new|replace|replacement|after|to|with)( (?!all).*)?",
    },
    "write": {"path": _PATH, "text": "(file |new )?(contents?|text|data|body)"},
}
_PATCH = "*** Begin Patch\n*** Update File: ${path}\n@@\n-${old}\n+${new}\n*** End Patch\n"
_DEPTH = 4
_SHAPES = 8  # that are tried, of an object that may have one of several
_MOST = 6  # guesses for one role: each costs a turn


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """Put values in place of `${name}`. A list replaces a whole string. Unknown names stay."""
    if isinstance(template, dict):
        return {key: fill(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return values.get(whole[1], template)
    return _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), template)


def slots_in(template: object) -> set[str]:
    return set(_PLACEHOLDER.findall(repr(template)))


@attrs.frozen
class Spelling:
    """How to call one of the agent's tools."""

    name: str
    arguments: Any  # with placeholders. A string is free text, and not JSON

    def call(self, id: str, **values: Any) -> ToolCall:
        if words := values.get("command", "").split():
            values |= {"words": words, "program": words[0], "rest": words[1:]}
        arguments = fill(self.arguments, values)
        if isinstance(arguments, str):
            return ToolCall(id, self.name, arguments, free=True)
        return ToolCall(id, self.name, json.dumps(arguments, default=str))


def guesses(role: str, offers: Sequence[Offer]) -> list[Spelling]:
    """Ways in which one of these tools might play a role, the likeliest first."""
    found = []
    for offer in offers:
        if role != "shell" and _has("image|dir|directory|append", offer.name):
            continue
        named = _has(_VERBS[role], offer.name)
        described = _has(
            "shell|bash|commands?|terminal|program" if role == "shell" else role, offer.description
        )
        for rank, (arguments, sure) in enumerate(_ways(role, offer)):
            # A property called `command` says enough. One called `path` says nothing of the verb.
            chosen = role != "shell" and _has(_VERBS[role], _constants(arguments))
            speaks = sure and role in ("shell", "edit")
            if named or chosen or speaks or (described and role == "shell"):
                aside = _has("background|bg|python|sql", offer.name)
                score = 2 * named + 2 * sure + chosen + described - 3 * aside
                found.append((rank - 2 * score, Spelling(offer.name, arguments)))
    ranked = [spelling for _, spelling in sorted(found, key=lambda pair: pair[0])]
    return ranked[: _MOST if role == "shell" else _MOST // 2]


def sample(schema: Any) -> dict[str, Any]:
    """An object with only what a schema requires."""
    return _Filler("", Offer("", "", schema)).object(schema, 0)


def _constants(arguments: Any) -> str:
    """The values that are not placeholders, such as the action that was chosen."""
    if isinstance(arguments, dict | list):
        values = arguments.values() if isinstance(arguments, dict) else arguments
        return " ".join(map(_constants, values))
    return "" if slots_in(arguments) else str(arguments)


def _words(name: str) -> str:
    return " ".join(re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _has(pattern: str, text: object) -> bool:
    return re.search(rf"\b({pattern})\b", _words(str(text))) is not None


def _ways(role: str, offer: Offer) -> Iterator[tuple[Any, bool]]:
    """Arguments that fit the schema, and whether the names of their properties spoke for them."""
    if offer.schema is None:
        if role == "shell" or (role == "edit" and _has("patch", offer.name)):
            yield "${command}" if role == "shell" else _PATCH, False
        return
    seen = []
    patches = role == "edit" and _has("patch", offer.name)
    shapes = range(_SHAPES if re.search("anyOf|oneOf", repr(offer.schema)) else 1)
    for array, absolute, first, shape in itertools.product(range(3), (False, True), (0, 1), shapes):
        for loose in (False, True) if role == "shell" or patches else (False,):
            filler = _Filler(role, offer, array, absolute, first, loose, shape)
            arguments = filler.object(offer.schema, 0)
            if not filler.wanted:
                if arguments not in seen:
                    seen.append(arguments)
                    yield fill(arguments, {"patch": _PATCH}), not loose
                break


class _Filler:
    """Builds one set of arguments: the placeholders, and whatever else is required."""

    def __init__(
        self,
        role: str,
        offer: Offer,
        array: int = 0,
        absolute: bool = False,
        first: int = 0,
        loose: bool = False,
        shape: int = 0,
    ) -> None:
        self.wanted = {"patch": ""} if loose and role == "edit" else dict(_NAMES.get(role, {}))
        self._shape = shape
        self._role, self._root = role, offer.schema or {}
        self._array, self._absolute = array, absolute
        self._first = first  # the number of a file's first line
        self._loose = loose  # any property of the right type may hold the command or the patch

    def _plain(self, schema: Any) -> dict[str, Any]:
        """A schema with its reference followed, and one type of its alternatives."""
        plain = dict(schema) if isinstance(schema, dict) else {}
        for _ in range(_DEPTH):
            if isinstance(reference := plain.pop("$ref", None), str):
                target: Any = self._root
                for step in reference.split("/")[1:]:
                    target = target.get(step) if isinstance(target, Mapping) else None
                plain = {**(target if isinstance(target, dict) else {}), **plain}
            for key in ("anyOf", "oneOf", "allOf"):
                if isinstance(options := plain.pop(key, None), list):
                    real = [o for o in options if isinstance(o, dict) and o.get("type") != "null"]
                    shapes = [o for o in real if key != "allOf" and {"$ref", "properties"} & set(o)]
                    one = shapes[self._shape % len(shapes)] if shapes[1:] else (real or [{}])[0]
                    plain = {**one, "nullable": len(real) < len(options), **plain}
        kinds = plain.get("type", "object" if "properties" in plain else "string")
        kinds = [str(kind).lower() for kind in (kinds if isinstance(kinds, list) else [kinds])]
        plain["nullable"] = plain.get("nullable") or "null" in kinds
        plain["type"] = next((kind for kind in kinds if kind != "null"), "null")
        return plain

    def properties(self, schema: Any) -> dict[str, dict[str, Any]]:
        given = self._plain(schema).get("properties")
        return {k: self._plain(v) for k, v in given.items()} if isinstance(given, dict) else {}

    def object(self, schema: Any, depth: int) -> dict[str, Any]:
        properties = self.properties(schema) if depth < _DEPTH else {}
        required = self._plain(schema).get("required")
        required = required if isinstance(required, list) else []
        slots: dict[str, Any] = {}
        for name in sorted(properties, key=lambda n: (n not in required, _is_extra(n))):
            if (value := self._slot(name, properties[name], depth)) is not None:
                slots[name] = value
        rest = (n for n, p in properties.items() if p["type"] == "array" and n not in slots)
        listed = next((name for name in rest if _has("args|arguments|argv", name)), None)
        if listed and "${command}" in slots.values() and self._array == 0:
            slots = dict.fromkeys(slots, "${program}") | {listed: "${rest}"}
        extras = [name for name in properties if name in required and name not in slots]
        # The placeholders come last, so that a reply cut within them lacks nothing else.
        return {name: self._extra(name, properties[name], depth) for name in extras} | slots

    def _slot(self, name: str, schema: dict[str, Any], depth: int) -> Any:
        items = self._plain(schema.get("items"))
        if "object" in (schema["type"], items["type"]):
            before = len(self.wanted)
            inner = self.object(schema if schema["type"] == "object" else items, depth + 1)
            if len(self.wanted) == before:
                return None
            return inner if schema["type"] == "object" else [inner]
        if "enum" in schema or "const" in schema or schema["type"] not in ("string", "array"):
            return None
        fitting = (s for s, names in self.wanted.items() if re.fullmatch(names, _words(name)))
        if (slot := next(iter(self.wanted) if self._loose else fitting, None)) is None:
            return None
        del self.wanted[slot]
        if slot == "path":
            insists = _has("absolute", f"{name} {schema.get('description')}")
            slot = "absolute" if self._absolute != insists else "path"
        if schema["type"] == "string":
            return f"${{{slot}}}"
        if slot != "command":
            return [f"${{{slot}}}"]
        ways = ["${words}", ["sh", "-c", "${command}"], ["${command}"]]
        return ways[(self._array - _has("commands|cmds", name)) % 3]

    def _extra(self, name: str, schema: dict[str, Any], depth: int) -> Any:
        if "const" in schema:
            return schema["const"]
        if (options := schema.get("enum")) and isinstance(options, list):
            apt = (option for option in options if _has(_VERBS.get(self._role, _YES), option))
            return next(apt, schema.get("default", options[0]))
        if schema.get("default") is not None or schema["nullable"]:
            return schema.get("default")
        match schema["type"]:
            case "boolean":
                return _has(f"wait|block|blocking|capture|shell|{_YES}", name)
            case "integer" | "number":
                return self._number(name, schema)
            case "object":
                return self.object(schema, depth + 1)
            case "array":
                count = min(_bound(schema, "minItems", 0), 10) if depth < _DEPTH else 0
                items = self._plain(schema.get("items"))
                return [self._extra(name, items, depth + 1) for _ in range(int(count))]
        if _has("cwd|dir|directory|workdir|folder|path", name):
            return "${folder}" if self._absolute else "."
        if _has(_LANGUAGE, name):
            return "bash"
        if _has("stdin|input", name):
            return ""
        text = "step".ljust(int(min(_bound(schema, "minLength", 0), 1000)), "s")
        return text[: int(_bound(schema, "maxLength", 1000))]

    def _number(self, name: str, schema: dict[str, Any]) -> float:
        about = f"{name} {schema.get('description', '')}"
        if _has("offset|start|from|begin", name):
            wish = self._first
        elif _has("timeout|time|wait|deadline|seconds|ms", name):
            wish = 60 if _has("s|secs?|seconds", about) else 60_000
        else:
            wish = 1 if _has("replacements|occurrences", name) else 10_000
        high = min(
            _bound(schema, "maximum", wish), _bound(schema, "exclusiveMaximum", wish + 1) - 1
        )
        low = max(_bound(schema, "minimum", 0), _bound(schema, "exclusiveMinimum", -1) + 1)
        return max(low, min(wish, high))


def _is_extra(name: str) -> bool:
    about = "description|reason|why|explanation|purpose|thought"
    return _has(f"{about}|cwd|dir|workdir|id|{_LANGUAGE}", name)


def _bound(schema: Mapping[str, Any], key: str, otherwise: float) -> float:
    value = schema.get(key)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else otherwise
