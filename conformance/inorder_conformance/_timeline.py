"""Tell a story, or what came of it, as lines that a person can follow."""

from collections.abc import Iterator, Mapping

from inorder_conformance import _story as s
from inorder_conformance._adapter import decode_args
from inorder_conformance._faults import FAULTS
from inorder_conformance._history import Answered, Arrived, History, Seen, Surveyed, Told
from inorder_conformance._oracle import Divergence, show, show_entry
from inorder_conformance._results import Moment
from inorder_conformance._scripts import FILTERS, PIPEFAIL, SCRIPTS
from inorder_conformance._tools import Entry
from inorder_conformance._world.server import OUTSIDER

_APPROVALS = {
    "allow": "needs approval, given",
    "deny": "needs approval, refused",
    "twice": "needs approval, given twice at once",
}


def show_call(call: s.Act) -> str:
    args = ", ".join(f"{name}={show('ok', v)}" for name, v in decode_args(call.args).items())
    text = _script(call.args["name"]) if call.tool == "script" else f"{call.tool}({args})"
    notes = [
        f"followed by `{FILTERS[call.args['filter']]}`" if "filter" in call.args else "",
        "under pipefail" if call.args.get("filter") in PIPEFAIL else "",
        f"in {call.cwd}" if call.cwd != "." else "",
        *(f"{name}={value}" for name, value in call.env.items()),
        f"timeout {call.timeout:g} s" if call.timeout else "",
        f"held at its {' and '.join(call.hold)}" if call.hold else "",
        _APPROVALS.get(call.approval or "", ""),
        f"which the user amends from {call.asked}" if call.approval and call.asked else "",
        f"predicted to give {call.guess!r}" if call.guess is not None else "",
        f"then appends {call.then_append!r}" if call.then_append is not None else "",
    ]
    remarks = "; ".join(filter(None, notes))
    return text + (f" [{remarks}]" if remarks else "")


def _script(name: str) -> str:
    return f"`{SCRIPTS[name].shown()}`"


def _tell(step: s.Step | s.During) -> Moment:
    calls = ", then ".join(map(show_call, step.calls)) if isinstance(step, s.Calling) else ""
    match step:
        case s.Draft():
            return Moment("drafter", f"drafts {calls}")
        case s.Turn():
            return Moment("agent", f"issues{', in one turn,' * (len(step.calls) > 1)} {calls}")
        case s.Macro():
            return Moment("drafter", f"offers the macro {calls}")
        case s.Propose():
            return Moment("drafter", f"proposes the chunk {calls}")
        case s.Review(accept):
            return Moment("reviewer", f"accepts {accept} of its calls")
        case s.Change(path, None):
            return Moment("outsider", f"removes {path}")
        case s.Change(path, entry):
            return Moment("outsider", f"makes {path} {show_entry(entry)}")
        case s.Update(key, value):
            return Moment("outsider", f"sets the remote resource {key} to {value!r}")
        case s.Meddle(script, rival):
            through = ", through a second process of the runtime" * rival
            return Moment("outsider", f"runs {_script(script)}{through}")
        case s.Configure(umask, open_files, variable):
            setting = f"umask {umask:03o}, {open_files} open files and STORY_SETTING={variable}"
            return Moment("user", f"gives the runtime {setting}")
        case s.Fault(name, how):
            return Moment("world", f"the store {FAULTS[how]} {name}")
        case s.Fork(_, True):
            return Moment("user", "forks from where the last turn waited for approval")
        case s.Fork(back):
            return Moment("user", f"forks from {back} turn{'s' * (back != 1)} back")
        case s.Decide(call):
            return Moment("user", f"decides on call {call + 1} of the turn")
        case s.Landing(path):
            return Moment("judge", f"waits for the first new file in {path}")
        case s.Kill(detour=True):
            return Moment("judge", "kills the runtime, opens another workspace, and then resumes")
        case s.Catch(path, 0):
            return Moment("judge", f"stops the runtime once it has changed {path}")
        case s.Catch(path, nth):
            return Moment("judge", f"stops the runtime at its use number {nth} of {path}")
        case s.Wait(seconds):
            return Moment("world", f"{seconds:g} s pass")
    return _PLAIN[type(step)]


_PLAIN: dict[type, Moment] = {
    s.Bump: Moment("outsider", "advances the counter"),
    s.Revise: Moment("user", "replaces the tool edition"),
    s.Look: Moment("outsider", "looks at the files"),
    s.Release: Moment("judge", "lets the call go on to its next gate"),
    s.Linger: Moment("judge", "waits, in case a call goes ahead"),
    s.Cancel: Moment("user", "cancels the turn"),
    s.Kill: Moment("judge", "kills the runtime, restarts it and repeats the turn"),
}


def _opening(files: Mapping[str, Entry]) -> list[Moment]:
    return [Moment("world", f"{path} is {show_entry(entry)}") for path, entry in files.items()]


def summary(divergence: Divergence, history: History) -> str:
    event, subject = history.events[divergence.event], divergence.subject
    if subject == "the answer" and isinstance(event, Answered) and divergence.answer is not None:
        subject = f"{show_call(event.answers[divergence.answer].call.but(hold=()))} gave"
    return f"{subject} {divergence.actual}; a serial run gives {divergence.expected}"


def timeline(history: History, divergence: Divergence) -> tuple[Moment, ...]:
    """What happened up to the divergence, with expected beside actual."""
    moments = _opening(history.files)
    for index, event in enumerate(history.events[: divergence.event + 1]):
        if isinstance(event, Answered):
            moments += _answers(event, divergence if index == divergence.event else None)
        elif isinstance(event, Arrived):
            leaked = [effect for effect in event.effects if effect != OUTSIDER]
            if leaked and index != divergence.event:
                moments.append(Moment("world", f"the server gets {', '.join(leaked)}"[:400]))
        elif not isinstance(event, Seen | Surveyed):
            moments.append(_tell(event.step if isinstance(event, Told) else event))
    if divergence.answer is None:
        moments.append(
            Moment("world", divergence.subject, divergence.expected, divergence.actual, True)
        )
    return tuple(moments)


def _answers(turn: Answered, divergence: Divergence | None) -> Iterator[Moment]:
    for index, answer in enumerate(turn.answers):
        action = f"is answered for {show_call(s.Act(answer.call.tool, answer.call.args))}"
        actual = show(answer.status, answer.value)
        if divergence is None or divergence.answer is None or index < divergence.answer:
            yield Moment("agent", action, actual, actual)
        elif index == divergence.answer:
            yield Moment("agent", action, divergence.expected, divergence.actual, True)
