"""`inorder hook`."""

import os
from typing import Annotated

import typer


def command(
    agent: Annotated[str, typer.Argument(help="pi, opencode, codex or claude-code.")],
    write: Annotated[bool, typer.Option("--write", help="Make the change.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Undo the change.")] = False,
    functions: Annotated[bool, typer.Option("--functions", hidden=True)] = False,
) -> None:
    """Print the change to an agent's settings that puts `inorder run` under its own shell tool."""
    from inorder._config import workspace_options
    from inorder._watch import hooks

    try:
        if functions:
            checks = workspace_options(os.getcwd()).get("checks", ())
            typer.echo(hooks.functions(checks), nl=False)
            return
        files = hooks.files_for(agent, remove=remove)
        if write or remove:
            hooks.write(files)
        for path, text in files.items():
            if write or remove:
                typer.echo(f"{'Removed' if text is None else 'Wrote'} {path}")
            elif added := hooks.addition(path, text or ""):
                typer.echo(f"{path} would gain:\n{added}\n")
    except (ValueError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(1 if functions else 2) from None
    if not (write or remove):
        typer.echo("Nothing was changed. `--write` makes the change.", err=True)
