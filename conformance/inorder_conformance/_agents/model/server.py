"""The server. It answers side requests itself, and hands the others to a script."""

import contextlib
import http.server
import itertools
import json
import queue
import socket
import threading
from collections.abc import Callable, Mapping
from typing import Any, Self
from urllib.parse import urlsplit

from inorder_conformance._agents.model import chat, messages, responses
from inorder_conformance._agents.model.wire import Api, Json, Reply

MAX_BODY = 64 << 20
_APIS: dict[str, Api] = {"completions": chat, "responses": responses, "messages": messages}
_FAILURE = "The server had an error while processing your request. Please retry."
_MODEL = {"id": "scripted", "object": "model", "type": "model", "created": 0, "owned_by": "inorder"}


class Request:
    """A request that waits for its answer."""

    def __init__(self, handler: "_Handler", api: Api, body: Json, id: str) -> None:
        self.api, self.body = api, body
        self.tools = api.offers(body)
        self.history = api.history(body)
        self.streamed = bool(body.get("stream"))
        choice = body.get("tool_choice")
        choice = choice if isinstance(choice, dict) else {"type": choice}
        self.may_call = bool(self.tools) and choice.get("type") != "none"
        self.forced: str | None = (choice.get("function") or choice).get("name")
        self.must_call = bool(self.forced) or choice.get("type") in ("required", "any")
        self.one_call_a_turn = body.get("parallel_tool_calls") is False or bool(
            choice.get("disable_parallel_tool_use")
        )
        self._handler, self._id = handler, id

    def reply(self, reply: Reply) -> None:
        self.open(reply).finish()

    def open(self, reply: Reply) -> "Stream":
        """Begin a reply, of which nothing is sent yet."""
        if store := self._handler.model.stores.get(self.api):
            store.keep(self.body, self.api.whole(reply, self._id, self.body))
        return Stream(self, reply)

    def refuse(self, status: int) -> None:
        """Answer with an HTTP error that invites a retry at once."""
        message = "Rate limit reached. Please try again in 10ms." if status == 429 else _FAILURE
        self._handler.send_json(status, self.api.error(status, message))


