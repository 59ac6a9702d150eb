"""`python -m proofs.mutation`, which `make mutate` runs."""

import gc
import sys
import tomllib
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from proofs.failure import Failure
from proofs.link.alphabets import ALPHABETS
from proofs.link.graph import explore
from proofs.link.walk import walk
from proofs.mutation.hunt import Hunter
from proofs.mutation.mutants import MODULES, generate

EQUIVALENT = Path(__file__).with_name("equivalent.toml")


def excused(text: str) -> set[str]:
    groups = tomllib.loads(text)["equivalent"]
    if not all(group["because"].strip() for group in groups):
        raise Failure(f"every group in {EQUIVALENT.name} needs a reason")
    return {name for group in groups for name in group["mutants"]}


def faults(survivors: Iterable[str], equivalent: set[str]) -> list[str]:
    alive = set(survivors)
    return [f"survived, with no reason given: {name}" for name in sorted(alive - equivalent)] + [
        f"listed as equivalent, but killed or gone: {name}" for name in sorted(equivalent - alive)
    ]


def main() -> int:
    equivalent = excused(EQUIVALENT.read_text(encoding="utf-8"))
    # The transcripts belong to the core's tests, which carry no types.
    transcripts_hold = import_module("tests.machine.transcript").all_hold
    gc.disable()  # Half a million trials stay alive, and a collection would go through them all.
    hunter = Hunter((t for each in ALPHABETS for t in walk(explore(each))), transcripts_hold)
    gc.freeze()
    gc.enable()
    survivors, total = [], 0
    for module in MODULES:
        mutants = list(generate(module))
        hunter.control(mutants)
        alive = [mutant.name for mutant in mutants if not hunter.kills(mutant)]
        print(f"{module.__name__}: {len(mutants)} mutants, {len(alive)} survived", flush=True)
        survivors += alive
        total += len(mutants)
    if found := faults(survivors, equivalent):
        print("\n".join(found))
        print(f"Extend an alphabet or a transcript, or put {EQUIVALENT} right.")
        return 1
    print(f"{total - len(survivors)} of {total} killed. The other {len(survivors)} are equivalent.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
