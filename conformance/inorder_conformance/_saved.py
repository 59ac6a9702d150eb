"""Counterexamples as files. A story becomes shell commands and paths, so a file is checked."""

import inspect
import json
import re
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import jsonschema

from inorder_conformance import _story as s
from inorder_conformance._agents import story as agent
from inorder_conformance._catalogue import SCRIPTS
from inorder_conformance._commands import CLOCKS
from inorder_conformance._faults import FAULTS, STORE_EDGES
from inorder_conformance._scripts import FILTERS
from inorder_conformance._target import ConformError
from inorder_conformance._tools import BODIES, OUTSIDE, Entry

FORMAT = "inorder-counterexample"
VERSION = 1
MAX_BYTES = 1 << 20

_STEPS = {kind.__name__.lower(): kind for kind in typing.get_args(s.Step | s.During)}
_WORD = r"(?!\.\.?(/|$))[A-Za-z0-9_.][A-Za-z0-9_.-]{0,99}"
_NAME = {"type": "string", "pattern": f"^{_WORD}$(?!\n)"}
_PATH = {"type": "string", "pattern": f"^({re.escape(OUTSIDE)})?{_WORD}(/{_WORD})?$(?!\n)"}
_TEXT = {"type": "string", "pattern": "^(?!\\.\\.?$)(?!-)[A-Za-z0-9_.-]{0,1000}$(?!\n)"}
_IDENTIFIER = {"type": "string", "pattern": f"^(STORY_[A-Z]+|{'|'.join(s.VARIABLES)})$(?!\n)"}
_PLAIN_WORDS = (
    "names and texts are made of ASCII letters, digits, '_', '.' and '-', a path has at most two"
    " names and no '..', and a variable is STORY_ and capitals, or one that the catalogue sets"
)
_STRING = {"type": "string", "pattern": "^[ -~]{0,1000}$(?!\n)"}
_COUNT = {"type": "integer", "minimum": 0}
_SECONDS = {"type": "number", "exclusiveMinimum": 0, "maximum": 60}


def _object(required: Mapping[str, Any], **optional: Any) -> dict[str, Any]:
    properties = {**required, **optional}
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }


def _list(items: Mapping[str, Any], least: int = 0) -> dict[str, Any]:
    return {"type": "array", "items": items, "minItems": least}


def _by(field: str, cases: Mapping[str, Any]) -> dict[str, Any]:
    """An object whose `field` says which schema it follows."""
    rules = [
        {"if": {"properties": {field: {"const": name}}, "required": [field]}, "then": schema}
        for name, schema in cases.items()
    ]
    tag = {field: {"enum": list(cases)}}
    return {"type": "object", "properties": tag, "required": [field], "allOf": rules}


def _schema() -> dict[str, Any]:
    special: dict[str, Any] = {"path": _PATH, "source": _PATH, "key": _NAME, "name": _IDENTIFIER}
    special |= {"value": {}, "mode": {"enum": ["600", "644", "700", "755"]}}
    special |= {"left": _STRING, "right": _STRING, "clock": {"enum": list(CLOCKS)}}
    special["code"] = {"enum": [str(code) for code in range(124)]}  # higher ones have meanings
    parameters = {name: list(inspect.signature(f).parameters)[1:] for name, f in BODIES.items()}
    parameters |= {"where": [], "stamp": [], "getenv": ["name"], "complain": ["text", "code"]}
    parameters |= {"inherits": [], "rant": ["text"], "perish": [], "second": ["clock"]}
    script = {"enum": list(SCRIPTS)}
    options = {
        "hold": _list({"enum": [*s.EDGES, *STORE_EDGES]}),
        "cwd": _NAME,
        "env": {"type": "object", "propertyNames": _IDENTIFIER, "additionalProperties": _TEXT},
        "timeout": _SECONDS,
        "approval": {"enum": ["allow", "deny", "twice"]},
        "guess": _TEXT,
        "then_append": _TEXT,
    }
    tools = {
        tool: _object({"tool": {}, "args": args}, asked=args, **options)
        for tool, names in parameters.items()
        for args in [_object({name: special.get(name, _TEXT) for name in names})]
    }
    tools["script"] = _object(
        {"tool": {}, "args": _object({"name": script}, filter={"enum": list(FILTERS)})}, **options
    )
    calls = {"calls": _list(_by("tool", tools), 1)}
    numbers = {"mode": {"enum": [0o600, 0o644, 0o700, 0o755]}}
    mtime = {"type": "integer", "minimum": 0, "maximum": 1_400_000_000}
    entry = _object(
        {"kind": {"enum": ["file", "dir", "link"]}, "text": _TEXT, **numbers, "mtime": mtime}
    )
    fields: dict[str, dict[str, Any]] = {
        "change": {"path": _PATH, "entry": {"anyOf": [{"type": "null"}, entry]}},
        "update": {"key": _NAME, "value": _TEXT},
        "wait": {"seconds": _SECONDS},
        "review": {"accept": _COUNT},
        "fault": {"name": _PATH, "how": {"enum": list(FAULTS)}},
        "meddle": {"script": script},
        "decide": {"call": _COUNT},
        "landing": {"path": _NAME},
        "catch": {"path": _PATH},
        **dict.fromkeys(("draft", "turn", "macro", "propose"), calls),
    }

    def steps(union: Any, **extras: dict[str, Any]) -> dict[str, Any]:
        names = (kind.__name__.lower() for kind in typing.get_args(union))
        cases = {n: _object({"step": {}, **fields.get(n, {})}, **extras.get(n, {})) for n in names}
        return _list(_by("step", cases))

    change = _object({"step": {"const": "change"}, **fields["change"]})
    kill = {"meanwhile": _list(change), "detour": {"type": "boolean"}}
    meddle = {"rival": {"type": "boolean"}}
    during = {"during": steps(s.During, kill=kill, catch={"nth": _COUNT}, meddle=meddle)}
    optional: dict[str, dict[str, Any]] = {
        "turn": during,
        "meddle": meddle,
        "draft": {**during, "settle": {"type": "boolean"}},
        "fork": {"back": {**_COUNT, "minimum": 1}, "paused": {"type": "boolean"}},
        "configure": {
            "umask": {"enum": [0o002, 0o022, 0o077]},
            "open_files": {"enum": [512, 1024]},
            "variable": _NAME,
        },
    }
    return _object(
        {
            "form": {"enum": ["functions", "commands"]},
            "files": {"type": "object", "propertyNames": _PATH, "additionalProperties": entry},
            "steps": steps(s.Step, **optional),
        }
    )


