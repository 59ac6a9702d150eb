"""The lines of the table. Each function takes an empty folder and a scale for its rounds."""

import asyncio
import functools
import gc
import os
import re
import subprocess
import time
from pathlib import Path

import inorder
from bench.executor.pairs import Row, Rows, answer, compare, fill, in_turn, timed
from bench.executor.toolahead import COMMAND, ToolAhead
from inorder import Call, Effect, Tool
from inorder._executor.speculation import cores

_THINKING = 0.05


def _bare(folder: Path, *argv: str) -> float:
    options = {"cwd": folder, "stdin": subprocess.DEVNULL, "capture_output": True, "check": True}
    return timed(lambda: subprocess.run(argv, **options))  # type: ignore[call-overload]


def _spin(folder: Path, seconds: float) -> str:
    """A command that keeps one core busy for about this long."""
    loop = "for ((i = 0; i < {}; i++)); do :; done".format
    sample = min(_bare(folder, "bash", "-c", loop(50_000)) for _ in range(3))
    return loop(int(50_000 * seconds / sample))


def miss(folder: Path, scale: int) -> Rows:
    with (
        inorder.Shell(folder) as plain,
        inorder.Shell(folder, never_early=["true"]) as barred,
        inorder.Shell(folder, inorder.HistoryDrafter()) as drafting,
    ):
        bash, program, missed, barrier, drafted = in_turn(
            200 * scale,
            lambda: _bare(folder, "bash", "-c", "true"),
            lambda: _bare(folder, "true"),
            *(
                functools.partial(answer, sh, "true", reused=False)
                for sh in (plain, barred, drafting)
            ),
        )
    yield compare("A miss, against `subprocess.run` of `bash -c true`", missed, bash, at_most=2)
    yield compare("A barrier, against the same", barrier, bash, at_most=2)
    yield compare("A miss with the default drafter, against the same", drafted, bash, at_most=2)
    yield compare("A miss, against `subprocess.run` of `true` with no shell", missed, program)


def rejected(folder: Path, scale: int) -> Rows:
    command = "true < file"
    with inorder.Shell(folder) as sh:

        def stale() -> float:
            (folder / "file").touch()
            sh.speculate(command)
            sh.settle()
            (folder / "file").touch()
            time.sleep(_THINKING)
            return answer(sh, command, reused=False)

        def bare() -> float:
            time.sleep(_THINKING)
            return _bare(folder, "bash", "-c", command)

        ours, theirs = in_turn(20 * scale, stale, bare)
    yield compare("A miss that first rejects a stale candidate", ours, theirs, at_most=2)


def beside(folder: Path, scale: int) -> Rows:
    """A shared host can halve a core's speed, so each run is also set against its own CPU time."""
    command = f"{_spin(folder, 1)} && times"
    busy: dict[int, list[float]] = {}

    def crowded(candidates: int) -> float:
        with inorder.Shell(folder) as sh:
            for number in range(candidates):
                sh.speculate(f"while :; do : {number}; done")
            time.sleep(_THINKING)
            start = time.perf_counter()
            result = sh.run(command)
            seconds = time.perf_counter() - start
        if result.reused or result.exit_code:
            raise SystemExit(f"`{command}` cannot be measured: {result}")
        spans = re.findall(rb"(\d+)m([\d.]+)s", result.stdout.replace(b",", b"."))
        busy.setdefault(candidates, []).append(sum(60 * int(m) + float(s) for m, s in spans))
        return seconds

    counts = {"other core": cores() - 1, "core": cores()}
    alone, *runs = in_turn(
        3 * scale,
        lambda: _bare(folder, "bash", "-c", command),
        *(functools.partial(crowded, count) for count in counts.values()),
    )
    for (which, count), seconds in zip(counts.items(), runs, strict=True):
        title = f"A 1 s command beside a busy candidate for each {which}, against alone"
        yield compare(title, seconds, alone, at_most=1.05)
        yield compare("The same, against its own CPU time", seconds, busy[count][1:])


def _launch_and_hit(sh: inorder.Shell) -> tuple[float, float]:
    start = time.perf_counter()
    sh.speculate(COMMAND)
    sh.settle()
    launched = time.perf_counter() - start
    time.sleep(_THINKING)
    return launched, answer(sh, COMMAND, reused=True)


