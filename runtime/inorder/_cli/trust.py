"""`inorder trust`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    workspace: Annotated[Path, typer.Argument(exists=True, file_okay=False)] = Path(),
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="Withdraw the trust.")] = False,
) -> None:
    """Check a workspace's settings, and allow those that go beyond the defaults."""
    from inorder._config import document, settings, trust

    folder = str(workspace.resolve())
    try:
        if revoke:
            trust.revoke(folder)
            typer.echo(f"{folder} is not trusted.")
            return
        found = document.find_document(folder)
        wider = settings.widening(settings.read_settings(found)) if found else {}
        if not wider:
            state = f"{found.path} is valid" if found else f"{folder} has no settings for inorder"
            typer.echo(f"{state}, and nothing needs your trust.")
            return
        typer.echo(f"The settings in {folder} ask for:")
        for name, what in wider.items():
            typer.echo(f"  {name}: {what}")
        if not yes:
            typer.confirm("Allow that?", abort=True)
        trust.grant(folder, wider)
    except (document.ConfigError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    typer.echo("Allowed, for as long as these values stay the same.")
