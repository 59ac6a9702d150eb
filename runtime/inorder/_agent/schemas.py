"""Describing tools to a model, and checking a call against that description."""

import inspect
import types
import typing
from collections.abc import Mapping
from typing import Any

from inorder._agent.models import Schema
from inorder._api.engine import Engine
from inorder._calls.interface import COMMAND_TOOL
from inorder_core import Call, Tool

_TYPES: dict[object, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}


def describe(engine: Engine) -> list[Schema]:
    """The executor's tools, from their signatures and docstrings."""
    schemas = [_describe(tool) for tool in engine.tools()]
    if engine.has_commands:
        about = "Run a command with bash in the workspace."
        schemas.append(_schema(COMMAND_TOOL, about, {"command": {"type": "string"}}, ["command"]))
    return schemas


def _describe(tool: Tool) -> Schema:
    try:
        signature = inspect.signature(tool.function, eval_str=True)
        parameters = list(signature.parameters.values())[tool.takes_context :]
    except NameError:  # An annotation that only a type checker can resolve.
        parameters = list(tool.signature.parameters.values())
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return _schema(
        tool.name,
        inspect.getdoc(tool.function) or "",
        {p.name: _of_type(p.annotation) for p in named},
        [p.name for p in named if p.default is p.empty],
        closed=all(p.kind is not p.VAR_KEYWORD for p in parameters),
    )


def _schema(
    name: str, about: str, properties: Schema, required: list[str], closed: bool = True
) -> Schema:
    parameters: Schema = {"type": "object", "properties": properties, "required": required}
    parameters |= {"additionalProperties": False} if closed else {}
    function = {"name": name, "description": about, "parameters": parameters}
    return {"type": "function", "function": function}


def _of_type(annotation: Any) -> Schema:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_of_type(argument) for argument in arguments]}
    if origin is typing.Literal:
        return {"enum": list(arguments)}
    if origin is list:
        return {"type": "array", "items": _of_type(arguments[0]) if arguments else {}}
    name = _TYPES.get(origin or annotation)
    return {"type": name} if name else {}


def is_valid(call: Call, parameters: Mapping[str, Schema]) -> bool:
    import jsonschema
    import referencing

    if call.tool not in parameters:
        return False
    # With a registry of its own, the validator fetches no reference from the network.
    registry: referencing.Registry[Any] = referencing.Registry()
    try:
        validator = jsonschema.Draft202012Validator(parameters[call.tool], registry=registry)
        return validator.is_valid(dict(call.args))
    except Exception:  # A schema that cannot be applied vouches for nothing.
        return False
