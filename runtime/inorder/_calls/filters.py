"""The programs that may end a split pipeline: each writes a function of its input and nothing else.

Only the options listed here are accepted, so none of them opens a file or starts a program.
"""

import getopt
import re
from collections.abc import Sequence

import attrs

_OPTIONS: dict[str, tuple[str, str]] = {
    "cat": ("AnbsvET", ""),
    "cut": ("b:c:d:f:s", "bytes= characters= delimiter= fields="),
    "grep": (
        "EFGPivwxcnoahHse:A:B:C:0123456789",
        "color= colour= line-buffered extended-regexp fixed-strings ignore-case invert-match count"
        " line-number only-matching text regexp= after-context= before-context= context=",
    ),
    "head": ("n:c:", "lines= bytes="),
    "sed": ("nEr", ""),
    "sort": ("bdfghnrsuVk:t:", "reverse unique numeric-sort"),
    "tail": ("n:c:", "lines= bytes="),
    "tr": ("cds", ""),
    "uniq": ("cdiu", "count"),
    "wc": ("clmw", "lines"),
}
PROGRAMS = frozenset(_OPTIONS)

_COLOUR = frozenset(["--col", "--colo", "--color", "--colou", "--colour"])
_AMOUNT = re.compile(r"[+-]?[1-9][0-9]{0,8}")
_ADDRESS = r"(?:[0-9]+|\$|/[^/\\\[\n]+/)"
# No `q`, which stops reading, nor `r`, `w` and `e`, which reach outside.
_SED_SCRIPT = re.compile(rf"{_ADDRESS}(?:,{_ADDRESS})?[pd]|s/(?:[^/\\\n]|\\[^/\n])+/[^/\\\n]*/g?")


@attrs.frozen
class Filter:
    program: str
    text: str
    """As it was written."""
    lines: int | None = None
    size: int | None = None
    """After so many lines or bytes it stops reading."""

    @property
    def may_stop(self) -> bool:
        return self.lines is not None or self.size is not None

    @property
    def absorbs(self) -> bool:
        """Whether it reads to the end before it writes anything."""
        return self.program in ("sort", "wc") or (self.program == "tail" and "+" not in self.text)

    def reads_all(self, data: bytes) -> bool:
        """Whether it takes the last byte, so that no writer meets a closed pipe."""
        if self.lines is not None:
            return data.count(b"\n", 0, -1) < self.lines
        if self.program == "grep":  # It stops at the first match in what it takes to be binary.
            return b"\0" not in data and data.decode(errors="ignore").encode() == data
        return self.size is None or len(data) <= self.size

    def passed_all(self, output: bytes) -> bool:
        """Whether this output of its shows that it is the whole of its input."""
        if self.lines is not None:
            return output.count(b"\n") < self.lines
        return self.text == "cat" or (self.size is not None and len(output) < self.size)


def read_filter(argv: Sequence[str], text: str) -> Filter | None:
    program, *arguments = argv
    if program not in _OPTIONS:
        return None
    if program in ("head", "tail") and len(arguments) == 1 and arguments[0][1:].isdigit():
        arguments = ["-n", arguments[0][1:]] if arguments[0][0] == "-" else arguments
    short, long = _OPTIONS[program]
    if not _COLOUR.isdisjoint(arguments):
        return None  # Its value is optional, which getopt cannot express.
    try:
        options, operands = getopt.gnu_getopt(arguments, short, long.split())
    except getopt.GetoptError:
        return None
    if program == "grep":
        given = [value for name, value in options if name in ("-e", "--regexp")]
        # With nothing but empty patterns, `grep -v` does not read at all.
        patterns, fits = given or operands, len(operands) == (0 if given else 1)
        return Filter(program, text) if fits and all(p.strip("\n") for p in patterns) else None
    if program == "sed":
        fits = len(operands) == 1 and _SED_SCRIPT.fullmatch(operands[0]) is not None
        return Filter(program, text) if fits else None
    if operands and program != "tr":
        return None
    if program not in ("head", "tail"):
        return Filter(program, text)
    [(name, amount), *others] = options or [("-n", "10")]
    if others or not _AMOUNT.fullmatch(amount):
        return None
    if program == "tail" or amount.startswith("-"):
        return Filter(program, text)
    if name in ("-n", "--lines"):
        return Filter(program, text, lines=int(amount))
    return Filter(program, text, size=int(amount))
