"""Constructed tasks on real projects. No agent made these calls.

The loops share one script, so that none is tuned to its project. It has eight rounds of
edits, each followed by a quick check (a build, or some of the tests) and by the whole suite. Two
edits are wrong turns: one breaks the tests, and one is undone before it is ever tested. Three are
unrelated notes. Every turn of the model takes the median time of a turn in the recordings.
"""

import itertools
import random
import shlex

import attrs

from bench.replay.jail import WORKSPACE
from bench.replay.tasks import Move, Task

THINKING = 4.0


@attrs.frozen
class _Change:
    file: str
    old: str
    """A basic regular expression."""
    new: str


@attrs.frozen
class _Project:
    test: str
    quick: str
    harmless: tuple[_Change, ...]
    breaking: tuple[_Change, ...]


_FILTERS, _TESTS = "src/jinja2/filters.py", "src/jinja2/tests.py"
_JINJA = _Project(
    "pytest -q",
    "pytest -q tests/test_filters.py",
    harmless=(
        _Change(_TESTS, "return value % 2 == 1", "return value % 2 != 0 and True"),
        _Change(_FILTERS, "soft_str(s).capitalize()", "soft_str(s)[:].capitalize()"),
        _Change(_TESTS, "return value is other", "return id(value) == id(other)"),
        _Change(_FILTERS, ".center(width)", '.center(width, " ")'),
        _Change(_TESTS, "return value in seq", "return bool(value in seq)"),
        _Change(_FILTERS, "return soft_str(s).lower()", "return soft_str(s)[:].lower()"),
    ),
    breaking=(
        _Change(_FILTERS, "return soft_str(s).upper()", "return soft_str(s).casefold()"),
        _Change(_TESTS, "return value % 2 == 0", "return value % 2 == 10"),
    ),
)
_LUA = _Project(
    "make test",
    "make",
    harmless=(
        _Change("lstrlib.c", "define MAXCCALLS\t200", "define MAXCCALLS\t220"),
        _Change("lvm.c", "MAXTAGLOOP\t2000", "MAXTAGLOOP\t2500"),
        _Change("lparser.c", "MAXVARS\t\t200", "MAXVARS\t\t199"),
        _Change("ltablib.c", "RANLIMIT\t100u", "RANLIMIT\t120u"),
        _Change("lstrlib.c", "LUA_MAXCAPTURES\t\t32", "LUA_MAXCAPTURES\t\t40"),
        _Change("lvm.c", "MAXTAGLOOP\t2500", "MAXTAGLOOP\t3000"),
    ),
    breaking=(
        _Change("lstrlib.c", "= toupper(uchar", "= tolower(uchar"),
        _Change("lmathlib.c", "imax = i;", "imax = 1;"),
    ),
)
_PARSE, _STRINGIFY, _UTILS = "lib/parse.js", "lib/stringify.js", "lib/utils.js"
_QS = _Project(
    "npm test",
    "tape test/parse.js",
    harmless=(
        _Change(_UTILS, "var limit = 1024;", "var limit = 1 << 10;"),
        _Change(_PARSE, "parameterLimit: 1000,", "parameterLimit: 1e3,"),
        _Change(_STRINGIFY, "skipNulls: false,", "skipNulls: !1,"),
        _Change(_UTILS, "concat(a, b)", "concat(a).concat(b)"),
        _Change(_PARSE, "allowDots: false,", "allowDots: !1,"),
        _Change(_STRINGIFY, "encode: true,", "encode: !0,"),
    ),
    breaking=(
        _Change(_PARSE, "depth: 5,", "depth: 50,"),
        _Change(_STRINGIFY, "delimiter: '&',", "delimiter: ';;',"),
    ),
)
_GOLDMARK = _Project(
    "go test . ./extension -skip Performance",
    "go build ./...",
    harmless=(
        _Change("parser/fcode_block.go", "oFenceLength < 3", "oFenceLength <= 2"),
        _Change("parser/link_ref.go", "width > 3", "width >= 4"),
        _Change("parser/list.go", "if i > 3", "if i >= 4"),
        _Change("parser/setext_headings.go", "space > 3", "space >= 4"),
        _Change("parser/thematic_break.go", "if w > 3", "if w >= 4"),
        _Change("parser/blockquote.go", "if w > 3", "if w >= 4"),
    ),
    breaking=(
        _Change("parser/atx_heading.go", "level > 6", "level > 2"),
        _Change("util/util.go", "4 - currentPos%4", "8 - currentPos%8"),
    ),
)
_EVAL = "src/eval.rs"
_SEMVER = _Project(
    "cargo test",
    "cargo check",
    harmless=(
        _Change(_EVAL, "ver.major != cmp.major", "cmp.major != ver.major"),
        _Change(_EVAL, "ver.minor != minor", "minor != ver.minor"),
        _Change(_EVAL, "ver.patch != patch", "patch != ver.patch"),
        _Change("src/parse.rs", "checked_mul(10)", "checked_mul(5 + 5)"),
        _Change(_EVAL, "if ver.pre.is_empty()", "if ver.pre.len() == 0"),
        _Change(_EVAL, "ver.pre == cmp.pre", "cmp.pre == ver.pre"),
    ),
    breaking=(
        _Change(_EVAL, "=> matches_tilde(cmp, ver)", "=> !matches_tilde(cmp, ver)"),
        _Change(_EVAL, "=> matches_caret(cmp, ver)", "=> !matches_caret(cmp, ver)"),
    ),
)

