"""Playing the story twice, and comparing."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import attrs
from rich.console import Console
from rich.text import Text

from inorder._api.shell import Shell
from inorder._calls.results import CommandResult
from inorder._demo.story import FILES, TESTS, TURNS
from inorder._drafting.history import HistoryDrafter

_STALE = "dependency check"


@attrs.frozen
class Take:
    seconds: float
    seen: list[tuple[int, bytes, bytes]]
    files: dict[str, bytes]
    reasons: list[str]


def demonstrate(console: Console, log: Path | None) -> bool:
    """Whether the two runs gave the same results."""
    console.print(
        "A scripted agent fixes two bugs. Pauses stand in for its model; the rest is real."
    )
    path = {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])}
    with tempfile.TemporaryDirectory(prefix="inorder-demo-") as scratch:
        folder = Path(scratch).resolve()

        def plainly(command: str) -> CommandResult:
            argv, env = ["bash", "-c", command], os.environ | path
            done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, check=False)
            return CommandResult(done.stdout, done.stderr, done.returncode, False, "")

        console.print("\nSerially", style="bold")
        serial = _play(folder, plainly, console)
        console.print("\nWith inorder and its default drafter", style="bold")
        with Shell(folder, HistoryDrafter(), log=log) as shell:
            early = _play(folder, lambda command: shell.run(command, env=path), console)
    same = (serial.seen, serial.files) == (early.seen, early.files)
    console.print(
        f"\nSerially: {serial.seconds:.1f} s. With inorder: {early.seconds:.1f} s"
        f" ({serial.seconds / early.seconds:.2f}x)."
    )
    console.print(f"Output, exit codes and files {'are the same' if same else 'DIFFER'}.")
    if not any(reason.startswith(_STALE) for reason in early.reasons):
        console.print(
            "No stale result was refused, since those tests did not run early. The machine may be"
            " busy, or have no sandbox: `inorder doctor` checks that."
        )
    return same


def _play(folder: Path, run: Callable[[str], CommandResult], console: Console) -> Take:
    for old in folder.iterdir():
        old.unlink()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    seen, reasons, start = [], [], time.perf_counter()
    for turn in TURNS:
        _think(turn.thinking)
        if turn.meanwhile is not None:
            (folder / turn.meanwhile[0]).write_text(turn.meanwhile[1])
            console.print(
                f"  (somebody else saves a mistake in {turn.meanwhile[0]})", style="italic"
            )
        issued = time.perf_counter()
        result = run(turn.command)
        console.print(_line(turn.command, result, time.perf_counter() - issued))
        untimed = re.sub(rb" in [\d.]+s\n", b"\n", result.stderr)  # The test runner times itself.
        seen.append((result.exit_code, result.stdout, untimed))
        reasons.append(result.reason)
    seconds = time.perf_counter() - start
    return Take(seconds, seen, {file.name: file.read_bytes() for file in folder.iterdir()}, reasons)


def _think(seconds: float) -> None:
    time.sleep(seconds)


def _line(command: str, result: CommandResult, waited: float) -> Text:
    line = Text(f"  {waited:5.2f} s  {command}")
    if command == TESTS:
        line.append("  fail" if result.exit_code else "  pass")
        if result.reused:
            line.append("  ran early, reused", "green")
        elif result.reason.startswith(_STALE):
            line.append(f"  stale early result refused\n{' ' * 11}{result.reason}", "yellow")
    return line
