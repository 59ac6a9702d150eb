"""`python -m proofs [PART ...]`, which `make prove` runs."""

import argparse
import sys
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor

from inorder._tlc import TlcError
from proofs import jobs
from proofs.failure import Failure
from proofs.link import coverage
from proofs.link.alphabets import ALPHABETS
from proofs.sabotage import FOUR_CHECKS

_SIMPLE: dict[str, list[Callable[[], str]]] = {
    "traces": [jobs.reference_traces, jobs.production_traces],
    "z3": [jobs.induction],
    "tie": [jobs.tie],
    "crosshair": [jobs.contracts],
}
PARTS = ("link", *_SIMPLE)


def _link_report(futures: list[Future[jobs.Linked]]) -> list[str]:
    graphs = [future.result() for future in futures]
    transitions = sum(graph.transitions for graph in graphs)
    coverage.require_enough(set().union(*(graph.covered for graph in graphs)), transitions)
    return [
        f"Core.tla and Python agree on {len(graphs)} complete graphs:"
        f" {sum(graph.states for graph in graphs):,} states, {transitions:,} transitions,"
        f" {sum(graph.refusals for graph in graphs):,} refusals",
        f"the z3 encoding admits all {transitions:,} transitions",
        f"the link and the encoding each reject {len(FOUR_CHECKS)} broken cores",
    ]


def _start(pool: Executor, part: str) -> Callable[[], list[str]]:
    if part == "link":
        graphs = [pool.submit(jobs.link, alphabet) for alphabet in ALPHABETS]
        return lambda: _link_report(graphs)
    futures = [pool.submit(job) for job in _SIMPLE[part]]
    return lambda: [future.result() for future in futures]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m proofs")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(PARTS)}")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}. The parts are: {', '.join(PARTS)}")
    started, failed = time.monotonic(), False
    with ProcessPoolExecutor(2) as pool:
        for part, report in {part: _start(pool, part) for part in parts}.items():
            try:
                lines = [f"ok      {line}" for line in report()]
            except (Failure, TlcError) as error:
                lines, failed = [f"FAILED  {error}"], True
            print("\n".join(f"{part:<10}{line}" for line in lines), flush=True)
    print(f"{'Failed' if failed else 'Passed'} in {time.monotonic() - started:.0f} s.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