_SCRIPT = """
    search quick test
    edit view quick test
    break view quick note test
    undo quick test
    edit edit view quick test diff
    break undo edit view note quick test
    edit quick note test
    edit view quick diff test
"""


_ENDINGS = ("tail -30", "tail -5", "grep -v '^$' | tail -12", "tail -n 50", "grep -c .")


def _loop(name: str, project: _Project, *, filtered: bool = False) -> Task:
    endings = itertools.cycle(_ENDINGS)
    harmless, breaking = iter(project.harmless), iter(project.breaking)
    change, broken = project.harmless[0], False
    moves: list[Move] = []
    for word in _SCRIPT.split():
        if word in ("edit", "break"):
            broken = word == "break"
            change = next(breaking if broken else harmless)
        broken = broken and word != "undo"
        substitute = f"sed -i {shlex.quote(f's|{change.old}|{change.new}|')} {change.file}"
        command = {
            "search": f"grep -n return {change.file} | head -40",
            "edit": substitute,
            "break": substitute,
            "undo": f"git checkout -q -- {change.file}",
            "view": f"grep -n -C3 -F -- {shlex.quote(change.new[-6:])} {change.file} | head -40",
            "note": f"echo '- Step {len(moves)}: changed {change.file}' >> NOTES.md",
            "diff": "git diff",
            "quick": project.quick,
            "test": project.test,
        }[word]
        if filtered and word in ("quick", "test"):
            command = f"cd {WORKSPACE} && {command} 2>&1 | {next(endings)}"
        expected = 0 if word == "test" and not broken else None
        moves.append(Move(command, THINKING, unrelated=word == "note", recorded_exit=expected))
    return Task(name, name, moves, [project.quick, project.test])


def _unpredictable() -> Task:
    """Edits and new scripts invite guesses, and no slow command ever comes twice."""
    rng = random.Random(0)
    suites = ["api", "debug", "ext", "imports", "loader", "nodes", "runtime", "security", "utils"]
    rng.shuffle(suites)
    commands = []
    for n, suite in enumerate(suites):
        template = f"{{{{ range({rng.randrange(10**5, 10**6)}) | sum }}}}"
        commands += [
            f"echo '# {n}' >> src/jinja2/{rng.choice(['filters', 'tests', 'utils'])}.py",
            f"grep -rn {suite} src --include='*.py' | wc -l",
            f"pytest -q tests/test_{suite}.py -k 'not x{n}'",
            f"echo 'import jinja2' > scratch_{n}.py",
            f"python -c \"import jinja2; print(jinja2.Template('{template}').render())\"",
        ]
    return Task("unpredictable", "unpredictable", [Move(c, THINKING) for c in commands])


_PROJECTS = {
    "pytest": _JINJA,
    "make": _LUA,
    "node": _QS,
    "mypy": attrs.evolve(_JINJA, quick="mypy"),
    "ninja": attrs.evolve(_LUA, quick="ninja", test="ninja test"),
    "go": _GOLDMARK,
    "cargo": _SEMVER,
}
TASKS = (
    *(_loop(f"loop-{name}", project) for name, project in _PROJECTS.items()),
    *(_loop(f"filters-{name}", project, filtered=True) for name, project in _PROJECTS.items()),
    _unpredictable(),
)
