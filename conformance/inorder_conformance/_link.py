"""The judge's end of the protocol: over pipes, or straight into a bundled adapter."""

import abc
import collections
import contextlib
import functools
import itertools
import json
import math
import os
import selectors
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NoReturn

import jsonschema

from inorder_conformance._adapter import Adapter
from inorder_conformance._serve import Dispatcher, Message
from inorder_conformance._target import ConformError, Launch

MAX_LINE = 1 << 20
MAX_DEPTH = 20
STDERR_TAIL = 2000
_GRACE = 2.0
_HERE = Path(__file__).parent
_REPLY_TO = {"hello": "declaration", "turn": "results", "review": "results"}


class AdapterError(ConformError):
    """The adapter broke the protocol. Says nothing about the runtime behind it."""

    def __init__(self, request: Message, problem: str) -> None:
        super().__init__(f"at message {request['id']} ({request['type']}) the adapter {problem}")


@functools.cache
def validator(definition: str) -> jsonschema.Draft202012Validator:
    schema = json.loads((_HERE / "protocol.schema.json").read_text(encoding="utf-8"))
    wanted = {"$ref": f"#/$defs/{definition}", "$defs": schema["$defs"]}
    return jsonschema.Draft202012Validator(wanted)


class Link(abc.ABC):
    """Requests may be sent ahead of the replies, which come in order."""

    keeper: int | None = None
    """The process from which all of the runtime's descend, unless it lives in the judge's."""

    def __init__(self) -> None:
        self._ids = itertools.count(1)

    def request(self, kind: str, **fields: Any) -> Message:
        return {"id": next(self._ids), "type": kind, **fields}

    def ask(self, request: Message) -> Message:
        self.send(request)
        return self.reply(request)

    @abc.abstractmethod
    def send(self, request: Message) -> None: ...

    @abc.abstractmethod
    def notify(self, notice: Message) -> None: ...

    @abc.abstractmethod
    def ready(self, request: Message) -> bool:
        """Whether the reply has come, without waiting for it."""

    @abc.abstractmethod
    def reply(self, request: Message) -> Message: ...

    @abc.abstractmethod
    def close(self) -> None: ...

    def restart(self) -> None:
        raise NotImplementedError("only an adapter in a process of its own can be killed")


class Inline(Link):
    """A bundled adapter in the judge's process, for campaigns that cannot afford pipes."""

    def __init__(self, adapter: Adapter, mark: Callable[[str, str], None], limit: float) -> None:
        super().__init__()
        self._dispatcher = Dispatcher(adapter, mark)
        self._limit = limit
        self._thread = ThreadPoolExecutor(1)
        self._replies: dict[int, Future[Message]] = {}

    def ask(self, request: Message) -> Message:
        return self._checked(request, self._dispatcher.reply(request))

    def send(self, request: Message) -> None:
        self._replies[request["id"]] = self._thread.submit(self._dispatcher.reply, request)

    def notify(self, notice: Message) -> None:
        self._dispatcher.notice(notice)

    def ready(self, request: Message) -> bool:
        return self._replies[request["id"]].done()

    def reply(self, request: Message) -> Message:
        try:
            return self._checked(request, self._replies.pop(request["id"]).result(self._limit))
        except TimeoutError:
            raise AdapterError(request, f"did not reply within {self._limit:g} s") from None

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    def _checked(self, request: Message, reply: Message) -> Message:
        if "error" in reply:
            raise AdapterError(request, f"failed: {reply['error']}")
        return reply


