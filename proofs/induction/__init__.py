"""Safety for any number of calls, candidates, resources and versions, proved by z3.

Read `vocabulary`, then the rules in `controller` and `world`, then `serial`, `simulation`,
`claims` and `invariant`.
`admission` checks that the real controller only does what the rules in `controller` allow.
"""
