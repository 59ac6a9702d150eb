"""The production executor.

`driver` feeds events to the core and obeys its commands. `commands` and `functions` know how to
run each sort of call, for real and early, behind the interface in `work`. `lookahead`, `drafting`
and `patience` choose what to run early and for how long, which can only cost or save time.
`executor` and `shell` are what users hold.
"""
