"""The executor's speed, as paired ratios. `docs/explanation/figures.md` has the method."""
