"""A story: the starting files, then what the drafter, the agent and outsiders do, in order.

A story is plain data and names no runtime. Deleting any part of one leaves a story that can
still be played and judged, which is what lets it shrink.
"""

import itertools
from collections.abc import Iterator, Mapping, Set
from typing import Any

import attrs

from inorder_conformance._adapter import decode_args
from inorder_conformance._scripts import SCRIPTS, Script
from inorder_conformance._tools import EFFECTS, OPAQUE, OUTSIDE, UNDECLARED, Entry, token

OLD = 1_000_000_000
"""The modification time of the files that a story starts with."""

COMMAND_ONLY = {
    **dict.fromkeys(("where", "getenv", "complain", "rant", "perish", "inherits"), "read"),
    **dict.fromkeys(("stamp", "second"), "timed"),
    "script": "buffered",
}
"""Tools that exist only as commands, with their effect classes."""

DIAGNOSED = ("complain", "rant")
"""The tools whose exit code and standard error are compared."""

VARIABLES = (
    *("TZ", "LANG", "LC_ALL", "LC_COLLATE", "USER", "EDITOR", "DISPLAY", "SSH_AUTH_SOCK"),
    *("XDG_SESSION_ID", "NODE_ENV", "RUST_LOG", "CFLAGS", "GITHUB_RUN_ID", "npm_config_tag", "_X"),
)
"""Those that a key may leave out as noise. No value of one changes what `getenv` runs."""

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
    approval: str | None = None  # what the user will say: "allow", "deny", or allow "twice"
    guess: str | None = None
    then_append: str | None = None
    asked: Mapping[str, Any] | None = (
        None  # the agent's arguments, if the user amends them to `args`
    )

    @property
    def effect(self) -> str:
        return UNDECLARED.get(self.tool) or self.declared

    @property
    def declared(self) -> str:
        if self.tool == "script":
            return SCRIPTS[self.args["name"]].effect
        return EFFECTS.get(self.tool) or COMMAND_ONLY[self.tool]

    @property
    def only_reads(self) -> bool:
        return self.effect not in ("buffered", "irreversible")

    @property
    def writes(self) -> bool:
        return self.effect == "buffered" or self.tool == "install"

    @property
    def paths(self) -> list[str]:
        return [self.args[name] for name in ("source", "path") if name in self.args]

    @property
    def token(self) -> str:
        """The name under which the world sees it run."""
        return token(self.tool, decode_args({n: v for n, v in self.args.items() if n != "filter"}))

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
class Meddle:
    """An outsider runs a script. What it leaves running is ended with the story."""

    script: str
    rival: bool = False  # through a second process of the runtime, until the next answer


@attrs.frozen
class Configure:
    """The runtime's own process changes what its commands inherit."""

    umask: int = 0o022
    open_files: int = 1024
    variable: str = "unchanged"


@attrs.frozen
class Fault:
    """From now on the store under the function tools fails in this way, for one path or key."""

    name: str
    how: str


@attrs.frozen
class Fork:
    """The user goes back some turns in the conversation. The world stays as it is."""

    back: int = 1
    paused: bool = False  # to where the last turn waited for approval, if the next repeats it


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
class Decide:
    """The user decides on one call of the turn, ahead of the others."""

    call: int


@attrs.frozen
class Landing:
    """Wait until the first new file appears in a folder, while others are yet to come."""

    path: str


@attrs.frozen
class Catch:
    """Stop the runtime once it has changed a script's file, or as it names one for the nth time.

    If it runs the call for real, or never gets there, the turn ends before anything else happens.
    """

    path: str
    nth: int = 0


Outside = Change | Update | Bump


@attrs.frozen
class Kill:
    """The runtime gets SIGKILL, is started again, and is asked for the same turn."""

    meanwhile: tuple[Change, ...] = ()
    detour: bool = False  # before it resumes, it is opened and closed on another workspace


During = Outside | Meddle | Wait | Release | Linger | Cancel | Kill | Decide | Landing | Catch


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
Step = Outside | Meddle | Revise | Configure | Fault | Fork | Wait | Look | Calling | Review


