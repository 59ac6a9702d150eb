"""Running the script just written, and the tests of the file just changed.

How a file is run is learned from the agent's own commands. Until there is an example, the usual
interpreter or test runner for the file's extension stands in.
"""

import posixpath
import re
from collections.abc import Iterator
from typing import Literal

import attrs

from inorder._calls.interface import COMMAND_TOOL
from inorder._calls.memory import Recent
from inorder._drafting.commands import Word, looks_like_file, parse
from inorder._drafting.event import Event
from inorder._drafting.files import Files, extension_of, in_suite, is_test, stem_of
from inorder._drafting.layout import Layout
from inorder._drafting.leads import Leads
from inorder._drafting.odds import Guess
from inorder._drafting.shapes import command_of, gist_of, with_command
from inorder_core import Call

Kind = Literal["script", "test", "stem"]

_USUAL: dict[tuple[Kind, str], tuple[str, ...]] = {
    ("script", ".py"): ("python", "python3"),
    ("script", ".sh"): ("bash",),
    ("script", ".js"): ("node",),
    ("script", ".mjs"): ("node",),
    ("script", ".rb"): ("ruby",),
    ("script", ".pl"): ("perl",),
    ("script", ".php"): ("php",),
    ("script", ".lua"): ("lua",),
    ("script", ".R"): ("Rscript",),
    ("test", ".py"): ("python -m pytest", "pytest"),
    ("test", ".js"): ("node --test",),
}
_PYTEST_FLAGS = {" -v": 0.3, " -xvs": 0.12}
_LONGEST_EXAMPLE = 400
_MODULE = re.compile(r"\w+(\.\w+)*")
_TEST_MODULE = re.compile(r"(\w+\.)+test\w*")
_TEST_PROGRAM = re.compile(r"test|spec\b|\b(jest|mocha|tap|tape|tox|nox|ava|phpunit)\b")
_SCEPTICISM = 1.4
"""A weak lead in an unlikely spelling comes true far less often than the product of the two."""
_TEST_SECONDS = 1.5
"""What a test run is taken to last, until one has been seen."""
_PLAIN = re.compile(r"[\w./][\w./+@-]*")
_SYNTAX = frozenset("'\"`(){};&|\n")
_NOT_FOUND = ("command not found", "No module named pytest")


@attrs.frozen
class _Runner:
    """A command with a hole for a file."""

    before: str
    after: str = ""
    form: Literal["relative", "absolute", "module", "stem"] = "relative"
    folder: str = ""
    """The leading folders that a module's name leaves out."""

    def run(self, path: str, root: str) -> str | None:
        """A name is somebody else's text: it may fill the hole, never be an option or syntax."""
        name = path
        if self.form == "absolute" and not path.startswith("/"):
            name = root + path
        elif self.form == "module":
            name = (
                posixpath.splitext(path.removeprefix(self.folder))[0].strip("/").replace("/", ".")
            )
        elif self.form == "stem":
            name = stem_of(path)
        if name and (not _PLAIN.fullmatch(name) or ".." in name.split("/")):
            return None
        return (self.before + name + self.after).strip()


@attrs.frozen
class _Touch:
    """A file that was written lately."""

    how: Literal["created", "edited"]
    at: int


