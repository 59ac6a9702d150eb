"""Changing one member of a JSON object, and keeping the rest of the text, comments and all."""

import json
import re
from collections.abc import Iterator
from typing import Any

_STRING = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/|\A\ufeff", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])")
_PUNCTUATION = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def loads(text: str) -> Any:
    return json.loads(_plain(text).rstrip() or "{}")


def with_member(text: str, key: str, value: Any) -> str:
    """`text` holds an object, or nothing. A `value` of None removes the member."""
    if not _plain(text).strip():
        text += "\n" * ("//" in text) + "{\n}\n"
    members = list(_members(_plain(text)))
    gap = _space_before(text, members[0][1]) if members else "\n  "
    indent = gap.rpartition("\n")[2] if "\n" in gap else None
    written = json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", gap)
    member = f"{json.dumps(key)}: {written}"
    span = next(((start, end) for name, start, end in reversed(members) if name == key), None)
    if span is not None and value is not None:
        return text[: span[0]] + member + text[span[1] :]
    if span is not None:
        return with_member(_without(text, *span), key, None)
    at = _plain(text).index("{") + 1
    return text if value is None else text[:at] + gap + member + "," * bool(members) + text[at:]


def _without(text: str, start: int, end: int) -> str:
    bare = _blanked(_COMMENT, text)
    after, before = len(bare) - len(bare[end:].lstrip()), len(bare[:start].rstrip()) - 1
    comma = after if bare[after] == "," else before if bare[before] == "," else None
    gone = {comma, *range(start - len(_space_before(text, start)), end)}
    if "//" in text[before:start]:  # The line's end is what closes that comment.
        gone = {comma, *range(start, end)}
    return "".join(character for at, character in enumerate(text) if at not in gone)


def _space_before(text: str, at: int) -> str:
    """Back to the end of the line before, at most."""
    space = text[len(text[:at].rstrip()) : at]
    return space[max(space.rfind("\r\n"), 0) if "\r" in space else max(space.rfind("\n"), 0) :]


def _members(plain: str) -> Iterator[tuple[str, int, int]]:
    def past_punctuation(at: int) -> int:
        return found.end() if (found := _PUNCTUATION.match(plain, at)) else at

    end = plain.index("{") + 1
    while plain[start := past_punctuation(end)] != "}":
        name, end = _DECODER.raw_decode(plain, start)
        end = _DECODER.raw_decode(plain, past_punctuation(end))[1]
        yield name, start, end


def _plain(text: str) -> str:
    return _blanked(_LAST_COMMA, _blanked(_COMMENT, text))


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """With spaces in its place, so that every offset and line number still holds."""
    return pattern.sub(lambda found: found[1] or re.sub(r"\S", " ", found[0]), text)
