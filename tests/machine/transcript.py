"""Transcripts of the state machine: each event, and under it the commands or the refusal.

A line that starts with `>` is an event, written as in Python. An indented line is the machine's
reply. `> restart(macro)` begins again from the initial state, with those modes on. To write the
replies afresh, and then read what changed:

    python -m tests.machine.transcript --rewrite
"""

import argparse
import functools
import sys
from enum import Enum
from pathlib import Path
from typing import get_args

import attrs

from inorder_core._machine import events
from inorder_core._machine.state import Action, Chooser, Effect, Guess, Kind, Read, Record, State
from inorder_core._machine.step import IllegalEvent, step

FILES = sorted(Path(__file__).with_name("transcripts").glob("*.txt"))


def action(key, *effects, lease=0, needs=(), makes=()):
    return Action(key, frozenset(effects), lease, frozenset(needs), frozenset(makes))


NAMES = {
    **{cls.__name__: cls for cls in (*get_args(events.Event), events.Target, Guess, Read, Record)},
    **{member.value: member for enum in (Effect, Kind, Chooser) for member in enum},
    "restart": lambda *modes: State(frozenset(modes)),
    "cat": action("cat", Effect.READ),
    "edit": action("edit", Effect.BUFFERED),
    "test": action("test", Effect.READ),
    "send": action("send", Effect.IRREVERSIBLE),
    "search": action("search", Effect.OPAQUE),
    "build": action("build", Effect.TIMED, lease=120),
    "reload": action("reload", Effect.IRREVERSIBLE, makes=["server"]),
    "request": action("request", Effect.EXTERNAL, needs=["server"]),
}


def show(value):
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, frozenset):
        return f"{{{', '.join(sorted(map(show, value)))}}}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(show, value))}]"
    if attrs.has(type(value)):
        fields = ((field, getattr(value, field.name)) for field in attrs.fields(type(value)))
        shown = (f"{field.name}={show(item)}" for field, item in fields if item != field.default)
        return f"{type(value).__name__}({', '.join(shown)})"
    return str(value)


@functools.cache
def _meaning(line):
    return eval(line.removeprefix(">").strip(), dict(NAMES))


def replayed(text):
    """The transcript, with the replies that the machine gives now."""
    state, lines = State(), []
    for line in text.splitlines():
        if line.startswith(" "):
            continue
        lines.append(line)
        if not line.startswith(">"):
            continue
        given = _meaning(line)
        if isinstance(given, State):
            state = given
            continue
        try:
            state, commands = step(state, given)
            lines += [f"    {show(command)}" for command in commands]
        except IllegalEvent as error:
            lines.append(f"    refused: {error}")
    return "\n".join(lines) + "\n"


def stale():
    return [file for file in FILES if replayed(text := file.read_text()) != text]


def all_hold():
    return not stale()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rewrite", action="store_true", help="write the replies afresh")
    rewrite = parser.parse_args().rewrite
    for file in stale():
        print(f"{file.name} {'rewritten' if rewrite else 'differs'}")
        if rewrite:
            file.write_text(replayed(file.read_text()))
    sys.exit(not all_hold())
