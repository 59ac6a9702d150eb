"""A file as JSON values: one document, or one value a line."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from inorder._recordings.fields import Malformed
from inorder._recordings.model import RecordingError

MAX_BYTES = 2**30

_DECODER = json.JSONDecoder()
_SEPARATORS = re.compile(r"[\s,:]*")
_UNFINISHED_TOKEN = re.compile(r"\\?[\w.+-]{0,5}(\\u?\w{0,3})?")
_LEADING_LINES = re.compile(r"\s*(\S[^\n]*)\s*(\S[^\n]*)?")
_BLANK = " \t\r\ufeff"


@attrs.frozen
class Source:
    path: Path
    values: list[Any]
    _lines: list[int]
    """The line on which each value starts."""
    _document: str = ""
    """The text, if it is one value spread over many lines."""

    def complain(self, problem: Malformed) -> RecordingError:
        for value, line in zip(self.values, self._lines, strict=True):
            route = _route_to(problem.holder, value)
            if route is not None:
                if self._document:
                    line = _line_of([*route, problem.key], self._document)
                return RecordingError(f"{self.path}:{line}: {problem}")
        return RecordingError(f"{self.path}: {problem}")


def load(path: Path) -> Source:
    content = _read_text(path)
    leading = _LEADING_LINES.match(content)
    if leading is None:
        raise RecordingError(f"{path}:1: the file is empty")
    if any(line and _is_whole_value(line) for line in (leading[1], _unindented(leading))):
        return _load_lines(path, content)
    return _load_document(path, content)


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_BYTES
            data = b"" if too_large else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise RecordingError(f"{path}: {error.strerror}") from None
    if too_large or len(data) > MAX_BYTES:
        raise RecordingError(f"{path}: larger than the limit of 1 GiB; split it")
    if data.startswith(b"\x1f\x8b"):
        raise RecordingError(f"{path}:1: compressed with gzip; unpack it first")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if wide else "utf-8-sig"
    try:
        # Not final: a log that is cut off may end inside a character.
        content = codecs.getincrementaldecoder(encoding)().decode(data, final=False)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise RecordingError(f"{path}:{line}: not valid UTF-8; save the file as UTF-8") from None
    return content if "\n" in content else content.replace("\r", "\n")


def _unindented(leading: re.Match[str]) -> str | None:
    """The second line, if it could be an event after a damaged first one."""
    damaged_event = leading[1].startswith('{"') and leading[2] is not None
    return leading[2] if damaged_event and leading.string[leading.start(2) - 1] == "\n" else None


def _is_whole_value(line: str) -> bool:
    line = line.strip(_BLANK)
    if line[:1] + line[-1:] not in ("{}", "[]"):
        return False
    if len(line) > 10_000:  # No need to parse it twice: indented JSON opens with a short line.
        return True
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _load_lines(path: Path, content: str) -> Source:
    values: list[Any] = []
    starts: list[int] = []
    # Not splitlines(): JSON strings may hold U+2028 and its kin unescaped.
    lines = content.rstrip().split("\n")
    for number, line in enumerate(lines, 1):
        if line := line.strip(_BLANK):
            try:
                values.append(json.loads(line))
            except (ValueError, RecursionError) as error:
                if number == len(lines) and _is_cut_off(error):
                    break
                raise _invalid(path, number, error) from None
            starts.append(number)
    if not values:
        raise RecordingError(f"{path}:{len(lines)}: the JSON is cut off; copy the whole file")
    return Source(path, values, starts)


def _load_document(path: Path, content: str) -> Source:
    content = content.rstrip()
    try:
        value, end = _DECODER.raw_decode(content, len(content) - len(content.lstrip()))
    except (ValueError, RecursionError) as error:
        raise _invalid(path, getattr(error, "lineno", 1), error) from None
    if rest := content[end:].lstrip():
        try:
            json.loads(rest)
        except (ValueError, RecursionError) as error:
            if "\n" not in rest and _is_cut_off(error):
                return Source(path, [value], [1], content)
        line = content.count("\n", 0, len(content) - len(rest)) + 1
        raise RecordingError(f"{path}:{line}: text follows the JSON document; keep one a file")
    return Source(path, [value], [1], content)


def _is_cut_off(error: Exception) -> bool:
    if not isinstance(error, json.JSONDecodeError) or not error.doc.lstrip().startswith(("{", "[")):
        return False
    if error.msg.startswith("Unterminated string"):
        return True
    return error.msg != "Extra data" and bool(_UNFINISHED_TOKEN.fullmatch(error.doc, error.pos))


def _invalid(path: Path, line: int, error: Exception) -> RecordingError:
    if isinstance(error, RecursionError):
        cause = "the JSON is nested too deeply (the limit is about 900 levels)"
    elif _is_cut_off(error):
        cause = "the JSON is cut off here"
    elif isinstance(error, json.JSONDecodeError):
        cause = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    else:
        cause = "a number has too many digits"
    return RecordingError(f"{path}:{line}: {cause}")


def _route_to(target: object, root: Any) -> list[str | int] | None:
    pending: list[tuple[Any, list[str | int]]] = [(root, [])]
    while pending:
        value, route = pending.pop()
        if value is target:
            return route
        if isinstance(value, dict | list):
            children = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [(v, [*route, k]) for k, v in children if isinstance(v, dict | list)]
    return None


def _line_of(route: list[str | int], document: str) -> int:
    at = len(document) - len(document.lstrip())
    for key in route:
        at = next((start for name, start in _members(document, at) if name == key), at)
    return document.count("\n", 0, at) + 1


def _members(document: str, at: int) -> Iterator[tuple[str | int, int]]:
    """The key and offset of each member of the object or list that starts at an offset."""

    def skip(offset: int) -> int:
        gap = _SEPARATORS.match(document, offset)
        return gap.end() if gap else offset

    keyed = document[at] == "{"
    at, index = skip(at + 1), 0
    while document[at] not in "]}":
        key: str | int = index
        if keyed:
            key, at = _DECODER.raw_decode(document, at)
            at = skip(at)
        yield key, at
        at, index = skip(_DECODER.raw_decode(document, at)[1]), index + 1
