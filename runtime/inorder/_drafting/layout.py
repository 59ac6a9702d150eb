"""Where a project keeps its tests and what runs them, from the names of its files alone."""

import os
import re
from collections import defaultdict

from inorder._drafting.files import is_test, stem_of, subject_of

_MOST_FOLDERS = 3000
_SKIPPED = frozenset({"__pycache__", "node_modules", "site-packages", "locale", "target", "build"})
_RUNNERS = ("tests/runtests.py", "runtests.py", "bin/test", "manage.py")
_TEST_FILE = re.compile(r"(test.*|.*[._](test|spec))\.(py|[cm]?[jt]s)")
_WORDS = re.compile(r"[a-z0-9]+")


class Layout:
    def __init__(self, workspace: str | None = None) -> None:
        self._workspace = workspace
        self._tests: dict[str, list[str]] | None = None
        there = (r for r in _RUNNERS if workspace and os.path.isfile(os.path.join(workspace, r)))
        self.runner = next(there, None)
        """The project's own script for running tests."""

    def test_of(self, path: str) -> str | None:
        """The test file that is named after this one, in the most alike folder."""
        if self._tests is None:
            self._tests = self._index()
        subject, words = subject_of(path), set(_WORDS.findall(path.rpartition("/")[0]))

        def likeness(test: str) -> tuple[object, ...]:
            shared = words.intersection(_WORDS.findall(test))
            return len(shared), subject_of(test) == subject, -len(test)

        found = self._tests.get(subject.partition("_")[0], [])
        named = (test for test in found if f"{subject_of(test)}_".startswith(f"{subject}_"))
        return max(named, key=likeness, default=None)

    def _index(self) -> dict[str, list[str]]:
        tests = defaultdict(list)
        walk = os.walk(self._workspace) if self._workspace else ()
        for (folder, below, names), _ in zip(walk, range(_MOST_FOLDERS), strict=False):
            below[:] = (name for name in below if name not in _SKIPPED and name[0] != ".")
            prefix = f"{folder}/"[len(self._workspace or "") + 1 :]
            for name in filter(_TEST_FILE.fullmatch, names):
                if is_test(prefix + name) and stem_of(name) != "tests":
                    tests[subject_of(name).partition("_")[0]].append(prefix + name)
        return dict(tests)
