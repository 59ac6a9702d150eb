"""The thin executor. It knows nothing of shells, drafters or configuration.

`driver` feeds events to the core and obeys its commands. It runs each sort of call through the
interface in `work`. `lookahead`, `speculation` and `patience` choose what to run early and for
how long, which can only cost or save time.
"""
