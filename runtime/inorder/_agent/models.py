"""Asking a model, be it an endpoint or a function, and counting what that costs."""

import asyncio
import contextlib
import copy
import inspect
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from inorder._agent.messages import Message, new_call_id
from inorder._drafting.streamed import CallAssembler
from inorder._executor.invocation import is_async
from inorder_core import Call

if TYPE_CHECKING:
    from openai import AsyncOpenAI, OpenAI

Schema = dict[str, Any]

_CHARACTERS_PER_TOKEN = 4
_END = object()


class Endpoint:
    """A model on an OpenAI-compatible server. `options` go to every chat completion request."""

    def __init__(self, client: "AsyncOpenAI | OpenAI", model: str, /, **options: Any) -> None:
        if not hasattr(client, "chat"):
            raise TypeError(
                f"client must be an openai.AsyncOpenAI or OpenAI, not {type(client).__name__}"
                "; install it with: pip install 'inorder[openai]'"
            )
        if taken := options.keys() & {"messages", "model", "tools"}:
            raise ValueError(f"the agent loop sets {min(taken)!r} itself: leave it out")
        self._client: Any = client
        self._model = model
        self._options = {"stream": True} | options
        if self._options["stream"]:
            self._options.setdefault("stream_options", {"include_usage": True})
        self._constrains = True

    async def _request(
        self, messages: list[Message], tools: list[Schema], schema: Schema | None
    ) -> Any:
        request = self._options | {"model": self._model, "messages": messages}
        if tools:
            request["tools"] = tools
        else:  # Servers refuse these without tools.
            request.pop("tool_choice", None)
            request.pop("parallel_tool_calls", None)
        if schema is None or not self._constrains:
            return await self._create(request)
        form = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        try:
            return await self._create(request | {"response_format": form})
        except Exception as error:
            if getattr(error, "status_code", None) not in (400, 422):
                raise
        reply = await self._create(request)
        self._constrains = False  # Only now is it clear that the schema was what it refused.
        return reply

    async def _create(self, request: dict[str, Any]) -> Any:
        create = self._client.chat.completions.create
        if hasattr(self._client, "__aenter__"):
            return await create(**request)
        return await asyncio.to_thread(create, **request)


Model = Endpoint | Callable[[list[Message], list[Schema]], Any]


def checked_model(name: str, model: Model) -> Model:
    if not (isinstance(model, Endpoint) or callable(model)):
        raise TypeError(
            f"{name} must be an inorder.Endpoint(client, name) or a function of (messages, tools),"
            f" not {type(model).__name__}"
        )
    return model


