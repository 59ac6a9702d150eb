"""How much of the machine other programs want."""

import os
from collections import deque
from pathlib import Path

UNKNOWN = 0.8
_SAMPLES = 8


class Load:
    def __init__(self) -> None:
        self._others: deque[int] = deque(maxlen=_SAMPLES)

    def sample(self, own: int) -> float:
        """From 0 to 1, given the runs of our own. It is the least of late, as a run may fork."""
        try:
            runnable = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
        except (OSError, ValueError, IndexError):
            return UNKNOWN
        self._others.append(max(0, runnable - own - 1))  # This thread is among them.
        return min(1.0, min(self._others) / (os.cpu_count() or 1))