class Stream:
    """A reply on its way. It stands still between calls of `send`, which is how it is held.

    A reply that is not streamed has the same chunks, and none leaves before `finish`.
    """

    def __init__(self, request: Request, reply: Reply) -> None:
        self._request, self._handler = request, request._handler
        self._whole = request.api.whole(reply, request._id, request.body)
        self.chunks = request.api.chunks(reply, request._id, request.body)
        self._sent = 0
        if request.streamed:
            self._handler.send_head(200, "text/event-stream", {"Transfer-Encoding": "chunked"})

    def before(self, call: int) -> int:
        """How many chunks come before any of this call."""
        return next(at for at, chunk in enumerate(self.chunks) if chunk.call == call)

    def within(self, call: int) -> int:
        """How many chunks hold this call's arguments, as far as the model wrote them."""
        return 1 + next(at for at, c in enumerate(self.chunks) if c.call == call and c.last)

    def after(self, call: int) -> int:
        """How many chunks it takes to close this call."""
        return 1 + max(at for at, chunk in enumerate(self.chunks) if chunk.call == call)

    def send(self, count: int) -> None:
        """Send chunks until `count` of them have gone."""
        for chunk in self.chunks[self._sent : count]:
            self._write(chunk.encode())
        self._sent = max(self._sent, count)

    def finish(self) -> None:
        if self._request.streamed:
            self.send(len(self.chunks))
            self.end()
        else:
            self._handler.send_json(200, self._whole)

    def end(self) -> None:
        """End the stream here in good order, as a proxy does when its upstream has gone."""
        if self._request.streamed:
            self._write(b"")
            self._handler.answered.set()
        else:
            self.drop()

    def fail(self) -> None:
        """Send the API's error event, or without a stream its error."""
        request = self._request
        if request.streamed:
            self._write(request.api.error_event(_FAILURE, request._id, self._sent).encode())
            self.end()
        else:
            request.refuse(500)

    def drop(self) -> None:
        """Close the connection within the body."""
        if not self._request.streamed and self._sent:
            data = json.dumps(self._whole).encode()
            self._handler.send_head(200, "application/json", {"Content-Length": len(data)})
            self._handler.write(data[: len(data) * self._sent // (len(self.chunks) + 1)])
        self._handler.answered.set()

    def _write(self, data: bytes) -> None:
        if self._request.streamed:
            self._handler.write(b"%x\r\n%s\r\n" % (len(data), data))


class _Handler(http.server.BaseHTTPRequestHandler):
    """One connection, which carries one request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, connection: socket.socket, model: "Model", answered: threading.Event):
        self.model, self.answered = model, answered
        super().__init__(connection, ("127.0.0.1", 0), model)  # type: ignore[arg-type]

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError, ValueError):  # the agent has gone, as it may
            self.wfile.write(data)

    def send_head(self, status: int, kind: str, more: Mapping[str, object]) -> None:
        fields = {"Content-Type": kind, "Connection": "close", **more}
        if status in (429, 500):
            fields |= {"Retry-After": 0, "Retry-After-Ms": 10}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.write(f"HTTP/1.1 {status} {self.responses[status][0]}\r\n{lines}\r\n".encode())

    def send_json(self, status: int, body: Json) -> None:
        data = json.dumps(body).encode()
        self.send_head(status, "application/json", {"Content-Length": len(data)})
        self.write(data)
        self.answered.set()

    def do_GET(self) -> None:
        self.close_connection = True
        words = urlsplit(self.path).path.rstrip("/").split("/")
        if words[-1] == "models":
            self.send_json(200, {"object": "list", "data": [_MODEL], "has_more": False})
        elif "models" in words:
            self.send_json(200, _MODEL | {"id": words[-1]})
        else:
            self._decline(404, "there is no such endpoint")

    def do_POST(self) -> None:
        self.close_connection = True
        endpoint = urlsplit(self.path).path.rstrip("/").rpartition("/")[2]
        try:
            data = self._body()
            if endpoint in ("count_tokens", "input_tokens"):
                self.send_json(200, {"object": "response.input_tokens", "input_tokens": 10})
                return
            if (api := _APIS.get(endpoint)) is None:
                self._decline(404, "there is no such endpoint")
                return
            body = json.loads(data)
            body = store.expand(body) if (store := self.model.stores.get(api)) else body
            request = Request(self, api, body, f"{next(self.model.numbers):06}")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            self._decline(400, f"the request cannot be read: {error!r:.200}")
            return
        self.model.receive(request)
        self.answered.wait()

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self._read(int(self.headers.get("Content-Length", 0)), 0)
        data = bytearray()
        while size := int(self.rfile.readline(100).partition(b";")[0], 16):
            data += self._read(size, len(data))
            self.rfile.readline(100)
        self.rfile.readline(100)
        return bytes(data)

    def _read(self, size: int, before: int) -> bytes:
        if not 0 <= size <= MAX_BODY - before:
            raise ValueError("it is larger than 64 MiB")
        return self.rfile.read(size)

    def _decline(self, status: int, why: str) -> None:
        self.model.declined.append(f"{self.command} {self.path[:200]}: {why}")
        self.send_json(status, chat.error(status, why))


class Model:
    """Serves on `listener`, or else on a port of its own on loopback."""

    def __init__(self, listener: socket.socket | None = None) -> None:
        self._listener = listener or socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = f"{self.origin}/v1"
        self.is_aside: Callable[[Request], bool] = lambda request: False
        """Whether a request is beside the story, although it offers tools."""
        self.answer_aside: Callable[[Request], Reply] = lambda request: Reply("Scripted session")
        self.asides: list[Request] = []
        self.declined: list[str] = []
        self.stores: dict[Api, responses.Store | messages.Store]
        self.stores = {responses: responses.Store(), messages: messages.Store()}
        self.numbers = itertools.count(1)
        self._waiting: queue.SimpleQueue[Request] = queue.SimpleQueue()
        self._open: dict[socket.socket, threading.Event] = {}
        self._closed = False
        self._listener.settimeout(0.5)  # on some systems a shutdown does not wake `accept`
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        for connection, answered in self._open.copy().items():
            answered.set()
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def next(self, timeout: float) -> Request | None:
        """The next request that belongs to the story, if one comes in time."""
        try:
            return self._waiting.get(timeout=timeout)
        except queue.Empty:
            return None

    @property
    def asked(self) -> bool:
        """Whether a request is waiting."""
        return not self._waiting.empty()

    def receive(self, request: Request) -> None:
        if request.may_call and not self.is_aside(request):
            self._waiting.put(request)
        else:
            self.asides.append(request)
            request.reply(self.answer_aside(request))

    def _accept(self) -> None:
        while not self._closed:
            with contextlib.suppress(OSError):
                connection, _ = self._listener.accept()
                self._open[connection] = threading.Event()
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            _Handler(connection, self, self._open[connection])
        del self._open[connection]
