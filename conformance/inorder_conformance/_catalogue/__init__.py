"""The named anomalies, by family. A module's docstring is its family's title."""

from inorder_conformance._catalogue import (
    approvals,
    cancels,
    choosers,
    circumstances,
    dependencies,
    effects,
    files,
    identity,
    kernel,
    repeats,
    restarts,
    stores,
)
from inorder_conformance._catalogue.anomaly import REGISTERED, Anomaly
from inorder_conformance._scripts import SCRIPTS

__all__ = ["CATALOGUE", "FAMILIES", "SCRIPTS"]

_MODULES = (
    dependencies,
    identity,
    effects,
    repeats,
    approvals,
    cancels,
    restarts,
    choosers,
    stores,
    files,
    kernel,
    circumstances,
)
FAMILIES: dict[str, list[Anomaly]] = {
    (module.__doc__ or "").rstrip("."): [
        entry for entry in REGISTERED.values() if entry.family == module.__name__
    ]
    for module in _MODULES
}
CATALOGUE = {entry.name: entry for family in FAMILIES.values() for entry in family}
