"""What a real command's text tells of its effect on early runs."""

import re
import shlex
from itertools import pairwise

_LONGEST = 4096
_PROGRAMS = frozenset(
    """: [ basename cat cd cmp comm cut date df diff dirname du echo egrep false fgrep file find
    grep head id ls md5sum nl od printf ps pwd readlink realpath rg sed seq sha1sum sha256sum sleep
    sort stat tac tail test tr tree true type uname wc which whoami""".split()  # noqa: SIM905
)
_GIT = frozenset(["blame", "diff", "grep", "log", "ls-files", "rev-parse", "show", "status"])
_TOKEN = re.compile(
    r"""[ \t]+ | (?:[12&]?>[ \t]*/dev/null|[12]?>&[12]|0?<[ \t]*[\w./+@-]+)(?![^\s;&|])
      | (?P<separator>&&|\|\||[;|\n])
      | (?P<word>(?!\#)(?:[^ \t\n;&|()<>'"\\]++|\\[^\n]|'[^']*+'|"(?:[^"\\]++|\\[^\n])*+")++)
      | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\"""")
_EXPANDS = re.compile(r"[${]|^(?:_*|-.*)[*?[]")
_WRITING = {
    "find": re.compile(r"-(?:exec|ok|delete|fprint|fls).*", re.DOTALL),
    "sed": re.compile(r"-(?![nErsuz]*e?$).*", re.DOTALL),
    "sort": re.compile(r"-[a-zA-Z]*o.*|--(?:o|co).*", re.DOTALL),
    "tree": re.compile(r"-[a-zA-Z]*[oR].*", re.DOTALL),
    "file": re.compile(r"-[a-zA-Z0]*C.*|--co.*", re.DOTALL),
    "rg": re.compile(r"--(?:pre|hostname-bin).*", re.DOTALL),
    "git": re.compile(r"--(?:ou|op|ext-).*|-[a-zA-Z]*O.*", re.DOTALL),
}
_PART = r"(?:[^/\\\n[]|\\.|\[\^?[^]/[\n]+\])*+"
_SED_SCRIPT = re.compile(rf"(?:[\d\s$,;+~!{{}}=pdqn]|/{_PART}/|s/{_PART}/{_PART}/[gI]*)*+")
"""Only the commands that are known to print."""


def kills_by_name(command: str) -> bool:
    """An early run's processes have names too."""
    words = set(re.findall(r"\w+", command)) if "kill" in command else set()
    finds = not words.isdisjoint(("pgrep", "pidof", "ps", "lsof"))
    return not words.isdisjoint(("pkill", "killall")) or (finds and "kill" in words)


def only_looks(command: str) -> bool:
    """Any other may have written, even outside the workspace."""
    if len(command) > _LONGEST or "`" in command or "$(" in command:
        return False
    parts: list[list[str]] = [[]]
    for token in _TOKEN.finditer(command):
        if token["other"] or "$'" in _QUOTED.sub(lambda quoted: quoted[0][0], token[0]):
            return False
        if token["separator"]:
            parts.append([])
        elif token["word"]:
            parts[-1].append(token[0])
    return all(_looks(part) for part in parts if part)


def _looks(typed: list[str]) -> bool:
    program, *arguments = ("".join(shlex.split(word)) for word in typed)
    if program == "xargs":  # Its input could be any option.
        words = [word for word in arguments if word not in ("-0", "-r")]
        return bool(words) and words[0] not in _WRITING and words[0] in _PROGRAMS
    if program not in _WRITING:
        return program in _PROGRAMS
    if any(map(_expands, typed)) or any(map(_WRITING[program].fullmatch, arguments)):
        return False
    if program == "sed":
        return all(map(_SED_SCRIPT.fullmatch, _sed_scripts(arguments)))
    return program != "git" or not _GIT.isdisjoint(arguments[:1])


def _expands(word: str) -> bool:
    """Whether the shell could make an option of it."""
    variable = any(q[0] == '"' and re.search(r"\$[^\s/\"]", q) for q in _QUOTED.findall(word))
    return variable or _EXPANDS.search(_QUOTED.sub("_", word)) is not None


def _sed_scripts(arguments: list[str]) -> list[str]:
    given = [word for flag, word in pairwise(arguments) if re.fullmatch(r"-\w*e", flag)]
    return given + [word for word in arguments if not word.startswith("-")][:1]
