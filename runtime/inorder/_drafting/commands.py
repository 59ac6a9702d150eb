"""A rough reading of a shell command: does it edit, look or run, and on which files?

Only guesses rest on it, so it prefers being quick on any text to being right on all.
"""

import functools
import posixpath
import re
from collections.abc import Iterator

import attrs

_MAX_TOKENS = 400
_LONGEST_CACHED = 8192
_TOKEN = re.compile(
    r"""(?P<space>(?:[ \t\r]|\\\n)++|\#[^\n]*+)
      | (?P<heredoc><<-?(?!<))
      | (?P<redirect>\d?[<>]&[\d-]|[\d&]?>>?\|?|<<<|<)
      | (?P<separator>&&|\|\||[;&|\n()])
      | (?P<word>(?:[^\s;&|()<>'"\\]++|\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+")++)""",
    re.VERBOSE | re.DOTALL,
)
_ASSIGNMENT = re.compile(r"\w+=")
_FILE = re.compile(r"[\w./+@-]*\.[A-Za-z]\w{0,5}|[\w./+@-]*/[\w+@-]+")
_NAME = re.compile(r"[a-z][\w:-]*")

_WRAPPERS = frozenset(["time", "timeout", "env", "nice", "sudo", "exec", "do", "then", "else", "{"])
_LOOKING = frozenset(
    """. [ } awk basename cat cd cut diff dirname done du echo egrep export false fd fi file find
    for grep head if less ls nl printf pwd readlink rg sed set sort source stat tail test tr tree
    true type uniq wc which xargs""".split()  # noqa: SIM905
)
_EDITING = frozenset(["chmod", "cp", "ln", "mkdir", "mv", "patch", "rm", "rmdir", "tee", "touch"])
_AMENDING = frozenset(["sed", "perl", "git", "patch"])
_GIT_LOOKING = frozenset(["blame", "branch", "diff", "grep", "log", "ls-files", "show", "status"])
_INSTALLING = frozenset(["install", "uninstall", "add", "remove"])


@attrs.frozen
class Word:
    text: str
    """Without its outer quotes."""
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@attrs.frozen
class Command:
    shape: str
    """The program and its subcommand, without what varies from call to call."""
    edits: bool
    """It changes files or packages, in a way that only its author could have known."""
    runs: bool
    """It starts a program that is not one of the usual ones for looking at files."""
    written: tuple[str, ...]
    amended: tuple[str, ...]
    """Those of the written files that were changed in place, and so were there before."""
    removed: tuple[str, ...]
    words: tuple[Word, ...]
    """The words of the parts that run, or of all parts if none does."""
    rerun: str | None
    """If it edits and then runs, the text of the part that runs."""


@attrs.define
class _Part:
    """A simple command."""

    start: int
    piped: bool = False
    words: list[Word] = attrs.Factory(list)
    outputs: list[str] = attrs.Factory(list)
    appends: bool = False

    def argv(self) -> list[str]:
        texts = [word.text for word in self.words]
        for index, text in enumerate(texts):
            if not (text in _WRAPPERS or _ASSIGNMENT.match(text) or text[:1] in "-0123456789"):
                name = posixpath.basename(text)
                own = name in _LOOKING and not text.startswith("/")  # As in bin/test.
                return [text if own else name, *texts[index + 1 :]]
        return []


def looks_like_file(text: str) -> bool:
    return len(text) < 256 and not text.startswith("-") and _FILE.fullmatch(text) is not None


def parse(command: str) -> Command:
    return _parse_cached(command) if len(command) <= _LONGEST_CACHED else _parse(command)


