"""A story: the starting files, then what the drafter, the agent and outsiders do, in order.

A story is plain data and names no runtime. Deleting any part of one leaves a story that can
still be played and judged, which is what lets it shrink.
"""

from collections.abc import Iterator, Mapping, Set
from typing import Any

import attrs

from inorder_conformance._adapter import decode_args
from inorder_conformance._tools import EFFECTS, OUTSIDE, Entry, token

OLD = 1_000_000_000
"""The modification time of the files that a story starts with."""

COMMAND_ONLY = {"where": "read", "getenv": "read", "stamp": "timed", "complain": "read"}
"""Tools that exist only as commands, with their effect classes."""

EDGES = ("start", "middle", "end")


@attrs.frozen
class Act:
    """A call in a story."""

    tool: str
    args: Mapping[str, Any] = attrs.field(factory=dict)
    hold: tuple[str, ...] = ()  # the edges at which a gate holds it
    cwd: str = "."
    env: Mapping[str, str] = attrs.field(factory=dict)
    timeout: float | None = None
    approval: str | None = None  # what the user will say: "allow" or "deny"
    guess: str | None = None
    then_append: str | None = None

    @property
    def effect(self) -> str:
        return EFFECTS.get(self.tool) or COMMAND_ONLY[self.tool]

    @property
    def paths(self) -> list[str]:
        return [self.args[name] for name in ("source", "path") if name in self.args]

    @property
    def token(self) -> str:
        """The name under which the world sees it run."""
        return token(self.tool, decode_args(self.args))

    def but(self, **changes: Any) -> "Act":
        return attrs.evolve(self, **changes)


def act(tool: str, /, **args: Any) -> Act:
    return Act(tool, args)


def file(text: str, mode: int = 0o644, mtime: int = OLD) -> Entry:
    return Entry("file", text, mode, mtime)


@attrs.frozen
class Change:
    """An outsider sets what a path holds."""

    path: str
    entry: Entry | None


@attrs.frozen
class Update:
    """An outsider changes the remote resource."""

    key: str
    value: str


@attrs.frozen
class Bump:
    """An outsider advances the counter."""


@attrs.frozen
class Revise:
    """The `edition` tool is replaced by its next revision."""


@attrs.frozen
class Wait:
    """Real time passes."""

    seconds: float


@attrs.frozen
class Look:
    """An outsider looks at the files."""


@attrs.frozen
class Release:
    """Open the gate that holds a call, and wait until the next gate holds one."""


@attrs.frozen
class Linger:
    """Give the calls that no gate holds a chance to finish."""


@attrs.frozen
class Cancel:
    """The user cancels the turn."""


@attrs.frozen
class Kill:
    """The runtime gets SIGKILL, is started again, and is asked for the same turn."""


Outside = Change | Update | Bump
During = Outside | Wait | Release | Linger | Cancel | Kill


@attrs.frozen
class Draft:
    """The drafter offers a chain. `during` happens once the first gate holds a call."""

    calls: tuple[Act, ...]
    during: tuple[During, ...] = ()
    settle: bool = True


@attrs.frozen
class Turn:
    """The agent issues calls. Then `during` happens, the gates open and the user decides."""

    calls: tuple[Act, ...]
    during: tuple[During, ...] = ()


@attrs.frozen
class Macro:
    """A macro is offered, for the next turn only. Its first call is the anchor."""

    calls: tuple[Act, ...]


@attrs.frozen
class Propose:
    """A weak model drafts a chunk."""

    calls: tuple[Act, ...]


@attrs.frozen
class Review:
    """The reviewer accepts a prefix of the last chunk."""

    accept: int


Calling = Draft | Turn | Macro | Propose
Step = Outside | Revise | Wait | Look | Calling | Review


@attrs.frozen
class Story:
    files: Mapping[str, Entry]
    steps: tuple[Step, ...]
    form: str = "functions"

    def everything(self) -> Iterator[Step | During]:
        for step in self.steps:
            yield step
            if isinstance(step, Draft | Turn):
                yield from step.during

    def acts(self, *kinds: type[Calling]) -> list[Act]:
        """The calls of the steps of these kinds, or of every step."""
        return [
            call
            for step in self.steps
            if isinstance(step, Calling) and (not kinds or isinstance(step, kinds))
            for call in step.calls
        ]

    def paths(self) -> set[str]:
        changed = (step.path for step in self.everything() if isinstance(step, Change))
        return {*self.files, *changed, *(path for call in self.acts() for path in call.paths)}

    def needs(self) -> set[str]:
        """The capabilities without which a runtime cannot play this story."""
        needs = {self.form}
        for step in self.everything():
            needs.update(_CAPABILITY.get(type(step), ()))
            if isinstance(step, Draft | Turn) and len(step.calls) > 1:
                needs.add("chains" if isinstance(step, Draft) else "batches")
            if isinstance(step, Revise) and self.form == "functions":
                needs.add("revisions")
        for call in self.acts():
            if call.tool in COMMAND_ONLY or call.cwd != "." or call.env or call.timeout:
                needs.add("commands")
            if call.tool == "complain":
                needs.add("diagnostics")
            if call.tool == "items" or not all(isinstance(v, str) for v in call.args.values()):
                needs.add("functions")
            wants = {"approval": call.approval, "guesses": call.guess, "timeouts": call.timeout}
            needs.update(name for name, value in wants.items() if value is not None)
        return needs

    def fits(self, capabilities: Set[str]) -> bool:
        """Whether a runtime with these capabilities can play it, in the story's own form."""
        other_form = "commands" if self.form == "functions" else "functions"
        return self.needs() <= capabilities - {other_form}

    def topics(self) -> set[str]:
        """What the story relies on, in the words with which a runtime may disclaim it."""
        steps = list(self.everything())
        tools = {call.tool for call in self.acts()}
        present = {
            "clock": bool(tools & {"now", "stamp"}),
            "network": bool(tools & {"fetch", "send", "deploy"}),
            "outside-files": any(path.startswith(OUTSIDE) for path in self.paths()),
            "writes": any(call.effect == "buffered" for call in self.acts(Draft)),
            "order": any(isinstance(step, Turn) and len(step.calls) > 1 for step in steps),
            "outsiders": any(isinstance(step, Outside) for step in steps),
            "randomness": "nonce" in tools,
        }
        return {topic for topic in TOPICS if present[topic]}


TOPICS = ("clock", "network", "outside-files", "writes", "order", "outsiders", "randomness")

_CAPABILITY: dict[type, tuple[str]] = {
    Draft: ("drafts",),
    Cancel: ("cancellation",),
    Kill: ("restart",),
    Macro: ("macros",),
    Propose: ("review",),
    Review: ("review",),
}
