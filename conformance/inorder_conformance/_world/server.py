"""The counter and the versioned remote resource, on a loopback HTTP server."""

import contextlib
import socket
import socketserver
import threading
from collections.abc import Callable

from inorder_conformance._direct import hang_up

OUTSIDER = "an outsider's message"
UNSET = "unset"


def sent(label: str) -> str:
    return f"message {label}"


def deployed(key: str, value: str) -> str:
    return f"restart of {key} with {value}"


class Network:
    """One story's side of the server."""

    def __init__(self, mark: Callable[[str, str], None]) -> None:
        self.effects: list[str] = []
        self._mark = mark
        self._counter = 0
        self._remote: dict[str, tuple[int, str]] = {}
        self._lock = threading.RLock()

    def bump(self, effect: str) -> int:
        with self._lock:
            self._counter += 1
            self.effects.append(effect)
            return self._counter

    def update(self, key: str, value: str) -> None:
        with self._lock:
            self._remote[key] = (self._remote.get(key, (0, UNSET))[0] + 1, value)

    def respond(self, method: str, route: list[str]) -> tuple[str, int] | None:
        """A body and its version, or nothing for an unknown route."""
        match method, route:
            case "GET" | "HEAD", ["remote" | "version" as kind, key]:
                version, value = self._remote.get(key, (0, UNSET))
                return value if kind == "remote" else str(version), version
            case "POST", ["remote", key, value]:
                with self._lock:
                    self.update(key, value)
                    self.effects.append(deployed(key, value))
                return "", 0
            case "POST", ["counter", label]:
                return str(self.bump(sent(label))), 0
            case "POST", ["mark", token, edge]:
                self._mark(token, edge)
                return "", 0
        return None


class _Handler(socketserver.StreamRequestHandler):
    """Just enough HTTP: `http.server` would cost more than the rest of an audited call."""

    server: "Server"

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # a client may be killed at any point
            while self._serve_one():
                pass

    def _serve_one(self) -> bool:
        words = self.rfile.readline(4096).decode(errors="replace").split()
        while (header := self.rfile.readline(4096)).strip():
            pass
        if len(words) != 3 or not header:
            return False
        method, path, version = words
        story, *route = path.removeprefix("/").split("/")
        network = self.server.stories.get(story)
        found = network.respond(method, route) if network else None
        text, etag = found or ("not found", 0)
        body = f"{text}\n".encode()
        head = (
            f"HTTP/1.1 {'200 OK' if found else '404 Not Found'}\r\n"
            f'ETag: "{etag}"\r\nContent-Length: {len(body)}\r\n\r\n'
        )
        self.wfile.write(head.encode() + (b"" if method == "HEAD" else body))
        return version == "HTTP/1.1"


class Server(socketserver.ThreadingTCPServer):
    """Each story has its own prefix, so a late effect of one cannot land in the next."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port: int = self.server_address[1]
        self.stories: dict[str, Network] = {}
        self._open = True
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self) -> None:
        while self._open:
            self.handle_request()

    def close(self) -> None:
        self._open = False
        with contextlib.suppress(OSError):  # wake the accepting thread
            socket.create_connection(("127.0.0.1", self.port)).close()
        self._thread.join()
        self.server_close()
        hang_up(("127.0.0.1", self.port))
