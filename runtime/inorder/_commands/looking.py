"""What a real command's text tells of its effect on early runs."""

import re
import shlex

_LONGEST = 4096
_PROGRAMS = frozenset(
    """: [ basename cat cd cmp comm cut date df diff dirname du echo egrep false fgrep file find
    grep head id ls md5sum nl od printf ps pwd readlink realpath rg sed seq sha1sum sha256sum sleep
    sort stat tac tail test tr tree true type uname wc which whoami""".split()  # noqa: SIM905
)
_GIT = frozenset(["blame", "diff", "grep", "log", "ls-files", "rev-parse", "show", "status"])
_DISCARDED = re.compile(r"[12&]?>\s*/dev/null\b|[12]?>&[12]\b")
_WRITING = {
    "find": re.compile(r"-(?:exec|ok|delete|fprint|fls).*"),
    "sed": re.compile(r"-[a-zA-Z]*[if].*|--(?:in|file).*|(?:.*[\s;{}/$\dgpiI])?[wWe](?:\s.*)?"),
    "sort": re.compile(r"-[a-zA-Z]*o.*|--(?:o|compress).*"),
    "tree": re.compile(r"-o"),
    "rg": re.compile(r"--pre.*"),
    "git": re.compile(r"--output.*|-O.*"),
}


def kills_by_name(command: str) -> bool:
    """An early run's processes have names too."""
    words = set(re.findall(r"\w+", command)) if "kill" in command else set()
    finds = not words.isdisjoint(("pgrep", "pidof", "ps", "lsof"))
    return not words.isdisjoint(("pkill", "killall")) or (finds and "kill" in words)


def only_looks(command: str) -> bool:
    """Any other may have written, even outside the workspace."""
    if len(command) > _LONGEST or "`" in command or "$(" in command:
        return False
    lexer = shlex.shlex(_DISCARDED.sub(" ", command), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    parts: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word.strip("\n") in ("", ";", "|", "&&", "||") and word:
                parts.append([])
            elif word and not word.strip("();<>|&\n") and word != "<":
                return False
            else:
                parts[-1].append(word)
    except ValueError:
        return False
    return all(_looks(*part) for part in parts if part)


def _looks(program: str, *arguments: str) -> bool:
    known = not _GIT.isdisjoint(arguments[:1]) if program == "git" else program in _PROGRAMS
    return known and not (program in _WRITING and any(map(_WRITING[program].fullmatch, arguments)))
