"""`inorder mine`."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

_LISTED = 20


def command(
    files: Annotated[list[Path], typer.Argument(help="Logs of one agent, on several tasks.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Where to write the library. Default: standard output."
        ),
    ] = None,
    min_chances: Annotated[
        int, typer.Option(help="The fewest tasks that must bear a macro out.")
    ] = 3,
    delta: Annotated[float, typer.Option(help="The quantile that is the lower bound.")] = 0.05,
    tau: Annotated[float, typer.Option(help="The least lower bound on its precision.")] = 0.5,
    base_url: Annotated[
        str | None, typer.Option(help="Label against a model on this OpenAI-compatible endpoint.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="That model's name.")] = None,
) -> None:
    """Mine recurring sequences of calls from recordings, for macro commit. It runs no tool.

    Exits with 0 if it wrote a library, even an empty one, and with 2 otherwise.
    """
    from inorder._macros import library as libraries
    from inorder._macros.mining import mine
    from inorder._macros.moves import read_episodes

    if (base_url is None) != (model is None):
        _fail("--base-url and --model go together")
    try:
        thresholds = libraries.Thresholds(min_chances, delta, tau)
        if output is not None:
            libraries.check_replaceable(output)
        episodes = read_episodes(files)
        if base_url is None or model is None:
            mined = mine(episodes, thresholds)
        else:
            from inorder._agent.labelling import labeller

            with labeller(base_url, model, episodes) as drafter:
                mined = mine(episodes, thresholds, (model, drafter))
        if output is None:
            typer.echo(libraries.dumps(mined.library), nl=False)
        else:
            libraries.save(mined.library, output)
    except (ValueError, OSError) as error:
        _fail(str(error))
    except RecursionError:
        _fail("the arguments of a recorded call are nested too deeply")
    macros = mined.library.macros
    successful = [episode for episode in episodes if episode.successful]
    _say(
        f"{len(episodes)} runs, {len(successful)} of them successful, in"
        f" {len({episode.task for episode in successful})} tasks. {mined.recurring} macros recur,"
        f" and {len(macros)} pass against the drafter {mined.library.drafter!r}."
    )
    for macro in macros[:_LISTED]:
        _say(f"{macro.right:5}/{macro.chances:<5} {macro}")
    if not macros:
        _say("Macro commit would do nothing. Give it more successful runs of one agent's tasks.")


def _say(line: str) -> None:
    """A recording's text must not reach the terminal as control codes."""
    typer.echo("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line), err=True)


def _fail(message: str) -> NoReturn:
    _say(f"error: {message}")
    raise typer.Exit(2)
