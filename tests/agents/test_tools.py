"""Tools are recognised from their schemas."""

import json

import jsonschema
import pytest

from inorder_conformance._agents.model import Offer, messages
from inorder_conformance._agents.tools import guesses

S, N, B = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
LIST = {"type": "array", "items": S}
VALUES = {"command": "ls -l", "path": "p", "absolute": "/p", "old": "o", "new": "n", "text": "t"}


def needs(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


SHAPES = [("remove", "path"), ("read", "path"), ("run", "cmd")]
ACTIONS = needs(action={"anyOf": [needs(kind={"const": k}, **{field: S}) for k, field in SHAPES]})
OTHERS = [
    Offer("get_weather", "The weather", needs(city=S)),
    Offer("list_dir", "Show a folder", needs(path=S)),
    Offer("view_image", "", needs(path=S)),
    Offer("delete_file", "", needs(path=S)),
]


def spelled(role, *offers):
    calls = [guess.call("id", folder="/", **VALUES) for guess in guesses(role, [*OTHERS, *offers])]
    return [call.arguments if call.free else json.loads(call.arguments) for call in calls]


@pytest.mark.parametrize(
    ("role", "name", "schema", "arguments"),
    [
        ("shell", "bash", needs(command=S), {"command": "ls -l"}),
        ("shell", "x", needs(cmdLine=S), {"cmdLine": "ls -l"}),
        ("shell", "bash", {"properties": {"command": {}, "restart": B}}, {"command": "ls -l"}),
        ("shell", "exec", needs(argv=LIST), {"argv": ["ls", "-l"]}),
        ("shell", "shell", needs(commands=LIST), {"commands": ["ls -l"]}),
        ("shell", "spawn", needs(program=S, args=LIST), {"program": "ls", "args": ["-l"]}),
        ("shell", "terminal", needs(reason=S, input=S), {"reason": "step", "input": "ls -l"}),
        (
            "shell",
            "run",
            needs(
                script=S,
                cwd=S,
                timeout=N | {"maximum": 30},
                background=B,
                risk={"enum": ["low", "high"]},
                env={"type": "object"},
                user={"type": ["string", "null"]},
                note=S | {"minLength": 6},
            ),
            {"script": "ls -l", "cwd": ".", "timeout": 30, "background": False, "risk": "low"}
            | {"env": {}, "user": None, "note": "stepss"},
        ),
        (
            "shell",
            "computer",
            needs(request={"$ref": "#/$defs/R"})
            | {"$defs": {"R": needs(action={"enum": ["wait", "run"]}, cmd={"anyOf": [S, LIST]})}},
            {"request": {"action": "run", "cmd": "ls -l"}},
        ),
        ("shell", "run", needs(language=S, code=S), {"language": "bash", "code": "ls -l"}),
        ("shell", "workspace", ACTIONS, {"action": {"kind": "run", "cmd": "ls -l"}}),
        ("read", "workspace", ACTIONS, {"action": {"kind": "read", "path": "p"}}),
        ("read", "view", needs(filePath=S), {"filePath": "p"}),
        ("read", "read", needs(absolute_path=S), {"absolute_path": "/p"}),
        ("read", "cat", needs(file=S, start=N | {"minimum": 1}), {"file": "p", "start": 1}),
        (
            "edit",
            "change",
            needs(path=S, edits={"type": "array", "items": needs(oldText=S, newText=S)}),
            {"path": "p", "edits": [{"oldText": "o", "newText": "n"}]},
        ),
        (
            "edit",
            "edit",
            needs(replace_all=B, file=S, search=S, replace=S),
            {"replace_all": False, "file": "p", "search": "o", "replace": "n"},
        ),
        ("write", "save_file", needs(filename=S, body=S), {"filename": "p", "body": "t"}),
    ],
)
def test_the_first_guess_fits_the_schema(role, name, schema, arguments):
    assert spelled(role, Offer(name, "", schema))[0] == arguments
    jsonschema.validate(arguments, schema)


def test_an_array_is_also_tried_through_a_shell():
    assert {"command": ["sh", "-c", "ls -l"]} in spelled(
        "shell", Offer("sh", "", needs(command=LIST))
    )


@pytest.mark.parametrize("role", ["shell", "read", "edit", "write"])
def test_other_tools_are_left_alone(role):
    assert spelled(role) == []


def test_anthropics_own_tools_have_no_schema_and_are_known():
    tools = [{"type": "bash_20250124", "name": "bash"}]
    tools += [{"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"}]
    offers = messages.offers({"tools": tools})
    assert spelled("shell", *offers)[0] == {"command": "ls -l"}
    assert spelled("read", *offers)[0] == {"command": "view", "path": "p"}
    edit = {"command": "str_replace", "path": "p", "old_str": "o", "new_str": "n"}
    assert spelled("edit", *offers)[0] == edit


def test_a_patch_tool_takes_free_text():
    assert "Update File: p\n@@\n-o\n+n\n" in spelled("edit", Offer("apply_patch"))[0]
    (wrapped, *_) = spelled("edit", Offer("apply_patch", "", needs(input=S)))
    assert "Update File: p\n@@\n-o\n+n\n" in wrapped["input"]


@pytest.mark.parametrize(
    "schema",
    [
        [],
        {"properties": 1, "required": 1},
        needs(command=S, tree={"$ref": "#"}),
        needs(command=S, odd=True, list={"type": "array", "minItems": "x", "items": []}),
        needs(command=S, loop={"$ref": "#/properties/loop"}, n=N | {"exclusiveMinimum": True}),
    ],
)
def test_an_odd_schema_gives_a_guess_or_none(schema):
    assert all(each["command"] == "ls -l" for each in spelled("shell", Offer("bash", "", schema)))
