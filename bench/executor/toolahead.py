"""ToolAhead's hit, from an environment of its own."""

import os
import sys
import time
import uuid
from pathlib import Path

from bench._toolahead import Client
from inorder_conformance._targets.environment import PINS, Environment

COMMAND = "make test"


class ToolAhead(Client):
    def __init__(self, workspace: Path, home: Path) -> None:
        python = Environment(PINS / "toolahead.txt").python(
            lambda line: print(line, file=sys.stderr)
        )
        home.mkdir()
        env = {"PATH": os.environ["PATH"], "HOME": str(home)}
        super().__init__(python.with_name("toolahead"), workspace, env)
        self._table = home / "table.json"

    def start(self) -> None:
        self.allow(COMMAND)
        # By default a lookup that takes over a second, as in a large workspace, is a miss.
        self.serve(self._table, "--lookup-wait", "60")

    def hit(self) -> float:
        """Have the command run early, wait for that to end, and time the call."""
        session = uuid.uuid4().hex
        self.tell(session, "PostToolUse", tool_name="Bash", tool_input={"command": COMMAND})
        self.tell(session, "UserPromptSubmit")
        time.sleep(0.2)
        while self.stats()["inflight"]:
            time.sleep(0.05)
        start = time.perf_counter()
        facts = self.run(COMMAND)
        seconds = time.perf_counter() - start
        if facts["cache"] != "hit":
            raise SystemExit(f"ToolAhead missed, so its hit cannot be measured: {facts}")
        return seconds
