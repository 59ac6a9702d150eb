"""Run each benchmark at its quick size. `python -m bench.NAME --help` shows the larger ones."""

import pkgutil
import subprocess
import sys
from pathlib import Path


def main() -> int:
    folder = Path(__file__).parent
    names = {module.name for module in pkgutil.iter_modules([str(folder)])}
    names |= {program.parent.name for program in folder.glob("*/__main__.py")}
    failed = []
    for name in sorted(name for name in names if not name.startswith("_")):
        print(f"\n== bench.{name}", flush=True)
        if subprocess.call([sys.executable, "-m", f"bench.{name}"], cwd=folder.parent):
            failed.append(name)
    if failed:
        print(f"\nThese benchmarks failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