def _against_toolahead(folder: Path, files: int, rounds: int, target: float) -> Row:
    workspace = fill(folder / f"project-{files}", files)
    with ToolAhead(workspace, folder / f"home-{files}") as rival, inorder.Shell(workspace) as sh:
        rival.start()
        theirs, ours = in_turn(rounds, rival.hit, lambda: _launch_and_hit(sh)[1])
    return compare(
        f"ToolAhead's hit at {files:,} files, against ours", theirs, ours, at_least=target
    )


def hit(folder: Path, scale: int) -> Rows:
    yield _against_toolahead(folder, 1_000, 5 * scale, 10)
    yield _against_toolahead(folder, 20_000, 2 * scale, 100)


def size(folder: Path, scale: int) -> Rows:
    with (
        inorder.Shell(fill(folder / "large", 100_000)) as large,
        inorder.Shell(fill(folder / "small", 1_000)) as small,
    ):
        os.sync()
        samples = [(*_launch_and_hit(large), *_launch_and_hit(small)) for _ in range(15 * scale)]
    columns = list(zip(*samples[1:], strict=True))
    for index, what in enumerate(["Launch to finish", "A hit"]):
        title = f"{what} at 100,000 files, against 1,000"
        yield compare(title, columns[index], columns[index + 2], at_most=1.5)


def batch(folder: Path, scale: int) -> Rows:
    commands = [f"{_spin(folder, 0.7)}; echo done > {name}" for name in "ab"]
    with inorder.Shell(folder) as sh:
        serial, ours = in_turn(
            3 * scale,
            lambda: sum(_bare(folder, "bash", "-c", command) for command in commands),
            lambda: timed(lambda: sh.run_batch(commands)),
        )
    yield compare("Two CPU-bound commands in turn, against a batch", serial, ours, at_least=1.5)


def reads(folder: Path, scale: int) -> Rows:
    async def waiting() -> None:
        await asyncio.sleep(0.1)

    def blocking() -> None:
        time.sleep(0.1)

    async def gathered() -> None:
        await asyncio.gather(*(waiting() for _ in range(8)))

    async def ordered(name: str) -> None:
        tools = [Tool(waiting, Effect.OPAQUE), Tool(blocking, Effect.OPAQUE)]
        async with inorder.Executor(tools=tools) as ex:
            await ex.call_batch([Call(name)] * 8)

    with asyncio.Runner() as runner:
        bare, awaited, threaded = in_turn(
            10 * scale,
            lambda: timed(lambda: runner.run(gathered())),
            lambda: timed(lambda: runner.run(ordered("waiting"))),
            lambda: timed(lambda: runner.run(ordered("blocking"))),
        )
    yield compare("Eight 100 ms async reads, against `asyncio.gather`", awaited, bare, at_most=1.1)
    yield compare("Eight 100 ms blocking reads, against the same", threaded, bare, at_most=1.1)


def _resident() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _family_cpu() -> int:
    """Nanoseconds on a core, for the other threads of this process and for its children."""
    threads = list(Path("/proc/self/task").iterdir())
    children = [pid for each in threads for pid in (each / "children").read_text().split()]
    tasks = [*threads, *(task for pid in children for task in Path(f"/proc/{pid}/task").iterdir())]
    others = (task for task in tasks if task.name != str(os.getpid()))
    return sum(int((task / "schedstat").read_text().split()[0]) for task in others)


def memory(folder: Path, scale: int) -> Rows:
    def count(ctx: inorder.Context, number: int) -> None:
        ctx.write("count", number)

    workspace, resident = fill(folder / "project", 10), {}
    tools = [Tool(count, Effect.BUFFERED)]
    with inorder.Shell(workspace, inorder.HistoryDrafter(), tools=tools, log=folder / "log") as sh:
        for done in range(20, 10_001, 20):
            sh.speculate(f"echo {done} > note", f"echo never {done}")
            sh.run(f"echo {done} > note")
            sh.call_batch([Call("count", {"number": done + n}) for n in range(10)])
            for n in range(9):
                sh.run(f"echo {done + n}")
            if done in (1_000, 10_000):
                sh.settle()
                resident[done] = _resident()
        time.sleep(1)
        before = _family_cpu()
        time.sleep(2)
        idle = (_family_cpu() - before) / 1e6
    late, early = resident[10_000], resident[1_000]
    detail = (
        f"{late / 2**20:.1f} MiB against {early / 2**20:.1f} MiB; {idle:g} ms of CPU in 2 s idle"
    )
    yield Row("Resident memory after 10,000 calls, against 1,000", [late / early], detail, 1.2)


# Memory comes first, before the others have left the heap with room to spare.
ROWS = {row.__name__: row for row in (memory, miss, rejected, beside, hit, size, batch, reads)}
