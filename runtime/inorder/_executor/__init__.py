"""The production executor.

`driver` feeds events to the core and obeys its commands. `commands` and `functions` know how to
run each sort of call, for real and early, behind the interface in `work`. `speculation` chooses
what to run early, which can only cost or save time. `executor` and `shell` are what users hold.
"""
