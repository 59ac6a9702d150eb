"""Read back the report that ``--json`` wrote."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import jsonschema

from inorder_conformance._results import (
    REPORT_VERSION,
    Audit,
    Counterexample,
    Counts,
    Finding,
    Moment,
    Report,
    Verdict,
)
from inorder_conformance._target import ConformError

MAX_BYTES = 64 << 20


def _object(**fields: Any) -> dict[str, Any]:
    properties = {k: v if isinstance(v, dict) else {"type": v} for k, v in fields.items()}
    return {"type": "object", "properties": properties, "required": list(fields)}


def _list(items: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


_MAYBE_TEXT = ["string", "null"]
_MOMENT = _object(
    actor="string", action="string", expected=_MAYBE_TEXT, actual=_MAYBE_TEXT, diverges="boolean"
)
_EXAMPLE = _object(summary="string", timeline=_list(_MOMENT), story="object", calls="integer")
_FINDING = _object(
    anomaly="string",
    explanation="string",
    verdict={"enum": list(Verdict)},
    note="string",
    counts=_object(**dict.fromkeys(attrs.fields_dict(Counts), "integer")),
    counterexample={**_EXAMPLE, "type": ["object", "null"]},
)
_FINDING["properties"]["advice"] = {"type": "string"}  # the first reports have none
_AUDIT = _object(
    target="string",
    runtime="string",
    capabilities=_list({"type": "string"}),
    disclaims={"type": "object", "additionalProperties": {"type": "string"}},
    clock_lease="number",
    findings=_list(_FINDING),
    error=_MAYBE_TEXT,
    seconds="number",
)
_REPORT = _object(seed="integer", audits=_list(_AUDIT))


def load(path: Path) -> Report:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError("it is larger than 64 MiB")
        return _report(json.loads(data))
    except OSError as error:
        raise ConformError(f"cannot read {path}: {error.strerror}") from None
    except RecursionError:
        raise ConformError(f"{path} is nested too deeply to be a report") from None
    except ValueError as error:
        raise ConformError(f"{path} is not a report from --json: {error}") from None


def _report(plain: Any) -> Report:
    version = plain.get("version") if isinstance(plain, dict) else None
    if version != REPORT_VERSION:
        raise ValueError(f"it has version {version!r:.20}, and this release reads {REPORT_VERSION}")
    if wrong := next(jsonschema.Draft202012Validator(_REPORT).iter_errors(plain), None):
        raise ValueError(f"at {wrong.json_path}: {wrong.message[:200]}")
    return Report(plain["seed"], tuple(map(_audit, plain["audits"])))


def _fields(kind: type, plain: Mapping[str, Any], **decoded: Any) -> dict[str, Any]:
    return {name: plain[name] for name in attrs.fields_dict(kind) if name in plain} | decoded


def _audit(plain: Mapping[str, Any]) -> Audit:
    findings, can = tuple(map(_finding, plain["findings"])), tuple(plain["capabilities"])
    return Audit(**_fields(Audit, plain, findings=findings, capabilities=can))


def _finding(plain: Mapping[str, Any]) -> Finding:
    if (example := plain["counterexample"]) is not None:
        timeline = tuple(Moment(**_fields(Moment, moment)) for moment in example["timeline"])
        example = Counterexample(**_fields(Counterexample, example, timeline=timeline))
    counts = Counts(*(int(plain["counts"][name]) for name in attrs.fields_dict(Counts)))
    verdict = Verdict(plain["verdict"])
    return Finding(
        **_fields(Finding, plain, verdict=verdict, counts=counts, counterexample=example)
    )
