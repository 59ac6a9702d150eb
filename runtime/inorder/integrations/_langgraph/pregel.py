"""What a node needs from LangGraph's engine, which has no public way to give it.

A node cannot see the other tasks of its step or how they end, cannot stop its own timeout, and
cannot have its step's writes applied one after another. Other nodes run as they did.
"""

import asyncio
import contextlib
import contextvars
import functools
import threading
import weakref
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from inorder.integrations._private import Framework
from inorder.integrations._stragglers import Attempt

LANGGRAPH = Framework("langgraph", {"langgraph": "1.3.6", "langgraph-prebuilt": "1.2.0"})

Writes = Sequence[tuple[str, Any]]


def constant(name: str) -> str:
    return str(LANGGRAPH.part(f"langgraph._internal._constants:{name}"))


ROOT, RESUME, _PUSH = map(constant, ("ROOT", "RESUME", "PUSH"))
_ERROR, _INTERRUPT, _NO_WRITES = map(constant, ("ERROR", "INTERRUPT", "NO_WRITES"))
_CALL, _RESUME_MAP = map(constant, ("CONFIG_KEY_CALL", "CONFIG_KEY_RESUME_MAP"))
_CONTROL = LANGGRAPH.part("langgraph.pregel._task_status:CONTROL_WRITES")
_AsyncLoop = LANGGRAPH.part("langgraph.pregel._loop:AsyncPregelLoop")
_TaskWrites = LANGGRAPH.part("langgraph.pregel._algo:PregelTaskWrites", has="path triggers")
LANGGRAPH.part("langgraph.types:PregelExecutableTask", has="name input writes id path __weakref__")
LANGGRAPH.part("langgraph.pregel._runner:_call", takes="task schedule_task")
LANGGRAPH.part("langgraph.pregel._runner:_acall", takes="task schedule_task")
LANGGRAPH.part("langgraph.pregel._runner:PregelRunner", has="node_error_handler_map")
LANGGRAPH.part("langgraph.pregel._read:PregelNode", has="bound")
LANGGRAPH.part(
    "langgraph.pregel._loop:PregelLoop",
    has="tasks nodes channels input config is_nested durability checkpointer checkpoint"
    " checkpoint_config checkpoint_metadata checkpoint_pending_writes prev_checkpoint_config",
)


class Progress:
    """How far some calls have got: those of a task, or of one use of the node within a task."""

    def __init__(self) -> None:
        self.arrived: Future[None] = Future()
        self.ended: Future[Writes | None] = Future()
        """With their writes, or with None if the run stops at them."""
        self.returned: list[Writes | None] = []
        """The same for each use of the node, as soon as it is over."""
        self.place: int | None = None
        """Where the task's writes belong among those of its turn."""
        self.parts: dict[Hashable, Progress] = {}
        self.unfinished: Any = None
        """The journal of a use of the node that raised, since the task may try it again."""

    def arrive(self) -> None:
        with contextlib.suppress(InvalidStateError):
            self.arrived.set_result(None)

    def end(self, writes: Writes | None) -> None:
        self.arrive()
        with contextlib.suppress(InvalidStateError):
            self.ended.set_result(writes)


_lock = threading.RLock()
_progress: dict[int, Progress] = {}


def _progress_of(task: Any) -> Progress:
    with _lock:
        if id(task) not in _progress:
            _progress[id(task)] = Progress()
            weakref.finalize(task, _progress.pop, id(task))
        return _progress[id(task)]


@LANGGRAPH.replace("langgraph.pregel._runner:PregelRunner.commit", takes="task exception")
def _commit(original: Any, runner: Any, task: Any, exception: BaseException | None) -> None:
    """Every task's end is noted, since it may end before a later one has begun to watch it."""
    progress, writes = _progress_of(task), None
    if exception is None:
        writes = list(task.writes)
        if _caller(task) is not None:  # A `@task` writes nothing itself. Its caller does, later.
            writes = [write for use in progress.returned for write in use or ()]
        elif progress.place is not None:
            task.writes.append((_NO_WRITES, {"inorder": 1, "place": progress.place}))
    elif isinstance(exception, Exception) and not isinstance(exception, GraphBubbleUp):
        writes = [] if task.name in runner.node_error_handler_map else None
    try:
        original(runner, task, exception)
    finally:
        progress.end(writes)


def _apply_writes(original: Any, checkpoint: Any, channels: Any, tasks: Any, *rest: Any) -> Any:
    """Apply a turn's writes in the model's order, each as if it had a step to itself."""
    tasks = list(tasks)
    turn = [task for task in tasks if _place(task) is not None]
    if len(turn) < 2:
        return original(checkpoint, channels, tasks, *rest)
    paths = sorted((task.path for task in turn), key=lambda path: path[:2])
    turn.sort(key=lambda task: _place(task) or 0)
    last = {key: (id(task), n) for task in turn for n, (key, _) in enumerate(task.writes)}
    others = [task for task in tasks if _place(task) is None]
    for path, task in zip(paths, turn, strict=True):
        kept = []
        for n, (key, value) in enumerate(task.writes):
            if key in channels and is_state(key) and last[key] != (id(task), n):
                channels[key].update([value])
            else:
                kept.append((key, value))
        others.append(_TaskWrites(path, task.name, kept, task.triggers))
    return original(checkpoint, channels, others, *rest)


