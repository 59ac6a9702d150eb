"""An exact replacement. It works on bytes, so the rest of the file stays as it is."""

import itertools
import re

from inorder._mcp.paths import Refused

_BREAK = re.compile(rb"\r?\n")
_MOST_COUNTED = 1000


def edited(data: bytes, old: str, new: str, replace_all: bool, path: str) -> tuple[bytes, int]:
    """The new content, and how many places changed. A line break stands for the file's own."""
    if b"\0" in data:
        raise Refused(f"{path} is not a UTF-8 text file")
    if not new.isascii() and data.decode(errors="ignore").encode() != data:
        raise Refused(f"{path} is not UTF-8, and `new` would mix two encodings: use the shell")
    before, after = old.encode(), new.encode()
    crlf, lf = data.count(b"\r\n"), data.count(b"\n")
    ending = b"\r\n" if crlf == lf > 0 else b"\r" if lf == 0 and b"\r" in data else None
    if ending:
        before, after = _BREAK.sub(ending, before), _BREAK.sub(ending, after)
    # Where endings are mixed, a caller who spells out a carriage return is taken at its word.
    mixed = 0 < crlf < lf and b"\r" not in before
    lines = before.split(b"\n") if mixed else [before]
    pattern = re.compile(rb"(?:\r\n|(?<!\r)\n)".join(map(re.escape, lines)))
    if not pattern.search(data):
        raise Refused(f"`old` does not occur in {path}")
    if not replace_all and (count := _places(pattern, data)) > 1:
        times = f"{count} times" if count < _MOST_COUNTED else f"at least {count} times"
        raise Refused(f"`old` occurs {times} in {path}: add context or replace_all")
    result, count = pattern.subn(lambda at: _fitted(after, at, path) if mixed else after, data)
    if result == data and old != new:
        raise Refused(f"an edit keeps the line endings of {path}: use the shell to change them")
    return result, count


def _places(pattern: re.Pattern[bytes], data: bytes) -> int:
    """Counts matches that overlap, too."""
    count, start = 0, 0
    while count < _MOST_COUNTED and (found := pattern.search(data, start)):
        count, start = count + 1, found.start() + 1
    return count


def _fitted(after: bytes, at: re.Match[bytes], path: str) -> bytes:
    """`after`, with the line endings of the place that it goes to."""
    first, *rest = after.split(b"\n")
    if not rest or b"\r" in after:
        return after
    endings = _BREAK.findall(at[0])
    if not endings:
        following = _BREAK.search(at.string, at.end())
        endings = [following[0]] if following else _BREAK.findall(at.string)[-1:]
    if len(set(endings)) > 1 and len(endings) != len(rest):
        raise Refused(f"these lines of {path} end in both CRLF and LF: edit fewer at a time")
    return first + b"".join(map(bytes.__add__, itertools.cycle(endings), rest))
