"""What the embedder holds on to."""

import attrs

from inorder_core._call import Call
from inorder_core._result import Result


@attrs.define(eq=False)
class Ticket:
    """An issued call. Its `result` is None until it is answered."""

    call: Call
    _id: int = attrs.field(repr=False)
    result: Result | None = None


@attrs.frozen
class Move:
    """One thing that the executor could do next.

    `kind` is "early" (run a candidate to its end) or a move of the head: "begin", "validate" (one
    read), "promote" (one write) or "run" (the real run).
    """

    kind: str
    call: Call = attrs.field(eq=False)
    _id: int = attrs.field(repr=False)
