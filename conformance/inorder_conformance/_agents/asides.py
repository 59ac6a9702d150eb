"""Answer a request that is beside the story, in the form that it asks for."""

import json
from typing import Any

from inorder_conformance._agents.model import Reply, Request, ToolCall
from inorder_conformance._agents.tools import sample

_FORMS = ("response_format", "text", "output_config", "output_format")


def answer(request: Request) -> Reply:
    tools = [tool for tool in request.tools if request.forced in (None, tool.name)]
    # Only once in a conversation, or an agent with one tool that is no shell would never end.
    if request.must_call and len(tools) == 1 and not request.history.exchanges:
        arguments = json.dumps(sample(tools[0].schema))
        return Reply("", [ToolCall("call_aside", tools[0].name, arguments)])
    for form in map(request.body.get, _FORMS):
        if "json" in str(form):
            return Reply(json.dumps(sample(_schema_in(form))))
    return Reply("Scripted session")


def _schema_in(form: Any) -> Any:
    while isinstance(form, dict) and "schema" not in form:
        form = form.get("json_schema", form.get("format"))
    return form["schema"] if isinstance(form, dict) else None
