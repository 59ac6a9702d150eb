"""Whether a real run, started now, would end before the candidate that the agent waits for.

On a busy machine each traced system call queues for a core twice, so a candidate can fall behind
a real run however good its priority. Giving it up can only cost a reuse.
"""

import attrs

from inorder._executor.work import Ending
from inorder._sandbox.progress import Progress

_LEAST_OBSERVATION = 0.3
_CONTENDED = 0.25
_MARGIN_SECONDS = 0.5


def is_losing(
    then: Progress, now: Progress, work: float | None, crowding: float, *, outranked: bool
) -> bool:
    """`then` is from when the call came, and `work` is the CPU time of the command's last run."""
    active = now.active - then.active
    if active < _LEAST_OBSERVATION or now.queued - then.queued < _CONTENDED * active:
        return False
    # With nothing else to go by, a run is half done.
    left = now.work if work is None else max(0.0, work - now.work)
    rate = max(now.work - then.work, 0.01) / active
    real = (now.work + left) * crowding + (now.elapsed - now.active)
    doubt = 0.0 if outranked else _MARGIN_SECONDS + real * (0.25 if work is not None else 1.0)
    return left / rate > real + doubt


def against_real_run(ending: Ending, progress: Progress, crowding: float) -> Ending:
    """Count as overhead the time that it queued for a core, beyond what a real run now would."""
    spared = max(0.0, progress.queued - progress.work * (crowding - 1))
    return attrs.evolve(ending, overhead=min(ending.seconds, ending.overhead + spared))
