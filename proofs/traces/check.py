"""Both checkers accept every generated log, and reject every doctored one at the same line."""

import contextlib
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from inorder._tlc import trace
from inorder_core._log.reader import Header, LoggedStep, read_log
from inorder_core._log.replay import replay
from inorder_core._log.writer import LogWriter
from proofs.failure import Failure
from proofs.traces.doctoring import CHANGES, doctor

Play = Callable[[int, Path], object]  # Appends the run that a seed generates to a log.


def check(play: Play, runs: int) -> str:
    with TemporaryDirectory(prefix="inorder-traces-") as scratch:
        logs = [Path(scratch, f"{seed}.jsonl") for seed in range(runs)]
        for seed, log in enumerate(logs):
            play(seed, log)
        joined = Path(scratch, "all.jsonl")
        joined.write_bytes(b"".join(log.read_bytes() for log in logs))
        accept(joined)
        reject({name: _doctored(logs, name) for name in CHANGES})
        verdict = replay(read_log(joined))
    return (
        f"{runs} runs accepted ({verdict.events:,} events, {verdict.reused:,} of"
        f" {verdict.answers:,} calls reused), {len(CHANGES)} doctored logs rejected"
    )


def accept(log: Path) -> None:
    command = [sys.executable, "-m", "inorder", "check-log", "--tlc", str(log)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0 or "TLC accepts" not in done.stdout:
        raise Failure(f"a generated log was not accepted:\n{done.stdout}{done.stderr}")


def reject(logs: dict[str, Path]) -> None:
    items = [list(read_log(log)) for log in logs.values()]
    for name, log, by_tlc in zip(logs, items, trace.validate(items), strict=True):
        by_core = replay(log).breach
        if by_core is None or by_tlc is None or by_core.line != by_tlc.line:
            raise Failure(f"in a log where {name}, the core finds {by_core}, and TLC {by_tlc}")


def _doctored(logs: Sequence[Path], name: str) -> Path:
    for log in logs:
        header, *items = read_log(log)
        assert isinstance(header, Header)
        steps = doctor([item for item in items if isinstance(item, LoggedStep)], CHANGES[name])
        if steps is not None:
            path = log.with_name(f"{name}.jsonl")
            with contextlib.closing(LogWriter(path, header.modes)) as writer:
                for step in steps:
                    writer.step(step.event, step.commands)
            return path
    raise Failure(f"no generated run can be doctored so that {name}")
