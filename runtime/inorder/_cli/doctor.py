"""``inorder doctor``."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    workspace: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="The folder that commands run in.")
    ] = Path(),
) -> None:
    """Check whether commands can run early here, and say how to fix what is missing.

    Exits with 0 if they can, and with 1 if they will run serially.
    """
    from inorder._sandbox.diagnosis import diagnose

    findings = diagnose(str(workspace))
    colours = {"ok": "green", "note": "yellow", "missing": "red"}
    for finding in findings:
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in finding.text)
        typer.echo(f"{typer.style(f'{finding.level:8}', fg=colours[finding.level])}{text}")
        if finding.fix:
            typer.echo(f"{'':8}Fix: {finding.fix}")
    if any(finding.level == "missing" for finding in findings):
        typer.echo("\nCommands will run serially. Their results are the same, only not sooner.")
        raise typer.Exit(1)
    typer.echo("\nCommands can run early here.")
