"""Telling `cd DIR && pytest 2>&1 | tail -30` into its head and its filters.

Results rest on this reading, so whatever it does not know in full stays one command.
"""

import functools
import re
import shlex
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import attrs

from inorder._calls.filters import PROGRAMS, Filter, read_filter

if TYPE_CHECKING:
    from tree_sitter import Node

_LONGEST = 8192
_HAS_FILTER = re.compile(rf"\|&?\s*(?:{'|'.join(sorted(PROGRAMS))})\b")
# What the parser takes for a space and bash does not, and what shows the command's own text.
_DOUBTFUL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]|[^\S \t\n]|BASH_|\$\{?_\b")
_GAP = re.compile(rb"(?:[ \t\n]|(?<=[ \t])\\\n)*")
_LITERAL = re.compile(r"""(?:[\w./:@%+,=^-]|\\[^\n]|'[^']*'|"(?:[^"\\$`]|\\[^\n$`]|\$(?="))*")+""")
_PLAIN_EXPANSION = re.compile(rb"\$\{?[A-Za-z_]\w*\}?")
_HEAD_NODES = frozenset(
    """ansi_c_string command command_name command_substitution compound_statement concatenation
    expansion file_descriptor file_redirect list number pipeline raw_string redirected_statement
    simple_expansion string string_content subshell variable_assignment variable_name
    word""".split()  # noqa: SIM905
)
_SHELL_WORDS = frozenset(
    """! . builtin command compgen coproc declare eval exec fc history jobs kill set source time
    times trap typeset""".split()  # noqa: SIM905
)
"""These can see the shell around them, or stand for the whole pipeline."""
_SET = re.compile(r"set +-[eu]*(?:o +(pipefail)|[eu])")
_HARMLESS_EXPORT = re.compile(
    r"""export(?: +(?:(?:PYTHON|PYTEST_|DJANGO_|NODE_|CARGO_|RUST|GO)\w*|CI|NO_COLOR|FORCE_COLOR)"""
    r"""=(?:[\w./:@%+,=-]|\$[A-Za-z]\w*|'[^']*'|"(?:[^"\\$`]|\$[A-Za-z]\w*)*")*)+"""
)
"""No filter reads these variables."""


@attrs.frozen
class Pipeline:
    head: str
    """The text up to the pipe that feeds the first filter."""
    pipe: str
    filters: tuple[Filter, ...]
    pipefail: bool
    redirected: bool
    """The head ends in one simple command, with a redirection of its own and no `$(...)`."""
    names: frozenset[str]
    """What the head's commands are called."""

    @property
    def unfiltered(self) -> str:
        """The head, with the same processes, streams and environment as behind any filter."""
        return f"{self.head} {self.pipe} cat"

    @property
    def may_stop(self) -> bool:
        """Whether the head could meet a closed pipe."""
        first = next((each for each in self.filters if each.may_stop or each.absorbs), None)
        return first is not None and first.may_stop


def split(command: str) -> Pipeline | None:
    if len(command) > _LONGEST or "|" not in command or not _HAS_FILTER.search(command):
        return None
    return _split(command)


@functools.cache
def load_grammar() -> Callable[[bytes], "Node"]:
    """Gives what parses a text. Any thread may call that, since each call has its own parser."""
    import tree_sitter
    import tree_sitter_bash

    language = tree_sitter.Language(tree_sitter_bash.language())
    return lambda source: tree_sitter.Parser(language).parse(source).root_node


@attrs.define
class _Part:
    """A command and its redirections."""

    after: str
    """The operator before it."""
    nodes: list["Node"]

    def text(self, source: bytes) -> str:
        return source[self.nodes[0].start_byte : self.nodes[-1].end_byte].decode()


@functools.lru_cache(maxsize=256)
def _split(command: str) -> Pipeline | None:
    if _DOUBTFUL.search(command) or command.lstrip()[0] in "-+":  # Bash would see an option.
        return None
    source = command.encode()
    parts = _parts(source)
    filters: list[Filter] = []
    pipe = ""
    while len(parts) > 1 and parts[-1].after in ("|", "|&") and pipe != "|&":
        argv = _literal_words(parts[-1], source)
        if not (argv and (found := read_filter(argv, parts[-1].text(source)))):
            break
        filters.insert(0, found)
        pipe = parts.pop().after
    if not filters:
        return None
    first = max(at for at, part in enumerate(parts) if part.after not in ("|", "|&"))
    prefix, head = parts[:first], parts[first:]
    if not all(_is_harmless(part, source) for part in prefix) or not all(map(_is_plain, head)):
        return None
    settings = (_SET.fullmatch(part.text(source)) for part in prefix)
    last, nodes = head[-1].nodes, [node for part in head for node in _within(part)]
    simple = len(head) == 1 and last[0].type == "command" and len(last) > 1 and pipe == "|"
    return Pipeline(
        source[parts[0].nodes[0].start_byte : last[-1].end_byte].decode()
        if b"\n" not in source[: parts[0].nodes[0].start_byte]
        else source[: last[-1].end_byte].decode(),  # Bash's messages count the lines.
        pipe,
        tuple(filters),
        pipefail=any(found and found[1] for found in settings),
        redirected=simple and all(node.type != "command_substitution" for node in nodes),
        names=frozenset(_name(node) for node in nodes if node.type == "command_name"),
    )


def _parts(source: bytes) -> list[_Part]:
    """The commands in the order written, or none if anything but `;`, `&&` and pipes joins them.

    The grammar nests `a && b 2>&1 | c` otherwise than bash does, so only its leaves are used.
    """
    root = load_grammar()(source)
    parts: list[_Part] = []
    operator, at = ";", 0
    for node in () if root.has_error else _leaves(root):
        gap, at = source[at : node.start_byte], node.end_byte
        if not _GAP.fullmatch(gap):
            return []
        if not operator and b"\n" in gap.replace(b"\\\n", b""):
            operator = ";"
        if node.type in (";", "&&", "|", "|&") and not operator:
            operator = node.type
        elif node.type == "file_redirect" and not operator:
            parts[-1].nodes.append(node)
        elif node.is_named and operator:
            parts.append(_Part(operator, [node]))
            operator = ""
        else:
            return []
    return parts if operator in ("", ";") and not source[at:].strip() else []


def _leaves(root: "Node") -> Iterator["Node"]:
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type in ("program", "list", "pipeline", "redirected_statement"):
            pending += reversed(node.children)
        else:
            yield node


def _literal_words(part: _Part, source: bytes) -> list[str]:
    """The words of a simple command, if the shell does nothing to them but remove their quotes."""
    [node, *redirections] = part.nodes
    if redirections or node.type != "command" or node.children[0].type != "command_name":
        return []
    texts = [source[word.start_byte : word.end_byte].decode() for word in node.children]
    if not all(map(_LITERAL.fullmatch, texts)):
        return []
    words = shlex.split(part.text(source))
    return words if len(words) == len(texts) else []


def _is_harmless(part: _Part, source: bytes) -> bool:
    """Whether it writes nothing to standard output, and changes nothing that a filter sees."""
    match _literal_words(part, source):
        case ["cd", folder]:
            return not folder.startswith("-")
    text = part.text(source)
    return bool(_SET.fullmatch(text) or _HARMLESS_EXPORT.fullmatch(text))


def _within(part: _Part) -> Iterator["Node"]:
    pending = list(part.nodes)
    while pending:
        yield (node := pending.pop())
        pending += node.named_children


def _name(node: "Node") -> str:
    """Empty unless it is a literal."""
    text = (node.text or b"").decode()
    return shlex.split(text)[0] if _LITERAL.fullmatch(text) else ""


def _is_plain(part: _Part) -> bool:
    for node in _within(part):
        text = node.text or b""
        if node.type not in _HEAD_NODES or (node.type == "word" and text.startswith(b"#")):
            return False
        if node.type.endswith("expansion") and not _PLAIN_EXPANSION.fullmatch(text):
            return False
        if node.type == "command_name" and _name(node) in ("", *_SHELL_WORDS):
            return False
        if any(child.type == "&" for child in node.children):
            return False
    return True
