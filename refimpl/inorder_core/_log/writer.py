"""Appending to a log."""

import json
import os
import warnings
from collections.abc import Iterable
from typing import Any

from inorder_core._log import codec
from inorder_core._machine.commands import Command
from inorder_core._machine.events import Event
from inorder_core._machine.state import Chooser
from inorder_core._paths import StrPath, open_exclusively, write_all

_HEADER_START = json.dumps({"format": codec.FORMAT}, separators=(",", ":"))[:-1].encode()


class LogWriter:
    """Starts a new run at the end of the file. Each line is written before it is acted on."""

    def __init__(self, path: StrPath, modes: Iterable[Chooser] = ()) -> None:
        self._path = os.fspath(path)
        self._file = open_exclusively(path, "log")
        if self._file.seekable() and self._file.seek(0, os.SEEK_END):
            self._continue_file()
        self.start_run(modes)

    def start_run(self, modes: Iterable[Chooser]) -> None:
        self._write({"format": codec.FORMAT, "version": codec.VERSION, "modes": sorted(modes)})

    def step(self, event: Event, commands: Iterable[Command]) -> None:
        self._write({"event": codec.encode(event), "commands": [*map(codec.encode, commands)]})

    def note(self, kind: str, /, **fields: Any) -> None:
        """Add a line for people and reports. It is no part of the protocol."""
        self._write({"note": kind, **fields})

    def close(self) -> None:
        self._file.close()

    def _continue_file(self) -> None:
        self._file.seek(0)
        if not _HEADER_START.startswith(self._file.read(len(_HEADER_START)).partition(b"\n")[0]):
            self.close()
            raise ValueError(f"{self._path} exists and is not an inorder log: choose another path")
        self._file.seek(-1, os.SEEK_END)
        if self._file.read(1) != b"\n":
            write_all(self._file, b"\n")

    def _write(self, line: dict[str, Any]) -> None:
        if self._file.closed:
            return
        try:
            write_all(self._file, json.dumps(line, separators=(",", ":")).encode() + b"\n")
        except OSError as error:  # A full disk must not cost a call, nor leave a log with a hole.
            self.close()
            warnings.warn(f"the log {self._path} ends here: {error}", RuntimeWarning, stacklevel=2)
