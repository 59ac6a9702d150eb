"""Asking a model, be it an endpoint or a function, and counting what that costs."""

import asyncio
import copy
import inspect
import json
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from inorder._agent.messages import Message
from inorder._agent.replies import Reply
from inorder._calls.deltas import is_object
from inorder._executor.invocation import is_async
from inorder_core import Call

if TYPE_CHECKING:
    from openai import AsyncOpenAI, OpenAI

Schema = dict[str, Any]

_CHARACTERS_PER_TOKEN = 4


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
        self._limit = options.get("max_completion_tokens") or options.get("max_tokens")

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
        """Some servers refuse a history that holds the broken arguments which they wrote."""
        try:
            return await self._send(request)
        except Exception as error:
            refused = getattr(error, "status_code", None) in (400, 422, 500)
            if not (refused and _mend_arguments(request["messages"])):
                raise
        return await self._send(request)

    async def _send(self, request: dict[str, Any]) -> Any:
        create = self._client.chat.completions.create
        if hasattr(self._client, "__aenter__"):
            return await create(**request)
        return await asyncio.to_thread(create, **request)


def _mend_arguments(messages: list[Message]) -> bool:
    """Gives whether any were not a JSON object. The tool's message tells the model of that."""
    calls = (call for message in messages for call in message.get("tool_calls") or ())
    functions = (call["function"] for call in calls if "function" in call)
    broken = [function for function in functions if not is_object(function.get("arguments"))]
    for function in broken:
        function["arguments"] = "{}"
    return bool(broken)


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
    reply, started = Reply(model._limit if isinstance(model, Endpoint) else None), time.monotonic()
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
        usage._add(_usage(reply, [messages, tools], time.monotonic() - started))


def _usage(reply: Reply, request: object, seconds: float) -> Usage:
    read, written = (reply.usage.get(f"{part}_tokens") for part in ("prompt", "completion"))
    if isinstance(read, int) and isinstance(written, int):
        return Usage(1, read, written, 0, seconds)
    said = [reply.fields, reply.calls] if reply.fields or reply.calls else ""
    sizes = (len(json.dumps(part, default=str)) for part in (request, said))
    read, written = (size // _CHARACTERS_PER_TOKEN for size in sizes)
    return Usage(1, read, written, 1, seconds)
