"""Reading the logs that agents leave behind. Nothing in a log is ever executed."""

from inorder._recordings.model import Action, Recording, RecordingError, Turn
from inorder._recordings.reader import UnknownFormat, read_recordings

__all__ = ["Action", "Recording", "RecordingError", "Turn", "UnknownFormat", "read_recordings"]
