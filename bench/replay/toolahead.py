"""ToolAhead, through its daemon and its MCP server, set up to do as well as it can.

Every command that it accepts is allowed beforehand. It is told of each edit as if its own editing
tool had made it, and of nothing else, because reads and searches dilute its Markov table.
"""

import json
import os
import time
from collections.abc import Sequence
from pathlib import Path

import attrs

from bench._toolahead import Client
from bench.replay.jail import WORKSPACE
from bench.replay.systems import Serial
from bench.replay.tasks import Answer, Move, Replay

REQUIREMENT = "toolahead==0.7.0"
_DEBOUNCE_SECONDS = 0.1
_POLL_SECONDS = 0.05


class ToolAhead(Serial):
    def __init__(self, venv: Path, moves: Sequence[Move]) -> None:
        self._client = Client(venv / "bin/toolahead", WORKSPACE, os.environ)
        for command in {move.command for move in moves if not move.edits}:
            self._client.allow(command)
        accepted = Path(WORKSPACE, ".prefetch-replay.json")  # Made with the first that it accepts.
        self._allowed = json.loads(accepted.read_text())["commands"] if accepted.exists() else []
        self._client.serve("/tmp/table.json")
        self._answered = self._last_edit = -1

    def settle(self, seconds: float) -> None:
        deadline, pause = time.monotonic() + seconds, _DEBOUNCE_SECONDS
        while True:
            time.sleep(max(0.0, min(pause, deadline - time.monotonic())))
            pause = _POLL_SECONDS
            if deadline - time.monotonic() < pause:
                time.sleep(max(0.0, deadline - time.monotonic()))
                return
            if not self._client.stats()["inflight"]:
                return

    def run(self, move: Move) -> Answer:
        self._answered += 1
        if move.command not in self._allowed:
            answer = super().run(move)
            if move.edits:
                self._last_edit = self._answered
                self._tell("Write", {"file_path": move.command.split()[-1], "content": ""})
            return answer
        facts = self._client.run(move.command)
        self._tell("Bash", {"command": move.command})
        hit, blocked = facts["cache"] == "hit", facts.get("waited_s", 0.0)
        return Answer(0.0, facts["exit_code"], hit, "", self._last_edit, blocked)

    def finish(self, replay: Replay) -> Replay:
        runs = self._client.stats()["per_tool"].get("bash", {})
        self._client.close()
        for path in Path(WORKSPACE).glob(".prefetch*"):
            path.unlink()
        launched, wasted = runs.get("scheduled", 0), runs.get("wasted_s", 0.0)
        return attrs.evolve(replay, launched=launched, wasted_cpu=wasted)

    def _tell(self, tool: str, arguments: dict[str, str]) -> None:
        self._client.tell("bench", "PostToolUse", tool_name=tool, tool_input=arguments)
