"""`inorder mcp`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    workspace: Annotated[Path, typer.Argument(exists=True, file_okay=False)] = Path(),
    log: Annotated[Path | None, typer.Option(help="Append a log for `inorder report`.")] = None,
) -> None:
    """Serve shell, read, write, edit and search tools to an MCP client, over stdio."""
    import asyncio

    try:
        from inorder._mcp.server import serve
    except ImportError as error:
        typer.echo(f"error: {error}. Install inorder with its `mcp` extra.", err=True)
        raise typer.Exit(2) from None
    try:
        asyncio.run(serve(str(workspace.resolve()), log))
    except (ValueError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
