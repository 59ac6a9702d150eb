"""The commit protocol's controller. `spec/Core.tla` is the same machine, name for name.

Design rules:

- An event goes in, and a new state and commands come out. There is no I/O, clock or thread here.
  Identifiers, versions and times arrive in events.
- Everything is immutable, so an illegal event changes nothing.
- The state holds only live calls and candidates, so a step costs the same after any history.
- A driver gathers evidence, and carries out the commands in the order given. It decides nothing
  about committing.

Read `state`, `events` and `commands` for the vocabulary, then `checks`, `legality` and `step`.
"""
