"""The bundled adapters by name. Run as a module, it serves the one that is named."""

import sys

from inorder_conformance import Adapter, serve


def create(name: str) -> Adapter:
    """Imports only what the adapter needs, because a killed one is started again and again."""
    if name in ("reference", "atomic"):
        from inorder_conformance._adapters.reference import Atomic, Reference

        return Reference() if name == "reference" else Atomic()
    if name == "sqlite":
        from inorder_conformance._adapters.sqlite import OverSqlite

        return OverSqlite()
    if name in ("inorder", "inorder-lease0"):
        from inorder_conformance._adapters.production import Production

        return Production(clock_lease=120 if name == "inorder" else 0)
    from inorder_conformance._adapters import controls, seeded, seeded_turns  # noqa: F401

    toys = {"serial": controls.Serial, "by-value": controls.ByValue, "root-hash": seeded.RootHash}
    return (toys.get(name) or seeded.FAULTS.get(name.partition(":")[2], seeded.Careless))()


if __name__ == "__main__":
    serve(create(sys.argv[1]))