class Runners:
    def __init__(self) -> None:
        self._learned: Recent[tuple[Kind, str], Recent[_Runner, int]] = Recent(64)
        self.look_around(Layout())
        self._task = 0
        self._now = 0
        self._files = Files()
        self._touched: Recent[str, _Touch] = Recent(4)
        self._programs: Recent[str, bool] = Recent(64)
        self._last_edited: str | None = None
        self._suite: str | None = None
        """The shape of the command with which the agent last ran tests."""
        self._settings = Call(COMMAND_TOOL)

    def look_around(self, layout: Layout) -> None:
        self._layout, self._leads = layout, Leads(layout)

    def end_task(self) -> None:
        self._task += 1
        self._last_edited, self._suite, self._settings = None, None, Call(COMMAND_TOOL)
        self._touched.clear()
        self._programs.clear()
        self._leads = Leads(self._layout)

    def observe(self, event: Event, files: Files) -> None:
        self._now += 1
        self._files, named = files, files.named
        for path in map(self._files.relative, event.written):
            own = files.is_agents_own(path)
            self._touched.put(path, _Touch("created" if own else "edited", self._now))
            self._last_edited = path
        if event.command is not None:
            self._settings = with_command(event.step.call, "")
            for path in event.command.removed:
                self._touched.pop(self._files.relative(path), None)
        missing = event.step.failed and any(sign in event.output for sign in _NOT_FOUND)
        tests = None
        # A program that rewrites its operand is an editor or a formatter, not a way to run it.
        if event.command and event.command.runs and (event.edits or not event.written):
            text = event.command.rerun or command_of(event.step.call) or ""
            if not (missing and "No module" in event.output):
                self._programs.put(_program(text), not missing)
            tests = self._learn(text, missing=missing)
        elif event.changes:
            for path in set(named).difference(map(self._files.relative, event.written)):
                self._touched.pop(path, None)
        self._leads.observe(event, files, tests, missing=missing)

    def guesses(self) -> Iterator[Guess]:
        for lead in self._leads:
            for guess in self._run("test", lead.path, lead.evidence, lead.prior, lead.extension):
                yield attrs.evolve(guess, prior=guess.prior**_SCEPTICISM)
        for newer, (touched, touch) in enumerate(reversed(self._touched.items())):
            path = self._files.relative(touched)
            if self._now - touch.at > 8:
                continue
            evidence, weight = (touch.how, newer > 0), 0.5 if newer else 1.0
            if is_test(path) or path == self._files.loose_test:
                yield from self._run("test", path, evidence, 0.55 * weight)
            if is_test(path):
                continue
            if touch.how == "created":
                nested = "/" in path and not path.startswith("/")
                prior = 0.2 if nested else 0.8
                yield from self._run("script", path, (*evidence, nested), prior * weight)
            else:
                yield from self._run("stem", path, evidence, 0.25 * weight)

    def _run(
        self, kind: Kind, path: str, evidence: tuple[object, ...], prior: float, extension: str = ""
    ) -> Iterator[Guess]:
        seconds = _TEST_SECONDS if kind == "test" else None
        root = self._files.root
        if kind == "test" and not root:
            root = self._files.likely_root(path)
        path = path.removeprefix(root)
        for runner, source, share in self._choose(kind, path, extension or extension_of(path)):
            for spelling, part in _spellings(path, runner):
                if command := runner.run(spelling, root):
                    call = with_command(self._settings, command)
                    situation = (kind, source, part, *evidence)
                    yield Guess(call, gist_of(call), situation, prior * share * part, seconds)

    def _choose(self, kind: Kind, path: str, extension: str) -> list[tuple[_Runner, str, float]]:
        """A few ways to run a file, each with where it came from and its share of belief."""
        learned = list(reversed(self._learned.get((kind, extension), {}).items()))
        if own := [runner for runner, task in learned if task == self._task]:
            return list(zip(own, ("latest", "earlier"), (1.0, 0.25), strict=False))
        if (kind, extension) == ("test", ".py") and (script := self._layout.runner):
            return self._own_runners(script, path)
        usual = [_Runner(f"{program} ") for program in _USUAL.get((kind, extension), ())]
        choices = list(dict.fromkeys([runner for runner, _ in learned[:1]] + usual))
        if kind == "test" and self._suite is not None:
            choices = [runner for runner in choices if parse(runner.before).shape == self._suite]
        choices = [c for c in choices if self._programs.get(_program(c.before), True)]
        choices.sort(key=lambda runner: _program(runner.before) not in self._programs)
        ways = [(runner, "usual", 0.9 / len(choices[:2])) for runner in choices[:2]]
        bare = [runner for runner in choices if runner in usual and "pytest" in runner.before]
        return ways + [
            (attrs.evolve(runner, after=flags), flags, share)
            for runner in bare[:1]
            for flags, share in _PYTEST_FLAGS.items()
        ]

    def _own_runners(self, script: str, path: str) -> list[tuple[_Runner, str, float]]:
        """A Python script takes the names of modules, and any other takes paths."""
        if not script.endswith(".py"):
            return [
                (_Runner(f"{script} "), "own", 0.7),
                (_Runner(f"./{script} "), "own, here", 0.3),
            ]
        python = next((p for p in reversed(self._programs) if p.startswith("python")), "python")
        start = f"{script} test " if script == "manage.py" else f"{script} "
        folder = script[: script.rfind("/") + 1]
        named = _Runner(f"{python} {start}", form="module", folder=folder)
        direct = _Runner(f"./{start}", form="module", folder=folder)
        share = 0.4 if path.endswith("/") else 0.7
        return [(named, "own", share), (direct, "own, here", 1.05 - share)]

    def _learn(self, text: str, *, missing: bool) -> list[str] | None:
        """If the command runs the project's tests, give those that it names."""
        if len(text) > _LONGEST_EXAMPLE or (command := parse(text)).edits:
            return None
        ran: list[tuple[str, _Runner]] = []
        folder = None
        for word in command.words:
            if found := self._file_in(word, text, folder):
                head, slash, name = found[0].rpartition("/")
                if found[0] == self._layout.runner or (
                    name in command.shape.split() and not self._files.is_agents_own(name)
                ):
                    folder = head + slash  # The project's own runner, like tests/run.py.
                elif not found[0].endswith("/") or _TEST_PROGRAM.search(command.shape):
                    ran.append(found)
        tests = [path for path, _ in ran if is_test(path)]
        is_suite = "test" in command.shape and not any(
            map(self._files.is_agents_own, command.shape.split())
        )
        if not missing:
            self._suite = command.shape if is_suite else self._suite
            self._learn_from(text, ran, is_suite=is_suite)
        return tests if tests or is_suite else None

    def _learn_from(self, text: str, ran: list[tuple[str, _Runner]], *, is_suite: bool) -> None:
        for path, _ in ran:
            for touched in [t for t in self._touched if self._files.relative(t) == path]:
                del self._touched[touched]
        if len(ran) == 1 or (ran and is_suite):
            (path, runner), (_, last) = ran[0], ran[-1]
            kind: Kind = "test" if is_test(path) or is_suite else "script"
            like = path if extension_of(path) else self._last_edited or path
            between = text[len(runner.before) : len(text) - len(last.after)]
            # The hole takes the place of all the files, so it must not swallow half of a pair.
            if len(ran) == 1 or _SYNTAX.isdisjoint(between):
                self._keep(kind, like, attrs.evolve(runner, after=last.after))
        edited = self._last_edited
        if edited and len(stem := stem_of(edited)) > 2 and all(path != edited for path, _ in ran):
            pieces = re.split(rf"(?<![^\W_]){re.escape(stem)}(?![^\W_]|/)", text)
            if len(pieces) == 2:
                self._keep("stem", edited, _Runner(pieces[0], pieces[1], form="stem"))

    def _file_in(self, word: Word, text: str, folder: str | None) -> tuple[str, _Runner] | None:
        """The file or folder that a word stands for, and the command with a hole there.

        `folder` is that of the project's own runner, if that came before the word.
        """
        name = word.text.partition("::")[0]
        before, after = text[: word.start], text[word.end :]
        known = self._files.called(name.rpartition(".")[2]) if _MODULE.fullmatch(name) else None
        if known is not None and before:
            tail = name.replace(".", "/") + extension_of(known)
            if f"/{known}".endswith(f"/{tail}"):
                return known, _Runner(before, after, "module", known.removesuffix(tail))
        dotted = _Runner(before, after, "module", folder or "")
        if module := _TEST_MODULE.match(name):
            return f"{dotted.folder}{module[0].replace('.', '/')}.py", dotted
        if folder and in_suite(folder) and _MODULE.fullmatch(name) and not name.isdigit():
            return f"{folder}{name.replace('.', '/')}/", dotted
        is_folder = "." not in name and "/" in name and name != self._layout.runner
        if before and is_folder and _PLAIN.fullmatch(name) and in_suite(f"{name}/"):
            return name.rstrip("/") + "/", _Runner(before, after)
        if not looks_like_file(name) or not extension_of(name):
            return None
        if name.startswith("/"):
            return self._files.relative(name), _Runner(before, after, "absolute")
        path = name.removeprefix("./")
        return path, _Runner(before + name.removesuffix(path), after)

    def _keep(self, kind: Kind, path: str, runner: _Runner) -> None:
        self._learned.touch((kind, extension_of(path)), lambda: Recent(4)).put(runner, self._task)


def _spellings(path: str, runner: _Runner) -> list[tuple[str, float]]:
    """A folder is typed with its slash or without, and the one at the top is often left out."""
    if not path.endswith("/"):
        return [(path, 1.0)]
    if runner.form == "module":
        return [(path, 1.0)] if path != runner.folder and path.startswith(runner.folder) else []
    at_the_top = [("", 0.3)] if path.count("/") == 1 and not runner.after else []
    return [(path, 0.55), (path[:-1], 0.45), *at_the_top]


def _program(command: str) -> str:
    return parse(command).shape.partition(" ")[0]
