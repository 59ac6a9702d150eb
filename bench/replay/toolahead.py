"""ToolAhead, through its daemon and its MCP server, set up to do as well as it can.

Every command that it accepts is allowed beforehand. It is told of each edit as if its own editing
tool had made it, and of nothing else, because reads and searches dilute its Markov table.
"""

import json
import os
import re
import socket
import subprocess
import time
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from bench.replay.jail import WORKSPACE
from bench.replay.systems import Serial
from bench.replay.tasks import Answer, Move, Replay

REQUIREMENT = "toolahead==0.7.0"
_DEBOUNCE_SECONDS = 0.1
_POLL_SECONDS = 0.05


class ToolAhead(Serial):
    def __init__(self, venv: Path, moves: Sequence[Move]) -> None:
        program = str(venv / "bin/toolahead")
        for command in {move.command for move in moves if not move.edits}:
            subprocess.run([program, "allow", command, "--project", WORKSPACE], capture_output=True)
        self._allowed = json.loads(Path(WORKSPACE, ".prefetch-replay.json").read_text())["commands"]
        self._upstream = socket.create_server(("127.0.0.1", 0))  # Required, but never called.
        upstream = f"http://127.0.0.1:{self._upstream.getsockname()[1]}"
        serve = ["serve", "--port", "0", "--table", "/tmp/table.json", "--upstream", upstream]
        self._daemon = _start([program, *serve])
        assert self._daemon.stdout is not None
        self._url = re.findall(r"http://[\d.]+:\d+", self._daemon.stdout.readline())[0]
        self._server = _start([program, "mcp", "--url", self._url, "--no-events"])
        self._ask("initialize", {})
        self._answered = self._last_edit = -1

    def settle(self, seconds: float) -> None:
        deadline, pause = time.monotonic() + seconds, _DEBOUNCE_SECONDS
        while True:
            time.sleep(max(0.0, min(pause, deadline - time.monotonic())))
            pause = _POLL_SECONDS
            if deadline - time.monotonic() < pause:
                time.sleep(max(0.0, deadline - time.monotonic()))
                return
            if not self._request("stats")["inflight"]:
                return

    def run(self, move: Move) -> Answer:
        self._answered += 1
        if move.command not in self._allowed:
            answer = super().run(move)
            if move.edits:
                self._last_edit = self._answered
                self._tell("Write", {"file_path": move.command.split()[-1], "content": ""})
            return answer
        reply = self._ask("tools/call", {"name": "run", "arguments": {"command": move.command}})
        self._tell("Bash", {"command": move.command})
        facts = reply["_meta"]["toolahead"]
        hit, blocked = facts["cache"] == "hit", facts.get("waited_s", 0.0)
        return Answer(0.0, facts["exit_code"], hit, "", self._last_edit, blocked)

    def finish(self, replay: Replay) -> Replay:
        runs = self._request("stats")["per_tool"].get("bash", {})
        for process in (self._server, self._daemon):
            process.kill()
            process.communicate()
        self._upstream.close()
        for path in Path(WORKSPACE).glob(".prefetch*"):
            path.unlink()
        launched, wasted = runs.get("scheduled", 0), runs.get("wasted_s", 0.0)
        return attrs.evolve(replay, launched=launched, wasted_cpu=wasted)

    def _tell(self, tool: str, arguments: dict[str, str]) -> None:
        event = {"hook_event_name": "PostToolUse", "session_id": "bench"}
        self._request("agent-event", event | {"tool_name": tool, "tool_input": arguments})

    def _request(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        with urllib.request.urlopen(f"{self._url}/__prefetch/{path}", data, timeout=60) as reply:
            return json.load(reply)

    def _ask(self, method: str, parameters: object) -> Any:
        assert self._server.stdout is not None
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
        print(json.dumps(request), file=self._server.stdin, flush=True)
        return json.loads(self._server.stdout.readline())["result"]


def _start(argv: list[str]) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [*argv, "--workspace", WORKSPACE],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": "1", "PREFETCH_QUIET": "1"},
    )
