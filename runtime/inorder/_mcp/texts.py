"""Which files grep can search as they are, and what to give it in place of the others."""

import codecs
import re
from typing import BinaryIO, Literal

LONG_LINE = 20_000

_LARGEST = 16 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_AS_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}
_LONG = re.compile(rb"^.{%d,}" % LONG_LINE, re.MULTILINE)


def kind_of(file: BinaryIO) -> Literal["plain", "long", "foreign", "binary"]:
    """A foreign file is in another encoding or ends its lines in CR. A long one has a long line."""
    head = file.read(8192)
    if head.startswith(tuple(_MARKS)):
        return "foreign"
    if b"\0" in head:
        return "binary"
    data = head + file.read(_LARGEST)
    if len(data) > _LARGEST:
        return "plain"
    if readable(data) != data:
        return "foreign"
    step = LONG_LINE // 2
    long = any(data.find(b"\n", at, at + step) < 0 for at in range(0, len(data) - step, step))
    return "long" if long else "plain"


def readable(data: bytes) -> bytes:
    """In UTF-8, with LF. No pattern could match a stray byte, so that is taken as Latin-1."""
    if encoding := next((name for mark, name in _MARKS.items() if data.startswith(mark)), None):
        data = data.decode(encoding, "replace").encode()
    elif not data.isascii():
        try:
            data.decode()
        except UnicodeError:
            data = data.decode(errors="surrogateescape").translate(_AS_LATIN_1).encode()
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def without_long_lines(data: bytes) -> bytes:
    return _LONG.sub(b"", data)
