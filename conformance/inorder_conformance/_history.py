"""What the judge saw while a story was played: all that the oracle is given."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from inorder_conformance._story import (
    Act,
    Change,
    Configure,
    During,
    Fault,
    Outside,
    Revise,
    Step,
    Update,
)
from inorder_conformance._tools import Entry


class Exited(NamedTuple):
    """All of a command's result. It is the value of `complain`, whether or not that fails."""

    code: int | None
    stdout: Any
    stderr: str


@attrs.frozen
class Answer:
    call: Act
    status: str
    value: Any
    undecided: int = 0  # how many of the turn's effects came before the user's decision on it
    after: int = 0  # and how many of the turn's outside changes
    late: bool = False  # it changes something, and its tool started only after the cancel
    finished: bool = False  # it is irreversible, and its tool had ended before the cancel
    ran: bool = False  # in a turn with a kill, its tool started, and so not only in an early run


@attrs.frozen
class Answered:
    """A turn or a review. Every access of its calls falls between `issued` and `answered`."""

    answers: tuple[Answer, ...]
    issued: float  # by the real clock
    answered: float
    changes: tuple[Outside, ...] = ()  # made meanwhile, in this order
    effects: tuple[str, ...] = ()  # what reached the server meanwhile
    cancelled: bool = False
    killed: bool = False
    unauthorised: int | None = None  # the first answer to a call that nobody had chosen
    proposed: float | None = None  # for a review, when its chunk was proposed


@attrs.frozen
class Arrived:
    """What reached the server while no call was issued."""

    effects: tuple[str, ...]


@attrs.frozen
class Seen:
    """The files, while no call was issued."""

    files: Mapping[str, Entry]
    in_batch: bool = False  # the first of several calls was waiting for approval


@attrs.frozen
class Surveyed:
    """The files that scripts work on."""

    files: Mapping[str, str]


@attrs.frozen
class Told:
    """A step that only the timeline needs."""

    step: Step | During


Event = Answered | Arrived | Seen | Surveyed | Change | Update | Revise | Configure | Fault | Told


@attrs.define
class History:
    files: Mapping[str, Entry]
    events: list[Event] = attrs.field(factory=list)
    log: bytes | None = None  # the runtime's own, if it keeps one
    replies: list[Any] = attrs.field(factory=list)  # each turn's results, as the adapter sent them
    decisions: int = 0
    early: int = 0
    reuses: int = 0
    ran_early: bool = False  # some tool ran ahead, whether or not its call came
    missed_gate: bool = False
    lost_race: bool = False  # the files had all landed before the judge could act
    unsettled: bool = False  # a reused run had not ended when the adapter said that it had
    untrusted: str | None = None  # why nobody may be accused on this history
