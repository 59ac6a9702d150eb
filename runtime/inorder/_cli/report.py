"""`inorder report`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    log: Annotated[Path, typer.Argument(help="A log that an executor wrote.")],
    html: Annotated[
        Path | None,
        typer.Option("--html", "-o", help="Where the page goes.", show_default="LOG.html"),
    ] = None,
) -> None:
    """Show the time saved, the CPU spent and the reason for each miss, and write a timeline."""
    import os

    from rich.console import Console

    from inorder._report.account import read_account
    from inorder._report.render import page, print_summary
    from inorder_core.driver.log import UnreadableLog

    try:
        account = read_account(log)
        html = html or log.with_name(f"{log.name}.html")
        if html.exists() and html.samefile(log):
            raise OSError(f"{html} is the log itself: choose another path for the page")
        print_summary(account, Console(highlight=False))
        # It shows the commands, so it is as private as the log.
        with open(html, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            if html.is_file():
                os.fchmod(file.fileno(), 0o600)
            file.write(page(account, log.name).encode(errors="replace"))
    except (UnreadableLog, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    typer.echo(f"\nThe timeline is in {html}")
