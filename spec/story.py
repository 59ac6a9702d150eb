"""A counterexample of Protocol.tla, told in a few plain steps."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from inorder._tlc import Result, Step, Value, Verdict

State = Mapping[str, Value]

_MISHAPS = {"ended": "is cut short", "complete": "loses its trace", "intact": "is garbled"}


def tell(result: Result) -> list[str]:
    trace = result.trace()
    lines = [line for a, b in pairwise(trace) for line in _step(b.action, a.state, b.state)]
    if result.verdict is Verdict.TEMPORAL:
        lines.append("Nothing further is bound to happen.")
    elif trace and trace[-1].state["driver"]["todo"] and not _is_visible(trace[-2:]):
        # Some properties judge a command as it is about to be obeyed.
        lines += _command(trace[-1].state, last=True)
    return lines


def _is_visible(ends: Sequence[Step]) -> bool:
    return any(ends[0].state[name] != ends[-1].state[name] for name in ("answers", "world"))


def _step(action: str, old: State, new: State) -> Iterator[str]:
    if action.startswith("Obey"):
        yield from _command(old)
    elif action in ("Propose", "Escalate", "EarlyRead", "Finish"):
        yield _candidate(action, old, new)
    elif action in ("Issue", "ApproveCall", "DenyCall", "CancelCall"):
        number, call = _changed(old["calls"], new["calls"])
        if action == "Issue":
            held = ", held for approval" if call["standing"] == "held" else ""
            expected = new["ghost"]["expected"][-1]
            expecting = f", expected to see {expected}" if expected else ""
            yield f"The {call['chooser']} issues call {number}: {call['tool']}{held}{expecting}."
        else:
            yield f"Call {number} is {call['standing']}."
    elif old["effects"] != new["effects"] or action == "Outsider":
        yield _write(action, old, new)
    else:
        yield from _driver(action, old, new)


def _changed(old: Sequence[Value], new: Sequence[Value]) -> tuple[int, Value]:
    """The number and the new value of the item that was changed or appended."""
    return next((i + 1, item) for i, item in enumerate(new) if i >= len(old) or old[i] != item)


def _candidate(action: str, old: State, new: State) -> str:
    number, box = _changed(old["driver"]["boxes"], new["driver"]["boxes"])
    known: State = next((c for c in new["core"]["candidates"] if c["id"] == number), {})
    if action == "Propose":
        parts = [f"Candidate {number} is drafted: {box['tool']}"]
        parts += [f"for call {box['call']}"] if box["call"] else []
        parts += [f"on top of candidate {max(known['basis'])}"] if known.get("basis") else []
        if known and (guess := known["guess"])["call"]:
            parts.append(f"guessing that call {guess['call']} sees {guess['observation']}")
        return ", ".join(parts) + "."
    before = old["driver"]["boxes"][number - 1]
    if action == "Escalate":
        (effect,) = box["shown"] - before["shown"]
        return f"Candidate {number} escalates to {effect}."
    if action == "EarlyRead":
        if box["reads"] == before["reads"]:
            return f"Candidate {number} reads {box['view'][-1]}, with no version to record."
        read = box["reads"][-1]
        where = f", from candidate {read['source']}" if read["source"] else ""
        where += " (absent)" if read["kind"] == "absence" and read["resource"] == "y" else ""
        return f"Candidate {number} reads {read['resource']} = {box['view'][-1]}{where}."
    record = known.get("record", {})
    mishaps = [text for field, text in _MISHAPS.items() if not record.get(field, True)]
    writes = ", ".join((*record.get("writes", ()), *record.get("stranded", ())))
    mishaps += ["meets a passing error"] if record.get("observation") == "flake" else []
    buffered = f", with {writes} written in its sandbox" if writes else ""
    return f"Candidate {number} {mishaps[0] if mishaps else 'finishes'}{buffered}."


def _write(action: str, old: State, new: State) -> str:
    landed = [effect["resource"] for effect in new["effects"][len(old["effects"]) :]]
    resources = landed or [r for r in new["world"] if new["world"][r] != old["world"][r]]
    if resources == ["clock"]:
        return f"The clock moves on to {new['world']['clock']}."
    who = {"Outsider": "An outsider", "Land": "The promotion", "RealWrite": "The real run"}
    values = " and ".join(f"{r} = {new['world'][r]}" for r in resources)
    return f"{who.get(action, 'The candidate, unstopped,')} sets {values}."


def _driver(action: str, old: State, new: State) -> Iterator[str]:
    match action:
        case "Begin":
            yield f"Call {old['core']['buffer'][0]['id']} reaches the head."
        case "Probe" | "Recheck":
            resource = old["driver"]["probe"]["reads"][0]["resource"]
            verb = "looks at" if action == "Probe" else "compares the value of"
            yield f"Validation {verb} {resource}, which is {old['world'][resource]}."
        case "ReportClash":
            yield f"The write to {old['driver']['landing']['writes'][0]} gives way."
        case "FailLanding" | "FailRealWrite":
            yield f"The store gives an error for {', '.join(sorted(new['trouble']['failed']))}."
        case "Stray":
            yield "The resumed run strays from the early one."
        case "RealRead":
            yield f"The real run reads {new['driver']['real']['view'][-1]}."
        case "Hang":
            yield "From here on, every candidate and probe hangs."
        case "Crash":
            yield "The process crashes."
        case "Restart":
            call = old["journal"]["call"]
            yield f"It restarts, and finds {f'call {call}' if call else 'nothing'} in the journal."
        case "Abandon":
            yield f"Call {len(new['answers'])} is given up as never started."


def _command(state: State, *, last: bool = False) -> Iterator[str]:
    """The next command, unless it is routine."""
    order = state["driver"]["todo"][0]
    match order["type"]:
        case "Squash":
            resource = f" on {order['resource']}" if order["resource"] else ""
            yield f"Candidate {order['candidate']} is squashed: {order['cause']}{resource}."
        case "Launch" if last:
            yield f"Candidate {order['candidate']} starts."
        case "Await":
            yield f"The head waits for candidate {order['candidate']}."
        case "Probe":
            yield f"Validation of candidate {order['candidate']} starts."
        case "Promote" if not order["candidate"]:
            yield f"Recovery sets out to write {', '.join(order['writes'])}."
        case "Run":
            yield f"Call {order['call']} runs for real."
        case "Resume":
            yield f"Call {order['call']} goes on for real, and its tool is given the error."
        case "Answer":
            parts = [f"Call {order['call']} is answered: {order['outcome']}"]
            parts += [f"having seen {order['observation']}"] if order["observation"] else []
            parts += [f"reusing candidate {order['candidate']}"] if order["candidate"] else []
            parts += [f"with the caveat {caveat}" for caveat in sorted(order["caveats"])]
            yield ", ".join(parts) + "."
