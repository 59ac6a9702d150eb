"""`inorder init`."""

import json
from pathlib import Path
from typing import Annotated

import typer


def command(
    workspace: Annotated[Path, typer.Argument(exists=True)] = Path(),
    logs: Annotated[
        list[Path] | None, typer.Argument(help="An agent's logs, to find what it repeats.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the checks.")] = False,
) -> None:
    """Propose checks to keep ready, and write them to a new inorder.toml. It runs none of them.

    Exits with 1 if it has nothing to propose.
    """
    from inorder._config.document import find_document
    from inorder._watch.proposals import propose

    if not workspace.is_dir():
        workspace, logs = Path(), [workspace, *(logs or ())]
    try:
        checks = propose(workspace, logs or ())
        if not checks:
            typer.echo('No checks were found. Name yours in inorder.toml: checks = ["make test"]')
            raise typer.Exit(1)
        lines = (
            f"    {json.dumps(c, ensure_ascii=False)},  # {why}\n" for c, why in checks.items()
        )
        text = f"checks = [\n{''.join(lines)}]\n"
        typer.echo(text, nl=False)
        if dry_run:
            return
        if found := find_document(str(workspace)):
            typer.echo(f"{found.path} has settings, and is unchanged: add what you want.", err=True)
            return
        with (workspace / "inorder.toml").open("x", encoding="utf-8") as file:
            file.write(f"version = 1\n{text}")
    except (ValueError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    typer.echo("Wrote inorder.toml. Look it over, then allow it with `inorder trust`.", err=True)
