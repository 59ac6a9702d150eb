"""``inorder doctor``."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from inorder._sandbox.examination import Examination

_COLOURS = {"ok": "green", "note": "yellow", "missing": "red", "barrier": "red"}
_SHOWN = 5
_OUTPUT_LINES = 10
_NOT_RUN = (126, 127)
_ONE_WORD = re.compile(r"[^\s;&|<>()$`]*")
_BUILTINS = (":", "cd", "exit", "set", "type", "ulimit", "umask", "wait")


def command(
    subject: Annotated[
        str | None,
        typer.Argument(
            metavar="[WORKSPACE | 'COMMAND']",
            help="The folder that commands run in, or a command to try.",
            show_default=False,
        ),
    ] = None,
    workspace: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            file_okay=False,
            help="The folder to try the command in. With it, the argument is always a command.",
        ),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="List every path that the command read and wrote.")
    ] = False,
) -> None:
    """Check whether commands can run early here, and say how to fix what is missing.

    Given a command, run it in the sandbox, keep none of its writes, and say whether it could be
    reused, what it read and wrote, what tracing cost, and each barrier with its cure.

    Exits with 0 if commands can run early, or this one could be reused, and with 1 if not.
    """
    from inorder._sandbox.diagnosis import diagnose

    if subject is not None and workspace is None and os.path.isdir(subject):
        workspace, subject = Path(subject), None
    folder = os.path.realpath(workspace or ".")
    if subject is not None and _names_nothing(subject, folder):
        raise typer.BadParameter(f"{subject!r} is neither a folder nor a command.")
    findings = diagnose(folder)
    for finding in findings:
        if subject is None or finding.level != "ok":
            _say(finding.level, finding.text, finding.fix)
    if any(finding.level == "missing" for finding in findings):
        _conclude("Commands will run serially. Their results are the same, only not sooner.", 1)
    if subject is None:
        _conclude("Commands can run early here.", 0)
    else:
        _try(subject, folder, everything)


def _names_nothing(text: str, folder: str) -> bool:
    if not _ONE_WORD.fullmatch(text.strip()) or text in _BUILTINS:
        return False
    return not shutil.which(os.path.join(folder, text) if "/" in text else text.strip())


def _say(label: str, text: str, fix: str = "") -> None:
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    typer.echo(f"{typer.style(f'{label:8}', fg=_COLOURS.get(label))}{text}")
    if fix:
        typer.echo(f"{'':8}Fix: {fix}")


def _conclude(text: str, code: int) -> None:
    typer.echo(f"\n{text}")
    raise typer.Exit(code)


def _try(text: str, folder: str, everything: bool) -> None:
    from inorder._calls.rules import DEFAULT_SECONDS, Rules
    from inorder._config import ConfigError, workspace_options
    from inorder._sandbox.examination import examine

    try:
        options = workspace_options(folder)
    except ConfigError as error:
        raise typer.BadParameter(str(error)) from None
    rules = Rules(options.get("never_early", ()), options.get("services", ()))
    restarted = ", ".join(sorted(rules.operands(text)[1]))
    if (pattern := rules.forbids(text)) or restarted:
        why = f"it matches `{pattern}` in never_early" if pattern else f"it restarts {restarted}"
        _say("barrier", why, "change the workspace's settings, if that is not what you meant")
        _conclude("This command is never run early, so it was not tried.", 1)
    _say("trying", "the command in the sandbox, where it must end by itself")
    found = examine(text, folder, options.get("limits"))
    if found.ended:
        _describe(found, folder, everything)
    cures: dict[str, list[str]] = {}
    for obstacle in found.obstacles:
        cures.setdefault(obstacle.cure, []).append(obstacle.text)
    for cure, texts in cures.items():
        *others, last = texts if everything else _first(texts)
        for each in others:
            _say("barrier", each)
        _say("barrier", last, cure)
    if found.record.barriers:
        _say("note", "any call that could do harm was failed, which may hide other barriers")
    if found.ended and found.record.exit_code in _NOT_RUN:
        _say("note", "bash could not run a program, so this says little about the command")
    if found.obstacles:
        _conclude("This command would run for real. Nothing was written.", 1)
    lease = options.get("clock_lease", DEFAULT_SECONDS["clock_lease"])
    if found.record.clock != "exact" and found.record.duration > lease:
        _say(
            "barrier", f"it outlasted its lease of {lease:g} s", "raise clock_lease in inorder.toml"
        )
        _conclude("This command would run for real. Nothing was written.", 1)
    limit = "" if found.record.clock == "exact" else f" within {lease:g} s of its start"
    _conclude(f"This command could be reused{limit}. Nothing was written.", 0)


def _first(texts: Sequence[str]) -> list[str]:
    more = len(texts) - _SHOWN
    return [*texts[:_SHOWN], f"and {more:,} more"] if more > 1 else list(texts)


def _describe(found: "Examination", folder: str, everything: bool) -> None:
    from inorder._sandbox.examination import by_place

    record = found.record
    _say("ran", f"in {record.duration:.2f} s, with exit code {record.exit_code}")
    if record.exit_code:
        output = (record.stderr or record.stdout).decode(errors="replace")
        for line in output.splitlines()[-_OUTPUT_LINES:]:
            _say("", f"| {line[:200]}")
    for label, paths in ("read", found.read), ("wrote", found.written):
        places = [f"{count:,} in {place}" for place, count in by_place(paths, folder)]
        total = "1 path" if len(paths) == 1 else f"{len(paths):,} paths"
        _say(label, f"{total}: {', '.join(_first(places))}" if paths else "nothing")
        for path in paths if everything or (label == "wrote" and len(paths) <= _SHOWN) else ():
            _say("", path.removeprefix(folder + "/"))
    _say("absent", f"{found.absences:,} paths that it looked for, which must stay absent")
    others = {
        "listed": found.subjects("list:", "names:"),
        "locked": found.subjects("flock-", "fcntl-"),
        "ports": found.subjects("port:"),
        "facts": found.subjects("fact:") + ["interfaces"] * len(found.subjects("interfaces:")),
    }
    for label, subjects in others.items():
        if names := [each.removeprefix(folder + "/") for each in subjects]:
            _say(label, ", ".join(names if everything else _first(names)))
    native = record.duration - record.overhead
    ratio = f" ({record.duration / native:.2f}x)" if native > 0 else ""
    tracing = f"tracing about {record.overhead:.2f} s{ratio}"
    _say("cost", f"{tracing}, validation {found.validation_seconds:.3f} s")
