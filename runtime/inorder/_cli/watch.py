"""`inorder watch`."""

import contextlib
import os
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

_LONGEST_COMMAND = 200
_STOP_SECONDS = 30


def command(
    workspace: Annotated[Path, typer.Argument(exists=True, file_okay=False)] = Path(),
    status: Annotated[
        bool, typer.Option("--status", help="Show what the running watcher has, and exit.")
    ] = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Like --status, once nothing is running early.")
    ] = False,
    stop: Annotated[bool, typer.Option("--stop", help="End the running watcher.")] = False,
) -> None:
    """Keep a workspace's checks and usual commands ready for `inorder run`, and show them."""
    from inorder._watch.address import WatchError, ask

    folder = str(workspace.resolve())
    try:
        if sys.platform != "linux":
            raise WatchError("the watcher needs Linux. Without it, `inorder run` runs plain bash")
        if stop:
            _await_end(ask(folder, "stop"))
        elif status or wait:
            rows: Any = ask(folder, "settle" if wait else "status", patient=wait)
            for row in rows:
                _show(row)
        else:
            import asyncio

            from inorder._watch.server import watch

            asyncio.run(watch(folder, _show))
    except (WatchError, ValueError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None


def _show(row: tuple[str, str, str]) -> None:
    """A command's text must not reach the terminal as control codes."""
    state, text, why = row
    text = text if len(text) <= _LONGEST_COMMAND else f"{text[:_LONGEST_COMMAND]}..."
    line = f"{state:<9}{text}{f'  ({why})' if why else ''}"
    with contextlib.suppress(OSError):  # Nobody need be reading.
        typer.echo("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line))


def _await_end(pid: object) -> None:
    deadline = time.monotonic() + _STOP_SECONDS
    while os.path.exists(f"/proc/{pid}/cwd") and time.monotonic() < deadline:
        time.sleep(0.02)
