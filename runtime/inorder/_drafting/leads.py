"""Which of the project's tests the agent may run next, from what it has edited and looked at."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator

import attrs

from inorder._calls.memory import Recent
from inorder._drafting.event import Event
from inorder._drafting.files import Files, extension_of, in_suite, is_test
from inorder._drafting.layout import Layout, holds_tests, likeness

_PATH = re.compile(r"[\w./+@-]{4,255}")
_PRIORS = {
    "named": (0.5, 0.15),
    "akin": (0.2, 0.12),
    "tried": (0.9, 0.05),
    "viewed": (0.5, 0.3),
    "shown": (0.4, 0.2),
    "listed": (0.4, 0.2),
    "ran": (0.15, 0.3),
}
"""By where a lead came from: the chance that its file is run, and that its folder is."""
_MOODS = {"unedited": 0.12, "working": 0.4, "wrapping up": 1.0, "testing": 0.9, "tested": 0.3}
_TESTING_STEPS = 4


@attrs.frozen
class Lead:
    path: str
    """A test file, or a folder with a closing slash."""
    extension: str
    evidence: tuple[object, ...]
    prior: float


class Leads:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._now = 0
        self._edited: Recent[str, tuple[str | None, str | None]] = Recent(3)
        """The project's files, each with the test that is named after it and the most alike."""
        self._met: Recent[tuple[str, str], tuple[float, int]] = Recent(16)
        """By where it came from and its path: its share of that source, and when that was."""
        self._mood, self._tested_at = "unedited", 0

    def observe(self, event: Event, files: Files, ran: list[str] | None, *, missing: bool) -> None:
        """`ran` are the tests that the call ran, if it was a test run, or tried to."""
        self._now += 1
        for path in map(files.relative, event.written):
            if extension_of(path) and not (files.is_agents_own(path) or is_test(path)):
                named = self._layout.test_of(path) or files.test_of(path)
                self._edited.put(path, (named, self._layout.likest(path)))
                self._mood = "working"
        if ran is not None:
            self._mood, self._tested_at = "testing", self._now
            for path in ran:
                self._meet("tried" if missing else "ran", path)
        elif not event.changes:
            self._looked(event, files)
        if self._mood == "testing" and self._now - self._tested_at > _TESTING_STEPS:
            self._mood = "tested"

    def __iter__(self) -> Iterator[Lead]:
        sources = [
            (source, path, 0.6**nth)
            for nth, tests in enumerate(reversed(self._edited.values()))
            for source, path in zip(("named", "akin"), tests, strict=True)
            if path is not None
        ]
        for (source, path), (share, at) in self._met.items():
            sources.append((source, path, share * max(0.4, 0.85 ** (self._now - at))))
        chances: dict[str, list[tuple[float, str]]] = {}
        for source, path, share in sources:
            of_file, of_folder = _PRIORS[source]
            if holds_tests(path):
                chances.setdefault(path, []).append((of_file * share, source))
            whole = of_file if path.endswith("/") else of_folder
            chances.setdefault(f"{posixpath.dirname(path)}/", []).append((whole * share, source))
        usual = extension_of(next(reversed(self._edited), "a.py"))
        for path, each in chances.items():
            (best, source), *rest = sorted(each, reverse=True)
            prior = min(0.9, best + 0.4 * sum(chance for chance, _ in rest)) * _MOODS[self._mood]
            evidence = (source, path.endswith("/"), self._mood, round(best, 1))
            yield Lead(path, extension_of(path) or usual, evidence, prior)

    def _meet(self, source: str, path: str, share: float = 1.0) -> None:
        if path != self._layout.runner:
            self._met.put((source, path), (share, self._now))
        if source == "ran" and (beside := self._layout.main_test_beside(path)):
            self._met.put((source, beside), (share, self._now))

    def _likeness(self, test: str) -> int:
        """To the edited files. Its own name tells it from the others in its folder."""
        name = posixpath.basename(test)
        return max((likeness(e, test) + likeness(e, name) for e in self._edited), default=0)

    def _looked(self, event: Event, files: Files) -> None:
        words = [word.text for word in event.command.words] if event.command else []
        ran_script = event.command is not None and event.command.runs
        if self._mood in ("working", "tested") and any("test" in word for word in words):
            self._mood = "wrapping up"
        if ran_script:
            passed = self._mood == "working" and not event.step.failed
            self._mood = "wrapping up" if passed else self._mood
            return
        for path in [path for path in files.named if is_test(path) and extension_of(path)][:2]:
            self._meet("viewed", path)
        folder = _suite_folder(files.relative(words[-1])) if words[:1] == ["ls"] else None
        if folder is not None:
            self._meet("listed", folder, 0.5)
        shown = Counter(
            path
            for line in event.output.splitlines()
            if (text := _PATH.match(line))
            for name in [(folder or "") + files.relative(text[0])]
            for path in [name if holds_tests(name) else _suite_folder(name)]
            if path is not None and in_suite(path)
        )
        alike = {path: self._likeness(path) for path in shown}
        ranked = sorted(shown, key=lambda path: (-alike[path], -shown[path], len(path)))
        for nth, path in enumerate(ranked[:3]):
            stands_out = alike[path] > 0 or len(shown) <= 3
            self._meet("listed" if folder else "shown", path, 0.5**nth * (1 if stands_out else 0.3))


def _suite_folder(name: str) -> str | None:
    folder = name.rstrip("/") + "/"
    return folder if in_suite(folder) and "." not in name and "__" not in name else None