def encode(story: s.Story) -> dict[str, Any]:
    return {"form": story.form, "files": _plain(story.files), "steps": _plain(story.steps)}


def _plain(value: Any) -> Any:
    if isinstance(value, Entry):
        return value._asdict()
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if not attrs.has(type(value)):
        return value
    fields = {
        field.name: _plain(item)
        for field in attrs.fields(type(value))
        if (item := getattr(value, field.name)) != field.default and (item or field.name != "env")
    }
    return fields if isinstance(value, s.Act) else {"step": type(value).__name__.lower(), **fields}


def decode(story: Mapping[str, Any]) -> s.Story:
    files = {path: _entry(entry) for path, entry in story["files"].items()}
    return s.Story(files, tuple(map(_step, story["steps"])), story["form"])


def _entry(plain: Mapping[str, Any]) -> Entry:
    """JSON Schema takes 420.0 for an integer, and a system call does not."""
    return Entry(plain["kind"], plain["text"], int(plain["mode"]), int(plain["mtime"]))


def _step(plain: Mapping[str, Any]) -> Any:
    fields = dict(plain)
    if "calls" in fields:
        fields["calls"] = tuple(
            s.Act(**{**call, "hold": tuple(call.get("hold", ()))}) for call in fields["calls"]
        )
    for name in fields.keys() & {"during", "meanwhile"}:
        fields[name] = tuple(map(_step, fields[name]))
    if fields.get("entry"):
        fields["entry"] = _entry(fields["entry"])
    for name in fields.keys() & {"accept", "call", "nth", "back", "umask", "open_files"}:
        fields[name] = int(fields[name])
    return _STEPS[fields.pop("step")](**fields)


@attrs.frozen
class Saved:
    target: str
    anomaly: str
    story: s.Story | agent.Story


def dumps(target: str, anomaly: str, story: Mapping[str, Any]) -> str:
    head = {"format": FORMAT, "version": VERSION, "target": target, "anomaly": anomaly}
    return json.dumps({**head, "story": story}, indent=1) + "\n"


def load(path: Path) -> Saved:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ConformError(f"{path} is larger than a counterexample may be (1 MiB)")
        return _checked(json.loads(data))
    except OSError as error:
        raise ConformError(f"cannot read {path}: {error.strerror}") from None
    except RecursionError:
        raise ConformError(f"{path} is nested too deeply to be a counterexample") from None
    except json.JSONDecodeError as error:
        raise ConformError(f"{path} cannot be replayed: it is not JSON. {error}") from None
    except ValueError as error:
        raise ConformError(f"{path} cannot be replayed: {error}") from None


def _checked(saved: Any) -> Saved:
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise ValueError("it is not a counterexample. Make one with --save")
    if saved.get("version") != VERSION:
        version = saved.get("version")
        raise ValueError(f"it has version {version!r:.20}, and this release reads {VERSION}")
    named = str(saved.get("target", "")), str(saved.get("anomaly", ""))
    if isinstance(saved.get("story"), dict) and saved["story"].get("form") == agent.FORM:
        return Saved(*named, agent.decode(saved["story"]))
    errors = jsonschema.Draft202012Validator(_schema()).iter_errors(saved.get("story"))
    if (wrong := jsonschema.exceptions.best_match(errors)) is not None:
        problem = wrong.message[:200]
        if wrong.validator == "pattern":
            problem = f"{wrong.instance!r:.60} is not allowed: {_PLAIN_WORDS}"
        raise ValueError(f"in its story, at {wrong.json_path}: {problem}")
    story = decode(saved["story"])
    folders = {"", *(path for path, entry in story.files.items() if entry.kind == "dir")}
    if orphan := next((p for p in story.files if p.rpartition("/")[0] not in folders), None):
        raise ValueError(f"its file {orphan} has no directory")
    if not story.fits(story.needs()):
        raise ValueError(f"a story of {story.form} cannot hold its calls")
    return Saved(*named, story)