def _parse(command: str) -> Command:
    parts = list(_parts(command))
    written: list[str] = []
    amended: list[str] = []
    removed: list[str] = []
    running: list[_Part] = []
    edits, last_edit, rerun_from = False, -1, None
    for index, part in enumerate(parts):
        argv = part.argv()
        if _runs(argv):
            running.append(part)
            if edits and rerun_from is None:
                rerun_from = parts[last_edit + 1].start
        elif part.piped and running and running[-1] is parts[index - 1]:
            continue  # `make | tee log` keeps a program's output, which is no edit.
        elif _edits(argv) or part.outputs:
            edits, last_edit, rerun_from = True, index, None
            gone, made = _targets(argv)
            removed += gone
            written += made + part.outputs
            if part.appends or not _AMENDING.isdisjoint(argv[:1]):
                amended += part.outputs if part.appends else made
    main = running[-1] if running else parts[-1] if parts else _Part(0)
    return Command(
        shape=_shape(main.argv()),
        edits=edits,
        runs=bool(running),
        written=tuple(written),
        amended=tuple(amended),
        removed=tuple(removed),
        words=tuple(word for part in running or parts for word in part.words),
        rerun=None if rerun_from is None else command[rerun_from:],
    )


_parse_cached = functools.lru_cache(maxsize=256)(_parse)


def _parts(command: str) -> Iterator[_Part]:
    part: _Part | None = None
    delimiters: list[str] = []
    operator, piped, at = "", False, 0
    for _ in range(_MAX_TOKENS):
        token = _TOKEN.match(command, at)
        if token is None:
            break
        kind, text, at = token.lastgroup, token[0], token.end()
        if kind == "separator":
            if part is not None:
                yield part
            part, operator, piped = None, "", text == "|"
            while text == "\n" and delimiters:
                at = _skip_document(command, at, delimiters.pop(0))
        elif kind != "space":
            part = part or _Part(token.start(), piped)
            if kind == "word":
                _place(_unquote(text, token.start()), operator, part, delimiters)
            operator = "" if kind == "word" or "&" in text[1:] else text
    if part is not None:
        yield part


def _place(word: Word, operator: str, part: _Part, delimiters: list[str]) -> None:
    if operator in ("<<", "<<-"):
        delimiters.append(word.text.lstrip("\\"))
    elif ">" not in operator:
        part.words.append(word)
    elif not word.text.startswith("/dev/"):
        part.outputs.append(word.text)
        part.appends = ">>" in operator


def _unquote(text: str, start: int) -> Word:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return Word(text[1:-1], start + 1) if quoted else Word(text, start)


def _skip_document(command: str, at: int, delimiter: str) -> int:
    end = command.find(f"\n{delimiter}\n", at - 1)
    return len(command) if end < 0 else end + len(delimiter) + 2


def _edits(argv: list[str]) -> bool:
    match argv:
        case ["sed" | "perl", *rest]:
            return any(re.match(r"-[a-zA-Z]{0,3}i|--in-place", word) for word in rest)
        case ["git", *rest]:
            return _GIT_LOOKING.isdisjoint(rest)
        case [program, *rest]:
            installs = program not in _LOOKING and not _INSTALLING.isdisjoint(rest[:3])
            return program in _EDITING or installs
    return False


def _runs(argv: list[str]) -> bool:
    return bool(argv) and argv[0] not in _LOOKING and argv[0] != "git" and not _edits(argv)


def _targets(argv: list[str]) -> tuple[list[str], list[str]]:
    """The files that an editing command removes, and those that it writes."""
    if not _edits(argv):
        return [], []
    operands = [word for word in argv[1:] if not word.startswith("-")]
    if argv[0] == "rm":
        return operands, []
    if argv[0] in ("mv", "cp", "ln"):
        return operands[:-1] if argv[0] == "mv" else [], operands[-1:]
    if argv[0] in ("sed", "perl"):
        operands = operands[1:]
    return [], [word for word in operands if argv[0] != "mkdir" and looks_like_file(word)]


def _shape(argv: list[str]) -> str:
    match argv:
        case [program, "-m", module, *_] | [program, "-B" | "-u" | "-I", "-m", module, *_]:
            shape = f"{program} -m {module}"
        case [program, "-c" | "-e", *_]:
            shape = f"{program} -c"
        case [program, script, _, *_] if _runs(argv) and _is_interpreter(program):
            shape = f"{program} {posixpath.basename(script)}"
        case [program, verb, *_] if program not in _LOOKING and _NAME.fullmatch(verb):
            shape = f"{program} {verb}"
        case _:
            shape = "".join(argv[:1])
    return shape[:80]


def _is_interpreter(program: str) -> bool:
    return program.rstrip("0123456789.") in ("python", "node", "ruby", "perl", "php", "bash", "sh")