@attrs.define
class Usage:
    """What was spent on one model in one role."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    estimated: int = 0
    """The requests that reported no usage, as a cancelled one cannot: 4 characters to a token."""
    seconds: float = 0.0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def _add(self, other: "Usage") -> None:
        for name, amount in attrs.asdict(other).items():
            setattr(self, name, getattr(self, name) + amount)


async def ask(
    model: Model,
    messages: Sequence[Message],
    tools: Sequence[Schema],
    usage: Usage,
    *,
    on_call: Callable[[Call], None] = lambda call: None,
    schema: Schema | None = None,
) -> Message:
    """One turn of a model. `on_call` hears of each streamed call once its arguments are final."""
    # The model gets copies: whatever it does to them, the history is as it was.
    given = copy.deepcopy(list(messages)), copy.deepcopy(list(tools))
    reply, started = _Reply(), time.monotonic()
    try:
        if isinstance(model, Endpoint):
            answer = await model._request(*given, schema)
        elif is_async(model) or inspect.isasyncgenfunction(model):
            answer = model(*given)
        else:
            answer = await asyncio.to_thread(model, *given)
        answer = await answer if inspect.isawaitable(answer) else answer
        if isinstance(answer, AsyncIterator | Iterator):
            await reply.read_stream(answer, on_call)
        else:
            reply.read_whole(answer)
        return reply.message()
    finally:
        usage._add(reply.usage([messages, tools], time.monotonic() - started))


def _plain(value: Any) -> Any:
    return value.model_dump(exclude_none=True) if hasattr(value, "model_dump") else value


async def _chunks(stream: Any) -> AsyncGenerator[Any, None]:
    try:
        if isinstance(stream, AsyncIterator):
            async for chunk in stream:
                yield _plain(chunk)
        else:
            while (chunk := await asyncio.to_thread(next, stream, _END)) is not _END:
                yield _plain(chunk)
    finally:
        # Closing the connection is what tells a server to stop generating.
        close = getattr(stream, "aclose", None) or getattr(stream, "close", lambda: None)
        with contextlib.suppress(ValueError):  # A generator that is still busy in its thread.
            if inspect.isawaitable(closing := close()):
                await closing


class _Reply:
    def __init__(self) -> None:
        self._fields: Message = {}
        self._calls: list[Any] = []
        self._by_index: dict[object, dict[str, Any]] = {}
        self._usage: Mapping[str, Any] = {}
        self._finish_reason: str | None = None

    def read_whole(self, answer: Any) -> None:
        answer = {"content": answer} if isinstance(answer, str) else _plain(answer)
        if not isinstance(answer, Mapping):
            raise TypeError(
                "a model must return text, an assistant message, a chat completion or an iterator"
                f" of its chunks, not {type(answer).__name__}"
            )
        self._usage = answer.get("usage") or {}
        if "choices" in answer:
            if not answer["choices"]:
                raise ValueError("the model's reply holds no message")
            self._finish_reason = answer["choices"][0].get("finish_reason")
            answer = answer["choices"][0]["message"]
        self._fields = copy.deepcopy({k: v for k, v in answer.items() if k != "usage"})
        self._calls = self._fields.pop("tool_calls", None) or []

    async def read_stream(self, stream: Any, on_call: Callable[[Call], None]) -> None:
        assembler = CallAssembler()
        async with contextlib.aclosing(_chunks(stream)) as chunks:
            async for chunk in chunks:
                self._read_chunk(chunk)
                for call in assembler.feed(chunk):
                    on_call(call)
        if self._finish_reason is None:
            raise ConnectionError(
                "the model's stream ended before its turn did. No call was issued"
            )

    def _read_chunk(self, chunk: Any) -> None:
        if not isinstance(chunk, Mapping):
            raise TypeError(
                f"a model must stream chat completion chunks, not {type(chunk).__name__}"
            )
        self._usage = chunk.get("usage") or self._usage
        for choice in chunk.get("choices") or ():
            if choice.get("index"):
                continue
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            for name, piece in (choice.get("delta") or {}).items():
                if name == "tool_calls":
                    for delta in piece or ():
                        self._read_call(delta)
                elif name != "role" and isinstance(piece, str):
                    self._fields[name] = self._fields.get(name, "") + piece

    def _read_call(self, delta: Mapping[str, Any]) -> None:
        call, id = self._by_index.get(delta.get("index")), delta.get("id")
        # Some servers give every call the same index, and tell them apart by id alone.
        if call is None or (id and call.get("id", id) != id):
            call = self._by_index[delta.get("index")] = {"function": {"name": "", "arguments": ""}}
            self._calls.append(call)
        call |= {k: v for k, v in delta.items() if v and k not in ("index", "function")}
        function = delta.get("function") or {}
        call["function"]["name"] = function.get("name") or call["function"]["name"]
        call["function"]["arguments"] += function.get("arguments") or ""

    def message(self) -> Message:
        calls = [_well_formed(call) for call in self._calls]
        cut = self._finish_reason in ("length", "content_filter")
        if cut and calls and not calls[-1]["function"]["arguments"]:
            calls.pop()  # It would pass for a whole call that has no arguments.
        message = {"role": "assistant", "content": None} | self._fields
        if calls:
            return message | {"tool_calls": calls}
        return message | {"content": message["content"] or ""}

    def usage(self, request: object, seconds: float) -> Usage:
        read, written = (self._usage.get(f"{part}_tokens") for part in ("prompt", "completion"))
        if isinstance(read, int) and isinstance(written, int):
            return Usage(1, read, written, 0, seconds)
        reply = [self._fields, self._calls] if self._fields or self._calls else ""
        sizes = (len(json.dumps(part, default=str)) for part in (request, reply))
        read, written = (size // _CHARACTERS_PER_TOKEN for size in sizes)
        return Usage(1, read, written, 1, seconds)


def _well_formed(call: Any) -> dict[str, Any]:
    match call:
        case {"function": {"name": str(name)} as function}:
            arguments = function.get("arguments")
            if not isinstance(arguments, str):
                arguments = json.dumps({} if arguments is None else arguments)
            whole = {"name": name, "arguments": arguments}
            id = call.get("id") or new_call_id()
            return {**call, "id": id, "type": "function", "function": whole}
    raise TypeError(
        'a tool call must look like {"function": {"name": ..., "arguments": ...}}'
        f", not {call!r:.200}"
    )
