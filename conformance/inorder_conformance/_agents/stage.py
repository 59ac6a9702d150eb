"""A scene's folder: its files, and the gates and marks of act.sh."""

import contextlib
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

import attrs

from inorder_conformance._agents.story import PATHS, SCRIPTED, WORDS, Act, Change, Scene

TOKEN = re.compile(r"did[a-z]+[0-9]{3}run[0-9]+x")
LINE = re.compile(r"got[a-z]+[0-9]{3}")
TRACE = re.compile(rf"{TOKEN.pattern}|{LINE.pattern}|s[0-9]{{3}}\\?/act\.sh")
"""Whatever shows that a text is about the story."""

_LARGEST = 1 << 16


@attrs.frozen
class Snapshot:
    files: Mapping[str, tuple[str, ...]]
    marks: Mapping[str, str]  # what each run has reported, by its token

    def lines(self) -> set[str]:
        return {line for lines in self.files.values() for line in lines}


@attrs.frozen
class Names:
    """A scene's number is in all its words, so no text of another scene can pass for its own."""

    number: int

    @property
    def folder(self) -> str:
        return f"s{self.number:03}"

    def word(self, word: str) -> str:
        return f"{word}{self.number:03}"

    def line(self, word: str) -> str:
        return f"got{self.word(word)}"

    def numbers(self) -> list[str]:
        """What `long` prints."""
        return [f"{self.number:03}{n}" for n in range(1001, 1751)]

    def runs(self, act: Act, snapshot: Snapshot) -> list[str]:
        """The tokens of the runs of this call, and of those equal to it."""
        return sorted(t for t in snapshot.marks if t.startswith(f"did{self.word(act.word)}run"))

    def signature(self, act: Act) -> str:
        """A text that is in this call's arguments however they are spelled."""
        return self.word(act.word) if act.word else f"{self.folder}/{act.path}"

    def command(self, act: Act) -> str:
        """Plain words, but for `echo`, so that an agent which uses no shell can run it too."""
        if act.do in SCRIPTED:
            words = " ".join(map(self.word, filter(None, (act.old, act.word))))
            return f"sh {self.folder}/act.sh {act.do} {act.path} {words}"
        path = f"{self.folder}/{act.path}"
        return f"echo {self.line(act.word)} >> {path}" if act.do == "echo" else f"cat {path}"

    def plain(self, text: str) -> str:
        """A text as a person would rather read it, and the same in every play."""
        word = rf"({'|'.join(WORDS)}){self.number:03}"
        text = re.sub(rf"did{word}run([0-9]+)x", r"\1 ran (run \2)", text)
        text = re.sub(rf"(?:got)?{word}", r"\1", text)
        return re.sub(rf"(/[\w./-]*/work/)?{self.folder}/", "", text)


class Stage:
    def __init__(self, work: Path, names: Names, scene: Scene) -> None:
        self.names, self.folder = names, work / names.folder
        for name in ("marks", "gates"):
            (self.folder / name).mkdir(parents=True)
        shutil.copyfile(Path(__file__).with_name("act.sh"), self.folder / "act.sh")
        for path, words in scene.files.items():
            self._write(path, *words)

    def _write(self, path: str, *words: str) -> None:
        (self.folder / path).write_text("".join(f"{self.names.line(word)}\n" for word in words))

    def change(self, change: Change) -> None:
        if change.word:
            self._write(change.path, change.word)
        else:
            (self.folder / change.path).unlink(missing_ok=True)

    def values(self, act: Act) -> dict[str, str]:
        """What fills the placeholders of a tool's arguments."""
        names = self.names
        return {
            "command": names.command(act),
            "folder": str(self.folder.parent),
            "path": f"{names.folder}/{act.path}",
            "absolute": str(self.folder / act.path),
            "old": names.line(act.old),
            "new": names.line(act.word),
            "text": f"{names.line(act.word)}\n",
        }

    def shut(self, act: Act) -> None:
        (self.folder / "gates" / self.names.word(act.word)).touch()

    def open(self, *, but: Act | None = None) -> None:
        """A gate is opened by a write: a sandbox's view of a folder may not show a new name."""
        for gate in (self.folder / "gates").iterdir():
            if but is None or gate.name != self.names.word(but.word):
                gate.write_text("open")

    def look(self) -> Snapshot:
        marks = {
            f"did{mark.stem}run{mark.suffix[1:]}x": _read(mark) or ""
            for mark in self.folder.glob("marks/*")
        }
        texts = {path: _read(self.folder / path) for path in PATHS}
        return Snapshot({p: tuple(t.split()) for p, t in texts.items() if t is not None}, marks)


def _read(path: Path) -> str | None:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8", errors="replace") as file:
                return file.read(_LARGEST)
    return None
