"""The patterns and globs that models write, in the terms of grep and wcmatch."""

import re
from collections.abc import Callable, Iterator

from wcmatch import glob as globs

from inorder._mcp.paths import Refused

_PIECE = re.compile(
    r"""\\Q.*?(?:\\E|\Z) | \\b\{(?:start|end)\} | \\.
      | \[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]  # quoted, escaped, a class
      | \(\?\^ | \{,(?=\d+\}) | .""",
    re.VERBOSE | re.DOTALL,
)
_START, _END = r"(?:^|(?<=^\x{FEFF}))", r"(?=\r?$)"  # Neither a BOM nor a CR is part of a line.
_IN_PERL = {
    **dict.fromkeys(["^", r"\A", r"\`"], _START),
    **dict.fromkeys(["$", r"\z", r"\Z"], _END),
    r"\<": r"(?:\b(?=\w)|<)",
    r"\>": r"(?:\b(?<=\w)|>)",
    r"\b{start}": r"\b(?=\w)",
    r"\b{end}": r"\b(?<=\w)",
    "{,": "{0,",
}
_NEGATED = re.compile(r"!(?!\()")
_GLOB_FLAGS = globs.GLOBSTAR | globs.BRACE | globs.DOTGLOB | globs.EXTGLOB | globs.SPLIT


def in_perl(pattern: str) -> str:
    """For `grep -P`, which knows nearly all of the syntax of POSIX, Python, Rust and JavaScript."""
    pieces = _PIECE.findall(pattern)
    if "\n" in pattern or r"\n" in pieces:
        raise Refused("a search looks at one line at a time, so a line break can never match")
    return "(*UCP)" + "".join(_IN_PERL.get(piece, piece) for piece in pieces)


def is_plain_posix(pattern: str) -> bool:
    """Whether `grep -E` reads it as Perl would, if at all. It takes `\\d` for the letter."""
    return not re.search(r"\\[^\WbBsSwW1-9]|\(\?|[*+?}][?+]", pattern)


def would_span_lines(pattern: str) -> bool:
    return bool(re.search(r"\(\?[a-z]*s[a-z]*[:)]|\[(\\s\\S|\\S\\s|\\d\\D|\\w\\W)\]", pattern))


def basic_readings(pattern: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """What a model that is used to plain `grep` may have meant: its options, and words for it."""
    pieces = _PIECE.findall(pattern)
    if (r"\|" in pieces and r"\(" in pieces) or re.search(r"\\\{\d*,?\d+,?\\\}", pattern):
        yield ("-G", "-e", pattern), "nothing matches in Perl's syntax, so it was read as basic"
    if r"\|" in pieces:
        either = in_perl("".join("|" if piece == r"\|" else piece for piece in pieces))
        yield ("-P", "-e", either), r"nothing has a literal `|`, so `\|` was read as `or`"


def is_by_extension(glob: str) -> bool:
    """Whether it can be read in only one way, so that picking no file is a true answer."""
    return bool(re.fullmatch(r"((\*\*/)?\*(\.[a-z0-9{},]+)?)?", glob))


def selector(glob: str, start: str) -> Callable[[str], bool]:
    """Tests a path of the workspace. A glob counts from `start`, or from the workspace."""
    glob = re.sub(r"\{[^{}]*\}", lambda braces: re.sub(r", +", ",", braces[0]), glob)
    words = [glob, *re.findall(r"(?:\{[^}]*\}|[^,\s])+", glob)]
    unwanted = [word[1:] for word in words if _NEGATED.match(word)]
    wanted = [word for word in words if word and not _NEGATED.match(word)]
    take, leave = _matcher(wanted or ["*"], start), _matcher(unwanted, start)
    return lambda path: take(path) and not leave(path)


def _matcher(words: list[str], start: str) -> Callable[[str], bool]:
    forms: list[str] = []
    for word in words:
        if ".." in word.split("/"):
            raise Refused("a glob cannot go up with `..`: give that folder as the path")
        name = word.removeprefix("./").strip("/")
        for form in (name, globs.escape(name)):  # `[id].tsx` may be just a name.
            forms += [form, f"{form}/**"]
    try:
        matches = globs.compile(forms, flags=_GLOB_FLAGS).match
    except Exception as error:  # wcmatch exports no class for its limit on expansions.
        raise Refused(f"the glob cannot be used: {error}") from None

    def test(path: str) -> bool:
        return any(map(matches, {path, path.removeprefix(f"{start}/"), *path.split("/")[-1:]}))

    return test
