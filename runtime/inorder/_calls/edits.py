"""Which files a call to an agent's own file tools names. It only steers guesses."""

import re

from inorder_core import Call

_EDITING_TOOL = re.compile(r"write|edit|creat|insert|replace|patch", re.IGNORECASE)
_PATH_ARGUMENTS = (
    "file_path",
    "path",
    "notebook_path",
    "filename",
    "file",
    "target_file",
    "filePath",
    "absolute_path",
)
_PATCHED = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.{1,255})$", re.MULTILINE)


def edited_by(call: Call) -> tuple[str, ...]:
    """The files that a call edits, to judge by its tool's name and its arguments."""
    viewing = call.args.get("command") == "view"
    return files_given(call) if _EDITING_TOOL.search(call.tool) and not viewing else ()


def files_given(call: Call) -> tuple[str, ...]:
    values = (call.args.get(name) for name in _PATH_ARGUMENTS)
    patch = call.args.get("input") or call.args.get("patchText")
    named = (value for value in values if isinstance(value, str) and 0 < len(value) < 256)
    return (*named, *_PATCHED.findall(patch if isinstance(patch, str) else ""))
