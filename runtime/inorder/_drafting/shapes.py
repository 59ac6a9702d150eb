"""Telling calls apart, and telling which are alike."""

import hashlib
import re

from inorder._calls.interface import COMMAND_TOOL
from inorder._calls.pipeline import split
from inorder._drafting.commands import parse
from inorder_core import Call

_LONGEST_KEY = 200
_WORD = r"""(?:[^\s;&|'"]|'[^']*'|"[^"]*")++"""
_OPENING = re.compile(
    rf"\s*(?:(?:cd +(?P<folder>{_WORD})|(?:source|\.|export|set|exec)(?: +(?:2>&1|{_WORD}))+)"
    rf"\s*(?:&&|;|\n)|timeout +[\d.]+[smh]? )"
)


def command_of(call: Call) -> str | None:
    command = call.args.get("command") if call.tool == COMMAND_TOOL else None
    return command if isinstance(command, str) else None


def key_of(call: Call) -> str:
    """A short name for exactly this call. It only steers guesses: the core compares the calls."""
    # A candidate serves a command whatever its time limit.
    ignored = "timeout" if call.tool == COMMAND_TOOL else None
    text = f"{call.tool}{sorted(item for item in call.args.items() if item[0] != ignored)!r}"
    if len(text) <= _LONGEST_KEY:
        return text
    return hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=16).hexdigest()


def gist_of(call: Call) -> str:
    """Like `key_of`, but the same whatever filter shows a command's output."""
    pipeline = split(command_of(call) or "")
    return key_of(with_command(call, pipeline.unfiltered) if pipeline else call)


def bare(command: str) -> tuple[list[str], str]:
    """The folders that a command enters, and its text without what agents put around it."""
    pipeline = split(command)
    folders: list[str] = []
    text = pipeline.head if pipeline else command
    while opening := _OPENING.match(text):
        folders += filter(None, [opening["folder"]])
        text = text[opening.end() :]
    return folders, text.strip().removesuffix("2>&1").rstrip()


def shape_of(call: Call) -> str:
    """What this call shares with others that should take about as long."""
    command = command_of(call)
    return call.tool if command is None else f"$ {parse(command).shape}"


def with_command(call: Call, command: str) -> Call:
    """Another command with this one's directory, environment and limit."""
    return Call(call.tool, {**call.args, "command": command})
