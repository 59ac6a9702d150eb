"""``inorder estimate``."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

_SUFFIXES = (".json", ".jsonl", ".traj")


def command(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Logs of an agent, or folders of them."),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Estimate from an agent's logs how much time inorder would save. Executes nothing.

    Reads mini-swe-agent, Claude Code, ATIF, SWE-agent, OpenHands, tau, tau2 and OpenAI messages.
    """
    from inorder._estimate.summary import Summary
    from inorder._estimate.text import render
    from inorder._recordings import RecordingError, UnknownFormat, read_recordings

    summary, unreadable = Summary(), False
    for path, named in _expand(files).items():
        try:
            for recording in read_recordings(path):
                summary.add(recording)
        except RecordingError as error:
            if named or not isinstance(error, UnknownFormat):
                _complain(str(error))
                unreadable = True
    if summary.formats:
        typer.echo(json.dumps(summary.as_json(), indent=2) if as_json else render(summary))
    elif not unreadable:
        _complain(f"found no log of an agent in {', '.join(map(str, files))}")
    if unreadable or not summary.formats:
        raise typer.Exit(2)


def _expand(arguments: list[Path]) -> dict[Path, bool]:
    """Each file once, and whether the user named it. A folder may hold other JSON too."""
    found: dict[str, tuple[Path, bool]] = {}
    for argument in arguments:
        for path in _logs_in(argument) if os.path.isdir(argument) else [argument]:
            found.setdefault(os.path.realpath(path), (path, path == argument))
    return dict(found.values())


def _logs_in(folder: Path) -> Iterator[Path]:
    return (p for p in sorted(folder.rglob("*")) if p.suffix in _SUFFIXES and p.is_file())


def _complain(message: str) -> None:
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    typer.echo(f"error: {printable}", err=True)
