"""Real coding agents against a scripted model, with `inorder hook` and a watcher, and without.

Each round the model has the agent edit a file, thinks, and asks for the tests behind another
filter. The two sides alternate. Start-up is not counted. It exits 1 if a result is wrong.

Usage: python -m bench.agents [pi opencode codex claude-code] [--pairs N]
"""

import argparse
import re
import shlex
import statistics
import sys
import time
from pathlib import Path

import attrs

from inorder_conformance._agents import profile
from inorder_conformance._agents.model import Reply, Request
from inorder_conformance._agents.room import Room

FILTERS = ("tail -30", "tail -5", "grep passed", "head -40")
_INORDER = shlex.quote(str(Path(sys.executable).with_name("inorder")))
_PROFILES = {"claude-code": str(Path(__file__).with_name("claude-code.toml"))}
_PATIENCE = 300.0
_CHECK = "python3 -B suite.py"
_SUITE = """import time, lib
while time.process_time() < {seconds}: sum(range(10_000))
print("passed with", lib.VALUE)
"""


@attrs.frozen
class Play:
    seconds: float
    waited: float
    """From the request for the tests to their result."""
    hits: int
    results: list[str]


def play(
    agent: profile.Profile, *, hooked: bool, thinking: float, tests: float, sandboxed: bool = False
) -> Play:
    with Room() as room:
        (room.work / "lib.py").write_text("VALUE = 0\n")
        (room.work / "suite.py").write_text(_SUITE.format(seconds=tests))
        (room.work / "inorder.toml").write_text(f'checks = ["{_CHECK}"]\n')
        env, shown = agent.configure(room), room.root / "shown"
        shown.touch()
        if agent.name == "codex" and not sandboxed:  # Inside its sandbox nothing is reused.
            config = room.home / ".codex/config.toml"
            config.write_text(config.read_text().replace("workspace-write", "danger-full-access"))
        set_up = (
            f"{_INORDER} trust --yes && {_INORDER} hook {agent.name} --write &&"
            f" {{ {_INORDER} watch > {shlex.quote(str(shown))} & {_INORDER} watch --wait; }} && "
        )
        room.start(["bash", "-c", set_up * hooked + 'exec "$@"', "-", *agent.command(room)], env)

        def turn(request: Request | None, role: str, name: str, **slots: str) -> Request:
            if request is not None:
                request.reply(Reply(calls=[agent.tools[role].call(name, **slots)]))
            if request is None or (request := room.request(_PATIENCE)) is None:
                raise SystemExit(f"{agent.name} stopped: {room.output()}")
            return request

        request = turn(room.request(_PATIENCE), "shell", "look", command="ls")
        file = dict.fromkeys(("path", "absolute"), str(room.work / "lib.py"))
        if "read" in agent.tools:
            request = turn(request, "read", "read", **file)
        began, waited, results = time.monotonic(), 0.0, []
        for n, ending in enumerate(FILTERS):
            change = {"old": f"VALUE = {n}", "new": f"VALUE = {n + 1}"}
            request = turn(request, "edit", f"edit{n}", **file, **change)
            time.sleep(thinking)
            asked = time.monotonic()
            request = turn(request, "shell", f"test{n}", command=f"{_CHECK} 2>&1 | {ending}")
            waited += time.monotonic() - asked
            results += re.findall(r"passed with \d+", request.history.exchanges[-1].result or "")
        seconds = time.monotonic() - began
        request.reply(Reply("Done"))
        return Play(seconds, waited, shown.read_text().count("\nreused "), results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="*", help="of pi, opencode, codex and claude-code")
    parser.add_argument("--pairs", type=int, default=2)
    parser.add_argument("--thinking", type=float, default=3.0, help="seconds before each test run")
    parser.add_argument("--tests", type=float, default=1.5, help="CPU seconds of a test run")
    options = parser.parse_args()
    if not options.agents:
        print("bench.agents installs the agents that it is given: python -m bench.agents pi codex")
    for name in options.agents:
        if (found := profile.lookup(_PROFILES.get(name, name))) is None:
            raise SystemExit(f"there is no agent {name!r}")
        agent, pairs = found.installed(), []
        for n in range(options.pairs):
            sides = {
                hooked: play(agent, hooked=hooked, thinking=options.thinking, tests=options.tests)
                for hooked in (n % 2 == 0, n % 2 == 1)
            }
            expected = [f"passed with {n + 1}" for n in range(len(FILTERS))]
            if any(side.results != expected for side in sides.values()):
                raise SystemExit(f"{name} saw a wrong result: {sides}")
            pairs.append((sides[False], sides[True]))
        ratios = [plain.seconds / ours.seconds for plain, ours in pairs]
        plain, ours = (statistics.mean(pair[side].waited for pair in pairs) for side in (0, 1))
        print(
            f"{name:<13}{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f}),"
            f" waiting {plain:.1f} s without and {ours:.1f} s with,"
            f" {sum(ours.hits for _, ours in pairs)} hits of {len(FILTERS) * len(pairs)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
