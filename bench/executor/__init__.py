"""The executor's speed, as paired ratios. `docs/benchmarks.md` has the method."""
