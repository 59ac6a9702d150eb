"""What the three APIs have in common."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import attrs

Json = dict[str, Any]


@attrs.frozen
class Offer:
    """A tool that a request offers."""

    name: str
    description: str = ""
    schema: Mapping[str, Any] | None = None  # None if it takes free text


@attrs.frozen
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON, unless `free`
    free: bool = False
    cut: bool = False  # the model stopped within the arguments, and this is what it had written


@attrs.frozen
class Reply:
    """One turn of the model. It ends for `length` if its last call is cut."""

    text: str = ""
    calls: tuple[ToolCall, ...] = attrs.field(default=(), converter=tuple[ToolCall, ...])
    interleaved: bool = False  # the calls' deltas take turns

    @property
    def cut(self) -> bool:
        return any(call.cut for call in self.calls)


@attrs.define
class Exchange:
    """A call as a request's history shows it."""

    id: str
    arguments: str
    result: str | None = None


@attrs.define
class History:
    """What a request tells the model."""

    system: str = ""
    exchanges: list[Exchange] = attrs.field(factory=list)
    prose: list[str] = attrs.field(factory=list)  # messages, and results that answer no call

    def call(self, id: object, arguments: object) -> None:
        self.exchanges.append(Exchange(str(id), text_of(arguments)))

    def answer(self, id: object, result: str) -> None:
        """Where an id repeats, results go in order to its calls since the last that has one."""
        waiting = None
        for exchange in reversed(self.exchanges):
            if exchange.id == str(id):
                if exchange.result is not None:
                    break
                waiting = exchange
        if waiting is None:
            self.prose.append(result)
        else:
            waiting.result = result

    def say(self, role: object, content: object) -> None:
        if role in ("system", "developer") and not self.prose and not self.exchanges:
            self.system += text_of(content)
        elif text := text_of(content):
            self.prose.append(text)

    def texts(self) -> list[str]:
        """Everything but the calls themselves."""
        return [self.system, *self.prose, *(each.result or "" for each in self.exchanges)]


@attrs.frozen
class Chunk:
    """One event of a stream, and where it stands in the reply."""

    data: Json | str
    call: int | None = None  # the call that it is a part of
    last: bool = False  # it holds the last piece of that call's arguments

    def encode(self) -> bytes:
        if isinstance(self.data, str):
            return f"data: {self.data}\n\n".encode()
        name = f"event: {self.data['type']}\n" if "type" in self.data else ""
        return f"{name}data: {json.dumps(self.data)}\n\n".encode()


class Api(Protocol):
    """Each API is a module with these."""

    NAME: str

    def offers(self, body: Json) -> list[Offer]: ...
    def history(self, body: Json) -> History: ...
    def whole(self, reply: Reply, id: str, body: Json) -> Json: ...
    def chunks(self, reply: Reply, id: str, body: Json) -> list[Chunk]: ...
    def error(self, status: int, message: str) -> Json: ...
    def error_event(self, message: str, id: str, position: int) -> Chunk: ...


def text_of(content: object) -> str:
    """A string, or the text of content in parts."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        return "\n".join(map(text_of, content))
    if isinstance(content, dict) and "type" in content and isinstance(content.get("text"), str):
        return str(content["text"])
    return json.dumps(content)


def parsed(call: ToolCall) -> Any:
    """Where an API gives arguments as an object, a cut shows only as a string that is short."""
    for closing in ('"}', '"]}', '"}}') if call.cut else ("",):
        with contextlib.suppress(ValueError):
            return json.loads(call.arguments + closing)
    return {}


def pieces(call: ToolCall) -> Iterator[tuple[str, bool]]:
    """A call's arguments in three deltas, and whether each is the last."""
    size = len(call.arguments)
    for part in range(3):
        yield call.arguments[size * part // 3 : size * (part + 1) // 3], part == 2


def in_turn(reply: Reply, calls: list[list[Chunk]]) -> list[Chunk]:
    """The chunks of each call, one call after another or interleaved."""
    if not reply.interleaved:
        return [chunk for chunks in calls for chunk in chunks]
    longest = max(map(len, calls), default=0)
    return [chunks[at] for at in range(longest) for chunks in calls if at < len(chunks)]
