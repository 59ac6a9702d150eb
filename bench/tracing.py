"""The sandbox's cost: traced runs against native ones, and launch and hit as a workspace grows."""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.replay import environments
from inorder._sandbox import Run, Sandbox

PROJECTS = {
    "pytest (Jinja2)": ("loop-pytest", "pytest -q", ""),
    "imports (pytest)": ("loop-pytest", "pytest --version --version", ""),
    "make (Lua)": ("loop-make", "make -s", "rm -f *.o *.a lua all"),
}
SMALL, LARGE = 1_000, 100_000
SMALL_COMMAND = "cat 0/0 > copy; cat 0/1"


def finish(box: Sandbox, command: str, env: Mapping[str, str]) -> Run:
    run = box.launch(command, cwd=box.workspace, env=env, umask=0o022, name=0, background=False)
    if run.record.reasons or run.record.exit_code:
        problem = run.record.reasons or run.record.stderr
        raise SystemExit(f"{command} cannot be measured: {problem!r}")
    return run


def paired(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    ratios = [a / b for a, b in zip(numerators, denominators, strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def overhead(title: str, folder: Path, cache: Path, rounds: int) -> None:
    task, command, clean = PROJECTS[title]
    recipes = environments.read_table(Path(environments.__file__).with_suffix(".toml"))
    project = environments.build(recipes[task], cache)
    stale = shutil.ignore_patterns("__pycache__")
    tree = shutil.copytree(
        project.tree, tempfile.mkdtemp(dir=folder) + "/tree", symlinks=True, ignore=stale
    )
    env = {"PATH": f"{project.venv}/bin:/usr/bin:/bin", "PYTHONPATH": "src", "LANG": "C.UTF-8"}

    env["PYTEST_DEBUG_TEMPROOT"] = str(folder)  # not shared with any other pytest on this machine

    def shell(text: str) -> None:
        subprocess.run(["bash", "-c", text], cwd=tree, env=env, capture_output=True, check=True)

    shell(command)
    times: dict[str, list[float]] = {"native": [], "traced": []}
    estimates = []
    with Sandbox(tree) as box:
        for number in range(rounds):
            for way in sorted(times, reverse=bool(number % 2)):
                shell(clean)
                start = time.perf_counter()
                run = finish(box, command, env) if way == "traced" else None
                if not run:
                    shell(command)
                times[way].append(time.perf_counter() - start)
                if run:
                    estimates.append(run.record.duration - run.record.overhead)
                    run.discard()
                    run.thread.join()
    native = statistics.median(times["native"])
    print(f"{title}: native {native:.2f} s, traced {paired(times['traced'], times['native'])}")
    print(f"  as estimated from the tracer's CPU time: {paired(times['traced'], estimates)}")


def fill(workspace: Path, files: int) -> Path:
    for number in range(files):
        if not number % 100:
            (workspace / str(number // 100)).mkdir(parents=True)
        (workspace / str(number // 100) / str(number % 100)).write_bytes(b"x")
    return workspace


def launch_and_hit(box: Sandbox) -> tuple[float, float]:
    start = time.perf_counter()
    run = finish(box, SMALL_COMMAND, {"PATH": os.defpath})
    launched = time.perf_counter() - start
    time.sleep(0.05)  # the agent thinks, and the kernel tears the namespaces down
    start = time.perf_counter()
    with box.exclusive():
        current = box.validate(run).versions == tuple(read.version for read in run.record.reads)
        if not current or box.promote(run, run.record.writes).refused:
            raise SystemExit("the run was not reused, so this would not measure a hit")
        box.end_promotion()
    hit = time.perf_counter() - start
    run.thread.join()
    return launched, hit


def scaling(folder: Path, rounds: int) -> None:
    with (
        Sandbox(fill(folder / "small", SMALL)) as small,
        Sandbox(fill(folder / "large", LARGE)) as large,
    ):
        samples = [(*launch_and_hit(small), *launch_and_hit(large)) for _ in range(rounds)]
    columns = list(zip(*samples, strict=True))
    for index, title in enumerate(["launch to record", "validate and promote"]):
        few, many = columns[index], columns[index + 2]
        print(
            f"{title}: {statistics.median(few) * 1000:.2f} ms at {SMALL:,} files, "
            f"at {LARGE:,} {paired(many, few)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="pairs of runs for each project")
    parser.add_argument("--only", choices=["overhead", "scaling"])
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/inorder-bench")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        with Sandbox(folder) as box:
            if box.unavailable:
                raise SystemExit(f"Nothing to measure: {box.unavailable}. Run `inorder doctor`.")
        if options.only != "scaling":
            for title in PROJECTS:
                try:
                    overhead(title, Path(folder), options.cache, options.rounds)
                except environments.SetupError as error:
                    raise SystemExit(str(error)) from None
        if options.only != "overhead":
            scaling(Path(folder), 10 * options.rounds)


if __name__ == "__main__":
    main()