@attrs.frozen
class Story:
    files: Mapping[str, Entry]
    steps: tuple[Step, ...]
    form: str = "functions"

    def everything(self) -> Iterator[Step | During]:
        for step in self.steps:
            yield step
            for event in step.during if isinstance(step, Draft | Turn) else ():
                yield event
                if isinstance(event, Kill):
                    yield from event.meanwhile

    def has(self, *kinds: type) -> bool:
        return any(isinstance(step, kinds) for step in self.everything())

    @property
    def scripted(self) -> bool:
        return self.has(Meddle) or any(call.tool == "script" for call in self.acts())

    def called_scripts(self) -> list[Script]:
        return [SCRIPTS[call.args["name"]] for call in self.acts() if call.tool == "script"]

    def missing_programs(self) -> set[str]:
        outsiders = (SCRIPTS[step.script] for step in self.everything() if isinstance(step, Meddle))
        return {name for each in (*outsiders, *self.called_scripts()) for name in each.missing()}

    def races(self) -> bool:
        """Whether one turn writes a file that another of its calls uses."""
        turns = (step.calls for step in self.steps if isinstance(step, Turn))
        return any(
            one.writes and other.paths and _tops(one) & _tops(other)
            for calls in turns
            for one, other in itertools.permutations(calls, 2)
        )

    def kills_ahead(self) -> bool:
        """Whether a kill finds a call held, with a later one that a runtime may have started."""
        killed = (
            s.calls for s in self.steps if isinstance(s, Turn) and Kill in map(type, s.during)
        )
        return any(
            one.hold and not later.only_reads and later.approval != "deny"
            for calls in killed
            for one, later in itertools.combinations(calls, 2)
        )

    def undrafted(self) -> "Story":
        """The story for a runtime that only remembers: the agent itself issues each draft."""
        steps: list[Step] = []
        for step in self.steps:
            if isinstance(step, Draft):
                steps += (Turn((call,), step.during if call.hold else ()) for call in step.calls)
            else:
                steps.append(step)
        return attrs.evolve(self, steps=tuple(steps))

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
            if isinstance(step, Meddle) and step.rival:
                needs.add("sharing")
            if isinstance(step, Revise) and self.form == "functions":
                needs.add("revisions")
        for call in self.acts():
            if call.tool in COMMAND_ONLY or call.cwd != "." or call.env or call.timeout:
                needs.add("commands")
            if call.tool == "inherits":
                needs.add("settings")
            if call.approval == "twice":
                needs.add("resumes")
            if call.asked is not None:
                needs.update(("amendments", "functions"))
            if call.tool in (*DIAGNOSED, "perish"):
                needs.add("diagnostics")
            if call.tool in UNDECLARED:
                needs.update(("undeclared", "functions"))
            if call.tool in OPAQUE:
                needs.update(("opaque", "functions"))
            if call.tool in ("spread", "verify") or not set(call.hold) <= set(EDGES):
                needs.add("functions")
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
        # What comes before the first call only sets the scene.
        begun = itertools.dropwhile(lambda step: isinstance(step, Meddle), steps)
        present = {
            "clock": any(call.effect == "timed" for call in self.acts()),
            "network": bool(tools & _OF_THE_NETWORK),
            "outside-files": any(path.startswith(OUTSIDE) for path in self.paths())
            or any("$outside" in script.text for script in self.called_scripts()),
            "writes": any(call.effect == "buffered" for call in self.acts(Draft)),
            "order": any(isinstance(step, Turn) and len(step.calls) > 1 for step in steps),
            "outsiders": any(isinstance(step, Outside | Meddle) for step in begun),
            "randomness": "nonce" in tools,
        }
        return {topic for topic in TOPICS if present[topic]}


def _tops(call: Act) -> set[str]:
    return {path.partition("/")[0] for path in call.paths}


_OF_THE_NETWORK = {"fetch", "query", "send", "notify", "bounce", "ship", "deploy", "blurt"}
TOPICS = ("clock", "network", "outside-files", "writes", "order", "outsiders", "randomness")

_CAPABILITY: dict[type, tuple[str, ...]] = {
    Draft: ("drafts",),
    Cancel: ("cancellation",),
    Kill: ("restart",),
    Fork: ("forks",),
    Configure: ("settings",),
    Fault: ("faults", "functions"),
    Meddle: ("commands",),
    Catch: ("commands",),
    Macro: ("macros",),
    Propose: ("review",),
    Review: ("review",),
}