class Pipes(Link):
    """An adapter in a process of its own, trusted with nothing."""

    def __init__(self, launch: Launch, limit: float) -> None:
        super().__init__()
        self._launch = launch
        self._limit = limit
        self._home = tempfile.TemporaryDirectory(prefix="inorder-home-", ignore_cleanup_errors=True)
        self._start()

    def _start(self) -> None:
        env = {**os.environ, **self._launch.env}
        if self._launch.scratch_home:
            env["HOME"] = self._home.name
        theirs, self._lifeline = os.pipe()
        keeper = [sys.executable, "-I", "-S", str(_HERE / "_keeper.py"), str(theirs)]
        self._process = subprocess.Popen(
            [*keeper, *self._launch.argv],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            env=env,
            pass_fds=[theirs],
            start_new_session=True,
        )
        os.close(theirs)
        self.keeper = self._process.pid
        assert self._process.stdin
        assert self._process.stdout
        assert self._process.stderr
        self._streams = (self._process.stdin, self._process.stdout, self._process.stderr)
        self._stdin, self._stdout, self._stderr = (stream.fileno() for stream in self._streams)
        os.set_blocking(self._stdin, False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._stdout, selectors.EVENT_READ)
        self._selector.register(self._stderr, selectors.EVENT_READ)
        self._unsent = self._partial = self._tail = b""
        self._awaited: collections.deque[Message] = collections.deque()
        self._replies: dict[int, Message] = {}
        self._last: Message = {"id": 0, "type": "start"}

    def send(self, request: Message) -> None:
        self._awaited.append(request)
        self._last = request
        self.notify(request)

    def notify(self, notice: Message) -> None:
        self._unsent += json.dumps(notice).encode() + b"\n"
        self._flush()

    def ready(self, request: Message) -> bool:
        if request["id"] not in self._replies:
            self._pump(0)
        return request["id"] in self._replies

    def reply(self, request: Message) -> Message:
        deadline = time.monotonic() + self._limit
        while request["id"] not in self._replies:
            left = deadline - time.monotonic()
            if left <= 0:
                self._fail(f"did not reply within {self._limit:g} s (see --timeout)")
            self._pump(min(left, 0.01) if self._unsent else left)
        return self._replies.pop(request["id"])

    def restart(self) -> None:
        self._stop(grace=0)
        self._start()

    def close(self) -> None:
        self._stop(grace=0 if self._awaited else _GRACE)
        self._home.cleanup()

    def _stop(self, grace: float) -> None:
        if grace:  # closing its input tells a healthy adapter to exit
            self._streams[0].close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
        os.close(self._lifeline)
        self._process.wait()
        self._selector.close()
        for stream in self._streams:
            stream.close()

    def _flush(self) -> None:
        # An adapter that has died is reported when its output ends.
        with contextlib.suppress(BlockingIOError, BrokenPipeError):
            self._unsent = self._unsent[os.write(self._stdin, self._unsent) :]

    def _pump(self, seconds: float) -> None:
        if self._unsent:
            self._flush()
        readable = {key.fd for key, _ in self._selector.select(seconds)}
        if self._stderr in readable:
            self._read_stderr()
        if self._stdout in readable:
            chunk = os.read(self._stdout, 1 << 16)
            if not chunk:
                self._fail(f"exited with status {self._process.wait()}")
            *lines, self._partial = (self._partial + chunk).split(b"\n")
            if max(map(len, [*lines, self._partial])) > MAX_LINE:
                self._fail(f"wrote a line of more than {MAX_LINE:,} bytes")
            for line in filter(bytes.strip, lines):
                self._accept(line)

    def _read_stderr(self) -> None:
        if chunk := os.read(self._stderr, 1 << 16):
            self._tail = (self._tail + chunk)[-STDERR_TAIL:]
        else:
            self._selector.unregister(self._stderr)

    def _accept(self, line: bytes) -> None:
        shown = repr(line[:200].decode(errors="replace"))
        try:
            reply = json.loads(
                line.decode("utf-8-sig"), parse_float=_finite, parse_constant=_finite
            )
        except RecursionError:
            self._fail(f"nested a reply more than {MAX_DEPTH} levels deep")
        except ValueError:
            self._fail(f"wrote a line that is not JSON: {shown}. Send logs to standard error")
        if _too_deep(reply, MAX_DEPTH):
            self._fail(f"nested a reply more than {MAX_DEPTH} levels deep")
        if not self._awaited:
            self._fail(f"wrote more than one reply: {shown}")
        request = self._awaited[0]
        if not isinstance(reply, dict) or reply.get("re") != request["id"]:
            self._fail(f'wrote {shown}, where an object with "re": {request["id"]} was due')
        if "error" in reply:
            self._fail(f"failed: {str(reply['error'])[:STDERR_TAIL]}")
        wrong = next(validator(_REPLY_TO.get(request["type"], "done")).iter_errors(reply), None)
        if wrong is not None:
            self._fail(f"broke the schema at {wrong.json_path}: {wrong.message[:300]}")
        self._replies[self._awaited.popleft()["id"]] = reply

    def _fail(self, problem: str) -> NoReturn:
        if any(key.fd == self._stderr for key, _ in self._selector.select(0)):
            self._read_stderr()
        if tail := self._tail.decode(errors="replace").strip():
            problem += f"\nIts standard error ends with:\n{tail}"
        raise AdapterError(self._awaited[0] if self._awaited else self._last, problem)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _too_deep(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_too_deep(item, levels - 1) for item in inner)
