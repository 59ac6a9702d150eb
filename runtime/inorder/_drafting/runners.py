"""Running the script just written, and the tests of the file just changed.

How a file is run is learned from the agent's own commands. Until there is an example, the usual
interpreter or test runner for the file's extension stands in.
"""

import re
from collections.abc import Iterator
from typing import Literal

import attrs

from inorder._calls.interface import COMMAND_TOOL
from inorder._calls.memory import Recent
from inorder._drafting.commands import Word, looks_like_file, parse
from inorder._drafting.event import Event
from inorder._drafting.files import Files, extension_of, is_test, stem_of
from inorder._drafting.layout import Layout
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
_LONGEST_EXAMPLE = 400
_MODULE = re.compile(r"\w+(\.\w+)*")
_TEST_MODULE = re.compile(r"(\w+\.)+test\w*")
_PLAIN = re.compile(r"[\w./+@][\w./+@-]*")
_NOT_FOUND = ("command not found", "No module named pytest")


@attrs.frozen
class _Runner:
    """A command with a hole for a file."""

    before: str
    after: str = ""
    form: Literal["relative", "absolute", "module", "package", "stem"] = "relative"
    folder: str = ""
    """The leading folders that a module's name leaves out."""

    def run(self, path: str, root: str) -> str:
        name = path
        if self.form == "absolute" and not path.startswith("/"):
            name = root + path
        elif self.form == "module":
            name = path.removeprefix(self.folder).rpartition(".")[0].replace("/", ".")
        elif self.form == "package":
            name = path.removeprefix(self.folder).partition("/")[0]
        elif self.form == "stem":
            name = stem_of(path)
        return self.before + name + self.after


@attrs.frozen
class _Touch:
    """A file that was written or looked at lately."""

    how: Literal["created", "edited", "viewed", "tried"]
    at: int