for _module in ("_loop", "main"):
    LANGGRAPH.replace(f"langgraph.pregel.{_module}:apply_writes", takes="channels tasks")(
        _apply_writes
    )


def _place(task: Any) -> int | None:
    marks = (value for key, value in task.writes if key == _NO_WRITES and isinstance(value, dict))
    return next((mark["place"] for mark in marks if "inorder" in mark), None)


def is_state(channel: str) -> bool:
    return channel == ROOT or not channel.startswith(("__", "branch:", "join:"))


class Clock:
    """A task's timeout. It stands still while a call waits, and starts anew for each wave."""

    def __init__(self, task: Any, config: RunnableConfig, idle_timeout: float | None) -> None:
        self.task, self.config = task, config
        self.heartbeat = idle_timeout and idle_timeout / 4
        self.attempts: list[Attempt] = []
        self._loop = asyncio.get_running_loop()
        self._since = self._loop.time()
        self._waiting = 0

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1
            self._since = self._loop.time()

    async def expire(self, seconds: float) -> None:
        while (left := seconds - (0 if self._waiting else self._loop.time() - self._since)) > 0:
            await asyncio.sleep(left)
        raise TimeoutError


_clock: contextvars.ContextVar[Clock] = contextvars.ContextVar("clock")


@LANGGRAPH.replace("langgraph.pregel._retry:_arun_with_timeout", takes="task config timeout")
async def _timed(
    original: Any, task: Any, config: Any, timeout: Any, *rest: Any, **more: Any
) -> Any:
    clock = Clock(task, config, timeout.idle_timeout_secs)
    token = _clock.set(clock)
    try:
        return await original(task, config, timeout, *rest, **more)
    finally:
        _clock.reset(token)
        for attempt in clock.attempts:
            attempt.give_up()


LANGGRAPH.part("langgraph.pregel._retry:_ResolvedTimeout", has="idle_timeout_secs")


@LANGGRAPH.replace("langgraph.pregel._retry:_run_timeout_watchdog", takes="run_timeout_s")
async def _watchdog(original: Any, run_timeout_s: float) -> None:
    await _clock.get().expire(run_timeout_s)


class Task:
    """The task in which the node is running."""

    def __init__(self, call: Any, clock: Clock | None) -> None:
        self.own = call.args[0]()
        self.loop = call.keywords["schedule_task"].__self__
        self.clock = clock
        self.progress = _progress_of(self.own)

    @staticmethod
    def of(config: RunnableConfig) -> "Task | None":
        """None outside a graph."""
        settings, clock = config.get("configurable", {}), _clock.get(None)
        if clock is not None and clock.task.id == settings.get(_TASK_ID):
            return Task(clock.config["configurable"][_CALL], clock)  # Its own is wrapped.
        return Task(settings[_CALL], None) if _CALL in settings else None

    @property
    def outer(self) -> "Task | None":
        """The task that is running this one's graph as a subgraph."""
        call = self.loop.config["configurable"].get(_CALL)
        return Task(call, None) if isinstance(call, functools.partial) else None

    @property
    def conversation(self) -> Hashable:
        return self.loop.config["configurable"].get("thread_id") or id(self.loop)

    @property
    def is_async(self) -> bool:
        return isinstance(self.loop, _AsyncLoop)

    def step(self) -> list[Any]:
        """The tasks that were dispatched together with this one, and itself, in that order."""
        caller = _caller(self.own)
        tasks = [task for task in list(self.loop.tasks.values()) if _caller(task) == caller]
        return tasks if caller is None else sorted(tasks, key=lambda task: task.path[2])

    def runnable(self, task: Any) -> Any:
        node = self.loop.nodes.get(task.name)
        return node and node.bound

    def progress_of(self, task: Any) -> Progress:
        """A task that ended before the run was resumed, or that is cached, has only its writes."""
        progress, writes = _progress_of(task), list(task.writes)
        finished = any(key not in _CONTROL for key, _ in writes)
        handled = any(key == _ERROR for key, _ in writes) and self._is_handled(task)
        if not progress.arrived.done() and (finished or handled):
            progress.end(writes)
        return progress

    def _is_handled(self, task: Any) -> bool:
        return getattr(self.loop.nodes.get(task.name), "error_handler_node", None) is not None

    @property
    def has_asked(self) -> bool:
        pending = list(self.loop.checkpoint_pending_writes)
        return any(task == self.own.id and key == _INTERRUPT for task, key, _ in pending)

    @property
    def is_answered(self) -> bool:
        """Whether this run brought an answer without an id. The last one stays in the checkpoint,
        where it would answer the next call's question too."""
        given = self.loop.input
        return _RESUME_MAP not in self.loop.config["configurable"] and bool(
            self.loop.is_nested or (isinstance(given, Command) and given.resume is not None)
        )


_TASK_ID = constant("CONFIG_KEY_TASK_ID")


def _caller(task: Any) -> Any:
    """For a `@task`, the path of the task that called it."""
    return task.path[1] if task.path[0] == _PUSH and task.path[-1] is True else None
