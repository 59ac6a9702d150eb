"""A file as JSON values: one document, or one value a line."""

import codecs
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import attrs

from inorder._recordings.fields import Malformed
from inorder._recordings.model import RecordingError, UnknownFormat

MAX_BYTES = 2**30

_DECODER = json.JSONDecoder()
_SEPARATORS = re.compile(r"[\s,:]*")
_SPACE = re.compile(r"\s*")
_UNFINISHED_TOKEN = re.compile(r"\\?[\w.+-]{0,5}(\\u?\w{0,3})?")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_BLANK = " \t\n\0\ufeff"  # A crash can leave zeros where a line was to go.
_PACKED = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip"}


@attrs.define
class Source:
    path: Path
    values: list[Any] = attrs.Factory(list)
    lines: list[int] = attrs.Factory(list)
    """The line on which each value starts."""
    document: str = ""
    """The text, if it is one value spread over many lines."""
    damage: list[RecordingError] = attrs.Factory(list)
    """For each line that was left out, why."""

    def leave_out(self, problem: Malformed) -> bool:
        """Note the damage and drop its value. Gives whether that cost just one line of several."""
        for at, value in enumerate(self.values):
            route = _route_to(problem.holder, value)
            if route is not None:
                line = self.lines.pop(at)
                if self.document:
                    line = _line_of([*route, problem.key], self.document)
                self.damage.append(RecordingError(f"{self.path}:{line}: {problem}"))
                del self.values[at]
                return bool(self.values)
        self.damage.append(RecordingError(f"{self.path}:1: {problem}"))
        return False


def load(path: Path) -> Source:
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_BYTES:
                raise _too_large(path)
            head = file.peek(4)
            for magic, packer in _PACKED.items():
                if head.startswith(magic):
                    raise RecordingError(f"{path}:1: compressed with {packer}; unpack it first")
            wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            encoding = ("utf-16", "replace") if wide else ("utf-8-sig", "surrogateescape")
            return _load(path, _lines(path, io.TextIOWrapper(file, *encoding)))
    except OSError as error:
        raise RecordingError(f"{path}: {error.strerror}") from None


def _too_large(path: Path) -> RecordingError:
    return RecordingError(f"{path}: larger than the limit of 1 GiB; split it")


def _lines(path: Path, text: io.TextIOWrapper) -> Iterator[str]:
    left = MAX_BYTES  # A pipe has no size to check beforehand.
    while line := text.readline(left + 1):
        if (left := left - len(line)) < 0:
            raise _too_large(path)
        yield line


def _load(path: Path, lines: Iterator[str]) -> Source:
    leading = []
    for line in lines:
        leading.append(line)
        if first := line.strip(_BLANK):
            break
    else:
        raise UnknownFormat(f"{path}:1: the file is empty")
    if first[0] + first[-1] in ("{}", "[]") and (len(first) > 10_000 or _is_json(first)):
        return _load_lines(path, itertools.chain(leading, lines))
    content = io.StringIO()
    content.writelines(itertools.chain(leading, lines))
    try:
        return _load_document(path, content.getvalue().rstrip())
    except RecordingError as error:
        # Its first line may be the damaged one.
        content.seek(0)
        events = (line if line.startswith("{") or line.isspace() else "?\n" for line in content)
        try:
            return _load_lines(path, events)
        except RecordingError:
            raise error from None


def _is_json(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _load_lines(path: Path, lines: Iterable[str]) -> Source:
    loaded, is_unfinished = Source(path), False
    for number, raw in enumerate(lines, 1):
        if not (line := raw.strip(_BLANK)):
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            is_unfinished = not raw.endswith("\n") and _is_cut_off(error)
            garbled = not is_unfinished and _NOT_UTF8.search(line)
            loaded.damage.append(
                _not_utf8(path, number) if garbled else _invalid(path, number, error)
            )
            if len(loaded.damage) > 1000 + len(loaded.values):
                break
            continue
        if not line.isascii() and _NOT_UTF8.search(line):
            loaded.damage.append(_not_utf8(path, number))
        else:
            loaded.values.append(value)
            loaded.lines.append(number)
    if is_unfinished and loaded.values:
        loaded.damage.pop()  # The agent may be writing it now.
    if len(loaded.damage) > len(loaded.values):
        raise loaded.damage[0]
    return loaded


def _not_utf8(path: Path, line: int) -> RecordingError:
    return RecordingError(f"{path}:{line}: not valid UTF-8; save the file as UTF-8")


def _load_document(path: Path, content: str) -> Source:
    if odd := _NOT_UTF8.search(content):
        raise _not_utf8(path, content.count("\n", 0, odd.start()) + 1)
    loaded, line, counted, at = Source(path), 1, 0, 0
    while (at := _after(_SPACE, content, at)) < len(content):
        line, counted = line + content.count("\n", counted, at), at
        # OpenTelemetry's console exporter prints one indented span after another.
        more = not loaded.values or '"span_id"' in content[:500]
        try:
            value, at = _DECODER.raw_decode(content, at)
        except (ValueError, RecursionError) as error:
            if loaded.values and _is_cut_off(error) and (more or "\n" not in content[at:]):
                break
            if more:
                raise _invalid(path, getattr(error, "lineno", 1), error) from None
        if not more:
            raise RecordingError(f"{path}:{line}: text follows the JSON document; keep one a file")
        loaded.values.append(value)
        loaded.lines.append(line)
    loaded.document = content if len(loaded.values) == 1 else ""
    return loaded


def _after(gap: re.Pattern[str], text: str, offset: int) -> int:
    found = gap.match(text, offset)
    return found.end() if found else offset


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
    keyed = document[at] == "{"
    at, index = _after(_SEPARATORS, document, at + 1), 0
    while document[at] not in "]}":
        key: str | int = index
        if keyed:
            key, at = _DECODER.raw_decode(document, at)
            at = _after(_SEPARATORS, document, at)
        yield key, at
        at, index = _after(_SEPARATORS, document, _DECODER.raw_decode(document, at)[1]), index + 1
