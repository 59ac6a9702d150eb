"""Reading a log, one line at a time."""

import codecs
import io
import json
from collections.abc import Iterator
from typing import Any

import attrs

from inorder_core._log import codec
from inorder_core._machine.commands import Command
from inorder_core._machine.events import Event
from inorder_core._machine.state import Chooser
from inorder_core._paths import StrPath

MAX_LINE = 256 * 1024 * 1024


class UnreadableLog(Exception):
    """The file is not a log that this release can read."""


@attrs.frozen
class Header:
    """A run starts, from the initial state."""

    line: int
    modes: frozenset[Chooser]


@attrs.frozen
class LoggedStep:
    line: int
    event: Event
    commands: tuple[Command, ...]


@attrs.frozen
class Note:
    line: int
    kind: str
    fields: dict[str, Any]


@attrs.frozen
class Cut:
    """A run ends in the middle of this line."""

    line: int


Item = Header | LoggedStep | Note | Cut


def read_log(path: StrPath) -> Iterator[Item]:
    started = False
    broken: tuple[int, str] | None = None  # It was cut off, unless more of the same run follows.
    for number, text in _lines(path):
        try:
            value = json.loads(text)
        except (ValueError, RecursionError) as error:
            if broken or not started or not _stops_short(error):
                raise _not_json(path, *(broken or (number, _describe(error))), started) from None
            broken = number, _describe(error)
            continue
        try:
            item = _item(number, value, started)
        except codec.Malformed as error:
            raise UnreadableLog(f"{path}, line {number}: {error}") from None
        if broken:
            if not isinstance(item, Header):
                raise _not_json(path, *broken, started)
            yield Cut(broken[0])
        started, broken = True, None
        yield item
    if not started:
        raise UnreadableLog(f"{path} is empty")
    if broken:
        yield Cut(broken[0])


def _lines(path: StrPath) -> Iterator[tuple[int, str]]:
    try:
        with open(path, "rb") as raw:
            wide = raw.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            file = io.TextIOWrapper(raw, "utf-16" if wide else "utf-8", errors="surrogateescape")
            for number, text in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
                if len(text) > MAX_LINE:
                    raise UnreadableLog(f"{path}, line {number}: over {MAX_LINE:,} characters long")
                # Joining saved logs leaves a byte order mark at the start of each.
                if text := text.lstrip("\ufeff").strip():
                    yield number, text
    except (OSError, UnicodeError) as error:
        raise UnreadableLog(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _stops_short(error: Exception) -> bool:
    """Whether the line is the start of a JSON object, and not a whole one with a fault in it."""
    if not isinstance(error, json.JSONDecodeError) or not error.doc.startswith("{"):
        return False
    in_last_token = set(error.doc[error.pos :]).isdisjoint('{}[],:"')
    return error.msg.startswith("Unterminated") or (in_last_token and error.msg != "Extra data")


def _describe(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg}, column {error.colno}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)


def _not_json(path: StrPath, line: int, why: str, started: bool) -> UnreadableLog:
    hint = "" if started else ". An inorder log has one JSON object on each line"
    return UnreadableLog(f"{path}, line {line}: not JSON ({why}){hint}")


def _item(line: int, value: Any, started: bool) -> Item:
    fields = value if isinstance(value, dict) else {}
    if started and "event" in fields:
        commands = fields.get("commands")
        if not isinstance(commands, list):
            raise codec.Malformed("an event needs `commands`, the list of those that followed it")
        event = codec.decode_event(fields["event"])
        return LoggedStep(line, event, tuple(map(codec.decode_command, commands)))
    if started and isinstance(fields.get("note"), str):
        return Note(line, fields.pop("note"), fields)
    if fields.get("format") != codec.FORMAT:
        if started:
            raise codec.Malformed("it is neither a header, an event nor a note")
        raise codec.Malformed(f'not an inorder log, which starts with {{"format":"{codec.FORMAT}"')
    version = fields.get("version")
    if type(version) is not int or version != codec.VERSION:
        raise codec.Malformed(
            f"the log has version {version!r:.20}, and this release reads version {codec.VERSION}."
            " Use the release of inorder that wrote it, or a later one"
        )
    return Header(line, codec.decoder(frozenset[Chooser])(fields.get("modes", [])))
