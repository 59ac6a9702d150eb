"""The cost of a commit as the history and the store grow, and of checking a log as it grows."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from inorder_core import Call, Context, Effect, Executor, MemoryStore, Tool

SMALL, LARGE = 1_000, 100_000
ROUNDS, COMMITS = 21, 100
EVENTS_PER_CALL = 8


def add(ctx: Context, name: str) -> None:
    ctx.write(name, ctx.read(name) + 1)


class Subject:
    def __init__(self, history: int, resources: int, log: Path | None = None) -> None:
        store = MemoryStore({str(n): 0 for n in range(resources)})
        self.executor = Executor([Tool(add, Effect.BUFFERED)], store=store, log=log)
        self.resources = resources
        self.calls = 0
        self.commit(history)

    def commit(self, count: int) -> float:
        """CPU seconds per call that is drafted, run early, validated and promoted."""
        start = time.process_time()
        for _ in range(count):
            self.calls += 1
            call = Call("add", {"name": str(self.calls * 7919 % self.resources)})
            self.executor.draft(call)
            self.executor.settle()
            if not self.executor.run(call).reused:
                raise SystemExit("a call was not reused, so this would not measure a commit")
        return (time.process_time() - start) / count


def commit_cost() -> None:
    sizes = [(SMALL, SMALL), (SMALL, LARGE), (LARGE, SMALL), (LARGE, LARGE)]
    subjects = [Subject(*size) for size in sizes]
    rounds = [[subject.commit(COMMITS) for subject in subjects] for _ in range(ROUNDS)]
    print(f"{'history':>8} {'store':>8} {'per commit':>12} {'paired ratio':>13}")
    for index, (history, resources) in enumerate(sizes):
        cost = statistics.median(times[index] for times in rounds)
        ratio = statistics.median(times[index] / times[0] for times in rounds)
        print(f"{history:8,} {resources:8,} {cost * 1e6:9.0f} us {ratio:12.2f}x")


def check_cost(events: int) -> None:
    """Each log is checked in a process of its own, whose peak memory the kernel reports."""
    with tempfile.TemporaryDirectory() as folder:
        for count in (events // 100, events):
            log = Path(folder, str(count))
            Subject(count // EVENTS_PER_CALL, 10, log).executor.close()
            argv = [sys.executable, "-m", "inorder", "check-log", str(log)]
            sys.stdout.flush()
            _, status, usage = os.wait4(os.posix_spawn(sys.executable, argv, os.environ), 0)
            if status:
                raise SystemExit("the log was rejected")
            print(f"  {usage.ru_utime:.1f} s of CPU, peak memory {usage.ru_maxrss / 1024:.1f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000, help="size of the larger log")
    # The log comes first, because a child inherits the peak memory of its parent.
    check_cost(parser.parse_args().events)
    commit_cost()


if __name__ == "__main__":
    main()
