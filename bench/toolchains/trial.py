"""One tool's trial: the same edits and builds under plain bash and through inorder, at one path.

It runs in a process of its own, which takes a `Trial` as JSON on stdin and prints its `Outcome`.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from attrs import Factory, asdict, define, frozen

import inorder

Answer = tuple[str, str, int]
_LEASE_SECONDS = 600.0
_UNSTEADY = re.compile(
    r"Duration .*|duration_ms:? [\d.]+|\d\d:\d\d:\d\d|, estimated \d+ s|pid=\d+|0x[\da-f]{8,}"
    r"| \([\d.]+ ?m?s\)|\([\d.]+=setup.*|\(\d+\)(?= panicked)|Files=.*|Finished in .*"
    r"|\s*\b\d[\d.]* ?(?:ms|s|sec|seconds)\b"
)
"""Times, process ids and addresses, as the tools print them."""
_RANDOM_NAME = re.compile(r"[\w-]*\d[\w-]*")


@frozen
class Trial:
    command: str
    source: str
    values: Sequence[str]
    files: Mapping[str, str]
    setup: str
    by_the_clock: str
    homes: Sequence[str]
    """Folders to copy into $HOME."""
    folder: str

    def edit(self, number: int) -> str:
        old, new = self.values[number - 1 : number + 1]
        return shlex.join(["sed", "-i", f"s/{old}/{new}/", self.source])


@define
class Outcome:
    """Each list says what went wrong, so a tool that passes has none."""

    alone: list[str] = Factory(list)
    """Why the run after one edit was not reused."""
    chained: list[str] = Factory(list)
    """Why a call in a chain of two edits and two runs was not."""
    differences: list[str] = Factory(list)


def _steady(out: bytes, err: bytes, code: int) -> Answer:
    stdout, stderr = (_UNSTEADY.sub("", text.decode(errors="replace")) for text in (out, err))
    return stdout, stderr, code


def _bash(command: str) -> Answer:
    done = subprocess.run(
        ["bash", "-c", command], stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    return _steady(done.stdout, done.stderr, done.returncode)


def _next_second() -> None:
    """As when an agent edits, so that no tool is misled even under plain bash."""
    time.sleep(1.02 - time.time() % 1)


def _lay_out(trial: Trial) -> None:
    for name in ("work", "home", "tmp"):
        folder = Path(trial.folder, name)
        if folder.exists():  # tox leaves folders that their owner may not write
            subprocess.run(["chmod", "-R", "u+rwx", folder], check=True)
            shutil.rmtree(folder)
        folder.mkdir()
    for home in trial.homes:
        shutil.copytree(home, Path(trial.folder, "home"), dirs_exist_ok=True)
    os.chdir(Path(trial.folder, "work"))
    for name, text in trial.files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text.replace("VALUE", trial.values[0]))
    out, err, code = _bash(f"set -e; {trial.setup}")
    if code:
        raise SystemExit(f"its set-up failed: {out}{err}")
    _bash(trial.command)
    _next_second()


def _mtimes(folder: str) -> dict[str, int]:
    paths = (f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names)
    return {path.removeprefix(folder): os.lstat(path).st_mtime_ns for path in paths}


def _next_plain_run(trial: Trial) -> tuple[Answer, list[str]]:
    """What it says, and the files that it writes, which show what it rebuilt."""
    before = _mtimes(trial.folder)
    answer = _bash(trial.command)
    written = (path for path, _ in _mtimes(trial.folder).items() - before.items())
    return answer, sorted(
        _RANDOM_NAME.sub("*", path)
        for path in written
        if not re.match(trial.by_the_clock.encode(), Path(trial.folder + path).read_bytes())
    )


def _plainly(trial: Trial) -> Iterator[object]:
    _lay_out(trial)
    for number in (1, 2, 3):
        _bash(trial.edit(number))
        yield _bash(trial.command)
        if number != 2:
            yield _next_plain_run(trial)
        _next_second()


def _early(trial: Trial, outcome: Outcome) -> Iterator[object]:
    _lay_out(trial)
    with inorder.Shell(".", clock_lease=_LEASE_SECONDS) as shell:
        shell.run(trial.edit(1))
        chain = [trial.edit(2), trial.command, trial.edit(3), trial.command]
        for calls, misses in ([trial.command], outcome.alone), (chain, outcome.chained):
            shell.speculate(*calls)
            shell.settle()
            for call in calls:
                result = shell.run(call)
                if not result.reused:
                    misses.append(f"{call}: {result.reason}")
                if call == trial.command:
                    yield _steady(result.stdout, result.stderr, result.exit_code)
            yield _next_plain_run(trial)
            _next_second()


def run(trial: Trial) -> Outcome:
    outcome, expected = Outcome(), list(_plainly(trial))
    steps = ["after an edit", "the next plain run", "first in the chain", "last in the chain"]
    steps.append("the plain run after the chain")
    for step, ours, theirs in zip(steps, list(_early(trial, outcome)), expected, strict=True):
        if ours != theirs:
            outcome.differences.append(f"{step}: {ours}, where bash gave {theirs}")
    if (
        expected[0] == expected[2] == expected[3]
        and isinstance(last := expected[3], tuple)
        and last[2]
    ):
        raise SystemExit(f"it fails alike whatever the source says: {last}")
    return outcome


if __name__ == "__main__":
    print(json.dumps(asdict(run(Trial(**json.load(sys.stdin))))))
