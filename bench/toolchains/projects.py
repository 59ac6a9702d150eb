"""Published projects: is the check after an edit reused, and what do tracing and a hit cost?"""

import argparse
import contextlib
import os
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import frozen

import inorder
from bench.toolchains import kits
from bench.tracing import paired


@frozen
class Project:
    kits: Sequence[str]
    """The last holds the project."""
    source: str
    addition: str
    """What each edit adds to the source, with a new number."""
    commands: Sequence[str]
    setup: str = ""


PROJECTS = {
    "zod": Project(
        ["npm", "zod"],
        "src/v4/core/util.ts",
        "export const edit{0} = {0};",
        [
            "node_modules/.bin/tsc --noEmit --strict --skipLibCheck --module nodenext src/index.ts",
            "node_modules/.bin/vitest run src/v4/mini",
        ],
        "mkdir node_modules; ln -s $MODULES/* $MODULES/.bin node_modules",
    ),
    "jinja": Project(
        ["jinja"],
        "src/jinja2/utils.py",
        "EDIT_{0} = {0}",
        ["mypy", "PYTHONPATH=src pytest -q --cov=jinja2"],
    ),
    "goldmark": Project(
        ["go-cache", "goldmark"],
        "util/util.go",
        "var Edit{0} = {0}",
        ["go test . ./extension -skip Performance"],
    ),
}


@contextlib.contextmanager
def laid_out(project: Project) -> Iterator[Path]:
    """A copy of the project, with this process's environment set for it."""
    needed = kits.closure(project.kits)
    for kit in needed:
        kit.install()
    ours = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="inorder-project-", dir="/var/tmp") as base:
        for name in ("home", "tmp"):
            os.mkdir(f"{base}/{name}")
        for kit in needed:
            if (kit.folder / "home").exists():
                shutil.copytree(kit.folder / "home", f"{base}/home", dirs_exist_ok=True)
        tree = shutil.copytree(needed[-1].folder / "tree", Path(base, "work"))
        os.environ.clear()
        os.environ.update(kits.variables(needed), HOME=f"{base}/home", TMPDIR=f"{base}/tmp")
        try:
            subprocess.run(["bash", "-ec", project.setup], cwd=tree, check=True)
            yield tree
        finally:
            os.environ.clear()
            os.environ.update(ours)


def _cpu() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime + time.process_time()


def measure(project: Project, tree: Path, command: str, rounds: int) -> str:
    times, misses = defaultdict[str, list[float]](list), list[str]()

    def native() -> int:
        argv = ["bash", "-c", command]
        return subprocess.run(argv, cwd=tree, capture_output=True, check=False).returncode

    @contextlib.contextmanager
    def after_an_edit(way: str) -> Iterator[None]:
        with open(tree / project.source, "a") as source:
            print(project.addition.format(time.time_ns() % 10**12), file=source)
        cpu, start = _cpu(), time.perf_counter()
        yield
        times[way].append(time.perf_counter() - start)
        time.sleep(0.3)  # the agent thinks, and the helper's CPU time is counted as it ends
        times[f"{way} cpu"].append(_cpu() - cpu)

    code = native()
    with inorder.Shell(tree, clock_lease=600) as shell:
        for number in range(rounds):
            for way in sorted(["native", "traced"], reverse=bool(number % 2)):
                with after_an_edit(way):
                    if way == "native":
                        native()
                        continue
                    shell.speculate(command)
                    shell.settle()
                start = time.perf_counter()
                result = shell.run(command)
                times["hit"].append(time.perf_counter() - start)
                if result.exit_code != code:
                    raise SystemExit(f"{command} gave {result}, where bash exits with {code}")
                misses += [] if result.reused else [result.reason]
    hit, whole = statistics.median(times["hit"]), statistics.median(times["native"])
    return (
        f"{command} (exit code {code})\n"
        f"  reused {rounds - len(misses)} of {rounds}{''.join(f'; {miss}' for miss in misses)}\n"
        f"  native {whole:.2f} s, {statistics.median(times['native cpu']):.2f} s of CPU\n"
        f"  traced {paired(times['traced'], times['native'])}, "
        f"in CPU time {paired(times['traced cpu'], times['native cpu'])}\n"
        f"  hit {1000 * hit:.0f} ms, {hit / whole:.1%} of native"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="pairs of runs for each command")
    parser.add_argument("--only", choices=PROJECTS)
    options = parser.parse_args()
    for name in [options.only] if options.only else PROJECTS:
        try:
            with laid_out(PROJECTS[name]) as tree:
                for command in PROJECTS[name].commands:
                    figures = measure(PROJECTS[name], tree, command, options.rounds)
                    print(f"{name}: {figures}", flush=True)
        except kits.SetupError as error:
            raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
