"""The serial run, and inorder with the default or a perfect drafter."""

import asyncio
import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from typing import Any

import attrs

from bench.replay.jail import WORKSPACE
from bench.replay.tasks import LEASE_SECONDS, Answer, Move, Replay
from inorder import Call, Draft, Drafter, Shell, Step
from inorder._calls.pipeline import split
from inorder._drafting.commands import parse

TIMEOUT = 120.0


class Serial:
    def settle(self, seconds: float) -> None:
        """Return when there is nothing left to do in the background, or after so long."""

    def skip(self, seconds: float) -> None:
        """Act as if this much idle time had passed."""

    def run(self, move: Move) -> Answer:
        """The answer. The caller times it."""
        with subprocess.Popen(
            ["bash", "-c", move.command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process:
            # Not communicate(timeout=): it polls, which would slow the baseline down.
            signal.signal(signal.SIGALRM, lambda *_: os.killpg(process.pid, signal.SIGKILL))
            signal.setitimer(signal.ITIMER_REAL, TIMEOUT)
            process.communicate()
            in_time, _ = signal.setitimer(signal.ITIMER_REAL, 0)
        return Answer(0.0, process.returncode if in_time else None)

    def finish(self, replay: Replay) -> Replay:
        """Shut down, and add what only the system knows."""
        return replay


class Inorder(Serial):
    def __init__(self, drafter: Drafter, checks: Sequence[str] = ()) -> None:
        self._skipped = 0.0
        self._notes: list[dict[str, Any]] = []
        self._shell = Shell(WORKSPACE, drafter=drafter, checks=checks, clock_lease=LEASE_SECONDS)
        self._executor = self._shell._executor
        assert self._executor._engine._space is not None
        if why := self._executor._engine._space.unavailable():
            raise SystemExit(f"there is no sandbox here: {why}")
        # Leases and the scheduler's allowance age by the time that is skipped.
        self._executor._engine._clock = lambda: time.time() + self._skipped
        self._shell._bridge.call(self._executor._engine.observe, self._notes.append)

    def settle(self, seconds: float) -> None:
        async def within() -> None:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._executor.settle(), seconds)

        self._shell._bridge.call(within)

    def skip(self, seconds: float) -> None:
        self._skipped += seconds

    def run(self, move: Move) -> Answer:
        result = self._shell.run(move.command, timeout=TIMEOUT)
        return Answer(0.0, None if result.timed_out else result.exit_code, result.reused)

    def finish(self, replay: Replay) -> Replay:
        self._shell.close()
        calls = [note for note in self._notes if note["kind"] == "call"]
        candidates = {n["candidate"]: n for n in self._notes if n["kind"] == "candidate"}
        wasted = [note for note in candidates.values() if note["fate"] != "reused"]
        answers = []
        previous: dict[str, float] = {}
        for note in (*calls, *wasted):  # A candidate serves any filter.
            note["label"] = parts.unfiltered if (parts := split(note["label"])) else note["label"]
        for answer, call in zip(replay.answers, calls, strict=True):
            if answer.reused:
                used = candidates[call["candidate"]]
                after = sum(other["answered"] <= used["started"] for other in calls) - 1
                blocked = min(answer.wait, max(0.0, used["ended"] - call["issued"]))
                answer = attrs.evolve(answer, launched_after=after, blocked=blocked)
            else:
                since = previous.get(call["label"], 0.0)
                lost = (n for n in wasted if n["label"] == call["label"])
                reasons = [
                    n["reason"] for n in lost if since <= (n["started"] or 0) < call["answered"]
                ]
                answer = attrs.evolve(answer, reason=reasons[-1] if reasons else "")
            previous[call["label"]] = call["answered"]
            answers.append(answer)
        return attrs.evolve(
            replay,
            answers=answers,
            launched=len(candidates),
            wasted_cpu=sum(note["cpu"] for note in wasted),
            squashes=[note["reason"] for note in wasted],
        )


class PerfectDrafter:
    """Knows every command to come, and how long it takes, up to the next edit that matters."""

    def __init__(self, moves: Sequence[Move]) -> None:
        self._ahead = list(moves)

    def observe(self, step: Step) -> None:
        del self._ahead[0]

    def draft(self) -> list[Draft]:
        chain: tuple[Call, ...] = ()
        drafts = []
        for distance, move in enumerate(self._ahead, 1):
            if move.edits and not move.unrelated:
                break
            if not move.edits and (parse(move.command).runs or move.seconds > 0.25):
                chain += (Call("bash", {"command": move.command}),)
                drafts.append(Draft(chain, 1.0, move.seconds, distance=distance))
        return drafts
