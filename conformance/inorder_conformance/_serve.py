"""Turn protocol messages into calls of an `Adapter`. Standard library only."""

import dataclasses
import json
import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from inorder_conformance._adapter import PROTOCOL, Adapter, Result, Session, decode_call
from inorder_conformance._faults import FAULTS
from inorder_conformance._tools import EFFECTS

Message = dict[str, Any]
NOTICES = ("cancel", "decide")
"""Messages that arrive during a turn, and get no reply."""


class Dispatcher:
    """Answers the judge's messages, whatever carries them."""

    def __init__(self, adapter: Adapter, mark: Callable[[str, str], None] | None = None) -> None:
        self._adapter = adapter
        self._mark = mark
        self._catch_up: Callable[[], None] = lambda: None

    def notice(self, message: Mapping[str, Any]) -> None:
        if message["type"] == "cancel":
            self._adapter.cancel()
        else:
            if "args" in message:
                self._adapter.session._amendments[message["call"]] = message["args"]
            copies = message.get("copies", 1)
            self._adapter.session._decide(message["call"], message["allow"], copies)

    def reply(self, message: Mapping[str, Any]) -> Message:
        try:
            return {"re": message["id"], **self._handle(message)}
        except Exception as error:
            where = "".join(traceback.format_tb(error.__traceback__)[-3:])
            return {"re": message["id"], "error": f"{type(error).__name__}: {error}\n{where}"}

    def _handle(self, message: Mapping[str, Any]) -> Message:
        adapter = self._adapter
        match message["type"]:
            case "hello":
                declared = adapter.declaration
                return {
                    "protocol": PROTOCOL,
                    "name": declared.name,
                    "version": declared.version,
                    "capabilities": list(declared.capabilities),
                    "disclaims": dict(declared.disclaims),
                    "clock_lease": declared.clock_lease,
                    "tools": list(EFFECTS),
                    "faults": list(FAULTS),
                }
            case "begin":
                adapter.session = Session(message, self._mark)
                adapter.begin()
            case "draft" | "macro" | "propose" as kind:
                getattr(adapter, kind)([decode_call(call) for call in message["calls"]])
            case "settle":
                adapter.settle()
            case "turn":
                results = adapter.turn([decode_call(call) for call in message["calls"]])
                self._catch_up()
                return _results(results)
            case "review":
                return _results(adapter.review(message["accept"]))
            case "fork":
                adapter.session._decisions.clear()
                adapter.session._amendments.clear()
                adapter.fork(message["turns"], message["paused"])
            case "configure":
                adapter.configure(message["umask"], message["open_files"], message["env"])
            case "fault":
                faults = adapter.session.direct.faults
                faults.of[message["name"]], self._catch_up = message["how"], faults.catch_up
            case "revise":
                tools, name = adapter.session.tools, message["tool"]
                tools[name] = dataclasses.replace(tools[name], revision=message["revision"])
                adapter.revise(tools[name])
            case "end":
                log = adapter.end()
                return {} if log is None else {"log": os.fspath(log)}
            case unknown:
                raise ValueError(f"protocol {PROTOCOL} has no message {unknown!r}")
        return {}


def _results(results: Sequence[Result]) -> Message:
    return {"results": [{k: v for k, v in vars(r).items() if v is not None} for r in results]}


def serve(adapter: Adapter) -> None:
    """Speak the protocol on standard input and output until the judge hangs up.

    Whatever the runtime or its children print goes to standard error instead.
    """
    sys.stdout.flush()
    requests = os.fdopen(os.dup(0), encoding="utf-8")
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    dispatcher = Dispatcher(adapter)
    inbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()

    def listen() -> None:
        try:
            for line in requests:
                message = json.loads(line)
                if message["type"] in NOTICES:
                    dispatcher.notice(message)
                else:
                    inbox.put(message)
        finally:
            inbox.put(None)

    threading.Thread(target=listen, daemon=True).start()
    while (message := inbox.get()) is not None:
        print(json.dumps(dispatcher.reply(message), default=repr), file=replies, flush=True)
