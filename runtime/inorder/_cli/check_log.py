"""`inorder check-log`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from inorder_core.driver.log import Breach, Verdict


def command(
    log: Annotated[Path, typer.Argument(help="A log that an executor wrote.")],
    tlc: Annotated[
        bool,
        typer.Option("--tlc", help="Have TLC check it against the TLA+ specification as well."),
    ] = False,
) -> None:
    """Replay a log through the core, and name the first event that breaks the protocol.

    Exits with 0 if the log follows the protocol, 1 if it breaks it, and 2 if it cannot be checked.
    """
    from inorder._tlc import TlcError, trace
    from inorder_core.driver.log import UnreadableLog, read_log, replay

    try:
        if tlc:
            items = trace.gather(read_log(log))
            verdict, (by_tlc,) = replay(items), trace.validate([items])
        else:
            verdict, by_tlc = replay(read_log(log)), None
    except (UnreadableLog, TlcError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    _report(verdict)
    if tlc:
        _report_tlc(by_tlc, verdict.breach)
    if verdict.breach or by_tlc:
        raise typer.Exit(1)


def _report(verdict: "Verdict") -> None:
    if breach := verdict.breach:
        number = verdict.events + 1
        typer.echo(f"Event {number} ({breach.event}, line {breach.line}) breaks the protocol:")
        typer.echo(f"{breach.why}.")
        return
    typer.echo(
        f"The log follows the protocol: {verdict.events:,} events, {verdict.answers:,} calls"
        f" answered, {verdict.reused:,} of them reused."
    )
    if verdict.unanswered:
        typer.echo(f"Calls left unanswered at the end of a run: {verdict.unanswered:,}.")
    if verdict.cuts:
        others = f", as are {verdict.cuts - 1} earlier runs" if verdict.cuts > 1 else ""
        typer.echo(f"It is cut off in line {verdict.last_cut}{others}, and checked up to there.")


def _report_tlc(by_tlc: "Breach | None", by_core: "Breach | None") -> None:
    if by_tlc:
        typer.echo(f"TLC rejects line {by_tlc.line} ({by_tlc.event}): {by_tlc.why}.")
    else:
        typer.echo("TLC accepts every event as a step of Core.tla.")
    if (by_tlc and by_tlc.line) != (by_core and by_core.line):
        typer.echo(
            "The specification and the Python core disagree, which is a fault in inorder."
            " Please report it, with this log."
        )