class Runners:
    def __init__(self) -> None:
        self._learned: Recent[tuple[Kind, str], Recent[_Runner, int]] = Recent(64)
        self.layout = Layout()
        self._task = 0
        self._now = 0
        self._files = Files()
        self._touched: Recent[str, _Touch] = Recent(4)
        self._untested: Recent[str, None] = Recent(2)
        """The project's files that have been edited since its tests last ran."""
        self._looked_at: Recent[str, None] = Recent(2)
        self._wrapping_up = False
        """Since its last edit to the project, a script of its own has passed or it sought tests."""
        self._programs: Recent[str, bool] = Recent(64)
        self._last_edited: str | None = None
        self._suite: str | None = None
        """The shape of the command with which the agent last ran tests."""
        self._settings = Call(COMMAND_TOOL)

    def end_task(self) -> None:
        self._task += 1
        self._last_edited, self._suite, self._settings = None, None, Call(COMMAND_TOOL)
        self._touched.clear()
        self._programs.clear()
        self._untested.clear()
        self._looked_at.clear()

    def observe(self, event: Event, files: Files) -> None:
        self._now += 1
        self._files, named = files, files.named
        for path in map(self._files.relative, event.written):
            own = files.is_agents_own(path)
            self._touched.put(path, _Touch("created" if own else "edited", self._now))
            self._last_edited = path
            if not (own or is_test(path)) and extension_of(path):
                self._untested.put(path, None)
                self._wrapping_up = False
        if event.command is not None and not event.changes:
            passed = event.command.runs and not event.step.failed
            self._wrapping_up |= passed or any("test" in word.text for word in event.command.words)
        if event.command is not None:
            self._settings = with_command(event.step.call, "")
            for path in event.command.removed:
                self._touched.pop(self._files.relative(path), None)
        # A program that rewrites its operand is an editor or a formatter, not a way to run it.
        if event.command and event.command.runs and (event.edits or not event.written):
            self._learn(event.command.rerun or command_of(event.step.call) or "", event)
        elif event.changes:
            for path in set(named).difference(map(self._files.relative, event.written)):
                self._touched.pop(path, None)
        else:
            for path in filter(is_test, named[:2] or files.shown):
                if path != self.layout.runner and path not in self._touched:
                    self._looked_at.put(path, None)
                    self._touched.put(path, _Touch("viewed", self._now))

    def guesses(self) -> Iterator[Guess]:
        yield from self._first_test_runs()
        for newer, (touched, touch) in enumerate(reversed(self._touched.items())):
            path = self._files.relative(touched)
            if self._now - touch.at > 8 or not _PLAIN.fullmatch(path):
                continue
            evidence, weight = (touch.how, newer > 0), 0.5 if newer else 1.0
            if is_test(path):
                prior = 0.55 if touch.how != "viewed" else 0.3 if self._is_untested() else 0.12
                yield from self._run("test", path, evidence, prior * weight)
                continue
            if touch.how == "created":
                nested = "/" in path and not path.startswith("/")
                prior = 0.2 if nested else 0.8
                yield from self._run("script", path, (*evidence, nested), prior * weight)
                continue
            yield from self._run("stem", path, evidence, 0.25 * weight)

    def _first_test_runs(self) -> Iterator[Guess]:
        """An agent tests its change sooner or later, however much scratch work comes between."""
        if not self._untested:
            return
        own = (self.layout.test_of(p) or self._files.test_of(p) for p in reversed(self._untested))
        tests = dict.fromkeys(filter(None, [*own, *reversed(self._looked_at)]))
        for nth, test in enumerate(filter(_PLAIN.fullmatch, list(tests)[:3])):
            prior = (0.45 if self._wrapping_up else 0.1) * (1 if self._is_untested() else 0.4)
            evidence = ("first", nth, self._wrapping_up, self._is_untested())
            yield from self._run("test", test, evidence, prior * 0.7**nth)

    def _is_untested(self) -> bool:
        return bool(self._untested) and self._suite is None

    def _run(
        self, kind: Kind, path: str, evidence: tuple[object, ...], prior: float
    ) -> Iterator[Guess]:
        for runner, source, share in self._choose(kind, path):
            call = with_command(self._settings, runner.run(path, self._files.root))
            yield Guess(call, gist_of(call), (kind, source, *evidence), prior * share)

    def _choose(self, kind: Kind, path: str) -> list[tuple[_Runner, str, float]]:
        """A few ways to run a file, each with where it came from and its share of belief."""
        extension = extension_of(path)
        learned = list(reversed(self._learned.get((kind, extension), {}).items()))
        if own := [_suited(runner, path) for runner, task in learned if task == self._task]:
            return list(zip(own, ("latest", "earlier"), (1.0, 0.25), strict=False))
        if (kind, extension) == ("test", ".py") and (script := self.layout.runner):
            return self._own_runners(script, path)
        usual = [_Runner(f"{program} ") for program in _USUAL.get((kind, extension), ())]
        choices = list(dict.fromkeys([runner for runner, _ in learned[:1]] + usual))
        if kind == "test" and self._suite is not None:
            choices = [runner for runner in choices if parse(runner.before).shape == self._suite]
        choices = [c for c in choices if self._programs.get(_program(c.before), True)]
        choices.sort(key=lambda runner: _program(runner.before) not in self._programs)
        return [(runner, "usual", 0.9 / len(choices[:2])) for runner in choices[:2]]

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
        direct = _Runner(f"./{start}", form="package", folder=folder)
        return [(_suited(named, path), "own", 0.7), (direct, "own, here", 0.4)]

    def _learn(self, text: str, event: Event) -> None:
        missing = event.step.failed and any(sign in event.output for sign in _NOT_FOUND)
        if missing:  # The agent will try the same tests some other way.
            for path in filter(is_test, self._files.named[:1]):
                self._touched.put(path, _Touch("tried", self._now))
        if not (missing and "No module" in event.output):
            self._programs.put(_program(text), not missing)
        if missing or len(text) > _LONGEST_EXAMPLE or (command := parse(text)).edits:
            return
        if "test" in command.shape and not any(
            map(self._files.is_agents_own, command.shape.split())
        ):
            self._suite = command.shape
            self._untested.clear()
            self._looked_at.clear()
        ran: list[tuple[str, _Runner]] = []
        folder = ""
        for word in command.words:
            if found := self._file_in(word, text, folder):
                head, slash, name = found[0].rpartition("/")
                if found[0] == self.layout.runner or (
                    name in command.shape.split() and not self._files.is_agents_own(name)
                ):
                    folder = head + slash  # The project's own runner, like tests/run.py.
                else:
                    ran.append(found)
        for path, _ in ran:
            for touched in [t for t in self._touched if self._files.relative(t) == path]:
                del self._touched[touched]
        if len(ran) == 1:
            path, runner = ran[0]
            self._keep("test" if is_test(path) else "script", path, runner)
        edited = self._last_edited
        if edited and len(stem := stem_of(edited)) > 2 and all(path != edited for path, _ in ran):
            pieces = re.split(rf"(?<![^\W_]){re.escape(stem)}(?![^\W_]|/)", text)
            if len(pieces) == 2:
                self._keep("stem", edited, _Runner(pieces[0], pieces[1], form="stem"))

    def _file_in(self, word: Word, text: str, folder: str) -> tuple[str, _Runner] | None:
        """The file that a word of a command stands for, and the command with a hole there."""
        name = word.text.partition("::")[0]
        before, after = text[: word.start], text[word.end :]
        known = self._files.called(name.rpartition(".")[2]) if _MODULE.fullmatch(name) else None
        if known is not None and before:
            tail = name.replace(".", "/") + extension_of(known)
            if f"/{known}".endswith(f"/{tail}"):
                return known, _Runner(before, after, "module", known.removesuffix(tail))
        if _TEST_MODULE.fullmatch(name):
            return f"{folder}{name.replace('.', '/')}.py", _Runner(before, after, "module", folder)
        if not looks_like_file(name) or not extension_of(name):
            return None
        if name.startswith("/"):
            return self._files.relative(name), _Runner(before, after, "absolute")
        path = name.removeprefix("./")
        return path, _Runner(before + name.removesuffix(path), after)

    def _keep(self, kind: Kind, path: str, runner: _Runner) -> None:
        self._learned.touch((kind, extension_of(path)), lambda: Recent(4)).put(runner, self._task)


def _suited(runner: _Runner, path: str) -> _Runner:
    """A package's tests.py, or a helper of its tests, is run by the package's name."""
    general = runner.form == "module" and runner.folder and not stem_of(path).startswith("test_")
    return attrs.evolve(runner, form="package") if general else runner


def _program(command: str) -> str:
    return parse(command).shape.partition(" ")[0]
