"""`inorder demo`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    log: Annotated[Path | None, typer.Option(help="Append a log for `inorder report`.")] = None,
) -> None:
    """Watch a scripted agent fix a bug, serially and then with inorder. It needs no key."""
    from rich.console import Console

    from inorder._demo.play import demonstrate

    try:
        same = demonstrate(Console(highlight=False, markup=False, soft_wrap=True), log)
    except (OSError, ValueError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    raise typer.Exit(0 if same else 1)
