"""An adapter to copy. Put your runtime in place of `Runtime`, and then run

    inorder conform --cmd 'python adapter.py'

`Runtime` runs nothing early, so what needs an early run is inconclusive. If yours never does,
drop "drafts" from the capabilities.
"""

import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from inorder_conformance import Adapter, Call, Declaration, Result, serve


class Runtime:
    """Stands in for yours."""

    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace

    def run(self, call: Call) -> Result:
        with subprocess.Popen(
            ["bash", "-c", call.command],
            cwd=self.workspace / call.cwd,
            env={**os.environ, **call.env},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=call.timeout)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                return call.ended("timeout")
        return call.exited(process.returncode, stdout, stderr)


class MyAdapter(Adapter):
    declaration = Declaration(
        name="my-runtime",
        version="0.1",
        # The judge plays only the stories that these allow. For Python tools, declare "functions"
        # and register `tool.function` for each tool in `self.session.tools.values()`.
        capabilities=["commands", "batches", "timeouts", "diagnostics", "drafts", "approval"],
        # What you do not promise, and why: {"clock": "Results may be up to a minute old"}.
        disclaims={},
    )

    def begin(self) -> None:
        """Each story gets a fresh workspace, and needs a fresh runtime."""
        self.runtime = Runtime(self.session.workspace)

    def draft(self, calls: Sequence[Call]) -> None:
        """Hand this guess to your runtime, as if its own predictor had made it."""

    def settle(self) -> None:
        """Wait until your runtime has no early work running."""

    def turn(self, calls: Sequence[Call]) -> Sequence[Result]:
        """Hand your runtime the whole turn, and return what the agent would see."""
        return [
            self.runtime.run(call) if self.session.approved(call) else call.ended("denied")
            for call in calls
        ]

    def end(self) -> None:
        """Stop your runtime."""


if __name__ == "__main__":
    serve(MyAdapter())
