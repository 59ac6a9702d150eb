"""How the time of `inorder estimate` grows with the size of a log.

Usage: python -m bench.estimate [MEGABYTES...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

_OUTPUT = "tests/unit/test_module.py::test_case PASSED\n" * 40


def _step(n: int) -> Iterator[dict[str, object]]:
    """One call of a long session, in which new scripts and files keep appearing."""
    command = [
        f"cat > probe_{n // 4}.py <<END\nprint({n})\nEND",
        f"python probe_{n // 4}.py",
        f"sed -i s/a/b/ src/module_{n}.py",
        "pytest -q",
    ][n % 4]
    call = {"id": str(n), "function": {"name": "bash", "arguments": {"command": command}}}
    yield {"role": "assistant", "tool_calls": [call], "timestamp": 6 * n}
    yield {"role": "tool", "tool_call_id": str(n), "content": _OUTPUT, "timestamp": 6 * n + 2}


def _measure(log: Path, megabytes: float, whole: bool) -> str:
    steps = int(megabytes * 1e6 / len(json.dumps(list(_step(1000)))))
    with log.open("w") as file:
        events = (json.dumps(event) for n in range(steps) for event in _step(n))
        file.write("[\n" * whole + next(events))
        file.writelines("," * whole + "\n" + event for event in events)
        file.write("\n]" * whole)
    argv = [sys.executable, "-m", "inorder", "estimate", "--json", str(log)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        calls = json.load(process.stdout)["calls"]
        usage = os.wait4(process.pid, 0)[2]
    if calls != steps:
        raise SystemExit(f"the estimate found {calls} calls of {steps}")
    cpu = usage.ru_utime + usage.ru_stime
    return (
        f"{'one document' if whole else 'JSON lines':<13}{megabytes:>5g} MB {calls:>7} calls"
        f"{cpu:>7.1f} CPU s {cpu / megabytes:>6.3f} s/MB {usage.ru_maxrss / 1024:>5.0f} MiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", nargs="*", type=float, default=[2, 8])
    sizes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as folder:
        for whole in (False, True):
            for megabytes in sizes:
                print(_measure(Path(folder, "log"), megabytes, whole), flush=True)


if __name__ == "__main__":
    main()
