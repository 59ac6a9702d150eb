"""``inorder conform``, as a Typer command that any program can mount."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

__all__ = ["command"]

_REPORTS = "Reports"
_EFFORT = "How much to test"


def _file(name: str, text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = Option(
        name, metavar="FILE", help=text, rich_help_panel=_REPORTS
    )
    return option


def _effort(metavar: str, text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = Option(metavar=metavar, help=text, rich_help_panel=_EFFORT)
    return option


def command(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TARGET]...",
            help="See --list. An agent may be NAME@VERSION, or a profile FILE.toml.",
        ),
    ] = None,
    cmd: Annotated[
        str | None, Option(metavar="ADAPTER", help="The command that starts your own adapter.")
    ] = None,
    agent: Annotated[
        str | None, Option(metavar="CMD", help="The command that starts a coding agent.")
    ] = None,
    no_namespace: Annotated[
        bool, Option("--no-namespace", help="Accept that an agent can reach your network.")
    ] = False,
    list_targets: Annotated[bool, Option("--list", help="List the known targets.")] = False,
    replay: Annotated[
        Path | None, Option(metavar="FILE", help="Play one saved counterexample.")
    ] = None,
    timeout: Annotated[
        float, Option(metavar="SECONDS", help="How long an adapter or agent may take to reply.")
    ] = 60,
    seed: Annotated[int, _effort("N", "The same seed gives the same stories.")] = 0,
    only: Annotated[list[str] | None, _effort("ANOMALY", "Test only this. Repeatable.")] = None,
    form: Annotated[str | None, _effort("FORM", "Test only functions, or only commands.")] = None,
    examples: Annotated[
        int | None, _effort("N", "Generated stories for each anomaly, or sets of an agent's.")
    ] = None,
    decisions: Annotated[int, _effort("N", "Run a campaign of this many commit decisions.")] = 0,
    jobs: Annotated[
        int | None, _effort("N", "Processes that share a runtime's audit: 1, or 2 for inorder's.")
    ] = None,
    shard: Annotated[str, _effort("I/N", "Do part I of N of the work.")] = "1/1",
    json: Annotated[Path | None, _file("--json", "Write the results as JSON.")] = None,
    junit: Annotated[Path | None, _file("--junit", "Write them as JUnit XML.")] = None,
    html: Annotated[Path | None, _file("--html", "Write one self-contained page.")] = None,
    save: Annotated[
        Path | None,
        Option(metavar="DIR", help="Save each counterexample here.", rich_help_panel=_REPORTS),
    ] = None,
    expect: Annotated[
        Path | None,
        _file("--expect", "Fail only where the results differ from those known in this file."),
    ] = None,
    write_expect: Annotated[
        Path | None, _file("--write-expect", "Write the results to a file for --expect.")
    ] = None,
) -> None:
    """Audit runtimes and coding agents against the serial promise.

    Exits 0 on a pass, 1 on a violation, 2 on an error and 3 if nothing was tested.

    With no target it audits our executors, a flawed design and LangGraph, which it installs.

    Then, as with --expect, it exits 1 only on a surprise.
    """
    from inorder_conformance import _program

    with _program.errors_exit():
        if list_targets:
            _program.list_targets()
            return
        options = _program.Options(
            seed=seed,
            only=only or (),
            form=form,
            examples=examples,
            decisions=decisions,
            jobs=1 if jobs is None else jobs,
            spread=jobs is None,
            shard=_program.parse_shard(shard),
            timeout=timeout,
            isolated=not no_namespace,
        )
        outputs = _program.Outputs(json, junit, html, save, write_expect)
        code = _program.run(targets or [], cmd, replay, options, outputs, agent, expect)
    raise typer.Exit(code)
