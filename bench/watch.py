"""What `inorder run` adds to a command, and what a hit with another filter costs.

Each figure is the median of paired ratios, with the order of the two sides alternating.

Usage: python -m bench.watch [--pairs N]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

_INORDER = str(Path(sys.executable).with_name("inorder"))
_CHECK = f"{sys.executable} -B suite.py"
_SUITE = """import time
while time.process_time() < 1: sum(range(10_000))
print("\\n".join(f"test {n} passed" for n in range(500)))
"""


def _paired(first: Callable[[], float], second: Callable[[], float], n: int) -> tuple[float, float]:
    return (first(), second()) if n % 2 else (second(), first())[::-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=4)
    pairs = parser.parse_args().pairs
    with tempfile.TemporaryDirectory() as root:
        (work := Path(root, "work")).mkdir()
        (work / "suite.py").write_text(_SUITE)
        (work / "inorder.toml").write_text(f"checks = [{_CHECK!r}]")
        env = {"PATH": os.environ["PATH"], "HOME": root}

        def seconds(*argv: str) -> float:
            began, null = time.perf_counter(), subprocess.DEVNULL
            subprocess.run(argv, cwd=work, env=env, stdin=null, capture_output=True, check=True)
            return time.perf_counter() - began

        def added(label: str) -> None:
            ratios = []
            for n in range(10 * pairs):
                ours, bash = _paired(
                    lambda: seconds(_INORDER, "run", "true"),
                    lambda: seconds("bash", "-c", "true"),
                    n,
                )
                ratios.append((ours - bash) / seconds(sys.executable, "-c", ""))
            print(f"{label}: adds {statistics.median(ratios):.2f} bare Python start-ups")

        added("inorder run, with no watcher")
        seconds(_INORDER, "trust", "--yes")
        with subprocess.Popen([_INORDER, "watch"], cwd=work, env=env, stdout=subprocess.DEVNULL):
            try:
                seconds(_INORDER, "watch", "--wait")
                added("inorder run, on a miss")
                ratios = []
                for n in range(pairs):
                    seconds(_INORDER, "watch", "--wait")
                    command = f"{_CHECK} 2>&1 | tail -{n + 1}"
                    if n % 2:
                        native = seconds("bash", "-c", command)
                    hit = seconds(_INORDER, "run", command)
                    if not n % 2:
                        seconds(_INORDER, "watch", "--wait")
                        native = seconds("bash", "-c", command)
                    ratios.append(hit / native)
                print(f"a hit with another filter: {statistics.median(ratios):.3f} of a 1 s run")
            finally:
                seconds(_INORDER, "watch", "--stop")


if __name__ == "__main__":
    main()
