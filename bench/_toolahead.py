"""A client of ToolAhead's daemon and of its MCP server."""

import contextlib
import json
import re
import socket
import subprocess
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any


class Client(contextlib.ExitStack):
    """Closing it ends both processes."""

    def __init__(self, program: Path, workspace: str | Path, env: Mapping[str, str]) -> None:
        super().__init__()
        self._program, self._workspace = program, workspace
        self._env = {**env, "PYTHONUNBUFFERED": "1", "PREFETCH_QUIET": "1"}
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def allow(self, command: str) -> None:
        """It refuses a command that does not look like a test, which then never hits."""
        argv: list[str | Path] = [self._program, "allow", command, "--project", self._workspace]
        subprocess.run(argv, env=self._env, capture_output=True, check=False)

    def serve(self, table: str | Path, *mcp_options: str) -> None:
        # It insists on a model to stand in front of, and never calls it here.
        port = self.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        upstream = f"http://127.0.0.1:{port}"
        daemon = self._spawn("serve", "--port", "0", "--table", table, "--upstream", upstream)
        assert daemon.stdout is not None
        self._url = re.findall(r"http://[\d.]+:\d+", daemon.stdout.readline())[0]
        self._server = self._spawn("mcp", "--url", self._url, "--no-events", *mcp_options)
        self._ask("initialize", {})

    def tell(self, session: str, event: str, **fields: object) -> None:
        self._request("agent-event", {"session_id": session, "hook_event_name": event, **fields})

    def stats(self) -> Any:
        return self._request("stats")

    def run(self, command: str) -> Any:
        """Run a command through it, and return its account of the run."""
        reply = self._ask("tools/call", {"name": "run", "arguments": {"command": command}})
        return reply["_meta"]["toolahead"]

    def _spawn(self, *arguments: str | Path) -> "subprocess.Popen[str]":
        argv = [self._program, *arguments, "--workspace", self._workspace]
        pipe = subprocess.PIPE
        process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True, env=self._env)
        self.enter_context(process)
        self.callback(process.kill)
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
