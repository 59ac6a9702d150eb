"""`inorder run`. Given a command, `main` goes to the client without loading any of this."""

from typing import Annotated

import typer


def command(text: Annotated[str, typer.Argument(metavar="COMMAND")]) -> None:
    """Behave as `bash -c COMMAND`, with any result that `inorder watch` has ready."""
    from inorder._client import run

    run(["-c", text])
