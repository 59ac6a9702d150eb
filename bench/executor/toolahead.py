"""ToolAhead's daemon and MCP server, from an environment of their own."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path
from typing import Any

from inorder_conformance._targets.environment import PINS, Environment

COMMAND = "make test"


class ToolAhead(contextlib.ExitStack):
    def __init__(self, workspace: Path, home: Path) -> None:
        super().__init__()
        python = Environment(PINS / "toolahead.txt").python(
            lambda line: print(line, file=sys.stderr)
        )
        self._program, self._workspace = python.with_name("toolahead"), workspace
        home.mkdir()
        quiet = {"PYTHONUNBUFFERED": "1", "PREFETCH_QUIET": "1"}
        self._env = {"PATH": os.environ["PATH"], "HOME": str(home), **quiet}
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._table = home / "table.json"

    def start(self) -> None:
        allow: list[str | Path] = [self._program, "allow", COMMAND, "--project", self._workspace]
        subprocess.run(allow, env=self._env, capture_output=True, check=True)
        # It insists on a model to stand in front of, and never calls it here.
        port = self.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        upstream = f"http://127.0.0.1:{port}"
        daemon = self._spawn("serve", "--port", "0", "--table", self._table, "--upstream", upstream)
        assert daemon.stdout is not None
        self._url = re.findall(r"http://[\d.]+:\d+", daemon.stdout.readline())[0]
        # By default a lookup that takes over a second, as in a large workspace, is a miss.
        self._server = self._spawn("mcp", "--url", self._url, "--no-events", "--lookup-wait", "60")
        self._ask("initialize", {})

    def hit(self) -> float:
        """Have the command run early, wait for that to end, and time the call."""
        session = {"session_id": uuid.uuid4().hex}
        used = {"tool_name": "Bash", "tool_input": {"command": COMMAND}}
        self._request("agent-event", {**session, "hook_event_name": "PostToolUse", **used})
        self._request("agent-event", {**session, "hook_event_name": "UserPromptSubmit"})
        time.sleep(0.2)
        while self._request("stats")["inflight"]:
            time.sleep(0.05)
        start = time.perf_counter()
        reply = self._ask("tools/call", {"name": "run", "arguments": {"command": COMMAND}})
        seconds = time.perf_counter() - start
        if reply["_meta"]["toolahead"]["cache"] != "hit":
            raise SystemExit(f"ToolAhead missed, so its hit cannot be measured: {reply}")
        return seconds

    def _spawn(self, *arguments: str | Path) -> "subprocess.Popen[str]":
        argv = [self._program, *arguments, "--workspace", self._workspace]
        pipe = subprocess.PIPE
        process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True, env=self._env)
        self.enter_context(process)
        self.callback(process.terminate)
        return process

    def _request(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        with self._opener.open(f"{self._url}/__prefetch/{path}", data, timeout=120) as reply:
            return json.load(reply)

    def _ask(self, method: str, parameters: object) -> Any:
        assert self._server.stdout is not None
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
        print(json.dumps(request), file=self._server.stdin, flush=True)
        return json.loads(self._server.stdout.readline())["result"]
