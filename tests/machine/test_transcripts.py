from typing import get_args

import pytest

from inorder_core._machine.commands import Cause, Caveat, Command, Outcome
from inorder_core._machine.events import Event
from tests.machine.transcript import FILES, replayed

ALL = "".join(file.read_text() for file in FILES)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_the_machine_replies_as_written(file):
    text = file.read_text()
    assert replayed(text) == text, "if this is meant: python -m tests.machine.transcript --rewrite"


def test_the_transcripts_show_the_whole_vocabulary():
    wanted = [
        *(f"> {event.__name__}(" for event in get_args(Event)),
        *(f"refused: {event.__name__} is illegal" for event in get_args(Event)),
        *(f"    {command.__name__}(" for command in get_args(Command)),
        *(f"cause={cause}" for cause in Cause),
        *(f"outcome={outcome}" for outcome in Outcome),
        *(f"caveats={{{caveat}" for caveat in Caveat),
    ]
    assert [text for text in wanted if text not in ALL] == []


def test_a_wrong_reply_is_put_right():
    assert replayed("> Issue(1, cat)\n    Run(call=1)\n> Begin(1, now=0)\n") == (
        "> Issue(1, cat)\n> Begin(1, now=0)\n    Run(call=1)\n"
    )
