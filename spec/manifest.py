"""The models that models.toml lists, and the TLC configuration of each."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from enum import StrEnum, auto
from pathlib import Path
from typing import Any

from attrs import frozen

PATH = Path(__file__).with_name("models.toml")
VERSION = 1
DEADLOCK = "deadlock"  # TLC looks for one in every model, so no configuration names it.

Constant = int | list[str]

_INHERITED = {"overrides", "also", "waive"}
_FLAGS = {"coverage", "deep", "hangs"}
_OWN = {"kind", "about", "like", "violates", "states", "steps", "constraint", *_FLAGS}


class ManifestError(Exception):
    pass


class Kind(StrEnum):
    HOLDS = auto()
    WITNESS = auto()
    BROKEN = auto()
    UNPROMISED = auto()


@frozen
class Model:
    name: str
    kind: Kind
    about: str
    constants: Mapping[str, Constant]
    checks: Sequence[str]
    overrides: Mapping[str, str]
    like: str = ""
    violates: str = ""
    constraint: str = ""
    coverage: bool = False
    deep: bool = False
    hangs: bool = False
    states: int = 0  # Recorded for a model that holds.
    steps: int = 0  # Recorded for any other: the length of its shortest counterexample.

    def assignments(self) -> list[str]:
        return [
            "CONSTANTS",
            *(f"  {name} = {_literal(value)}" for name, value in self.constants.items()),
            *(f"  {name} <- {other}" for name, other in self.overrides.items()),
        ]


@frozen
class Manifest:
    models: Sequence[Model]
    action_properties: Sequence[str]
    temporal_properties: Sequence[str]
    decisions: Sequence[str]
    least_states: int
    least_deep_states: int = 0
    features: Sequence[str] = ()  # Each two of them must meet in some model that holds.

    def config(self, model: Model, *, notes: bool = True) -> str:
        fair = any(name in self.temporal_properties for name in model.checks)
        properties = {*self.action_properties, *self.temporal_properties}
        spec = "HangingSpec" if model.hangs else "FairSpec" if fair else "Spec"
        lines = [f"SPECIFICATION {spec}", *model.assignments()]
        lines += [f"CONSTRAINT {model.constraint}"] if model.constraint else []
        lines += [f"{'PROPERTY' if n in properties else 'INVARIANT'} {n}" for n in model.checks]
        if notes and model.kind is Kind.HOLDS and not model.deep:
            lines.append("INVARIANTS Census Meetings")
        return "\n".join([*lines, ""])


def load(path: Path = PATH) -> Manifest:
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if data.get("version") != VERSION:
            raise ValueError(f"its version is {data.get('version')}, and only {VERSION} is known")
        models = [_model(name, data) for name in data["models"]]
        return Manifest(
            models,
            data["action_properties"],
            data["temporal_properties"],
            data["decisions"],
            data["least_states"],
            data.get("least_deep_states", 0),
            data.get("features", ()),
        )
    except KeyError as error:
        raise ManifestError(f"Cannot read {path}: {error} is missing.") from error
    except (OSError, ValueError) as error:
        raise ManifestError(f"Cannot read {path}: {error}.") from error


def record(name: str, key: str, figure: int, path: Path = PATH) -> None:
    """Replace one recorded figure, and leave the rest of the file as it is."""
    line = rf"(^\[models\.{re.escape(name)}\]\n(?:(?!\[).*\n)*?{key} = )[\d_]+"
    text = path.read_text(encoding="utf-8")
    text, found = re.subn(line, rf"\g<1>{figure:_}", text, flags=re.M)
    if not found:
        raise ManifestError(f"The model {name} in {path} has no `{key}`. Add `{key} = 0`.")
    path.write_text(text, encoding="utf-8")


def _model(name: str, data: Mapping[str, Any]) -> Model:
    own, defaults = data["models"][name], data["defaults"]
    if unknown := sorted(own.keys() - defaults.keys() - _INHERITED - _OWN):
        raise ValueError(f"the model {name} has the unknown key {unknown[0]}")
    base = data["models"][own["like"]] if "like" in own else {}
    if "like" in base:
        raise ValueError(f"the model {name} is like {own['like']}, which is itself like another")
    table = {**defaults, **{key: base[key] for key in base.keys() - _OWN}, **own}
    for key, default in defaults.items():
        if type(table[key]) is not type(default):
            raise ValueError(f"{key} of the model {name} is not of type {type(default).__name__}")
    kind, violates = Kind(own["kind"]), own.get("violates", "")
    if (kind is Kind.HOLDS) == bool(violates):
        raise ValueError(f"the model {name} needs `violates` if and only if it does not hold")
    # A fault may break several promises, and TLC stops at the first.
    promises = [] if kind is Kind.BROKEN else [*data["promises"], *table.get("also", [])]
    checks = [p for p in promises if p != violates and p not in table.get("waive", [])]
    return Model(
        name=name,
        kind=kind,
        constants={key: table[key] for key in defaults},
        checks=checks if violates in ("", DEADLOCK) else [*checks, violates],
        overrides={**base.get("overrides", {}), **own.get("overrides", {})},
        about=own["about"],
        **{key: own[key] for key in own.keys() & _OWN - {"kind", "about"}},
    )


def _literal(value: Constant) -> str:
    return str(value) if isinstance(value, int) else "{" + ", ".join(map(json.dumps, value)) + "}"
