"""The named anomalies, by family."""

from inorder_conformance._catalogue import choosers, control, dependencies, effects, identity
from inorder_conformance._catalogue.anomaly import REGISTERED, Anomaly

FAMILIES: dict[str, list[Anomaly]] = {
    (module.__doc__ or "").rstrip("."): [
        entry for entry in REGISTERED.values() if entry.schedule.__module__ == module.__name__
    ]
    for module in (dependencies, identity, effects, control, choosers)
}
CATALOGUE = {entry.name: entry for family in FAMILIES.values() for entry in family}
