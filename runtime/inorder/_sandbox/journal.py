"""The write-ahead journal: one JSON object to a line, after a header that names the version.

    {"inorder-journal": 1, "workspace": PATH}
    {"id": N, "real": DESCRIPTION}       about to run a call for real
    {"id": N, "staging": [PATH, ...]}    about to make these folders outside the scratch folder
    {"id": N, "steps": [STEP, ...]}      about to promote; see `promotion.Step`
    {"id": N, "steps": [], "conflicts": [RESOURCE, ...]}    all of N's steps landed but these
    {"id": N}                            entry N is over

A last line without its newline was never acted on, and is ignored.
"""

import itertools
import json
import os
import threading
from typing import Any

from inorder._sandbox.files import ancestors_of, sync

VERSION = 1
_MAGIC = "inorder-journal"


class JournalError(Exception):
    """A dead executor's journal cannot be understood. It is left as it is."""


class Journal:
    def __init__(self, path: str, workspace: str, fsync: bool) -> None:
        self.fsync = fsync
        self._fd = os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY | os.O_APPEND, 0o600)
        self._lock = threading.Lock()
        self._ids = itertools.count(1)
        self._open: set[int] = set()
        self._size = 0
        self._append({_MAGIC: VERSION, "workspace": workspace})
        self._header_size = self._size
        if fsync:
            for folder in ancestors_of(path)[:4]:
                sync(folder)

    def begin(self, **entry: object) -> int:
        """Raises OSError if the entry cannot be stored, and then the deed must not be done."""
        with self._lock:
            token = next(self._ids)
            self._append({"id": token, **entry})
            self._open.add(token)
            return token

    def amend(self, token: int, **entry: object) -> None:
        with self._lock:
            self._append({"id": token, **entry})

    @property
    def is_lost(self) -> bool:
        """Whether somebody has removed it, as a cleaner of temporary folders may."""
        return not os.fstat(self._fd).st_nlink

    def end(self, token: int) -> None:
        with self._lock:
            self._open.discard(token)
            if not self._open:
                os.ftruncate(self._fd, self._header_size)
                self._size = self._header_size
                if self.fsync:
                    os.fsync(self._fd)
                return
            try:
                self._append({"id": token})
            except OSError:  # a full disk: a crash now would report this entry needlessly
                return

    def _append(self, entry: dict[str, object]) -> None:
        line = json.dumps(entry).encode() + b"\n"
        try:
            written = 0
            while written < len(line):
                written += os.write(self._fd, line[written:])
            if self.fsync:
                os.fsync(self._fd)
        except OSError:
            os.ftruncate(self._fd, self._size)
            raise
        self._size += len(line)

    def close(self) -> None:
        os.close(self._fd)


def read(path: str) -> tuple[str | None, list[dict[str, Any]]]:
    """Returns a journal's workspace, and its entries that are not over."""
    try:
        with open(path, "rb") as journal:
            lines = journal.read().split(b"\n")[:-1]
    except FileNotFoundError:
        return None, []
    try:
        objects = [json.loads(line) for line in lines if line.strip()]
        if not objects:
            return None, []
        header, *entries = objects
        if header[_MAGIC] != VERSION:
            raise JournalError(
                f"The journal {path} has version {header[_MAGIC]!r}, and this inorder reads only "
                f"version {VERSION}. Recover it with the inorder that wrote it."
            )
        unfinished = {}
        for entry in entries:
            unfinished[entry["id"]] = entry
            if len(entry) == 1:
                del unfinished[entry["id"]]
        return os.fspath(header["workspace"]), list(unfinished.values())
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged(path, error) from error


def damaged(path: str, error: Exception) -> JournalError:
    return JournalError(
        f"The journal {path} is damaged ({error!r}). A promotion may be half done: check the "
        "workspace, then delete the journal's folder."
    )
