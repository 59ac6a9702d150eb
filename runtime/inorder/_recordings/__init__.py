"""Reading the logs that agents leave behind. Nothing in a log is ever executed."""

from inorder._recordings.folders import read_logs
from inorder._recordings.model import Action, Recording, RecordingError, Turn, UnknownFormat
from inorder._recordings.reader import read_recordings

__all__ = [
    "Action",
    "Recording",
    "RecordingError",
    "Turn",
    "UnknownFormat",
    "read_logs",
    "read_recordings",
]
