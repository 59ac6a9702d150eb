"""Many logs at once: folders of them, runs that span files, and history that forks have copied."""

import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from inorder._recordings import source
from inorder._recordings.model import Recording, RecordingError, Turn, UnknownFormat
from inorder._recordings.reader import Warn, logged, read_recordings, read_source

_LOG = re.compile(r".*\.(jsonl?|ndjson|traj)(\.gz|\.zst)?|opencode.*\.db")
_EVENT = re.compile(r"event[-_](\d{1,9})[-_].*\.json|(\d{1,9})\.json")


def _refuse(error: RecordingError) -> None:
    raise error


def read_logs(
    paths: Iterable[Path],
    warn: Warn = logged,
    refuse: Callable[[RecordingError], None] = _refuse,
) -> Iterator[Recording]:
    """Every run in these files and folders, less the turns that an earlier run has had."""
    seen: set[bytes] = set()
    forks = []
    for recording in _runs(list(paths), warn, refuse):
        if recording.forked is not None:
            forks.append(recording)
            continue
        marks = [_mark(recording, turn) for turn in recording.turns]
        pairs = zip(recording.turns, marks, strict=True)
        recording.turns = [turn for turn, mark in pairs if not (turn.origin and mark in seen)]
        seen.update(marks)
        if recording.turns:
            yield recording
    for recording in sorted(forks, key=lambda fork: fork.forked or 0.0):
        marks = [_mark(recording, turn) for turn in recording.turns]
        copied = len(list(itertools.takewhile(seen.__contains__, marks)))
        while copied and recording.turns[copied - 1].role == "user":
            copied -= 1  # The same words may have been typed again.
        del recording.turns[:copied]
        seen.update(marks)
        if recording.turns:
            yield recording


def _mark(recording: Recording, turn: Turn) -> bytes:
    calls = [(a.id, a.call.tool, a.call.args.get("command"), a.answered) for a in turn.actions]
    said = ascii((recording.format, turn.origin, turn.role, turn.text, calls))
    return hashlib.blake2b(said.encode(), digest_size=16).digest()


def _runs(
    arguments: list[Path], warn: Warn, refuse: Callable[[RecordingError], None]
) -> Iterator[Recording]:
    conversations: dict[Path, list[tuple[int, Path]]] = {}
    for path, named in _expand(arguments).items():
        event = _EVENT.fullmatch(path.name)
        if event and (event[1] or path.absolute().parent.name == "events"):
            conversations.setdefault(path.parent, []).append((int(event[1] or event[2]), path))
            continue
        try:
            yield from read_recordings(path, warn)
        except RecordingError as error:
            if named or not isinstance(error, UnknownFormat):
                refuse(error)
    for folder, files in conversations.items():
        try:
            yield from _read_conversation(folder, [path for _, path in sorted(files)], warn)
        except RecordingError as error:
            refuse(error)


def _read_conversation(folder: Path, files: list[Path], warn: Warn) -> Iterator[Recording]:
    """OpenHands writes each event to a file of its own. Complaints give its number as the line."""
    loaded = source.Source(folder)
    for number, path in enumerate(files):
        try:
            loaded.values.append(source.load(path).values[0])
            loaded.lines.append(number)
        except RecordingError as error:
            loaded.damage.append(error)
    for recording in read_source(loaded, warn):
        recording.source = os.fspath(folder)
        yield recording


def _expand(arguments: list[Path]) -> dict[Path, bool]:
    """Each file once, and whether the user named it. A folder may hold other JSON too."""
    found: dict[str, tuple[Path, bool]] = {}
    for argument in arguments:
        for path in _logs_in(argument) if os.path.isdir(argument) else [argument]:
            found.setdefault(os.path.realpath(path), (path, path == argument))
    return dict(found.values())


def _logs_in(folder: Path) -> Iterator[Path]:
    return (p for p in sorted(folder.rglob("*")) if _LOG.fullmatch(p.name) and p.is_file())
