"""Prints the executor's speed table."""

import argparse
import tempfile
from pathlib import Path

from bench.executor.rows import ROWS
from inorder._sandbox import Sandbox


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--scale", type=int, default=1, help="multiplies the number of rounds")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Sandbox(folder) as box:
        if box.unavailable:
            raise SystemExit(f"Nothing to measure: {box.unavailable}. Run `inorder doctor`.")
    print("| | Median ratio (quartiles) | Medians | Target |\n|---|---|---|---|")
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            for row in ROWS[name](Path(folder), max(1, options.scale)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
