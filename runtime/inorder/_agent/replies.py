"""Reading a model's reply, whole or streamed."""

import asyncio
import contextlib
import copy
import inspect
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from typing import TYPE_CHECKING, Any

from inorder._agent.messages import Message, new_call_id, sendable
from inorder._calls.deltas import ChatCalls, add_delta, is_normal
from inorder._drafting.streamed import CallAssembler
from inorder_core import Call

if TYPE_CHECKING:
    from inorder._agent.transcript import Transcript

_END = object()
_BROKEN_NATIVELY = re.compile(r"length|max_|malformed|unexpected|error|abort|incomplete", re.I)
_OTHER_APIS = frozenset({"output", "candidates", "message", "function_call"})


class UnfinishedReply(ConnectionError):
    """The model's reply did not finish normally. None of its calls ran, and it is not history.

    To try again, give `transcript.messages` to `Agent.run`.
    """

    reason: str
    """The finish reason, such as `length`. Empty if there was none."""
    reply: Message
    """What had arrived."""
    transcript: "Transcript"
    """The run up to that reply."""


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


class Reply:
    def __init__(self, limit: object = None) -> None:
        """`limit` is the most tokens that the request allowed."""
        self._limit = limit
        self.fields: Message = {}
        self.calls: list[Any] = []
        self.usage: Mapping[str, Any] = {}
        self._endings: list[str] = []
        self._error: object = None

    def read_whole(self, answer: Any) -> None:
        answer = {"content": answer} if isinstance(answer, str) else _plain(answer)
        if not isinstance(answer, Mapping):
            raise TypeError(
                "a model must return text, an assistant message, a chat completion or an iterator"
                f" of its chunks, not {type(answer).__name__}"
            )
        self.usage = answer.get("usage") or {}
        self._note_ending(answer)
        if "choices" in answer:
            if not answer["choices"] and not self._error:
                raise ValueError("the model's reply holds no message")
            choice = (answer["choices"] or [{}])[0]
            self._note_ending(choice)
            answer = choice.get("message") or {}
        self._endings = self._endings or ["stop"]
        self.fields = copy.deepcopy({k: v for k, v in answer.items() if k != "usage"})
        self.calls = self.fields.pop("tool_calls", None) or []
        if not self.calls and _is_foreign(self.fields):
            raise TypeError(
                "a model must answer in the format of chat completions, with any calls in"
                f" `tool_calls`, not {self.fields!r:.200}"
            )

    async def read_stream(self, stream: Any, on_call: Callable[[Call], None]) -> None:
        assembler, calls = CallAssembler(), ChatCalls()
        self.calls = calls.calls
        async with contextlib.aclosing(_chunks(stream)) as chunks:
            async for chunk in chunks:
                self._read_chunk(chunk, calls)
                for call in assembler.feed(chunk):
                    on_call(call)

    def _read_chunk(self, chunk: Any, calls: ChatCalls) -> None:
        if not isinstance(chunk, Mapping):
            raise TypeError(
                f"a model must stream chat completion chunks, not {type(chunk).__name__}"
            )
        self.usage = chunk.get("usage") or self.usage
        self._note_ending(chunk)
        for choice in chunk.get("choices") or ():
            if not choice.get("index"):
                delta = dict(choice.get("delta") or {})
                for piece in delta.pop("tool_calls", None) or ():
                    calls.add(piece)
                add_delta(self.fields, delta)
                self._note_ending(choice)

    def _note_ending(self, part: Mapping[str, Any]) -> None:
        self._error = part.get("error") or self._error
        if reason := "error" if part.get("error") else part.get("finish_reason"):
            self._endings.append(str(reason))
        # A gateway may call an ending normal that its provider did not.
        if _BROKEN_NATIVELY.search(native := str(part.get("native_finish_reason"))):
            self._endings.append(native)

    def message(self) -> Message:
        message: Message = {"role": None, "content": None} | self.fields | {"role": "assistant"}
        # vLLM, for one, says `tool_calls` of a reply that it cut off.
        if self.calls and self._limit and self.usage.get("completion_tokens") == self._limit:
            self._endings.append("length")
        if why := self._fault():
            error = UnfinishedReply(f"{why}. No call was issued")
            error.reason = next((each for each in self._endings if not is_normal(each)), "")
            error.reply = message | {"tool_calls": self.calls}
            raise error
        if self.calls:
            message["tool_calls"] = [_well_formed(call) for call in self.calls]
        else:
            message["content"] = message["content"] or ""
        return {name: sendable(value) for name, value in message.items()}

    def _fault(self) -> str | None:
        if self._error:
            return f"the model's reply ended in an error: {self._error!r:.500}"
        if not self._endings:
            return "the model's stream ended before its turn did"
        if odd := [each for each in self._endings if not is_normal(each)]:
            advice = ": raise its limit of tokens" * (odd[0] == "length")
            return f"the model's reply was broken off, with the finish reason {odd[0]!r}{advice}"
        meant_calls = self._endings[-1].lower().startswith(("tool", "function"))
        if meant_calls and not self.calls:
            return "the model's reply announced tool calls, and held none"
        return None


def _is_foreign(message: Message) -> bool:
    """Whether it is in another API's form, whose calls would pass for a final message."""
    parts = message["content"] if isinstance(message.get("content"), list) else ()
    kinds = (part.get("type") for part in parts if isinstance(part, Mapping))
    return "tool_use" in kinds or any(
        message.get(key) and (key == "function_call" or "content" not in message)
        for key in _OTHER_APIS
    )


def _well_formed(call: Any) -> dict[str, Any]:
    match call:
        case {"function": {"name": str(name)} as function}:
            arguments = function.get("arguments")
            if not isinstance(arguments, str):
                arguments = json.dumps({} if arguments is None else arguments)
            whole = {**function, "name": name, "arguments": arguments}
            id = call.get("id") or new_call_id()
            return {**call, "id": id, "type": "function", "function": whole}
    raise TypeError(
        'a tool call must look like {"function": {"name": ..., "arguments": ...}}'
        f", not {call!r:.200}"
    )
