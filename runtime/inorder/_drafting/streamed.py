"""Starting a call while the model is still writing the rest of its turn."""

import json
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from inorder._calls.deltas import ChatCalls, is_normal
from inorder_core import Call


class _Streaming(Protocol):
    def _stream(self, call: Call) -> None: ...


class StreamedCalls:
    """Watches a model's stream, and makes each call a candidate once its arguments are final.

    `feed` takes the chunks of OpenAI's chat completions, the events of its Responses API, or
    Anthropic's message events, as objects or as dictionaries. Nothing is issued: the agent still
    does that when the turn ends. `adapt` turns the model's call into the one that the agent will
    issue for it, or into None to leave it alone.
    """

    def __init__(
        self, executor: _Streaming, *, adapt: Callable[[Call], Call | None] | None = None
    ) -> None:
        self._offer = executor._stream
        self._adapt = adapt
        self._assembler = CallAssembler()

    def feed(self, chunk: object) -> None:
        for written in self._assembler.feed(chunk):
            call = written if self._adapt is None else self._adapt(written)
            if call is not None:
                self._offer(call)


class CallAssembler:
    """Arguments that parse may still grow, so only the stream's own word makes them final."""

    def __init__(self) -> None:
        self._chat = ChatCalls()
        self._offered: dict[int, Any] = {}
        """By a chat call's place, its arguments when it was last looked at as final."""
        self._blocks: dict[str, tuple[object, list[str]]] = {}
        self._reply: object = None

    def feed(self, chunk: object) -> list[Call]:
        """The calls that this chunk completes."""
        match _get(chunk, "type"):
            case "response.output_item.done":
                item = _get(chunk, "item")
                if _get(item, "type") == "function_call":
                    return _parse(_get(item, "name"), _get(item, "arguments"))
            case "message_start":
                self._forget()
            case "content_block_start":
                block = _get(chunk, "content_block")
                if _get(block, "type") == "tool_use":
                    self._blocks[str(_get(chunk, "index"))] = _get(block, "name"), []
            case "content_block_delta":
                piece = _get(_get(chunk, "delta"), "partial_json")
                begun = self._blocks.get(str(_get(chunk, "index")))
                if begun is not None and isinstance(piece, str):
                    begun[1].append(piece)
            case "content_block_stop":
                ended = self._blocks.pop(str(_get(chunk, "index")), None)
                return [] if ended is None else _parse(ended[0], "".join(ended[1]))
            case _:
                return self._feed_chat(chunk)
        return []

    def _feed_chat(self, chunk: object) -> list[Call]:
        choice = next((c for c in _list(chunk, "choices") if not _get(c, "index")), None)
        if choice is None:
            return []
        if _get(chunk, "id") != self._reply and _get(_get(choice, "delta"), "role"):
            self._forget()  # The last reply broke off before its end.
        self._reply = _get(chunk, "id")
        final: list[Call] = []
        calls = self._chat.calls
        for delta in _list(_get(choice, "delta"), "tool_calls"):
            function = {key: _get(_get(delta, "function"), key) for key in ("name", "arguments")}
            piece = {"index": _get(delta, "index"), "id": _get(delta, "id"), "function": function}
            if self._chat.add(piece) and len(calls) > 1 and calls[-2]["function"]["arguments"]:
                final += self._finish(len(calls) - 2)
        if reason := _get(choice, "finish_reason"):
            if is_normal(reason):
                final += [call for at in range(len(calls)) for call in self._finish(at)]
            self._forget()
        return final

    def _finish(self, at: int) -> list[Call]:
        function = self._chat.calls[at]["function"]
        if self._offered.get(at) == function["arguments"]:
            return []
        self._offered[at] = function["arguments"]
        return _parse(function["name"], function["arguments"])

    def _forget(self) -> None:
        self._chat, self._offered, self._blocks = ChatCalls(), {}, {}


def _parse(name: object, text: Any) -> list[Call]:
    try:
        arguments = json.loads(text or "{}")
    except (TypeError, ValueError, RecursionError):
        return []
    whole = isinstance(name, str) and name and isinstance(arguments, dict)
    return [Call(str(name), arguments)] if whole else []


def _get(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _list(holder: object, name: str) -> list[Any]:
    value = _get(holder, name)
    return value if isinstance(value, list) else []
