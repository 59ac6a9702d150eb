"""``inorder estimate``."""

import json
from pathlib import Path
from typing import Annotated

import typer


def command(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Logs of an agent, or folders of them."),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Estimate from an agent's logs how much time inorder would save. Executes nothing.

    Reads Claude Code, Codex, Gemini CLI, Qwen Code, opencode, pi, OpenHands, mini-swe-agent,
    SWE-agent, ATIF, tau, tau2, OpenTelemetry GenAI spans and OpenAI messages.
    """
    from inorder._estimate.summary import Summary
    from inorder._estimate.text import render
    from inorder._recordings import RecordingError, read_logs

    summary, unreadable = Summary(), []

    def refuse(error: RecordingError) -> None:
        unreadable.append(error)
        _complain(str(error))

    for recording in read_logs(files, lambda warning: _complain(warning, "warning"), refuse):
        summary.add(recording)
    if summary.formats:
        typer.echo(json.dumps(summary.as_json(), indent=2) if as_json else render(summary))
    elif not unreadable:
        _complain(f"found no log of an agent in {', '.join(map(str, files))}")
    if unreadable or not summary.formats:
        raise typer.Exit(2)


def _complain(message: str, level: str = "error") -> None:
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    typer.echo(f"{level}: {printable}", err=True)
