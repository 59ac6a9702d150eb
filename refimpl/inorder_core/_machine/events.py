"""What a driver tells the controller."""

from attrs import frozen

from inorder_core._machine.state import NONE, Action, Chooser, Effect, Guess, Record


@frozen
class Issue:
    """A call joins the end of the reorder buffer. If `held`, it waits for `Approve` or `Deny`."""

    call: int
    action: Action
    held: bool = False
    chooser: Chooser = Chooser.AGENT
    expects: str = ""


@frozen
class Approve:
    call: int


@frozen
class Deny:
    call: int


@frozen
class Cancel:
    """A call that is being promoted still commits, unless its first write clashes."""

    call: int


@frozen
class Draft:
    """A new candidate: of a guessed call, or of the issued one named by `call`."""

    candidate: int
    action: Action
    parent: int = NONE
    call: int = NONE
    guess: Guess | None = None


@frozen
class Escalate:
    """A running candidate is about to have this effect, and waits to hear if it is squashed."""

    candidate: int
    effect: Effect
    resource: str = ""


@frozen
class Finish:
    candidate: int
    record: Record


@frozen
class Discard:
    """The driver no longer wants a candidate. That can only cost a reuse."""

    candidate: int


@frozen
class Begin:
    """The first call reaches the head. `now` is read here, from a clock that never goes back."""

    call: int
    now: int


@frozen
class Timeout:
    """The head has waited long enough for a candidate or a probe."""

    call: int


@frozen
class Probed:
    """The current versions of the candidate's next reads, in the order of its record.

    With `by_value`, some stand only for a value that was found to be the same.
    """

    candidate: int
    versions: tuple[str, ...]
    by_value: bool = False


@frozen
class Installed:
    """The next writes have landed. Each version is the one that the write itself installed."""

    call: int
    versions: tuple[str, ...]


@frozen
class Clash:
    """The next write was not made, because its target has changed."""

    call: int


@frozen
class Failed:
    """The store gave an error for the next write. `observation` stands for that error.

    The write is `in_doubt` unless its target still has the version from before. `resumable` says
    that the driver can obey `Resume`. If the resumed run strays, this is sent again, and not `Ran`.
    """

    call: int
    observation: str
    in_doubt: bool = False
    resumable: bool = False


@frozen
class Intend:
    """The real run is about to change something, and waits to hear if it is stopped."""

    call: int


@frozen
class Ran:
    """The real run has ended, and nothing more of it can land."""

    call: int
    observation: str


@frozen
class Target:
    """A journalled write that is not known to have landed. An equal value is no such proof."""

    resource: str
    before: str
    now: str


@frozen
class Recover:
    """A crash left an intent in the journal: of a promotion, or else of a real run."""

    call: int
    promotion: bool
    targets: tuple[Target, ...] = ()
    atomic: bool = False  # The store makes all of the writes at once, or none.


Event = (
    Issue
    | Approve
    | Deny
    | Cancel
    | Draft
    | Escalate
    | Finish
    | Discard
    | Begin
    | Timeout
    | Probed
    | Installed
    | Clash
    | Failed
    | Intend
    | Ran
    | Recover
)
