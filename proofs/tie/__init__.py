"""Runs of the reference executor are runs of the z3 rules, those about the world included.

`watching` notes what the executor, its tools and its store really do. `playing` generates the runs,
with crashes, outsiders and failing writes. `following` holds each noted step against its rule.
"""
