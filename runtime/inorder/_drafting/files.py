"""The files that the agent has come across, known only from its calls and their results."""

import posixpath
import re

from inorder._drafting.commands import looks_like_file
from inorder._drafting.event import Event
from inorder._drafting.memory import Recent

_TEST_AFFIX = re.compile(r"^(tests?|spec)[_-]|[._-](tests?|spec)$|(?<=[a-z])Tests?$")
_TEST_FOLDER = re.compile(r"(^|/)(tests?|testing|specs?|__tests__)/")
_PATH_CHARACTERS = re.compile(r"[\w./+@-]{5,255}")


def stem_of(path: str) -> str:
    return posixpath.splitext(path.rpartition("/")[2])[0]


def extension_of(path: str) -> str:
    return posixpath.splitext(path)[1]


def subject_of(path: str) -> str:
    """What a test file is about: `parser` for both tests/test_parser.py and src/parser.py."""
    return _TEST_AFFIX.sub("", stem_of(path)).lstrip("_")


def is_test(path: str) -> bool:
    """Whether the file belongs to a suite. A loose test_x.py at the top is just a script."""
    return "/" in path and bool(_TEST_FOLDER.search(path) or _TEST_AFFIX.search(stem_of(path)))


class Files:
    def __init__(self) -> None:
        self.root = ""
        """The working directory with a closing slash, once a file was named both ways."""
        self._by_stem: Recent[str, str] = Recent(512)
        self._tests: Recent[str, str] = Recent(512)

    def observe(self, event: Event) -> list[str]:
        """Learn the files in a step, and return those that its call names."""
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
        return [self.relative(path) for path in named]

    def relative(self, path: str) -> str:
        return path.removeprefix(self.root).removeprefix("./")

    def called(self, stem: str) -> str | None:
        path = self._by_stem.get(stem)
        return None if path is None else self.relative(path)

    def test_of(self, path: str) -> str | None:
        test = self._tests.get(subject_of(path))
        return None if test is None else self.relative(test)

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
