"""Where a project keeps its tests and what runs them, from the names of its files alone."""

import functools
import os
import posixpath
import re
from collections.abc import Callable, Iterable
from itertools import accumulate

from inorder._drafting.files import is_test, stem_of, subject_of

_MOST_FOLDERS = 3000
_MOST_ALIKE = 200
"""How many tests that share a word are weighed: those with the shortest paths."""
_SKIPPED = frozenset({"__pycache__", "node_modules", "site-packages", "locale", "target", "build"})
_RUNNERS = ("tests/runtests.py", "runtests.py", "bin/test", "manage.py")
_TEST_FILE = re.compile(r"(test.*|.*[._](test|spec))\.(py|rb|[cm]?[jt]sx?)")
_WORDS = re.compile(r"[a-z0-9]{3,}")
_COMMON = frozenset({"test", "testing", "spec", "src", "lib", "base", "init"})


def holds_tests(path: str) -> bool:
    return _TEST_FILE.fullmatch(posixpath.basename(path)) is not None


@functools.lru_cache(maxsize=8192)
def _words(text: str) -> frozenset[str]:
    return frozenset(word.removesuffix("s") for word in _WORDS.findall(text)) - _COMMON


def likeness(source: str, test: str) -> int:
    """How many words their paths share. Those of the source's own name count double."""
    folders = source.rpartition("/")[0].partition("/")[2]
    return 2 * len(_words(stem_of(source)) & _words(test)) + len(_words(folders) & _words(test))


class Layout:
    def __init__(self, workspace: str | None = None) -> None:
        self._workspace = workspace
        there = (r for r in _RUNNERS if workspace and os.path.isfile(os.path.join(workspace, r)))
        self.runner = next(there, None)
        """The project's own script for running tests."""

    def test_of(self, path: str) -> str | None:
        """The test file that is named after this one, in the most alike folder."""
        subject = subject_of(path)
        return max(
            self._by_subject.get(subject, ()),
            key=lambda test: (likeness(path, test), self._tests[test] == subject, -len(test)),
            default=None,
        )

    def likest(self, path: str) -> str | None:
        """The test file whose path has most in common with this one's."""
        words = sorted(_words(path))
        alike = dict.fromkeys(test for word in words for test in self._by_word.get(word, ()))
        best = max(alike, key=lambda t: (likeness(path, t), -len(t)), default=None)
        return best if best and likeness(path, best) else None

    def main_test_beside(self, path: str) -> str | None:
        """A package may keep most of its tests in one file, and only the rest in others."""
        main = f"{posixpath.dirname(path)}/tests.py"
        return main if main in self._tests else None

    @functools.cached_property
    def _by_subject(self) -> dict[str, list[str]]:
        """The test of `html_parser` is under `html` too."""
        return self._index(lambda test: accumulate(self._tests[test].split("_"), "{}_{}".format))

    @functools.cached_property
    def _by_word(self) -> dict[str, list[str]]:
        return self._index(_words)

    def _index(self, keys: Callable[[str], Iterable[str]]) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for test in sorted(self._tests, key=len):
            for key in keys(test):
                if len(tests := index.setdefault(key, [])) < _MOST_ALIKE:
                    tests.append(test)
        return index

    @functools.cached_property
    def _tests(self) -> dict[str, str]:
        """Each test file, with its subject."""
        tests: dict[str, str] = {}
        walk = os.walk(self._workspace) if self._workspace else ()
        for (folder, below, names), _ in zip(walk, range(_MOST_FOLDERS), strict=False):
            below[:] = (name for name in below if name not in _SKIPPED and name[0] != ".")
            prefix = f"{folder}/"[len(self._workspace or "") + 1 :]
            paths = (prefix + name for name in names if holds_tests(name))
            tests |= {path: subject_of(path) for path in paths if is_test(path)}
        return tests
