"""Noticing a log whose calls no reader understood, so that it is not taken for one without any."""

import re
from typing import Any

_KEY = re.compile(
    r"(tool|function)_?(calls?|uses?|invocations?|requests?|results?|responses?)", re.IGNORECASE
)
_TYPE = re.compile(
    r"(dynamic-)?tool([-._A-Z].*)?|function_call|\w+_(tool_use|tool_call|shell_call)"
)
_TAG = re.compile(
    r"<(execute_command|read_file|write_to_file|replace_in_file|execute_bash|execute_ipython)>"
    r"|<\|?tool_call\|?>|<function=|<invoke name=|\[TOOL_CALLS\]|\nAction Input:"
)
"""Calls that are written in a reply's text."""
_IN_SPANS = re.compile(r"tool[-_ .]?(call|use)|execute_tool|function_call", re.IGNORECASE)

_NAMED = {
    "<execute_command>": "Cline or Roo Code",
    "<read_file>": "Cline or Roo Code",
    "<write_to_file>": "Cline or Roo Code",
    "<replace_in_file>": "Cline or Roo Code",
    "<execute_bash>": "CodeAct",
    "<execute_ipython>": "CodeAct",
    "tool-call": "the Vercel AI SDK, pydantic-ai or smolagents",
    "toolInvocations": "the Vercel AI SDK",
    "toolRequest": "Goose",
    "toolRequests": "GitHub Copilot CLI",
    "toolUse": "Amazon Bedrock",
}


def unread_calls(values: list[Any], *, spans: bool, damaged: bool) -> str | None:
    """Words for the first sign of a call, if there is one.

    In a damaged log, what is left of a known format's call is no such sign.
    """
    pending = list(reversed(values))
    while pending:
        value = pending.pop()
        if spans and _tells_of_a_call(value):
            return "its model asks for tools, but no span times one: trace them as `execute_tool`"
        if (sign := _sign(value)) and (sign in _NAMED or not damaged):
            whose = f"looks like a log of {_NAMED[sign]}" if sign in _NAMED else "holds tool calls"
            return f"it {whose} ({sign[:40]!r}), in a format that is not read"
        if isinstance(value, dict | list):
            pending += reversed(value.values() if isinstance(value, dict) else value)
    return None


def _tells_of_a_call(value: object) -> bool:
    texts = value if isinstance(value, dict) else [value] if isinstance(value, str) else ()
    return any(_IN_SPANS.search(text) and "parallel" not in text[:40] for text in texts)


def _sign(value: object) -> str | None:
    if not isinstance(value, dict):
        return None
    for key, member in value.items():
        if member and isinstance(member, dict | list) and _KEY.fullmatch(key):
            return str(key)
        if key == "action" and member and value.get("role") == "assistant":
            return str(key)
        if (
            key in ("type", "part_kind", "role")
            and isinstance(member, str)
            and _TYPE.fullmatch(member)
        ):
            return member
    if value.get("role") == "assistant" and (tag := _TAG.search(str(value.get("content")))):
        return tag[0]
    return None
