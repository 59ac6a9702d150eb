"""Which checks a project is likely to want, from its own files and from logs. Nothing is run."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from inorder._config.settings import MAX_STRING_LENGTH
from inorder._drafting.event import read_step
from inorder._drafting.shapes import bare, command_of
from inorder._recordings import read_recordings
from inorder._recordings.reader import logged
from inorder._sandbox.policy import never_reusable

MOST = 4
_MOST_BYTES = 1 << 20
_LONGEST_LINE = 1000
"""The patterns can take the square of this, so lines are cut, and longer scripts passed over."""
_GUIDES = ("AGENTS.md", "CLAUDE.md")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py")
_QUOTED = re.compile(r"`([^`\n]+)`|^[ \t]*(?:\$ )?([a-z][^#\n]*)", re.MULTILINE)
_USUAL = re.compile(
    r"(?:(?:uv|poetry) run )?(?:python3? -m )?(?:pytest|mypy)(?: -[\w=-]+| \.| tests/?| src/?)*"
    r"|(?:npm|pnpm|yarn|bun) (?:run )?(?:test|lint|type-?check)|(?:make|just) (?:test|check|lint)"
    r"|cargo (?:test|check|clippy)(?: --[\w-]+)*|go (?:test|vet) \./\.\.\."
)
_TOOL = re.compile(r"pytest|mypy|(?<=npm |arn |bun )(?:run )?\w+|make \w+|cargo \w+|go \w+")
_UNFIT = re.compile(
    r"no test specified|(?:--|:)watch(?:All)?(?![\w-]|[= ]false)|\btsc\b.* -w\b|\bnodemon\b"
    r"|\bvitest (?:watch|dev)\b|--(?:fix|write)(?![\w-])"
    r"|^(?!.*(?:\bCI=|[= ]false|--no-watch|--single-run))"
    r".*\b(?:react-scripts test|ng test|karma start)\b"
)
"""A script that never ends, or that rewrites the files and so would keep starting itself."""
_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_BY_FILE = [
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("pom.xml", "", "mvn -q test"),
    ("build.gradle build.gradle.kts", "", "gradle --no-daemon -q test"),
    ("deno.json deno.jsonc", "", "deno test"),
    (".rspec spec/spec_helper.rb", "", "rspec"),
    ("Rakefile", r"TestTask|task\W+test\b", "rake test"),
    ("phpunit.xml phpunit.xml.dist phpunit.dist.xml", "", "vendor/bin/phpunit"),
    ("mix.exs", "", "mix test"),
    ("build/CTestTestfile.cmake", "", "cmake --build build && ctest --test-dir build"),
    ("justfile Justfile", r"^@?test\b(?!-)[^:\n]*:(?!=)", "just test"),
]
"""Any of these files, what it must hold, and the check."""
_WRAPPERS = {
    "mvn": ("mvnw", "./mvnw"),
    "gradle": ("gradlew", "./gradlew"),
    "rspec": ("Gemfile", "bundle exec rspec"),
    "rake": ("Gemfile", "bundle exec rake"),
}


def propose(workspace: Path, logs: Iterable[Path]) -> dict[str, str]:
    """Each command with where it came from, the likeliest first, and one for each tool."""
    chosen: dict[str, tuple[str, str]] = {}
    for command, source in (*_from_logs(logs), *_from_guides(workspace), *_from_files(workspace)):
        tool = _TOOL.search(command)
        chosen.setdefault(tool[0].removeprefix("run ") if tool else command, (command, source))
    return dict(list(chosen.values())[:MOST])


def _from_logs(logs: Iterable[Path]) -> Iterator[tuple[str, str]]:
    """The commands that were run in more than one round of edits."""
    rounds: Counter[str] = Counter()
    for recording in (each for log in logs for each in read_recordings(log)):
        since_edit: set[str] = set()
        for event in map(read_step, recording.steps()):
            if event.changes:
                since_edit.clear()
            elif event.command is not None and event.command.runs:
                folders, text = bare(command_of(event.step.call) or "")
                # An absolute folder is the root of wherever the log was made.
                text = "".join(f"cd {f} && " for f in folders if "/" not in f[:2]) + text
                rounds[text] += text not in since_edit
                since_edit.add(text)
    for text, count in rounds.most_common():
        fits = text.isprintable() and len(text) <= MAX_STRING_LENGTH and not never_reusable(text)
        if count > 1 and fits:
            yield text, f"run {count} times in the logs"


def _from_guides(workspace: Path) -> Iterator[tuple[str, str]]:
    for name in _GUIDES:
        for quoted, line in _QUOTED.findall(_text(workspace / name)):
            if _USUAL.fullmatch(command := (quoted or line).strip()):
                yield command, name


def _from_files(workspace: Path) -> Iterator[tuple[str, str]]:
    def holding(pattern: str, *names: str) -> str | None:
        there = (name for name in names if (workspace / name).is_file())
        return next((n for n in there if re.search(pattern, _text(workspace / n), re.M)), None)

    python = ("pyproject.toml", "setup.cfg", "tox.ini")
    runner = (
        "uv run " if holding("", "uv.lock") else "poetry run " * bool(holding("", "poetry.lock"))
    )
    globs = ("test*/**/test_*.py", "test*/**/*_test.py", "test_*.py", "*/tests/test_*.py")
    tests = (path for glob in globs for path in workspace.glob(glob))
    source = holding(r"^[ \t]*\[(tool[.:])?pytest", *python) or holding("", *_PYTEST_FILES)
    if not source and holding("DJANGO_SETTINGS_MODULE", "manage.py"):
        yield f"{runner}python manage.py test", "manage.py"
    elif source := source or ("its test files" if any(tests) else None):
        yield f"{runner}pytest -q", source
    scripts, manager = _package(workspace / "package.json")
    manager = manager or _LOCKS.get(holding("", *_LOCKS) or "", "npm")
    if "test" in scripts:  # `bun test` is bun's own runner, and not the script.
        yield f"{manager}{' run' * (manager == 'bun')} test", "package.json"
    for names, pattern, command in _BY_FILE:
        if source := holding(pattern, *names.split()):
            program, space, rest = command.partition(" ")
            sign, wrapper = _WRAPPERS.get(program, ("", ""))
            yield (wrapper if sign and holding("", sign) else program) + space + rest, source
    for target in ("test", "check"):
        if source := holding(rf"^([\w-]+ )*{target}( [\w -]*)?\t*:(?!:?=)", *_MAKEFILES):
            yield f"make {target}", source
            break
    if source := holding(r"^[ \t]*\[(tool\.)?mypy\]", *python, "mypy.ini", ".mypy.ini"):
        yield f"{runner}mypy{'' if holding(r'^(files|packages) *=', source) else ' .'}", source
    for name in ("typecheck", "type-check", "lint"):
        if name in scripts:
            yield f"{manager} run {name}", "package.json"


def _package(path: Path) -> tuple[set[str], str]:
    """The scripts that can be checks, and the package manager if it names one."""
    try:
        package = json.loads(_data(path) or b"{}")
        scripts = package.get("scripts", {}).items()
        short = ((n, s) for n, s in scripts if isinstance(s, str) and 0 < len(s) <= _LONGEST_LINE)
        fit = {name for name, script in short if not _UNFIT.search(script)}
    except (ValueError, AttributeError, RecursionError) as error:
        logged(f"warning: {path} cannot be read, and is left out: {error}")
        return set(), ""
    manager = str(package.get("packageManager")).partition("@")[0]
    return fit, manager if manager in _LOCKS.values() else ""


def _text(path: Path) -> str:
    lines = _data(path).decode("utf-8-sig", "replace").splitlines()
    return "\n".join(line[:_LONGEST_LINE] for line in lines)


def _data(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_MOST_BYTES)
