"""The agents that ``inorder conform`` knows by name."""

import os
import sys
from pathlib import Path

import attrs

from inorder_conformance._agents import profile
from inorder_conformance._agents.catalogue import ANOMALIES
from inorder_conformance._agents.profile import BUNDLED, Profile
from inorder_conformance._target import ConformError

CONTROL, SEEDED, LOOP = "agent-control", "agent-seeded:", "inorder-loop"
WATCHED = {f"{name}-inorder": name for name in ("pi", "opencode", "codex")}
# The watcher has a session of its own, as it has when a user starts it in another terminal.
_UNDER_WATCH = """inorder=("$1" -m inorder) && "${inorder[@]}" hook "$2" --write >&2 &&
setsid --fork "${inorder[@]}" watch >/dev/null && "${inorder[@]}" watch --wait && exec "${@:3}"
"""


def _ours(name: str, summary: str, *flags: str) -> Profile:
    run = (sys.executable, "-I", "-S", os.fspath(Path(__file__).with_name("control.py")), *flags)
    return Profile(name, run, summary, (*run, "--resume"))


def is_bundled(name: str) -> bool:
    seeded = name.startswith(SEEDED) and name.removeprefix(SEEDED) in ANOMALIES
    return seeded or name in (*BUNDLED, *WATCHED, CONTROL, LOOP)


def summaries() -> dict[str, str]:
    known = (found for name in (*BUNDLED, *WATCHED, CONTROL, LOOP) if (found := lookup(name)))
    seeded = {f"{SEEDED}ANOMALY": "The control agent with that one fault seeded into it"}
    return {each.name: each.summary for each in known} | seeded


def lookup(name: str) -> Profile | None:
    """None if the name is not an agent's, nor a profile's path."""
    if name == CONTROL:
        return _ours(name, "A control: a small agent that runs its calls one by one")
    if name == LOOP:
        run = (sys.executable, "-m", "inorder_conformance._adapters.loop")
        return Profile(name, run, "inorder's own agent loop. It needs the `openai` extra")
    if name in WATCHED:
        return _watched(name, profile.load(BUNDLED[WATCHED[name]]))
    if name.startswith(SEEDED):
        anomaly = known_anomaly(name.removeprefix(SEEDED))
        return _ours(name, f"The control agent, seeded with {anomaly}", "--fault", anomaly)
    found = profile.lookup(name)
    for anomaly in found.disclaims if found else ():
        known_anomaly(anomaly, f"{name} disclaims what it cannot be accused of: ")
    return found


def _watched(name: str, agent: Profile) -> Profile:
    start = ("bash", "-c", _UNDER_WATCH, "-", sys.executable, agent.name)
    summary = f"{agent.summary}, set up by `inorder hook` and with a watcher"
    run, resume = (*start, *agent.run), (*start, *agent.resume)
    return attrs.evolve(agent, name=name, summary=summary, run=run, resume=resume)


def known_anomaly(name: str, context: str = "") -> str:
    if name not in ANOMALIES:
        raise ConformError(
            f"{context}no anomaly of an agent is named {name!r:.80}."
            f" They are: {', '.join(ANOMALIES)}"
        )
    return name
