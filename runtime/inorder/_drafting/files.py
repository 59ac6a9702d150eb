"""The files that the agent has come across, known only from its calls and their results."""

import posixpath
import re

import attrs

from inorder._calls.memory import Recent
from inorder._drafting.commands import Command, looks_like_file
from inorder._drafting.event import Event

_TEST_AFFIX = re.compile(r"^(tests?|spec)[_-]|[._-](tests?|spec)$|(?<=[a-z])Tests?$")
_TEST_FOLDER = re.compile(r"(^|/)(tests?|testing|specs?|__tests__)/")
_WRITING = re.compile(r"\.write(_text|lines|FileSync)?\(")
_TEST_FUNCTION = re.compile(r"^def test_", re.MULTILINE)
_TEXT_LOOKED_AT = 16_384
_PATH_CHARACTERS = re.compile(r"[\w./+@-]{5,255}")


def stem_of(path: str) -> str:
    return posixpath.splitext(path.rpartition("/")[2])[0]


def extension_of(path: str) -> str:
    return posixpath.splitext(path)[1]


def subject_of(path: str) -> str:
    """What a test file is about: `parser` for both tests/test_parser.py and src/parser.py."""
    return _TEST_AFFIX.sub("", stem_of(path)).lstrip("_")


def in_suite(path: str) -> bool:
    return _TEST_FOLDER.search(path) is not None


def is_test(path: str) -> bool:
    """Whether the file belongs to a suite. A loose test_x.py at the top is just a script."""
    return "/" in path and bool(in_suite(path) or _TEST_AFFIX.search(stem_of(path)))


class Files:
    def __init__(self) -> None:
        self.root = ""
        """The working directory with a closing slash, once a file was named both ways."""
        self._by_stem: Recent[str, str] = Recent(512)
        self._tests: Recent[str, str] = Recent(512)
        self._made: Recent[str, str | None] = Recent(128)
        """The agent's own files, each with the project's file that it rewrites when run, if any."""
        self.named: list[str] = []
        """The files that the latest call named."""
        self.loose_test: str | None = None
        """The agent's latest file, if it only defines tests and so needs a test runner."""
        self.new: list[str] = []
        """Those that it created, as far as anyone has seen."""

    def observe(self, event: Event) -> Event:
        """Learn the files in a step. Return it with any edit that a patching script made."""
        if event.command is not None and event.step.wrote:
            event = self._without_by_products(event, event.command)
        self.new = [path for path in event.whole if stem_of(path) not in self._by_stem]
        words = event.command.words if event.command else ()
        texts = (word.text.partition("::")[0] for word in words)
        named = [*event.named, *filter(looks_like_file, texts), *event.written]
        if "test" in event.output or "spec" in event.output:
            shown = (
                t for t in _PATH_CHARACTERS.findall(event.output) if "test" in t or "spec" in t
            )
            for text in list(dict.fromkeys(shown))[:32]:
                if "/" in text and looks_like_file(text):
                    self._note(text)
        for path in named:
            self._note(path)
        self.named = [self.relative(path) for path in named]
        own = [*self.new, *filter(self.is_agents_own, event.whole)]
        for path in own:
            self._made.put(stem_of(path), None)
        for path in own[:1]:
            texts = (value for value in event.step.call.args.values() if isinstance(value, str))
            text = " ".join(each[:_TEXT_LOOKED_AT] for each in texts)
            self._made[stem_of(path)] = self._rewritten_by(text)
            needs_runner = _TEST_FUNCTION.search(text) and "__main__" not in text
            self.loose_test = self.relative(path) if needs_runner else None
        if event.command is not None and event.command.runs:
            patched = [p for word in words if (p := self._made.get(stem_of(word.text)))]
            if patched:
                return attrs.evolve(event, edits=True, written=(*patched, *event.written))
        return event

    def is_agents_own(self, path: str) -> bool:
        """Whether the agent made the file in this task, as it does its scratch scripts."""
        return stem_of(path) in self._made

    def relative(self, path: str) -> str:
        return path.removeprefix(self.root).removeprefix("./")

    def likely_root(self, test: str) -> str:
        """Tools may name every file in full. The project is what a test shares with its code."""
        suite = _TEST_FOLDER.search(test) if test.startswith("/") else None
        root = test[: suite.end(1)] if suite else ""
        for path in self._by_stem.values() if root else ():
            shared = posixpath.commonprefix([root, path]).rpartition("/")[0]
            root = f"{shared}/" if shared else root
        return root

    def called(self, stem: str) -> str | None:
        path = self._by_stem.get(stem)
        return None if path is None else self.relative(path)

    def test_of(self, path: str) -> str | None:
        test = self._tests.get(subject_of(path))
        return None if test is None else self.relative(test)

    def _without_by_products(self, event: Event, command: Command) -> Event:
        """Tests write source files too. Only a write to a file that the agent knows is an edit."""
        named = [*command.written, *(word.text for word in command.words)]
        written = tuple(
            path
            for path in event.written
            for known in [[*named, self._by_stem.get(stem_of(path), "")]]
            if any(name and f"/{path}".endswith(f"/{posixpath.normpath(name)}") for name in known)
        )
        whole = tuple(path for path in event.whole if path in written)
        return attrs.evolve(event, written=written, whole=whole)

    def _rewritten_by(self, text: str) -> str | None:
        for path in _PATH_CHARACTERS.findall(text) if _WRITING.search(text) else ():
            known = "/" in path and self._by_stem.get(stem_of(path), "").endswith(path)
            if known and not self.is_agents_own(path):
                return str(path)
        return None

    def _note(self, path: str) -> None:
        path = path.removeprefix("./")
        stem = stem_of(path)
        if not extension_of(path) or path.endswith((".pyc", ".o")):
            return
        short, long = sorted((path, self._by_stem.get(stem, path)), key=len)
        if long.startswith("/") and not short.startswith("/") and long.endswith(f"/{short}"):
            root = long.removesuffix(short)
            self.root = min(root, self.root or root, key=len)
        self._by_stem.put(stem, path)
        if is_test(self.relative(path)):
            self._tests.put(subject_of(path), path)
