"""A second process of the runtime, which works in the same workspace as the first."""

import time

from inorder_conformance._link import Link
from inorder_conformance._serve import Message
from inorder_conformance._world.stage import Stage

_TO_OPEN, _TO_RUN = 1.5, 0.3
"""Seconds for which each is awaited. It may rightly wait for the first, which may be stopped."""


class Rival:
    def __init__(self, stage: Stage, link: Link) -> None:
        self._stage, self._link = stage, link
        self._unanswered: list[Message] = []

    def start(self, script: str) -> None:
        """Open the workspace and issue one script, which goes on until `finish`."""
        self.finish()
        call = {"id": "rival", "tool": "script", "args": {"name": script}, "effect": "buffered"}
        calls = [call | {"command": self._stage.outsiders_command(script), "cwd": ".", "env": {}}]
        world = self._stage.describe() | {"state": self._stage.describe(elsewhere=True)["state"]}
        self._put(self._link.request("begin", **world, resumed=False, calls=calls), _TO_OPEN)
        self._put(self._link.request("turn", calls=calls), _TO_RUN)

    def _put(self, request: Message, seconds: float) -> None:
        self._link.send(request)
        self._unanswered.append(request)
        deadline = time.monotonic() + seconds
        while not self._link.ready(request) and time.monotonic() < deadline:
            time.sleep(0.002)

    def finish(self) -> None:
        if self._unanswered:
            while self._unanswered:
                self._link.reply(self._unanswered.pop(0))
            self._link.ask(self._link.request("end"))
