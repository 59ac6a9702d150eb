"""`inorder check-log`."""

from pathlib import Path
from typing import Annotated

import typer


def command(log: Annotated[Path, typer.Argument(help="A log that an executor wrote.")]) -> None:
    """Replay a log through the core, and name the first event that breaks the protocol.

    Exits with 0 if the log follows the protocol, 1 if it breaks it, and 2 if it cannot be read.
    """
    from inorder_core._log.reader import UnreadableLog, read_log
    from inorder_core._log.replay import replay

    try:
        verdict = replay(read_log(log))
    except UnreadableLog as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    if breach := verdict.breach:
        number = verdict.events + 1
        typer.echo(f"Event {number} ({breach.event}, line {breach.line}) breaks the protocol:")
        typer.echo(f"{breach.why}.")
        raise typer.Exit(1)
    typer.echo(
        f"The log follows the protocol: {verdict.events:,} events, {verdict.answers:,} calls"
        f" answered, {verdict.reused:,} of them reused."
    )
    if verdict.cuts:
        others = f", as are {verdict.cuts - 1} earlier runs" if verdict.cuts > 1 else ""
        typer.echo(f"It is cut off in line {verdict.last_cut}{others}, and checked up to there.")
